"""FITS files that are written piece by piece, by several processes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from ..errors import OutputError
from .boxes import Box

RECORD = 2880  # bytes in a FITS block


def padded(size: int) -> int:
    return -(-size // RECORD) * RECORD


@dataclass(frozen=True)
class ImageFile:
    """The pixels of one HDU, of 4 bytes each, from ``offset`` on. Those never written are 0, and take no room."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: str

    @property
    def end(self) -> int:
        return self.offset + padded(4 * int(np.prod(self.shape, dtype=object)))

    def write(self, pixels: NDArray, box: Box) -> None:
        height, width = self.shape[-2:]
        try:
            with self.path.open("r+b", buffering=0) as file:
                for layer, plane in enumerate(pixels.reshape(-1, *box.shape)):
                    for y, row in enumerate(plane.astype(self.dtype, order="C"), box.y0):
                        file.seek(self.offset + 4 * ((layer * height + y) * width + box.x0))
                        _write_all(file, row.data.cast("B"))
                os.fsync(file.fileno())
        except OSError as error:
            raise OutputError(f"cannot write {self.path}: {error.strerror}") from error

    def write_header(self, header: fits.Header, start: int) -> None:
        """Write the HDU's header into the room from ``start`` up to its pixels, filled out with blank cards."""
        kind = fits.ImageHDU if start else fits.PrimaryHDU
        header = kind(np.broadcast_to(np.zeros((), self.dtype), self.shape), header).header
        if not start:
            header.set("EXTEND", True, after=f"NAXIS{len(self.shape)}")
        cards = header.tostring(endcard=False, padding=False)
        if len(cards) + 80 > self.offset - start:
            raise OutputError(f"the header of {self.path.name} is too long")
        with self.path.open("r+b") as file:
            file.seek(start)
            file.write((cards.ljust(self.offset - start - 80) + "END".ljust(80)).encode("ascii"))


def _write_all(file: BinaryIO, data: memoryview) -> None:
    """An unbuffered write may stop short, as on a full disk, where only the next one fails."""
    while len(data):
        data = data[file.write(data) :]


def append_table(file: BinaryIO, header: fits.Header, count: int, pieces: Iterable[NDArray]) -> None:
    """Write a binary table of ``count`` rows from structured arrays, under the header of an empty one."""
    header, size = header.copy(), 0
    header["NAXIS2"] = count
    file.write(header.tostring().encode("ascii"))
    for piece in pieces:
        kinds = [piece.dtype[name] for name in piece.dtype.names or ()]
        layout = [("", f"S{kind.itemsize // 4}" if kind.kind == "U" else kind.newbyteorder(">")) for kind in kinds]
        size += file.write(piece.astype(layout).tobytes())
    file.write(bytes(padded(size) - size))
