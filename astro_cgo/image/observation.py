"""What a caller passes in, validated once and put in one form. The caller's arrays are never altered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import astropy.units as u
import numpy as np
from astropy.nddata import NDData, StdDevUncertainty
from numpy.typing import NDArray

from ..errors import InputError, InputTypeError, TooLargeError

#: The most pixels that one band may have: the kernels index them with 32 bits.
MAX_PIXELS = 2**31 - 3


@dataclass(frozen=True)
class Band:
    """One band. Its arrays share one (y, x) shape; ``error`` and ``background`` are in ``unit``."""

    name: str
    data: NDArray
    unit: u.UnitBase | None = None
    mask: NDArray | None = None
    error: NDArray | None = None
    background: NDArray | None = None


@dataclass(frozen=True)
class Observation:
    """One or more bands on one pixel grid."""

    bands: tuple[Band, ...]
    wcs: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bands[0].data.shape


def observe(
    data: Any,
    *,
    error: Any = None,
    mask: Any = None,
    background: Any = None,
    wcs: Any = None,
    bands: Sequence[str] | None = None,
) -> Observation:
    """Validate the arguments of a detector's call."""
    planes = _split(data)
    shape = planes[0][0].shape
    if any(plane.shape != shape for plane, *_ in planes):
        shapes = ", ".join(str(plane.shape) for plane, *_ in planes)
        raise InputError(f"the bands of data have different shapes ({shapes}): put them on one pixel grid first")
    if shape[0] * shape[1] > MAX_PIXELS:
        raise TooLargeError(f"data has {shape[0] * shape[1]:,} pixels a band, past the limit of {MAX_PIXELS:,}: cut it up")

    errors, masks, backgrounds = (
        [None] * len(planes) if value is None else per_band(name, value, len(planes), shape)
        for name, value in (("error", error), ("mask", mask), ("background", background))
    )
    result = []
    for index, name in enumerate(_names(bands, len(planes))):
        plane, unit, own_mask, own_error, own_wcs = planes[index]
        sigma = own_error if errors[index] is None else _in_unit("error", errors[index], unit)
        if sigma is not None and (sigma < 0).any():
            raise InputError(f"error is negative in band {name!r}: pass standard deviations")
        ignored = None if masks[index] is None else np.asarray(masks[index], bool)
        if own_mask is not None:
            ignored = own_mask if ignored is None else own_mask | ignored
        sky = None if backgrounds[index] is None else _in_unit("background", backgrounds[index], unit)
        result.append(Band(name, plane, unit, ignored, sigma, sky))
        wcs = own_wcs if wcs is None else wcs
    return Observation(tuple(result), wcs)


def per_band(name: str, value: Any, count: int, shape: tuple[int, ...]) -> list[Any]:
    """Spread a number, an image, or one of either for each band, into one read-only image a band."""
    if not isinstance(value, list | tuple):
        value = np.asanyarray(value)
    if isinstance(value, np.ndarray) and value.ndim in (0, 2):
        value = [value] * count
    elif count == 1 and len(value) != 1:
        value = [value]
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} entries but data has {count} bands: give one for each")
    images = []
    for item in map(np.asanyarray, value):
        if item.dtype.kind not in "biuf":
            raise InputTypeError(f"{name} must hold real numbers, not {item.dtype}")
        try:
            images.append(np.broadcast_to(item, shape, subok=True))
        except ValueError:
            images.append(item)
        if images[-1].shape != shape or (name == "mask" and item.ndim and item.shape != shape):
            raise InputError(f"{name} must have the same shape as the input image, {shape}, not {item.shape}")
    return images


def _in_unit(name: str, value: Any, unit: u.UnitBase | None) -> NDArray:
    """Strip the unit of a value; a bare one is taken to be in the data's unit."""
    if isinstance(value, u.Quantity):
        if unit is None or not value.unit.is_equivalent(unit):
            raise InputError(f"{name} is in {value.unit} but data is in {unit or 'no unit'}: give them the same units")
        value = value.to_value(unit)
    return np.where(np.ma.getmaskarray(value), np.nan, value) if np.ma.is_masked(value) else np.asarray(value)


def _names(bands: Sequence[str] | None, count: int) -> list[str]:
    if bands is None:
        return [f"band{number}" for number in range(1, count + 1)]
    names = [bands] if isinstance(bands, str) and count == 1 else [str(name) for name in bands]
    if len(names) != count or len(set(names)) != count or "" in names:
        raise InputError(f"bands={bands!r} must hold {count} different names, one for each band of data")
    return names


def _split(data: Any) -> list[tuple[NDArray, Any, NDArray | None, NDArray | None, Any]]:
    """Return each band's pixels, unit, mask, standard deviation and WCS."""
    if isinstance(data, list | tuple) and data and (isinstance(data[0], NDData) or np.ndim(data[0]) >= 2):
        return [plane for item in data for plane in _split(item)]
    unit, mask, error, wcs = getattr(data, "unit", None), getattr(data, "mask", None), None, None
    if isinstance(data, NDData):
        if data.uncertainty is not None and hasattr(data.uncertainty, "represent_as"):
            with np.errstate(divide="ignore"):  # an inverse variance of zero marks missing data
                sigma = data.uncertainty.represent_as(StdDevUncertainty)
            error = sigma.array if unit is None else sigma.quantity.to_value(unit)
        data, wcs = data.data, data.wcs
    array = np.asarray(getattr(data, "unmasked", data))
    if array.dtype.kind not in "biuf":
        raise InputTypeError(f"data must be an array of real numbers, not {type(data).__name__} of {array.dtype}")
    if array.ndim not in (2, 3) or (array.ndim == 3 and len(array) == 0):
        raise InputError(f"data has shape {array.shape}: it must be (y, x) or (band, y, x)")
    if array.ndim == 3 and array.shape[2] <= 4 and array.shape[0] > 16:
        raise InputError(f"data has shape {array.shape}, with the bands last: pass np.moveaxis(data, -1, 0)")
    cube = array if array.ndim == 3 else array[None]
    masks = [None] * len(cube) if mask is None or not np.any(mask) else np.broadcast_to(np.asarray(mask, bool), cube.shape)
    errors = [None] * len(cube) if error is None else np.broadcast_to(error, cube.shape)
    if array.ndim == 3 and wcs is not None:
        wcs = getattr(wcs, "celestial", wcs)
    return [(plane, unit, m, e, wcs) for plane, m, e in zip(cube, masks, errors, strict=True)]
