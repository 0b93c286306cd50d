"""From the files that an archive gives to bands on one grid."""

import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from .._threads import Threads
from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.band import Chips, Observation
from ..registration import observe
from .bands import make_bands
from .plan import Inventory, Plan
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
) -> Observation | Chips:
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


def read_request(request: Request, n_threads: int | None = None) -> Observation | Chips:
    """Return the observation that a request names or, if its files hold several chips, those."""
    with ExitStack() as stack:
        inventory = request.inventory(stack)
        plan = inventory.plan()
        if plan.chips:
            return Chips(plan.chips, _ChipReader(request, n_threads, inventory, stack.pop_all()))
        return _read_plan(plan, request, n_threads)


def read_one(request: Request, n_threads: int | None = None) -> Observation:
    """Return the observation that a request names, for work that needs one image."""
    with request.open() as plan:
        if plan.chips:
            first = plan.bundles[0].science
            raise InputError(
                f"{first.path.name} holds {len(plan.chips)} chips, and this needs one image: "
                f"name a chip as file.fits[CHIP], as in {first}"
            )
        return _read_plan(plan, request, n_threads)


class _ChipReader:
    """Reads one chip at a time. The files stay open for as long as it lives, so their headers are parsed once."""

    def __init__(self, request: Request, n_threads: int | None, inventory: Inventory, files: ExitStack) -> None:
        self._request = request.absolute()
        self._n_threads = n_threads
        self._inventory = inventory
        self._lock = threading.Lock()  # all chips share the files' handles
        weakref.finalize(self, files.close)

    def __call__(self, chip: str) -> Observation:
        if chip not in self._inventory.chips:
            raise InputError(f"there is no chip {chip!r}: the files have {', '.join(self._inventory.chips)}")
        with self._lock:
            plan = self._inventory.plan(chip)
            try:
                return _read_plan(plan, self._request, self._n_threads)
            finally:
                for plane in plan.planes:
                    plane.unload()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_chips, (self._request, self._n_threads)


def _reopen_chips(request: Request, n_threads: int | None) -> _ChipReader:
    with ExitStack() as stack:
        inventory = request.inventory(stack)
        return _ChipReader(request, n_threads, inventory, stack.pop_all())


def _read_plan(plan: Plan, request: Request, n_threads: int | None) -> Observation:
    plan.check_size()
    with Threads(n_threads) as threads:
        # The HDUs of one file share its handle, so each file is read by one thread.
        used = plan.planes
        threads.map(lambda path: [p.load() for p in used if p.path == path], dict.fromkeys(p.path for p in used))
        names = iter(plan.names)
        made = [pair for bundle in plan.bundles for pair in make_bands(bundle, names, request.bad_bits)]
    if not plan.chips and all(np.isnan(band.data[::8, ::8]).all() and np.isnan(band.data).all() for band, _ in made):
        raise InputError(f"{', '.join(str(bundle.science) for bundle in plan.bundles)}: every pixel is NaN")
    notes = (*(note for _, note in made), *plan.notes)
    observation = Observation(tuple(band for band, _ in made), notes=notes, files=tuple(request.absolute().paths))
    return observe(observation, bands=request.bands, zero_point=request.zero_point, grid=plan.grid)
