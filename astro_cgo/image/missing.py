"""Missing data: finding zero padding, and bridging gaps in bright sources."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .filters import dilate, smooth_across_gaps

NOISY = 0.02  # a band is noisy if this share of its pixels are dips, or lone counts, along the rows
SPARSE = 0.3  # above this chance of a zero, the zeros of a photon-counting image join up
IMPROBABLE = 25.0  # minus the log of the chance that a region of zeros called padding is sky
BRIGHT = 3.0  # in sigmas: only light above this is carried into a gap


def is_noisy(data: NDArray) -> bool:
    """Return whether a band has noise, as against a model image."""
    rows = data[:: len(data) // 16 + 1]
    if np.count_nonzero(np.isfinite(rows) & (rows != 0)) < 2000:
        rows = data
    centre, left, right = rows[:, 1:-1], rows[:, :-2], rows[:, 2:]
    exposed = np.isfinite(centre) & (centre != 0)
    dips = np.count_nonzero((centre < left) & (centre <= right) & exposed)
    spikes = np.count_nonzero(exposed & (left == 0) & (right == 0))
    return bool(dips + spikes > NOISY * np.count_nonzero(exposed))


def find_padding(data: NDArray) -> NDArray | None:
    """Return where a noisy band has regions of exact zeros too wide to be chance, or None."""
    zero = data == 0
    if not zero.any() or np.count_nonzero(zero[:, 1:] & zero[:, :-1]) + np.count_nonzero(zero[1:] & zero[:-1]) < 4:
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


def fill_gaps(band: NDArray, missing: NDArray, bright: NDArray, block: int) -> None:
    """Fill the gaps of a band in noise units: with 0 in the sky, and smoothly inside bright sources.

    ``bright`` marks the blocks that hold both a source and missing pixels.
    """
    band[missing] = 0
    groups, _ = ndimage.label(dilate(bright))
    for box in ndimage.find_objects(groups):
        window = tuple(slice(part.start * block, part.stop * block) for part in box)
        gaps = missing[window]
        light = smooth_across_gaps(np.ascontiguousarray(band[window]), (~gaps).astype(np.float32), 1.0)
        band[window][gaps] = np.maximum(light[gaps] - BRIGHT, band[window][gaps])
