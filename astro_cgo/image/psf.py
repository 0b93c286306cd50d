"""The width of the PSF in each band, from the most compact bright sources."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import statistics
from .filters import FWHM_PER_SIGMA, dilate
from .robust import quantile

DEFAULT_FWHM = 3.0  # where no source is bright enough to measure
DOUBTFUL_FWHM = 5.0  # the most that is believed of one or two sources, which may be galaxies
NARROWEST, WIDEST = 0.5, 7.0  # sigmas, in pixels; anything narrower is a hot pixel or a cosmic ray
MOST_SOURCES, BLOCKS_A_SOURCE = 400, 128  # at most this many are measured, or in a large image one in so many blocks
WINGS = 1.06  # how much wider than a real PSF's core the Gaussian that fits it is


def bright_blocks(snr: NDArray) -> NDArray:
    """Return the (row, column) of blocks at the peaks of bright sources, spread evenly over the image."""
    peaks = np.argwhere((snr > 5) & (snr >= dilate(snr)))
    return np.ascontiguousarray(peaks[:: len(peaks) // max(MOST_SOURCES, snr.size // BLOCKS_A_SOURCE) + 1])


def measure_fwhm(band: NDArray, blocks: NDArray, unknown: NDArray | None) -> tuple[float, NDArray, NDArray]:
    """Measure a band in noise units, passing over sources whose centres are ``unknown``.

    Return the PSF's FWHM (NaN if there is no bright source), the x, y and S/N of the stars, and the x
    and y of all compact sources.
    """
    fits = np.zeros((len(blocks), 5))
    statistics.measure_widths(band, blocks, WIDEST, fits)
    x, y = np.rint(fits[:, :2].T * (fits[:, 4] > 0)).astype(int)
    fits = fits if unknown is None else fits[~unknown[y.clip(0, len(band) - 1), x.clip(0, band.shape[1] - 1)]]
    _, _, sigma, ellipticity, snr = fits.T
    usable = (snr > 12) & (sigma > NARROWEST) & (ellipticity < 0.2)
    widths = sigma[usable] * FWHM_PER_SIGMA / WINGS
    stars, peaks = fits[usable][:, [0, 1, 4]], fits[(snr > 5) & (sigma > NARROWEST), :2]
    if len(widths) == 0:
        return np.nan, stars, peaks
    if len(widths) < 3:
        return min(float(widths.min()), DOUBTFUL_FWHM), stars[:0], peaks
    bounds = widths * (1 + 2 / snr[usable])  # so that noise does not choose the narrowest
    narrow = widths <= 1.1 * quantile(bounds, max(0.04, 1.01 / len(bounds)))
    return quantile(widths[narrow], 0.5), stars[narrow], peaks


def complete(fwhm: list[float]) -> NDArray:
    """Give each band that could not be measured the median of the others."""
    widths = np.array(fwhm)
    known = np.isfinite(widths)
    return np.where(known, widths, np.median(widths[known]) if known.any() else DEFAULT_FWHM)
