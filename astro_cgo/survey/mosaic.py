"""Find the sources of a mosaic, tile by tile."""

import copy
import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from .. import __version__
from ..calibration.psf import complete
from ..errors import InputError
from ..io import catalogs, store
from ..io.overwriting import check_writable
from ..io.request import Request
from ..io.staging import staged, writing_to
from .boxes import Box, join_overlapping, tiles
from .cluster import compute
from .outputs import Outputs
from .sources import ArraySource, FileSource, Source
from .stitching import Numbering, cut_sources, paint
from .windows import Search, Window, load, probe

TILE, MARGIN = 2560, 160  # the side of a tile, and how far it sees past its edges
LARGEST = 3840  # the most that the window about a giant answers for, along a side
PROBES, PROBE_SIDE = 6, 1024  # how many samples with data give the PSFs and colours, and their size
WORK = ".astro-cgo-work"


def detect_mosaic(
    detector: Any,
    data: Any,
    directory: str | os.PathLike,
    *,
    tile: int = TILE,
    aperture_radius: float | None = None,
    formats: Iterable[str] = (),
    check_images: bool = False,
    preview: bool = True,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> int:
    """Find and measure the sources of an image of any size, write the result, and return their number.

    The work runs on the active Dask client, or else on threads. Every worker must see ``directory``.
    After an interruption the same call goes on from the finished tiles.

    Parameters
    ----------
    detector : `~astro_cgo.Detector`
    data : paths or arrays
        FITS files, plain or tile-compressed; zarr arrays; or dask or NumPy arrays.
    directory : path-like
    tile : int
        The side of a tile in pixels, 256 or more.
    aperture_radius, formats, check_images, preview, overwrite
        As in `~astro_cgo.Detector.detect` and `~astro_cgo.Result.write`.
    progress : bool
    **options
        For paths, the arguments of `~astro_cgo.read`; for arrays, those of `~astro_cgo.Detector.detect`.
    """
    directory, formats = Path(directory).absolute(), [formats] if isinstance(formats, str) else list(formats)
    if tile < 256:
        raise InputError(f"tile must be 256 pixels or more, not {tile}")
    names = [store.SEGMENTATION, *catalogs.writers(["fits", *formats], Table(), None), *[store.PREVIEW] * preview]
    check_writable(directory, names + [f"{name}.fits" for name in store.CHECK_IMAGES if check_images], overwrite)
    source, detector = open_source(data, options), single_threaded(detector)
    identity = fingerprint(source.identity, detector.settings, tile, aperture_radius, check_images)
    folder = directory / WORK / identity
    with writing_to(directory):
        for old in folder.parent.iterdir() if folder.parent.is_dir() else ():
            if old != folder:
                shutil.rmtree(old, ignore_errors=True)
        run = _Run(source, folder, tiles(source.shape, tile), progress)
        fwhm, colour, notes = run.probe()
        outputs = Outputs(folder, source.shape, source.wcs, len(fwhm), check_images)
        run.start(outputs)
        windows, sources = run.search(
            Search(detector, fwhm, colour, aperture_radius, folder, outputs.images, outputs.binning)
        )
        numbering = Numbering.make(windows, sources)
        areas = run.paint(windows, sources, numbering, outputs)
        notes.append(f"searched in {len(run.cores)} tiles, and {len(windows) - len(run.cores)} windows about giants")
        names = outputs.finish(windows, numbering, areas, notes, formats, preview)
        for name in store.files_of(directory) - set(names):
            (directory / name).unlink()
        for name in names:
            (folder / name).replace(directory / name)
        shutil.rmtree(folder.parent, ignore_errors=True)
    return numbering.count


def open_source(data: Any, options: dict[str, Any]) -> Source:
    parts = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(part, str | os.PathLike) for part in parts):
        return ArraySource.make(data, **options)
    request = Request(list(parts), **options)
    return ArraySource.from_zarr(request) if request.is_zarr else FileSource(request)


def single_threaded(detector: Any) -> Any:
    detector = copy.copy(detector)
    detector.n_threads = 1
    return detector


def fingerprint(*parts: Any) -> str:
    """Return a name that differs between runs whose work must not be mixed."""
    return hashlib.sha256(json.dumps([__version__, *parts]).encode()).hexdigest()[:20]


class _Run:
    """The stages of one run. Each task leaves a file in ``folder``, and is skipped if that is there."""

    def __init__(self, source: Source, folder: Path, cores: list[Box], progress: bool) -> None:
        self.source, self.folder, self.cores, self.progress = source, folder, cores, progress

    def _compute(self, make: Any, items: list[Any], name: str) -> list[Any]:
        return compute(make, items, name if self.progress else None)

    def probe(self) -> tuple[list[float], list[float], list[str]]:
        """Return the PSF widths and the colour of the whole mosaic, and the notes on its bands."""
        path = self.folder / "probe.json"
        if path.exists():
            fwhm, colour, notes = json.loads(path.read_text())
            return fwhm, colour, notes
        boxes = tiles(self.source.shape, PROBE_SIDE)
        boxes = [boxes[index] for index in np.argsort(np.arange(1, len(boxes) + 1) * 0.618034 % 1)]
        found: list[Any] = []
        while boxes and sum(np.any(one["facts"]) for one in found) < PROBES:
            batch, boxes = boxes[: PROBES + len(found)], boxes[PROBES + len(found) :]
            found += self._compute(
                lambda box: dask.delayed(probe)(self.source.section(box, sample=True)), batch, "sampling"
            )
        fwhm, stars, colour = np.array([one["facts"] for one in found]).transpose(1, 2, 0)
        widths = [
            np.median(np.repeat(w, np.ceil(n).astype(int))) if n.any() else np.nan
            for w, n in zip(fwhm, stars, strict=True)
        ]
        colour = (colour * stars).sum(1) / np.maximum(stars.sum(1), 1e-9)
        result = complete(widths), np.where(colour > 0, colour, colour.max() or 1).tolist(), found[0]["notes"]
        with staged(self.folder) as scratch:
            (scratch / path.name).write_text(json.dumps(result))
        return result

    def start(self, outputs: Outputs) -> None:
        """Make the image files. If one has gone, so has the finished tiles' share of it."""
        if not all(file.path.exists() for file in outputs.images.values()):
            for path in self.folder.glob("*.npz"):
                path.unlink()
        outputs.reserve()

    def _search(self, search: Search, windows: list[Window], name: str) -> list[NDArray]:
        waiting = [window for window in windows if not window.path(self.folder).exists()]
        self._compute(
            lambda window: dask.delayed(partial(search, window=window), pure=False)(self.source.section(window.seen)),
            waiting,
            name,
        )
        return [load(window, self.folder, "sources") for window in windows]

    def search(self, search: Search) -> tuple[list[Window], list[NDArray]]:
        """Search the tiles, and then a window about each source that a tile saw only part of."""
        shape = self.source.shape
        windows = [Window(core, core.grown(MARGIN, shape), True) for core in self.cores]
        sources = self._search(search, windows, "tiles")
        cut = [box for window, rows in zip(windows, sources, strict=True) for box in cut_sources(window, rows, shape)]
        cores: list[Box] = []
        giants: list[Window] = []
        found: list[NDArray] = []
        while (grown := join_overlapping(cores + [box for box in cut if max(box.shape) <= LARGEST], LARGEST)) != cores:
            cores = grown
            giants = [
                Window(core, core.grown(min(max(MARGIN, max(core.shape) // 2), 4 * MARGIN), shape), False)
                for core in cores
            ]
            found = self._search(search, giants, "giants")
            cut = [box for window, rows in zip(giants, found, strict=True) for box in _outgrowing(window, rows, shape)]
        return windows + giants, sources + found

    def paint(self, windows: list[Window], sources: list[NDArray], numbering: Numbering, outputs: Outputs) -> NDArray:
        """Write the labels, and return the area of each."""
        parts = list(zip(windows, sources, numbering.labels, strict=True))

        def task(core: Box) -> Any:
            near = [part for part in parts if part[0].seen.overlap(core)]
            return dask.delayed(partial(paint, core, near, self.folder, outputs.labels), pure=False)()

        counts = np.concatenate(self._compute(task, self.cores, "labels"))
        return np.bincount(counts[:, 0], counts[:, 1], numbering.count + 1).astype(np.int32)


def _outgrowing(window: Window, sources: NDArray, shape: tuple[int, ...]) -> list[Box]:
    """Return the wider cores that the sources need which even a giant's window cuts."""
    return [
        wider for box in cut_sources(window, sources, shape) if max((wider := box.joined(window.core)).shape) <= LARGEST
    ]
