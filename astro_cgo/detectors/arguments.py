"""Checks of the arguments that the detectors share with photutils. The messages keep its key phrases."""

import math
import numbers
import warnings
from typing import Any

import astropy.units as u
import numpy as np
from astropy.utils.exceptions import AstropyUserWarning
from numpy.typing import NDArray

from ..astrometry.grid import Grid
from ..astrometry.sizes import in_pixels
from ..errors import InputError, InputTypeError, TooLargeError
from ..filtering.channels import FWHM_RANGE
from ..image.band import Observation
from ..image.inputs import per_band
from ..image.limits import check_size

# In pixels. Outside this a size is surely a mistake, such as one in the wrong unit.
APERTURE_RANGE = (0.1, 500)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any) -> int:
    """Return a positive whole number, which may come as a float."""
    if not _is_number(value) or not 1 <= value < np.inf or value % 1:
        raise InputError(f"{name} must be a positive integer, not {value!r}")
    return int(value)


def number_within(name: str, value: Any, low: float, high: float) -> float:
    """Return a number that lies between two limits, or at one."""
    if not _is_number(value) or not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def either_spelling(name: str, value: Any, old_name: str, old_value: Any, default: Any = None) -> Any:
    """Return the value of an argument that photutils has renamed. The old spelling's default is None."""
    if old_value is None:
        return value
    if value is not default and value != default:
        raise InputTypeError(f"give {name} or its old spelling {old_name}, not both")
    return old_value


def _is_on_sky(name: str, size: Any, power: int) -> bool:
    """Return whether a size is an angle or, for a ``power`` of 2, a solid angle. Raise for any unit but pixels."""
    if not isinstance(size, u.Quantity) or size.unit in (u.pix, u.pix**power):
        return False
    if not (size.isscalar and size.unit.is_equivalent(u.rad**power) and 0 < size.value < np.inf):
        example = "an angle, such as 0.7 * u.arcsec" if power == 1 else "an area, such as 0.5 * u.arcsec**2"
        raise InputError(f"{name}={size} must be in pixels, or be {example}")
    return True


def _bare(size: Any) -> Any:
    return size.value if isinstance(size, u.Quantity) else size


def length(name: str, size: Any, limits: tuple[float, float], grid: Grid | None = None) -> Any:
    """Return a length in pixels. An angle stays one until a ``grid`` is given."""
    if not _is_on_sky(name, size, 1):
        return number_within(name, _bare(size), *limits)
    if grid is None:
        return size
    return number_within(f"{name}={size}, in pixels,", in_pixels(name, size, grid), *limits)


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
        return size if grid is None else max(math.floor(in_pixels("n_pixels", size, grid) + 0.5), 1)

    is_pair = len(n_pixels) == 2 if isinstance(n_pixels, list | tuple) else np.shape(n_pixels) == (2,)
    detection, part = n_pixels if is_pair else (n_pixels, n_pixels)
    return area(detection), area(part)


def as_json(sizes: Any) -> Any:
    """Return a size, or a sequence of them, with any angles as text."""
    if isinstance(sizes, list | tuple):
        return [as_json(size) for size in sizes]
    return str(sizes) if isinstance(sizes, u.Quantity) else sizes


def check_connectivity(connectivity: Any) -> int:
    """Return 4 or 8."""
    if connectivity not in (4, 8):
        raise InputError(f"Invalid connectivity={connectivity}: it must be 4 or 8")
    return int(connectivity)


def check_mask(mask: Any) -> None:
    """Raise if a mask, or every band's, leaves no pixel."""
    if mask is None:
        return
    masks = mask if type(mask) is list else [mask]
    if all(np.size(one) and np.all(one) for one in masks):
        raise InputError("mask must not be True for every pixel: True marks the pixels to ignore")


def check_lazy_size(data: Any) -> None:
    """Refuse dask arrays that would not fit in memory, before any of them is computed."""
    parts = data if isinstance(data, list | tuple) else [data]
    lazy = [part for part in parts if hasattr(part, "__dask_graph__") and part.ndim >= 2]
    if not lazy:
        return
    bands = sum(math.prod(part.shape[:-2]) for part in lazy)
    pixels = max(math.prod(part.shape[-2:]) for part in lazy)
    try:
        check_size("data", bands, pixels, unread=sum(part.nbytes for part in lazy))
    except TooLargeError as error:
        raise TooLargeError(f"{error}, or search it in tiles with astro_cgo.survey.detect_mosaic") from None


def find_footprint(observation: Observation, threshold: Any) -> NDArray:
    """Return the unmasked pixels that are above the threshold in any band."""
    footprint = np.zeros(observation.shape, bool)
    levels = per_band("threshold", threshold, len(observation.bands), observation.shape)
    for band, level in zip(observation.bands, levels, strict=True):
        unit = level.unit if isinstance(level, u.Quantity) else None
        if unit != band.unit:
            raise InputError(
                f"data ({band.unit or 'no unit'}) and threshold ({unit or 'no unit'}) must all have the same units"
            )
        level = np.asarray(level)
        is_one_number = level.size and not any(level.strides)
        if is_one_number:
            # NumPy compares with a Python number in the data's precision, and so does photutils.
            level = threshold if type(threshold) in (int, float) else level.flat[0]
        if negative := np.count_nonzero(level < 0):
            what = f"has {negative} negative value(s)" if np.ndim(level) else f"is negative ({level})"
            warnings.warn(f"threshold {what}, so sky may be taken for sources", AstropyUserWarning, stacklevel=4)
        above = band.data > level
        footprint |= above if band.mask is None else above & ~band.mask
    return footprint
