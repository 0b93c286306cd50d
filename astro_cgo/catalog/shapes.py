"""Where each source is, and its shape and Kron radius, as photutils defines them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._kernels import apertures, moments
from .._threads import Threads
from ..image.filters import smooth
from ..image.robust import level_and_scatter, thin
from ..segmentation.segments import Segments

SMOOTHING = 0.7  # the sigma, in pixels, of the blur under which centroids and shapes are measured
SHAPE_LEVEL, SHAPE_SHARE = 1.5, 0.2  # light below this many sigmas and this share of the peak is left out of them
PIXEL_VARIANCE = 1 / 12  # no source is thinner than a pixel
KRON_FACTOR, LEAST_KRON, KRON_REACH = 2.5, 1.4, 6.0  # photutils' defaults


def shape_image(detection: NDArray, segments: Segments, threads: Threads) -> NDArray:
    """Return the image on which centroids and shapes are measured: a little blurred, and 0 in the faint outskirts."""
    image, labels = np.where(detection == detection, detection, 0), segments.labels
    scale = 1.0 if image.dtype == np.float32 else float(np.abs(image).max(initial=0)) or 1.0
    image = image if image.dtype == np.float32 else (image / scale).astype(np.float32)
    sky = thin(image.ravel(), 1 << 14)[thin(labels.ravel(), 1 << 14) == 0]
    noise, image = level_and_scatter(sky[sky != 0])[1], smooth(image, SMOOTHING, threads)
    moments.dim_outskirts(image, labels, SHAPE_LEVEL * noise, SHAPE_SHARE, np.zeros(len(segments.seed), np.float32))
    return image if detection.dtype == np.float32 else image * np.float64(scale)


@dataclass(frozen=True)
class Shapes:
    """A row for each source.

    ``boxes`` holds the least and greatest x, then y, and the area. ``ellipses`` holds the centroid, or the seed
    where there is no light, and the variances xx, xy and yy, or NaN.
    """

    boxes: NDArray
    ellipses: NDArray
    kron_radius: NDArray

    @classmethod
    def measure(cls, detection: NDArray, light: NDArray, segments: Segments) -> "Shapes":
        """Take the moments of the ``light`` of `shape_image`, and the Kron radii of the detection image."""
        labels, count = segments.labels, len(segments.seed)
        seeds = np.column_stack(np.divmod(segments.seed.astype(np.intp), max(labels.shape[1], 1))[::-1])
        boxes, sums = np.tile(np.int32([labels.shape[1], 0, labels.shape[0], 0, 0]), (count, 1)), np.zeros((count, 6))
        moments.measure_moments(light, labels, seeds, boxes, sums)
        x, y, xx, xy, yy = sums.T[1:] / np.where(sums[:, 0] > 0, sums[:, 0], np.nan)
        xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
        middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        long, short = (np.maximum(middle + sign * spread, PIXEL_VARIANCE) for sign in (1, -1))
        middle, share = (long + short) / 2, (long - short) / np.maximum(2 * spread, 1e-30)
        xx, xy, yy = middle + share * (xx - yy) / 2, share * xy, middle - share * (xx - yy) / 2
        ellipses = np.column_stack([seeds + np.nan_to_num([x, y]).T, xx, xy, yy])
        radius = np.empty(count)
        apertures.kron_radii(detection, labels, ellipses, KRON_REACH, radius)
        return cls(boxes, ellipses, np.where(radius > KRON_REACH, np.nan, np.maximum(radius, LEAST_KRON)))

    @property
    def axes(self) -> tuple[NDArray, NDArray]:
        """The standard deviations along the major and the minor axis."""
        xx, xy, yy = self.ellipses.T[2:]
        spread = np.hypot((xx - yy) / 2, xy)
        return np.sqrt((xx + yy) / 2 + spread), np.sqrt((xx + yy) / 2 - spread)

    @property
    def orientation(self) -> NDArray:
        """Of the major axis, in degrees above -90 and up to 90."""
        xx, xy, yy = self.ellipses.T[2:]
        return 90 - (90 - np.degrees(0.5 * np.arctan2(2 * xy, xx - yy))) % 180
