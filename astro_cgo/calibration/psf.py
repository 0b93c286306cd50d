"""The width of the PSF in each band, from the most compact bright sources."""

import math
import statistics
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from .._kernels import stars
from ..image.filters import dilate
from .parameters import DEFAULTS, CalibrationParameters

# The columns of the fits that `measure_fwhm` returns, and the values of the last
X, Y, SIGMA, ELLIPTICITY, SNR, KIND = range(6)
OTHER, COMPACT, STAR = range(3)


def bright_blocks(block_snr: NDArray, parameters: CalibrationParameters) -> NDArray:
    """Return the (row, column) of blocks at the peaks of bright sources, spread evenly over the image."""
    is_peak = (block_snr > parameters.star_min_block_snr) & (block_snr >= dilate(block_snr))
    peaks = np.array(is_peak.nonzero()).T
    wanted = max(parameters.max_fitted_sources, block_snr.size // parameters.blocks_per_fitted_source)
    return np.ascontiguousarray(peaks[:: len(peaks) // wanted + 1])


def measure_fwhm(
    snr: NDArray, blocks: NDArray, bad: NDArray | None, parameters: CalibrationParameters
) -> tuple[float, NDArray]:
    """Return the FWHM of a band in noise units, or NaN, and the fit of the brightest source in each of some blocks."""
    fits = np.zeros((len(blocks), KIND + 1))
    fwhm = stars.measure_stars(snr, blocks, None if bad is None else bad.view(np.uint8), parameters, fits)
    return fwhm, fits


def complete(fwhm: Iterable[float], parameters: CalibrationParameters = DEFAULTS) -> list[float]:
    """Give each band that could not be measured the median of the others."""
    widths = list(map(float, fwhm))
    measured = [width for width in widths if math.isfinite(width)]
    typical = statistics.median(measured) if measured else parameters.default_fwhm
    return [width if math.isfinite(width) else typical for width in widths]
