"""From an image's planes to scored boxes with masks: tile by tile, and again more coarsely for the largest."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...hierarchy.graph import find_duplicates
from ...segmentation.soft_masks import MASK
from .inputs import ZOOM, Inputs
from .layout import CLASSES, STRIDES, WINDOW, decode, head_inputs
from .model import Model
from .proposals import Proposals, Tree, from_centres, same_centre, suppress
from .rows import Rows

TILE, MARGIN = 1280, 160  # the most pixels along a side that a tile answers for, and how far it sees past them
BATCH = 2048  # boxes in one run of the heads
SECOND_LOOK = 0.15  # a box whose log size changes by more than this has its mask drawn again
DOUBTFUL = 1.5  # so has one with a lower logit, which becomes the mean of both looks
# A coarser view is asked about sources of a greater radius than GIANT. It redraws those that it finds
# much larger, and all beyond LARGE. It adds one of its own if the logit is above SURE.
GIANT, LARGE, SURE = 50, 110, 2.0


@dataclass(frozen=True)
class Instances(Rows):
    """Sources in some pixels. A mask spans its ``window``: x, y, half-width and half-height."""

    boxes: NDArray
    logits: NDArray
    classes: NDArray
    windows: NDArray
    masks: NDArray
    from_tree: NDArray

    @property
    def sizes(self) -> NDArray:
        """The radius of a circle of each mask's area."""
        return np.sqrt(4 / np.pi * (self.masks > 0).mean((1, 2)) * self.windows[:, 2] * self.windows[:, 3])


def find_instances(model: Model, inputs: Inputs, tree: Tree | None, least: float, smallest: float = 0) -> Instances:
    """Return the sources whose logits pass ``least``, in the image's pixels, skipping boxes under ``smallest``."""
    tiles = [(rows, columns) for rows in _spans(inputs.coadd.shape[0]) for columns in _spans(inputs.coadd.shape[1])]
    found = reduce(Instances.__add__, (_search_tile(model, inputs, tree, *tile, least, smallest) for tile in tiles))
    if len(tiles) > 1:
        found = found[suppress(found.boxes, found.logits, inputs.fwhm)]
    windows = inputs.to_image(np.pad(found.windows, ((0, 0), (0, 1))))[:, :4]
    found = replace(found, boxes=inputs.to_image(found.boxes), windows=windows)
    return _add_giants(found, model, inputs) if min(inputs.coadd.shape) > 2 * GIANT else found


def _spans(size: int) -> list[slice]:
    """Cut an axis into even parts that start at multiples of the last stride."""
    count = -(-size // TILE)
    step = -(-size // count // STRIDES[-1]) * int(STRIDES[-1]) if count > 1 else size
    return [slice(start, start + step) for start in range(0, size, step)]


def _search_tile(
    model: Model, inputs: Inputs, tree: Tree | None, rows: slice, columns: slice, least: float, smallest: float
) -> Instances:
    seen = [slice(max(part.start - MARGIN, 0), part.stop + MARGIN) for part in (rows, columns)]
    origin = np.array([seen[1].start, seen[0].start, 0, 0, 0])
    feed = inputs.tile(*seen)
    shape = feed["planes"].shape[2:]
    features, centres = model.backbone(feed)

    def owned(proposals: Proposals) -> Proposals:
        """Keep those in the tile, or just past it: a source on a seam must not be lost to both sides."""
        x, y = proposals.boxes[:, :2].T
        return proposals[(x > columns.start - 3) & (x < columns.stop + 2) & (y > rows.start - 3) & (y < rows.stop + 2)]

    def look(proposals: Proposals) -> tuple[NDArray, NDArray]:
        return _run_heads(model, features, replace(proposals, boxes=proposals.boxes - origin), inputs.conditions, shape)

    proposals = from_centres(centres, shape, inputs.fwhm)
    proposals = proposals[proposals.boxes[:, 2:4].max(1) > smallest]
    proposals = owned(replace(proposals, boxes=proposals.boxes + origin))
    if tree is not None:
        proposals = tree.join(owned(tree.nodes), proposals, inputs.fwhm)
    values, masks = look(proposals)
    logits, boxes = values[:, 0], decode(proposals.boxes, values[:, -5:])
    kept = np.flatnonzero(logits > least)
    if tree is not None:
        kept = kept[_prune(boxes[kept], logits[kept], proposals.node[kept], tree, inputs.fwhm)]
    kept = kept[suppress(boxes[kept], logits[kept], inputs.fwhm)]

    boxes, drawn, values, masks = boxes[kept], proposals.boxes[kept], values[kept], masks[kept]
    doubtful = values[:, 0] < DOUBTFUL
    again = doubtful | (np.abs(np.log(boxes[:, 2:4] / drawn[:, 2:4])).max(1, initial=0) > SECOND_LOOK)
    drawn[again] = boxes[again]
    second, masks[again] = look(replace(proposals[kept[again]], boxes=drawn[again]))
    values[doubtful, 0] = (values[doubtful, 0] + second[doubtful[again], 0]) / 2
    boxes[again] = decode(drawn[again], second[:, -5:])
    classes = values[:, 1 : 1 + len(CLASSES)].argmax(1)
    windows = drawn[:, :4] * [1, 1, WINDOW, WINDOW]
    return Instances(boxes, values[:, 0], classes, windows, masks.reshape(-1, MASK, MASK), proposals.node[kept] >= 0)


def _run_heads(
    model: Model, features: Any, proposals: Proposals, conditions: NDArray, shape: tuple[int, ...]
) -> tuple[NDArray, NDArray]:
    values, masks = [np.zeros((0, 1 + len(CLASSES) + 5), np.float32)], [np.zeros((0, MASK**2), np.float32)]
    for start in range(0, len(proposals.boxes), BATCH):
        part = proposals[start : start + BATCH]
        for outputs, output in zip(
            (values, masks),
            model.heads(features, head_inputs(part.boxes, part.attributes, conditions, shape)),
            strict=True,
        ):
            outputs.append(output)
    return np.concatenate(values), np.concatenate(masks)


def _prune(boxes: NDArray, logits: NDArray, node: NDArray, tree: Tree, fwhm: float) -> NDArray:
    """Return which boxes to keep: the best of each pyramid, and of a node and its ancestor at one centre."""
    order = np.argsort(-logits, kind="stable")
    best = order[np.unique(node[order], return_index=True)[1]]
    kept = node < 0
    kept[best] = True
    row_of = np.full(len(tree.above) + 1, -1)
    row_of[node[best]], row_of[-1] = best, -1
    ancestry = np.column_stack([best, row_of[np.pad(tree.above, (0, 1), constant_values=-1)[node[best]]]])
    ancestry = ancestry[ancestry[:, 1] >= 0]
    pairs = find_duplicates(ancestry, boxes[:, :2], same_centre(fwhm, boxes[ancestry, 4].min(1, initial=np.inf)))
    kept[np.where(logits[pairs[:, 0]] > logits[pairs[:, 1]], pairs[:, 1], pairs[:, 0])] = False
    return kept


def _add_giants(found: Instances, model: Model, inputs: Inputs) -> Instances:
    """Take the largest sources from a coarser view, in which they fit the network's reach and a tile's margin."""
    coarse = find_instances(model, inputs.zoomed_out(), None, 0.0, 0.5 * GIANT / ZOOM)
    coarse = replace(coarse, masks=coarse.masks - np.float32(np.log(ZOOM)))
    coarse = coarse[coarse.sizes > GIANT * inputs.binning]
    sizes, kept, new = found.sizes, np.ones(len(found.boxes), bool), np.zeros(len(coarse.boxes), bool)
    for index in np.argsort(coarse.sizes):
        box, size = coarse.boxes[index], coarse.sizes[index]
        distance = np.hypot(*(found.boxes[:, :2] - box[:2]).T)
        near = np.flatnonzero(kept & (distance < 0.5 * box[4] + ZOOM * inputs.binning) & (sizes > 0.2 * size))
        new[index] = not len(near) and coarse.logits[index] > SURE
        if len(near):
            row = near[np.argmin(distance[near] / sizes[near] ** 0.5)]
            kept[near[(near != row) & (sizes[near] > 0.5 * size) & (found.logits[near] < SURE)]] = False
            if sizes[row] > LARGE * inputs.binning or size > 1.3 * sizes[row]:
                found.boxes[row, 2:], found.windows[row] = box[2:], coarse.windows[index]
                found.masks[row] = coarse.masks[index]
    return found[kept] + coarse[new]
