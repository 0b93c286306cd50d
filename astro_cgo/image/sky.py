"""The sky of each band, and which blocks are empty of sources."""

import numpy as np
from numpy.typing import NDArray

from .blocks import BLOCK, Blocks, fit_plane, fit_surface
from .filters import dilate, running_median, smooth, white_noise_gain
from .robust import level_and_scatter, quantile, thin

STIFF, SUPPLE = 2.5, 1.5  # the scales, in cells, of the first sky and of the final one
LEAST_SKY = 0.15  # the share of the blocks that is taken for sky, however full the image
# A block is not empty if it, a neighbour, or the blurred blocks around it pass these S/N.
OWN_SNR, NEIGHBOUR_SNR, WIDE_SNR = 2.8, 5.0, 4.0
WIDE_SIGMA = 1.5  # in blocks


def first_sky(blocks: Blocks, noise: float) -> tuple[NDArray, NDArray]:
    """Return a sky that knows nothing of the sources, and the curvature that later fits should keep.

    It is a plane, pulled down onto the fainter blocks, so that a galaxy that fills the frame stays
    above it. A sky that is plainly a bowl or a dome is taken as one. Where the plane leaves swells far
    above the noise, the sky follows them, unless the highest has a bright core and so is a galaxy.
    """
    covered = blocks.coverage > 0
    plane = fit_plane(blocks.mean, blocks.coverage)
    for share in (0.7, 0.5):
        excess = blocks.mean - plane
        plane = fit_plane(blocks.mean, blocks.coverage * (excess <= quantile(thin(excess[covered]), share)))
    if (bowl := _fit_bowl(blocks, plane, noise)) is not None:
        return _relax(blocks, bowl, 3, 0.0), bowl
    stiff = _relax(blocks, plane, 3, 0.0)
    lower, middle, upper = np.sort(thin((blocks.mean - stiff)[covered])).take(
        (np.array([0.16, 0.5, 0.75]) * len(thin(stiff[covered]))).astype(int)
    )
    if max(middle - lower, (upper - middle) / 3) > 1.5 * noise / BLOCK:
        supple = _relax(blocks, stiff, 8, 2.5)
        swell = (supple - stiff) * covered
        core = dilate(dilate(running_median((blocks.mean - supple) * covered)))
        if swell.max() > 0.4 * noise and core[swell > 0.8 * swell.max()].max() < 0.5 * swell.max():
            return supple, supple
    return stiff, np.zeros_like(stiff)


def _fit_bowl(blocks: Blocks, plane: NDArray, noise: float) -> NDArray | None:
    """Return a quadratic surface if it brings the fainter blocks down to their noise, and the plane does not."""

    def spread(excess: NDArray) -> float:
        return quantile(excess, 0.5) - quantile(excess, 0.05)

    index = thin(np.flatnonzero(blocks.coverage > 0.5), 1021)
    excess = blocks.mean.take(index) - plane.take(index)
    if len(index) < 200 or (before := spread(excess)) < 2 * noise / BLOCK:
        return None
    y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in plane.shape)
    terms = np.polynomial.polynomial.polyvander2d(y[index // len(x)], x[index % len(x)], (2, 2))
    left = excess
    for share in (0.95, 0.8, 0.7):
        low = left <= quantile(left, share)
        fit = np.linalg.lstsq(terms[low], excess[low])[0]
        left = excess - terms @ fit
    if spread(left) > min(0.75 * before, 5 * noise / BLOCK):
        return None
    return plane + np.polynomial.polynomial.polygrid2d(y, x, fit.reshape(3, 3)).astype(np.float32)


def _relax(blocks: Blocks, sky: NDArray, steps: int, lift: float) -> NDArray:
    """Bend a sky towards the blocks; those above it pull by at most ``lift`` times the scatter."""
    covered = blocks.coverage > 0
    for _ in range(steps):
        excess = blocks.mean - sky
        ordered = np.sort(thin(excess[covered]))
        lowest, low, high = ordered[(np.array([0.02, 0.16, 0.6]) * len(ordered)).astype(int)]
        sky = sky + fit_surface(excess.clip(lowest, high + lift * (high - low)), blocks.coverage, STIFF)
    return sky


def fit_sky(blocks: Blocks, empty: NDArray, curvature: NDArray) -> NDArray:
    """Fit the sky to the empty blocks, or to all of them if the band has no data there."""
    weights = blocks.coverage * empty
    weights = weights if weights.any() else blocks.coverage
    base = curvature + fit_plane(blocks.mean - curvature, weights)
    return base + fit_surface(blocks.mean - base, weights, SUPPLE)


def find_empty(
    blocks: list[Blocks], skies: list[NDArray], noises: list[NDArray], empty: NDArray
) -> tuple[NDArray, NDArray]:
    """Improve a guess at which blocks hold no source in any band; also return each block's S/N."""
    total, strongest, count = np.zeros((3, *empty.shape), np.float32)
    for band, sky, noise in zip(blocks, skies, noises, strict=True):
        snr = _standardise((band.mean - sky) * np.sqrt(band.coverage) / noise, band.coverage > 0, empty, 0.5 / BLOCK)
        total += snr
        count += band.coverage > 0
        np.maximum(strongest, snr, out=strongest)
    covered = count > 0
    total = _standardise(total / np.sqrt(np.maximum(count, 1)), covered, empty, 1.0)
    snr = np.maximum(total, strongest - 1)
    wide = smooth(total.clip(-3, 5), WIDE_SIGMA) / np.maximum(smooth(covered.astype(np.float32), WIDE_SIGMA), 0.5)
    busy = np.maximum(snr / OWN_SNR, dilate(snr) / NEIGHBOUR_SNR)
    np.maximum(busy, dilate(wide) / (WIDE_SNR * white_noise_gain(WIDE_SIGMA)), out=busy)
    return covered & (busy <= max(1, quantile(busy[covered], LEAST_SKY))), snr


def _standardise(values: NDArray, covered: NDArray, empty: NDArray, least: float) -> NDArray:
    level, scatter = level_and_scatter(thin(values[covered & empty]))
    return (values - level) * (covered / np.float32(max(scatter, least)))
