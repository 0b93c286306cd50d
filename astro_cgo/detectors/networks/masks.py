"""From overlapping soft masks to flat segments."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..._kernels import masks
from ..._threads import Threads
from ...filtering.channels import Channels
from ...image.pixels import nearest_pixels
from ...scene.fitting import ISOPHOTE
from ...segmentation.footprints import whole_islands
from ...segmentation.segments import IRREGULAR, Segments, finish, label_islands, relabel, spread
from ...segmentation.soft_masks import MASK
from .inference import Instances
from .inputs import Inputs
from .layout import CLASSES
from .proposals import Tree

CORE = 0.35  # a source keeps the pixels within this of the log of its peak, whatever it lies on
FRINGE = -0.5  # bright pixels that no mask claims go to the highest one, if that is above this
OUTSKIRTS = 40  # bright light and the tree add to the masks of sources of a greater radius
UNCLAIMED = 30.0  # no peak of this S/N is left without a label
PARENT_AREA = 3.0  # a parent's box is at least this many times its child's


def seeds_of(found: Instances, shape: tuple[int, ...]) -> NDArray:
    """Return the flat index of the pixel at each source's centre."""
    return nearest_pixels(found.boxes[:, :2].clip(0, np.array(shape[::-1]) - 1), shape[1])


def flatten(
    found: Instances, channels: Channels, tree: Tree | None, inputs: Inputs, connectivity: int, threads: Threads
) -> Segments:
    """Give each pixel to the source that is brightest there. A source's parent is the one whose mask it lies in."""
    matched = channels.matched
    found = found[np.argsort(-found.boxes[:, 2] * found.boxes[:, 3], kind="stable")]
    seeds, under = seeds_of(found, matched.shape), np.zeros(len(found.boxes), np.int32)
    highest, owners = np.full(matched.shape, FRINGE, np.float32), np.zeros(matched.shape, np.int32)
    masks.paste(found.masks, np.ascontiguousarray(found.windows), seeds, CORE, FRINGE, highest, owners, under)

    del highest
    bright = matched > max(IRREGULAR, ISOPHOTE * channels.pixel_noise)
    np.negative(owners, out=owners, where=bright & (owners < 0))
    np.maximum(owners, 0, out=owners)
    _free_seeds(found, owners, seeds, under >= 0)
    if tree is not None:
        _add_outskirts(found, owners, tree, inputs)

    sources = np.flatnonzero(under >= 0)
    sources = sources[np.argsort(seeds[sources])]
    table = np.zeros(len(seeds) + 1, np.int32)
    table[sources + 1] = np.arange(1, len(sources) + 1)
    labels = finish(owners, table, seeds[sources], None, connectivity, threads)
    found = found[sources]
    if (large := found.sizes > OUTSKIRTS * inputs.binning).any():
        _add_arms(labels, large, bright, connectivity)
    parent = _parents(found, labels, table[under[sources]])
    return Segments(labels, seeds[sources], parent, matched.take(seeds[sources]).astype(float), _columns(found))


def _columns(found: Instances) -> dict[str, NDArray]:
    columns = {"score": special.expit(found.logits), "class": np.array(CLASSES)[found.classes]}
    return columns | {"window": found.windows, "mask": found.masks}


def no_sources(shape: tuple[int, ...]) -> Segments:
    """Return no segments, with the columns that the networks add."""
    nothing, masks = np.zeros(0, np.float32), np.zeros((0, MASK, MASK), np.float32)
    found = Instances(np.zeros((0, 5)), nothing, nothing.astype(int), np.zeros((0, 4)), masks, nothing > 0)
    return replace(Segments.none(shape), columns=_columns(found))


def _parents(found: Instances, labels: NDArray, under: NDArray) -> NDArray:
    """Return the much larger source whose mask each lies in, or else whose segment surrounds it, or 0."""
    area = np.pad(found.boxes[:, 2] * found.boxes[:, 3], (1, 0))
    for _ in range(4):  # a neighbour of like size gives way to what it lies on itself
        under = np.where((under > 0) & (area[under] < PARENT_AREA * area[1:]), under[under - 1], under)
    ring = 1.3 * np.exp(0.25j * np.pi * np.arange(8))
    x, y = (
        np.rint(found.boxes[:, [i]] + found.boxes[:, [2 + i]] * part).astype(int)
        for i, part in enumerate((ring.real, ring.imag))
    )
    around = np.sort(labels[y.clip(0, len(labels) - 1), x.clip(0, labels.shape[1] - 1)])
    under = np.where(under > 0, under, np.where(around[:, :5] == around[:, 3:], around[:, 3:], 0).max(1))
    return np.where(area[under] < PARENT_AREA * area[1:], 0, under)


def add_unclaimed(segments: Segments, matched: NDArray, connectivity: int) -> Segments:
    """Make a source, with no score or class, of any bright peak that the network passed over."""
    labels, unclaimed = segments.labels, (matched > UNCLAIMED / 3) & (segments.labels == 0)
    if not unclaimed.any() or matched[unclaimed].max() < UNCLAIMED:
        return segments
    islands = whole_islands(*label_islands(unclaimed, connectivity), matched)
    pixels, rim = np.flatnonzero(unclaimed), np.zeros(len(islands.seed) + 1, np.float32)
    beside = labels.take(pixels[:, None] + np.array([-1, 1, -labels.shape[1], labels.shape[1]]), mode="clip").any(1)
    np.maximum.at(rim, islands.labels.take(pixels[beside]), matched.take(pixels[beside]))
    islands = islands.keep(islands.significance > np.maximum(UNCLAIMED, 3 * rim[1:]))
    added = islands.labels.take(pixels)
    np.put(labels, pixels[added > 0], added[added > 0] + len(segments.seed))
    return segments.extended(replace(islands, labels=labels))


def _free_seeds(found: Instances, owners: NDArray, seeds: NDArray, pasted: NDArray) -> None:
    """Where a smaller source covers the centre of a larger one, move the latter's seed to its nearest own pixel."""
    width = owners.shape[1]
    beside = owners.take(seeds[:, None] + np.array([-1, 1, -width, width]), mode="clip")
    for row in np.flatnonzero(pasted & (beside > np.arange(1, len(seeds) + 1)[:, None]).all(1)):
        y, x = divmod(int(seeds[row]), width)
        reach = int(found.windows[row, 2:].max())
        corner = np.array([max(y - reach, 0), max(x - reach, 0)])
        own = np.argwhere(owners[corner[0] : y + reach + 1, corner[1] : x + reach + 1] == row + 1) + corner
        if len(own) > 1:
            nearest = own[np.argpartition(np.hypot(*(own - (y, x)).T), 1)[1]]
            owners[y, x], seeds[row] = beside[row, 0], nearest[0] * width + nearest[1]


def _add_arms(labels: NDArray, large: NDArray, bright: NDArray, connectivity: int) -> None:
    """Grow the large sources, whose masks are too smooth to hold arms, over the bright light that they touch."""
    grown, free = labels.copy(), labels == 0
    relabel(grown, np.arange(len(large) + 1, dtype=np.int32) * np.pad(large, (1, 0)))
    spread(grown, bright & free, connectivity)
    np.copyto(labels, grown, where=free)


def _add_outskirts(found: Instances, owners: NDArray, tree: Tree, inputs: Inputs) -> None:
    """Give a large source the unclaimed pixels of the node at its centre, and those of that node's arms."""
    boxes = inputs.to_image(tree.nodes.boxes)
    size = np.sqrt(boxes[:, 2] * boxes[:, 3])
    heir = owners.take(nearest_pixels(boxes[:, :2], owners.shape[1]))
    heir *= (size > OUTSKIRTS * inputs.binning) & (np.pad(found.sizes, (1, 0))[heir] > 0.4 * size)
    if heir.any():
        relabel(tree.owners, np.pad(heir[tree.whole], (1, 0)))
        np.copyto(owners, tree.owners, where=owners == 0)
