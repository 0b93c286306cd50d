"""Missing data: finding zero padding and saturation, and bridging gaps in bright sources."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._kernels import pixels
from ..image.filters import dilate, smooth, smooth_across_gaps
from ..image.robust import quantile, thin

NOISY = 0.02  # a band is noisy if this share of its pixels are dips, or lone counts, along the rows
SPARSE = 0.3  # above this chance of a zero, the zeros of a photon-counting image join up
IMPROBABLE = 25.0  # minus the log of the chance that a region of zeros called padding is sky
BRIGHT = 3.0  # in sigmas: only light above this is carried into a gap
HIGHEST_ARCH = 2.0  # the log of the most that light may rise inside a gap
PLATEAU = 2  # this many pairs of neighbours at a bright band's highest value are saturated
LEAST_RIM = 20  # blocks: a band with less missing has no rim
RIM_WIDTH, RIM_STEPS = 4.0, (0.65, 0.78, 0.9, 0.97)  # rings of the rim, by the share of data under this blur
RIM_EXCESS, RIM_MOST = 1.15, 3.0  # within this range of excess noise, a ring's faint light gets its inverse variance


def is_noisy(data: NDArray) -> bool:
    """Return whether a band has noise, as against a model image."""
    exposed, dips = pixels.count_dips(data, len(data) // 16 + 1)
    if exposed < 2000:
        exposed, dips = pixels.count_dips(data, 1)
    return dips > NOISY * exposed


def find_padding(data: NDArray) -> NDArray | None:
    """Return where a noisy band has regions of exact zeros too wide to be chance, or None."""
    zero = data == 0
    if np.count_nonzero(zero[:, 1:] & zero[:, :-1]) + np.count_nonzero(zero[1:] & zero[:-1]) < 4:
        return None
    exposed = ~zero[:, :-1] & np.isfinite(data[:, :-1])
    chance = max(np.count_nonzero(exposed & zero[:, 1:]) / max(np.count_nonzero(exposed), 1), 1e-3)
    if chance < SPARSE:
        regions, _ = ndimage.label(zero)
        padding = (np.bincount(regions[zero]) > IMPROBABLE / -np.log(2.5 * chance))[regions]
    else:
        side = 2 * int(np.sqrt(IMPROBABLE / max(-np.log(chance), 1e-4)) / 2) + 3
        padding = ndimage.maximum_filter(ndimage.minimum_filter(zero, side), side)
    return padding if padding.any() else None


def find_plateau(data: NDArray, missing: NDArray | None) -> NDArray | None:
    """Return where a noisy band is clipped at its highest value, or None."""
    plateau = data == (data if missing is None else data[~missing]).max()
    return plateau if np.count_nonzero(plateau[:, 1:] & plateau[:, :-1]) >= PLATEAU else None


def weigh_rim(band: NDArray, missing: NDArray, coverage: NDArray) -> None:
    """Weigh down the pixels along wide gaps in a band in noise units, as far as they prove noisier than the rest.

    The rim of a mosaic has had the fewest exposures, and is too thin for the blocks to show it. Its noise
    is judged by its dips, which no source makes.
    """
    if np.count_nonzero(coverage < 0.5) < LEAST_RIM:
        return
    good = (~missing).astype(np.float32)
    inside = smooth(good, RIM_WIDTH)
    depth = -smooth(np.where(missing, np.float32(0), band), 1.0) / np.maximum(smooth(good, 1.0), 0.3) ** 0.5
    rim = np.flatnonzero((inside < RIM_STEPS[-1]) & ~missing)
    interior = thin(depth[(inside >= RIM_STEPS[-1]) & ~missing], 1 << 14)
    ring, depth = np.searchsorted(RIM_STEPS, inside.take(rim)), depth.take(rim)
    for step in range(len(RIM_STEPS)):
        if min(np.count_nonzero(ring == step), len(interior)) > 200:
            excess = quantile(depth[ring == step], 0.93) / max(quantile(interior, 0.93), 0.2)
            if excess > RIM_EXCESS:
                values, excess = band.take(rim[ring == step]), min(excess, RIM_MOST)
                np.put(band, rim[ring == step], values - values.clip(-5 * excess, 5 * excess) * (1 - excess**-2))


def fill_gaps(band: NDArray, missing: NDArray, bright: NDArray, block: int) -> None:
    """Fill the gaps of a band in noise units: with 0 in the sky, and smoothly inside bright sources.

    A star whose core is missing so gets one peak. ``bright`` marks the blocks that hold both a
    source and missing pixels.
    """
    band[missing] = 0
    groups, _ = ndimage.label(dilate(bright))
    for box in ndimage.find_objects(groups):
        window = tuple(slice(max(part.start - 1, 0) * block, (part.stop + 1) * block) for part in box)
        gaps = missing[window]
        logs = np.log1p(band[window].clip(0)) * ~gaps
        logs = smooth_across_gaps(logs, (~gaps).astype(np.float32), 1.0)
        (down, down_weight), (across, across_weight) = _bridge(logs, gaps), _bridge(logs.T, gaps.T)
        total = down * down_weight + (across * across_weight).T + 1e-9 * logs
        light = np.expm1(total / (down_weight + across_weight.T + 1e-9))
        band[window][gaps] = np.maximum(light[gaps] - BRIGHT, band[window][gaps])


def _bridge(values: NDArray, gaps: NDArray) -> tuple[NDArray, NDArray]:
    """Carry values across the gaps in each column, rising as they rise on both sides; return them and their weight."""
    rows, last = np.arange(len(values))[:, None], len(values) - 1
    start = np.maximum.accumulate(np.where(gaps, -1, rows))
    stop = np.minimum.accumulate(np.where(gaps, last + 1, rows)[::-1])[::-1]
    before, first, second, after = (
        np.take_along_axis(values, row.clip(0, last), 0) for row in (start - 3, start, stop, stop + 3)
    )
    length = np.maximum(stop - start, 1)
    share = (rows - start) / length
    slope = (np.minimum(first - before, second - after) / 3 - 0.03).clip(0)
    arch = np.minimum(slope * length, 4 * HIGHEST_ARCH) * share * (1 - share)
    return first + share * (second - first) + arch, ((start >= 0) & (stop <= last)) / length**2
