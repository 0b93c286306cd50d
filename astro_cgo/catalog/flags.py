"""What may be wrong with a source's measurements, or with the source."""

import enum

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .._kernels import moments
from ..calibration.blocks import BLOCK
from ..calibration.image import CalibratedBand
from ..image.filters import FWHM_PER_SIGMA

SHARPNESS = 0.5  # a hot pixel's neighbours have less than this share of the light that the PSF would give them
TRAIL_LENGTH, TRAIL_WIDTH = 6.0, 1.6  # a trail's least elongation, and greatest width in sigmas of the PSF
SPIKE_STAR, SPIKE_SHARE = 1000.0, 0.01  # the least S/N of a star with spikes, and the most that a spike has of it
SPIKE_ELONGATION, SPIKE_ANGLE, SPIKE_REACH = 1.7, 12.0, 2.5  # the last is in radii of the star's segment


class Flag(enum.IntFlag):
    """The bits of the table's ``flags`` column."""

    #: Its segment touches another.
    BLENDED = 1
    #: Its segment holds or touches a pixel that is saturated in some band.
    SATURATED = 2
    #: Its segment reaches the edge of the image.
    EDGE = 4
    #: Its segment holds or touches a pixel that is masked or missing in some band.
    MASKED = 8
    #: It is likely a hot pixel, a cosmic ray, a trail, or a spike of a bright star.
    ARTEFACT = 16


def touching(labels: NDArray, count: int, mask: NDArray | None) -> NDArray:
    """Return which segments hold or touch the pixels of a mask or, if that is None, touch another segment."""
    marked = np.zeros(count, bool)
    moments.find_touching(labels, None if mask is None else mask.view(np.uint8), marked.view(np.uint8))
    return marked


def band_flags(band: CalibratedBand, labels: NDArray, count: int) -> NDArray:
    """Return the flags that one band raises."""
    flags = np.zeros(count, np.int16)
    for flag, mask in ((Flag.SATURATED, band.saturated), (Flag.MASKED, band.missing)):
        if mask is not None:
            flags[touching(labels, count, mask)] |= int(flag)
    return flags


def find_hot(bands: list[CalibratedBand], seeds: NDArray) -> NDArray:
    """Return which sources are, in the band where their peak stands out most, sharper than the PSF allows."""
    highest, hot = np.zeros(len(seeds)), np.zeros(len(seeds), bool)
    for band in bands:
        if band.blank:
            continue
        data, sources, offsets = band.data, np.arange(len(seeds)), np.arange(-3, 4)
        y, x = np.divmod(seeds, data.shape[1])
        rows, columns = y[:, None, None] + offsets[:, None], x[:, None, None] + offsets
        patch = data[rows.clip(0, len(data) - 1), columns.clip(0, data.shape[1] - 1)].astype(float)
        patch[(rows < 0) | (rows >= len(data)) | (columns < 0) | (columns >= data.shape[1])] = np.nan
        patch /= band.block_noise[y // BLOCK, x // BLOCK, None, None]
        row, column = np.divmod(np.nan_to_num(patch[:, 1:-1, 1:-1], nan=-np.inf).reshape(-1, 25).argmax(1), 5)
        peak, left, right, below, above = (
            patch[sources, row + 1 + dy, column + 1 + dx] for dy, dx in ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0))
        )
        beside = np.fmin(
            *(0.5 * (np.where(a == a, a, b) + np.where(b == b, b, a)) for a, b in ((left, right), (below, above)))
        )
        expected = np.exp(-0.5 * (FWHM_PER_SIGMA / band.fwhm) ** 2)
        sharp = (peak > 5) & (beside + 1 < SHARPNESS * expected * peak)
        hot, highest = np.where(peak > highest, sharp, hot), np.fmax(highest, peak)
    return hot


def find_streaks(table: Table, fwhm: float) -> NDArray:
    """Return which rows are trails, which are long and thin, or spikes, which point at a bright star nearby."""
    names = ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "orientation", "significance", "area")
    x, y, major, minor, angle, snr, area = (np.asarray(table[name], float) for name in names)
    streak = (major > TRAIL_LENGTH * minor) & (minor < TRAIL_WIDTH * fwhm / FWHM_PER_SIGMA) & (major > 2 * fwhm)
    stars = np.flatnonzero((snr > SPIKE_STAR) & (major < 1.3 * minor) & (major**2 < 0.02 * area))
    if len(stars):
        places = np.column_stack([x, y])
        near = KDTree(places).query_ball_point(places[stars], SPIKE_REACH * np.sqrt(area[stars] / np.pi))
        star, row = np.repeat(stars, [len(rows) for rows in near]), np.concatenate(near).astype(int)
        turn = (np.degrees(np.arctan2(y[row] - y[star], x[row] - x[star])) - angle[row] + 90) % 180 - 90
        spike = (major[row] > SPIKE_ELONGATION * minor[row]) & (snr[row] < SPIKE_SHARE * snr[star])
        streak[row[spike & (np.abs(turn) < SPIKE_ANGLE)]] = True
    return streak
