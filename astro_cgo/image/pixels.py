"""From positions to the flat indices of pixels."""

import numpy as np
from numpy.typing import NDArray


def nearest_pixels(centres: NDArray, width: int) -> NDArray:
    """Return the flat index of the pixel that holds each (x, y)."""
    x, y = (centres.T + 0.5).astype(np.intp)
    return y * width + x
