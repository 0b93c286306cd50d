"""A band reduced to blocks of 8 x 8 pixels, on which the sky and the noise are estimated.

A band's grids are the planes of one array: each block's mean, the variance of its mixed differences (NaN
if unknown), its share of good pixels, the sky, the part of that which later fits keep, and the noise.
"""

import numpy as np
from numpy.typing import NDArray

from .._kernels import pixels

BLOCK = pixels.BLOCK
MEAN, VARIANCE, COVERAGE, SKY, CURVATURE, NOISE = range(6)


def empty_grids(bands: int, shape: tuple[int, ...]) -> NDArray:
    return np.zeros((bands, 6, -(-shape[0] // BLOCK), -(-shape[1] // BLOCK)), np.float32)
