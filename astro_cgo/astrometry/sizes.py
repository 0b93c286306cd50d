"""Sizes that users give in pixels or as angles on the sky."""

from typing import Any

import astropy.units as u
import numpy as np

from ..errors import InputError
from .grid import Grid, pixel_area


def in_pixels(name: str, size: Any, grid: Grid) -> Any:
    """Return a size, or a sequence of sizes, as plain numbers of pixels.

    An angle is divided by the side of the grid's central pixel, and a solid angle by its area.
    Anything that has no unit comes back as it is.

    Parameters
    ----------
    name : str
        The argument's name, for errors.
    size : float, `~astropy.units.Quantity`, sequence of those, or None
    grid : Grid
    """
    if isinstance(size, list | tuple):
        return [in_pixels(name, one, grid) for one in size]
    if not isinstance(size, u.Quantity):
        return size
    if size.unit in (u.pix, u.pix**2):
        return size.value.tolist()
    check_unit(name, size)
    if grid.wcs is None:
        raise InputError(f"{name}={size} is an angle, but the image has no WCS: give a WCS, or the size in pixels")
    pixel = pixel_area(grid) * u.sr
    if size.unit.is_equivalent(u.rad):
        pixel = np.sqrt(pixel)
    return (size / pixel).to_value(u.one).tolist()


def check_unit(name: str, size: u.Quantity) -> None:
    """Raise unless a quantity is in pixels, or is an angle or a solid angle."""
    if size.unit not in (u.pix, u.pix**2) and not size.unit.is_equivalent((u.rad, u.sr)):
        raise InputError(f"{name}={size} must be in pixels, or be an angle such as 0.7 * u.arcsec")
