"""What the centre map and the heads should say of an example.

The constants here were chosen by trial on simulated fields.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..detectors.networks.layout import RADII, STRIDES, anchors, encode, level_sizes
from .examples import Example, Truth

# The centre map.
LEVEL_LIMITS = (0, 4.5, 9.0, 20.0, np.inf)  # input pixels: the half-light radii that divide its levels
LEVEL_OVERLAP = 1.2  # the factor by which a level reaches past its limits; it ignores sources out to its cube
LEVEL_WEIGHTS = (1.0, 2.0, 4.0, 6.0)  # large sources are few
POSITIVE_WEIGHT = 2  # of a source's cells together, over that of one empty cell
CENTRE_CELLS = 0.75  # a cell is positive within this many cells of a source's centre
CENTRE_RADII = 0.3  # or within this many of its half-light radii
IGNORED_DISTANCE = 1.45  # times that distance: nearer cells are not negative
NEIGHBOURHOOD = np.indices((7, 7)).reshape(2, -1) - 3  # the offsets of the cells that are tried

# Matching a box to a source. It is on one within the greatest of these three distances.
MATCH_PIXELS = 1.2
MATCH_FWHMS = 0.55
MATCH_RADII = 0.5  # the source's half-light radii, up to MATCH_BOX_RADII times the box's
MATCH_BOX_RADII = 1.5
MATCH_CANDIDATES = 8  # the nearest sources that are tried
OVERSIZED = 1.1  # the log of the ratio of radii, above which a box is not on a smaller, unwanted source
UNWANTED_COST = 0.7  # so that a wanted source is preferred


class CentreTargets(NamedTuple):
    """Each cell's weight, and the positive cells with their deltas and the weights of those."""

    weights: NDArray
    cells: NDArray
    deltas: NDArray
    delta_weights: NDArray


class _Positives(NamedTuple):
    """Cells at sources' centres: each one's source, its distance from that, and its part of the source's weight."""

    cells: NDArray
    sources: NDArray
    distances: NDArray
    weights: NDArray


def centre_targets(example: Example, shape: tuple[int, ...]) -> CentreTargets:
    """Mark the cells at each source's centre, on the levels for its size; cells near those do not count."""
    truth = example.truth
    cells_per_level = np.diff(level_sizes(shape)[2])[: len(RADII)]
    weights = np.repeat(np.float32(LEVEL_WEIGHTS), cells_per_level)
    if truth.known is not None:
        weights *= example.is_known(anchors(np.arange(len(weights)), shape))

    of_levels = []
    for level in range(len(RADII)):
        positives, ignored = _mark_level(truth, level, shape)
        weights[ignored] = 0
        of_levels.append(positives)
    positives = _Positives(*(np.concatenate(column) for column in zip(*of_levels, strict=True)))

    # A cell that several sources claim goes to the nearest.
    order = np.argsort(positives.distances)
    nearest = order[np.unique(positives.cells[order], return_index=True)[1]]
    cells = positives.cells[nearest]
    weights[cells] = POSITIVE_WEIGHT * positives.weights[nearest]
    deltas = encode(anchors(cells, shape), truth.boxes[positives.sources[nearest]])
    return CentreTargets(weights, cells, deltas, positives.weights[nearest])


def _mark_level(truth: Truth, level: int, shape: tuple[int, ...]) -> tuple[_Positives, NDArray]:
    """Return a level's positive cells, and those that are too near a source to be negative."""
    heights, widths, starts = level_sizes(shape)
    stride = STRIDES[level]
    low, high = LEVEL_LIMITS[level : level + 2]
    radius = truth.boxes[:, 4]
    sources = np.flatnonzero((radius > low / LEVEL_OVERLAP**3) & (radius < high * LEVEL_OVERLAP**3))
    radius = radius[sources]

    # From here on, arrays have a row for each source, and a column for each cell of its neighbourhood.
    x, y = (truth.boxes[sources, :2].T[..., None] + 0.5) / stride - 0.5
    column = np.rint(x).astype(int) + NEIGHBOURHOOD[0]
    row = np.rint(y).astype(int) + NEIGHBOURHOOD[1]
    on_map = (column >= 0) & (column < widths[level]) & (row >= 0) & (row < heights[level])
    cells = starts[level] + row * widths[level] + column
    distance = np.hypot(column - x, row - y) / np.maximum(CENTRE_CELLS, CENTRE_RADII * radius[:, None] / stride)

    suited = truth.wanted[sources] & (radius > low / LEVEL_OVERLAP) & (radius < high * LEVEL_OVERLAP)
    positive = on_map & (distance <= 1) & suited[:, None]
    cell_weight = LEVEL_WEIGHTS[level] / np.maximum(positive.sum(1), 1)
    owner = np.nonzero(positive)[0]
    positives = _Positives(cells[positive], sources[owner], distance[positive], cell_weight[owner])
    return positives, cells[on_map & (distance < IGNORED_DISTANCE)]


def match(boxes: NDArray, truth: Truth, fwhm: float) -> NDArray:
    """Return the source that each box is on, or -1. A small box off a large source's very centre is not on it."""
    if not len(truth.boxes):
        return np.full(len(boxes), -1)
    # A list of ranks, unlike a number, gives a column for each even if there is only one.
    ranks = list(range(1, min(len(truth.boxes), MATCH_CANDIDATES) + 1))
    distance, candidates = KDTree(truth.boxes[:, :2]).query(boxes[:, :2], ranks)
    source_radius = truth.boxes[candidates, 4]
    box_radius = boxes[:, 4:]
    unwanted = ~truth.wanted[candidates]
    size_mismatch = np.abs(np.log(source_radius / box_radius))

    reach = MATCH_RADII * np.minimum(source_radius, MATCH_BOX_RADII * box_radius)
    reach = np.maximum(reach, max(MATCH_FWHMS * fwhm, MATCH_PIXELS))
    # A faint speck must not excuse a large false box that happens to be centred on it.
    oversized = (size_mismatch > OVERSIZED) & (source_radius < box_radius)
    reach = np.where(oversized & unwanted, 0.01, reach)

    cost = np.where(distance < reach, distance / reach + size_mismatch + UNWANTED_COST * unwanted, np.inf)
    best = candidates[np.arange(len(candidates)), cost.argmin(1)]
    return np.where(np.isfinite(cost.min(1)), best, -1)
