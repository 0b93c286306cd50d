"""The significant nodes of the matched and sharp max-trees, linked into one graph and cleared of duplicates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._threads import Threads
from ...filtering.channels import Channels
from ...filtering.sharp import SharpChannel, sharpen
from ...hierarchy.branches import Branches, MainBranches, find_branches
from ...hierarchy.graph import CHILD, closest_ancestors, find_duplicates
from ...image.filters import FWHM_PER_SIGMA
from ...image.pixels import nearest_pixels
from ...scene.candidates import Candidates, peak_positions
from .parameters import NodeParameters


@dataclass(frozen=True)
class BranchMap:
    """The pruned max-tree of the matched channel, for asking which branch a place lies on.

    Branches are labelled from 1 here, and every array but ``basins`` has an entry for 0, which is none.

    Attributes
    ----------
    basins : ndarray
        The unpruned branch of each pixel, for every other row and column, which saves memory.
    pruned : ndarray
        For each unpruned branch, the significant one that it was given to.
    peak : ndarray
        The flat index of each branch's peak.
    peak_ratio : ndarray
        The height of that peak over that of its saddle.
    neighbour : ndarray
        The branch across the saddle.
    """

    basins: NDArray
    pruned: NDArray
    peak: NDArray
    peak_ratio: NDArray
    neighbour: NDArray

    @classmethod
    def from_tree(cls, tree: Branches, main: MainBranches, significant: NDArray) -> "BranchMap":
        return cls(
            basins=tree.basins[::2, ::2].copy(),
            pruned=np.concatenate([[0], (main.merged_into + 1) * significant[main.merged_into]]),
            peak=np.concatenate([[0], tree.peaks]),
            peak_ratio=np.concatenate([[1], tree.height / main.saddle]),
            neighbour=np.concatenate([[0], main.neighbour + 1]),
        )

    def branch_at(self, x: NDArray, y: NDArray) -> NDArray:
        """Return the significant branch at each place, or 0."""
        height, width = self.basins.shape
        rows = np.minimum(np.rint(y / 2).astype(int), height - 1)
        columns = np.minimum(np.rint(x / 2).astype(int), width - 1)
        return self.pruned[self.basins[rows, columns]]


class _SharpPeaks(NamedTuple):
    """The significant peaks of the sharp channel: their flat indices, their S/N there, and their (x, y)."""

    pixels: NDArray
    snr: NDArray
    centres: NDArray


def duplicate_radius(channels: Channels, parameters: NodeParameters) -> float:
    """Return the distance, in pixels, within which two nodes' centres are those of one object."""
    return parameters.duplicate_radius * FWHM_PER_SIGMA * channels.psf_sigma


def tree_candidates(
    channels: Channels, parameters: NodeParameters, threads: Threads
) -> tuple[Candidates, BranchMap, SharpChannel]:
    """Return the objects of the graph of the matched and sharp trees, with what later steps ask of those two.

    The matched tree's objects come first, in falling order of flux, so that a galaxy is fitted before
    what lies on it. Then come those that only the sharp tree has, from the brightest place down.
    """
    matched = channels.matched
    threshold = channels.snr_threshold
    sharp_peaks, sharp = _find_sharp_peaks(channels, parameters, threads)
    tree = find_branches(matched, min(parameters.floor, threshold), threads)
    stands_out = (tree.prominence > parameters.min_prominence) | (tree.neighbour < 0)
    significant = (tree.height > threshold) & stands_out
    main = tree.main_branches(matched, parameters.floor, significant)

    # The graph's nodes are the matched tree's branches, followed by the sharp peaks.
    n_branches = len(significant)
    centres = np.zeros((n_branches + len(sharp_peaks.pixels), 2))
    centres[:n_branches][significant] = peak_positions(matched, tree.peaks[significant])
    centres[n_branches:] = sharp_peaks.centres
    is_object = np.concatenate([significant, np.ones(len(sharp_peaks.pixels), bool)])
    ancestry = closest_ancestors(_link(tree, sharp_peaks), is_object)

    radius = duplicate_radius(channels, parameters)
    _adopt_sharp_centres(centres, ancestry, sharp_peaks.snr, radius, parameters.sharp_centre_snr)
    is_object[find_duplicates(ancestry, centres, radius)[:, CHILD]] = False

    # A sharp peak has no saddle in the matched channel: all the light at its centre may be a neighbour's.
    light_at_sharp_peaks = matched.take(nearest_pixels(sharp_peaks.centres, matched.shape[1]))
    saddle = np.append(main.saddle, light_at_sharp_peaks)
    rank = np.concatenate([-main.flux, 1 / light_at_sharp_peaks])  # negative for branches, positive for sharp peaks
    objects = np.flatnonzero(is_object)
    objects = objects[np.argsort(rank[objects], kind="stable")]
    candidates = Candidates(
        centres=centres[objects],
        scale=channels.filtered_psf_sigma,
        min_peak_snr=threshold - parameters.blend_threshold_offset,
        min_contrast=np.where(objects < n_branches, parameters.peak_contrast, parameters.slope_contrast),
        saddle=saddle[objects],
    )
    return candidates, BranchMap.from_tree(tree, main, significant), sharp


def _find_sharp_peaks(
    channels: Channels, parameters: NodeParameters, threads: Threads
) -> tuple[_SharpPeaks, SharpChannel]:
    """Return the sharp tree's significant peaks that lie on significant light, and the channel as a function."""
    image, sharp = sharpen(channels, threads)
    threshold = channels.snr_threshold - parameters.sharp_threshold_offset
    # No saddle below this floor can make a peak above the threshold fail the test of prominence.
    floor = max(threshold - parameters.sharp_min_prominence, parameters.floor)
    tree = find_branches(image, floor, threads)
    significant = (tree.height > threshold) & (tree.prominence > parameters.sharp_min_prominence)
    significant &= channels.matched.take(tree.peaks) > channels.snr_threshold
    pixels = tree.peaks[significant]
    return _SharpPeaks(pixels, tree.height[significant], peak_positions(image, pixels)), sharp


def _link(tree: Branches, sharp_peaks: _SharpPeaks) -> NDArray:
    """Return the graph's edges: a branch hangs from the one across its saddle, a sharp peak from the one it is on."""
    parent = np.concatenate([tree.neighbour, tree.basins.take(sharp_peaks.pixels) - 1])
    return np.column_stack([np.arange(len(parent)), parent])[parent >= 0]


def _adopt_sharp_centres(
    centres: NDArray, ancestry: NDArray, sharp_snr: NDArray, radius: float, min_snr: float
) -> None:
    """Move each branch's centre, in place, to that of its strongest sharp duplicate above ``min_snr``.

    A neighbour's slope shifts a peak of the matched channel more than one of the sharp channel.
    """
    n_branches = len(centres) - len(sharp_snr)
    of_sharp_peaks = ancestry[ancestry[:, CHILD] >= n_branches]
    node, branch = find_duplicates(of_sharp_peaks, centres, radius).T
    snr = sharp_snr[node - n_branches]
    n_too_weak = np.count_nonzero(snr <= min_snr)
    weakest_first = np.argsort(snr, kind="stable")[n_too_weak:]

    # The highest place in that order marks each branch's strongest duplicate.
    strongest = np.full(n_branches, -1)
    np.maximum.at(strongest, branch[weakest_first], np.arange(len(weakest_first)))
    moved = np.flatnonzero(strongest >= 0)
    centres[moved] = centres[node[weakest_first[strongest[moved]]]]
