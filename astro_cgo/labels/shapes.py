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

FARTHEST = 1e7  # of a coordinate or a size
SMALLEST = 0.3  # semi-axis
CORNERS = 32  # of the polygon that stands for an ellipse

Box: TypeAlias = tuple[slice, slice]


def _numbers(values: Iterable[float]) -> tuple[float, ...]:
    """Round to what files and the page keep, so that a shape comes back equal."""
    numbers = tuple(round(float(value), 2) for value in values)
    if not all(abs(number) < FARTHEST for number in numbers):
        raise ValueError("a coordinate or a size is not finite, or is far off the image")
    return numbers


def _box(bounds: tuple[float, ...], shape: tuple[int, ...]) -> Box:
    left, bottom, right, top = bounds
    rows, columns = (
        slice(min(max(math.floor(low), 0), size), min(max(math.ceil(high) + 1, 0), size))
        for low, high, size in ((bottom, top, shape[0]), (left, right, shape[1]))
    )
    return rows, columns


@dataclass(frozen=True)
class Ellipse:
    """A centre, two semi-axes, and the angle of the first in degrees, from x towards y."""

    x: float
    y: float
    a: float
    b: float
    angle: float = 0.0

    def __post_init__(self) -> None:
        x, y, a, b, angle = _numbers((self.x, self.y, self.a, self.b, self.angle))
        vars(self).update(x=x, y=y, a=max(a, SMALLEST), b=max(b, SMALLEST), angle=angle)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x, self.y

    @property
    def area(self) -> float:
        return math.pi * self.a * self.b

    @property
    def bounds(self) -> tuple[float, ...]:
        """The least x and y, and the greatest."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        width, height = math.hypot(self.a * cos, self.b * sin), math.hypot(self.a * sin, self.b * cos)
        return self.x - width, self.y - height, self.x + width, self.y + height

    @property
    def corners(self) -> list[NDArray]:
        """The (x, y) rows of each outline."""
        turn = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
        places = (self.a * np.cos(turn) + 1j * self.b * np.sin(turn)) * np.exp(1j * math.radians(self.angle))
        return [np.column_stack([self.x + places.real, self.y + places.imag])]

    def radii(self, x: NDArray, y: NDArray) -> NDArray:
        """Return how far some places are from the centre, as a share of the way to the edge."""
        places = (x - self.x + 1j * (y - self.y)) * np.exp(-1j * math.radians(self.angle))
        return np.hypot(places.real / self.a, places.imag / self.b)

    def pixels(self, shape: tuple[int, ...]) -> tuple[Box, NDArray]:
        """Return a part of an image, and which of its pixels are inside. The central one always is."""
        box = _box(self.bounds, shape)
        y, x = np.ogrid[box]
        return box, (self.radii(x, y) <= 1) | ((x == round(self.x)) & (y == round(self.y)))

    def as_json(self) -> dict:
        return {"ellipse": astuple(self)}


@dataclass(frozen=True)
class Polygon:
    """One or more outlines, each as x, y, x, y and so on. The shape is all that lies in any of them."""

    rings: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        vars(self).update(rings=tuple(map(_numbers, self.rings)))
        if not self.rings or any(len(ring) < 6 or len(ring) % 2 for ring in self.rings):
            raise ValueError("a polygon needs the x and y of three corners or more")

    @classmethod
    def trace(cls, mask: NDArray, left: int = 0, bottom: int = 0) -> "Polygon":
        """Outline the pixels of a mask, holes included, whose first pixel is at (left, bottom)."""
        filled = ndimage.binary_fill_holes(np.pad(mask, 1), np.ones((3, 3)))
        rings = []
        for line in contour_generator(z=filled, line_type="Separate").lines(0.5):
            steps = np.diff(line, axis=0)
            corners = line[:-1][(steps != np.roll(steps, 1, 0)).any(1)]
            rings.append(tuple((corners + np.array([left - 1, bottom - 1])).ravel()))
        return cls(tuple(rings))

    @cached_property
    def corners(self) -> list[NDArray]:
        """The (x, y) rows of each outline."""
        return [np.reshape(ring, (-1, 2)) for ring in self.rings]

    @property
    def bounds(self) -> tuple[float, ...]:
        """The least x and y, and the greatest."""
        corners = np.concatenate(self.corners)
        return (*corners.min(0).tolist(), *corners.max(0).tolist())

    @cached_property
    def _moments(self) -> NDArray:
        total = np.zeros(3)
        for here in self.corners:
            after = np.roll(here, -1, 0)
            cross = here[:, 0] * after[:, 1] - after[:, 0] * here[:, 1]
            total += np.sign(cross.sum()) * np.array([cross.sum() / 2, *(cross @ (here + after) / 6)])
        return total

    @property
    def area(self) -> float:
        return float(self._moments[0])

    @property
    def centre(self) -> tuple[float, float]:
        x, y = self._moments[1:] / self.area if self.area > 1e-6 else self.corners[0].mean(0)
        return float(x), float(y)

    def pixels(self, shape: tuple[int, ...]) -> tuple[Box, NDArray]:
        """Return a part of an image, and which of its pixels are inside: those past an odd number of edges."""
        rows, columns = box = _box(self.bounds, shape)
        inside = np.zeros((rows.stop - rows.start, columns.stop - columns.start), bool)
        for corners in self.corners:
            here = corners - (columns.start, rows.start)
            after = np.roll(here, -1, 0)
            first, last = np.sort(np.ceil([here[:, 1], after[:, 1]]).clip(0, len(inside)).astype(int), axis=0)
            edge = np.repeat(np.arange(len(here)), last - first)
            y = np.arange(len(edge)) + (last - (last - first).cumsum())[edge]
            (x0, y0), (dx, dy) = here[edge].T, (after - here)[edge].T
            crossed = np.zeros((len(inside), inside.shape[1] + 1), bool)
            np.logical_xor.at(crossed, (y, np.ceil(x0 + (y - y0) * dx / dy).clip(0, inside.shape[1]).astype(int)), True)
            inside |= np.logical_xor.accumulate(crossed, axis=1)[:, :-1]
        return box, inside

    def as_json(self) -> dict:
        return {"polygon": self.rings}


Shape: TypeAlias = Ellipse | Polygon


def shape_from_json(value: dict) -> Shape:
    return Ellipse(*value["ellipse"]) if "ellipse" in value else Polygon(value["polygon"])
