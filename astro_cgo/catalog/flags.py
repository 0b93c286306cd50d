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
from .parameters import CatalogParameters

PEAK_SEARCH = 2  # pixels: how far from its seed a source's peak in one band is looked for


class Flag(enum.IntFlag):
    """
    The bits of the table's ``flags`` column.

    A source's flags are the sum of the bits that apply to it, so 0 marks a clean source.

    Attributes
    ----------
    BLENDED : int
        1: its segment touches another.
    SATURATED : int
        2: its segment holds or touches a pixel that is saturated in some band.
    EDGE : int
        4: its segment reaches the edge of the image.
    MASKED : int
        8: its segment holds or touches a pixel that is masked or missing in some band.
    ARTEFACT : int
        16: it is likely a hot pixel, a cosmic ray, a trail, or a spike of a bright star.

    Examples
    --------
    Keep the rows of a table's ``flags`` that are neither saturated nor artefacts:

    >>> import numpy as np
    >>> from astro_cgo import Flag
    >>> flags = np.array([0, 1, 2, 17])
    >>> (flags & (Flag.SATURATED | Flag.ARTEFACT)) == 0
    array([ True,  True, False, False])
    >>> Flag(17).name
    'BLENDED|ARTEFACT'
    """

    BLENDED = 1
    SATURATED = 2
    EDGE = 4
    MASKED = 8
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


def find_hot_pixels(bands: list[CalibratedBand], seeds: NDArray, parameters: CatalogParameters) -> NDArray:
    """Return which sources are, in the band where their peak stands out most, sharper than the PSF allows."""
    highest_peak = np.zeros(len(seeds))
    hot = np.zeros(len(seeds), bool)
    for band in bands:
        if band.blank:
            continue
        peak, neighbours = _peak_and_neighbours(_snr_stamps(band, seeds))
        psf_at_one_pixel = np.exp(-0.5 * (FWHM_PER_SIGMA / band.fwhm) ** 2)
        # The neighbours are given 1 sigma more, so that noise does not make a faint star look sharp.
        too_sharp = neighbours + 1 < parameters.hot_max_neighbour_light * psf_at_one_pixel * peak
        hot = np.where(peak > highest_peak, too_sharp & (peak > parameters.hot_min_snr), hot)
        highest_peak = np.fmax(highest_peak, peak)
    return hot


def _snr_stamps(band: CalibratedBand, seeds: NDArray) -> NDArray:
    """Return the pixels around each seed in units of the noise, as (source, y, x), with NaN off the image."""
    height, width = band.data.shape
    y, x = np.divmod(seeds, width)
    offsets = np.arange(-PEAK_SEARCH - 1, PEAK_SEARCH + 2)
    rows = y[:, None, None] + offsets[:, None]
    columns = x[:, None, None] + offsets
    stamps = band.data[rows.clip(0, height - 1), columns.clip(0, width - 1)].astype(float)
    stamps[(rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)] = np.nan
    stamps /= band.block_noise[y // BLOCK, x // BLOCK, None, None]
    return stamps


def _peak_and_neighbours(stamps: NDArray) -> tuple[NDArray, NDArray]:
    """Return each stamp's peak inside its border, and the mean of its two neighbours along the fainter axis."""
    side = 2 * PEAK_SEARCH + 1
    inner = np.nan_to_num(stamps[:, 1:-1, 1:-1], nan=-np.inf)
    y, x = np.divmod(inner.reshape(-1, side * side).argmax(1), side)
    y, x = y + 1, x + 1
    source = np.arange(len(stamps))
    along_x = _mean_of_known(stamps[source, y, x - 1], stamps[source, y, x + 1])
    along_y = _mean_of_known(stamps[source, y - 1, x], stamps[source, y + 1, x])
    return stamps[source, y, x], np.fmin(along_x, along_y)


def _mean_of_known(one: NDArray, other: NDArray) -> NDArray:
    return 0.5 * (np.where(np.isnan(one), other, one) + np.where(np.isnan(other), one, other))


def find_trails(table: Table, fwhm: float, parameters: CatalogParameters) -> NDArray:
    """Return which rows are long, and no wider than the PSF allows, as a satellite's trail is."""
    major, minor = np.asarray(table["semimajor_axis"]), np.asarray(table["semiminor_axis"])
    elongated = major > parameters.trail_min_elongation * minor
    thin = minor < parameters.trail_max_width * fwhm / FWHM_PER_SIGMA
    return elongated & thin & (major > parameters.trail_min_length * fwhm)


def find_spikes(table: Table, parameters: CatalogParameters) -> NDArray:
    """Return which rows are faint and elongated, and point at a bright star nearby, as its diffraction spikes do."""
    names = ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "orientation", "significance", "area")
    x, y, major, minor, orientation, snr, area = (np.asarray(table[name], float) for name in names)
    is_round = major < parameters.spiked_star_max_elongation * minor
    concentrated = major**2 < parameters.spiked_star_max_spread * area
    stars = np.flatnonzero((snr > parameters.spiked_star_min_snr) & is_round & concentrated)
    spikes = np.zeros(len(table), bool)
    if not len(stars):
        return spikes

    # Pair each star with every row near it.
    positions = np.column_stack([x, y])
    reach = parameters.spike_reach * np.sqrt(area[stars] / np.pi)
    nearby = KDTree(positions).query_ball_point(positions[stars], reach)
    star = np.repeat(stars, [len(rows) for rows in nearby])
    row = np.concatenate(nearby).astype(int)

    direction = np.degrees(np.arctan2(y[row] - y[star], x[row] - x[star]))
    misalignment = (direction - orientation[row] + 90) % 180 - 90
    elongated = major[row] > parameters.spike_min_elongation * minor[row]
    faint = snr[row] < parameters.spike_max_brightness * snr[star]
    spikes[row[elongated & faint & (np.abs(misalignment) < parameters.spike_max_angle)]] = True
    return spikes
