"""The branches of the max-tree of one channel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._kernels import trees
from .._threads import SERIAL, Threads


@dataclass(frozen=True)
class Branches:
    """A max-tree cut into branches, one for each peak above a floor.

    A branch runs from its peak down to its ``saddle``, the level at which its component joins that
    of a higher peak, in the basin of branch ``neighbour``. Where it joins none above the floor, the
    saddle is the floor and the neighbour is -1. ``basins`` labels each pixel above the floor with
    1 + the branch that it climbs to. ``peaks`` are flat pixel indices, in raster order.
    """

    peaks: NDArray
    height: NDArray
    saddle: NDArray
    neighbour: NDArray
    basins: NDArray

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
        light = np.zeros(len(holder) + 1)
        trees.weigh_basins(image.reshape(-1), self.basins.reshape(-1), light)
        light = np.bincount(holder, light[1:], len(holder)).astype(float)
        joined = np.flatnonzero(kept & (self.neighbour >= 0))
        joined = joined[np.argsort(-self.saddle[joined], kind="stable")]
        pairs = np.column_stack([joined, holder[self.neighbour[joined]]]).astype(np.int32) + 1
        saddle, neighbour = np.full_like(self.saddle, floor), np.full_like(self.neighbour, -1)
        trees.join_basins(pairs, self.saddle[joined], light, True, saddle, neighbour)
        return holder, light, saddle, neighbour


def roots(parent: NDArray) -> NDArray:
    """Return the root of each node of a forest, in which a root has the parent -1."""
    above = np.where(parent < 0, np.arange(len(parent)), parent)
    while not np.array_equal(higher := above[above], above):
        above = higher
    return above


def locate(image: NDArray, peaks: NDArray) -> NDArray:
    """Return the (x, y) of some peaks, given by flat index, from a parabola along each axis."""
    height, width = image.shape
    top, places = image.take(peaks), []
    for pixel, step, size in ((peaks % width, 1, width), (peaks // width, width, height)):
        before, after = image.take(peaks - step, mode="clip"), image.take(peaks + step, mode="clip")
        shift = 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-9)
        places.append(pixel + shift.clip(-0.49, 0.49) * ((pixel > 0) & (pixel < size - 1)))
    return np.column_stack(places)


def nearest_pixels(centres: NDArray, width: int) -> NDArray:
    """Return the flat index of the pixel that holds each (x, y)."""
    x, y = (centres.T + 0.5).astype(np.intp)
    return y * width + x


def find_peaks(image: NDArray, floor: float, threads: Threads = SERIAL, basins: NDArray | None = None) -> NDArray:
    """Return the flat indices of the peaks above ``floor``; ``basins`` gets each pixel's way uphill."""

    def search(y0: int, y1: int) -> NDArray:
        rows = np.empty((y1 - y0, image.shape[1]), np.int32) if basins is None else basins[y0:y1]
        trees.point_uphill(image, floor, rows, y0, y1)
        return np.flatnonzero(rows == trees.PEAK) + y0 * image.shape[1]

    return np.concatenate(threads.strips(search, image.shape))


def find_basins(image: NDArray, floor: float, threads: Threads = SERIAL) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return a float32 image's peaks above ``floor``, their basins, and the pairs that touch with their passes.

    The passes run from the highest down, and a pair may be listed more than once.
    """
    basins = np.empty(image.shape, np.int32)
    flat, width = basins.reshape(-1), image.shape[1]

    def find_passes(y0: int, y1: int) -> tuple[NDArray, NDArray]:
        room = 4 * np.count_nonzero(basins[y0:y1])
        pairs, levels = np.empty((room, 2), np.int32), np.empty(room, np.float32)
        count = trees.find_passes(image, basins, y0, y1, pairs, levels)
        return pairs[:count].copy(), levels[:count].copy()

    peaks = find_peaks(image, floor, threads, basins)
    flat[peaks] = np.arange(1, len(peaks) + 1)
    threads.strips(lambda y0, y1: trees.climb(flat, y0 * width, y1 * width), image.shape)
    strips = threads.strips(find_passes, image.shape)
    pairs, levels = (np.concatenate(part) for part in zip(*strips, strict=True))
    order = np.argsort(-levels, kind="stable")
    return peaks, basins, pairs.take(order, 0), levels[order]


def find_branches(image: NDArray, floor: float, threads: Threads = SERIAL) -> Branches:
    """Build the branches of the max-tree of a float32 image, above ``floor``."""
    peaks, basins, pairs, levels = find_basins(image, floor, threads)
    height = image.take(peaks)
    saddle, neighbour = np.full_like(height, floor), np.full(len(peaks), -1, np.int32)
    trees.join_basins(pairs, levels, height.astype(float), False, saddle, neighbour)
    return Branches(peaks, height, saddle, neighbour, basins)
