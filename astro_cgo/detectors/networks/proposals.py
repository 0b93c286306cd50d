"""Where the heads should look: the backbone's centre map and the tree both give one type."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._threads import Threads
from ...filtering.channels import Channels
from ...filtering.significance import LINEAR_SHARE, gaussian_level
from ...segmentation.forest import roots
from ...segmentation.proximity import suppress_circles
from ..cgo.objects import build_hierarchy
from ..cgo.parts import colour_angle
from .inputs import Inputs
from .layout import ATTRIBUTES, anchors, decode
from .rows import Rows

LEAST_LOGIT = -1.7  # of a cell of the centre map that makes a proposal
SAME, SAME_PIXELS = 0.7, 1.5  # two centres are one within this many FWHMs or half-light radii, or pixels
LAX_ALPHA = 1.5e-4  # at which the tree is searched
PYRAMID = (0.6, 1.0, 1.7)  # the scales of a resolved node's anchors
RESOLVED = 1.5  # a node's half-light radius, in sigmas of a point source, above which it gets them all


@dataclass(frozen=True)
class Proposals(Rows):
    """Boxes, with the ``attributes`` and the row of the ``node`` that each belongs to, or zeros and -1."""

    boxes: NDArray
    attributes: NDArray
    node: NDArray

    @classmethod
    def plain(cls, boxes: NDArray) -> "Proposals":
        return cls(boxes, np.zeros((len(boxes), ATTRIBUTES), np.float32), np.full(len(boxes), -1))


def same_centre(fwhm: float, radius: NDArray) -> NDArray:
    """Return the distance within which two centres are one, given the lesser of their half-light radii."""
    return np.maximum(SAME * np.maximum(fwhm, radius), SAME_PIXELS)


def suppress(boxes: NDArray, scores: NDArray, fwhm: float) -> NDArray:
    """Return the rows that CC-NMS keeps: of boxes that share a centre the best, however little they overlap.

    Unlike plain NMS, it so keeps a source that lies wholly inside another.
    """
    return suppress_circles(boxes[:, :2], same_centre(fwhm, boxes[:, 4]), scores, 0.0)


def from_centres(centres: NDArray, shape: tuple[int, ...], fwhm: float) -> Proposals:
    """Return the proposals of a centre map: the logit and five deltas of each cell, as six rows."""
    cells = np.flatnonzero(centres[0] > LEAST_LOGIT)
    boxes = decode(anchors(cells, shape), centres[1:, cells].T)
    return Proposals.plain(boxes[suppress(boxes, centres[0, cells], fwhm)])


@dataclass(frozen=True)
class Tree:
    """A box and attributes for each node of the tree, whether it is resolved, and the node that it lies on or -1.

    ``owners`` holds 1 + the node that owns each of the image's pixels, and ``whole`` the node of
    which each is a part, or itself.
    """

    nodes: Proposals
    resolved: NDArray
    above: NDArray
    owners: NDArray
    whole: NDArray

    @classmethod
    def build(cls, channels: Channels, inputs: Inputs, threads: Threads) -> "Tree":
        """Run the component-graph detector's search at a lax significance."""
        level = min(channels.snr_threshold, gaussian_level(LAX_ALPHA * LINEAR_SHARE / channels.roughness))
        tree = build_hierarchy(replace(channels, snr_threshold=level), 10 * LAX_ALPHA, threads)
        found, grain, hosted = tree.found, channels.filtered_psf_sigma, tree.host >= 0
        extent = np.maximum(found.extent, 1.5 * grain)
        half = [extent * np.where(found.fitted, np.hypot(axis, found.xy), 1) for axis in (found.xx, found.yy)]
        radius = np.sqrt(np.maximum(found.radius**2 - 1.4 * channels.filter_sigma**2, 1.7 * channels.psf_sigma**2))
        colours = channels.colours(found.x, found.y)
        attributes = [
            *np.ones((2, len(radius))),  # there is a tree, and this is one of its nodes
            np.zeros(len(radius)),  # the box is the centre map's
            found.fitted,
            tree.source,
            tree.wide,
            np.log(np.maximum(tree.significance, 1) / 5).clip(-1, 4),
            np.log(np.maximum(found.peak, 0.1) / np.maximum(found.under, 0.5)).clip(-3, 3) / 2,
            np.log(np.maximum(tree.height, 1)).clip(0, 2),
            np.arcsinh(tree.sharpness / 4).clip(-1, 3),
            hosted * np.log((found.flux + 1) / (found.flux[tree.host] + 1)).clip(-9, 1) / 4,
            hosted * 2 * colour_angle(colours, colours[:, tree.host]),
            np.log(radius / grain).clip(-1, 4),
        ]
        boxes = inputs.from_image(np.column_stack([found.x, found.y, *half, radius]))
        nodes = Proposals(boxes, np.array(attributes, np.float32).T, np.arange(len(boxes)))
        return cls(nodes, found.radius > RESOLVED * grain, found.owner, tree.owners, roots(tree.part_of))

    def join(self, nodes: Proposals, learned: Proposals, fwhm: float) -> Proposals:
        """Return the anchors of some of the nodes, with the centre map's boxes.

        Such a box joins the pyramid of a node at its centre, or stands alone where a blend has no node.
        """
        learned = Proposals(learned.boxes, learned.attributes.copy(), learned.node.copy())
        single = np.ones(len(nodes.node), bool)
        if len(nodes.node):
            distance, nearest = KDTree(nodes.boxes[:, :2], balanced_tree=False).query(learned.boxes[:, :2])
            radius = np.minimum(learned.boxes[:, 4], nodes.boxes[nearest, 4])
            same = distance < same_centre(fwhm, radius)
            learned.attributes[same], learned.node[same] = nodes.attributes[nearest[same]], nodes.node[nearest[same]]
            single[nearest[same]] = False
        learned.attributes[:, [0, 2]] = 1
        resolved = nodes[self.resolved[nodes.node]]
        result = learned + nodes[single & ~self.resolved[nodes.node]]
        for scale in PYRAMID:
            result += replace(resolved, boxes=resolved.boxes * [1, 1, scale, scale, scale])
        return result
