"""The half-light radius and the windowed centroid in one band, as photutils and SExtractor define them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import apertures as kernels
from ..calibration.image import CalibratedBand
from .apertures import WEIGHT_STEPS, Ellipses, ellipse_sums, weighted_sums
from .shapes import KRON_FACTOR, kron_radii

WINDOW_REACH = 4.0  # sigmas of the window at which it is cut off, as in photutils
MIN_WINDOW_RADIUS = 0.5  # pixels: the least half-light radius that sets the centroid's window, as in photutils
HALF_LIGHT_PER_SIGMA = np.sqrt(2 * np.log(2))  # the half-light radius of a round Gaussian


class Windowed(NamedTuple):
    """Each source's windowed centroid and half-light radius, in pixels, and its S/N under the window."""

    x: NDArray
    y: NDArray
    half_light_radius: NDArray
    snr: NDArray


def measure_windowed(band: CalibratedBand, labels: NDArray, shapes: Ellipses) -> Windowed:
    """Measure sources of some 1-sigma ellipses. Where that fails, their centres and the PSF's radius stand in."""
    radius = half_light_radii(band.data, labels, shapes)
    x, y = windowed_centroids(band.data, labels, shapes, radius)
    radius = np.where(radius > 0, radius, band.fwhm / 2)
    window = np.exp(-0.5 * WINDOW_REACH**2 * np.linspace(0, 1, WEIGHT_STEPS))
    reach = WINDOW_REACH * radius / HALF_LIGHT_PER_SIGMA
    flux, error, _ = weighted_sums(band.data, band.flux_error(), x, y, reach, window)
    return Windowed(x, y, radius, flux / error)


def half_light_radii(image: NDArray, labels: NDArray, shapes: Ellipses) -> NDArray:
    """Return the radii of the circles that hold half of each source's Kron flux, or NaN.

    The Kron radius is that of this image, so the size of a star follows the seeing of its band, as PSFEx needs.
    """
    kron_ellipses = shapes.scaled(KRON_FACTOR * kron_radii(image, labels, shapes.as_matrices()))
    kron_flux = ellipse_sums(image, image, labels, kron_ellipses).value
    widest_circles = np.column_stack([shapes.x, shapes.y, kron_ellipses.major])
    radii = np.empty(len(kron_flux))
    kernels.enclosing_radii(image, labels, widest_circles, 0.5 * kron_flux, radii)
    return radii


def windowed_centroids(
    image: NDArray, labels: NDArray, shapes: Ellipses, half_light_radius: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the x and y on which a Gaussian window of each source's half-light radius settles.

    A window that is lost, or that leaves the source's 1-sigma ellipse, gives the centre of that ellipse.
    """
    sigma = np.maximum(half_light_radius, MIN_WINDOW_RADIUS) / HALF_LIGHT_PER_SIGMA
    centres = np.empty((len(sigma), 2))
    kernels.windowed_centroids(image, labels, np.column_stack([shapes.x, shapes.y, sigma]), WINDOW_REACH, centres)
    x, y = centres.T

    dx, dy = x - shapes.x, y - shapes.y
    cos, sin = np.cos(shapes.angle), np.sin(shapes.angle)
    inside = np.hypot((dx * cos + dy * sin) / shapes.major, (dy * cos - dx * sin) / shapes.minor) <= 1
    return np.where(inside, x, shapes.x), np.where(inside, y, shapes.y)
