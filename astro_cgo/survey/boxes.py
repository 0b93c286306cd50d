"""Rectangles of a mosaic."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LATTICE = 32  # windows start at multiples of this, so that all lay their blocks and cells on one lattice


class Box(NamedTuple):
    """The rows from y0 up to y1, and the columns from x0 up to x1."""

    y0: int
    y1: int
    x0: int
    x1: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.y1 - self.y0, self.x1 - self.x0

    @property
    def name(self) -> str:
        return "_".join(map(str, self))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Return its slices in an image of an outer box."""
        return slice(self.y0 - outer.y0, self.y1 - outer.y0), slice(self.x0 - outer.x0, self.x1 - outer.x0)

    def grown(self, margin: int, shape: tuple[int, ...]) -> "Box":
        """Return it with a margin, inside an image of this shape, and starting on the lattice."""
        y0, x0 = (max(start - margin, 0) // LATTICE * LATTICE for start in (self.y0, self.x0))
        return Box(y0, min(self.y1 + margin, shape[0]), x0, min(self.x1 + margin, shape[1]))

    def overlap(self, other: "Box") -> "Box | None":
        """Return the part that is in both, or None."""
        box = Box(max(self.y0, other.y0), min(self.y1, other.y1), max(self.x0, other.x0), min(self.x1, other.x1))
        return box if min(box.shape) > 0 else None

    def joined(self, other: "Box") -> "Box":
        """Return the smallest box that holds both."""
        return Box(min(self.y0, other.y0), max(self.y1, other.y1), min(self.x0, other.x0), max(self.x1, other.x1))

    def depth(self, y: NDArray, x: NDArray) -> NDArray:
        """Return how far inside it some pixels lie; it is negative outside."""
        along_y = np.minimum(y + 0.5 - self.y0, self.y1 - y - 0.5)
        along_x = np.minimum(x + 0.5 - self.x0, self.x1 - x - 0.5)
        return np.minimum(along_y, along_x)


def tiles(shape: tuple[int, ...], side: int) -> list[Box]:
    """Cut an image into even tiles of at most about ``side`` pixels, in raster order."""
    rows = pairwise(_edges(shape[0], side))
    columns = list(pairwise(_edges(shape[1], side)))
    return [Box(y0, y1, x0, x1) for y0, y1 in rows for x0, x1 in columns]


def _edges(size: int, side: int) -> list[int]:
    """Return where the tiles start along one axis, and where the last ends."""
    count = math.ceil(size / side)
    step = math.ceil(size / count / LATTICE) * LATTICE
    return [*range(0, size, step), size]


def join_overlapping(boxes: list[Box], largest: int) -> list[Box]:
    """Join boxes that overlap, as long as no side passes ``largest``."""
    joined: list[Box] = []

    def partner(box: Box) -> Box | None:
        return next((one for one in joined if one.overlap(box) and max(one.joined(box).shape) <= largest), None)

    for box in sorted(set(boxes)):
        while other := partner(box):
            joined.remove(other)
            box = box.joined(other)
        joined.append(box)
    return sorted(joined)
