"""The work done on one window of a mosaic, and the file that keeps it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from ..image.band import Observation
from ..image.filters import shrink
from ..io.results.layout import segments_table
from ..io.staging import staged
from ..result import Result
from .boxes import Box
from .tile_images import TiledImage

X_COLUMNS = ("x_centroid", "bbox_xmin", "bbox_xmax")
Y_COLUMNS = ("y_centroid", "bbox_ymin", "bbox_ymax")
# What stitching needs of each source, in the mosaic's pixels: its seed, its area, its parent's label and its box.
SOURCE = np.dtype([(name, np.int64) for name in ("y", "x", "area", "parent", *Box._fields)])


class Window(NamedTuple):
    """A part of a mosaic that is searched on its own: a tile, or the surroundings of a giant source.

    The search reads the ``padded`` box, and keeps the sources that are centred in the ``core``.
    A tile's core is also its share of the output images.
    """

    core: Box
    padded: Box
    is_tile: bool

    def path(self, folder: Path) -> Path:
        return folder / f"{self.core.name}-{self.padded.name}.npz"

    def load(self, folder: Path, name: str) -> NDArray:
        """Return one of the arrays that `Search` kept."""
        with np.load(self.path(folder), allow_pickle=False) as arrays:
            return arrays[name]

    def load_labels(self, folder: Path, new_labels: NDArray) -> NDArray:
        """Return the label image of the padded box, with each label replaced by ``new_labels[label]``."""
        starts, labels = self.load(folder, "runs")
        lengths = np.diff(starts, append=np.prod(self.padded.shape))
        return np.repeat(new_labels[labels], lengths).reshape(self.padded.shape)


@dataclass(frozen=True)
class Search:
    """Runs a detector on windows, with the PSF widths and colours of the whole mosaic.

    ``images`` are those that tiles add to, by name. The preview is binned by ``binning``.
    """

    detector: Any
    fwhm: list[float]
    colour: list[float]
    aperture_radius: float | None
    folder: Path
    images: dict[str, TiledImage]
    binning: int

    def is_finished(self, window: Window) -> bool:
        """Return whether an earlier run left all of a window's files."""
        images = self.images.values() if window.is_tile else ()
        return window.path(self.folder).exists() and all(image.path(window.core).exists() for image in images)

    def __call__(self, observation: Observation, window: Window) -> None:
        """Search a window's pixels, and keep what was found in its file."""
        bands = tuple(
            replace(band, fwhm=fwhm, colour=colour)
            for band, fwhm, colour in zip(observation.bands, self.fwhm, self.colour, strict=True)
        )
        result = self.detector.detect(replace(observation, bands=bands), aperture_radius=self.aperture_radius)
        table, segments = _in_mosaic_pixels(result, window.padded)
        description = {"record": table.meta, "units": [str(column.unit or "") for column in table.itercols()]}
        arrays = {
            "sources": _sources(result, table, window.padded),
            "table": table.as_array(),
            "segments": segments.as_array(),
            "runs": _runs(result.segments.labels),
            "description": np.array(json.dumps(description)),
        }
        if window.is_tile:
            arrays["overview"] = self._save_images(result, window)
        with staged(self.folder) as scratch:
            np.savez(scratch / window.path(self.folder).name, allow_pickle=False, **arrays)

    def _save_images(self, result: Result, window: Window) -> NDArray:
        """Keep a tile's part of the output images, and return its binned detection image."""
        core = window.core.within(window.padded)
        detection = result.detection_image[core]
        blank = not np.isfinite(detection).any()
        for name, image in self.images.items():
            if blank:
                image.save(window.core, None)
            else:
                image.save(window.core, detection if name == "detection" else getattr(result, name)[(..., *core)])
        return shrink(np.nan_to_num(detection).astype(np.float32), self.binning)


def _in_mosaic_pixels(result: Result, box: Box) -> tuple[Table, Table]:
    """Return the catalogue of a box, and its table of segments, with positions counted from the mosaic's corner."""
    table = result.to_table()
    for origin, names in ((box.x0, X_COLUMNS), (box.y0, Y_COLUMNS)):
        for name in names:
            table[name][:] += origin
    segments = segments_table(result.segments).copy()
    if "window" in segments.colnames:  # the networks' boxes, as centres and half-sides
        segments["window"][:, :2] += box.x0, box.y0
    return table, segments


def _sources(result: Result, table: Table, box: Box) -> NDArray:
    sources = np.empty(len(table), SOURCE)
    y, x = np.divmod(result.segments.seed, box.shape[1])
    sources["y"] = y + box.y0
    sources["x"] = x + box.x0
    sources["area"] = table["area"]
    sources["parent"] = table["parent"]
    for axis in "yx":
        sources[f"{axis}0"] = table[f"bbox_{axis}min"]
        sources[f"{axis}1"] = table[f"bbox_{axis}max"] + 1
    return sources


def _runs(labels: NDArray) -> NDArray:
    """Return the flat index at which each run of one label starts, and that label. Most of an image is sky."""
    flat = labels.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return np.array([starts, flat[starts]])
