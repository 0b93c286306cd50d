"""Keep the best of several candidates at one place."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import masks


def suppress_circles(centres: NDArray, radii: NDArray, scores: NDArray, min_radius: float) -> NDArray:
    """Return the rows that no better, kept one lies near: within the lesser of their radii, or ``min_radius``."""
    by_x = np.argsort(centres[:, 0], kind="stable")
    circles = np.ascontiguousarray(np.column_stack([centres, radii])[by_x], float)
    best_first = np.argsort(-scores[by_x], kind="stable")
    kept = np.ones(len(centres), np.uint8)
    masks.suppress(circles, best_first, min_radius, kept)
    return np.sort(by_x[kept > 0])
