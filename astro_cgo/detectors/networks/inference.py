"""From an image's planes to scored boxes with masks: tile by tile, and again on a binned image for the largest."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...hierarchy.graph import find_duplicates
from ...segmentation.soft_masks import MASK
from .inputs import ZOOM, Inputs
from .layout import BOX_COLUMNS, CLASSES, HEAD_VALUES, STRIDES, WINDOW, decode, head_inputs
from .model import Model
from .parameters import InferenceParameters
from .proposals import Proposals, Tree, from_centres, same_centre, suppress
from .rows import Rows

SEAM = 3  # input pixels: tiles share the sources this near their cores' edge, so that none is lost to both


@dataclass(frozen=True)
class Instances(Rows):
    """The sources that the network gives. A mask spans its window: x, y, half-width and half-height."""

    boxes: NDArray
    logits: NDArray
    classes: NDArray
    windows: NDArray
    masks: NDArray
    from_tree: NDArray

    @property
    def sizes(self) -> NDArray:
        """The radius of a circle of each mask's area."""
        filled_share = (self.masks > 0).mean((1, 2))
        return np.sqrt(4 / np.pi * filled_share * self.windows[:, 2] * self.windows[:, 3])


def find_instances(
    model: Model,
    inputs: Inputs,
    tree: Tree | None,
    parameters: InferenceParameters,
    min_logit: float,
    min_half_width: float = 0,
) -> Instances:
    """Return the sources whose logits pass ``min_logit``, in the image's pixels.

    The centre map's boxes are skipped if they are smaller than ``min_half_width``, in input pixels.
    """
    height, width = inputs.coadd.shape
    of_tiles = [
        _Tile(model, inputs, parameters, rows, columns).search(tree, min_logit, min_half_width)
        for rows in _spans(height, parameters.tile_size)
        for columns in _spans(width, parameters.tile_size)
    ]
    found = reduce(Instances.__add__, of_tiles)
    if len(of_tiles) > 1:
        found = found[suppress(found.boxes, found.logits, inputs.fwhm)]

    windows_as_boxes = np.pad(found.windows, ((0, 0), (0, 1)))
    found = replace(found, boxes=inputs.to_image(found.boxes), windows=inputs.to_image(windows_as_boxes)[:, :4])
    if min(height, width) > 2 * parameters.giant_radius:
        found = _add_giants(found, model, inputs, parameters)
    return found


def _spans(size: int, longest: int) -> list[slice]:
    """Cut an axis into even parts that start at multiples of the last stride."""
    count = -(-size // longest)
    if count == 1:
        return [slice(0, size)]
    stride = int(STRIDES[-1])
    step = -(-size // (count * stride)) * stride
    return [slice(start, start + step) for start in range(0, size, step)]


class _Tile:
    """Runs the backbone on a core with its margin, and finds the sources that are centred in the core."""

    def __init__(
        self, model: Model, inputs: Inputs, parameters: InferenceParameters, rows: slice, columns: slice
    ) -> None:
        self._model = model
        self._inputs = inputs
        self._parameters = parameters
        self._core = rows, columns

        margin = parameters.tile_margin
        top, left = max(rows.start - margin, 0), max(columns.start - margin, 0)
        feed = inputs.tile(slice(top, rows.stop + margin), slice(left, columns.stop + margin))
        self._origin = np.array([left, top, 0, 0, 0])  # as a box
        self._shape = feed["planes"].shape[2:]
        self._features: Any
        self._features, self._centre_map = model.backbone(feed)

    def search(self, tree: Tree | None, min_logit: float, min_half_width: float) -> Instances:
        fwhm = self._inputs.fwhm
        proposals = from_centres(self._centre_map, self._shape, fwhm)
        proposals = proposals[proposals.boxes[:, 2:4].max(1) > min_half_width]
        proposals = self._in_core(replace(proposals, boxes=proposals.boxes + self._origin))
        if tree is not None:
            proposals = tree.join(self._in_core(tree.nodes), proposals, fwhm)

        values, masks = self._run_heads(proposals)
        logits = values[:, 0]
        boxes = decode(proposals.boxes, values[:, -BOX_COLUMNS:])
        kept = np.flatnonzero(logits > min_logit)
        if tree is not None:
            kept = kept[_best_along_branches(boxes[kept], logits[kept], proposals.node[kept], tree, fwhm)]
        kept = kept[suppress(boxes[kept], logits[kept], fwhm)]
        return self._refine(proposals[kept], boxes[kept], values[kept], masks[kept])

    def _in_core(self, proposals: Proposals) -> Proposals:
        rows, columns = self._core
        x, y = proposals.boxes[:, :2].T
        in_columns = (x > columns.start - SEAM) & (x < columns.stop - 1 + SEAM)
        in_rows = (y > rows.start - SEAM) & (y < rows.stop - 1 + SEAM)
        return proposals[in_columns & in_rows]

    def _run_heads(self, proposals: Proposals) -> tuple[NDArray, NDArray]:
        """Return the values and the mask of each proposal."""
        all_values = [np.zeros((0, HEAD_VALUES), np.float32)]
        all_masks = [np.zeros((0, MASK**2), np.float32)]
        batch = self._parameters.boxes_per_batch
        for start in range(0, len(proposals.boxes), batch):
            part = proposals[start : start + batch]
            feed = head_inputs(part.boxes - self._origin, part.attributes, self._inputs.conditions, self._shape)
            values, masks = self._model.heads(self._features, feed)
            all_values.append(values)
            all_masks.append(masks)
        return np.concatenate(all_values), np.concatenate(all_masks)

    def _refine(self, proposals: Proposals, boxes: NDArray, values: NDArray, masks: NDArray) -> Instances:
        """Run the heads again on the refined ``boxes`` that have a marginal score, or that changed much in size."""
        logits = values[:, 0]
        marginal = logits < self._parameters.rescore_logit
        size_change = np.abs(np.log(boxes[:, 2:4] / proposals.boxes[:, 2:4])).max(1, initial=0)
        again = marginal | (size_change > self._parameters.redraw_log_size_change)

        mask_boxes = np.where(again[:, None], boxes, proposals.boxes)  # a mask spans the box that the heads were given
        second_values, second_masks = self._run_heads(replace(proposals[again], boxes=boxes[again]))
        masks[again] = second_masks
        logits[marginal] = (logits[marginal] + second_values[marginal[again], 0]) / 2
        boxes[again] = decode(boxes[again], second_values[:, -BOX_COLUMNS:])
        return Instances(
            boxes=boxes,
            logits=logits,
            classes=values[:, 1 : 1 + len(CLASSES)].argmax(1),
            windows=mask_boxes[:, :4] * [1, 1, WINDOW, WINDOW],
            masks=masks.reshape(-1, MASK, MASK),
            from_tree=proposals.node >= 0,
        )


def _best_along_branches(boxes: NDArray, logits: NDArray, node: NDArray, tree: Tree, fwhm: float) -> NDArray:
    """Return which boxes to keep: the best of each node's, and the better of a node and its ancestor at one centre."""
    order = np.argsort(-logits, kind="stable")
    best = order[np.unique(node[order], return_index=True)[1]]
    kept = node < 0  # boxes of the centre map that belong to no node
    kept[best] = True

    # Both tables end in -1, so that the node -1 looks up "none".
    best_of_node = np.full(len(tree.lies_on) + 1, -1)
    best_of_node[node[best]] = best
    best_of_node[-1] = -1
    parent_of_node = np.pad(tree.lies_on, (0, 1), constant_values=-1)

    child_and_parent = np.column_stack([best, best_of_node[parent_of_node[node[best]]]])
    child_and_parent = child_and_parent[child_and_parent[:, 1] >= 0]
    smaller_radius = boxes[child_and_parent, 4].min(1, initial=np.inf)
    first, second = find_duplicates(child_and_parent, boxes[:, :2], same_centre(fwhm, smaller_radius)).T
    kept[np.where(logits[first] > logits[second], second, first)] = False
    return kept


def _add_giants(found: Instances, model: Model, inputs: Inputs, parameters: InferenceParameters) -> Instances:
    """Take the largest sources from a binned view, in which they fit the network's reach and a tile's margin."""
    min_half_width = 0.5 * parameters.giant_radius / ZOOM
    giants = find_instances(model, inputs.zoomed_out(), None, parameters, 0.0, min_half_width)
    # The binned view is ZOOM times deeper, so its masks are cut back to the image's own isophote.
    giants = replace(giants, masks=giants.masks - np.float32(np.log(ZOOM)))
    giants = giants[giants.sizes > parameters.giant_radius * inputs.binning]

    sizes = found.sizes
    giant_sizes = giants.sizes
    kept = np.ones(len(sizes), bool)
    added = np.zeros(len(giant_sizes), bool)
    for giant in np.argsort(giant_sizes):
        box = giants.boxes[giant]
        size = giant_sizes[giant]
        distance = np.hypot(*(found.boxes[:, :2] - box[:2]).T)
        reach = parameters.counterpart_distance * box[4] + ZOOM * inputs.binning
        near = np.flatnonzero(kept & (distance < reach) & (sizes > parameters.counterpart_size_ratio * size))
        if not len(near):
            added[giant] = giants.logits[giant] > parameters.giant_logit
            continue

        counterpart = near[np.argmin(distance[near] / sizes[near] ** 0.5)]
        rivals = near[(near != counterpart) & (sizes[near] > parameters.duplicate_size_ratio * size)]
        kept[rivals[found.logits[rivals] < parameters.giant_logit]] = False

        beyond_reach = sizes[counterpart] > parameters.always_redrawn_radius * inputs.binning
        if beyond_reach or size > parameters.redrawn_size_ratio * sizes[counterpart]:
            found.boxes[counterpart, 2:] = box[2:]
            found.windows[counterpart] = giants.windows[giant]
            found.masks[counterpart] = giants.masks[giant]
    return found[kept] + giants[added]
