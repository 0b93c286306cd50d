"""Where each source is, and its shape and Kron radius, as photutils defines them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._kernels import apertures, moments
from .._threads import Threads
from ..image.filters import smooth
from ..image.robust import level_and_scatter, thin
from ..segmentation.segments import Segments
from .parameters import CatalogParameters

PIXEL_VARIANCE = 1 / 12  # pixels squared: that of a uniformly lit pixel, than which no source is thinner
NOISE_SAMPLES = 1 << 14  # pixels on which the noise of the detection image is measured

# These are photutils' defaults, so that the table agrees with its catalogues.
KRON_FACTOR = 2.5  # the Kron aperture, in Kron radii
MIN_KRON_RADIUS = 1.4  # in units of a source's 1-sigma ellipse
KRON_REACH = 6.0  # in the same units: the light within this gives the Kron radius


def shape_image(detection: NDArray, segments: Segments, parameters: CatalogParameters, threads: Threads) -> NDArray:
    """Return the image on which centroids and shapes are measured: a little blurred, and 0 in the faint outskirts."""
    labels = segments.labels
    image = np.where(detection == detection, detection, 0)
    is_double = image.dtype != np.float32
    if is_double:  # the kernels work in float32, whose range the values may exceed
        scale = float(np.abs(image).max(initial=0)) or 1.0
        image = (image / scale).astype(np.float32)

    sky = thin(image.ravel(), NOISE_SAMPLES)[thin(labels.ravel(), NOISE_SAMPLES) == 0]
    _, noise = level_and_scatter(sky[sky != 0])
    image = smooth(image, parameters.shape_smoothing, threads)
    peaks = np.zeros(len(segments.seed), np.float32)
    moments.dim_outskirts(image, labels, parameters.shape_min_snr * noise, parameters.shape_min_peak_fraction, peaks)
    return image * np.float64(scale) if is_double else image


def kron_radii(image: NDArray, labels: NDArray, ellipses: NDArray) -> NDArray:
    """Return the light's mean radius in units of each ellipse, a row of x, y and the variances xx, xy and yy."""
    radii = np.empty(len(ellipses))
    apertures.kron_radii(image, labels, ellipses, KRON_REACH, radii)
    return np.where(radii > KRON_REACH, np.nan, np.maximum(radii, MIN_KRON_RADIUS))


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
        labels = segments.labels
        height, width = labels.shape
        count = len(segments.seed)

        # Moments are taken about each seed, so that no precision is lost far from the image's origin.
        seed_y, seed_x = np.divmod(segments.seed.astype(np.intp), max(width, 1))
        seeds = np.column_stack([seed_x, seed_y])
        boxes = np.tile(np.int32([width, 0, height, 0, 0]), (count, 1))
        sums = np.zeros((count, 6))
        moments.measure_moments(light, labels, seeds, boxes, sums)

        flux = np.where(sums[:, 0] > 0, sums[:, 0], np.nan)
        x, y, xx, xy, yy = sums.T[1:] / flux
        centroids = seeds + np.nan_to_num([x, y]).T
        variances = _at_least_a_pixel_wide(xx - x * x, xy - x * y, yy - y * y)
        ellipses = np.column_stack([centroids, *variances])
        return cls(boxes, ellipses, kron_radii(detection, labels, ellipses))

    @property
    def axes(self) -> tuple[NDArray, NDArray]:
        """The standard deviations along the major and the minor axis."""
        mean, half_difference = _eigenvalues(*self.ellipses.T[2:])
        return np.sqrt(mean + half_difference), np.sqrt(mean - half_difference)

    @property
    def orientation(self) -> NDArray:
        """The angle of the major axis, in degrees above -90 and up to 90."""
        xx, xy, yy = self.ellipses.T[2:]
        angle = np.degrees(0.5 * np.arctan2(2 * xy, xx - yy))
        return 90 - (90 - angle) % 180


def _eigenvalues(xx: NDArray, xy: NDArray, yy: NDArray) -> tuple[NDArray, NDArray]:
    """Return the mean of the variances along the major and the minor axis, and half their difference."""
    return (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)


def _at_least_a_pixel_wide(xx: NDArray, xy: NDArray, yy: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Raise the variance along each axis to that of a pixel, keeping the orientation."""
    mean, half_difference = _eigenvalues(xx, xy, yy)
    major = np.maximum(mean + half_difference, PIXEL_VARIANCE)
    minor = np.maximum(mean - half_difference, PIXEL_VARIANCE)
    mean = (major + minor) / 2
    anisotropy_kept = (major - minor) / np.maximum(2 * half_difference, 1e-30)
    stretch = anisotropy_kept * (xx - yy) / 2
    return mean + stretch, anisotropy_kept * xy, mean - stretch
