"""Sums over each source's apertures, as photutils defines them. Row i of every array belongs to label i + 1."""

from typing import NamedTuple

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from .._kernels import apertures as kernels

WEIGHT_STEPS = 256  # entries in a table of radial weights


class Flux(NamedTuple):
    """A measurement of each source, and its 1-sigma error."""

    value: NDArray
    error: NDArray


class Ellipses(NamedTuple):
    """The centres and semi-axes in pixels, and the angles of the major axes in radians, anticlockwise from x."""

    x: NDArray
    y: NDArray
    major: NDArray
    minor: NDArray
    angle: NDArray

    @classmethod
    def of_sources(cls, table: Table) -> "Ellipses":
        """Return the 1-sigma ellipses of the joined table's sources."""
        names = ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "orientation")
        x, y, major, minor, degrees = (np.asarray(table[name], float) for name in names)
        return cls(x, y, major, minor, np.radians(degrees))

    def scaled(self, factor: NDArray) -> "Ellipses":
        return self._replace(major=factor * self.major, minor=factor * self.minor)

    def as_matrices(self) -> NDArray:
        """Return the kernels' form: rows of x, y, and the xx, xy and yy of the rotated, squared semi-axes."""
        major2, minor2 = self.major**2, self.minor**2
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        xx = major2 * cos**2 + minor2 * sin**2
        xy = (major2 - minor2) * cos * sin
        yy = major2 * sin**2 + minor2 * cos**2
        return np.column_stack([self.x, self.y, xx, xy, yy])


def ellipse_sums(image: NDArray, error: NDArray, labels: NDArray, ellipses: Ellipses) -> Flux:
    """Sum over ellipses, with each pixel's exact overlap. Neighbours' pixels are replaced by their mirror images."""
    return _sums(image, error, labels, ellipses.as_matrices())


def circle_sums(image: NDArray, error: NDArray, labels: NDArray, x: NDArray, y: NDArray, radius: float) -> Flux:
    """Sum over circles of one radius, in the same way."""
    return _sums(image, error, labels, np.column_stack(np.broadcast_arrays(x, y, radius**2, 0, radius**2)))


def _sums(image: NDArray, error: NDArray, labels: NDArray, matrices: NDArray) -> Flux:
    sums = np.empty((len(matrices), 2))
    kernels.ellipse_sums(image, error, labels, matrices, sums)
    return Flux(sums[:, 0], sums[:, 1])


def weighted_sums(
    image: NDArray, error: NDArray, x: NDArray, y: NDArray, radius: NDArray | float, weights: NDArray
) -> NDArray:
    """Return, as three rows, the weighted sums, their errors, and the fraction of the weight that has data.

    ``weights`` is tabulated at even steps of the squared radius, from the centre to ``radius``.
    """
    circles = np.column_stack(np.broadcast_arrays(x, y, radius)).astype(float)
    sums = np.empty((len(circles), 3))
    kernels.weighted_sums(image, error, circles, weights, sums)
    total, variance, weight_with_data = sums.T
    whole_weight = np.pi * circles[:, 2] ** 2 * np.trapezoid(weights) / (len(weights) - 1)
    return np.array([total, np.sqrt(variance), weight_with_data / whole_weight])
