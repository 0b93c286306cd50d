"""Files that may hold a table or an image."""

from pathlib import Path
from typing import Any

from ..tables.reader import BINARY, read_table
from .files import is_image, open_fits


def _is_fits(path: Path) -> bool:
    return BINARY.get(path.suffix.lower()) == "fits"


def holds_image(path: Path) -> bool:
    """Return whether a file is FITS with an image, whatever tables it also has."""
    if not _is_fits(path):
        return False
    with open_fits(path) as hdus:
        return any(map(is_image, hdus))


def read_table_or_image(path: Path) -> Any:
    """Return a file's first table or, if it is a FITS file with none, its first image."""
    if _is_fits(path):
        with open_fits(path) as hdus:
            if all(hdu.is_image or hdu.data is None for hdu in hdus):
                return next((hdu.data.squeeze() for hdu in hdus if hdu.data is not None), [])
    return read_table(path)
