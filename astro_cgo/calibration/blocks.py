"""A band reduced to blocks of 8 x 8 pixels, on which the sky and the noise are estimated.

A band's grids are the planes of one array, each with a value for every block.
"""

import numpy as np
from numpy.typing import NDArray

from .._kernels import pixels

BLOCK = pixels.BLOCK  # pixels along a side

# The planes, in the kernels' order
MEAN = 0
VARIANCE = 1  # from differences between nearby pixels; NaN if there are too few
COVERAGE = 2  # the fraction of the pixels that have data
SKY = 3
CURVATURE = 4  # the part of the first sky that later fits keep
NOISE = 5
PLANES = 6


def empty_grids(bands: int, shape: tuple[int, ...]) -> NDArray:
    """Return zeros of shape (band, plane, row, column), with part blocks at the image's far edges."""
    rows, columns = (-(-size // BLOCK) for size in shape)
    return np.zeros((bands, PLANES, rows, columns), np.float32)
