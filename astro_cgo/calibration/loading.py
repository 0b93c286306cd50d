"""One band as a float32 working copy, with a first look at its sky and noise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import noise, sky
from .._kernels import pixels as kernels
from ..image.band import Band, union
from ..image.robust import quantile, thin
from .blocks import MEAN
from .missing import MIN_PADDING, find_padding, is_noisy
from .parameters import CalibrationParameters
from .stripes import Stripes, find_stripes

LATTICE_POINTS = 16  # about so many pixels along the shorter side give the first level and scatter


class Scaling(NamedTuple):
    """How a band's working copy was made. It is (data - offset) / scale, less the stripes and any given sky.

    The copy has NaN where ``missing``, and everything else is in its units.
    ``error`` times ``error_unit`` is the given error, if any.
    """

    offset: float
    scale: float
    missing: NDArray | None
    error: NDArray | None
    error_unit: float
    stripes: list[Stripes]
    min_noise: float
    noisy: bool  # as against a model image
    may_be_clipped: bool  # whether several pixels may share the highest value


def load(band: Band, pixels: NDArray, grids: NDArray, parameters: CalibrationParameters) -> Scaling | None:
    """Fill a band's working copy and its grids. Return None if it is blank: with no data, or with one value only."""
    if band.data.size == 0:
        return None
    data = _as_floats(band.data, pixels)
    zeros, not_finite, maximum = kernels.count_values(data)
    noisy = is_noisy(data, parameters)
    padding = find_padding(data, parameters) if noisy and zeros >= MIN_PADDING else None
    missing = _find_missing(band, padding, ~np.isfinite(data) if not_finite else None)
    offset, median_deviation, max_deviation = _level_and_deviations(data, missing)
    if not max_deviation > 0:
        return None

    scale = median_deviation if noisy else max_deviation
    if band.background is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            data = _as_floats(data - band.background, pixels)
        offset = 0.0
    at_maximum = kernels.rescale(data, offset, scale, maximum, pixels)
    if missing is not None:
        pixels[missing] = np.nan
    error, error_unit = _load_error(band.error, missing, scale, noisy)

    kernels.measure_blocks(pixels, grids)
    min_noise = parameters.min_noise
    if not noisy and error is None:
        min_noise = max(parameters.model_noise * np.abs(grids[MEAN]).max(), min_noise)
    typical_noise = noise.rough_pattern(grids, min_noise, parameters)
    stripes = []
    if band.background is None:
        sky.first_sky(grids, typical_noise, parameters)
        if noisy:
            stripes = _remove_stripes(pixels, grids, typical_noise, parameters)

    # The count at the maximum says nothing if that pixel may be masked, or if a sky was taken off first.
    may_be_clipped = at_maximum > parameters.saturation_min_pairs or missing is not None or band.background is not None
    return Scaling(offset, scale, missing, error, error_unit, stripes, float(min_noise), noisy, may_be_clipped)


def _as_floats(plane: NDArray, spare: NDArray) -> NDArray:
    """Return native floats in contiguous rows, losing nothing; in a ``spare`` float32 image if they fit it."""
    is_native_float = plane.dtype.char in "fd" and plane.dtype.isnative
    if is_native_float and plane.strides[1] == plane.itemsize and plane.flags.aligned:
        return plane
    if not np.can_cast(plane.dtype, np.float32):
        return plane.astype(np.float64, order="C")
    spare[...] = plane
    return spare


def _find_missing(band: Band, padding: NDArray | None, not_finite: NDArray | None) -> NDArray | None:
    """Return where a band has no usable data, or None."""
    masks = [band.mask, padding, not_finite]
    if band.background is not None:
        masks.append(~np.isfinite(band.background))
    if band.error is not None:
        masks.append(~((band.error > 0) & (band.error < np.inf)))
    return union(*masks)


def _level_and_deviations(data: NDArray, missing: NDArray | None) -> tuple[float, float, float]:
    """Return the median, and the median and the greatest deviation from it: of a lattice, or else of all pixels."""
    mask = None if missing is None else missing.view(np.uint8)
    odd_step = min(data.shape) // LATTICE_POINTS | 1
    level, median_deviation, max_deviation = kernels.typical_values(data, mask, odd_step)
    if max_deviation > 0:
        return level, median_deviation, max_deviation
    return kernels.typical_values(data, mask, 1)


def _load_error(
    given: NDArray | None, missing: NDArray | None, scale: float, noisy: bool
) -> tuple[NDArray | None, float]:
    """Return a working copy of the given error, with a median of 1, and that median in working units."""
    if given is None:
        return None, 1.0
    unit = 1.0
    if noisy:
        known = given.ravel() if missing is None else given[~missing]
        unit = quantile(thin(known), 0.5) / scale
    error = np.empty(given.shape, np.float32)
    kernels.rescale(_as_floats(given, error), 0, scale * unit, 0, error)
    if missing is not None:
        error[missing] = np.nan
    return error, unit


def _remove_stripes(
    pixels: NDArray, grids: NDArray, typical_noise: float, parameters: CalibrationParameters
) -> list[Stripes]:
    """Take any stripes off a working copy, bring its grids up to date, and return them."""
    found = find_stripes(pixels, grids, typical_noise, parameters)
    for stripes in found:
        stripes.add_to(pixels, -1)
    if found:
        kernels.measure_blocks(pixels, grids)
    return found
