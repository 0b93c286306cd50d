"""The losses of one example.

The weights and the other constants here were chosen by trial on simulated fields.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..detectors.networks.layout import BOX_COLUMNS, CLASSES, WINDOW, encode, head_inputs
from ..detectors.networks.proposals import Proposals, from_centres
from ..segmentation.soft_masks import MASK, SHARPNESS
from ..simulate.outlines import REACH
from .examples import Example, Truth
from .modules import Network
from .targets import centre_targets, match

TYPICAL_SOURCES = 150  # in an example; every sum is divided by this
MAX_PROPOSALS = 700  # that the heads score in an example
MAX_TRUE_BOXES = 100  # that they are given beside those
SIZE_JITTER = 0.12  # of the log of such a box's sizes
CENTRE_JITTER = 0.1  # of its centre, in half-light radii
SIBLING_POWER = 0.7  # the n anchors of one node each get n ** -0.7 of a box's weight
MAX_LOG_SIZE_ERROR = 0.6  # a box that is further off is drawn again in inference, so its mask is not trained

# The weights of the terms.
SCORE_WEIGHT = 3
CLASS_WEIGHT = 0.4
ANCHOR_WEIGHT = 0.6
EDGE_WEIGHT = 4
LIGHT_WEIGHT = 1.5
DELTA_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 0.5)  # of a box's five numbers


def losses(network: Network, example: Example, smoothness: float, rng: np.random.Generator) -> dict[str, Tensor]:
    """Run the network on an example, and return each term of its loss."""
    inputs = example.inputs
    truth = example.truth
    device = network.heads.mask.bias.device
    feed = inputs.tile(slice(0, None), slice(0, None))
    shape = feed["planes"].shape[2:]
    features, centres = network.backbone(**_tensors(feed, device))
    terms = _centre_losses(centres.float(), example, shape)

    proposals = from_centres(centres.detach().float().cpu().numpy(), shape, inputs.fwhm)
    if example.tree is not None:
        proposals = example.tree.join(example.tree.nodes, proposals, inputs.fwhm)
    proposals = proposals[_sample_boxes(proposals.boxes, MAX_PROPOSALS, rng)]
    n_scored = len(proposals.boxes)

    # True boxes, with some jitter, train the box and mask heads from the start, and for their second pass.
    jittered_sources, jittered_boxes = _jittered_truth(truth, rng)
    source_of_box = np.concatenate([match(proposals.boxes, truth, inputs.fwhm), jittered_sources])
    proposals += Proposals.plain(jittered_boxes)
    if not len(source_of_box):
        return terms

    tensors = _tensors(head_inputs(proposals.boxes, proposals.attributes, inputs.conditions, shape), device)
    values, masks = network.heads(features.float(), tensors["rows"].long(), tensors["weights"], tensors["numbers"])
    values, masks = values.float(), masks.float()

    # A box on no source is false only where the truth is complete. One on an unwanted source counts neither way.
    positive = np.pad(truth.wanted, (0, 1))[source_of_box]
    negative = (source_of_box < 0) & example.is_known(proposals.boxes)
    weights = _box_weights(proposals, has_tree=example.tree is not None)
    score_weights = weights * (positive | negative)
    terms["score"] = _score_loss(values[:n_scored, 0], positive[:n_scored], score_weights[:n_scored])

    chosen = torch.as_tensor(positive, device=device)
    values, masks = values[chosen], masks[chosen]
    boxes = proposals.boxes[positive]
    matched = truth[source_of_box[positive]]
    weights = weights[positive]
    terms["class"] = _class_loss(values[:, 1 : 1 + len(CLASSES)], matched.classes, weights)
    terms["box"] = _delta_loss(values[:, -BOX_COLUMNS:], encode(boxes, matched.boxes), weights)
    return terms | _mask_losses(masks, boxes, matched, weights, smoothness)


def _tensors(arrays: dict[str, NDArray], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}


def _size_weights(boxes: NDArray) -> NDArray:
    """Return weights from 1, for half-light radii under 3 pixels, to nearly 4. Large sources are few."""
    return (boxes[:, 4] / 3).clip(1, 9) ** 0.6


def _box_weights(proposals: Proposals, *, has_tree: bool) -> NDArray:
    weights = _size_weights(proposals.boxes)
    if has_tree:
        siblings = np.bincount(proposals.node + 1)[proposals.node + 1]
        weights /= np.where(proposals.node < 0, 1, siblings**SIBLING_POWER)
    return weights


def _sample_boxes(boxes: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Return at most ``count`` rows, favouring the large boxes."""
    return np.argsort(rng.random(len(boxes)) / _size_weights(boxes) ** 2)[:count]


def _jittered_truth(truth: Truth, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return the rows of some wanted sources, and their boxes with random errors."""
    sources = np.flatnonzero(truth.wanted)
    sources = sources[_sample_boxes(truth.boxes[sources], MAX_TRUE_BOXES, rng)]
    log_scales = rng.normal(0, SIZE_JITTER, (len(sources), BOX_COLUMNS)) * [0, 0, 1, 1, 1]
    boxes = truth.boxes[sources] * np.exp(log_scales)
    boxes[:, :2] += rng.normal(0, CENTRE_JITTER, (len(sources), 2)) * boxes[:, 4:]
    return sources, boxes


def _score_loss(logits: Tensor, positive: NDArray, weights: NDArray) -> Tensor:
    errors = functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(positive), reduction="none")
    return SCORE_WEIGHT * (logits.new_tensor(weights) * errors).sum() / TYPICAL_SOURCES


def _class_loss(logits: Tensor, classes: NDArray, weights: NDArray) -> Tensor:
    targets = torch.as_tensor(classes, device=logits.device)
    errors = functional.cross_entropy(logits, targets, ignore_index=-1, reduction="none")
    return CLASS_WEIGHT * (logits.new_tensor(weights) * errors).sum() / TYPICAL_SOURCES


def _delta_loss(deltas: Tensor, targets: NDArray, weights: NDArray) -> Tensor:
    errors = functional.smooth_l1_loss(deltas, deltas.new_tensor(targets), beta=0.05, reduction="none")
    return (errors * deltas.new_tensor(weights[:, None] * DELTA_WEIGHTS)).sum() / TYPICAL_SOURCES


def _centre_losses(centres: Tensor, example: Example, shape: tuple[int, ...]) -> dict[str, Tensor]:
    """Return the focal loss of the centre map, and the loss of its boxes."""
    targets = centre_targets(example, shape)
    signs = np.ones(len(targets.weights), np.float32)
    signs[targets.cells] = -1
    wrong_logits = centres[0] * centres.new_tensor(signs)  # of the wrong answer in each cell
    focal = wrong_logits.sigmoid() * functional.softplus(wrong_logits) * centres.new_tensor(targets.weights)
    deltas = centres[1:, torch.as_tensor(targets.cells)].T
    return {
        "centre": focal.sum() / TYPICAL_SOURCES,
        "anchor": ANCHOR_WEIGHT * _delta_loss(deltas, targets.deltas, targets.delta_weights),
    }


def _mask_losses(masks: Tensor, boxes: NDArray, truth: Truth, weights: NDArray, smoothness: float) -> dict[str, Tensor]:
    """Return the loss of the masks' edges and brightness, and a term for their smoothness.

    ``truth`` has a row for each box. The smoothness is that of equation 5.4 of Nguyen (2021), but on first
    differences of the error.
    """
    target = _true_masks(masks, boxes, truth)
    masks = masks.view(-1, MASK, MASK)
    log_size_error = np.abs(np.log(boxes[:, 2:4] / truth.boxes[:, 2:4])).max(1, initial=0)
    weight = masks.new_tensor(weights) * masks.new_tensor(log_size_error < MAX_LOG_SIZE_ERROR)

    inside = (3 * SHARPNESS * target).sigmoid()  # nearly 0 or 1
    edges = functional.binary_cross_entropy_with_logits(SHARPNESS * masks, inside, reduction="none")
    outskirts_count_less = (target + 1.2).clamp(0.1, 1)
    light = functional.smooth_l1_loss(masks, target, beta=0.3, reduction="none") * outskirts_count_less
    error = masks - target
    roughness = sum(error.diff(dim=axis).abs().mean((1, 2)) for axis in (1, 2))
    return {
        "mask": (weight * (EDGE_WEIGHT * edges + LIGHT_WEIGHT * light).mean((1, 2))).sum() / TYPICAL_SOURCES,
        "smoothness": smoothness * (weight * roughness).sum() / TYPICAL_SOURCES,
    }


def _true_masks(like: Tensor, boxes: NDArray, truth: Truth) -> Tensor:
    """Resample each source's map of light onto the window of its box."""
    steps = np.linspace(-WINDOW, WINDOW, MASK)

    def along(axis: int) -> NDArray:
        """Return the window's samples on the true map, which runs from -1 to 1."""
        pixels = boxes[:, axis, None] + boxes[:, 2 + axis, None] * steps
        return (pixels - truth.boxes[:, axis, None]) / (REACH * truth.boxes[:, 2 + axis, None])

    x, y = np.broadcast_arrays(along(0)[:, None], along(1)[:, :, None])
    grid = like.new_tensor(np.stack([x, y], -1))
    maps = like.new_tensor(truth.maps[:, None].astype(np.float32))
    return functional.grid_sample(maps, grid, padding_mode="border", align_corners=True)[:, 0]
