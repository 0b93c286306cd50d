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
