"""Fit a detector's segments to what the caller fixes: a footprint, a least area, a least contrast.

An island is a connected region of the footprint.
"""

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from .segments import Segments, connect, label_islands, relabel, spread


def find_islands(footprint: NDArray, n_pixels: int, connectivity: int, threads: Threads) -> tuple[NDArray, int]:
    """Label the islands that have ``n_pixels`` or more, as photutils does; return the labels and their number."""
    if not footprint.any():
        return np.zeros(footprint.shape, np.int32), 0
    islands, count = label_islands(footprint, connectivity)
    large = np.bincount(islands[footprint], minlength=count + 1) >= n_pixels
    relabel(islands, (large.cumsum() * large).astype(np.int32), threads)
    return islands, int(large.sum())


def whole_islands(islands: NDArray, count: int, light: NDArray) -> Segments:
    """Make one source of each island, with its seed at the peak of ``light``."""
    pixels = np.flatnonzero(islands)
    island = islands.take(pixels) - 1
    values = light.take(pixels)
    peak = np.full(count, -np.inf, values.dtype)
    np.maximum.at(peak, island, values)
    at_peak = values == peak[island]
    seed = np.full(count, islands.size - 1)  # on the image, even for a label that has no pixel
    np.minimum.at(seed, island[at_peak], pixels[at_peak])  # of equal pixels, the first
    return Segments(islands, seed, np.zeros(count, np.int32), peak.astype(float))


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
    parts = _fill_islands(whole, found, footprint, connectivity)

    island = whole.labels.take(parts.seed).astype(np.int64) - 1
    flux = np.bincount(parts.labels[footprint], light[footprint].clip(0), len(parts.seed) + 1)[1:]
    island_flux = np.bincount(island, flux)[island]
    kept = (parts.areas() >= n_pixels) & (flux > contrast * island_flux)

    # Sorted by island, then with those that passed first, then by falling flux, each island's first is always kept.
    order = np.lexsort((-flux, ~kept, island))
    starts_island = np.diff(island[order], prepend=-1) > 0
    kept[order[starts_island]] = True

    by_island_then_seed = island * footprint.size + parts.seed
    parts = parts.keep(kept, threads, by_island_then_seed)
    if not kept.all():
        spread(parts.labels, footprint, connectivity)
    return parts


def _fill_islands(whole: Segments, found: Segments, footprint: NDArray, connectivity: int) -> Segments:
    """Cut the sources to the footprint and grow them over it. An island with no source becomes one."""
    empty = np.ones(len(whole.seed), bool)
    empty[whole.labels.take(found.seed) - 1] = False
    seeds = np.concatenate([found.seed, whole.seed[empty]])
    found.labels[~footprint] = 0
    np.put(found.labels, seeds, np.arange(1, len(seeds) + 1))
    labels = connect(found.labels, seeds, connectivity)
    spread(labels, footprint, connectivity)
    return found.extended(Segments(labels, whole.seed[empty], whole.parent[empty], whole.significance[empty]))
