"""The work done on one window of a mosaic, and the file that keeps it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._threads import SERIAL
from ..calibration.calibrate import calibrate
from ..filtering.channels import DEFAULT_ALPHA, make_channels
from ..image.band import Observation
from ..image.filters import shrink
from ..io.staging import staged
from ..io.store import segments_table
from .boxes import Box
from .files import ImageFile

PIXEL_COLUMNS = {"x": ("x_centroid", "bbox_xmin", "bbox_xmax"), "y": ("y_centroid", "bbox_ymin", "bbox_ymax")}


class Window(NamedTuple):
    """A window sees ``seen`` and answers for ``core``. A tile's core is its share of the output images."""

    core: Box
    seen: Box
    is_tile: bool

    def path(self, folder: Path) -> Path:
        return folder / f"{self.core.name}-{self.seen.name}.npz"


def probe(observation: Observation) -> dict[str, Any]:
    """Return each band's PSF width, number of stars and colour in a sample of the mosaic, and the notes."""
    facts = np.zeros((3, len(observation.bands)))
    image = calibrate(observation)
    if image.usable:
        used = [not band.blank for band in image.bands]
        facts[:2, used] = image.fwhm, [len(band.stars) + 1e-3 for band in image.usable]
        facts[2, used] = make_channels(image, DEFAULT_ALPHA, SERIAL).colour
    return {"facts": facts.tolist(), "notes": list(observation.notes)}


@dataclass(frozen=True)
class Search:
    """Runs a detector on windows, with the PSF widths and colours of the whole mosaic."""

    detector: Any
    fwhm: list[float]
    colour: list[float]
    aperture_radius: float | None
    folder: Path
    images: dict[str, ImageFile]
    binning: int

    def __call__(self, observation: Observation, window: Window) -> None:
        hints = zip(observation.bands, self.fwhm, self.colour, strict=True)
        observation = replace(observation, bands=tuple(replace(b, fwhm=w, colour=c) for b, w, c in hints))
        result = self.detector.detect(observation, aperture_radius=self.aperture_radius)
        table, segments, seen = result.to_table(), result.segments, window.seen
        for origin, names in ((seen.x0, PIXEL_COLUMNS["x"]), (seen.y0, PIXEL_COLUMNS["y"])):
            for name in names:
                table[name][:] += origin
        more = segments_table(segments)
        if "window" in more.colnames:
            more["window"][:, :2] += seen.x0, seen.y0
        y, x = np.divmod(segments.seed, seen.shape[1])
        flat = segments.labels.ravel()
        starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
        boxes = [table["bbox_ymin"], table["bbox_ymax"] + 1, table["bbox_xmin"], table["bbox_xmax"] + 1]
        record = {"meta": table.meta, "units": [str(column.unit or "") for column in table.itercols()]}
        arrays = {
            "sources": np.column_stack([y + seen.y0, x + seen.x0, table["area"], table["parent"], *boxes]).astype(
                np.int64
            ),
            "table": table.as_array(),
            "segments": more.as_array(),
            "runs": np.array([starts, flat[starts]]),
            "record": np.array(json.dumps(record)),
        }
        if window.is_tile:
            arrays["overview"] = self._write_images(result, window)
        with staged(self.folder) as scratch:
            np.savez(scratch / window.path(self.folder).name, allow_pickle=False, **arrays)

    def _write_images(self, result: Any, window: Window) -> NDArray:
        """Write a tile's part of the output images, and return its binned detection image."""
        inner, detection = window.core.within(window.seen), result.detection_image
        blank = not np.isfinite(detection[inner]).any()
        for name, file in self.images.items():
            if not blank:
                file.write(
                    (detection if name.startswith("detection") else getattr(result, name))[(..., *inner)], window.core
                )
        return shrink(np.nan_to_num(detection[inner]).astype(np.float32), self.binning)


def load(window: Window, folder: Path, name: str) -> NDArray:
    with np.load(window.path(folder), allow_pickle=False) as arrays:
        return arrays[name]


def load_labels(window: Window, folder: Path, table: NDArray) -> NDArray:
    """Return a window's label image, with each label replaced by table[label]."""
    starts, labels = load(window, folder, "runs")
    return np.repeat(table[labels], np.diff(starts, append=np.prod(window.seen.shape))).reshape(window.seen.shape)
