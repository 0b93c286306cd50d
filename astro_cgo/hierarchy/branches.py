"""The branches of the max-tree of one channel."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import trees
from .._threads import SERIAL, Threads
from ..segmentation.forest import roots


@dataclass(frozen=True)
class Branches:
    """A max-tree cut into branches, one for each peak above a floor.

    A branch runs from its peak down to its ``saddle``, the level at which its component joins that
    of a higher peak, in the basin of branch ``neighbour``. Where it joins none above the floor, the
    saddle is the floor and the neighbour is -1. ``basins`` labels each pixel above the floor with
    1 + the branch that it climbs to. ``peaks`` are flat pixel indices, in raster order. ``members``
    lists the pixels above the floor, strip by strip.
    """

    peaks: NDArray
    height: NDArray
    saddle: NDArray
    neighbour: NDArray
    basins: NDArray
    members: list[NDArray]

    @property
    def prominence(self) -> NDArray:
        return self.height - self.saddle

    def main_branches(self, image: NDArray, floor: float, kept: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Cut the tree anew, so that the branch with more light goes on wherever two join.

        A galaxy then goes on past a brighter star that lies on it. Branches that are not ``kept``
        are first given to their neighbours. Return, for each branch, the one that it was given to
        and, where that is itself, its light down to its new saddle, that saddle and its neighbour.
        """
        holder = roots(np.where(kept, -1, self.neighbour))
        light = np.zeros(len(holder))
        for members in self.members:
            trees.weigh_basins(image.reshape(-1), self.basins.reshape(-1), members, light)
        light = np.bincount(holder, light, len(holder)).astype(float)
        joined = np.flatnonzero(kept & (self.neighbour >= 0))
        joined = joined[np.argsort(-self.saddle[joined], kind="stable")]
        pairs = np.array([joined, holder[self.neighbour[joined]]], np.int32).T.copy() + 1
        saddle, neighbour = np.full_like(self.saddle, floor), np.full_like(self.neighbour, -1)
        trees.join_basins(pairs, self.saddle[joined], light, True, saddle, neighbour)
        return holder, light, saddle, neighbour


def locate(image: NDArray, peaks: NDArray) -> NDArray:
    """Return the (x, y) of some peaks, given by flat index, from a parabola along each axis."""
    places = np.empty((len(peaks), 2))
    trees.locate(image, peaks, places)
    return places


def _point_uphill(image: NDArray, floor: float, rows: NDArray, y0: int, y1: int) -> tuple[NDArray, NDArray]:
    """Return a strip's pixels above the floor, and its peaks."""
    members = np.empty(rows.size, np.int32)
    peaks = np.empty((len(rows) + 1) * (rows.shape[1] + 1) // 4 + 1, np.intp)
    count, summits = trees.point_uphill(image, floor, rows, y0, y1, members, peaks)
    return members[:count].copy(), peaks[:summits].copy()


def find_peaks(image: NDArray, floor: float, threads: Threads = SERIAL) -> NDArray:
    """Return the flat indices of a float32 image's peaks above ``floor``."""

    def search(y0: int, y1: int) -> NDArray:
        return _point_uphill(image, floor, np.empty((y1 - y0, image.shape[1]), np.int32), y0, y1)[1]

    return np.concatenate(threads.strips(search, image.shape))


class Basins(NamedTuple):
    """Peaks, their basins and those basins' pixels, as in `Branches`, and the ``pairs`` that touch at some ``levels``.

    The passes run from the highest down, and a pair may be listed more than once.
    """

    peaks: NDArray
    labels: NDArray
    members: list[NDArray]
    pairs: NDArray
    levels: NDArray


def find_basins(image: NDArray, floor: float, threads: Threads = SERIAL) -> Basins:
    """Cut a float32 image, above ``floor``, into the basins of its peaks."""
    basins = np.empty(image.shape, np.int32)
    flat = basins.reshape(-1)

    def find_passes(members: NDArray) -> tuple[NDArray, NDArray]:
        pairs, levels = np.empty((4 * len(members), 2), np.int32), np.empty(4 * len(members), np.float32)
        count = trees.find_passes(image, basins, members, pairs, levels)
        return pairs[:count].copy(), levels[:count].copy()

    strips = threads.strips(lambda y0, y1: _point_uphill(image, floor, basins[y0:y1], y0, y1), image.shape)
    members, peaks = [strip[0] for strip in strips], np.concatenate([strip[1] for strip in strips])
    flat[peaks] = np.arange(1, len(peaks) + 1)
    threads.map(partial(trees.climb, flat), members)
    pairs, levels = map(np.concatenate, zip(*threads.map(find_passes, members), strict=True))
    order = (-levels).argsort(kind="stable")
    return Basins(peaks, basins, members, pairs.take(order, 0), levels[order])


def find_branches(image: NDArray, floor: float, threads: Threads = SERIAL) -> Branches:
    """Build the branches of the max-tree of a float32 image, above ``floor``."""
    peaks, basins, members, pairs, levels = find_basins(image, floor, threads)
    height = image.take(peaks)
    saddle, neighbour = np.full(len(peaks), floor, np.float32), np.full(len(peaks), -1, np.int32)
    trees.join_basins(pairs, levels, height.astype(float), False, saddle, neighbour)
    return Branches(peaks, height, saddle, neighbour, basins, members)
