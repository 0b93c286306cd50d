"""The width of the PSF in each band, from the most compact bright sources."""

import math
import statistics
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from .._kernels import stars
from ..image.filters import dilate

DEFAULT_FWHM = 3.0  # where no source is bright enough to measure
MOST_SOURCES, BLOCKS_A_SOURCE = 400, 128  # at most this many are measured, or in a large image one in so many blocks


def bright_blocks(snr: NDArray) -> NDArray:
    """Return the (row, column) of blocks at the peaks of bright sources, spread evenly over the image."""
    peaks = np.array(((snr > 5) & (snr >= dilate(snr))).nonzero()).T
    return np.ascontiguousarray(peaks[:: len(peaks) // max(MOST_SOURCES, snr.size // BLOCKS_A_SOURCE) + 1])


def measure_fwhm(band: NDArray, blocks: NDArray, unknown: NDArray | None) -> tuple[float, NDArray]:
    """Return the FWHM of a band in noise units, or NaN, and the fits of `stars.measure_stars` that give it."""
    fits = np.zeros((len(blocks), 6))
    return stars.measure_stars(band, blocks, None if unknown is None else unknown.view(np.uint8), fits), fits


def complete(fwhm: Iterable[float]) -> list[float]:
    """Give each band that could not be measured the median of the others."""
    widths = list(map(float, fwhm))
    usual = statistics.median([width for width in widths if math.isfinite(width)] or [DEFAULT_FWHM])
    return [width if math.isfinite(width) else usual for width in widths]
