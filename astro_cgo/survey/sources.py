"""Where a mosaic's pixels come from. Each source gives a task that reads one section as an observation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from ..astrometry.alignment import shifted
from ..astrometry.grid import Grid, aligned, celestial, finest
from ..errors import InputError
from ..image.band import Band, Observation
from ..io.bands import make_bands
from ..io.headers import read_wcs
from ..io.request import Request
from ..io.roles import Bundle
from ..registration import observe
from .boxes import Box

PAD = 40  # pixels read around a section that is to be resampled
WHOLE_ONLY = (b"\x1f\x8b", b"BZ", b"PK")  # how files start that cannot be read in parts


def stamp(paths: Sequence[Path]) -> list[Any]:
    """Return what changes when any of some files or folders does."""
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    return [
        (str(file.resolve()), (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns)
        for file in files
        if file.is_file()
    ]


def _corner(wcs: Any, box: Box) -> Any:
    return None if wcs is None else shifted(wcs, np.array([box.x0, box.y0]))


class FileSource:
    """FITS files, plain or tile-compressed."""

    def __init__(self, request: Request) -> None:
        self.request = request.absolute()
        for path in filter(Path.is_file, request.paths):
            with path.open("rb") as file:
                if file.read(2) in WHOLE_ONLY:
                    raise InputError(f"{path} cannot be read in parts: unpack it, or compress it with fpack instead")
        with request.open() as plan:
            sciences, self.notes = [bundle.science for bundle in plan.bundles], plan.notes
            grids = [Grid(one.shape[-2:], read_wcs(one.header, one.hdus, str(one))) for one in sciences]
            self.shape, self.wcs, _ = grid = plan.grid or finest(grids)
        self.apart = []
        for science, own in zip(sciences, grids, strict=True):
            located = own.wcs is not None and self.wcs is not None
            self.apart.append(own.shape != self.shape or (located and not aligned(own, grid)))
            if self.apart[-1] and not located:
                raise InputError(f"{science} has shape {own.shape}, not {self.shape}, and no WCS to register it by")
            if self.apart[-1] and _covering(own, self.wcs, Box(0, self.shape[0], 0, self.shape[1])) is None:
                raise InputError(f"{science} does not overlap the other bands on the sky")
        self.identity = [repr(self.request), stamp(request.paths)]

    def section(self, box: Box, *, sample: bool = False) -> Any:
        return dask.delayed(partial(self._read, box, sample), pure=False)()

    def _read(self, box: Box, sample: bool) -> Observation:
        grid = Grid(box.shape, _corner(self.wcs, box))
        with self.request.open() as plan:
            names = iter(plan.names)
            made = [
                pair
                for bundle, apart in zip(plan.bundles, self.apart, strict=True)
                for pair in self._bands(bundle, apart, names, box, grid, sample)
            ]
        observation = Observation(tuple(band for band, _ in made), notes=(*(note for _, note in made), *self.notes))
        return observe(
            observation, bands=self.request.bands, zero_point=self.request.zero_point, grid=grid, partial=True
        )

    def _bands(
        self, bundle: Bundle, apart: bool, names: Iterator[str], box: Box, grid: Grid, sample: bool
    ) -> Iterator[tuple[Band, str]]:
        science, part = bundle.science, box
        if apart:
            own = Grid(science.shape[-2:], read_wcs(science.header, science.hdus, str(science)))
            part = _covering(own, self.wcs, box) or Box(0, min(2, own.shape[0]), 0, min(2, own.shape[1]))
        for band, note in make_bands(bundle, names, self.request.bad_bits, part.slices, whole=sample):
            yield replace(band, wcs=_corner(band.wcs, part) if apart else grid.wcs), note


def _covering(own: Grid, wcs: Any, box: Box) -> Box | None:
    """Return the part of an image that covers a box of another grid."""
    y, x = np.meshgrid(np.linspace(box.y0, box.y1, 9), np.linspace(box.x0, box.x1, 9))
    x, y = own.wcs.world_to_pixel(wcs.pixel_to_world(x, y))
    if not (known := np.isfinite(x + y)).any():
        return None
    ends = [int(end.clip(-1e9, 1e9)) for axis in (y[known], x[known]) for end in (axis.min() - PAD, axis.max() + PAD)]
    return Box(*ends).overlap(Box(0, own.shape[0], 0, own.shape[1]))


@dataclass(frozen=True)
class ArraySource:
    """Dask or NumPy arrays, with the other arguments of a detector's ``detect``."""

    data: Any
    shape: tuple[int, ...]
    wcs: Any
    options: dict[str, Any]
    identity: Any

    @classmethod
    def make(cls, data: Any, *, wcs: Any = None, **options: Any) -> "ArraySource":
        parts = data if isinstance(data, list | tuple) else [data]
        if not any(dask.is_dask_collection(part) for part in parts):
            data = observe(data, wcs=wcs)
            parts, wcs = [data], data.wcs
        shapes = {tuple(part.shape[-2:]) for part in parts}
        planes = [
            part for value in options.values() for part in (value if isinstance(value, list | tuple) else [value])
        ]
        if len(shapes | {tuple(part.shape[-2:]) for part in planes if getattr(part, "ndim", 0) >= 2}) > 1:
            raise InputError("the bands of data, and any error, mask and background images, must all have one shape")
        return cls(data, shapes.pop(), None if wcs is None else celestial(wcs), options, tokenize(data, wcs, options))

    @classmethod
    def from_zarr(cls, request: Request) -> "ArraySource":
        """Open zarr arrays, each an image or a cube; ``error`` and ``mask`` may be such arrays too."""
        if any(value is not None for value in (request.variance, request.weight, request.grid, request.bad_bits)):
            raise InputError("zarr arrays take --error and --mask only, and must share one grid")

        def open_all(paths: Any) -> Any:
            try:
                arrays = [dask.array.from_zarr(str(Path(path).absolute()), mode="r") for path in paths]
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"cannot read {', '.join(map(str, paths))} as zarr arrays: {error}") from error
            return arrays[0] if len(arrays) == 1 else arrays

        data, planes = open_all(request.files), {"error": request.error, "mask": request.mask}
        options = {name: open_all(paths) for name, paths in planes.items() if paths}
        source = cls.make(data, bands=request.bands, zero_point=request.zero_point, **options)
        return replace(source, identity=[repr(request), stamp(request.paths)])

    def section(self, box: Box, *, sample: bool = False) -> Any:
        def cut(value: Any) -> Any:
            if isinstance(value, Observation):
                return replace(value, bands=tuple(map(cut, value.bands)))
            if isinstance(value, Band):
                return replace(value, **{field.name: cut(getattr(value, field.name)) for field in fields(value)})
            if isinstance(value, list | tuple):
                return [cut(part) for part in value]
            return value[(..., *box.slices)] if getattr(value, "ndim", 0) >= 2 else value

        options = {name: cut(value) for name, value in self.options.items()}
        data = dask.delayed(cut(self.data), traverse=False) if isinstance(self.data, Observation) else cut(self.data)
        return dask.delayed(observe, pure=False)(data, wcs=_corner(self.wcs, box), **options)


Source = FileSource | ArraySource
