"""A pixel grid with its WCS."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputTypeError

ALIGNED = 0.05  # in pixels: grids that agree within this are one
SAME_AREA = 1.02  # pixels whose areas are within this factor count as equally fine
MIN_DISTORTION = 1e-3  # the spread of a grid's pixel areas below which they count as equal: a millimagnitude
LATTICE = 17  # points along each side at which pixel areas are worked out


class Grid(NamedTuple):
    """A shape, its WCS if there is one, and the (x, y) of any sources that are known on it."""

    shape: tuple[int, ...]
    wcs: Any
    sources: NDArray | None = None


def celestial(wcs: Any) -> Any:
    """Return the two celestial axes of a WCS, or None if it has none."""
    if not hasattr(wcs, "pixel_to_world"):
        raise InputTypeError(f"wcs must be an astropy or gwcs WCS, not {type(wcs).__name__}")
    if not hasattr(wcs, "has_celestial"):  # a gwcs
        return wcs
    if not wcs.has_celestial:
        return None
    return wcs if wcs.naxis == 2 else wcs.celestial


def pixel_area(grid: Grid) -> float:
    """Return the solid angle of the central pixel, in steradians."""
    height, width = grid.shape
    return float(_pixel_areas(grid.wcs, np.array([(width - 1) / 2]), np.array([(height - 1) / 2]))[0])


def is_distorted(grid: Grid) -> bool:
    """Return whether a grid's pixels differ in area by enough to matter to photometry."""
    return bool(np.ptp(_area_lattice(grid)) > MIN_DISTORTION)


def relative_pixel_areas(grid: Grid) -> NDArray:
    """Return an image of each pixel's area over that of the central one."""
    from scipy import ndimage

    return ndimage.zoom(_area_lattice(grid), np.array(grid.shape) / LATTICE, order=1, mode="nearest")


def _area_lattice(grid: Grid) -> NDArray:
    """Return the relative areas of a lattice of pixels from corner to corner. Any off the sky count as 1."""
    y, x = np.meshgrid(*(np.linspace(0, size - 1, LATTICE) for size in grid.shape), indexing="ij")
    areas = _pixel_areas(grid.wcs, x.ravel(), y.ravel()).reshape(LATTICE, LATTICE)
    return np.nan_to_num(areas / areas[LATTICE // 2, LATTICE // 2], nan=1.0)


def _pixel_areas(wcs: Any, x: NDArray, y: NDArray) -> NDArray:
    """Return the solid angles spanned by a step of one pixel along each axis, from some positions."""
    sky = wcs.pixel_to_world(np.concatenate([x, x + 1, x]), np.concatenate([y, y, y + 1]))
    directions = sky.represent_as("unitspherical").to_cartesian().xyz.value.T
    start, right, above = np.split(directions, 3)
    return np.linalg.norm(np.cross(right - start, above - start), axis=1)


def convert(places: NDArray, wcs: Any, onto: Any) -> NDArray:
    """Take rows of (x, y) from one WCS's pixels to another's."""
    return np.column_stack(onto.world_to_pixel(wcs.pixel_to_world(*places.T)))


def finest(grids: list[Grid]) -> Grid:
    """Return the first of the grids with the smallest pixels."""
    located = [grid for grid in grids if grid.wcs is not None] or grids
    if all(grid.wcs is located[0].wcs for grid in located):
        return located[0]
    areas = np.array([pixel_area(grid) for grid in located])
    is_finest = areas < SAME_AREA * np.fmin.reduce(areas)
    return located[int(np.argmax(is_finest))]


def aligned(one: Grid, other: Grid, within: float = ALIGNED) -> bool:
    """Return whether two grids agree within some pixels. They are compared on the sky, as a WCS may invert poorly."""
    y, x = np.meshgrid(*(np.linspace(0, size - 1, 5) for size in one.shape))
    apart = one.wcs.pixel_to_world(x, y).separation(other.wcs.pixel_to_world(x, y)).radian
    return bool(np.isfinite(apart).any() and np.nanmax(apart) < within * pixel_area(one) ** 0.5)


def sky_positions(wcs: Any, x: NDArray, y: NDArray, frame: str = "icrs") -> tuple[NDArray, NDArray]:
    """Return the longitudes and latitudes, in degrees, of some pixel positions."""
    sky = wcs.pixel_to_world(np.asarray(x), np.asarray(y)).transform_to(frame, merge_attributes=False).spherical
    return sky.lon.deg, sky.lat.deg


def on_image(places: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Return which rows of (x, y) lie on an image."""
    return ((places > -0.5) & (places < np.array(shape[::-1]) - 0.5)).all(1)
