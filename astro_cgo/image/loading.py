"""One band as a float32 working copy, with a first look at its sky and noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .band import Band, union
from .blocks import BLOCK, Blocks
from .missing import find_padding, is_noisy
from .noise import rough_pattern
from .robust import quantile, thin
from .sky import first_sky
from .stripes import Stripes, find_stripes

LEAST_NOISE = 1e-7  # as a share of the brightest block
MODEL_NOISE = 1e-3  # the same, for an image that has no noise
LARGEST = 1e15  # of the working copy: keeps squares within float32


@dataclass(frozen=True)
class Loaded:
    """``pixels`` is (data - offset) / scale, less the stripes and any given sky, with NaN where ``missing``.

    Everything else is in the units of ``pixels``. ``error`` times ``error_unit`` is the given error, if any.
    """

    pixels: NDArray
    offset: float
    scale: float
    missing: NDArray | None
    error: NDArray | None
    error_unit: float
    blocks: Blocks
    sky: NDArray
    curvature: NDArray | None  # None if the sky was given
    stripes: list[Stripes]
    noise: NDArray
    least_noise: float
    noisy: bool  # as against a model image


def find_missing(band: Band, padded: bool) -> NDArray | None:
    """Return where a band has no usable data, or None; ``padded`` says whether to look for zero padding."""
    masks = [band.mask, find_padding(band.data) if padded else None]
    masks += [~np.isfinite(plane) for plane in (band.data, band.background) if plane is not None]
    if band.error is not None:
        masks.append(~((band.error > 0) & (band.error < np.inf)))
    return union(*masks)


def load(band: Band) -> Loaded | None:
    """Return None for a band that is blank: with no data, or with one value only."""
    if band.data.size == 0:
        return None
    noisy = is_noisy(band.data)
    missing = find_missing(band, noisy)
    for step in (max(min(band.data.shape) // 32, 1), 1):
        values = band.data[::step, ::step]
        values = (values if missing is None else values[~missing[::step, ::step]]).astype(np.float64)
        if values.size and np.ptp(values) > 0:
            break
    else:
        return None
    offset = quantile(values, 0.5)
    departures = np.abs(values - offset)
    scale = quantile(departures[departures > 0], 0.5) if noisy else float(departures.max())
    error_unit = _typical(band.error, missing) / scale if band.error is not None and noisy else 1.0
    pixels = _rescale(band.data, offset if band.background is None else band.background, scale, missing)
    error = None if band.error is None else _rescale(band.error, 0.0, scale * error_unit, missing)

    blocks = Blocks.measure(pixels)
    model = not noisy and error is None
    least = max(MODEL_NOISE * float(np.abs(blocks.mean).max()) * model, LEAST_NOISE)
    noise = rough_pattern(blocks.variance, least)
    if band.background is not None:
        sky = np.zeros_like(noise)
        return Loaded(pixels, 0.0, scale, missing, error, error_unit, blocks, sky, None, [], noise, least, noisy)
    typical = quantile(noise, 0.5)
    sky, curvature = first_sky(blocks, typical)
    stripes = find_stripes(pixels, blocks, sky, typical) if noisy else []
    if stripes:
        for lines in stripes:
            lines.add_to(pixels, -1)
        blocks = Blocks.measure(pixels)
    return Loaded(
        pixels, offset, scale, missing, error, error_unit, blocks, sky, curvature, stripes, noise, least, noisy
    )


def _typical(error: NDArray, missing: NDArray | None) -> float:
    return quantile(thin(error.ravel() if missing is None else error[~missing]), 0.5)


def _rescale(plane: NDArray, offset: float | NDArray, scale: float, missing: NDArray | None) -> NDArray:
    """Return (plane - offset) / scale as float32, losing nothing to a large offset or an extreme unit."""
    out = np.empty(plane.shape, np.float32)
    precise = np.result_type(plane.dtype, np.float32 if 1e-30 < scale < 1e30 else np.float64)
    offsets = np.broadcast_to(offset, plane.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        for top in range(0, len(plane), 16 * BLOCK):
            rows = slice(top, top + 16 * BLOCK)
            excess = np.subtract(plane[rows], offsets[rows] if np.ndim(offset) else offset, dtype=precise)
            np.multiply(excess, 1 / scale, out=out[rows])
            np.clip(out[rows], -LARGEST, LARGEST, out=out[rows])
    if missing is not None:
        out[missing] = np.nan
    return out
