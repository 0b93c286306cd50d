"""What a segmentation is scored against: labels in any of their formats, or a catalogue."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from ..astrometry.grid import Grid, on_image
from ..errors import InputError
from ..io.tables import holds_image
from ..tables.numbers import MISSING, as_numbers, as_text
from ..tables.positions import columns_by_name, pixel_positions
from ..tables.reader import read_table
from .files import format_of, read_labels
from .matching import check_grid

STRENGTHS = ("snr", "significance", "flux", "flux_auto", "total_flux", "segment_flux")  # columns, by preference
MAGNITUDES = ("mag", "magnitude", "mag_auto", "total_mag")
YES = {"true", "t", "yes", "y", "1", "1.0"}
NO = {"false", "f", "no", "n", "0", "0.0"}


def read_truth(spec: str, grid: Grid, name: str) -> tuple[NDArray | None, Table, NDArray | None]:
    """Return the true segments and sources, and where they are complete, on the grid of the file ``name``."""
    path = Path(spec)
    if path.is_file() and format_of(path) not in ("coco", "ds9") and not holds_image(path):
        return None, _from_catalog(read_table(path), grid, spec), None
    labels = read_labels(path, grid if format_of(path) == "ds9" else None, names=(name,))
    check_grid(Grid(labels.shape, labels.wcs), grid, spec, name)
    return *labels.truth(), labels.checked()


def _from_catalog(catalog: Table, grid: Grid, name: str) -> Table:
    """Return the sources that lie on the image, in the form that `~astro_cgo.evaluate.evaluate` takes."""
    positions = pixel_positions(catalog, grid, name)
    inside = on_image(positions, grid.shape)
    if not inside.any():
        raise InputError(f"{name} is off the image: none of its {len(catalog)} sources lies on it")
    columns = columns_by_name(catalog)
    px, py = np.rint(positions[inside].T).astype(int)
    truth = Table({"px": px, "py": py, "snr": _strengths(columns, len(catalog), name)[inside]})
    for key in ("target", "visible"):
        if key in columns:
            truth[key] = _yes_or_no(columns[key], key, name)[inside]
    truth.meta["EDGE"] = catalog.meta.get("EDGE", 0)
    return truth


def _strengths(columns: dict[str, Any], count: int, name: str) -> NDArray:
    """Return what ranks the sources, from the best column that there is. A source with no value is the weakest."""
    for key in (*STRENGTHS, *MAGNITUDES):
        if key in columns and columns[key].ndim == 1:
            values = as_numbers(columns[key], key, name)
            return np.nan_to_num(-values if key in MAGNITUDES else values, nan=-np.inf)
    return np.zeros(count)


def _yes_or_no(column: Any, key: str, name: str) -> NDArray:
    cells = [cell.lower() for cell in as_text(column)]
    for row, cell in enumerate(cells, 1):
        if cell not in YES | NO | MISSING:
            raise InputError(f"row {row} of {name} has {cell!r} in column {key!r}, which must hold true or false")
    return np.array([cell in YES for cell in cells])
