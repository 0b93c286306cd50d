"""The sharp channel: the matched one less a blurred copy, in which a source on a neighbour's slope makes a peak."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from ..image.filters import smooth, smooth_at
from ..image.robust import level_and_scatter
from .channels import Channels


@dataclass(frozen=True)
class SharpChannel:
    """Gives the channel's S/N at any pixels, so that its image need not be kept."""

    matched: NDArray
    blur_sigma: float
    inverse_noise: float

    def at(self, pixels: NDArray) -> NDArray:
        """Return the S/N at some flat indices."""
        return (self.matched.take(pixels) - smooth_at(self.matched, self.blur_sigma, pixels)) * self.inverse_noise


def sharpen(channels: Channels, threads: Threads) -> tuple[NDArray, SharpChannel]:
    """Return the sharp channel in units of its measured noise, as an image and as a function."""
    matched = channels.matched
    parameters = channels.parameters
    blur_sigma = max(parameters.sharp_blur * channels.psf_sigma, parameters.min_sharp_sigma)
    image = smooth(matched, blur_sigma, threads)
    _, noise = level_and_scatter(matched.take(channels.sample) - image.take(channels.sample))
    inverse_noise = 1 / max(noise, parameters.min_sharp_noise)

    def subtract(y0: int, y1: int) -> None:
        np.subtract(matched[y0:y1], image[y0:y1], out=image[y0:y1])
        image[y0:y1] *= inverse_noise

    threads.strips(subtract, image.shape)
    return image, SharpChannel(matched, blur_sigma, inverse_noise)
