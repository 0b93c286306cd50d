"""The sharp channel: the matched one less a blurred copy, in which a source on a neighbour's slope makes a peak."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from ..image.filters import smooth, smooth_at
from ..image.robust import level_and_scatter
from .channels import Channels

BLUR = 0.7  # in PSFs


@dataclass(frozen=True)
class Sharpness:
    """Gives the channel's S/N at any pixels, so that its image need not be kept."""

    matched: NDArray
    sigma: float
    scale: float

    def at(self, pixels: NDArray) -> NDArray:
        return (self.matched.take(pixels) - smooth_at(self.matched, self.sigma, pixels)) * self.scale


def sharpen(channels: Channels, threads: Threads) -> tuple[NDArray, Sharpness]:
    """Return the sharp channel, as an image and as a function."""
    matched, sample, sigma = channels.matched, channels.sample, max(BLUR * channels.psf_sigma, 0.6)
    sharp = smooth(matched, sigma, threads)
    scale = 1 / max(level_and_scatter(matched.take(sample) - sharp.take(sample))[1], 0.03)

    def subtract(y0: int, y1: int) -> None:
        np.subtract(matched[y0:y1], sharp[y0:y1], out=sharp[y0:y1])
        sharp[y0:y1] *= scale

    threads.strips(subtract, sharp.shape)
    return sharp, Sharpness(matched, sigma, scale)
