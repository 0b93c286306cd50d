"""What training and inference agree on: the sizes of things, and where features are sampled.

A box is a row of x, y, half-width, half-height and half-light radius, in the network's pixels. The
backbone gives the features of all levels of its pyramid as one table, a row a cell, so RoIAlign is
a weighted gather, whichever level a box reads.
"""

import numpy as np
from numpy.typing import NDArray

from ..._kernels.masks import bilinear_rows

FORMAT = 1  # of model files
STRIDES = np.array([2, 4, 8, 16, 32])
RADII = np.array([2.0, 6.0, 13.0, 30.0])  # the anchors of the first four levels, as half-light radii...
BOX_RATIO = 2.5  # ...and a half-width over that
CLASSES = ("star", "galaxy", "artefact")
CONDITIONS, ATTRIBUTES = 4, 13  # the numbers that describe an image, and a node of the tree
FEATURES = 16  # in a row of the table
GRID = 6  # samples along a side of a box
WINDOW = 1.3  # a mask reaches out to this many half-widths of its box

# Where a box is sampled: on its grid, on 3 x 3 cells of the finest level about its centre, and on three coarser ones.
_STEPS = ((np.arange(GRID) + 0.5) * 2 / GRID - 1) * WINDOW
SAMPLES = np.float32(
    [(x, y, 0, 0, -1) for y in _STEPS for x in _STEPS]
    + [(0, 0, x, y, 0) for y in (-2, 0, 2) for x in (-2, 0, 2)]
    + [(0, 0, 0, 0, level) for level in (1, 2, 4)]
)
POINTS = len(SAMPLES)


def level_sizes(shape: tuple[int, ...]) -> tuple[NDArray, NDArray, NDArray]:
    """Return each level's height, width and first row in the table, for an image padded to the last stride."""
    heights, widths = shape[0] // STRIDES, shape[1] // STRIDES
    return heights, widths, np.concatenate([[0], (heights * widths).cumsum()])


def anchors(cells: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Return the anchor box of some rows of the table."""
    _, widths, starts = level_sizes(shape)
    level = np.searchsorted(starts, cells, "right") - 1
    y, x = (np.array(np.divmod(cells - starts[level], widths[level])) + 0.5) * STRIDES[level] - 0.5
    return np.column_stack([x, y, BOX_RATIO * RADII[level], BOX_RATIO * RADII[level], RADII[level]])


def decode(boxes: NDArray, deltas: NDArray) -> NDArray:
    """Move and scale boxes; centres move in half-light radii."""
    return np.hstack([boxes[:, :2] + deltas[:, :2] * boxes[:, 4:], boxes[:, 2:] * np.exp(deltas[:, 2:].clip(-3, 3.5))])


def encode(boxes: NDArray, targets: NDArray) -> NDArray:
    """Return the deltas that `decode` needs to take boxes to their targets."""
    return np.hstack([(targets[:, :2] - boxes[:, :2]) / boxes[:, 4:], np.log(targets[:, 2:] / boxes[:, 2:])])


def head_inputs(boxes: NDArray, attributes: NDArray, conditions: NDArray, shape: tuple[int, ...]) -> dict[str, NDArray]:
    """Return what the heads take beside the features: the four rows and weights of each sample, and some numbers."""
    heights, widths, starts = level_sizes(shape)
    boxes, pyramid = boxes.astype(np.float32, order="C"), np.int32([STRIDES, heights, widths, starts[:-1]]).T.copy()
    spacing = 2 * WINDOW * np.sqrt(boxes[:, 2] * boxes[:, 3]) / GRID
    levels = np.rint(np.log2(spacing) - 1.2).clip(0, len(STRIDES) - 1).astype(np.intp)
    rows, weights = (np.empty((4, len(boxes), POINTS), dtype) for dtype in (np.int32, np.float32))
    bilinear_rows(boxes, levels, SAMPLES, pyramid, rows, weights)
    numbers = [np.log(boxes[:, 2:] / 6), np.broadcast_to(conditions, (len(boxes), CONDITIONS)), attributes]
    return {"rows": rows, "weights": weights, "numbers": np.hstack(numbers, dtype=np.float32)}
