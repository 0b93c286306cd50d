"""Faint, long offsets of the sky along columns or rows, as chip gaps and bad columns leave in a stack."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from .._kernels.grids import sort_rows
from .._kernels.pixels import add_stripes
from ..image.robust import quantile
from .blocks import BLOCK, COVERAGE, MEAN, SKY

SEGMENT = 16  # blocks: offsets are medians over segments this long
LENGTH = 4  # segments: anything shorter may be a galaxy
WIDTH = 17  # blocks: an offset is taken against the median of this many columns
BRIGHTEST = 3.0  # in sigmas: anything brighter along a whole segment is a source


@dataclass(frozen=True)
class Stripes:
    """The offsets of some ``lines`` (columns, or rows if ``transposed``) in each segment of their length."""

    transposed: bool
    lines: NDArray
    offsets: NDArray

    def add_to(self, image: NDArray, scale: float) -> None:
        """Add the offsets, times ``scale``, to an image."""
        add_stripes(image, self.transposed, self.lines, np.ascontiguousarray(self.offsets), SEGMENT * BLOCK, scale)


def _segment_medians(columns: NDArray) -> NDArray:
    segments = columns[: len(columns) // SEGMENT * SEGMENT].reshape(-1, SEGMENT, columns.shape[1])
    ordered = _sorted(segments.swapaxes(0, 1))
    return 0.5 * (ordered[SEGMENT // 2 - 1] + ordered[SEGMENT // 2])


def _sorted(planes: NDArray) -> NDArray:
    """Sort along the first axis, which is short."""
    ordered = np.array(planes, np.float32, order="C")
    sort_rows(ordered.reshape(len(ordered), -1))
    return ordered


def find_stripes(band: NDArray, grids: NDArray, noise: float) -> list[Stripes]:
    """Return the stripes of a band that has NaN where data are missing."""
    if max(band.shape) < LENGTH * SEGMENT * BLOCK:
        return []
    sky, excess = grids[SKY], (grids[MEAN] - grids[SKY]) * (grids[COVERAGE] > 0)
    found = [_find_columns(band, excess, sky, noise, False), _find_columns(band.T, excess.T, sky.T, noise, True)]
    return [stripes for stripes in found if stripes is not None]


def _find_columns(band: NDArray, excess: NDArray, sky: NDArray, noise: float, transposed: bool) -> Stripes | None:
    if len(band) < LENGTH * SEGMENT * BLOCK or excess.shape[1] < WIDTH:
        return None
    medians = _segment_medians(excess)
    last = medians.shape[1] - 1
    windows = last - np.abs(last - np.abs(np.arange(last + 1) + np.arange(WIDTH)[:, None] - WIDTH // 2))  # mirrored
    base = _sorted(medians[:, windows].swapaxes(0, 1))[WIDTH // 2]
    offsets = medians - base
    limit = 2.2 * max(1.48 * quantile(np.abs(offsets), 0.5), 1.2 * noise / BLOCK / SEGMENT**0.5)
    runs = np.array([offsets[start : len(offsets) - LENGTH + 1 + start] for start in range(LENGTH)])
    starts = (runs.min(0) > limit) | (runs.max(0) < -limit)
    if not starts.any():
        return None
    striped = sliding_window_view(np.pad(starts, ((LENGTH - 1,) * 2, (0, 0))), LENGTH, axis=0).any(-1)
    striped = ndimage.maximum_filter(striped, (3, 5)) & ~ndimage.maximum_filter(medians > BRIGHTEST * noise, (5, 1))
    lines = np.flatnonzero(np.repeat(striped.any(0), BLOCK)[: band.shape[1]])
    if len(lines) == 0:
        return None
    block, rows = lines // BLOCK, len(band) // BLOCK
    pixels = band[: rows * BLOCK, lines].reshape(rows, BLOCK, -1) - sky[:rows, None, block]
    fine = _segment_medians(np.nan_to_num(pixels).mean(1))
    fine -= base[: len(fine), block]
    return Stripes(transposed, lines, ndimage.median_filter(fine, (3, 1), mode="mirror") * striped[: len(fine), block])
