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
from .parameters import CalibrationParameters

MIN_CORRELATION = 0.06  # of neighbours: less may be chance, or faint sources; chosen by trial on simulated fields
MAX_CORRELATION = 0.998  # at which the sum over the lags below still converges
LAGS = np.arange(-60, 61)  # pixels


class SkySample(NamedTuple):
    """The flat indices of some pixels of empty sky, and of their blocks."""

    pixels: NDArray
    blocks: NDArray

    @classmethod
    def spread(cls, empty: NDArray, shape: tuple[int, ...], parameters: CalibrationParameters) -> "SkySample":
        """Choose pixels evenly from the empty blocks of an image."""
        height, width = shape
        wanted = max(parameters.noise_samples, height * width // parameters.noise_sample_step)
        indices = np.empty((2, wanted), np.intp)
        count = noise.sample_sky(empty, height, width, indices)
        return cls(indices[0, :count], indices[1, :count])

    def outside(self, missing: NDArray | None) -> "SkySample":
        """Return the part of the sample that has data."""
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
        if not self.correlation > MIN_CORRELATION:
            return 1.0
        # The variance rises by the sum of the correlation over all lags in x and y: the square of this sum.
        return float((min(self.correlation, MAX_CORRELATION) ** LAGS**2).sum())


def measure_noise(
    scaling: Scaling,
    pixels: NDArray,
    grids: NDArray,
    empty: NDArray,
    sample: SkySample,
    parameters: CalibrationParameters,
) -> NoiseStats:
    """Put the pattern of the noise in the grids, and return the statistics of the sky's pixels in units of it."""
    faint = np.empty_like(empty)
    noise.find_faint(grids, empty, faint)
    min_scatter = parameters.min_scatter
    if scaling.error is None:
        noise.noise_pattern(grids, faint, scaling.min_noise, parameters)
    else:
        grids[NOISE] = _given_pattern(scaling.error, grids, faint > 0, scaling.min_noise, parameters)
        if scaling.noisy:
            min_scatter *= _pixel_to_pixel_noise(grids, parameters)
    return NoiseStats(*noise.measure_statistics(pixels, grids, *sample, min_scatter, parameters))


def _given_pattern(
    error: NDArray, grids: NDArray, faint: NDArray, min_noise: float, parameters: CalibrationParameters
) -> NDArray:
    """Return the noise of each block from a given error, bridging the sources, whose shot noise it may hold."""
    # The harmonic mean lets no single huge error decide a block.
    inverse = np.empty_like(grids)
    kernels.measure_blocks(1 / np.maximum(error, min_noise), inverse)
    covered = inverse[COVERAGE] > 0
    log_noise = -np.log(np.where(covered, inverse[MEAN], 1))

    no_shot_noise = grids[MEAN] - grids[SKY] < parameters.shot_noise_min_light * np.exp(log_noise)
    usable = covered & (faint | no_shot_noise)
    if not usable.any():
        usable = covered
    return np.exp(np.where(usable, log_noise, fit_surface(log_noise, usable.astype(np.float32), 1.0)))


def _pixel_to_pixel_noise(grids: NDArray, parameters: CalibrationParameters) -> float:
    """Return it in units of the pattern. It is no more than the true noise, sources or not."""
    ratios = thin((grids[VARIANCE] / grids[NOISE] ** 2)[np.isfinite(grids[VARIANCE])])
    if not ratios.size:
        return 1.0
    return max(quantile(ratios, parameters.variance_quantile) ** 0.5, 1e-3)


def error_scale(
    scaling: Scaling, grids: NDArray, stats: NoiseStats, relative: bool, parameters: CalibrationParameters
) -> float:
    """Return what a given error must be multiplied by to describe the noise."""
    if scaling.error is None or not scaling.noisy:
        return 1.0
    # An error may rightly describe single pixels or sums of many, so each test takes the more lenient noise.
    tolerance = parameters.error_disagreement
    too_large = stats.scatter * stats.correlated_noise_factor * tolerance < scaling.error_unit
    too_small = _pixel_to_pixel_noise(grids, parameters) > tolerance * scaling.error_unit
    if relative or too_large or too_small:
        return stats.scatter / scaling.error_unit
    return 1.0
