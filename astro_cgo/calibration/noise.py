"""The noise of a band: its pattern across the image, and its level, correlation and skew."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import noise
from .._kernels import pixels as kernels
from ..image.filters import fit_surface
from ..image.robust import quantile, thin
from .blocks import COVERAGE, MEAN, NOISE, SKY, VARIANCE
from .loading import Scaling

CORRELATED = 0.06  # a lower correlation of neighbours may be chance, or faint sources
SHOT_LIGHT = 1.5  # in sigmas: fainter light adds next to nothing to a given error
SAMPLES, SAMPLE_STEP = 16384, 64  # the noise is measured on this many pixels of empty sky, or one in so many
DISAGREE = 2.0  # a given error is rescaled if it is off by this factor


class SkySample(NamedTuple):
    """The flat indices of some pixels of empty sky, and of their blocks."""

    pixels: NDArray
    blocks: NDArray

    @classmethod
    def spread(cls, empty: NDArray, shape: tuple[int, ...]) -> "SkySample":
        size = shape[0] * shape[1]
        indices = np.empty((2, max(SAMPLES, size // SAMPLE_STEP)), np.intp)
        count = noise.sample_sky(empty, shape[0], shape[1], indices)
        return cls(indices[0, :count], indices[1, :count])

    def outside(self, missing: NDArray | None) -> "SkySample":
        if missing is None:
            return self
        good = ~missing.take(self.pixels)
        return SkySample(self.pixels[good], self.blocks[good])


class NoiseStats(NamedTuple):
    """The pixels' standard deviation, the correlation of neighbours, and the skewness of photon counts."""

    scatter: float
    correlation: float
    skewness: float

    @property
    def correlated_noise_factor(self) -> float:
        """How much the correlation raises the noise of a sum over many pixels, if it has a Gaussian shape."""
        correlation = min(self.correlation, 0.998)
        return float((correlation ** np.arange(-60, 61) ** 2).sum()) if correlation > CORRELATED else 1.0


def measure_noise(band: Scaling, pixels: NDArray, grids: NDArray, empty: NDArray, sample: SkySample) -> NoiseStats:
    """Put the pattern of the noise in the grids, and return the texture of the sky's pixels in units of it."""
    faint, least = np.empty_like(empty), 0.9
    noise.find_faint(grids, empty, faint)
    if band.error is None:
        noise.noise_pattern(grids, faint, band.least_noise)
    else:
        grids[NOISE] = _given_pattern(band.error, grids, faint > 0, band.least_noise)
        least *= _roughness(grids) if band.noisy else 1
    return NoiseStats(*noise.measure_texture(pixels, grids, *sample, least))


def _given_pattern(error: NDArray, grids: NDArray, faint: NDArray, least: float) -> NDArray:
    """Return the noise of each block from a given error, bridging the sources, whose shot noise it may hold."""
    inverse = np.empty_like(grids)
    kernels.measure_blocks(1 / np.maximum(error, least), inverse)
    covered = inverse[COVERAGE] > 0
    logs = -np.log(np.where(covered, inverse[MEAN], 1))
    usable = covered & (faint | (grids[MEAN] - grids[SKY] < SHOT_LIGHT * np.exp(logs)))
    usable = usable if usable.any() else covered
    return np.exp(np.where(usable, logs, fit_surface(logs, usable.astype(np.float32), 1.0)))


def _roughness(grids: NDArray) -> float:
    """Return the noise from pixel to pixel in units of the pattern: no more than the true noise, sources or not."""
    ratios = thin((grids[VARIANCE] / grids[NOISE] ** 2)[np.isfinite(grids[VARIANCE])])
    return max(quantile(ratios, 0.4) ** 0.5, 1e-3) if ratios.size else 1.0


def error_scale(band: Scaling, grids: NDArray, texture: NoiseStats, relative: bool) -> float:
    """Return what a given error must be multiplied by to describe the noise."""
    if band.error is None or not band.noisy:
        return 1.0
    too_large = texture.scatter * texture.correlated_noise_factor * DISAGREE < band.error_unit
    too_small = _roughness(grids) > DISAGREE * band.error_unit
    return texture.scatter / band.error_unit if relative or too_large or too_small else 1.0
