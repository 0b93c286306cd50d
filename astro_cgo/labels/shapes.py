"""Ellipses and polygons in zero-based pixels. A pixel belongs to a shape if its centre lies inside."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from scipy import ndimage

from ..errors import InputError

DECIMALS = 2  # of a pixel, that files and the annotator's page keep
MAX_COORDINATE = 1e7  # pixels: far past any image, and exact to those decimals
MIN_SEMI_AXIS = 0.3  # pixels: so that an ellipse has an area, and can be seen and picked
ELLIPSE_CORNERS = 32  # of the polygon that stands for an ellipse; its area is within 1% of the ellipse's
EDGES_AT_ONCE = 256  # bounds the memory that filling takes, however many corners a file gives

Box: TypeAlias = tuple[slice, slice]


def _rounded(values: Iterable[float]) -> tuple[float, ...]:
    """Round to what files and the page keep, so that a shape comes back equal."""
    try:
        numbers = tuple(round(float(value), DECIMALS) for value in values)
    except TypeError as error:  # as for a quantity: a shape has no WCS by which to convert an angle
        raise InputError("a shape's coordinates and sizes must be plain numbers of pixels") from error
    if not all(abs(number) < MAX_COORDINATE for number in numbers):
        raise InputError("a coordinate or a size is not finite, or is far off the image")
    return numbers


def _box(bounds: tuple[float, ...], shape: tuple[int, ...]) -> Box:
    """Return the rows and columns of an image that hold some bounds."""

    def span(low: float, high: float, size: int) -> slice:
        start = min(max(math.floor(low), 0), size)
        stop = min(max(math.ceil(high) + 1, 0), size)
        return slice(start, stop)

    left, bottom, right, top = bounds
    return span(bottom, top, shape[0]), span(left, right, shape[1])


@dataclass(frozen=True)
class Ellipse:
    """An ellipse in an image's pixels.

    Its numbers are rounded to 0.01, as files keep them, so that it is read back equal.

    Parameters
    ----------
    x, y : float
        The centre. The first pixel's is (0, 0).
    a, b : float
        The semi-axes, in pixels. Each is made at least 0.3.
    angle : float, optional
        The direction of the axis ``a``, in degrees from x towards y.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If a number has a unit, is not finite, or is past 1e7.

    Examples
    --------
    >>> from astro_cgo.labels import Ellipse
    >>> Ellipse(20, 10, 4, 2).bounds
    (16.0, 8.0, 24.0, 12.0)
    """

    x: float
    y: float
    a: float
    b: float
    angle: float = 0.0

    def __post_init__(self) -> None:
        x, y, a, b, angle = _rounded((self.x, self.y, self.a, self.b, self.angle))
        vars(self).update(x=x, y=y, a=max(a, MIN_SEMI_AXIS), b=max(b, MIN_SEMI_AXIS), angle=angle)

    @property
    def centre(self) -> tuple[float, float]:
        """The x and y of the centre."""
        return self.x, self.y

    @property
    def area(self) -> float:
        """The area in pixels."""
        return math.pi * self.a * self.b

    @property
    def bounds(self) -> tuple[float, ...]:
        """The least x and y, and the greatest."""
        angle = math.radians(self.angle)
        cos, sin = math.cos(angle), math.sin(angle)
        half_width = math.hypot(self.a * cos, self.b * sin)
        half_height = math.hypot(self.a * sin, self.b * cos)
        return self.x - half_width, self.y - half_height, self.x + half_width, self.y + half_height

    @property
    def corners(self) -> list[NDArray]:
        """A list of one outline, as 32 rows of (x, y)."""
        phase = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
        upright = self.a * np.cos(phase) + 1j * self.b * np.sin(phase)
        offsets = upright * np.exp(1j * math.radians(self.angle))
        return [np.column_stack([self.x + offsets.real, self.y + offsets.imag])]

    def radii(self, x: NDArray, y: NDArray) -> NDArray:
        """Return the elliptical radius of some places.

        Parameters
        ----------
        x, y : ndarray
            Pixel positions, which broadcast together.

        Returns
        -------
        ndarray
            0 at the centre, and 1 on the edge.
        """
        offsets = x - self.x + 1j * (y - self.y)
        upright = offsets * np.exp(-1j * math.radians(self.angle))
        return np.hypot(upright.real / self.a, upright.imag / self.b)

    def pixels(self, shape: tuple[int, ...]) -> tuple[Box, NDArray]:
        """Find the pixels of an image that are inside. The one at the centre always is.

        Parameters
        ----------
        shape : (int, int)
            The image's height and width.

        Returns
        -------
        box : (slice, slice)
            The part of the image that holds the ellipse.
        inside : ndarray of bool
            Which pixels of that part are inside.
        """
        box = _box(self.bounds, shape)
        y, x = np.ogrid[box]
        central = (x == round(self.x)) & (y == round(self.y))
        return box, (self.radii(x, y) <= 1) | central

    def as_json(self) -> dict:
        """Describe the ellipse in types that JSON holds.

        Returns
        -------
        dict
            Its five numbers, under the key ``ellipse``.
        """
        return {"ellipse": astuple(self)}


@dataclass(frozen=True)
class Polygon:
    """All that lies within any of some outlines, in an image's pixels.

    Its numbers are rounded to 0.01, as files keep them, so that it is read back equal.

    Parameters
    ----------
    rings : tuple of tuple of float
        Each outline as x, y, x, y and so on. The first pixel's centre is (0, 0).

    Raises
    ------
    ~astro_cgo.errors.InputError
        If an outline has fewer than three corners, or a number has a unit, is not finite, or is past 1e7.

    Examples
    --------
    >>> from astro_cgo.labels import Polygon
    >>> triangle = Polygon([(0, 0, 6, 0, 0, 3)])
    >>> triangle.area, triangle.centre
    (9.0, (2.0, 1.0))
    """

    rings: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        vars(self).update(rings=tuple(map(_rounded, self.rings)))
        if not self.rings or any(len(ring) < 6 or len(ring) % 2 for ring in self.rings):
            raise InputError("a polygon needs the x and y of three corners or more")

    @classmethod
    def trace(cls, mask: NDArray, left: int = 0, bottom: int = 0) -> "Polygon":
        """Outline the pixels of a mask, with any holes filled.

        Parameters
        ----------
        mask : ndarray of bool
            A part of an image. At least one pixel must be true.
        left, bottom : int, optional
            The x and y in the image of the mask's first pixel.

        Returns
        -------
        Polygon
            It has an outline for each island, and its `pixels` are exactly those of the filled mask.
        """
        filled = ndimage.binary_fill_holes(np.pad(mask, 1), np.ones((3, 3)))
        padded_origin = np.array([left - 1, bottom - 1])
        rings = []
        for line in contour_generator(z=filled, line_type="Separate").lines(0.5):
            steps = np.diff(line, axis=0)
            turns = (steps != np.roll(steps, 1, 0)).any(1)  # a point on a straight run is no corner
            rings.append(tuple((line[:-1][turns] + padded_origin).ravel()))
        return cls(tuple(rings))

    @cached_property
    def corners(self) -> list[NDArray]:
        """A list of the outlines, each as rows of (x, y)."""
        return [np.reshape(ring, (-1, 2)) for ring in self.rings]

    @property
    def bounds(self) -> tuple[float, ...]:
        """The least x and y, and the greatest."""
        corners = np.concatenate(self.corners)
        return (*corners.min(0).tolist(), *corners.max(0).tolist())

    @cached_property
    def _moments(self) -> NDArray:
        """The area, and its first moments in x and y, by the shoelace formula."""
        total = np.zeros(3)
        for starts in self.corners:
            ends = np.roll(starts, -1, 0)
            cross = starts[:, 0] * ends[:, 1] - ends[:, 0] * starts[:, 1]
            signed = np.array([cross.sum() / 2, *(cross @ (starts + ends) / 6)])
            total += np.sign(signed[0]) * signed  # an outline may run either way round
        return total

    @property
    def area(self) -> float:
        """The sum of the outlines' areas, in pixels."""
        return float(self._moments[0])

    @property
    def centre(self) -> tuple[float, float]:
        """The x and y of the centroid."""
        x, y = self._moments[1:] / self.area if self.area > 1e-6 else self.corners[0].mean(0)
        return float(x), float(y)

    def pixels(self, shape: tuple[int, ...]) -> tuple[Box, NDArray]:
        """Find the pixels of an image that are inside.

        A pixel's centre on a left or lower edge is inside, and one on a right or upper edge is not.

        Parameters
        ----------
        shape : (int, int)
            The image's height and width.

        Returns
        -------
        box : (slice, slice)
            The part of the image that holds the polygon.
        inside : ndarray of bool
            Which pixels of that part are inside.
        """
        rows, columns = _box(self.bounds, shape)
        height, width = rows.stop - rows.start, columns.stop - columns.start
        inside = np.zeros((height, width), bool)
        for corners in self.corners:
            inside |= _fill(corners - (columns.start, rows.start), height, width)
        return (rows, columns), inside

    def as_json(self) -> dict:
        """Describe the polygon in types that JSON holds.

        Returns
        -------
        dict
            Its outlines, under the key ``polygon``.
        """
        return {"polygon": self.rings}


def _fill(corners: NDArray, height: int, width: int) -> NDArray:
    """Return the pixels that have an odd number of an outline's edges to their left.

    The libraries at hand do worse. For the 683 traced segments of a simulated field, the point-in-polygon
    tests of Matplotlib and of regions take 5 and 10 times the CPU time, and both settle centres that lie on
    an edge differently. Pillow is faster, but gets 5% of the pixels wrong, so a segmentation would not
    come back from its polygons.
    """
    next_corners = np.roll(corners, -1, 0)
    toggles = np.zeros((height, width + 1), bool)
    for first in range(0, len(corners), EDGES_AT_ONCE):
        batch = slice(first, first + EDGES_AT_ONCE)
        y, x = _row_crossings(corners[batch], next_corners[batch], height)
        np.logical_xor.at(toggles, (y, np.ceil(x).clip(0, width).astype(int)), True)
    return np.logical_xor.accumulate(toggles, axis=1)[:, :-1]


def _row_crossings(starts: NDArray, ends: NDArray, height: int) -> tuple[NDArray, NDArray]:
    """Return the y and x of each place where one of some edges crosses the middle of a row."""
    end_rows = np.ceil([starts[:, 1], ends[:, 1]]).clip(0, height).astype(int)
    first_row, stop_row = np.sort(end_rows, axis=0)
    counts = stop_row - first_row

    # List each edge once for each row that it crosses.
    edge = np.repeat(np.arange(len(starts)), counts)
    first_entry = counts.cumsum() - counts
    y = first_row[edge] + np.arange(len(edge)) - first_entry[edge]

    x0, y0 = starts[edge].T
    dx, dy = (ends - starts)[edge].T
    return y, x0 + (y - y0) * dx / dy


Shape: TypeAlias = Ellipse | Polygon


def shape_from_json(value: dict) -> Shape:
    """Return the shape that ``as_json`` described."""
    return Ellipse(*value["ellipse"]) if "ellipse" in value else Polygon(value["polygon"])
