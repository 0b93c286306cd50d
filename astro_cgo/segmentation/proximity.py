"""Keep the best of several candidates at one place."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import masks


def suppress_circles(centres: NDArray, radii: NDArray, scores: NDArray, least: float) -> NDArray:
    """Return the rows that no better, kept one lies near: within the lesser of their radii, or within ``least``."""
    by_x, kept = np.argsort(centres[:, 0], kind="stable"), np.ones(len(centres), np.uint8)
    circles = np.column_stack([centres, radii]).astype(float)[by_x]
    masks.suppress(np.ascontiguousarray(circles), np.argsort(-scores[by_x], kind="stable"), least, kept)
    return np.sort(by_x[kept > 0])
