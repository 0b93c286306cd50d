"""The level and scatter of noise that has sources in it, which only ever add light."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import statistics


def thin(values: NDArray, most: int = 4096) -> NDArray:
    """Return at most ``most`` evenly spaced entries of a flat array."""
    return values[:: len(values) // most + 1]


def quantile(values: NDArray, share: float) -> float:
    """Return the value with that share of the others below it."""
    index = min(int(share * values.size), values.size - 1)
    return float(np.partition(values, index, axis=None)[index])


def level_and_scatter(values: NDArray) -> tuple[float, float]:
    """Return the mean and standard deviation of the Gaussian at the faint end of some float32 values."""
    return statistics.clipped_moments(np.sort(values, axis=None)) if values.size > 3 else (0.0, 0.0)
