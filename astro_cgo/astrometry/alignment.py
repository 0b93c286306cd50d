"""Check a WCS against the sources themselves, since cutouts often keep a header that no longer fits them."""

from typing import Any

import numpy as np
from astropy.wcs.wcsapi import BaseWCSWrapper, HighLevelWCSWrapper
from numpy.typing import NDArray
from scipy import special
from scipy.spatial import KDTree

from .grid import Grid, convert, pixel_area

SEARCH = 25.0  # in pixels: the largest offset that is looked for
AGREE = 1.2  # in pixels: pairs whose offsets are this close vote for each other
LEAST_SHIFT = 0.75  # in pixels: a smaller offset is left alone
LEAST_PAIRS, CHANCE = 3, 0.01  # an offset needs this many votes, and this low a chance of them


def find_shift(peaks: NDArray, reference: NDArray) -> NDArray | None:
    """Return the (x, y) by which peaks plainly lie off the reference ones, or None."""
    peaks, reference = (places[np.isfinite(places).all(1)] for places in (peaks, reference))
    pairs = KDTree(peaks).sparse_distance_matrix(KDTree(reference), SEARCH, output_type="ndarray")
    offsets = peaks[pairs["i"]] - reference[pairs["j"]]
    if len(offsets) < LEAST_PAIRS:
        return None
    tree = KDTree(offsets)
    votes = tree.query_ball_point(offsets, AGREE, return_length=True)
    shift = np.median(offsets[tree.query_ball_point(offsets[votes.argmax()], AGREE)], axis=0)
    by_chance = len(offsets) * special.pdtrc(votes.max() - 2, (len(offsets) - votes.max()) * (AGREE / SEARCH) ** 2)
    plain = votes.max() >= LEAST_PAIRS and by_chance < CHANCE
    return shift if plain and np.hypot(*shift) > LEAST_SHIFT else None


class _Shifted(BaseWCSWrapper):
    def __init__(self, wcs: Any, shift: NDArray) -> None:
        super().__init__(getattr(wcs, "low_level_wcs", wcs))
        self._shift = shift

    def pixel_to_world_values(self, x: Any, y: Any) -> Any:
        return self._wcs.pixel_to_world_values(x + self._shift[0], y + self._shift[1])

    def world_to_pixel_values(self, *world: Any) -> Any:
        x, y = self._wcs.world_to_pixel_values(*world)
        return x - self._shift[0], y - self._shift[1]


def shifted(wcs: Any, shift: NDArray) -> Any:
    """Return a WCS whose pixel (0, 0) is the given one's pixel ``shift``."""
    return HighLevelWCSWrapper(_Shifted(wcs, shift))


def checked_grid(grid: Grid, other: Grid) -> tuple[Grid, str]:
    """Return ``grid``, moved if the sources of both show that their WCSs disagree, and a remark if so."""
    if grid.sources is None or other.sources is None or not len(other.sources):
        return grid, ""
    scale = max(pixel_area(other) / pixel_area(grid), 1) ** 0.5
    if (shift := find_shift(convert(other.sources, other.wcs, grid.wcs) / scale, grid.sources / scale)) is None:
        return grid, ""
    x, y = shift * scale
    remark = f"; its sources show its WCS to be off by ({x:.1f}, {y:.1f}) pixels, so they set its place"
    return Grid(grid.shape, shifted(grid.wcs, shift * scale)), remark
