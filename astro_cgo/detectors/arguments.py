"""Checks of the arguments that the detectors share with photutils. The messages keep its key phrases."""

import math
import warnings
from typing import Any

import astropy.units as u
import numpy as np
from astropy.utils.exceptions import AstropyUserWarning
from numpy.typing import NDArray

from ..errors import InputError, InputTypeError, TooLargeError
from ..image.band import Observation
from ..image.inputs import per_band
from ..image.limits import check_size


def either_spelling(name: str, value: Any, old_name: str, old_value: Any, default: Any = None) -> Any:
    """Return the value of an argument that photutils has renamed. The old spelling's default is None."""
    if old_value is None:
        return value
    if value is not default and value != default:
        raise InputTypeError(f"give {name} or its old spelling {old_name}, not both")
    return old_value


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
