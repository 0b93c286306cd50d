"""Faint, long offsets of the sky along columns or rows, as chip gaps and bad columns leave in a stack.

Each column is cut into segments. A stripe is a run of segments whose medians all stand out from those beside them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from .._kernels.grids import sort_rows
from .._kernels.pixels import add_stripes
from ..image.robust import quantile
from .blocks import BLOCK, COVERAGE, MEAN, SKY
from .parameters import CalibrationParameters

SEGMENT = 16  # blocks in the length of a segment
SIGMA_PER_MAD = 1.48  # a Gaussian's sigma over its median absolute deviation
MEDIAN_NOISE = 1.2  # about the noise of the median of 16 Gaussian values, over that of their mean
STRIPE_MARGIN = (3, 5)  # segments and blocks: the box by which a stripe is grown, to hold its faint ends and sides
SOURCE_MARGIN = (5, 1)  # the same for a bright source, where no offset is measured


@dataclass(frozen=True)
class Stripes:
    """The offsets of some ``lines`` (columns, or rows if ``transposed``) in each segment of their length."""

    transposed: bool
    lines: NDArray
    offsets: NDArray

    def add_to(self, image: NDArray, scale: float) -> None:
        """Add the offsets, times ``scale``, to an image."""
        add_stripes(image, self.transposed, self.lines, np.ascontiguousarray(self.offsets), SEGMENT * BLOCK, scale)


def find_stripes(pixels: NDArray, grids: NDArray, noise: float, parameters: CalibrationParameters) -> list[Stripes]:
    """Return the stripes of a band that has NaN where data are missing."""
    if max(pixels.shape) < parameters.stripe_min_segments * SEGMENT * BLOCK:
        return []
    sky = grids[SKY]
    excess = (grids[MEAN] - sky) * (grids[COVERAGE] > 0)
    along_columns = _find_columns(pixels, excess, sky, noise, parameters, transposed=False)
    along_rows = _find_columns(pixels.T, excess.T, sky.T, noise, parameters, transposed=True)
    return [stripes for stripes in (along_columns, along_rows) if stripes is not None]


def _find_columns(
    pixels: NDArray, excess: NDArray, sky: NDArray, noise: float, parameters: CalibrationParameters, *, transposed: bool
) -> Stripes | None:
    """Find the stripes on blocks, whose ``excess`` over the ``sky`` is given, and then measure each pixel column."""
    too_short = len(pixels) < parameters.stripe_min_segments * SEGMENT * BLOCK
    if too_short or excess.shape[1] < parameters.stripe_baseline_width:
        return None
    medians = _segment_medians(excess)
    baseline = _running_median(medians, parameters.stripe_baseline_width)
    striped = _find_runs(medians - baseline, noise, parameters)
    if striped is None:
        return None
    sources = medians > parameters.stripe_max_brightness * noise
    striped = ndimage.maximum_filter(striped, STRIPE_MARGIN) & ~ndimage.maximum_filter(sources, SOURCE_MARGIN)
    lines = np.flatnonzero(np.repeat(striped.any(0), BLOCK)[: pixels.shape[1]])
    if len(lines) == 0:
        return None

    block_columns = lines // BLOCK
    block_rows = len(pixels) // BLOCK
    residuals = pixels[: block_rows * BLOCK, lines].reshape(block_rows, BLOCK, -1)
    residuals = residuals - sky[:block_rows, None, block_columns]
    offsets = _segment_medians(np.nan_to_num(residuals).mean(1))
    segments = len(offsets)
    offsets -= baseline[:segments, block_columns]
    offsets = ndimage.median_filter(offsets, (3, 1), mode="mirror")
    return Stripes(transposed, lines, offsets * striped[:segments, block_columns])


def _find_runs(offsets: NDArray, noise: float, parameters: CalibrationParameters) -> NDArray | None:
    """Return which segments lie in a long run of significant offsets of one sign, or None if none does."""
    length = parameters.stripe_min_segments
    measured_scatter = SIGMA_PER_MAD * quantile(np.abs(offsets), 0.5)
    white_scatter = MEDIAN_NOISE * noise / BLOCK / SEGMENT**0.5
    limit = parameters.stripe_min_snr * max(measured_scatter, white_scatter)
    runs = np.array([offsets[shift : len(offsets) - length + 1 + shift] for shift in range(length)])
    starts = (runs.min(0) > limit) | (runs.max(0) < -limit)
    if not starts.any():
        return None
    padded = np.pad(starts, ((length - 1, length - 1), (0, 0)))
    return sliding_window_view(padded, length, axis=0).any(-1)


def _segment_medians(columns: NDArray) -> NDArray:
    """Return the median of each whole segment of each column."""
    segments = columns[: len(columns) // SEGMENT * SEGMENT].reshape(-1, SEGMENT, columns.shape[1])
    ordered = _sorted(segments.swapaxes(0, 1))
    return 0.5 * (ordered[SEGMENT // 2 - 1] + ordered[SEGMENT // 2])


def _running_median(rows: NDArray, width: int) -> NDArray:
    """Return the median over an odd ``width`` along each row, mirrored at its ends."""
    last = rows.shape[1] - 1
    windows = np.arange(last + 1) + np.arange(width)[:, None] - width // 2
    mirrored = last - np.abs(last - np.abs(windows))
    return _sorted(rows[:, mirrored].swapaxes(0, 1))[width // 2]


def _sorted(planes: NDArray) -> NDArray:
    """Sort along the first axis, which is short."""
    ordered = np.array(planes, np.float32, order="C")
    sort_rows(ordered.reshape(len(ordered), -1))
    return ordered
