"""From overlapping soft masks to flat segments."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..._kernels import masks
from ..._threads import Threads
from ...filtering.channels import Channels
from ...image.pixels import nearest_pixels
from ...scene.fitting import bright_pixels
from ...segmentation.footprints import whole_islands
from ...segmentation.segments import Segments, connected_segments, label_islands, relabel, spread
from ...segmentation.soft_masks import MASK
from .inference import Instances
from .inputs import Inputs
from .layout import BOX_COLUMNS, CLASSES
from .parameters import InferenceParameters
from .proposals import Tree

MAX_STACKED = 4  # how many neighbours of a like size are passed over in the search for a parent
RING = np.exp(0.25j * np.pi * np.arange(8))  # the directions in which a surrounding segment is sought


def seeds_of(found: Instances, shape: tuple[int, ...]) -> NDArray:
    """Return the flat index of the pixel at each source's centre, or of the nearest one on the image."""
    last_pixel = np.array(shape[::-1]) - 1
    return nearest_pixels(found.boxes[:, :2].clip(0, last_pixel), shape[1])


def flatten(
    found: Instances,
    channels: Channels,
    tree: Tree | None,
    inputs: Inputs,
    parameters: InferenceParameters,
    connectivity: int,
    threads: Threads,
) -> Segments:
    """Give each pixel to the source that is brightest there. A source's parent is the one whose mask it lies in."""
    matched = channels.matched
    largest_first = np.argsort(-found.boxes[:, 2] * found.boxes[:, 3], kind="stable")
    found = found[largest_first]
    seeds = seeds_of(found, matched.shape)
    owners, underlying = _paste(found, seeds, matched.shape, parameters)
    pasted = underlying >= 0

    # A pixel on the fringe of a mask, which has minus its number, joins it only if the image is bright there.
    bright = bright_pixels(channels)
    np.negative(owners, out=owners, where=bright & (owners < 0))
    np.maximum(owners, 0, out=owners)
    _move_covered_seeds(found, owners, seeds, pasted)
    if tree is not None:
        _add_outskirts(found, owners, tree, inputs, parameters)

    # Labels follow the order of the seeds in the image.
    sources = np.flatnonzero(pasted)
    sources = sources[np.argsort(seeds[sources])]
    label_of_owner = np.zeros(len(seeds) + 1, np.int32)
    label_of_owner[sources + 1] = np.arange(1, len(sources) + 1)
    found = found[sources]
    seeds = seeds[sources]
    labels = connected_segments(owners, label_of_owner, seeds, None, connectivity, threads)

    large = found.sizes > parameters.outskirts_radius * inputs.binning
    if large.any():
        _add_arms(labels, large, bright, connectivity)
    parent = _parents(found, labels, label_of_owner[underlying[sources]], parameters)
    return Segments(labels, seeds, parent, matched.take(seeds).astype(float), _columns(found))


def _paste(
    found: Instances, seeds: NDArray, shape: tuple[int, ...], parameters: InferenceParameters
) -> tuple[NDArray, NDArray]:
    """Return 1 + the source that owns each pixel, and the earlier owner of each seed: -1 if that was its seed too."""
    highest = np.full(shape, parameters.fringe_level, np.float32)
    owners = np.zeros(shape, np.int32)
    underlying = np.zeros(len(seeds), np.int32)
    windows = np.ascontiguousarray(found.windows)
    masks.paste(
        found.masks, windows, seeds, parameters.core_depth, parameters.fringe_level, highest, owners, underlying
    )
    return owners, underlying


def _columns(found: Instances) -> dict[str, NDArray]:
    return {
        "score": special.expit(found.logits),
        "class": np.array(CLASSES)[found.classes],
        "window": found.windows,
        "mask": found.masks,
    }


def no_sources(shape: tuple[int, ...]) -> Segments:
    """Return no segments, with the columns that the networks add."""
    nothing = Instances(
        boxes=np.zeros((0, BOX_COLUMNS)),
        logits=np.zeros(0, np.float32),
        classes=np.zeros(0, int),
        windows=np.zeros((0, 4)),
        masks=np.zeros((0, MASK, MASK), np.float32),
        from_tree=np.zeros(0, bool),
    )
    return replace(Segments.none(shape), columns=_columns(nothing))


def _parents(found: Instances, labels: NDArray, underlying: NDArray, parameters: InferenceParameters) -> NDArray:
    """Return the much larger source whose mask each lies in, or else whose segment surrounds it, or 0."""
    area_of_label = np.pad(found.boxes[:, 2] * found.boxes[:, 3], (1, 0))
    least_parent_area = parameters.parent_area_ratio * area_of_label[1:]
    for _ in range(MAX_STACKED):  # a neighbour of a like size gives way to what it lies on itself
        too_small = (underlying > 0) & (area_of_label[underlying] < least_parent_area)
        underlying = np.where(too_small, underlying[underlying - 1], underlying)
    parent = np.where(underlying > 0, underlying, _surrounding_labels(found.boxes, labels, parameters))
    return np.where(area_of_label[parent] < least_parent_area, 0, parent)


def _surrounding_labels(boxes: NDArray, labels: NDArray, parameters: InferenceParameters) -> NDArray:
    """Return the label that covers at least half of a ring about each box, or 0."""
    height, width = labels.shape
    ring = parameters.surrounding_radius * RING
    x = np.rint(boxes[:, [0]] + boxes[:, [2]] * ring.real).astype(int).clip(0, width - 1)
    y = np.rint(boxes[:, [1]] + boxes[:, [3]] * ring.imag).astype(int).clip(0, height - 1)

    # Once a ring's 8 labels are sorted, one that occurs 4 times equals the one 3 places on.
    around = np.sort(labels[y, x])
    covers_half = around[:, :-3] == around[:, 3:]
    return np.where(covers_half, around[:, 3:], 0).max(1)


def _four_neighbours(image: NDArray, pixels: NDArray) -> NDArray:
    """Return the values to the left, to the right, below and above each flat index."""
    width = image.shape[1]
    return image.take(pixels[:, None] + np.array([-1, 1, -width, width]), mode="clip")


def add_unclaimed(segments: Segments, matched: NDArray, parameters: InferenceParameters, connectivity: int) -> Segments:
    """Make a source, with no score or class, of any bright peak that the network passed over."""
    labels = segments.labels
    unclaimed = (matched > parameters.unclaimed_snr / parameters.unclaimed_contrast) & (labels == 0)
    if not unclaimed.any() or matched[unclaimed].max() < parameters.unclaimed_snr:
        return segments
    islands = whole_islands(*label_islands(unclaimed, connectivity), matched)

    # An island that is brightest where it touches a segment is only that source's wing.
    pixels = np.flatnonzero(unclaimed)
    touching = pixels[_four_neighbours(labels, pixels).any(1)]
    rim_snr = np.zeros(len(islands.seed) + 1, np.float32)
    np.maximum.at(rim_snr, islands.labels.take(touching), matched.take(touching))
    least_snr = np.maximum(parameters.unclaimed_snr, parameters.unclaimed_contrast * rim_snr[1:])
    islands = islands.keep(islands.significance > least_snr)

    added = islands.labels.take(pixels)
    np.put(labels, pixels[added > 0], added[added > 0] + len(segments.seed))
    return segments.extended(replace(islands, labels=labels))


def _move_covered_seeds(found: Instances, owners: NDArray, seeds: NDArray, pasted: NDArray) -> None:
    """Where a smaller source covers the centre of a larger one, move the latter's seed to its nearest own pixel."""
    width = owners.shape[1]
    neighbours = _four_neighbours(owners, seeds)
    own_numbers = np.arange(1, len(seeds) + 1)
    covered = (neighbours > own_numbers[:, None]).all(1)  # smaller sources are pasted later
    for row in np.flatnonzero(pasted & covered):
        y, x = divmod(int(seeds[row]), width)
        reach = int(found.windows[row, 2:].max())
        top, left = max(y - reach, 0), max(x - reach, 0)
        nearby = owners[top : y + reach + 1, left : x + reach + 1]
        own_pixels = np.argwhere(nearby == own_numbers[row]) + np.array([top, left])
        if len(own_pixels) > 1:
            distance = np.hypot(*(own_pixels - (y, x)).T)
            new_y, new_x = own_pixels[np.argpartition(distance, 1)[1]]  # the very nearest is the seed itself
            owners[y, x] = neighbours[row, 0]
            seeds[row] = new_y * width + new_x


def _add_arms(labels: NDArray, large: NDArray, bright: NDArray, connectivity: int) -> None:
    """Grow the large sources, whose masks are too smooth to hold arms, over the bright light that they touch."""
    free = labels == 0
    grown = labels.copy()
    only_the_large = np.arange(len(large) + 1, dtype=np.int32) * np.pad(large, (1, 0))
    relabel(grown, only_the_large)
    spread(grown, bright & free, connectivity)
    np.copyto(labels, grown, where=free)


def _add_outskirts(
    found: Instances, owners: NDArray, tree: Tree, inputs: Inputs, parameters: InferenceParameters
) -> None:
    """Give a large source the unclaimed pixels of the node at its centre, and those of that node's arms."""
    node_boxes = inputs.to_image(tree.nodes.boxes)
    node_size = np.sqrt(node_boxes[:, 2] * node_boxes[:, 3])
    owner_of_node = owners.take(nearest_pixels(node_boxes[:, :2], owners.shape[1]))
    owner_size = np.pad(found.sizes, (1, 0))[owner_of_node]
    large = node_size > parameters.outskirts_radius * inputs.binning
    alike = owner_size > parameters.outskirts_size_ratio * node_size
    owner_of_node[~(large & alike)] = 0
    if owner_of_node.any():
        relabel(tree.owners, np.pad(owner_of_node[tree.whole], (1, 0)))
        np.copyto(owners, tree.owners, where=owners == 0)
