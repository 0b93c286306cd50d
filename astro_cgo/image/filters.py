"""Smoothing and resampling of float32 images and of coarse grids."""

import math

import numpy as np
from numpy.typing import NDArray

from .._kernels import filters, grids
from .._threads import SERIAL, Threads

FWHM_PER_SIGMA = 2.3548  # of a Gaussian: 2 sqrt(2 ln 2)

white_noise_gain = filters.white_noise_gain


def smooth(image: NDArray, sigma: float, threads: Threads = SERIAL, out: NDArray | None = None) -> NDArray:
    """Convolve with a Gaussian, taking the image to be zero outside."""
    result = np.empty(image.shape, np.float32) if out is None else out
    threads.strips(lambda y0, y1: filters.smooth(image, sigma, result, y0, y1), image.shape)
    return result


def smooth_at(image: NDArray, sigma: float, pixels: NDArray) -> NDArray:
    """Return what `smooth` gives at some flat indices."""
    out = np.empty(len(pixels), np.float32)
    filters.smooth_at(image, sigma, pixels, out)
    return out


def shrink(image: NDArray, factor: int) -> NDArray:
    """Average squares of ``factor`` pixels a side, taking the image to be zero outside."""
    out = np.empty([math.ceil(size / factor) for size in image.shape], np.float32)
    filters.shrink(image, factor, out)
    return out


def expand(grid: NDArray, factor: int, shape: tuple[int, ...], top: int = 0, *, extrapolate: bool = False) -> NDArray:
    """Interpolate a grid of cells ``factor`` pixels wide onto the rows of an image from ``top`` on."""
    out = np.empty(shape, np.float32)
    filters.expand(grid, factor, out, top, extrapolate)
    return out


def smooth_across_gaps(weighted: NDArray, weights: NDArray, sigma: float) -> NDArray:
    """Return the local weighted mean of some values, given values x weights and the weights, across any gaps."""
    out = np.empty_like(weighted)
    grids.smooth_across_gaps(weighted, weights, sigma, out)
    return out


def fit_surface(values: NDArray, weights: NDArray, sigma: float) -> NDArray:
    """Fit a smooth surface, of scale ``sigma`` cells of 4 x 4 blocks, to weighted blocks."""
    out = np.empty_like(values)
    grids.fit_surface(values, weights, sigma, out)
    return out


def dilate(grid: NDArray) -> NDArray:
    """Return the maximum over each 3 x 3 neighbourhood."""
    out = grid.astype(np.float32, order="C")
    grids.dilate(out)
    return out.astype(grid.dtype, copy=False)
