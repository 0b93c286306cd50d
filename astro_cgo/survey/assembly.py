"""A mosaic's result as the writer takes it: in pieces, so that no image or table is ever whole in memory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from ..catalog.columns import describe_columns
from ..io.cards import parse_unit
from ..io.results.writer import Contents
from .boxes import LATTICE
from .stitching import Numbering
from .tile_images import TiledImage
from .windows import Window

OVERVIEW_SIDE = 1300  # about the most pixels along a side of the preview
PIECE_BYTES = 2**25  # windows' rows are gathered up to this size, as each piece of a table has a fixed cost


def overview_binning(shape: tuple[int, ...]) -> int:
    """Return the power of 2 by which a mosaic is binned for its preview. It divides the corner of every tile."""
    halvings = max(int(np.ceil(np.log2(max(shape) / OVERVIEW_SIDE))), 0)
    return min(2**halvings, LATTICE)


@dataclass(frozen=True)
class Assembly:
    """The finished windows of a mosaic, in their ``folder``. ``areas`` holds each label's painted pixels."""

    folder: Path
    shape: tuple[int, ...]
    wcs: Any
    windows: list[Window]
    numbering: Numbering
    areas: NDArray

    def contents(self, labels: TiledImage, images: dict[str, TiledImage], notes: list[str], check: bool) -> Contents:
        """Return the result. ``images`` has the detection image and, to be written if ``check``, the others."""
        description = json.loads(str(self.windows[0].load(self.folder, "description")))
        record = description["record"] | {"notes": notes}
        units = [parse_unit(unit) for unit in description["units"]]
        tiles = [window.core for window in self.windows if window.is_tile]

        def sources() -> Iterator[Table]:
            for rows in _gathered(self._catalogue_rows()):
                table = Table(rows, units=units, copy=False)
                describe_columns(table, [band["name"] for band in record["bands"]])
                yield table

        return Contents(
            record,
            self.wcs,
            labels=labels.joined(tiles),
            detection=images["detection"].joined(tiles),
            combined=len(record["bands"]) > 1,
            check_images={name: image.joined(tiles) for name, image in images.items() if check},
            segments=lambda: (Table(rows, copy=False) for rows in _gathered(self._segment_rows())),
            sources=sources,
            save_preview=self._save_preview,
        )

    def _standing(self, name: str) -> Iterator[tuple[Window, NDArray, NDArray]]:
        """Yield each window, its labels in the mosaic, and the rows of one of its tables that stand."""
        for window, labels, parents in zip(self.windows, self.numbering.labels, self.numbering.parents, strict=True):
            rows = window.load(self.folder, name)[labels > 0]
            rows["parent"] = parents[labels > 0]
            yield window, labels, rows

    def _catalogue_rows(self) -> Iterator[NDArray]:
        for _, labels, rows in self._standing("table"):
            rows["label"] = labels[labels > 0]
            rows["area"] = self.areas[rows["label"]]
            yield rows

    def _segment_rows(self) -> Iterator[NDArray]:
        for window, labels, rows in self._standing("segments"):
            sources = window.load(self.folder, "sources")[labels > 0]
            rows["seed"] = sources["y"] * self.shape[1] + sources["x"]
            yield rows

    def _save_preview(self, path: Path) -> None:
        from ..plot import save_overview

        binning = overview_binning(self.shape)
        image = np.zeros([-(-size // binning) for size in self.shape], np.float32)
        for window in self.windows:
            if window.is_tile:
                part = window.load(self.folder, "overview")
                y, x = window.core.y0 // binning, window.core.x0 // binning
                image[y : y + part.shape[0], x : x + part.shape[1]] = part
        save_overview(image, binning, self.shape, self.wcs, f"{self.numbering.count} sources", path)


def _gathered(parts: Iterator[NDArray]) -> Iterator[NDArray]:
    """Join structured arrays into pieces of about `PIECE_BYTES`. There is one at least, though it be empty."""
    waiting: list[NDArray] = []
    size = 0
    for rows in parts:
        if size > PIECE_BYTES:
            yield np.concatenate(waiting)
            waiting = []
            size = 0
        waiting.append(rows)
        size += rows.nbytes
    yield np.concatenate(waiting)
