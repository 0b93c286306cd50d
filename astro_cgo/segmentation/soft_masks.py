"""The networks' masks as a result gives them: soft, and free to overlap."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from .segments import MASK, Segments

SHARPNESS = 4.0  # a mask times this is the logit of the chance that a pixel is inside


class SoftMask(NamedTuple):
    """The chance that each pixel of ``image[slices]`` belongs to a source, whatever else lies there."""

    slices: tuple[slice, slice]
    data: NDArray


class SoftMasks(Mapping[int, SoftMask]):
    """The `SoftMask` of each label. They may overlap, and each is drawn when it is asked for."""

    def __init__(self, segments: Segments) -> None:
        self._windows = segments.columns["window"]
        self._masks = segments.columns["mask"]
        self._shape = segments.labels.shape

    def __len__(self) -> int:
        return len(self._windows)

    def __iter__(self) -> Iterator[int]:
        return iter(range(1, len(self) + 1))

    def __getitem__(self, label: int) -> SoftMask:
        if label not in range(1, len(self) + 1):
            raise KeyError(label)
        x, y, half_width, half_height = self._windows[label - 1]
        height, width = self._shape
        rows, row_places = _covered_pixels(y, half_height, height)
        columns, column_places = _covered_pixels(x, half_width, width)
        places = np.meshgrid(row_places, column_places, indexing="ij")
        values = ndimage.map_coordinates(self._masks[label - 1], places, order=1, mode="nearest")
        return SoftMask((rows, columns), special.expit(SHARPNESS * values))


def _covered_pixels(centre: float, half_side: float, size: int) -> tuple[slice, NDArray]:
    """Return the pixels that a window covers along one axis of the image, and their places among the mask's samples.

    A source that the networks did not find has a window of no size, which covers none.
    """
    start = max(int(np.ceil(centre - half_side)), 0)
    stop = min(int(centre + half_side) + (half_side > 0), size)
    stop = max(stop, start)
    from_edge = np.arange(start, stop) - centre + half_side
    return slice(start, stop), from_edge * (MASK - 1) / (2 * half_side or 1)
