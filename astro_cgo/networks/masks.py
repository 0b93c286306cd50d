"""From overlapping soft masks to flat segments."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from .._kernels import masks
from .._threads import Threads
from ..hierarchy.branches import nearest_pixels
from ..hierarchy.channels import Channels
from ..hierarchy.scene import ISOPHOTE
from ..hierarchy.segments import IRREGULAR, Segments, finish, relabel
from .inference import Instances
from .layout import CLASSES, MASK, SHARPNESS
from .proposals import Tree

CORE = 0.35  # a source keeps the pixels within this of the log of its peak, whatever it lies on
FRINGE = -0.9  # bright pixels that no mask claims go to the highest one, if that is above this
OUTSKIRTS = 40  # the tree adds to the masks of sources of a greater radius
PARENT_AREA = 3.0  # a parent's box is at least this many times its child's


def seeds_of(found: Instances, shape: tuple[int, ...]) -> NDArray:
    """Return the flat index of the pixel at each source's centre."""
    return nearest_pixels(found.boxes[:, :2].clip(0, np.array(shape[::-1]) - 1), shape[1])


def flatten(
    found: Instances, channels: Channels, tree: Tree | None, binning: int, connectivity: int, threads: Threads
) -> Segments:
    """Give each pixel to the source that is brightest there. A source's parent is the one whose mask it lies in."""
    matched = channels.matched
    area = found.boxes[:, 2] * found.boxes[:, 3]
    order = np.argsort(-area, kind="stable")
    found, area = found[order], area[order]
    seeds, under = seeds_of(found, matched.shape), np.zeros(len(area), np.int32)
    highest, owners = np.full(matched.shape, FRINGE, np.float32), np.zeros(matched.shape, np.int32)
    masks.paste(found.masks, np.ascontiguousarray(found.windows), seeds, CORE, FRINGE, highest, owners, under)

    del highest
    bright = matched > max(IRREGULAR, ISOPHOTE * channels.pixel_noise)
    owners = np.where(bright, np.abs(owners), owners.clip(0))
    _free_seeds(found, owners, seeds, under >= 0)
    if tree is not None:
        _add_outskirts(found, owners, tree, binning)

    sources = np.flatnonzero(under >= 0)
    sources = sources[np.argsort(seeds[sources])]
    table = np.zeros(len(seeds) + 1, np.int32)
    table[sources + 1] = np.arange(1, len(sources) + 1)
    labels = finish(owners, table, seeds[sources], None, connectivity, threads)
    for _ in range(4):  # a neighbour of like size gives way to what it lies on itself
        under = np.where((under > 0) & (area[under - 1] < PARENT_AREA * area), under[under - 1], under)
    under[(under < 0) | (area[under - 1] < PARENT_AREA * area)] = 0
    found = found[sources]
    columns = {"score": special.expit(found.logits), "class": np.array(CLASSES)[found.classes]}
    columns |= {"window": found.windows, "mask": found.masks}
    return Segments(labels, seeds[sources], table[under[sources]], matched.take(seeds[sources]).astype(float), columns)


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


def _add_outskirts(found: Instances, owners: NDArray, tree: Tree, binning: int) -> None:
    """Give a large source the unclaimed pixels of the node at its centre, and those of that node's arms."""
    boxes = (tree.nodes.boxes + np.array([0.5, 0.5, 0, 0, 0])) * binning - [0.5, 0.5, 0, 0, 0]
    size = np.sqrt(boxes[:, 2] * boxes[:, 3])
    heir = owners.take(nearest_pixels(boxes[:, :2], owners.shape[1]))
    heir *= (size > OUTSKIRTS * binning) & (np.pad(found.sizes, (1, 0))[heir] > 0.4 * size)
    if heir.any():
        relabel(tree.owners, np.pad(heir[tree.whole], (1, 0)))
        np.copyto(owners, tree.owners, where=owners == 0)


class SoftMask(NamedTuple):
    """The chance that each pixel of ``image[slices]`` belongs to a source, whatever else lies there."""

    slices: tuple[slice, slice]
    data: NDArray


class SoftMasks(Mapping[int, SoftMask]):
    """The `SoftMask` of each label. They may overlap, and each is drawn when it is asked for."""

    def __init__(self, segments: Segments) -> None:
        self._windows, self._masks = segments.columns["window"], segments.columns["mask"]
        self._shape = segments.labels.shape

    def __len__(self) -> int:
        return len(self._windows)

    def __iter__(self) -> Iterator[int]:
        return iter(range(1, len(self) + 1))

    def __getitem__(self, label: int) -> SoftMask:
        if label not in range(1, len(self) + 1):
            raise KeyError(label)
        x, y, width, height = self._windows[label - 1]
        slices, places = [], []
        for centre, half, size in ((y, height, self._shape[0]), (x, width, self._shape[1])):
            start = max(int(np.ceil(centre - half)), 0)
            slices.append(slice(start, max(min(int(centre + half) + (half > 0), size), start)))
            places.append((np.arange(slices[-1].start, slices[-1].stop) - centre + half) * (MASK - 1) / (2 * half or 1))
        values = ndimage.map_coordinates(
            self._masks[label - 1], np.meshgrid(*places, indexing="ij"), order=1, mode="nearest"
        )
        return SoftMask((slices[0], slices[1]), special.expit(SHARPNESS * values))
