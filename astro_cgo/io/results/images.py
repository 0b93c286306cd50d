"""The FITS files of a result that hold images: the segmentation, and the check images."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, Self

from astropy.io import fits
from astropy.table import Table

from ..fits_writing import Strips, append_image, append_primary, append_table
from ..output_headers import wcs_hdus

# The cards by which a WCS names its tables of distortion (FITS WCS paper IV, and HST's detector-to-image tables).
TABLE_REFERENCES = ("DP1.EXTVER", "DP2.EXTVER", "D2IM1.EXTVER", "D2IM2.EXTVER")
TABLES_A_CHIP = 2  # of each kind: one for each axis


class ImageFile:
    """A file of one image, in the primary HDU, or of a camera, with its nth chip in HDU n as in SExtractor's.

    All that goes with the images follows them. For a camera it waits in a scratch file until the last chip.

    Parameters
    ----------
    path : Path
    camera_header : `~astropy.io.fits.Header` or None
        The primary header of a camera's file.
    """

    def __init__(self, path: Path, camera_header: fits.Header | None) -> None:
        self._count = 0
        self._images: BinaryIO = path.open("wb")
        self._rest: Any = self._images
        if camera_header is not None:
            self._rest = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
            append_primary(self._images, camera_header)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: Any, *_: object) -> None:
        with self._images, self._rest:
            if error_type is None and self._rest is not self._images:
                self._rest.seek(0)
                shutil.copyfileobj(self._rest, self._images)

    def add(self, image: Strips, wcs: Any, cards: fits.Header) -> None:
        """Add the image, or the next chip's, with its WCS and more cards."""
        primary, *tables = wcs_hdus(wcs, image.shape[-2:])
        header = primary.header
        earlier_tables = TABLES_A_CHIP * self._count
        for key in TABLE_REFERENCES:
            if key in header:
                header[key] += earlier_tables
        self._count += 1
        append_image(self._images, image, header + cards, primary=self._rest is self._images)
        for table in tables:
            table.ver += earlier_tables
            append_image(self._rest, Strips.of(table.data), table.header)

    def attach_image(self, name: str, image: Strips, cards: fits.Header) -> None:
        """Add an image that belongs to the last one added, and has its number as ``EXTVER``."""
        append_image(self._rest, image, self._named(name) + cards)

    def attach_table(self, name: str, pieces: Iterable[Table]) -> None:
        """Add a table in the same way."""
        append_table(self._rest, pieces, self._named(name))

    def _named(self, name: str) -> fits.Header:
        return fits.Header({"EXTNAME": name, "EXTVER": self._count})
