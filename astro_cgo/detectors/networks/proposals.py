"""Where the heads should look: the backbone's centre map and the component-graph's tree both give one type.

The constants here were chosen by trial on simulated fields. The shipped model was trained with them,
so a change calls for retraining.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._threads import Threads
from ...filtering.channels import Channels
from ...filtering.significance import gaussian_threshold
from ...segmentation.forest import roots
from ...segmentation.proximity import suppress_circles
from ..cgo.objects import Hierarchy, build_hierarchy
from ..cgo.parameters import DEFAULT_PARAMETERS
from ..cgo.parts import colour_angle
from .inputs import Inputs
from .layout import ATTRIBUTES, anchors, decode
from .rows import Rows

CENTRE = slice(0, 2)  # the columns of a box that hold its x and y
RADIUS = 4  # the one that holds its half-light radius
HAS_TREE, IS_NODE, FROM_CENTRE_MAP = range(3)  # the first columns of the attributes

MIN_CENTRE_LOGIT = -1.7  # of a cell of the centre map that makes a proposal: a probability of 0.15
SAME_CENTRE_SHARE = 0.7  # two centres are one within this many FWHMs or half-light radii...
SAME_CENTRE_PIXELS = 1.5  # ...or within this many input pixels
TREE_ALPHA = 1.5e-4  # the false rate at which the tree is searched; it is lax, as the heads judge each node
WIDE_ALPHA_FACTOR = 10  # its wide channels are searched at this many times that rate
RESOLVED_SIZE = 1.5  # the half-light radius, in sigmas of a point source, above which a node is resolved
ANCHOR_SCALES = (0.6, 1.0, 1.7)  # a resolved node gets an anchor of each of these sizes, over its own
MIN_BOX_SIZE = 1.5  # a node's least half-side, in sigmas of a point source
# A Gaussian's squared half-light radius is 2 ln 2, or about 1.4, times its variance.
FILTER_RADIUS_SQUARED = 1.4  # what the filter has added to a node's squared radius, in the filter's variances
MIN_RADIUS_SQUARED = 1.7  # a node's least squared radius, in the PSF's variances


@dataclass(frozen=True)
class Proposals(Rows):
    """Boxes, with the ``attributes`` and the row of the ``node`` that each belongs to, or zeros and -1."""

    boxes: NDArray
    attributes: NDArray
    node: NDArray

    @classmethod
    def plain(cls, boxes: NDArray) -> "Proposals":
        """Return boxes that belong to no node."""
        return cls(boxes, np.zeros((len(boxes), ATTRIBUTES), np.float32), np.full(len(boxes), -1))


def same_centre(fwhm: float, radius: NDArray) -> NDArray:
    """Return the distance within which two centres are one, given the lesser of their half-light radii."""
    return np.maximum(SAME_CENTRE_SHARE * np.maximum(fwhm, radius), SAME_CENTRE_PIXELS)


def suppress(boxes: NDArray, scores: NDArray, fwhm: float) -> NDArray:
    """Return the rows that CC-NMS keeps: of boxes that share a centre the best, however little they overlap.

    Unlike plain non-maximum suppression, it so keeps a source that lies wholly inside another.
    """
    return suppress_circles(boxes[:, CENTRE], same_centre(fwhm, boxes[:, RADIUS]), scores, 0.0)


def from_centres(centres: NDArray, shape: tuple[int, ...], fwhm: float) -> Proposals:
    """Return the proposals of a centre map: the logit and five deltas of each cell, as six rows."""
    logits = centres[0]
    deltas = centres[1:]
    cells = np.flatnonzero(logits > MIN_CENTRE_LOGIT)
    boxes = decode(anchors(cells, shape), deltas[:, cells].T)
    return Proposals.plain(boxes[suppress(boxes, logits[cells], fwhm)])


@dataclass(frozen=True)
class Tree:
    """The candidates of the component-graph detector, as proposals.

    Attributes
    ----------
    nodes : `Proposals`
        A box and attributes for each node.
    resolved : bool ndarray
        Whether a node is clearly wider than a point source.
    lies_on : ndarray
        The node that it lies on, or -1.
    owners : (y, x) ndarray
        For each of the image's pixels, 1 + the node that owns it, or 0.
    whole : ndarray
        The node of which it is a part, or itself.
    """

    nodes: Proposals
    resolved: NDArray
    lies_on: NDArray
    owners: NDArray
    whole: NDArray

    @classmethod
    def build(cls, channels: Channels, inputs: Inputs, threads: Threads) -> "Tree":
        """Run the component-graph detector's search at a lax significance."""
        lax_threshold = gaussian_threshold(TREE_ALPHA * channels.parameters.linear_share / channels.roughness)
        lax = replace(channels, snr_threshold=min(channels.snr_threshold, lax_threshold))
        hierarchy = build_hierarchy(lax, WIDE_ALPHA_FACTOR * TREE_ALPHA, DEFAULT_PARAMETERS, threads)
        profiles = hierarchy.profiles
        boxes = _node_boxes(hierarchy, channels)
        attributes = _node_attributes(hierarchy, boxes[:, RADIUS], channels)
        return cls(
            nodes=Proposals(inputs.from_image(boxes), attributes, np.arange(len(boxes))),
            resolved=profiles.half_light_radius > RESOLVED_SIZE * channels.filtered_psf_sigma,
            lies_on=profiles.lies_on,
            owners=hierarchy.owners,
            whole=roots(hierarchy.part_of),
        )

    def join(self, nodes: Proposals, learned: Proposals, fwhm: float) -> Proposals:
        """Return the anchors of some of the nodes, together with the ``learned`` boxes of the centre map.

        Such a box joins the anchors of a node at its centre, or stands alone where a blend has no node.
        """
        learned = Proposals(learned.boxes, learned.attributes.copy(), learned.node.copy())
        has_learned_box = np.zeros(len(nodes.node), bool)
        if len(nodes.node):
            distance, nearest = KDTree(nodes.boxes[:, CENTRE], balanced_tree=False).query(learned.boxes[:, CENTRE])
            radius = np.minimum(learned.boxes[:, RADIUS], nodes.boxes[nearest, RADIUS])
            same = distance < same_centre(fwhm, radius)
            learned.attributes[same] = nodes.attributes[nearest[same]]
            learned.node[same] = nodes.node[nearest[same]]
            has_learned_box[nearest[same]] = True
        learned.attributes[:, [HAS_TREE, FROM_CENTRE_MAP]] = 1

        # An unresolved node needs one box. A resolved one's size is uncertain, so it gets several.
        is_resolved = self.resolved[nodes.node]
        proposals = learned + nodes[~is_resolved & ~has_learned_box]
        resolved = nodes[is_resolved]
        for scale in ANCHOR_SCALES:
            proposals += replace(resolved, boxes=resolved.boxes * [1, 1, scale, scale, scale])
        return proposals


def _node_boxes(hierarchy: Hierarchy, channels: Channels) -> NDArray:
    """Return the box about each node's segment, in the image's pixels, with its radius before filtering."""
    profiles = hierarchy.profiles
    segment_radius = np.maximum(profiles.segment_radius, MIN_BOX_SIZE * channels.filtered_psf_sigma)
    half_width = segment_radius * np.where(profiles.fitted, np.hypot(profiles.xx, profiles.xy), 1)
    half_height = segment_radius * np.where(profiles.fitted, np.hypot(profiles.yy, profiles.xy), 1)
    radius_squared = profiles.half_light_radius**2 - FILTER_RADIUS_SQUARED * channels.filter_sigma**2
    radius = np.sqrt(np.maximum(radius_squared, MIN_RADIUS_SQUARED * channels.psf_sigma**2))
    return np.column_stack([profiles.x, profiles.y, half_width, half_height, radius])


def _node_attributes(hierarchy: Hierarchy, radius: NDArray, channels: Channels) -> NDArray:
    """Return what the heads are told of each node. The numbers only scale and clip each input to order 1."""
    profiles = hierarchy.profiles
    host = hierarchy.host
    has_host = host >= 0
    colours = channels.colours(profiles.x, profiles.y)
    contrast = np.maximum(profiles.peak, 0.1) / np.maximum(profiles.neighbour_light, 0.5)
    flux_over_hosts = (profiles.flux + 1) / (profiles.flux[host] + 1)
    columns = [
        np.ones(len(profiles)),  # HAS_TREE
        np.ones(len(profiles)),  # IS_NODE
        np.zeros(len(profiles)),  # FROM_CENTRE_MAP
        profiles.fitted,
        hierarchy.is_source,
        hierarchy.is_wide,
        np.log(np.maximum(hierarchy.significance, 1) / 5).clip(-1, 4),
        np.log(contrast).clip(-3, 3) / 2,
        np.log(np.maximum(hierarchy.peak_ratio, 1)).clip(0, 2),
        np.arcsinh(hierarchy.sharp_snr / 4).clip(-1, 3),
        has_host * np.log(flux_over_hosts).clip(-9, 1) / 4,
        has_host * 2 * colour_angle(colours, colours[:, host]),
        np.log(radius / channels.filtered_psf_sigma).clip(-1, 4),
    ]
    return np.array(columns, np.float32).T
