"""The positions in a user's catalogue, on an image's pixels."""

import re
from collections.abc import Iterable
from typing import Any

import astropy.units as u
import numpy as np
from astropy.coordinates import Angle, SkyCoord
from astropy.table import Table
from numpy.typing import NDArray

from ..astrometry.grid import Grid
from ..errors import InputError
from .numbers import MISSING, as_numbers, as_text

#: Pairs of columns, by preference: the usual names, then SExtractor's, Gaia's at VizieR, and VizieR's own.
SKY_COLUMNS = [("ra", "dec"), ("alpha_j2000", "delta_j2000"), ("ra_icrs", "de_icrs"), ("raj2000", "dej2000")]
#: Pairs of columns, each with the coordinate that it gives the first pixel.
PIXEL_COLUMNS = {
    ("x_centroid", "y_centroid"): 0,
    ("xcentroid", "ycentroid"): 0,
    ("x", "y"): 0,
    ("x_image", "y_image"): 1,
}
PIXEL_UNITS = ("", "pix", "pixel", "pixels", "px")  # as tables spell them
SEXAGESIMAL = re.compile(r"\d[:hd°]|\d\s+\d")


def _plain(name: str) -> str:
    return name.lower().strip("\N{BYTE ORDER MARK} ")


def columns_by_name(table: Table) -> dict[str, Any]:
    """Return a table's columns under their names in lower case."""
    return {_plain(name): column for name, column in table.items()}


def has_positions(names: Iterable[str]) -> bool:
    """Return whether some names of columns include a pair that gives positions."""
    plain_names = set(map(_plain, names))
    return any(plain_names.issuperset(pair) for pair in (*SKY_COLUMNS, *PIXEL_COLUMNS))


def pixel_positions(catalog: Table | SkyCoord, grid: Grid, what: str) -> NDArray:
    """Return the (x, y) of each row, or NaN where it has none; ``what`` names the catalogue in errors.

    A table's sky positions are preferred if the image has a WCS, and else its pixel positions.
    """
    if isinstance(catalog, SkyCoord):
        return _on_grid(catalog, grid, what)
    columns = columns_by_name(catalog)
    pairs = [pair for pair in PIXEL_COLUMNS if set(pair) <= set(columns)]
    # An x and a y in any other unit, such as offsets in arcsec, are no place on the image.
    offsets = [name for pair in pairs for name in pair if not _is_in_pixels(columns[name])]
    pixel_pair = next((pair for pair in pairs if not set(pair) & set(offsets)), None)
    if grid.wcs is not None or pixel_pair is None:
        sky = _sky_positions(columns, what)
        if sky is not None:
            return _on_grid(sky, grid, what)
    if pixel_pair is None and offsets:
        unit = columns[offsets[0]].unit
        raise InputError(f"{what}'s column {offsets[0]!r} is in {unit}: give x and y in pixels, or ra and dec")
    if pixel_pair is None:
        raise InputError(
            f"{what}'s table has no positions: it needs ra and dec, or x and y, and has {catalog.colnames[:12]}"
        )
    return np.column_stack([as_numbers(columns[name], name, what) for name in pixel_pair]) - PIXEL_COLUMNS[pixel_pair]


def _is_in_pixels(column: Any) -> bool:
    unit = getattr(column, "unit", None)
    return unit is None or str(unit).lower() in PIXEL_UNITS


def _on_grid(sky: SkyCoord, grid: Grid, what: str) -> NDArray:
    if grid.wcs is None:
        raise InputError(f"{what} has sky positions but the image has no WCS: pass wcs=, or pixel positions")
    if not sky.size:
        return np.zeros((0, 2))
    return np.column_stack(grid.wcs.world_to_pixel(sky.reshape(-1)))


def _sky_positions(columns: dict[str, Any], what: str) -> SkyCoord | None:
    for column in columns.values():
        if isinstance(column, SkyCoord):
            return column
    for ra_name, dec_name in SKY_COLUMNS:
        if ra_name in columns and dec_name in columns:
            try:
                ra = _angles(columns[ra_name], ra_name, u.hourangle, what)
                dec = _angles(columns[dec_name], dec_name, u.deg, what)
                return SkyCoord(ra, dec)
            except InputError:
                raise
            except (ValueError, TypeError) as error:
                raise InputError(f"{what}'s columns {ra_name} and {dec_name} do not hold angles: {error}") from error
    return None


def _angles(column: Any, name: str, sexagesimal_unit: u.UnitBase, what: str) -> Angle:
    """Return a column of angles. Numbers are degrees unless the column has a unit; only sexagesimal text is hours."""
    if column.dtype.kind not in "iuf":
        cells = as_text(column)
        known = [row for row, cell in enumerate(cells) if cell.lower() not in MISSING]
        decimal = [row for row in known if not SEXAGESIMAL.search(cells[row])]
        if len(decimal) < len(known):
            if decimal:
                raise InputError(
                    f"row {decimal[0] + 1} of {what} has {cells[decimal[0]]!r} in column {name!r}, "
                    "among sexagesimal angles: write them all in one way"
                )
            degrees = np.full(len(cells), np.nan)
            degrees[known] = Angle([cells[row] for row in known], sexagesimal_unit).deg
            return Angle(degrees, u.deg)
    return Angle(as_numbers(column, name, what), column.unit or u.deg)
