"""The files that a user names, and the plan of what to read from them, made from their headers alone."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.limits import check_size
from . import headers
from .files import Plane, list_planes, open_fits, split_selector
from .roles import Bundle, Role, band_names, role_of, sort_out

Paths = str | os.PathLike | Iterable[str | os.PathLike]


@dataclass(frozen=True)
class Plan:
    """The bundles to read, the bands' names, notes on what is left out, and the grid if one was given."""

    bundles: list[Bundle]
    names: list[str]
    notes: list[str]
    grid: Grid | None

    @property
    def planes(self) -> list[Plane]:
        return [plane for bundle in self.bundles for plane in (bundle.science, *bundle.extras.values())]

    @property
    def largest(self) -> Plane:
        return max(self.planes, key=lambda plane: plane.shape[-2] * plane.shape[-1])

    def check_size(self) -> None:
        """Refuse files that cannot be read and searched whole."""
        unread = 12 * sum(int(np.prod(plane.shape, dtype=object)) for plane in self.planes)
        check_size(str(self.largest), len(self.names), self.largest.shape[-2] * self.largest.shape[-1], unread)


@dataclass(frozen=True)
class Request:
    """The arguments of `~astro_cgo.read`."""

    files: Any
    error: Paths | None = None
    variance: Paths | None = None
    weight: Paths | None = None
    mask: Paths | None = None
    bad_bits: int | None = None
    bands: Sequence[str] | None = None
    zero_point: float | Sequence[float] | None = None
    grid: str | os.PathLike | Grid | None = None
    gain: float | Sequence[float] | None = None
    saturation: float | Sequence[float] | None = None
    background: Any = None

    @property
    def paths(self) -> list[Path]:
        """Every file that it names."""
        named = (self.files, self.error, self.variance, self.weight, self.mask, self.grid)
        return [split_selector(spec)[0] for spec in _specs([x for x in named if not isinstance(x, Grid | None)])]

    @property
    def is_zarr(self) -> bool:
        return all(path.is_dir() and path.suffix == ".zarr" for path in self.paths) and bool(self.paths)

    def absolute(self) -> "Request":
        """Return the same request with absolute paths, for a process in another folder."""
        return self.with_paths(lambda spec: os.path.abspath(os.path.expanduser(spec)))

    def with_paths(self, change: Callable[[str], str]) -> "Request":
        given = {name: getattr(self, name) for name in ("files", "error", "variance", "weight", "mask", "grid")}
        full: dict[str, Any] = {
            name: [change(spec) for spec in _specs(value)]
            for name, value in given.items()
            if not isinstance(value, Grid | None)
        }
        full["grid"] = full["grid"][0] if "grid" in full else self.grid
        return replace(self, **full)

    @contextmanager
    def open(self) -> Iterator[Plan]:
        """Yield the plan, while its files are open."""
        given = {Role.ERROR: self.error, Role.VARIANCE: self.variance, Role.WEIGHT: self.weight, Role.MASK: self.mask}
        with ExitStack() as stack:
            library = _Library(stack)
            extras = {role: library.extras(paths, role) for role, paths in given.items() if paths is not None}
            claimed = {(plane.path.resolve(), plane.index) for planes in extras.values() for plane in planes}
            listed = [library.planes(spec) for spec in dict.fromkeys(_specs(self.files))]
            listed = [[one for one in planes if (one.path.resolve(), one.index) not in claimed] for planes in listed]
            if not any(listed):
                raise InputError("no image to read: name at least one FITS file that is not an error, weight or mask")
            bundles, notes = sort_out([planes for planes in listed if planes], set(extras))
            names = band_names([bundle.science for bundle in bundles])
            _attach(extras, bundles)
            _check(bundles)
            if self.bands is not None and len(self.bands) == len(names):
                names = list(self.bands)
            yield Plan(
                bundles, names, notes, self.grid if isinstance(self.grid, Grid | None) else library.grid(self.grid)
            )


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


def _check(bundles: list[Bundle]) -> None:
    """Check shapes, before any pixel is read."""
    for bundle in bundles:
        science = bundle.science
        if len(science.shape) > 3:
            raise InputError(f"{science} has shape {science.shape}: it must be an image or a cube of bands")
        for role, plane in bundle.extras.items():
            if plane.shape not in (science.shape, science.shape[-2:]):
                raise InputError(f"the {role} {plane} has shape {plane.shape}, but {science} has {science.shape}")
    chips = [bundle.science for bundle in bundles if not bundle.science.chosen]
    for plane in chips:
        twins = [other for other in chips if other.path == plane.path and other.name == plane.name != ""]
        if len(twins) > len({headers.filter_name(twin.header) for twin in twins}):
            raise InputError(
                f"{plane.path.name} has {len(twins)} {plane.name} images in one filter, which may be chips or "
                f"exposures: name those to use, as in {plane}"
            )
