"""Check a WCS against the sources themselves, since cutouts often keep a header that no longer fits them.

The constants were chosen by trial on real cutouts.
"""

from typing import Any

import numpy as np
from astropy.wcs.wcsapi import BaseWCSWrapper, HighLevelWCSWrapper
from numpy.typing import NDArray
from scipy import special
from scipy.spatial import KDTree

from .grid import Grid, convert, pixel_area

MAX_SHIFT = 25.0  # in pixels: the largest offset that is looked for
MIN_SHIFT = 0.75  # in pixels: a smaller offset is left alone
VOTE_RADIUS = 1.2  # in pixels: pairs of sources whose offsets are this close vote for each other
MIN_VOTES = 3
MAX_FALSE_ALARM = 0.01  # the expected number of offsets that would get as many votes by chance


def find_shift(peaks: NDArray, reference: NDArray) -> NDArray | None:
    """Return the (x, y) by which peaks plainly lie off the reference ones, or None."""
    peaks = peaks[np.isfinite(peaks).all(axis=1)]
    reference = reference[np.isfinite(reference).all(axis=1)]
    pairs = KDTree(peaks).sparse_distance_matrix(KDTree(reference), MAX_SHIFT, output_type="ndarray")
    offsets = peaks[pairs["i"]] - reference[pairs["j"]]
    if len(offsets) < MIN_VOTES:
        return None

    # True pairs share one offset, while chance pairs spread evenly over the disc that is searched.
    tree = KDTree(offsets)
    votes = tree.query_ball_point(offsets, VOTE_RADIUS, return_length=True)
    most_votes = votes.max()
    agreeing = tree.query_ball_point(offsets[votes.argmax()], VOTE_RADIUS)
    shift = np.median(offsets[agreeing], axis=0)

    # One vote is the pair's own, so chance must give at least one less than the most: a Poisson tail.
    expected_votes = (len(offsets) - most_votes) * (VOTE_RADIUS / MAX_SHIFT) ** 2
    false_alarms = len(offsets) * special.pdtrc(most_votes - 2, expected_votes)
    is_significant = most_votes >= MIN_VOTES and false_alarms < MAX_FALSE_ALARM
    return shift if is_significant and np.hypot(*shift) > MIN_SHIFT else None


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
    # Sources are compared in the coarser pixels of the two, which set how well they can agree.
    scale = max(pixel_area(other) / pixel_area(grid), 1) ** 0.5
    other_sources = convert(other.sources, other.wcs, grid.wcs)
    shift = find_shift(other_sources / scale, grid.sources / scale)
    if shift is None:
        return grid, ""
    x, y = shift * scale
    remark = f"; its sources show its WCS to be off by ({x:.1f}, {y:.1f}) pixels, so they set its place"
    return Grid(grid.shape, shifted(grid.wcs, shift * scale)), remark
