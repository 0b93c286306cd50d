"""What a caller passes in, validated once and put in one form. The caller's arrays are never altered."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.nddata import NDData, StdDevUncertainty
from numpy.typing import NDArray

from ..astrometry.grid import celestial
from ..errors import InputError, InputTypeError
from .band import Band, Observation, union
from .limits import check_size


def gather_bands(
    data: Any,
    *,
    error: Any = None,
    mask: Any = None,
    background: Any = None,
    wcs: Any = None,
    bands: Sequence[str] | None = None,
    zero_point: Any = None,
    taken: Sequence[str] = (),
) -> list[Band]:
    """Validate the arguments of a detector's call. Bands with no names are numbered on from those ``taken``."""
    planes = _split(data)
    count, shape = len(planes), max((plane.data.shape for plane in planes), key=np.prod)
    check_size("data", count, shape[0] * shape[1])
    if len({plane.data.shape for plane in planes}) > 1 and not all(x is None for x in (error, mask, background)):
        raise InputError("the bands of data have different shapes: put each one's error and mask in its NDData")
    errors, masks, skies = (
        [None] * count if value is None else per_band(name, value, count, shape)
        for name, value in (("error", error), ("mask", mask), ("background", background))
    )
    zero_points = [None] * count if zero_point is None else numbers_per_band("zero_point", zero_point, count)
    wcs = None if wcs is None else celestial(wcs)

    result = []
    for band, name, sigma, ignored, sky, zero in zip(
        planes, _names(bands, planes, len(taken)), errors, masks, skies, zero_points, strict=True
    ):
        changes = {"name": name, "wcs": wcs, "zero_point": zero}
        if sigma is not None:
            changes |= {"error": _in_unit("error", sigma, band.unit), "relative": False}
            if (changes["error"] < 0).any():
                raise InputError("error has negative values: pass standard deviations")
        if ignored is not None:
            changes["mask"] = union(band.mask, np.asarray(ignored, bool))
        if sky is not None:
            changes["background"] = _in_unit("background", sky, band.unit)
        result.append(replace(band, **{key: value for key, value in changes.items() if value is not None}))
    return result


def numbers_per_band(name: str, value: Any, count: int) -> list[Any]:
    """Spread a finite number, or one for each band, into one float a band."""
    numbers = np.atleast_1d(value)
    if numbers.dtype.kind not in "iuf" or numbers.shape not in ((1,), (count,)) or not np.isfinite(numbers).all():
        raise InputError(f"{name}={value!r} must be one number, or one for each of the {count} bands")
    return np.broadcast_to(numbers.astype(float), count).tolist()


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
    for item in (np.asanyarray(part) for part in value):
        if item.dtype.kind not in "biuf":
            raise InputTypeError(f"{name} must hold real numbers, not {item.dtype}")
        sizes = zip(item.shape[::-1], shape[::-1], strict=False)
        spreads = item.ndim <= 2 and all(size in (1, full) for size, full in sizes)
        if not spreads or (name == "mask" and item.ndim and item.shape != shape):
            raise InputError(f"{name} must have the same shape as the input image, {shape}, not {item.shape}")
        if isinstance(item, np.ma.MaskedArray):
            item = item.filled(True) if name == "mask" else item.astype(float).filled(np.nan)
        images.append(np.broadcast_to(item, shape, subok=True))
    return images


def _in_unit(name: str, value: Any, unit: u.UnitBase | None) -> NDArray:
    """Strip the unit of a value; a bare one is taken to be in the data's unit."""
    if not isinstance(value, u.Quantity):
        return np.asarray(value)
    if unit is None or not value.unit.is_equivalent(unit):
        raise InputError(f"{name} is in {value.unit} but data is in {unit or 'no unit'}: give them the same units")
    return value.to_value(unit)


def _names(given: Sequence[str] | None, bands: list[Band], before: int) -> list[str]:
    count = len(bands)
    if given is None:
        names = [band.name for band in bands]
        distinct = count + before == 1 or (all(names) and len(set(names)) == count)
        return names if distinct else [f"band{number}" for number in range(before + 1, before + count + 1)]
    names = [given] if isinstance(given, str) and count == 1 else [str(name) for name in given]
    if len(names) != count or len(set(names)) != count or "" in names:
        raise InputError(f"bands={given!r} must hold {count} different names, one for each band of data")
    return names


def _split(data: Any) -> list[Band]:
    if isinstance(data, Observation):
        return list(data.bands)
    if isinstance(data, list | tuple) and data and not (isinstance(data[0], list | tuple) and np.ndim(data[0]) < 2):
        return [band for item in data for band in _split(item)]
    if isinstance(data, str | os.PathLike):
        raise InputTypeError(f"data must be an array, not the path {str(data)!r}: pass astro_cgo.read(path)")
    unit, mask, error, wcs = getattr(data, "unit", None), getattr(data, "mask", None), None, None
    if isinstance(data, NDData):
        if hasattr(data.uncertainty, "represent_as"):
            with np.errstate(divide="ignore", invalid="ignore"):  # an inverse variance of zero marks missing data
                sigma = data.uncertainty.represent_as(StdDevUncertainty)
            error = sigma.array if unit is None else sigma.quantity.to_value(unit)
        data, wcs = data.data, None if data.wcs is None else celestial(data.wcs)
    array = np.asarray(getattr(data, "unmasked", data))
    if array.dtype.kind not in "biuf":
        raise InputTypeError(f"data must be an array of real numbers, not {type(data).__name__} of {array.dtype}")
    if array.ndim not in (2, 3) or (array.ndim == 3 and len(array) == 0):
        raise InputError(f"data has shape {array.shape}: it must be (y, x) or (band, y, x)")
    if array.ndim == 3 and array.shape[2] <= 4 and array.shape[0] > 16:
        raise InputError(f"data has shape {array.shape}, with the bands last: pass np.moveaxis(data, -1, 0)")
    cube = array if array.ndim == 3 else array[None]
    masks, errors = (
        [None] * len(cube) if plane is None else np.broadcast_to(plane, cube.shape)
        for plane in (np.asarray(mask, bool) if np.any(mask) else None, error)
    )
    return [Band("", plane, unit, m, error=e, wcs=wcs) for plane, m, e in zip(cube, masks, errors, strict=True)]
