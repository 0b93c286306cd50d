"""Decide which window's version of each source stands, and number the sources of the whole mosaic."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..segmentation.forest import on_cycles
from .boxes import Box
from .tile_images import TiledImage
from .windows import Window

# Two windows' seeds are one source within the larger of these; chosen by trial on simulated mosaics.
SAME_PIXELS = 2.5
SAME_SHARE = 0.35  # of the radius of a circle with the segment's area


def cut_sources(window: Window, sources: NDArray, shape: tuple[int, ...]) -> list[Box]:
    """Return the boxes of the sources that reach from a window's core to an edge of it that is not the mosaic's."""
    y0, y1, x0, x1 = (sources[side] for side in Box._fields)
    padded = window.padded
    at_edge = ((y0 == padded.y0) & (y0 > 0)) | ((y1 == padded.y1) & (y1 < shape[0]))
    at_edge |= ((x0 == padded.x0) & (x0 > 0)) | ((x1 == padded.x1) & (x1 < shape[1]))
    core = window.core
    in_core = (y0 < core.y1) & (y1 > core.y0) & (x0 < core.x1) & (x1 > core.x0)
    return [Box(*box) for box in sources[at_edge & in_core][list(Box._fields)].tolist()]


@dataclass(frozen=True)
class Numbering:
    """For each window, the mosaic's label of each of its own (0 if it does not stand), and that of its parent."""

    labels: list[NDArray]
    parents: list[NDArray]
    count: int

    @classmethod
    def make(cls, windows: list[Window], sources: list[NDArray]) -> "Numbering":
        """Number the ``sources`` of the windows, which are the tiles and then those about giants."""
        counts = [len(rows) for rows in sources]
        first_rows = np.cumsum([0, *counts[:-1]])
        window_of = np.repeat(np.arange(len(windows)), counts)
        rows = np.concatenate(sources)
        places = np.column_stack([rows["x"], rows["y"]]).astype(float)
        radius = np.maximum(SAME_SHARE * np.sqrt(rows["area"] / np.pi), SAME_PIXELS)

        kept = _choose_versions(places, radius, _depths(windows, sources), window_of)
        labels = (kept.cumsum() * kept).astype(np.int32)
        parent_rows = np.where(rows["parent"] > 0, first_rows[window_of] + rows["parent"] - 1, -1)
        parents = _parent_labels(labels, parent_rows, places, radius)
        parents[kept] = _without_cycles(parents[kept], rows["area"][kept])
        return cls(np.split(labels, first_rows[1:]), np.split(parents, first_rows[1:]), int(kept.sum()))


def _depths(windows: list[Window], sources: list[NDArray]) -> NDArray:
    """Return how far each seed lies inside its window's own area: its core, less the cores of later giants."""
    giants = [(index, window.core) for index, window in enumerate(windows) if not window.is_tile]
    depths = []
    for index, (window, rows) in enumerate(zip(windows, sources, strict=True)):
        depth = window.core.depth(rows["y"], rows["x"])
        for other, core in giants:
            if other > index and core.overlap(window.padded):
                depth = np.minimum(depth, -core.depth(rows["y"], rows["x"]))
        depths.append(depth)
    return np.concatenate(depths)


def _choose_versions(places: NDArray, radius: NDArray, depth: NDArray, window_of: NDArray) -> NDArray:
    """Return which rows stand: those in their window's own area, and one of each pair on a seam."""
    kept = depth > 0

    # Two windows may put a seed on a seam a little apart, so that both have it or neither does.
    on_seam = np.flatnonzero(np.abs(depth) < radius)
    if len(on_seam):
        neighbours = KDTree(places[on_seam]).query_ball_point(places[on_seam], radius[on_seam])
        for row, near in zip(on_seam, neighbours, strict=True):
            others = on_seam[near]
            distance = np.hypot(*(places[others] - places[row]).T)
            same_source = (window_of[others] != window_of[row]) & (distance <= radius[others])
            if same_source.any():
                twin = others[same_source][np.argmin(distance[same_source])]
                kept[row] = (depth[row], row) > (depth[twin], twin)

    # Each source keeps its seed's pixel, so no two may have the same.
    standing = np.flatnonzero(kept)
    first_at_pixel = np.unique(places[standing], axis=0, return_index=True)[1]
    kept[:] = False
    kept[standing[first_at_pixel]] = True
    return kept


def _parent_labels(labels: NDArray, parent_rows: NDArray, places: NDArray, radius: NDArray) -> NDArray:
    """Return the label of each row's parent, whose version in another window may be the one that stands."""
    kept = labels > 0
    has_parent = parent_rows >= 0
    parents = np.where(has_parent, labels[parent_rows], 0).astype(np.int32)
    orphans = np.flatnonzero(kept & has_parent & (parents == 0))
    if len(orphans):
        dropped = parent_rows[orphans]
        distance, nearest = KDTree(places[kept]).query(places[dropped])
        parents[orphans] = np.where(distance <= radius[dropped], nearest + 1, 0)
    parents[parents == labels] = 0
    return parents


def _without_cycles(parents: NDArray, areas: NDArray) -> NDArray:
    """Return each label's parent. If two windows each put a source on the other's, the larger lies on nothing."""
    parents = parents.copy()
    looped = on_cycles(parents - 1)
    parents[looped[areas[looped] >= areas[parents[looped] - 1]]] = 0
    return parents


class Claim(NamedTuple):
    """A window that reaches into a tile, its sources, and their labels in the mosaic (0 if they do not stand)."""

    window: Window
    sources: NDArray
    labels: NDArray


def paint(tile: Box, claims: list[Claim], folder: Path, image: TiledImage) -> NDArray:
    """Save a tile's labels, and return rows of a label and its area there.

    Where two windows claim a pixel, the smaller source gets it. Each source keeps its seed.
    """
    # The claims come in the order of their labels, so these are sorted.
    standing = np.concatenate([claim.labels[claim.labels > 0] for claim in claims])
    areas = np.concatenate([claim.sources["area"][claim.labels > 0] for claim in claims])

    labels = np.zeros(tile.shape, np.int32)
    for window, _, new_labels in claims:
        box = window.padded.overlap(tile)
        if box is None or not new_labels.any():
            continue
        painted = labels[box.within(tile)]
        claimed = window.load_labels(folder, np.pad(new_labels, (1, 0)))[box.within(window.padded)]
        contested = (painted > 0) & (claimed > 0)
        holder = painted[contested]
        claimant = claimed[contested]
        holder_is_smaller = areas[np.searchsorted(standing, holder)] < areas[np.searchsorted(standing, claimant)]
        claimed[contested] = np.where(holder_is_smaller, holder, claimant)
        np.copyto(painted, claimed, where=claimed > 0)
    for _, sources, new_labels in claims:
        inside = (new_labels > 0) & (tile.depth(sources["y"], sources["x"]) > 0)
        labels[sources["y"][inside] - tile.y0, sources["x"][inside] - tile.x0] = new_labels[inside]

    image.save(tile, labels if len(standing) else None)
    return np.column_stack(np.unique(labels[labels > 0], return_counts=True))
