"""The losses of one example."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..detectors.networks.layout import CLASSES, WINDOW, encode, head_inputs
from ..detectors.networks.proposals import Proposals, from_centres
from ..segmentation.soft_masks import MASK, SHARPNESS
from ..simulate.outlines import REACH
from .examples import Example, Truth
from .modules import Network
from .targets import centre_targets, match

SOURCES = 150  # the usual number in an example, by which sums are divided
MOST_PROPOSALS, MOST_TRUE = 700, 100
DELTA_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 0.5)


def losses(network: Network, example: Example, smoothness: float, rng: np.random.Generator) -> dict[str, Tensor]:
    """Run the network on an example, and return each term of its loss."""
    inputs, truth, device = example.inputs, example.truth, network.heads.mask.bias.device
    tensor = partial(torch.as_tensor, device=device)
    feed = inputs.tile(slice(0, None), slice(0, None))
    shape = feed["planes"].shape[2:]
    features, centres = network.backbone(**{name: tensor(value) for name, value in feed.items()})
    terms = _centre_losses(centres.float(), example, shape)

    proposals = from_centres(centres.detach().float().cpu().numpy(), shape, inputs.fwhm)
    if example.tree is not None:
        proposals = example.tree.join(example.tree.nodes, proposals, inputs.fwhm)
    proposals = proposals[_choose(proposals.boxes, MOST_PROPOSALS, rng)]
    scored = len(proposals.boxes)
    # True boxes, shaken a little, teach the box and mask heads from the start, and what a second look should draw.
    wanted = np.flatnonzero(truth.wanted)
    wanted = wanted[_choose(truth.boxes[wanted], MOST_TRUE, rng)]
    shaken = truth.boxes[wanted] * np.exp(rng.normal(0, 0.12, (len(wanted), 5)) * [0, 0, 1, 1, 1])
    shaken[:, :2] += rng.normal(0, 0.1, (len(wanted), 2)) * shaken[:, 4:]
    rows = np.concatenate([match(proposals.boxes, truth, inputs.fwhm), wanted])
    proposals += Proposals.plain(shaken)
    if not len(rows):
        return terms
    feed = head_inputs(proposals.boxes, proposals.attributes, inputs.conditions, shape)
    values, masks = network.heads(
        features.float(), tensor(feed["rows"]).long(), tensor(feed["weights"]), tensor(feed["numbers"])
    )
    values, masks = values.float(), masks.float()

    positive = np.pad(truth.wanted, (0, 1))[rows]
    weights = _size_weights(proposals.boxes)
    if example.tree is not None:  # the anchors of one node share its weight
        weights /= np.where(proposals.node < 0, 1, np.bincount(proposals.node + 1)[proposals.node + 1] ** 0.7)
    counted = tensor(weights * (positive | ((rows < 0) & example.is_known(proposals.boxes))), dtype=torch.float32)[
        :scored
    ]
    errors = functional.binary_cross_entropy_with_logits(
        values[:scored, 0], tensor(positive[:scored]).float(), reduction="none"
    )
    terms["score"] = 3 * (counted * errors).sum() / SOURCES
    boxes, rows, weight = proposals.boxes[positive], rows[positive], tensor(weights[positive], dtype=torch.float32)
    values, masks = values[tensor(positive)], masks[tensor(positive)]
    errors = functional.cross_entropy(
        values[:, 1 : 1 + len(CLASSES)], tensor(truth.classes[rows]), ignore_index=-1, reduction="none"
    )
    terms["class"] = 0.4 * (weight * errors).sum() / SOURCES
    terms["box"] = _delta_loss(values[:, -5:], encode(boxes, truth.boxes[rows]), weights[positive])
    return terms | _mask_losses(masks, boxes, truth, rows, weight, smoothness)


def _size_weights(boxes: NDArray) -> NDArray:
    return (boxes[:, 4] / 3).clip(1, 9) ** 0.6


def _choose(boxes: NDArray, most: int, rng: np.random.Generator) -> NDArray:
    """Return at most ``most`` rows, favouring the large boxes, which are few."""
    return np.argsort(rng.random(len(boxes)) / _size_weights(boxes) ** 2)[:most]


def _delta_loss(deltas: Tensor, targets: NDArray, weights: NDArray) -> Tensor:
    errors = functional.smooth_l1_loss(deltas, deltas.new_tensor(targets), beta=0.05, reduction="none")
    return (errors * deltas.new_tensor(weights[:, None] * DELTA_WEIGHTS)).sum() / SOURCES


def _centre_losses(centres: Tensor, example: Example, shape: tuple[int, ...]) -> dict[str, Tensor]:
    """Return the focal loss of the centre map, and the loss of its boxes."""
    targets = centre_targets(example, shape)
    signs = np.ones(len(targets.weights), np.float32)
    signs[targets.cells] = -1
    wrong = centres[0] * centres.new_tensor(signs)
    focal = wrong.sigmoid() * functional.softplus(wrong) * centres.new_tensor(targets.weights)
    deltas = centres[1:, torch.as_tensor(targets.cells)].T
    return {"centre": focal.sum() / SOURCES, "anchor": 0.6 * _delta_loss(deltas, targets.deltas, targets.delta_weights)}


def _mask_losses(
    masks: Tensor, boxes: NDArray, truth: Truth, rows: NDArray, weight: Tensor, smoothness: float
) -> dict[str, Tensor]:
    """Return the loss of the masks' edges and brightness, and the smoothness term of equation 5.4."""
    true, steps = truth.boxes[rows], np.linspace(-WINDOW, WINDOW, MASK)
    x, y = (
        (boxes[:, i, None] + boxes[:, 2 + i, None] * steps - true[:, i, None]) / (REACH * true[:, 2 + i, None])
        for i in (0, 1)
    )
    grid = masks.new_tensor(np.stack(np.broadcast_arrays(x[:, None], y[:, :, None]), -1))
    target = functional.grid_sample(
        masks.new_tensor(truth.maps[rows, None].astype(np.float32)), grid, padding_mode="border", align_corners=True
    )[:, 0]
    masks = masks.view(-1, MASK, MASK)
    # A box that is far off gets a second look, so its mask does not matter.
    weight = weight * masks.new_tensor(np.abs(np.log(boxes[:, 2:4] / true[:, 2:4])).max(1, initial=0) < 0.6)
    edges = functional.binary_cross_entropy_with_logits(
        SHARPNESS * masks, (3 * SHARPNESS * target).sigmoid(), reduction="none"
    )
    light = functional.smooth_l1_loss(masks, target, beta=0.3, reduction="none") * (target + 1.2).clamp(0.1, 1)
    error = masks - target
    rough = sum(error.diff(dim=axis).abs().mean((1, 2)) for axis in (1, 2))
    return {
        "mask": (weight * (4 * edges + 1.5 * light).mean((1, 2))).sum() / SOURCES,
        "smoothness": smoothness * (weight * rough).sum() / SOURCES,
    }
