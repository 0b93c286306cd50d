"""Find the sources of a mosaic, tile by tile."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._numbers import whole_number
from ..astrometry import sizes
from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.band import Observation
from ..io.locking import claimed
from ..io.request import Request
from ..io.results import writer
from ..io.results.destination import Destination
from ..io.staging import writing_to
from .resuming import fingerprint, for_workers
from .run import MosaicRun
from .sources import ArraySource, FileSource, Source

TILE = 2560  # pixels along a side: with its margin, three bands of it fit a worker of 1.5 GB
SMALLEST_TILE = 256  # below this nearly all that is read is margin


def detect_mosaic(
    detector: Any,
    data: Any,
    directory: str | os.PathLike,
    *,
    tile: int = TILE,
    aperture_radius: Any = None,
    formats: Iterable[str] = (),
    check_images: bool = False,
    preview: bool = True,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> int:
    """Find and measure the sources of an image of any size, and write the result.

    The work runs on the active Dask client, or else on threads. After an interruption the same call
    goes on from the finished tiles. See :doc:`/survey` for how they are joined.

    Parameters
    ----------
    detector : `~astro_cgo.Detector`
        What searches each tile.
    data : path-like, array-like, or list of those
        FITS files, plain or tile-compressed; zarr arrays; or dask or NumPy arrays.
    directory : path-like
        The result's folder, which every worker must see.
    tile : int
        The side of a tile in pixels, 256 or more.
    aperture_radius : float or `~astropy.units.Quantity`, optional
        As in `~astro_cgo.Detector.detect`.
    formats : iterable of str
        As in `~astro_cgo.Result.write`, but for ``ldac`` and ``sextractor``.
    check_images, preview, overwrite : bool
        As in `~astro_cgo.Result.write`.
    progress : bool
        Whether to show progress bars in a terminal.
    **options
        For paths, the arguments of `~astro_cgo.read`; for arrays, those of `~astro_cgo.Detector.detect`.

    Returns
    -------
    int
        The number of sources. `~astro_cgo.Result.read` opens the result.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the files cannot be read in parts.
    ~astro_cgo.errors.OutputError
        If a file is in the way, another run is writing to the folder, or the disk is full.
    ~astro_cgo.errors.WorkerError
        If a tile keeps killing its workers.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from astro_cgo import CGODetector, Result
    >>> from astro_cgo.simulate import simulate_field
    >>> from astro_cgo.survey import detect_mosaic
    >>> image = simulate_field("single", (300, 500)).data
    >>> with TemporaryDirectory() as folder:
    ...     count = detect_mosaic(CGODetector(), image, folder, tile=256, preview=False)
    ...     count == len(Result.read(folder))
    True
    """
    if whole_number("tile", tile) < SMALLEST_TILE:
        raise InputError(f"tile must be {SMALLEST_TILE} pixels or more, not {tile}")
    source, inputs = _open_source(data, options, detector.fwhm)
    wanted: dict[str, Any] = {"formats": formats, "check_images": check_images, "preview": preview}
    destination = Destination.make(Path(directory).absolute(), overwrite=overwrite, inputs=inputs, **wanted)
    destination.require_no_pixels()

    # Every tile uses the same sizes, though the pixels' scale may change across the mosaic.
    grid = Grid(source.shape, source.wcs)
    detector = for_workers(detector._in_pixels(grid))
    aperture_radius = sizes.aperture(aperture_radius, grid)

    with claimed(destination.directory) as work, writing_to(destination.directory):
        destination.check()
        folder = work / fingerprint(source.identity, detector.settings, tile, aperture_radius, check_images)
        for other in work.iterdir():
            if other.is_dir() and other != folder:  # what another job left is of no use to this one
                shutil.rmtree(other, ignore_errors=True)
        contents, count = MosaicRun(source, folder, int(tile), progress).search(detector, aperture_radius, check_images)
        writer.write(destination, [contents])
        shutil.rmtree(folder, ignore_errors=True)
    return count


def _open_source(data: Any, options: dict[str, Any], fwhm: Any) -> tuple[Source, Iterable[Any]]:
    """Return what reads a mosaic's sections, and the files that it reads."""
    parts = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(part, str | os.PathLike) for part in parts):
        return ArraySource.make(data, **options), data.files if isinstance(data, Observation) else ()
    request = Request(list(parts), **options).beside(fwhm)
    return ArraySource.from_zarr(request) if request.is_zarr else FileSource(request), request.paths
