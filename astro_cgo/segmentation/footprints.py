"""Fit a detector's segments to what the caller fixes: a footprint, a least area, a least contrast."""

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from .segments import Segments, connect, label_islands, relabel, spread


def find_islands(footprint: NDArray, n_pixels: int, connectivity: int, threads: Threads) -> tuple[NDArray, int]:
    """Label the connected regions of a footprint that have ``n_pixels`` or more, as photutils does."""
    if not footprint.any():
        return np.zeros(footprint.shape, np.int32), 0
    islands, count = label_islands(footprint, connectivity)
    large = np.bincount(islands[footprint], minlength=count + 1) >= n_pixels
    relabel(islands, (large.cumsum() * large).astype(np.int32), threads)
    return islands, int(large.sum())


def whole_islands(islands: NDArray, count: int, light: NDArray) -> Segments:
    """Make one source of each island, with its seed at the peak of ``light``."""
    pixels = np.flatnonzero(islands)
    island, values = islands.take(pixels) - 1, light.take(pixels)
    height, seed = np.full(count, -np.inf, values.dtype), np.full(count, islands.size)
    np.maximum.at(height, island, values)
    top = values == height[island]
    np.minimum.at(seed, island[top], pixels[top])
    return Segments(islands, seed, np.zeros(count, np.int32), height.astype(float))


def divide(
    whole: Segments,
    found: Segments,
    light: NDArray,
    n_pixels: int,
    contrast: float,
    connectivity: int,
    threads: Threads,
) -> Segments:
    """Share each island of ``whole`` among the ``found`` sources in it, and number them island by island.

    A source with fewer than ``n_pixels``, or less than ``contrast`` of its island's ``light``, gives
    way to the others, unless it is the island's brightest. An island with no source stays as it is.
    """
    footprint = whole.labels > 0
    found = found.keep(footprint.take(found.seed), threads)
    if not len(whole.seed):
        return found
    bare = np.ones(len(whole.seed), bool)
    bare[whole.labels.take(found.seed) - 1] = False
    seed = np.concatenate([found.seed, whole.seed[bare]])
    found.labels[~footprint] = 0
    np.put(found.labels, seed, np.arange(1, len(seed) + 1))
    labels = connect(found.labels, seed, connectivity)
    spread(labels, footprint, connectivity)
    parts = found.extended(Segments(labels, whole.seed[bare], whole.parent[bare], whole.significance[bare]))

    island = whole.labels.take(seed).astype(np.int64) - 1
    flux = np.bincount(labels[footprint], light[footprint].clip(0), len(seed) + 1)[1:]
    kept = (parts.areas() >= n_pixels) & (flux > contrast * np.bincount(island, flux)[island])
    order = np.lexsort((-flux, ~kept, island))
    kept[order[np.diff(island[order], prepend=-1) > 0]] = True
    parts = parts.keep(kept, threads, island * labels.size + seed)
    if not kept.all():
        spread(parts.labels, footprint, connectivity)
    return parts
