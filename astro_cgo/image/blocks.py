"""A band reduced to blocks of 8 x 8 pixels, on which the sky and the noise are estimated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._kernels import statistics
from .filters import expand, shrink, smooth_across_gaps

BLOCK = statistics.BLOCK
CELL = 4  # blocks to a side of the cells on which smooth surfaces are fitted


@dataclass(frozen=True)
class Blocks:
    """Each block's mean, the variance of its mixed differences (NaN if unknown) and its share of good pixels."""

    mean: NDArray
    variance: NDArray
    coverage: NDArray

    @classmethod
    def measure(cls, band: NDArray) -> "Blocks":
        """Measure a float32 band that has NaN where data are missing."""
        sums = np.empty((4, -(-band.shape[0] // BLOCK), -(-band.shape[1] // BLOCK)), np.float32)
        statistics.block_statistics(band, sums, 0, len(band))
        total, count, squares, differences = sums
        variance = squares / np.maximum(differences, 1)
        variance[differences <= differences.max() / 8] = np.nan
        return cls(total / np.maximum(count, 1), variance, count / BLOCK**2)


def fit_surface(values: NDArray, weights: NDArray, sigma: float) -> NDArray:
    """Fit a smooth surface, of scale ``sigma`` cells, to weighted blocks."""
    cells = smooth_across_gaps(shrink(values * weights, CELL), shrink(weights, CELL), sigma)
    return expand(cells, CELL, values.shape)


def fit_plane(values: NDArray, weights: NDArray) -> NDArray:
    """Fit a plane to weighted blocks by least squares."""
    plane = np.empty_like(values)
    statistics.fit_plane(values, weights, plane)
    return plane
