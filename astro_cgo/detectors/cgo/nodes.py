"""The significant nodes of the max-trees, linked into one graph and cleared of duplicates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._threads import Threads
from ...filtering.channels import Channels
from ...filtering.sharp import Sharpness, sharpen
from ...hierarchy.branches import find_branches, locate
from ...hierarchy.graph import closest_ancestors, find_duplicates
from ...image.filters import FWHM_PER_SIGMA
from ...image.pixels import nearest_pixels
from ...scene.candidates import Nodes

FLOOR = 1.5  # lower pixels belong to the root
PROMINENCE, SHARP_PROMINENCE = 2.2, 1.85  # how far a significant peak stands above its saddle
SHARP_DISCOUNT = 0.85  # the sharp channel only divides what is significant already, at this much less
BLEND_DISCOUNT = 0.7  # the same for the light that is left of a node, once heavier ones are taken out
SAME_PLACE = 0.8  # in PSF widths: nodes closer than this are one object
PRECISE = 10.0  # above this S/N the sharp channel has the better centre
# A node must add this share to the light under it: little if it has a peak of its own, else more.
PEAK_CONTRAST, SLOPE_CONTRAST = 0.1, 0.675


@dataclass(frozen=True)
class Relief:
    """The pruned max-tree of the matched channel, for asking what a place lies on.

    ``basins`` is kept for every other row and column. ``branch`` maps each (x, y) to 1 + its branch, or 0.
    The other arrays are indexed by that value:
    the flat index of the ``peak``, its ``height`` over its saddle as a ratio, and the value for the
    ``neighbour`` across the saddle.
    """

    basins: NDArray
    holder: NDArray
    peak: NDArray
    height: NDArray
    neighbour: NDArray

    def branch(self, x: NDArray, y: NDArray) -> NDArray:
        rows, columns = (
            np.minimum(np.rint(a / 2).astype(int), n - 1) for a, n in zip((y, x), self.basins.shape, strict=True)
        )
        return self.holder[self.basins[rows, columns]]


def compact_nodes(channels: Channels, threads: Threads) -> tuple[Nodes, Relief, Sharpness]:
    """Return the objects of the graph of the matched and sharp trees, from the root to the leaves."""
    matched, level, width = channels.matched, channels.snr_threshold, channels.matched.shape[1]
    image, sharpness = sharpen(channels, threads)
    sharp = find_branches(image, max(level - SHARP_DISCOUNT - SHARP_PROMINENCE, FLOOR), threads)
    kept = (sharp.height > level - SHARP_DISCOUNT) & (sharp.prominence > SHARP_PROMINENCE)
    kept &= matched.take(sharp.peaks) > level
    sharp_peaks, sharp_height = sharp.peaks[kept], sharp.height[kept]
    sharp_centres = locate(image, sharp_peaks)
    del image, sharp
    tree = find_branches(matched, min(FLOOR, level), threads)
    significant = (tree.height > level) & ((tree.prominence > PROMINENCE) | (tree.neighbour < 0))
    holder, light, saddle, neighbour = tree.main_branches(matched, FLOOR, significant)

    # A branch hangs from the one across its saddle, and a sharp node from the branch that holds its centre.
    count = len(significant)
    parent = np.concatenate([tree.neighbour, tree.basins.take(sharp_peaks) - 1])
    edges = np.column_stack([np.arange(len(parent)), parent])[parent >= 0]
    objects = np.concatenate([significant, np.ones(len(sharp_peaks), bool)])
    centres = np.zeros((len(objects), 2))
    centres[:count][significant] = locate(matched, tree.peaks[significant])
    centres[count:] = sharp_centres
    ancestry, radius = closest_ancestors(edges, objects), SAME_PLACE * FWHM_PER_SIGMA * channels.psf_sigma

    node, ancestor = find_duplicates(ancestry[ancestry[:, 0] >= count], centres, radius).T
    strength = sharp_height[node - count]
    weakest_first = np.argsort(strength, kind="stable")[np.count_nonzero(strength <= PRECISE) :]
    best = np.full(count, -1)
    np.maximum.at(best, ancestor[weakest_first], np.arange(len(weakest_first)))
    centres[:count][best >= 0] = centres[node[weakest_first[best[best >= 0]]]]
    objects[find_duplicates(ancestry, centres, radius)[:, 0]] = False

    height = matched.take(nearest_pixels(centres[count:], width))
    order = np.flatnonzero(objects)
    order = order[np.argsort(np.concatenate([-light, 1 / height])[order], kind="stable")]
    contrast = np.where(order < count, PEAK_CONTRAST, SLOPE_CONTRAST)
    nodes = Nodes(
        centres[order], channels.filtered_psf_sigma, level - BLEND_DISCOUNT, contrast, np.append(saddle, height)[order]
    )
    relief = Relief(
        tree.basins[::2, ::2].copy(),
        np.concatenate([[0], (holder + 1) * significant[holder]]),
        np.concatenate([[0], tree.peaks]),
        np.concatenate([[1], tree.height / saddle]),
        np.concatenate([[0], neighbour + 1]),
    )
    return nodes, relief, sharpness
