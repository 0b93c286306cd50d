"""What a caller passes in, validated once and put in one form. The caller's arrays are never altered."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.nddata import NDData, StdDevUncertainty
from numpy.typing import NDArray

from ..astrometry.grid import celestial
from ..errors import InputError, InputTypeError
from .band import Band, Chips, Observation, union
from .limits import check_size

# An array with so few columns and so many bands is a colour picture, whose bands come last.
MAX_COLOUR_CHANNELS = 4
MIN_PICTURE_HEIGHT = 17


def gather_bands(
    data: Any,
    *,
    error: Any = None,
    mask: Any = None,
    background: Any = None,
    wcs: Any = None,
    bands: Sequence[str] | None = None,
    zero_point: Any = None,
    gain: Any = None,
    saturation: Any = None,
    taken: Sequence[str] = (),
) -> list[Band]:
    """Validate the arguments of a detector's call. Bands with no names are numbered on from those ``taken``."""
    given = _split(data)
    count = len(given)
    shapes = {band.data.shape for band in given}
    shape = max(shapes, key=math.prod)
    check_size("data", count, math.prod(shape))
    if len(shapes) > 1 and not all(image is None for image in (error, mask, background)):
        raise InputError("the bands of data have different shapes: put each one's error and mask in its NDData")

    options = {
        "error": if_given(per_band, "error", error, count, shape),
        "mask": if_given(per_band, "mask", mask, count, shape),
        "background": if_given(per_band, "background", background, count, shape),
        "zero_point": if_given(numbers_per_band, "zero_point", zero_point, count),
        "gain": if_given(positive_per_band, "gain", gain, count),
        "saturation": if_given(numbers_per_band, "saturation", saturation, count),
        "wcs": [None if wcs is None else celestial(wcs)] * count,
        "name": _default_names(given, len(taken)) if bands is None else checked_names(bands, count),
    }
    return [
        _with_options(band, {key: values[index] for key, values in options.items() if values[index] is not None})
        for index, band in enumerate(given)
    ]


def _with_options(band: Band, options: dict[str, Any]) -> Band:
    """Return a band with the caller's values in place of its own. A mask adds to the band's."""
    if "error" in options:
        options["error"] = _in_unit("error", options["error"], band.unit)
        options["relative"] = False
        if (options["error"] < 0).any():
            raise InputError("error has negative values: pass standard deviations")
    if "mask" in options:
        options["mask"] = union(band.mask, np.asarray(options["mask"], bool))
    if "background" in options:
        options["background"] = _in_unit("background", options["background"], band.unit)
    if "saturation" in options:
        options["saturated"] = union(band.saturated, band.data >= options.pop("saturation"))
    if options.get("zero_point", band.zero_point) != band.zero_point:
        options["magnitude_system"] = None
    return replace(band, **options)


def if_given(spread: Callable[..., list[Any]], name: str, value: Any, count: int, *more: Any) -> list[Any]:
    """Spread an optional value over some bands with one of the functions below. None gives None for each."""
    return [None] * count if value is None else spread(name, value, count, *more)


def check_band_order(data: Any, **values: Any) -> None:
    """Raise if any value has an entry for each band, where the bands are no longer in the order of their files."""
    if not (isinstance(data, Observation) and data.reordered):
        return
    for name, value in values.items():
        is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) in (1, 3)
        if is_sequence and len(value) > 1 and not (name == "bands" and list(value) == data.names):
            raise InputError(
                f"{name} has a value for each band, but read put them in order of wavelength "
                f"({', '.join(data.names)}): name the files in that order, or keep theirs by giving bands= to read"
            )


def numbers_per_band(name: str, value: Any, count: int) -> list[Any]:
    """Spread a finite number, or one for each band, into one float a band."""
    numbers = np.atleast_1d(value)
    if numbers.dtype.kind not in "iuf" or numbers.shape not in ((1,), (count,)) or not np.isfinite(numbers).all():
        raise InputError(f"{name}={value!r} must be one number, or one for each of the {count} bands")
    return np.broadcast_to(numbers.astype(float), count).tolist()


def positive_per_band(name: str, value: Any, count: int) -> list[Any]:
    """Do as `numbers_per_band`, for numbers that must be above zero."""
    numbers = numbers_per_band(name, value, count)
    if min(numbers) <= 0:
        raise InputError(f"{name}={value!r} must be above zero")
    return numbers


def per_band(name: str, value: Any, count: int, shape: tuple[int, ...]) -> list[Any]:
    """Spread a number, an image, or one of either for each band, into one read-only image a band."""
    if not isinstance(value, list | tuple):
        value = np.asanyarray(value)
    if isinstance(value, np.ndarray) and value.ndim in (0, 2):
        value = [value] * count
    elif count == 1 and len(value) != 1:  # the rows of one image
        value = [value]
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} entries but data has {count} bands: give one for each")
    return [_as_image(name, np.asanyarray(entry), shape) for entry in value]


def _as_image(name: str, entry: NDArray, shape: tuple[int, ...]) -> NDArray:
    if entry.dtype.kind not in "biuf":
        raise InputTypeError(f"{name} must hold real numbers, not {entry.dtype}")
    sizes = zip(entry.shape[::-1], shape[::-1], strict=False)
    broadcasts = entry.ndim <= 2 and all(size in (1, full) for size, full in sizes)
    # As in photutils, a mask is not stretched along an axis.
    if not broadcasts or (name == "mask" and entry.ndim and entry.shape != shape):
        raise InputError(f"{name} must have the same shape as the input image, {shape}, not {entry.shape}")
    if isinstance(entry, np.ma.MaskedArray):
        entry = entry.filled(True) if name == "mask" else entry.astype(float).filled(np.nan)
    return np.broadcast_to(entry, shape, subok=True)


def _in_unit(name: str, value: Any, unit: u.UnitBase | None) -> NDArray:
    """Strip the unit of a value; a bare one is taken to be in the data's unit."""
    if not isinstance(value, u.Quantity):
        return np.asarray(value)
    if unit is None or not value.unit.is_equivalent(unit):
        raise InputError(f"{name} is in {value.unit} but data is in {unit or 'no unit'}: give them the same units")
    return value.to_value(unit)


def checked_names(given: Sequence[str], count: int) -> list[str]:
    """Return the names that a user gave for some bands, which must all differ."""
    names = [given] if isinstance(given, str) and count == 1 else [str(name) for name in given]
    if len(names) != count or len(set(names)) != count or "" in names:
        raise InputError(f"bands={given!r} must hold {count} different names, one for each band of data")
    return names


def _default_names(bands: list[Band], earlier: int) -> list[str]:
    """Return the bands' own names or, if those do not tell them apart, number them on from some earlier ones."""
    names = [band.name for band in bands]
    is_alone = len(bands) + earlier == 1
    if is_alone or (all(names) and len(set(names)) == len(names)):
        return names
    return [f"band{earlier + number}" for number in range(1, len(bands) + 1)]


def _split(data: Any) -> list[Band]:
    """Return the bands in anything that a detector takes."""
    if isinstance(data, Observation):
        return list(data.bands)
    if isinstance(data, Chips):
        raise InputTypeError(
            f"data holds {len(data)} chips, and this needs one image: pass data.read_chip({data.names[0]!r})"
        )
    if isinstance(data, str | os.PathLike):
        raise InputTypeError(f"data must be an array, not the path {str(data)!r}: pass astro_cgo.read(path)")
    if isinstance(data, list | tuple) and data:
        holds_rows = isinstance(data[0], list | tuple) and np.ndim(data[0]) < 2
        if not holds_rows:
            return [band for item in data for band in _split(item)]
    return _split_array(data)


def _split_array(data: Any) -> list[Band]:
    """Return the bands of an array, a masked array, a quantity or an NDData."""
    unit = getattr(data, "unit", None)
    mask = getattr(data, "mask", None)
    error = None
    wcs = None
    if isinstance(data, NDData):
        if hasattr(data.uncertainty, "represent_as"):
            with np.errstate(divide="ignore", invalid="ignore"):  # an inverse variance of zero marks missing data
                sigma = data.uncertainty.represent_as(StdDevUncertainty)
            error = sigma.array if unit is None else sigma.quantity.to_value(unit)
        if data.wcs is not None:
            wcs = celestial(data.wcs)
        data = data.data

    cube = _as_cube(data)
    masks = np.broadcast_to(np.asarray(mask, bool), cube.shape) if np.any(mask) else [None] * len(cube)
    errors = [None] * len(cube) if error is None else np.broadcast_to(error, cube.shape)
    return [Band("", cube[index], unit, masks[index], error=errors[index], wcs=wcs) for index in range(len(cube))]


def _as_cube(data: Any) -> NDArray:
    array = np.asarray(getattr(data, "unmasked", data))
    if array.dtype.kind not in "biuf":
        raise InputTypeError(f"data must be an array of real numbers, not {type(data).__name__} of {array.dtype}")
    if array.ndim == 2:
        return array[None]
    if array.ndim != 3 or len(array) == 0:
        raise InputError(f"data has shape {array.shape}: it must be (y, x) or (band, y, x)")
    if array.shape[2] <= MAX_COLOUR_CHANNELS and array.shape[0] >= MIN_PICTURE_HEIGHT:
        raise InputError(f"data has shape {array.shape}, with the bands last: pass np.moveaxis(data, -1, 0)")
    return array
