"""Decide which window's version of each source stands, and number the sources of the whole mosaic."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .boxes import Box
from .files import ImageFile
from .windows import Window, load_labels

Y, X, AREA, PARENT, BOX = 0, 1, 2, 3, slice(4, 8)  # the columns of a window's ``sources``
SAME_PIXELS, SAME_SHARE = 2.5, 0.35  # two windows' seeds are one source within this, or this share of its radius


def cut_sources(window: Window, sources: NDArray, shape: tuple[int, ...]) -> list[Box]:
    """Return the boxes of the sources that reach from a window's core to an edge of it that is not the mosaic's."""
    y0, y1, x0, x1 = sources[:, BOX].T
    core, seen = window.core, window.seen
    cut = ((y0 == seen.y0) & (y0 > 0)) | ((y1 == seen.y1) & (y1 < shape[0]))
    cut |= ((x0 == seen.x0) & (x0 > 0)) | ((x1 == seen.x1) & (x1 < shape[1]))
    cut &= (y0 < core.y1) & (y1 > core.y0) & (x0 < core.x1) & (x1 > core.x0)
    return [Box(*box) for box in sources[cut, BOX].tolist()]


@dataclass(frozen=True)
class Numbering:
    """For each window, the mosaic's label of each of its own (0 if it does not stand), and that of its parent."""

    labels: list[NDArray]
    parents: list[NDArray]
    count: int

    @classmethod
    def make(cls, windows: list[Window], sources: list[NDArray]) -> "Numbering":
        """The windows are the tiles, then those about giants; a later core takes its area from an earlier one."""
        giants, depths = [index for index, window in enumerate(windows) if not window.is_tile], []
        for index, (window, rows) in enumerate(zip(windows, sources, strict=True)):
            depth = window.core.depth(rows[:, Y], rows[:, X])
            for later in (windows[other].core for other in giants if other > index):
                if later.overlap(window.seen):
                    depth = np.minimum(depth, -later.depth(rows[:, Y], rows[:, X]))
            depths.append(depth)
        ends = np.cumsum([len(rows) for rows in sources])
        rows, depth = np.concatenate(sources), np.concatenate(depths)
        owner, places = np.searchsorted(ends, np.arange(len(rows)), "right"), rows[:, [X, Y]].astype(float)
        radius = np.maximum(SAME_SHARE * np.sqrt(rows[:, AREA] / np.pi), SAME_PIXELS)

        # Two windows may put a seed on a seam a little apart, so that both have it or neither does.
        kept = depth > 0
        near = np.flatnonzero(np.abs(depth) < radius)
        twins = KDTree(places[near]).query_ball_point(places[near], radius[near]) if len(near) else []
        for row, others in zip(near, twins, strict=True):
            others = near[others]
            others = others[
                (owner[others] != owner[row]) & (np.hypot(*(places[others] - places[row]).T) <= radius[others])
            ]
            if len(others):
                twin = others[np.argmin(np.hypot(*(places[others] - places[row]).T))]
                kept[row] = (depth[row], row) > (depth[twin], twin)
        kept[np.flatnonzero(kept)] = np.isin(
            np.arange(kept.sum()), np.unique(places[kept], axis=0, return_index=True)[1]
        )

        label = (kept.cumsum() * kept).astype(np.int32)
        above = np.where(rows[:, PARENT] > 0, np.pad(ends, (1, 0))[owner] + rows[:, PARENT] - 1, -1)
        parent = np.where(above >= 0, label[above], 0)
        lost = np.flatnonzero(kept & (above >= 0) & (parent == 0))  # the parent stands in another window
        if len(lost):
            distance, nearest = KDTree(places[kept]).query(places[above[lost]])
            parent[lost] = np.where(distance <= radius[above[lost]], nearest + 1, 0)
        parent[parent == label] = 0
        return cls(np.split(label, ends[:-1]), np.split(parent.astype(np.int32), ends[:-1]), int(kept.sum()))


def paint(core: Box, parts: list[tuple[Window, NDArray, NDArray]], folder: Path, file: ImageFile) -> NDArray:
    """Write a tile's labels, from each window's ``sources`` and their labels; return rows of a label and its area.

    Where two windows claim a pixel, the smaller source gets it. Each source keeps its seed.
    """
    labels = np.zeros(core.shape, np.int32)
    known, area = (
        np.concatenate([[0], *columns])
        for columns in zip(*((new[new > 0], rows[new > 0, AREA]) for _, rows, new in parts), strict=True)
    )
    for window, _, new in parts:
        if new.any() and (box := window.seen.overlap(core)):
            here, claims = (
                labels[box.within(core)],
                load_labels(window, folder, np.pad(new, (1, 0)))[box.within(window.seen)],
            )
            both = (here > 0) & (claims > 0)
            sizes = [area[np.searchsorted(known, image[both])] for image in (here, claims)]
            claims[both] = np.where(sizes[0] < sizes[1], here[both], claims[both])
            np.copyto(here, claims, where=claims > 0)
    for _, rows, new in parts:
        inside = (new > 0) & (core.depth(rows[:, Y], rows[:, X]) > 0)
        labels[rows[inside, Y] - core.y0, rows[inside, X] - core.x0] = new[inside]
    if len(known) > 1:
        file.write(labels, core)
    return np.column_stack(np.unique(labels[labels > 0], return_counts=True))
