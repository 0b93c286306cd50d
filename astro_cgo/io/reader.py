"""From the files that an archive gives to bands on one grid."""

import os
from collections.abc import Sequence

import numpy as np

from .._threads import Threads
from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.band import Observation
from ..registration import observe
from .bands import make_bands
from .request import Paths, Request


def read(
    *files: Paths,
    error: Paths | None = None,
    variance: Paths | None = None,
    weight: Paths | None = None,
    mask: Paths | None = None,
    bad_bits: int | None = None,
    bands: Sequence[str] | None = None,
    zero_point: float | Sequence[float] | None = None,
    grid: str | os.PathLike | Grid | None = None,
    n_threads: int | None = None,
) -> Observation:
    """Read FITS files as bands on one pixel grid, ready for any detector.

    Error, variance, weight and quality planes are known by their names and headers, among the
    HDUs and among the files. See :doc:`/files` for the rules.

    Parameters
    ----------
    *files : path-like, or lists of them
        ``file.fits[SCI,2]`` or ``file.fits[1]`` picks one HDU.
    error, variance, weight, mask : path-like or list of them, optional
        Planes that their names do not give away: one for all bands, or one for each, in order.
        Weights are inverse variances up to a factor.
    bad_bits : int, optional
        The sum of the values of the mask bits that mean bad.
    bands : sequence of str, optional
        The bands' names. The default takes them from the headers or the files' names.
    zero_point : float or sequence of float, optional
        The magnitude of a flux of 1, for all bands or for each. The default is the headers'.
    grid : path-like, optional
        An image whose pixel grid the bands are put on. The default is the finest of theirs.
    n_threads : int, optional
        The default is all cores.

    Returns
    -------
    `Observation`
        Its ``notes`` say what was taken as what.
    """
    return read_request(Request(files, error, variance, weight, mask, bad_bits, bands, zero_point, grid), n_threads)


def read_request(request: Request, n_threads: int | None = None) -> Observation:
    with request.open() as plan, Threads(n_threads) as threads:
        plan.check_size()
        # The HDUs of one file share its handle, so each file is read by one thread.
        used = plan.planes
        threads.map(lambda path: [p.load() for p in used if p.path == path], dict.fromkeys(p.path for p in used))
        names = iter(plan.names)
        made = [pair for bundle in plan.bundles for pair in make_bands(bundle, names, request.bad_bits)]
    if all(np.isnan(band.data[::8, ::8]).all() and np.isnan(band.data).all() for band, _ in made):
        raise InputError(f"{', '.join(str(bundle.science) for bundle in plan.bundles)}: every pixel is NaN")
    notes = (*(note for _, note in made), *plan.notes)
    observation = Observation(tuple(band for band, _ in made), notes=notes, files=tuple(request.absolute().paths))
    return observe(observation, bands=request.bands, zero_point=request.zero_point, grid=plan.grid)
