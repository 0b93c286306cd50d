"""Which segments were deblended from one detection, as photutils records it."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._kernels import lineage
from ..interop import deblended_segmentation

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage


def deblended_image(labels: NDArray, count: int, connectivity: int) -> "SegmentationImage":
    """Return labels 1 to ``count`` as a segmentation in which those that touch count as deblended.

    A parent is a connected group of segments. It has the label that `~photutils.segmentation.detect_sources`
    gives that part of the footprint.
    """
    group = np.zeros(count + 1, np.int32)
    lineage.group_segments(labels, connectivity == 8, np.arange(count + 1, dtype=np.int32), group)
    present = np.flatnonzero(group).astype(np.int32)
    none_touch = group.max() == len(present)
    return deblended_segmentation(labels, present, {} if none_touch else children_by_parent(present, group[present]))


def children_by_parent(labels: NDArray, parents: NDArray) -> dict[int, NDArray]:
    """Return the labels of each parent that has several. ``parents`` has each label's."""
    order = np.argsort(parents, kind="stable")
    labels = labels[order]
    names, starts, sizes = np.unique(parents[order], return_index=True, return_counts=True)
    split = sizes > 1
    families = zip(names[split].tolist(), starts[split].tolist(), sizes[split].tolist(), strict=True)
    return {name: labels[start : start + size] for name, start, size in families}
