"""Nodes that show only once the others are taken out: close companions and diffuse light."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._kernels import channels as kernels
from ..._threads import Threads
from ...filtering.channels import WIDTH, Channels
from ...filtering.sharp import Sharpness
from ...filtering.significance import WIDE_SHARE, gaussian_level
from ...hierarchy.branches import find_branches, find_peaks, locate
from ...image.filters import FWHM_PER_SIGMA, shrink, smooth, smooth_at
from ...image.pixels import nearest_pixels
from ...scene.candidates import Nodes
from ...scene.fitting import Scene

HIDDEN_CONTRAST = 0.9  # a node with no peak in any tree must nearly outshine the light under it...
HIDDEN_SHARPNESS = 2.4  # ...and be this significant in the sharp channel
# One under profiles of an S/N above WINGS needs less of both if it stands CLEAR_RISE above a RING, in sigmas of a
# star, and lies CLEAR_APART FWHMs from any source, and its host's half-light radius is under CLEAR_HOST sigmas.
WINGS, CLEAR_RISE, CLEAR_APART, CLEAR_HOST = 2.0, 2.7, 1.25, 2.5
CLEAR_DISCOUNT, CLEAR_CONTRAST = 1.0, 0.42
RING = 2 * np.column_stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)])
SCALES = (2, 4, 8)  # of the wide channels, in widths of the matched filter
TRUSTED = 2.0  # the residual counts half where the profiles add up to this S/N, and less under brighter ones
CLIP = 5.4  # so that no compact leftover makes a wide peak
WIDE_FLOOR, WIDE_PROMINENCE = 1.0, 3.4


def hidden_nodes(scene: Scene, channels: Channels, sharp: Sharpness, threads: Threads) -> Nodes:
    """Return the significant peaks of the residual, and fainter ones that stand clear in a compact source's wings."""
    peaks = find_peaks(scene.residual, channels.snr_threshold - CLEAR_DISCOUNT, threads)
    height = scene.residual.take(peaks)
    order = (-height).argsort(kind="stable")
    peaks, height = peaks[order], height[order]
    centres, total = locate(scene.residual, peaks), scene.image.take(peaks)
    clear = total - height > WINGS
    if clear.any():
        clear[clear] = _stand_clear(scene, centres[clear], height[clear], channels.psf_sigma)
    kept = (height > channels.snr_threshold) & ~clear
    kept[kept] = sharp.at(peaks[kept]) > HIDDEN_SHARPNESS
    kept |= clear
    least, contrast = channels.snr_threshold - CLEAR_DISCOUNT * clear, np.where(clear, CLEAR_CONTRAST, HIDDEN_CONTRAST)
    return Nodes(centres[kept], scene.grain, least[kept], contrast[kept], total[kept])


def _stand_clear(scene: Scene, centres: NDArray, height: NDArray, psf: float) -> NDArray:
    """Return which peaks of the residual rise above all of a ring about them, as a misfit of a profile does not."""
    ring = nearest_pixels((centres[:, None] + scene.grain * RING).reshape(-1, 2), scene.image.shape[1])
    around = scene.residual.take(ring, mode="clip").reshape(-1, len(RING))
    clear = (height - around.max(1) > CLEAR_RISE) & (height - around.mean(1) > CLEAR_RISE + 1)
    if clear.any():
        found, places = scene.profiles, centres[clear]
        fitted, host = np.flatnonzero(found.fitted), scene.owners.take(nearest_pixels(places, scene.image.shape[1])) - 1
        distance, nearest = KDTree(found.centres[fitted], balanced_tree=False).query(places)
        compact = found.radius[np.where(host < 0, fitted[nearest], host)] < CLEAR_HOST * scene.grain
        clear[clear] = compact & (distance > CLEAR_APART * FWHM_PER_SIGMA * psf)
    return clear


def wide_nodes(scene: Scene, channels: Channels, alpha: float, threads: Threads) -> tuple[Nodes, NDArray, NDArray]:
    """Return the significant nodes of the residual's wide channels, the most significant first.

    Also return their S/N, and whether each is higher than the profiles under it at its own scale.
    """
    width = WIDTH * channels.psf_sigma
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
        blur = max(sigma**2 - channels.filter_sigma**2 - cell**2 / 12, 0) ** 0.5 / cell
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
