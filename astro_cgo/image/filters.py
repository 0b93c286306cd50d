"""Smoothing and resampling of float32 images and of coarse grids."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .._kernels import filters
from .._threads import SERIAL, Threads

FWHM_PER_SIGMA = 2.3548


@lru_cache(maxsize=64)
def half_gaussian(sigma: float) -> NDArray:
    """Return a unit-sum Gaussian kernel from its centre outwards."""
    half = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.7) + 1) / max(sigma, 0.1)) ** 2)
    return (half / (2 * half.sum() - 1)).astype(np.float32)


def white_noise_gain(sigma: float) -> float:
    """Return the standard deviation that `smooth` leaves of white noise of unit variance."""
    half = half_gaussian(sigma)
    return float(2 * (half**2).sum() - half[0] ** 2)


def smooth(image: NDArray, sigma: float, threads: Threads = SERIAL, out: NDArray | None = None) -> NDArray:
    """Convolve with a Gaussian, taking the image to be zero outside."""
    result, half = np.empty_like(image) if out is None else out, half_gaussian(sigma)
    threads.strips(lambda y0, y1: filters.convolve(image, half, result, y0, y1), image.shape)
    return result


def smooth_at(image: NDArray, sigma: float, pixels: NDArray) -> NDArray:
    """Return what `smooth` gives at some flat indices."""
    out = np.empty(len(pixels), np.float32)
    filters.convolve_at(image, half_gaussian(sigma), pixels, out)
    return out


def shrink(image: NDArray, factor: int) -> NDArray:
    """Average squares of ``factor`` pixels a side, taking the image to be zero outside."""
    out = np.empty((-(-image.shape[0] // factor), -(-image.shape[1] // factor)), np.float32)
    filters.shrink(image, factor, out)
    return out


def expand(grid: NDArray, factor: int, shape: tuple[int, ...], top: int = 0, *, extrapolate: bool = False) -> NDArray:
    """Interpolate a grid of cells ``factor`` pixels wide onto the rows of an image from ``top`` on."""
    out = np.empty(shape, np.float32)
    filters.expand(grid, factor, out, top, extrapolate)
    return out


def smooth_across_gaps(weighted: NDArray, weights: NDArray, sigma: float, trust: float = 0.02) -> NDArray:
    """Return the local weighted mean of some values, given values x weights and the weights (0 to 1).

    Where the local weight falls to about ``trust``, the mean at twice the scale takes over, and so
    on, which carries the surface smoothly across gaps of any size.
    """
    if max(weights.shape) <= 2 * sigma + 1:
        return np.full_like(weighted, weighted.sum() / max(weights.sum(), 1e-20))
    wider = expand(smooth_across_gaps(shrink(weighted, 2), shrink(weights, 2), sigma, trust / 2), 2, weights.shape)
    return (smooth(weighted, sigma) + trust * wider) / (smooth(weights, sigma) + trust)


def median_down(grid: NDArray) -> NDArray:
    """Take the running median of 5 down each column, mirrored at the ends."""
    rows = np.abs(np.arange(-2, len(grid) + 2))
    padded = grid[np.maximum(np.minimum(rows, 2 * len(grid) - 2 - rows), 0)]
    a, b, c, d, e = (padded[start : start + len(grid)] for start in range(5))
    low, high = np.maximum(np.minimum(a, b), np.minimum(c, d)), np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.ascontiguousarray(np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), e)))


def running_median(grid: NDArray) -> NDArray:
    """Take the median of 5 along each axis in turn: it keeps steps and stripes, and drops spots."""
    return median_down(median_down(grid.T).T)


def dilate(grid: NDArray) -> NDArray:
    """Return the maximum over each 3 x 3 neighbourhood."""
    tall = grid.copy()
    np.maximum(tall[1:], grid[:-1], out=tall[1:])
    np.maximum(tall[:-1], grid[1:], out=tall[:-1])
    wide = tall.copy()
    np.maximum(wide[:, 1:], tall[:, :-1], out=wide[:, 1:])
    np.maximum(wide[:, :-1], tall[:, 1:], out=wide[:, :-1])
    return wide
