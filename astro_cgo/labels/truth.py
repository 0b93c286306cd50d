"""What a segmentation is scored against: labels in any of their formats, or a catalogue."""

from pathlib import Path

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from ..astrometry.grid import Grid, on_image
from ..errors import InputError
from ..io.tables import holds_image
from ..tables.positions import pixel_positions
from ..tables.reader import read_table
from .files import format_of, read_labels
from .matching import check_grid

STRENGTHS = ("snr", "significance", "flux", "flux_auto", "total_flux", "segment_flux")  # columns, by preference
MAGNITUDES = ("mag", "magnitude", "mag_auto", "total_mag")


def read_truth(spec: str, grid: Grid, name: str) -> tuple[NDArray | None, Table, NDArray | None]:
    """Return the true segments and sources, and where they are complete, on the grid of the file ``name``."""
    path = Path(spec)
    if path.is_file() and format_of(path) not in ("coco", "ds9") and not holds_image(path):
        return None, _from_catalog(read_table(path), grid, spec), None
    labels = read_labels(path, grid if format_of(path) == "ds9" else None, names=(name,))
    check_grid(Grid(labels.shape, labels.wcs), grid, spec, name)
    return *labels.truth(), labels.checked()


def _from_catalog(catalog: Table, grid: Grid, name: str) -> Table:
    places, columns = pixel_positions(catalog, grid, name), {key.lower(): column for key, column in catalog.items()}
    inside = on_image(places, grid.shape)
    if not inside.any():
        raise InputError(f"{name} is off the image: none of its {len(catalog)} sources lies on it")
    px, py = np.rint(places[inside].T).astype(int)
    truth = Table({"px": px, "py": py, "snr": np.zeros(len(px))})
    for key in (*STRENGTHS, *MAGNITUDES)[::-1]:
        if key in columns and columns[key].ndim == 1 and columns[key].dtype.kind in "iuf":
            values = np.ma.filled(np.ma.array(columns[key], float), np.nan)[inside]
            truth["snr"] = np.nan_to_num(-values if key in MAGNITUDES else values, nan=-np.inf)
    for key in {"target", "visible"} & set(columns):
        truth[key] = np.isin(np.char.lower(np.asarray(columns[key]).astype(str)), ("true", "t", "1", "1.0"))[inside]
    truth.meta["EDGE"] = catalog.meta.get("EDGE", 0)
    return truth
