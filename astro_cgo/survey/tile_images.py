"""A mosaic's images, kept as one file for each tile, so that no two processes ever write to one file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..io.fits_writing import Strips
from ..io.staging import staged
from .boxes import Box

STRIP_BYTES = 2**24  # how much of an image is in memory while the tiles are joined


@dataclass(frozen=True)
class TiledImage:
    """An image, or a cube of ``bands``, of which each tile's pixels lie bare in a file. A blank tile's is empty."""

    folder: Path
    name: str
    dtype: str  # big-endian, so that joining the tiles only copies bytes
    bands: int = 1

    def path(self, tile: Box) -> Path:
        return self.folder / f"{tile.name}.{self.name}"

    def save(self, tile: Box, pixels: NDArray | None) -> None:
        """Keep a tile's pixels, or None if it is blank. They are on the disk before the tile counts as finished."""
        with staged(self.folder) as scratch, (scratch / self.path(tile).name).open("wb") as file:
            if pixels is not None:
                file.write(pixels.astype(self.dtype, order="C").data)
                file.flush()
                os.fsync(file.fileno())

    def joined(self, tiles: list[Box]) -> Strips:
        """Return the whole image, from all its tiles in raster order. Blank tiles are 0."""
        shape = (tiles[-1].y1, tiles[-1].x1)
        return Strips(shape if self.bands == 1 else (self.bands, *shape), self.dtype, self._strips(tiles))

    def _strips(self, tiles: list[Box]) -> Iterator[NDArray]:
        width = tiles[-1].x1
        step = max(STRIP_BYTES // (width * np.dtype(self.dtype).itemsize), 1)
        for band in range(self.bands):
            for (top, bottom), row in groupby(tiles, key=lambda tile: (tile.y0, tile.y1)):
                filled = [tile for tile in row if self.path(tile).stat().st_size]
                for start in range(top, bottom, step):
                    yield self._strip(filled, band, Box(start, min(start + step, bottom), 0, width))

    def _strip(self, tiles: list[Box], band: int, rows: Box) -> NDArray:
        if not tiles:
            return np.broadcast_to(np.zeros((), self.dtype), rows.shape)
        strip = np.zeros(rows.shape, self.dtype)
        for tile in tiles:
            height, width = tile.shape
            first_row = band * height + rows.y0 - tile.y0
            offset = first_row * width * strip.itemsize
            pixels = np.fromfile(self.path(tile), self.dtype, len(strip) * width, offset=offset)
            strip[:, tile.x0 : tile.x1] = pixels.reshape(len(strip), width)
        return strip
