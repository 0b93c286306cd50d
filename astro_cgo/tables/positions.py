"""The positions in a user's catalogue, on an image's pixels."""

from typing import Any

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from numpy.typing import NDArray

from ..astrometry.grid import Grid
from ..errors import InputError

SKY_COLUMNS = [("ra", "dec"), ("alpha_j2000", "delta_j2000"), ("ra_icrs", "de_icrs"), ("raj2000", "dej2000")]
PIXEL_COLUMNS = {
    ("x_centroid", "y_centroid"): 0,
    ("xcentroid", "ycentroid"): 0,
    ("x", "y"): 0,
    ("x_image", "y_image"): 1,
}


def pixel_positions(catalog: Table | SkyCoord, grid: Grid, what: str) -> NDArray:
    """Return the (x, y) of each row, or NaN where it has none; ``what`` names the catalogue in errors."""
    places = _from_table(catalog, grid, what) if isinstance(catalog, Table) else catalog
    if not isinstance(places, SkyCoord):
        return np.ma.filled(places, np.nan)
    if grid.wcs is None:
        raise InputError(f"{what} has sky positions but the image has no WCS: pass wcs=, or pixel positions")
    return np.column_stack(grid.wcs.world_to_pixel(places.reshape(-1))) if places.size else np.zeros((0, 2))


def _from_table(table: Table, grid: Grid, what: str) -> Any:
    """Return a table's sky positions if the image has a WCS, or else its pixel positions."""
    columns = {name.lower().strip("\ufeff "): column for name, column in table.items()}
    sky = next((column for column in columns.values() if isinstance(column, SkyCoord)), None)
    for pair in SKY_COLUMNS:
        if sky is None and set(pair) <= set(columns):
            ra, dec = (np.ma.filled(columns[name], np.nan) for name in pair)
            try:
                sky = SkyCoord(
                    ra, dec, unit=(u.hourangle if ra.dtype.kind in "SU" else ra.unit or u.deg, dec.unit or u.deg)
                )
            except (ValueError, TypeError) as error:
                raise InputError(f"{what}'s columns {pair} do not hold angles: {error}") from error
    pixels = next((pair for pair in PIXEL_COLUMNS if set(pair) <= set(columns)), None)
    if sky is not None and (grid.wcs is not None or pixels is None):
        return sky
    if pixels is None:
        raise InputError(
            f"{what}'s table has no positions: it needs ra and dec, or x and y, and has {table.colnames[:12]}"
        )
    if any(columns[name].dtype.kind not in "iuf" for name in pixels):
        raise InputError(f"{what}'s columns {pixels} do not hold numbers")
    return (
        np.ma.column_stack([np.ma.array(getattr(columns[name], "value", columns[name]), float) for name in pixels])
        - PIXEL_COLUMNS[pixels]
    )
