"""The peaks of an image, their watershed basins, and the branches of its max-tree.

Images are float32 and hold no NaN. Pixels are 8-connected.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import trees
from .._threads import SERIAL, Threads
from ..segmentation.forest import roots


class Basins(NamedTuple):
    """An image cut into the basins of its peaks, above a floor.

    Attributes
    ----------
    peaks : ndarray
        The flat index of each peak, in raster order.
    labels : (y, x) ndarray
        For each pixel, 1 + the peak that it climbs to; 0 at or below the floor.
    strip_pixels : list of ndarray
        The flat indices of the pixels above the floor, strip by strip.
    pairs : (n, 2) ndarray
        The labels of basins that touch. A pair may be listed more than once.
    pass_levels : ndarray
        The level at which each pair touches, from the highest down.
    """

    peaks: NDArray
    labels: NDArray
    strip_pixels: list[NDArray]
    pairs: NDArray
    pass_levels: NDArray


class MainBranches(NamedTuple):
    """A pruned max-tree in which, wherever two branches join, the one with more flux goes on.

    Attributes
    ----------
    merged_into : ndarray
        For each branch, the kept one that it was given to, or itself.
    flux, saddle, neighbour : ndarray
        For a kept branch: its light down to its saddle, and that saddle and its neighbour as in `Branches`.
    """

    merged_into: NDArray
    flux: NDArray
    saddle: NDArray
    neighbour: NDArray


@dataclass(frozen=True)
class Branches:
    """A max-tree cut into branches, one for each peak above a floor.

    A branch runs from its peak down to the level at which its component joins that of a higher peak.

    Attributes
    ----------
    peaks, height : ndarray
        The flat index of each peak, in raster order, and the image's value there.
    saddle : ndarray
        The level at which the branch ends; the floor if it joins no other above that.
    neighbour : ndarray
        The branch whose basin lies across the saddle, or -1.
    basins : (y, x) ndarray
        For each pixel, 1 + the branch that it climbs to; 0 at or below the floor.
    strip_pixels : list of ndarray
        The flat indices of the pixels above the floor, strip by strip.
    """

    peaks: NDArray
    height: NDArray
    saddle: NDArray
    neighbour: NDArray
    basins: NDArray
    strip_pixels: list[NDArray]

    @property
    def prominence(self) -> NDArray:
        """How far each peak stands above its saddle."""
        return self.height - self.saddle

    def main_branches(self, image: NDArray, floor: float, kept: NDArray) -> MainBranches:
        """Give the branches that are not ``kept`` to their neighbours, and rank the rest by flux instead of height.

        A galaxy then goes on past a brighter star that lies on it.
        """
        merged_into = roots(np.where(kept, -1, self.neighbour))
        count = len(merged_into)
        basin_flux = np.zeros(count)
        for pixels in self.strip_pixels:
            trees.sum_basins(image.reshape(-1), self.basins.reshape(-1), pixels, basin_flux)
        flux = np.bincount(merged_into, basin_flux, count).astype(float)

        # The kept branches' saddles are the only passes left. Take them from the highest down, as labels.
        joined = np.flatnonzero(kept & (self.neighbour >= 0))
        joined = joined[np.argsort(-self.saddle[joined], kind="stable")]
        across = merged_into[self.neighbour[joined]]
        pairs = np.array([joined, across], np.int32).T.copy() + 1
        saddle = np.full_like(self.saddle, floor)
        neighbour = np.full_like(self.neighbour, -1)
        trees.join_basins(pairs, self.saddle[joined], flux, True, saddle, neighbour)
        return MainBranches(merged_into, flux, saddle, neighbour)


def _point_uphill(image: NDArray, floor: float, pointers: NDArray, y0: int, y1: int) -> tuple[NDArray, NDArray]:
    """Point each pixel of a strip at its highest neighbour. Return the pixels above the floor, and the peaks."""
    height, width = pointers.shape
    pixels = np.empty(pointers.size, np.int32)
    peaks = np.empty((height + 1) * (width + 1) // 4 + 1, np.intp)  # no two peaks touch
    n_pixels, n_peaks = trees.point_uphill(image, floor, pointers, y0, y1, pixels, peaks)
    return pixels[:n_pixels].copy(), peaks[:n_peaks].copy()


def find_peaks(image: NDArray, floor: float, threads: Threads = SERIAL) -> NDArray:
    """Return the flat indices of an image's peaks above ``floor``, in raster order."""

    def search(y0: int, y1: int) -> NDArray:
        pointers = np.empty((y1 - y0, image.shape[1]), np.int32)
        _, peaks = _point_uphill(image, floor, pointers, y0, y1)
        return peaks

    return np.concatenate(threads.strips(search, image.shape))


def find_basins(image: NDArray, floor: float, threads: Threads = SERIAL) -> Basins:
    """Cut an image, above ``floor``, into the basins of its peaks."""
    labels = np.empty(image.shape, np.int32)
    strips = threads.strips(lambda y0, y1: _point_uphill(image, floor, labels[y0:y1], y0, y1), image.shape)
    strip_pixels = [pixels for pixels, _ in strips]
    peaks = np.concatenate([found for _, found in strips])

    # Each peak gets its label, and every other pixel follows the pointers to one.
    flat = labels.reshape(-1)
    flat[peaks] = np.arange(1, len(peaks) + 1)
    threads.map(partial(trees.climb, flat), strip_pixels)

    def find_passes(pixels: NDArray) -> tuple[NDArray, NDArray]:
        room = 4 * len(pixels)  # a pixel is compared with its four earlier neighbours
        pairs = np.empty((room, 2), np.int32)
        levels = np.empty(room, np.float32)
        count = trees.find_passes(image, labels, pixels, pairs, levels)
        return pairs[:count].copy(), levels[:count].copy()

    passes = threads.map(find_passes, strip_pixels)
    pairs = np.concatenate([found for found, _ in passes])
    levels = np.concatenate([found for _, found in passes])
    highest_first = (-levels).argsort(kind="stable")
    return Basins(peaks, labels, strip_pixels, pairs.take(highest_first, 0), levels[highest_first])


def find_branches(image: NDArray, floor: float, threads: Threads = SERIAL) -> Branches:
    """Build the branches of an image's max-tree, above ``floor``."""
    basins = find_basins(image, floor, threads)
    height = image.take(basins.peaks)
    saddle = np.full(len(height), floor, np.float32)
    neighbour = np.full(len(height), -1, np.int32)
    trees.join_basins(basins.pairs, basins.pass_levels, height.astype(float), False, saddle, neighbour)
    return Branches(basins.peaks, height, saddle, neighbour, basins.labels, basins.strip_pixels)
