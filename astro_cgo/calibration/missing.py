"""Missing data: finding zero padding and saturation, and bridging gaps in bright sources."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._kernels import pixels
from ..image.filters import dilate, smooth, smooth_across_gaps
from ..image.robust import quantile, thin
from .blocks import BLOCK
from .parameters import CalibrationParameters

SAMPLED_ROWS = 16  # that show whether a band has noise
MIN_PADDING = 4  # zeros, and pairs of neighbouring zeros: fewer are not worth a search
REGION_GROWTH = 2.5  # about the factor by which each pixel more multiplies the shapes that a region can have
INTERIOR_SAMPLES = 1 << 14  # pixels on which the noise inside a rim is measured
TINY_WEIGHT = 1e-9  # of the smooth fill, which so counts only where no bridge does


def is_noisy(data: NDArray, parameters: CalibrationParameters) -> bool:
    """Return whether a band has noise, as against a model image."""
    exposed, minima = pixels.count_minima(data, len(data) // SAMPLED_ROWS + 1)
    if exposed < parameters.noisy_min_pixels:
        exposed, minima = pixels.count_minima(data, 1)
    return minima > parameters.noisy_min_fraction * exposed


def find_padding(data: NDArray, parameters: CalibrationParameters) -> NDArray | None:
    """Return where a noisy band has regions of exact zeros too wide to be chance, or None."""
    zero = data == 0
    zero_pairs = np.count_nonzero(zero[:, 1:] & zero[:, :-1]) + np.count_nonzero(zero[1:] & zero[:-1])
    if zero_pairs < MIN_PADDING:
        return None
    # The chance of a zero in real sky is measured just after exposed pixels, which padding rarely follows.
    exposed = ~zero[:, :-1] & np.isfinite(data[:, :-1])
    chance = max(np.count_nonzero(exposed & zero[:, 1:]) / max(np.count_nonzero(exposed), 1), 1e-3)
    if chance < parameters.padding_max_zero_chance:
        min_area = parameters.padding_improbability / -np.log(REGION_GROWTH * chance)
        regions, _ = ndimage.label(zero)
        padding = (np.bincount(regions[zero]) > min_area)[regions]
    else:
        min_area = parameters.padding_improbability / max(-np.log(chance), 1e-4)
        odd_side = 2 * int(np.sqrt(min_area) / 2) + 3
        padding = ndimage.maximum_filter(ndimage.minimum_filter(zero, odd_side), odd_side)
    return padding if padding.any() else None


def find_plateau(data: NDArray, missing: NDArray | None, parameters: CalibrationParameters) -> NDArray | None:
    """Return where a noisy band is clipped at its highest value, or None."""
    highest = data.max() if missing is None else data[~missing].max()
    plateau = data == highest
    pairs = np.count_nonzero(plateau[:, 1:] & plateau[:, :-1])
    return plateau if pairs >= parameters.saturation_min_pairs else None


def weigh_rim(snr: NDArray, missing: NDArray, coverage: NDArray, parameters: CalibrationParameters) -> None:
    """Weigh down the pixels along wide gaps in a band in noise units, as far as they prove noisier than the rest.

    The rim of a mosaic has had the fewest exposures, and is too thin for the blocks to show it. Its noise
    is judged by its downward fluctuations, which no source makes.
    """
    if np.count_nonzero(coverage < 0.5) < parameters.rim_min_missing_blocks:
        return
    has_data = (~missing).astype(np.float32)
    blurred_coverage = smooth(has_data, parameters.rim_width)
    # A light blur brings out correlated noise. The divisor restores what the gaps take from its scatter.
    blurred = smooth(np.where(missing, np.float32(0), snr), 1.0)
    fluctuations = -blurred / np.maximum(smooth(has_data, 1.0), 0.3) ** 0.5
    interior = thin(fluctuations[(blurred_coverage >= parameters.rim_rings[-1]) & ~missing], INTERIOR_SAMPLES)
    interior_noise = max(quantile(interior, parameters.rim_quantile), 0.2)

    rim = np.flatnonzero((blurred_coverage < parameters.rim_rings[-1]) & ~missing)
    ring_numbers = np.searchsorted(parameters.rim_rings, blurred_coverage.take(rim))
    min_excess, max_excess = parameters.rim_excess_range
    for number in range(len(parameters.rim_rings)):
        ring = rim[ring_numbers == number]
        if min(len(ring), len(interior)) <= parameters.rim_min_pixels:
            continue
        excess = quantile(fluctuations.take(ring), parameters.rim_quantile) / interior_noise
        if excess > min_excess:
            # Faint light gets its inverse-variance weight, and bright sources keep their shapes.
            excess = min(excess, max_excess)
            limit = parameters.downweighted_light * excess
            values = snr.take(ring)
            np.put(snr, ring, values - values.clip(-limit, limit) * (1 - excess**-2))


def fill_gaps(snr: NDArray, missing: NDArray, bright: NDArray, parameters: CalibrationParameters) -> None:
    """Fill the gaps of a band in noise units: with 0 in the sky, and smoothly inside bright sources.

    A star whose core is missing so gets one peak. ``bright`` marks the blocks that hold both a
    source and missing pixels.
    """
    snr[missing] = 0
    groups, _ = ndimage.label(dilate(bright))
    for box in ndimage.find_objects(groups):
        window = tuple(slice(max(blocks.start - 1, 0) * BLOCK, (blocks.stop + 1) * BLOCK) for blocks in box)
        gaps = missing[window]
        # The light is interpolated in logs, in which a star's profile is nearly a parabola.
        logs = np.log1p(snr[window].clip(0)) * ~gaps
        logs = smooth_across_gaps(logs, (~gaps).astype(np.float32), 1.0)
        along_y, weight_y = _bridge_columns(logs, gaps, parameters)
        along_x, weight_x = (plane.T for plane in _bridge_columns(logs.T, gaps.T, parameters))
        total = along_y * weight_y + along_x * weight_x + TINY_WEIGHT * logs
        light = np.expm1(total / (weight_y + weight_x + TINY_WEIGHT))
        snr[window][gaps] = np.maximum(light[gaps] - parameters.gap_min_light, snr[window][gaps])


def _bridge_columns(values: NDArray, gaps: NDArray, parameters: CalibrationParameters) -> tuple[NDArray, NDArray]:
    """Carry values across the gaps in each column, rising as they rise on both sides; return them and their weight."""
    last = len(values) - 1
    rows = np.arange(len(values))[:, None]
    # For each pixel, the nearest rows with data on either side; they are off the array if there are none.
    start = np.maximum.accumulate(np.where(gaps, -1, rows))
    stop = np.minimum.accumulate(np.where(gaps, last + 1, rows)[::-1])[::-1]

    def at(row: NDArray) -> NDArray:
        return np.take_along_axis(values, row.clip(0, last), 0)

    at_start, at_stop = at(start), at(stop)
    run = parameters.gap_slope_pixels
    inward_rise = np.minimum(at_start - at(start - run), at_stop - at(stop + run))
    slope = (inward_rise / run - parameters.gap_min_slope).clip(0)

    # A straight line, plus a parabola that leaves both ends with that slope. Its height is a quarter of its factor.
    length = np.maximum(stop - start, 1)
    fraction = (rows - start) / length
    parabola = np.minimum(slope * length, 4 * parameters.gap_max_rise) * fraction * (1 - fraction)
    has_both_ends = (start >= 0) & (stop <= last)
    return at_start + fraction * (at_stop - at_start) + parabola, has_both_ends / length**2
