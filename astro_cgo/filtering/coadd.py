"""The detection image that a result keeps, on which positions and shapes are measured."""

import numpy as np
from numpy.typing import NDArray

from .._kernels.pixels import DARKEST
from .._threads import Threads
from ..calibration.blocks import BLOCK
from ..calibration.image import CalibratedImage
from ..image.filters import expand


def detection_image(image: CalibratedImage, weights: NDArray, threads: Threads) -> NDArray:
    """Return a lone band less its sky, or else the bands' sum in units of its noise, with NaN where none has data.

    ``weights`` is each usable band's share, block by block.
    """
    if len(image.bands) == 1:
        return image.bands[0].data
    total = np.zeros(image.shape, np.float32)
    bands = image.usable
    inverse_noise = [(band.block_noise.max() / band.block_noise).astype(np.float32) for band in bands]

    def add_rows(y0: int, y1: int) -> None:
        rows = total[y0:y1]
        covered = np.zeros(rows.shape, bool)
        for band, inverse, weight in zip(bands, inverse_noise, weights, strict=True):
            # The noise is scaled to order 1 for the interpolation, which is in float32, and the data with it.
            snr = expand(inverse, BLOCK, rows.shape, y0)
            snr *= band.data[y0:y1] * float(1 / band.block_noise.max())
            good = True if band.missing is None else ~band.missing[y0:y1]
            weighted = np.maximum(snr, DARKEST) * expand(weight, BLOCK, rows.shape, y0)
            np.add(rows, weighted, out=rows, where=good)
            covered |= good
        rows[~covered] = np.nan

    threads.strips(add_rows, total.shape)
    return total
