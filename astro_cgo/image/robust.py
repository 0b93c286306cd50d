"""The level and scatter of noise that has sources in it, which only ever add light."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import robust


def thin(values: NDArray, most: int = 4096) -> NDArray:
    """Return at most ``most`` evenly spaced entries of a flat array."""
    return values[:: len(values) // most + 1]


def quantile(values: NDArray, share: float) -> float:
    """Return the value with that share of the others below it."""
    return robust.select_in_place(np.array(values, float).reshape(-1), share)


def level_and_scatter(values: NDArray) -> tuple[float, float]:
    """Return the mean and standard deviation of the Gaussian at the faint end of some float32 values."""
    return robust.level_and_scatter(np.ascontiguousarray(values).reshape(-1))
