"""A pixel grid with its WCS."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputTypeError

ALIGNED = 0.05  # grids that agree within this many pixels are one


class Grid(NamedTuple):
    """A shape, its WCS if there is one, and the (x, y) of any sources that are known on it."""

    shape: tuple[int, ...]
    wcs: Any
    sources: NDArray | None = None


def celestial(wcs: Any) -> Any:
    """Return the two celestial axes of a WCS, or None if it has none."""
    if not hasattr(wcs, "pixel_to_world"):
        raise InputTypeError(f"wcs must be an astropy or gwcs WCS, not {type(wcs).__name__}")
    if hasattr(wcs, "has_celestial"):
        return None if not wcs.has_celestial else wcs if wcs.naxis == 2 else wcs.celestial
    return wcs


def pixel_area(grid: Grid) -> float:
    """Return the solid angle of the central pixel, in steradians."""
    x, y = np.array([[0, 1, 0], [0, 0, 1]]) + (np.array(grid.shape[::-1])[:, None] - 1) / 2
    centre, right, above = grid.wcs.pixel_to_world(x, y).represent_as("unitspherical").to_cartesian().xyz.value.T
    return float(np.linalg.norm(np.cross(right - centre, above - centre)))


def convert(places: NDArray, wcs: Any, onto: Any) -> NDArray:
    """Take rows of (x, y) from one WCS's pixels to another's."""
    return np.column_stack(onto.world_to_pixel(wcs.pixel_to_world(*places.T)))


def finest(grids: list[Grid]) -> Grid:
    """Return the first of the grids with the smallest pixels."""
    located = [grid for grid in grids if grid.wcs is not None] or grids
    if all(grid.wcs is located[0].wcs for grid in located):
        return located[0]
    areas = np.array([pixel_area(grid) for grid in located])
    return located[int(np.argmax(areas < 1.02 * np.fmin.reduce(areas)))]


def aligned(one: Grid, other: Grid, within: float = ALIGNED) -> bool:
    """Compare on the sky, since a distorted WCS may not invert precisely."""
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
