"""From the files that an archive gives to bands on one grid."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from ..errors import InputError
from ..image.band import Band, Observation, union
from ..image.limits import check_size
from ..image.observation import observe
from ..image.registration import Grid
from . import headers, quality
from .files import Plane, list_planes, open_fits, split_selector
from .roles import Bundle, Role, band_names, role_of, sort_out

Paths = str | os.PathLike | Iterable[str | os.PathLike]

NOISE_ROLES = (Role.ERROR, Role.VARIANCE, Role.INVERSE_VARIANCE, Role.WEIGHT)
POWERS = dict(zip(NOISE_ROLES, (1, 0.5, -0.5, -0.5), strict=True))  # that turn each into a standard deviation
HUGE = 1e29  # a variance, or squared error, above this marks missing data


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
    given = {Role.ERROR: error, Role.VARIANCE: variance, Role.WEIGHT: weight, Role.MASK: mask}
    with ExitStack() as stack, Threads(n_threads) as threads:
        library = _Library(stack)
        extras = {role: library.extras(paths, role) for role, paths in given.items() if paths is not None}
        claimed = {(plane.path.resolve(), plane.index) for planes in extras.values() for plane in planes}
        listed = [library.planes(spec) for spec in dict.fromkeys(_specs(files))]
        listed = [
            [plane for plane in planes if (plane.path.resolve(), plane.index) not in claimed] for planes in listed
        ]
        if not any(listed):
            raise InputError("no image to read: name at least one FITS file that is not an error, weight or mask")
        bundles, notes = sort_out([planes for planes in listed if planes], set(extras))
        names = band_names([bundle.science for bundle in bundles])
        _attach(extras, bundles)
        _check(bundles, len(names))
        if grid is not None and not isinstance(grid, Grid):
            grid = library.grid(grid)

        # The HDUs of one file share its handle, so each file is read by one thread.
        used = [plane for bundle in bundles for plane in (bundle.science, *bundle.extras.values())]
        threads.map(lambda path: [p.load() for p in used if p.path == path], dict.fromkeys(p.path for p in used))
        shown = iter(bands if bands is not None and len(bands) == len(names) else names)
        made = [pair for bundle in bundles for pair in _make_bands(bundle, shown, bad_bits)]
    if all(np.isnan(band.data[::8, ::8]).all() and np.isnan(band.data).all() for band, _ in made):
        raise InputError(f"{', '.join(str(bundle.science) for bundle in bundles)}: every pixel is NaN")
    observation = Observation(tuple(band for band, _ in made), notes=(*(note for _, note in made), *notes))
    return observe(observation, bands=bands, zero_point=zero_point, grid=grid)


def _specs(paths: Any) -> list[str]:
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    if not isinstance(paths, Iterable) or (isinstance(paths, np.ndarray) and paths.dtype.kind not in "UO"):
        raise InputError(f"read takes paths, not {type(paths).__name__}: pass arrays straight to a detector")
    return [spec for item in paths for spec in _specs(item)]


class _Library:
    """Opens each file once, and keeps it open until the stack closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._open: dict[Path, tuple[Path, Any]] = {}

    def planes(self, spec: str | os.PathLike) -> list[Plane]:
        path, selector = split_selector(spec)
        if path.resolve() not in self._open:
            self._open[path.resolve()] = path, self._stack.enter_context(open_fits(path))
        return list_planes(*self._open[path.resolve()], selector)

    def extras(self, paths: Paths, role: Role) -> list[Plane]:
        """Return the planes that an option names."""
        found = []
        for planes in map(self.planes, _specs(paths)):
            found += [p for p in planes if p.chosen] or [p for p in planes if role_of(p) == role] or planes
        return found

    def grid(self, spec: str | os.PathLike) -> Grid:
        planes = self.planes(spec)
        plane = next((plane for plane in planes if plane.chosen), planes[0])
        if (wcs := headers.read_wcs(plane.header, plane.hdus, str(plane))) is None:
            raise InputError(f"{plane} has no WCS, so it cannot be the grid")
        return Grid(plane.shape[-2:], wcs)


def _attach(extras: dict[Role, list[Plane]], bundles: list[Bundle]) -> None:
    for role, planes in extras.items():
        if len(planes) not in (1, len(bundles)):
            raise InputError(
                f"--{role} names {len(planes)} planes for {len(bundles)} images: give one, or one for each"
            )
        for index, bundle in enumerate(bundles):
            bundle.extras[role] = planes[index % len(planes)]


def _check(bundles: list[Bundle], bands: int) -> None:
    """Check shapes and sizes, before any pixel is read."""
    unread = 0
    for bundle in bundles:
        science = bundle.science
        if len(science.shape) > 3:
            raise InputError(f"{science} has shape {science.shape}: it must be an image or a cube of bands")
        for role, plane in bundle.extras.items():
            if plane.shape not in (science.shape, science.shape[-2:]):
                raise InputError(f"the {role} {plane} has shape {plane.shape}, but {science} has {science.shape}")
        unread += int(np.prod(science.shape, dtype=object)) * 12 * (1 + len(bundle.extras))
    largest = max((bundle.science for bundle in bundles), key=lambda plane: plane.shape[-2] * plane.shape[-1])
    check_size(str(largest), bands, largest.shape[-2] * largest.shape[-1], unread)
    chips = [bundle.science for bundle in bundles if not bundle.science.chosen]
    for plane in chips:
        twins = [other for other in chips if other.path == plane.path and other.name == plane.name != ""]
        if len(twins) > len({headers.filter_name(twin.header) for twin in twins}):
            raise InputError(
                f"{plane.path.name} has {len(twins)} {plane.name} images in one filter, which may be chips or "
                f"exposures: name those to use, as in {plane}"
            )


def _make_bands(bundle: Bundle, names: Any, bad_bits: int | None) -> Iterable[tuple[Band, str]]:
    """Yield each band of a bundle, with a note of where it came from."""
    science, header = bundle.science, bundle.science.header
    unit, wcs = headers.parse_unit(header.get("BUNIT")), headers.read_wcs(header, science.hdus, str(science))
    zero_point = headers.zero_point(header, unit, Grid(science.shape[-2:], wcs))
    cube = science.load()
    for layer, data in enumerate(cube):
        name = next(names)
        extras = {role: np.broadcast_to(plane.load(), cube.shape)[layer] for role, plane in bundle.extras.items()}
        band = Band(
            name, data, unit, wcs=wcs, zero_point=zero_point, gain=headers.number(header, "GAIN"), header=header
        )
        said = [f"{name}: {science}" + f" layer {layer + 1}" * (len(cube) > 1)]
        bad, saturated = None, _saturated(data, header)
        if Role.MASK in extras:
            bad, flagged, rule = quality.decode(bundle.extras[Role.MASK], extras[Role.MASK], name, bad_bits)
            saturated = union(saturated, flagged)
            said.append(f"mask {bundle.extras[Role.MASK]} ({rule}: {np.count_nonzero(bad)} pixels)")
        for role in (role for role in NOISE_ROLES if role in extras):
            sigma = _to_sigma(extras[role], POWERS[role])
            if np.isnan(sigma).all() and np.isfinite(data).any():
                said.append(f"{role} {bundle.extras[role]} is empty, so not used")
            elif band.error is None:
                band = replace(band, error=sigma, relative=role == Role.WEIGHT)
                said.append(f"{role} {bundle.extras[role]}")
            else:
                bad = union(bad, np.isnan(sigma))
        if zero_point is not None:
            said.append(f"zero point {zero_point:.3f}")
        yield replace(band, mask=union(bad), saturated=saturated), ", ".join(said)


def _saturated(data: NDArray, header: Any) -> NDArray | None:
    level = headers.number(header, "SATURATE", "SATLEVEL")
    if level is None and data.dtype.kind in "iu":
        level = np.iinfo(data.dtype).max
    return None if level is None else union(data >= level)


def _to_sigma(values: NDArray, power: float) -> NDArray:
    """Return standard deviations, with NaN where the plane says that there are no data."""
    values = values.astype(np.result_type(values.dtype, np.float32))
    values[~((values > 0) & (values < (HUGE ** (0.5 / power) if power > 0 else np.inf)))] = np.nan
    return values**power
