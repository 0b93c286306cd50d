"""What the centre map and the heads should say of an example."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..detectors.networks.layout import RADII, STRIDES, anchors, encode, level_sizes
from .examples import Example, Truth

LIMITS = (0, 4.5, 9.0, 20.0, np.inf)  # the half-light radii that each level of the centre map is for...
OVERLAP = 1.2  # ...and by what factor it reaches past them
LEVEL_WEIGHTS = (1.0, 2.0, 4.0, 6.0)  # large sources are few
MATCH_FWHM, MATCH_RADIUS = 0.55, 0.5  # a box is on a source within this many FWHMs, or half-light radii


class CentreTargets(NamedTuple):
    """Each cell's weight, and the positive cells with their deltas and the weights of those."""

    weights: NDArray
    cells: NDArray
    deltas: NDArray
    delta_weights: NDArray


def centre_targets(example: Example, shape: tuple[int, ...]) -> CentreTargets:
    """Mark the cells at each source's centre, on the levels for its size; cells near those do not count."""
    heights, widths, starts = level_sizes(shape)
    weights = np.repeat(np.float32(LEVEL_WEIGHTS), np.diff(starts)[: len(RADII)])
    if (truth := example.truth).known is not None:
        weights *= example.is_known(anchors(np.arange(len(weights)), shape))
    radius, steps, found = truth.boxes[:, 4], np.indices((7, 7)).reshape(2, -1) - 3, []
    for level, stride in enumerate(STRIDES[: len(RADII)]):
        low, high = LIMITS[level], LIMITS[level + 1]
        rows = np.flatnonzero((radius > low / OVERLAP**3) & (radius < high * OVERLAP**3))
        x, y = (truth.boxes[rows, :2].T[..., None] + 0.5) / stride - 0.5
        column, row = np.rint(x).astype(int) + steps[0], np.rint(y).astype(int) + steps[1]
        distance = np.hypot(column - x, row - y) / np.maximum(0.75, 0.3 * radius[rows, None] / stride)
        inside = (column >= 0) & (column < widths[level]) & (row >= 0) & (row < heights[level])
        cells = starts[level] + row * widths[level] + column
        weights[cells[inside & (distance < 1.45)]] = 0
        suited = truth.wanted[rows] & (radius[rows] > low / OVERLAP) & (radius[rows] < high * OVERLAP)
        positive = inside & (distance <= 1) & suited[:, None]
        share = np.broadcast_to(LEVEL_WEIGHTS[level] / np.maximum(positive.sum(1, keepdims=True), 1), cells.shape)
        found.append([cells[positive], rows[np.nonzero(positive)[0]], distance[positive], share[positive]])
    cells, rows, distance, share = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.argsort(distance)
    nearest = order[np.unique(cells[order], return_index=True)[1]]
    cells, rows, share = cells[nearest], rows[nearest], share[nearest]
    weights[cells] = 2 * share
    return CentreTargets(weights, cells, encode(anchors(cells, shape), truth.boxes[rows]), share)


def match(boxes: NDArray, truth: Truth, fwhm: float) -> NDArray:
    """Return the source that each box is on, or -1. A small box off a large source's very centre is not on it."""
    if not len(truth.boxes):
        return np.full(len(boxes), -1)
    distance, rows = KDTree(truth.boxes[:, :2]).query(boxes[:, :2], list(range(1, min(len(truth.boxes), 8) + 1)))
    radius = truth.boxes[rows, 4]
    ratio = np.abs(np.log(radius / boxes[:, 4:]))
    reach = np.maximum(max(MATCH_FWHM * fwhm, 1.2), MATCH_RADIUS * np.minimum(radius, 1.5 * boxes[:, 4:]))
    reach = np.where((ratio > 1.1) & (radius < boxes[:, 4:]) & ~truth.wanted[rows], 0.01, reach)
    cost = np.where(distance < reach, distance / reach + ratio + 0.7 * ~truth.wanted[rows], np.inf)
    return np.where(np.isfinite(cost.min(1)), rows[np.arange(len(rows)), cost.argmin(1)], -1)
