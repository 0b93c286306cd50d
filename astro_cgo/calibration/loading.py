"""One band as a float32 working copy, with a first look at its sky and noise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import noise, sky
from .._kernels import pixels as kernels
from ..image.band import Band, union
from ..image.robust import quantile, thin
from .blocks import MEAN
from .missing import PLATEAU, find_padding, is_noisy
from .stripes import Stripes, find_stripes

LEAST_NOISE = 1e-7  # as a share of the brightest block
MODEL_NOISE = 1e-3  # the same, for an image that has no noise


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
    least_noise: float
    noisy: bool  # as against a model image
    clipped: bool  # whether several pixels may share the highest value


def load(band: Band, pixels: NDArray, grids: NDArray) -> Scaling | None:
    """Fill a band's working copy and its grids. Return None if it is blank: with no data, or with one value only."""
    if band.data.size == 0:
        return None
    data = _as_floats(band.data, pixels)
    (zeros, unknown, summit), noisy = kernels.survey(data), is_noisy(data)
    missing = _find_missing(band, data, noisy and zeros > 3, unknown > 0)
    for step in (min(data.shape) // 16 | 1, 1):
        offset, usual, greatest = kernels.typical_values(
            data, None if missing is None else missing.view(np.uint8), step
        )
        if greatest > 0:
            break
    else:
        return None
    scale, error, error_unit = usual if noisy else greatest, None, 1.0
    if band.background is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            data, offset = _as_floats(data - band.background, pixels), 0.0
    clipped = kernels.rescale(data, offset, scale, summit, pixels) > PLATEAU
    if band.error is not None:
        error_unit = _typical(band.error, missing) / scale if noisy else 1.0
        error = np.empty_like(pixels)
        kernels.rescale(_as_floats(band.error, error), 0, scale * error_unit, 0, error)
    for plane in (pixels, error):
        if missing is not None and plane is not None:
            plane[missing] = np.nan

    kernels.measure_blocks(pixels, grids)
    least = LEAST_NOISE if noisy or error is not None else max(MODEL_NOISE * np.abs(grids[MEAN]).max(), LEAST_NOISE)
    typical, stripes = noise.rough_pattern(grids, least), []
    if band.background is None:
        sky.first_sky(grids, typical)
        stripes = find_stripes(pixels, grids, typical) if noisy else []
    for lines in stripes:
        lines.add_to(pixels, -1)
    if stripes:
        kernels.measure_blocks(pixels, grids)
    clipped |= missing is not None or band.background is not None
    return Scaling(offset, scale, missing, error, error_unit, stripes, float(least), noisy, clipped)


def _as_floats(plane: NDArray, spare: NDArray) -> NDArray:
    """Return native floats in contiguous rows, losing nothing; in a ``spare`` float32 image if they fit it."""
    if plane.dtype.char in "fd" and plane.dtype.isnative and plane.strides[1] == plane.itemsize and plane.flags.aligned:
        return plane
    if not np.can_cast(plane.dtype, np.float32):
        return plane.astype(np.float64, order="C")
    spare[...] = plane
    return spare


def _find_missing(band: Band, data: NDArray, padded: bool, unknown: bool) -> NDArray | None:
    """Return where a band has no usable data, or None; the flags say whether to look for zero padding, and for NaN."""
    masks = [band.mask, find_padding(data) if padded else None, ~np.isfinite(data) if unknown else None]
    if band.background is not None:
        masks.append(~np.isfinite(band.background))
    if band.error is not None:
        masks.append(~((band.error > 0) & (band.error < np.inf)))
    return union(*masks)


def _typical(error: NDArray, missing: NDArray | None) -> float:
    return quantile(thin(error.ravel() if missing is None else error[~missing]), 0.5)
