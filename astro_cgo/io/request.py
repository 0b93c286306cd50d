"""The files and options that a user gives for reading."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..astrometry.grid import Grid
from ..errors import InputError
from .files import split_selector
from .plan import Inventory, Plan
from .roles import Role

Paths = str | os.PathLike | Iterable[str | os.PathLike]
Numbers = float | Sequence[float]  # one for all bands, or one for each


@dataclass(frozen=True)
class Request:
    """The arguments of `~astro_cgo.read`. Label files store these fields by name.

    With ``keep_order``, the bands stay in the order of the files and are not sorted by wavelength. It is for a
    caller that has values of its own for each band, such as the widths of the PSFs.
    """

    files: Any
    error: Paths | None = None
    variance: Paths | None = None
    weight: Paths | None = None
    mask: Paths | None = None
    bad_bits: int | None = None
    bands: Sequence[str] | None = None
    zero_point: Numbers | None = None
    grid: str | os.PathLike | Grid | None = None
    gain: Numbers | None = None
    saturation: Numbers | None = None
    background: Numbers | Paths | None = None
    keep_order: bool | None = None

    @property
    def specs(self) -> dict[str, list[str]]:
        """The fields that name files, each as a list of paths that may end in an HDU between brackets."""
        named = {name: getattr(self, name) for name in ("files", "error", "variance", "weight", "mask", "grid")}
        if _names_files(self.background):
            named["background"] = self.background
        return {name: _as_specs(value) for name, value in named.items() if not isinstance(value, Grid | None)}

    @property
    def paths(self) -> list[Path]:
        """Every file that it names."""
        return [split_selector(spec)[0] for specs in self.specs.values() for spec in specs]

    @property
    def is_zarr(self) -> bool:
        """Whether it names zarr arrays, and nothing else."""
        return bool(self.paths) and all(path.is_dir() and path.suffix == ".zarr" for path in self.paths)

    def beside(self, *values: Any) -> "Request":
        """Return the request with ``keep_order`` set, if any of some other values has an entry for each band."""
        per_band = any(np.iterable(value) and len(value) > 1 for value in values)
        return replace(self, keep_order=True) if per_band else self

    def absolute(self) -> "Request":
        """Return the same request with absolute paths, for a process in another folder."""
        return self.with_paths(lambda spec: os.path.abspath(os.path.expanduser(spec)))

    def with_paths(self, change: Callable[[str], str]) -> "Request":
        """Return the same request with a function applied to each of its paths."""
        changed: dict[str, Any] = {name: [change(spec) for spec in specs] for name, specs in self.specs.items()}
        if "grid" in changed:
            changed["grid"] = changed["grid"][0]
        return replace(self, **changed)

    def inventory(self, stack: ExitStack) -> Inventory:
        """Open the files and list their planes. They stay open until the stack closes."""
        specs = self.specs
        files = specs.pop("files", [])
        grid = specs.pop("grid")[0] if "grid" in specs else self.grid
        return Inventory(stack, files, {Role(name): paths for name, paths in specs.items()}, grid)

    @contextmanager
    def open(self) -> Iterator[Plan]:
        """Yield the plan of what to read, while its files are open. For a camera, it is the first chip's."""
        with ExitStack() as stack:
            yield self.inventory(stack).plan()


def _names_files(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(item, str | os.PathLike) for item in items)


def _as_specs(paths: Any) -> list[str]:
    """Flatten paths, and lists of them, into a list of text."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    if not isinstance(paths, Iterable) or (isinstance(paths, np.ndarray) and paths.dtype.kind not in "UO"):
        raise InputError(f"read takes paths, not {type(paths).__name__}: pass arrays straight to a detector")
    return [spec for item in paths for spec in _as_specs(item)]
