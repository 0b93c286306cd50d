"""What training and inference agree on: the sizes of things, and where features are sampled.

A box is a row of x, y, half-width, half-height and half-light radius, in the network's input pixels.
The backbone gives the features of all levels of its pyramid as one table, a row a cell, so RoIAlign is
a weighted gather, whichever level a box reads.

Every constant here is part of the model format: a change needs a new `FORMAT`, and retraining.
"""

import numpy as np
from numpy.typing import NDArray

from ..._kernels.masks import bilinear_rows

FORMAT = 1  # of model files
STRIDES = np.array([2, 4, 8, 16, 32])  # input pixels along a cell of each level of the pyramid
RADII = np.array([2.0, 6.0, 13.0, 30.0])  # input pixels: the half-light radii of the first four levels' anchors
BOX_RATIO = 2.5  # an anchor's half-width over its half-light radius
BOX_COLUMNS = 5
CLASSES = ("star", "galaxy", "artefact")
CONDITIONS = 4  # the numbers that describe an image
ATTRIBUTES = 13  # the numbers that describe a node of the tree
FEATURES = 16  # in a row of the table
HEAD_NUMBERS = 3 + CONDITIONS + ATTRIBUTES  # what the heads are told of a box: its three sizes, and the above
HEAD_VALUES = 1 + len(CLASSES) + BOX_COLUMNS  # what they say of it: its logit, its classes' logits, and its deltas
GRID = 6  # samples along a side of a box
WINDOW = 1.3  # a mask reaches out to this many half-widths of its box
LOG_SIZE_CHANGE = (-3, 3.5)  # one refinement may shrink a box 20 times, or enlarge it 33 times
TYPICAL_SIZE = 6  # input pixels: sizes reach the heads as their log over this
LEVEL_OFFSET = 1.2  # a box reads the level whose stride is about its samples' spacing: level 0 has a stride of 2 ** 1

# Where a box is sampled. A row is an (x, y) in its half-sides, an (x, y) in pixels, and a level or -1 for its own.
_STEPS = ((np.arange(GRID) + 0.5) * 2 / GRID - 1) * WINDOW
_ACROSS_THE_BOX = [(x, y, 0, 0, -1) for y in _STEPS for x in _STEPS]
_FINEST_CELLS_AT_ITS_CENTRE = [(0, 0, x, y, 0) for y in (-2, 0, 2) for x in (-2, 0, 2)]
_COARSER_CELLS_AT_ITS_CENTRE = [(0, 0, 0, 0, level) for level in (1, 2, 4)]
SAMPLES = np.float32(_ACROSS_THE_BOX + _FINEST_CELLS_AT_ITS_CENTRE + _COARSER_CELLS_AT_ITS_CENTRE)
POINTS = len(SAMPLES)


def level_sizes(shape: tuple[int, ...]) -> tuple[NDArray, NDArray, NDArray]:
    """Return each level's height, width and first row in the table, for an image padded to the last stride."""
    heights, widths = shape[0] // STRIDES, shape[1] // STRIDES
    return heights, widths, np.concatenate([[0], (heights * widths).cumsum()])


def anchor_count(shape: tuple[int, ...]) -> int:
    """Return the number of cells in the centre map of a padded image."""
    starts = level_sizes(shape)[2]
    return int(starts[len(RADII)])


def anchors(cells: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Return the anchor box of some rows of the table."""
    _, widths, starts = level_sizes(shape)
    level = np.searchsorted(starts, cells, "right") - 1
    row, column = np.divmod(cells - starts[level], widths[level])
    x = (column + 0.5) * STRIDES[level] - 0.5
    y = (row + 0.5) * STRIDES[level] - 0.5
    half_side = BOX_RATIO * RADII[level]
    return np.column_stack([x, y, half_side, half_side, RADII[level]])


def decode(boxes: NDArray, deltas: NDArray) -> NDArray:
    """Move and scale boxes. Centres move in half-light radii, and sizes by their log."""
    centres = boxes[:, :2] + deltas[:, :2] * boxes[:, 4:]
    sizes = boxes[:, 2:] * np.exp(deltas[:, 2:].clip(*LOG_SIZE_CHANGE))
    return np.hstack([centres, sizes])


def encode(boxes: NDArray, targets: NDArray) -> NDArray:
    """Return the deltas that `decode` needs to take boxes to their targets."""
    shifts = (targets[:, :2] - boxes[:, :2]) / boxes[:, 4:]
    log_scales = np.log(targets[:, 2:] / boxes[:, 2:])
    return np.hstack([shifts, log_scales])


def head_inputs(boxes: NDArray, attributes: NDArray, conditions: NDArray, shape: tuple[int, ...]) -> dict[str, NDArray]:
    """Return what the heads take beside the features: the four rows and weights of each sample, and some numbers."""
    boxes = boxes.astype(np.float32, order="C")
    sample_spacing = 2 * WINDOW * np.sqrt(boxes[:, 2] * boxes[:, 3]) / GRID
    levels = np.rint(np.log2(sample_spacing) - LEVEL_OFFSET).clip(0, len(STRIDES) - 1).astype(np.intp)

    heights, widths, starts = level_sizes(shape)
    pyramid = np.int32([STRIDES, heights, widths, starts[:-1]]).T.copy()
    rows = np.empty((4, len(boxes), POINTS), np.int32)
    weights = np.empty((4, len(boxes), POINTS), np.float32)
    bilinear_rows(boxes, levels, SAMPLES, pyramid, rows, weights)

    log_sizes = np.log(boxes[:, 2:] / TYPICAL_SIZE)
    numbers = np.hstack(
        [log_sizes, np.broadcast_to(conditions, (len(boxes), CONDITIONS)), attributes], dtype=np.float32
    )
    return {"rows": rows, "weights": weights, "numbers": numbers}
