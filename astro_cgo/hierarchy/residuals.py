"""Nodes that show only once the others are taken out: close companions and diffuse light."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._kernels import channels as kernels
from .._threads import Threads
from ..image.filters import shrink, smooth, smooth_at
from .branches import find_branches, find_peaks, locate
from .channels import WIDTH, Channels
from .nodes import Nodes
from .scene import Scene
from .sharp import Sharpness
from .significance import WIDE_SHARE, gaussian_level

HIDDEN_CONTRAST = 0.9  # a node with no peak in any tree must nearly outshine the light under it...
HIDDEN_SHARPNESS = 1.4  # ...and be this significant in the sharp channel
SCALES = (2, 4, 8)  # of the wide channels, in widths of the matched filter
TRUSTED = 2.0  # the residual counts half where the profiles add up to this S/N, and less under brighter ones
CLIP = 5.4  # so that no compact leftover makes a wide peak
WIDE_FLOOR, WIDE_PROMINENCE = 1.0, 3.4


def hidden_nodes(scene: Scene, channels: Channels, sharp: Sharpness, threads: Threads) -> Nodes:
    """Return the significant peaks of the residual."""
    peaks = find_peaks(scene.residual, channels.level, threads)
    peaks = peaks[sharp.at(peaks) > HIDDEN_SHARPNESS]
    peaks = peaks[np.argsort(-scene.residual.take(peaks), kind="stable")]
    return Nodes(locate(scene.residual, peaks), scene.grain, channels.level, HIDDEN_CONTRAST, scene.image.take(peaks))


def wide_nodes(scene: Scene, channels: Channels, alpha: float, threads: Threads) -> tuple[Nodes, NDArray, NDArray]:
    """Return the significant nodes of the residual's wide channels, the most significant first.

    Also return their S/N, and whether each is higher than the profiles under it at its own scale.
    """
    width = WIDTH * channels.psf
    factor = 2 if width < 2.6 else 4 if width < 5.2 else 8
    pyramid = [np.empty((3, *(-(-size // factor) for size in scene.image.shape)), np.float32)]
    weigh = partial(kernels.weigh_residual, scene.image, scene.residual, TRUSTED, CLIP, factor, pyramid[0])
    threads.strips(weigh, scene.image.shape)
    steps = [step for step, scale in enumerate(SCALES) if min(scene.image.shape) >= 4 * scale * width]
    for _ in steps[1:]:
        pyramid.append([shrink(plane, 2) for plane in pyramid[-1]])
    covered = channels.weights.any(0).view(np.uint8)

    def search(step: int) -> NDArray:
        sigma, cell = SCALES[step] * width, factor << step
        blur = max(sigma**2 - channels.blur**2 - cell**2 / 12, 0) ** 0.5 / cell
        light, wide = smooth(pyramid[step][0], blur), smooth(pyramid[step][1], blur)
        expected = min((2 * sigma**2 * channels.roughness) ** -0.5, 1)
        level = gaussian_level(alpha * WIDE_SHARE * 2 * sigma**2)
        if kernels.standardise_wide(light, wide, covered, cell, 0.95 * expected) <= level:
            return np.zeros((0, 6))
        tree = find_branches(wide, WIDE_FLOOR)
        kept = (tree.height > level) & ((tree.prominence > WIDE_PROMINENCE) | (tree.neighbour < 0))
        peaks = tree.peaks[kept]
        centres = np.minimum((locate(wide, peaks) + 0.5) * cell - 0.5, np.array(scene.image.shape[::-1]) - 1)
        scale = np.full(len(peaks), max(sigma, 1.01 * scene.grain))
        return np.column_stack(
            [centres, scale, tree.height[kept], light.take(peaks), smooth_at(pyramid[step][2], blur, peaks)]
        )

    found = np.concatenate([np.zeros((0, 6)), *threads.map(search, steps)])
    found = found[np.argsort(-found[:, 3], kind="stable")]
    scale, snr, light, under = found.T[2:]
    return Nodes(found[:, :2], scale, 0.4 * light, 0.0, 0.0), snr, light > under
