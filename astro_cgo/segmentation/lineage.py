"""Which segments were deblended from one detection, as photutils records it."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._kernels import lineage
from ..interop import segmentation_image

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage


def deblended_image(labels: NDArray, count: int, connectivity: int) -> "SegmentationImage":
    """Return labels 1 to ``count`` as a segmentation in which those that touch count as deblended.

    A parent is a connected group of segments. It has the label that `~photutils.segmentation.detect_sources`
    gives that part of the footprint.
    """
    group = np.zeros(count + 1, np.int32)
    lineage.group_segments(labels, connectivity == 8, np.arange(count + 1, dtype=np.int32), group)
    return segmentation_image(labels, children_by_parent(np.arange(count + 1, dtype=labels.dtype), group))


def children_by_parent(labels: NDArray, parents: NDArray) -> dict[int, NDArray]:
    """Return the labels of each parent that has several. ``parents`` has each label's, or 0 if it has none."""
    order = np.argsort(parents, kind="stable")
    labels = labels[order]
    names, starts, sizes = np.unique(parents[order], return_index=True, return_counts=True)
    split = (sizes > 1) & (names > 0)
    families = zip(names[split].tolist(), starts[split].tolist(), sizes[split].tolist(), strict=True)
    return {name: labels[start : start + size] for name, start, size in families}
