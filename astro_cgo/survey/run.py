"""The stages of a mosaic's search. Each task leaves a file, and is skipped if an earlier run left that."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from ..io.results.layout import CHECK_IMAGES
from ..io.results.writer import Contents
from ..io.staging import staged
from .assembly import Assembly, overview_binning
from .boxes import Box, join_overlapping, tiles
from .cluster import compute
from .sampling import Typical, find_typical, measure_sample
from .sources import Source
from .stitching import Claim, Numbering, cut_sources, paint
from .tile_images import TiledImage
from .windows import Search, Window

# In pixels; chosen by trial, to keep a worker under 1.5 GB and nearly all sources as in a whole image.
MARGIN = 160  # how far past its core a tile is read
GIANT_MARGIN = 4 * MARGIN  # the most for the window about a giant, which is else padded by half its size
LARGEST_GIANT = 3840  # the longest side of the core of such a window


class MosaicRun:
    """One search of a ``source``, whose finished work is kept in ``folder``."""

    def __init__(self, source: Source, folder: Path, tile: int, progress: bool) -> None:
        self._source = source
        self._folder = folder
        self._tiles = tiles(source.shape, tile)
        self._progress = progress

    def search(self, detector: Any, aperture_radius: float | None, check_images: bool) -> tuple[Contents, int]:
        """Do all the work, and return what is to be written with its number of sources."""
        shape = self._source.shape
        typical = self._sample()
        images = {
            name: TiledImage(self._folder, name, ">f4", 1 if name == "detection" else len(typical.fwhm))
            for name in (CHECK_IMAGES if check_images else ["detection"])
        }
        binning = overview_binning(shape)
        search = Search(detector, typical.fwhm, typical.colour, aperture_radius, self._folder, images, binning)

        tile_windows = [Window(tile, tile.grown(MARGIN, shape), is_tile=True) for tile in self._tiles]
        tile_sources = self._search_windows(search, tile_windows, "tiles")
        giants, giant_sources = self._search_giants(search, tile_windows, tile_sources)
        windows = tile_windows + giants
        sources = tile_sources + giant_sources

        numbering = Numbering.make(windows, sources)
        labels = TiledImage(self._folder, "labels", ">i4")
        areas = self._paint(windows, sources, numbering, labels)
        notes = [*typical.notes, f"searched in {len(self._tiles)} tiles, and {len(giants)} windows about giants"]
        assembly = Assembly(self._folder, shape, self._source.wcs, windows, numbering, areas)
        return assembly.contents(labels, images, notes, check_images), numbering.count

    def _compute(self, make_task: Callable[[Any], Any], items: list[Any], name: str) -> list[Any]:
        return compute(make_task, items, name if self._progress else None)

    def _sample(self) -> Typical:
        path = self._folder / "typical.json"
        if path.exists():
            return Typical(*json.loads(path.read_text()))

        def task(box: Box) -> Any:
            return dask.delayed(measure_sample)(self._source.section(box))

        typical = find_typical(self._source.shape, lambda boxes: self._compute(task, boxes, "sampling"))
        with staged(self._folder) as scratch:
            (scratch / path.name).write_text(json.dumps(typical))
        return typical

    def _search_windows(self, search: Search, windows: list[Window], name: str) -> list[NDArray]:
        """Search those that are not finished, and return the sources of each."""

        def task(window: Window) -> Any:
            return dask.delayed(partial(search, window=window), pure=False)(self._source.section(window.padded))

        self._compute(task, [window for window in windows if not search.is_finished(window)], name)
        return [window.load(self._folder, "sources") for window in windows]

    def _search_giants(
        self, search: Search, tile_windows: list[Window], tile_sources: list[NDArray]
    ) -> tuple[list[Window], list[NDArray]]:
        """Search a window about each source that a tile saw only part of, and widen it until the source fits."""
        shape = self._source.shape
        cut = [
            box
            for window, sources in zip(tile_windows, tile_sources, strict=True)
            for box in cut_sources(window, sources, shape)
        ]
        giants: list[Window] = []
        giant_sources: list[NDArray] = []
        while True:
            cores = [giant.core for giant in giants]
            wider = join_overlapping(cores + [box for box in cut if max(box.shape) <= LARGEST_GIANT], LARGEST_GIANT)
            if wider == cores:
                return giants, giant_sources
            giants = [_giant_window(core, shape) for core in wider]
            giant_sources = self._search_windows(search, giants, "giants")
            cut = [
                box.joined(giant.core)
                for giant, sources in zip(giants, giant_sources, strict=True)
                for box in cut_sources(giant, sources, shape)
            ]

    def _paint(
        self, windows: list[Window], sources: list[NDArray], numbering: Numbering, labels: TiledImage
    ) -> NDArray:
        """Save each tile's labels, and return the area of each label."""
        claims = [Claim(*claim) for claim in zip(windows, sources, numbering.labels, strict=True)]

        def task(tile: Box) -> Any:
            near = [claim for claim in claims if claim.window.padded.overlap(tile)]
            return dask.delayed(partial(paint, tile, near, self._folder, labels), pure=False)()

        label, area = np.concatenate(self._compute(task, self._tiles, "labels")).T
        return np.bincount(label, area, numbering.count + 1).astype(np.int32)


def _giant_window(core: Box, shape: tuple[int, ...]) -> Window:
    margin = min(max(MARGIN, max(core.shape) // 2), GIANT_MARGIN)
    return Window(core, core.grown(margin, shape), is_tile=False)
