"""What is known of where the sources are, from elsewhere, as points and as a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from numpy.typing import NDArray
from scipy import ndimage

from ..astrometry.grid import Grid, on_image
from ..errors import InputError, InputTypeError
from ..tables.positions import pixel_positions

PEAK_SHARE = 0.3  # a peak of a map marks a source above this share of the highest


@dataclass(frozen=True)
class Prior:
    """One prior: a map, or else rows of x, y, half-width and half-height, which are 0 for a point."""

    image: NDArray | None = None
    boxes: NDArray | None = None

    def points(self) -> NDArray:
        """Return the (x, y) of the sources that it marks."""
        if self.boxes is not None:
            return self.boxes[:, :2]
        assert self.image is not None
        peaks = (self.image == ndimage.maximum_filter(self.image, 3)) & (self.image > PEAK_SHARE * self.image.max())
        plateaus, count = ndimage.label(peaks, np.ones((3, 3)))
        y, x = np.nonzero(plateaus)
        sizes, *sums = (np.bincount(plateaus[y, x], weights, count + 1)[1:] for weights in (None, x, y))
        return np.column_stack(sums) / sizes[:, None]

    def map(self, shape: tuple[int, ...], reach: float) -> NDArray:
        """Return it from 0 to 1: points and boxes fade linearly to 0 over ``reach`` pixels."""
        if self.image is not None:
            return self.image / self.image.max()
        assert self.boxes is not None
        result, extent = np.zeros(shape, np.float32), self.boxes[:, 2:].any(1)
        for x, y, width, height in self.boxes[extent]:
            rows, columns = (
                np.arange(max(int(c - h - reach), 0), min(int(c + h + reach) + 1, n))
                for c, h, n in ((y, height, shape[0]), (x, width, shape[1]))
            )
            distance = np.hypot((np.abs(columns - x) - width).clip(0), (np.abs(rows[:, None] - y) - height).clip(0))
            result[np.ix_(rows, columns)] = np.maximum(result[np.ix_(rows, columns)], 1 - distance / reach)
        x, y = self.boxes[~extent, :2].T[:, :, None]
        steps = np.indices((2 * int(reach) + 3,) * 2).reshape(2, -1) - int(reach) - 1
        rows, columns = (
            (np.rint(c).astype(int) + step).clip(0, n - 1) for c, step, n in zip((y, x), steps, shape, strict=True)
        )
        values = (1 - np.hypot(columns - x, rows - y) / reach).astype(np.float32)
        np.maximum.at(result.reshape(-1), (rows * shape[1] + columns).ravel(), values.ravel())
        return result


def read_priors(prior: Any, grid: Grid) -> list[Prior]:
    """Validate a prior, or a list of several, and put each on an image's grid."""
    several = isinstance(prior, list | tuple) and any(
        isinstance(one, SkyCoord | Table) or np.ndim(one) == 2 or hasattr(one, "to_table") for one in prior
    )
    return [_read_prior(one, grid) for one in (prior if several else [prior])]


def _read_prior(prior: Any, grid: Grid) -> Prior:
    if hasattr(prior, "segmentation"):
        if (prior.wcs is None or grid.wcs is None) and prior.detection_image.shape != grid.shape:
            raise InputError("the prior is a result on another grid: it and the image both need a WCS")
        prior = prior.to_table()
    if isinstance(prior, Table | SkyCoord):
        prior = pixel_positions(prior, grid, "the prior")
    try:
        array = np.ma.filled(np.ma.array(prior, float), np.nan)
    except (TypeError, ValueError):
        raise InputTypeError(
            f"a prior must be a map, positions, boxes, a table or a result, not {type(prior).__name__}"
        ) from None
    if array.size == 0:
        raise InputError("the prior is empty: it has no sources")
    if array.shape == grid.shape:
        image = np.where(np.isfinite(array), array, 0)
        if (image < 0).any() or not image.any():
            raise InputError(
                f"the prior map is {'negative in places' if image.any() else 'empty'}: it must hold probabilities"
            )
        return Prior(image=(image / image.max()).astype(np.float32))
    if array.ndim != 2 or array.shape[1] not in (2, 4):
        raise InputError(
            f"the prior has shape {array.shape}: give a map of {grid.shape}, (N, 2) positions or (N, 4) boxes"
        )
    boxes = np.hstack([(array[:, :2] + array[:, -2:]) / 2, np.abs(array[:, -2:] - array[:, :2]) / 2])
    boxes = boxes[on_image(boxes[:, :2], grid.shape)]
    if not len(boxes):
        raise InputError(f"the prior is off the image: none of its {len(array)} sources lies on it")
    return Prior(boxes=boxes)
