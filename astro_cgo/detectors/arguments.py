"""Checks of the arguments that the detectors share with photutils. The messages keep its key phrases."""

import numbers
import warnings
from typing import Any

import astropy.units as u
import numpy as np
from astropy.utils.exceptions import AstropyUserWarning
from numpy.typing import NDArray

from ..errors import InputError, InputTypeError
from ..image.band import Observation
from ..image.inputs import per_band


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any) -> int:
    if not _is_number(value) or not 1 <= value < np.inf or value % 1:
        raise InputError(f"{name} must be a positive integer, not {value!r}")
    return int(value)


def number_within(name: str, value: Any, low: float, high: float) -> float:
    if not _is_number(value) or not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def pixel_counts(n_pixels: Any, npixels: Any) -> tuple[int, int] | None:
    """Return the least areas of a detection and of a part split from one, from either spelling."""
    if npixels is not None and n_pixels is not None:
        raise InputTypeError("give n_pixels or its old spelling npixels, not both")
    value = npixels if n_pixels is None else n_pixels
    if value is None:
        return None
    first, second = value if np.shape(value) == (2,) else (value, value)
    return whole_number("n_pixels", first), whole_number("n_pixels", second)


def check_connectivity(connectivity: Any) -> int:
    if connectivity not in (4, 8):
        raise InputError(f"Invalid connectivity={connectivity}: it must be 4 or 8")
    return int(connectivity)


def check_mask(mask: Any) -> None:
    if mask is not None and all(np.size(part) and np.all(part) for part in (mask if type(mask) is list else [mask])):
        raise InputError("mask must not be True for every pixel: True marks the pixels to ignore")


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
        if level.size and not any(level.strides):
            # NumPy compares with a Python number in the data's precision, and so does photutils.
            level = threshold if type(threshold) in (int, float) else level.flat[0]
        if negative := np.count_nonzero(level < 0):
            what = f"has {negative} negative value(s)" if np.ndim(level) else f"is negative ({level})"
            warnings.warn(f"threshold {what}, so sky may be taken for sources", AstropyUserWarning, stacklevel=4)
        above = band.data > level
        footprint |= above if band.mask is None else above & ~band.mask
    return footprint
