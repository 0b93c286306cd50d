"""Where a mosaic's pixels come from. Each source gives a task that reads one section as an observation."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from ..astrometry.alignment import shifted
from ..astrometry.grid import Grid, aligned, celestial, pixel_area
from ..errors import InputError
from ..image.band import Band, Observation, is_surface_brightness
from ..io.bands import Recipe, decide
from ..io.plan import Library
from ..io.request import Request
from ..registration import observe
from .boxes import Box

RESAMPLING_MARGIN = 40  # pixels read around a section that is to be resampled: more than a WCS is ever corrected by
WHOLE_ONLY = (b"\x1f\x8b", b"BZ", b"PK")  # how gzip, bzip2 and zip files start, which cannot be read in parts


def stamp(paths: Sequence[Path]) -> list[Any]:
    """Return what changes when any of some files or folders does."""
    stamps = []
    for path in paths:
        for file in filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path]):
            status = file.stat()
            stamps.append((str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return stamps


def _section_wcs(wcs: Any, box: Box) -> Any:
    return None if wcs is None else shifted(wcs, np.array([box.x0, box.y0]))


class FileSource:
    """FITS files, plain or tile-compressed. What each plane is and means is decided here, once for all sections."""

    def __init__(self, request: Request) -> None:
        self.request = request.absolute()
        for path in filter(Path.is_file, request.paths):
            with path.open("rb") as file:
                if file.read(2) in WHOLE_ONLY:
                    raise InputError(f"{path} cannot be read in parts: unpack it, or compress it with fpack instead")
        with self.request.open() as plan:
            plan.check_one_image()
            recipes, grid, self.notes, _ = decide(plan, self.request, in_memory=False)
        self.shape = grid.shape
        self.wcs = grid.wcs
        self._recipes = [_for_sections(recipe) for recipe in recipes]
        self._resampled = [_needs_resampling(recipe, grid) for recipe in recipes]
        self.identity = [repr(self.request), stamp(request.paths)]

    def section(self, box: Box) -> Any:
        """Return a task that reads a box as an observation."""
        return dask.delayed(partial(self._read, box), pure=False)()

    def _read(self, box: Box) -> Observation:
        grid = Grid(box.shape, _section_wcs(self.wcs, box))
        bands = []
        with ExitStack() as stack:
            library = Library(stack)
            for recipe, resampled in zip(self._recipes, self._resampled, strict=True):
                part = box
                wcs = grid.wcs
                if resampled:
                    # A band that misses the box is read at a corner, and comes out blank.
                    corner = Box(0, min(2, recipe.shape[0]), 0, min(2, recipe.shape[1]))
                    part = _covering(recipe.grid, self.wcs, box) or corner
                    wcs = _section_wcs(recipe.grid.wcs, part)
                bands.append(replace(recipe.load(library.find, part.slices), wcs=wcs))
        observation = Observation(tuple(bands), notes=tuple(self.notes), files=tuple(self.request.paths))
        return observe(observation, grid=grid, partial=True)


def _for_sections(recipe: Recipe) -> Recipe:
    """Record which pixel the zero point of a surface brightness is for: the mosaic's central one, not a section's."""
    band = recipe.template
    if band.wcs is None or band.nominal_pixel_area or not is_surface_brightness(band.unit):
        return recipe
    return replace(recipe, template=replace(band, nominal_pixel_area=pixel_area(recipe.grid)))


def _needs_resampling(recipe: Recipe, grid: Grid) -> bool:
    own = recipe.grid
    name = recipe.template.name
    if own.wcs is None or grid.wcs is None:
        if own.shape != grid.shape:
            raise InputError(f"band {name!r} has shape {own.shape}, not {grid.shape}, and no WCS to register it by")
        return False
    if own.shape == grid.shape and aligned(own, grid):
        return False
    if _covering(own, grid.wcs, Box(0, grid.shape[0], 0, grid.shape[1])) is None:
        raise InputError(f"band {name!r} does not overlap the other bands on the sky")
    return True


def _covering(own: Grid, wcs: Any, box: Box) -> Box | None:
    """Return the part of an image that covers a box of another grid."""
    y, x = np.meshgrid(np.linspace(box.y0, box.y1, 9), np.linspace(box.x0, box.x1, 9))
    x, y = own.wcs.world_to_pixel(wcs.pixel_to_world(x, y))
    known = np.isfinite(x + y)
    if not known.any():
        return None
    ends = []
    for positions in (y[known], x[known]):
        positions = positions.clip(-1e9, 1e9)  # far from its centre, a projection runs off to infinity
        ends += [int(positions.min() - RESAMPLING_MARGIN), int(positions.max() + RESAMPLING_MARGIN)]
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
        """Check that some arrays, and any images among the options, have one shape."""
        parts = _as_list(data)
        if not any(dask.is_dask_collection(part) for part in parts):
            data = observe(data, wcs=wcs)
            parts = [data]
            wcs = data.wcs
        images = [part for value in options.values() for part in _as_list(value) if _is_image(part)]
        shapes = {tuple(part.shape[-2:]) for part in (*parts, *images)}
        if len(shapes) > 1:
            raise InputError("the bands of data, and any error, mask and background images, must all have one shape")
        return cls(data, shapes.pop(), None if wcs is None else celestial(wcs), options, tokenize(data, wcs, options))

    @classmethod
    def from_zarr(cls, request: Request) -> "ArraySource":
        """Open zarr arrays, each an image or a cube. The error, mask and background may be such arrays too."""
        if any(value is not None for value in (request.variance, request.weight, request.grid, request.bad_bits)):
            raise InputError("zarr arrays take --error, --mask and --background as planes, and must share one grid")
        options = {name: getattr(request, name) for name in ("bands", "zero_point", "gain", "saturation", "background")}
        if len(_as_list(request.background)) == 1:  # one level is for all bands
            options["background"] = _as_list(request.background)[0]
        options |= {name: _open_zarr(paths) for name, paths in request.specs.items() if paths}
        source = cls.make(options.pop("files"), **options)
        return replace(source, identity=[repr(request), stamp(request.paths)])

    def section(self, box: Box) -> Any:
        """Return a task that gives a box as an observation."""
        data = _cut(self.data, box)
        if isinstance(data, Observation):
            data = dask.delayed(data, traverse=False)
        options = {name: _cut(value, box) for name, value in self.options.items()}
        return dask.delayed(observe, pure=False)(data, wcs=_section_wcs(self.wcs, box), **options)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_image(value: Any) -> bool:
    return getattr(value, "ndim", 0) >= 2


def _open_zarr(paths: list[str]) -> Any:
    try:
        arrays = [dask.array.from_zarr(str(Path(path).absolute()), mode="r") for path in paths]
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {', '.join(paths)} as zarr arrays: {error}") from error
    return arrays[0] if len(arrays) == 1 else arrays


def _cut(value: Any, box: Box) -> Any:
    """Return a value with every image in it cut to a box."""
    if isinstance(value, Observation):
        return replace(value, bands=tuple(_cut(band, box) for band in value.bands))
    if isinstance(value, Band):
        return replace(value, **{field.name: _cut(getattr(value, field.name), box) for field in fields(value)})
    if isinstance(value, list | tuple):
        return [_cut(part, box) for part in value]
    return value[(..., *box.slices)] if _is_image(value) else value


Source = FileSource | ArraySource
