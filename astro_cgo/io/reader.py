"""From the files that an archive gives to bands on one grid."""

import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.band import Chips, Observation
from ..registration import observe
from .bands import decide
from .plan import Inventory, Library, Plan
from .request import Numbers, Paths, Request


def read(
    *files: Paths,
    error: Paths | None = None,
    variance: Paths | None = None,
    weight: Paths | None = None,
    mask: Paths | None = None,
    bad_bits: int | None = None,
    bands: Sequence[str] | None = None,
    zero_point: Numbers | None = None,
    gain: Numbers | None = None,
    saturation: Numbers | None = None,
    background: Numbers | Paths | None = None,
    grid: str | os.PathLike | Grid | None = None,
    n_threads: int | None = None,
) -> Observation | Chips:
    """Read FITS or ASDF files as bands on one pixel grid, ready for any detector.

    Error, variance, weight and quality planes are known by their names, headers and pixels, among
    the HDUs and among the files. See :doc:`/files` for the rules.

    An option with a value for each band follows the order of the files. The bands themselves come
    back in order of wavelength if that is known for all, unless ``bands`` is given.

    Parameters
    ----------
    *files : path-like or list of path-like
        The images, with any of their other planes. ``file.fits[SCI,2]`` or ``file.fits[1]`` picks one HDU.
    error, variance, weight : path-like or list of path-like, optional
        Standard deviations, variances or weights that their names do not give away: one file for
        all bands, or one for each. Weights are inverse variances up to a factor.
    mask : path-like or list of path-like, optional
        Quality planes, in which a value other than zero marks a bad pixel.
    bad_bits : int, optional
        The sum of the values of the quality bits that mean bad, or -1 for all.
    bands : sequence of str, optional
        The bands' names. The default takes them from the headers or the files' names.
    zero_point : float or sequence of float, optional
        The magnitude of a source whose pixels add up to 1. The default is the headers'.
    gain : float or sequence of float, optional
        The electrons per unit of the pixels' values. The default is the headers'.
    saturation : float or sequence of float, optional
        The value at and above which a pixel is saturated. The default is the headers'.
    background : float, path-like or sequence of either, optional
        The sky, as levels or as images. The default is to measure it.
    grid : path-like, optional
        An image whose pixel grid the bands are put on. The default is the finest of theirs.
    n_threads : int, optional
        How many files are read at once. The default is the number of cores.

    Returns
    -------
    `Observation` or `Chips`
        The bands, whose ``notes`` say what was taken as what. Files that hold several chips of a
        camera give `Chips`, unless one is picked.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If a file is damaged, or the files are ambiguous. The message names the option that settles it.
    ~astro_cgo.errors.TooLargeError
        If the image does not fit in memory.
    ~astro_cgo.errors.MissingExtraError
        If a file is ASDF, and the extra ``asdf`` is not installed.

    See Also
    --------
    astro_cgo.survey.detect_mosaic : Search files that are too large to read whole.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import numpy as np
    >>> from astropy.io import fits
    >>> import astro_cgo
    >>> noise = np.random.default_rng(0).normal(size=(2, 64, 64))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fits.writeto(Path(folder, "field_r.fits"), noise[0])
    ...     fits.writeto(Path(folder, "field_g.fits"), noise[1])
    ...     fits.writeto(Path(folder, "field_g_rms.fits"), np.ones((64, 64)))
    ...     observation = astro_cgo.read(Path(folder).glob("*.fits"), zero_point=25)
    >>> observation.names
    ['g', 'r']
    >>> observation.notes[0]
    'g: field_g.fits, error field_g_rms.fits, zero point 25.000 (system unknown)'
    """
    request = Request(
        files, error, variance, weight, mask, bad_bits, bands, zero_point, grid, gain, saturation, background
    )
    return read_request(request.with_paths(str), n_threads)  # which lists any generator of paths, once and for all


def read_request(request: Request, n_threads: int | None = None) -> Observation | Chips:
    """Return the observation that a request names or, if its files hold several chips, those."""
    with ExitStack() as stack:
        inventory = request.inventory(stack)
        plan = inventory.plan()
        if plan.chips:
            return Chips(plan.chips, _ChipReader(request, n_threads, inventory, stack.pop_all()))
        return _read_plan(plan, inventory.library, request, n_threads)


def read_one(request: Request, n_threads: int | None = None) -> Observation:
    """Return the observation that a request names, for work that needs one image."""
    with ExitStack() as stack:
        inventory = request.inventory(stack)
        plan = inventory.plan()
        plan.check_one_image()
        return _read_plan(plan, inventory.library, request, n_threads)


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
                return _read_plan(plan, self._inventory.library, self._request, self._n_threads)
            finally:
                for plane in (*plan.planes, *plan.left_out):
                    plane.unload()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_chips, (self._request, self._n_threads)


def _reopen_chips(request: Request, n_threads: int | None) -> _ChipReader:
    with ExitStack() as stack:
        inventory = request.inventory(stack)
        return _ChipReader(request, n_threads, inventory, stack.pop_all())


def _read_plan(plan: Plan, library: Library, request: Request, n_threads: int | None) -> Observation:
    plan.check_size()

    def read_file(path: Path) -> None:
        for plane in plan.planes:
            if plane.path == path:
                plane.preload()

    with Threads(n_threads) as threads:  # the HDUs of a file share its handle, so one thread reads them all
        threads.map(read_file, dict.fromkeys(plane.path for plane in plan.planes))
    recipes, grid, notes, reordered = decide(plan, request, in_memory=True)
    bands = tuple(recipe.load(library.find) for recipe in recipes)
    if not plan.chips and all(_is_all_nan(band.data) for band in bands):  # one dead chip must not stop a camera
        raise InputError(f"{', '.join(str(bundle.science) for bundle in plan.bundles)}: every pixel is NaN")
    files = tuple(request.absolute().paths)
    return observe(Observation(bands, notes=tuple(notes), files=files, reordered=reordered), grid=grid)


def _is_all_nan(data: NDArray) -> bool:
    return bool(np.isnan(data[::8, ::8]).all() and np.isnan(data).all())  # the first test spares most images the second
