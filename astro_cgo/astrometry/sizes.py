"""Sizes that users give in pixels or as angles on the sky."""

import math
from typing import Any

import astropy.units as u
import numpy as np

from .._numbers import number_within, whole_number
from ..errors import InputError
from .grid import Grid, pixel_area

# In pixels. Outside these a size is surely a mistake, such as one in the wrong unit.
FWHM_RANGE = (0.5, 100)
APERTURE_RANGE = (0.1, 500)


def _is_on_sky(name: str, size: Any, power: int) -> bool:
    """Return whether a size is an angle or, for a ``power`` of 2, a solid angle. Raise for any unit but pixels."""
    if not isinstance(size, u.Quantity) or size.unit in (u.pix, u.pix**power):
        return False
    if not (size.isscalar and size.unit.is_equivalent(u.rad**power) and 0 <= size.value < np.inf):
        example = "an angle, such as 0.7 * u.arcsec" if power == 1 else "an area, such as 0.5 * u.arcsec**2"
        raise InputError(f"{name}={size} must be in pixels, or be {example}")
    return True


def _to_pixels(name: str, size: u.Quantity, grid: Grid, power: int) -> float:
    """Divide an angle by the side of a grid's central pixel or, for a ``power`` of 2, a solid angle by its area."""
    if grid.wcs is None:
        raise InputError(f"{name}={size} is an angle, but the image has no WCS: give a WCS, or the size in pixels")
    return float(size.to_value(u.rad**power) / pixel_area(grid) ** (power / 2))


def _bare(size: Any) -> Any:
    return size.value if isinstance(size, u.Quantity) else size


def length(name: str, size: Any, limits: tuple[float, float], grid: Grid | None = None) -> Any:
    """Return a length in pixels. An angle stays one until a ``grid`` is given."""
    if not _is_on_sky(name, size, 1):
        return number_within(name, _bare(size), *limits)
    if grid is None:
        return size
    return number_within(f"{name}={size}, in pixels,", _to_pixels(name, size, grid, 1), *limits)


def psf_widths(fwhm: Any, grid: Grid | None = None) -> Any:
    """Return None, one `length`, or a list of them."""
    if fwhm is None:
        return None
    if isinstance(fwhm, list | tuple) or np.ndim(fwhm):
        return [length("fwhm", width, FWHM_RANGE, grid) for width in fwhm]
    return length("fwhm", fwhm.item() if type(fwhm) is np.ndarray else fwhm, FWHM_RANGE, grid)


def aperture(radius: Any, grid: Grid | None = None) -> Any:
    """Return None, or the `length` of an aperture's radius."""
    return None if radius is None else length("aperture_radius", radius, APERTURE_RANGE, grid)


def least_areas(n_pixels: Any, grid: Grid | None = None) -> tuple[Any, Any] | None:
    """Return the least areas of a detection and of a part split from one. One on the sky stays so without a grid."""
    if n_pixels is None:
        return None

    def area(size: Any) -> Any:
        if not _is_on_sky("n_pixels", size, 2):
            return whole_number("n_pixels", _bare(size))
        return size if grid is None else max(math.floor(_to_pixels("n_pixels", size, grid, 2) + 0.5), 1)

    is_pair = len(n_pixels) == 2 if isinstance(n_pixels, list | tuple) else np.shape(n_pixels) == (2,)
    detection, part = n_pixels if is_pair else (n_pixels, n_pixels)
    return area(detection), area(part)


def as_json(sizes: Any) -> Any:
    """Return a size, or a sequence of them, with any angles as text."""
    if isinstance(sizes, list | tuple):
        return [as_json(size) for size in sizes]
    return str(sizes) if isinstance(sizes, u.Quantity) else sizes
