"""Fit a detector's segments to what the caller fixes: a footprint, a least area, a least contrast, bad pixels."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .._threads import Threads
from .segments import Segments, connect, label_islands, relabel, spread

# The pieces of a star have this S/N, lie within this many pixels, and have this share of unknown pixels between them.
PIECE_SNR, PIECE_REACH, PIECE_SHARE = 100.0, 150.0, 0.7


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


def join_across(found: Segments, unknown: NDArray) -> Segments:
    """Join the pieces of a saturated star: bright sources with next to nothing but ``unknown`` pixels between them."""
    width, around = unknown.shape[1], np.array([-3, 0, 3])
    beside = found.seed[:, None] + (around[:, None] * width + around).ravel()
    rows = np.flatnonzero((found.significance > PIECE_SNR) & unknown.take(beside, mode="clip").any(1))
    places = np.column_stack(np.divmod(found.seed[rows], width))
    pairs = KDTree(places).query_pairs(PIECE_REACH, output_type="ndarray")
    y, x = np.rint(np.linspace(places[pairs[:, 0]], places[pairs[:, 1]], 18)[1:-1]).astype(int).T
    one, other = rows[pairs].T
    held = found.labels[y, x] - 1
    joined = (unknown[y, x].mean(1) > PIECE_SHARE) & ((held == one[:, None]) | (held == other[:, None])).all(1)
    if not joined.any():
        return found
    one, other = np.where(found.significance[one] > found.significance[other], (one, other), (other, one))[:, joined]
    into = np.zeros(len(found.seed), np.int32)
    into[other] = one + 1
    return found.merge(into)
