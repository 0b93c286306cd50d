"""The share of injected sources that a detector recovers, by magnitude and size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.stats import binom_conf_interval
from astropy.table import Table
from numpy.typing import NDArray
from scipy.spatial import KDTree
from tqdm import tqdm

from .._numbers import number_within, whole_number
from ..astrometry.grid import Grid
from ..astrometry.sizes import length
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..detectors.base import Detector
from ..detectors.cgo.detector import CGODetector
from ..errors import InputError
from ..image.band import Observation
from ..image.inputs import check_band_order
from ..segmentation.segments import Segments
from ..simulate.sources import MAX_STAMP_REACH, Source, overlap, render
from .images import one_image
from .instrument import Instrument

# The default grid, which spans the limit of a detector with its default alpha.
DEFAULT_RADII = (0.0, 1.0, 2.0, 4.0)  # FWHMs
FAINTEST_SNR = 1.5  # about that of a star of the faintest magnitude
MAGNITUDE_COUNT = 13
MAGNITUDE_STEP = 0.5

MAGNITUDE_RANGE = 25  # either side of a flux of one sigma
MAX_RADIUS = MAX_STAMP_REACH / 4  # pixels: a larger disc would be cut off by its stamp
STAMP_SNR = 100  # a stamp reaches as far as the wings of a source of this S/N matter

# These were chosen by trial on simulated fields.
SPACING = 8.0  # of the injected sources, in FWHMs or half-light radii
MATCH_FWHMS = 0.75  # a source is recovered within this many FWHMs
MATCH_RADII = 0.5  # plus this many half-light radii
MIN_SNR_GAIN = 2.0  # one on top of a real source must raise its S/N by this factor


def completeness(
    image: Any,
    detector: Detector | None = None,
    *,
    magnitudes: Sequence[float] | None = None,
    radii: Sequence[float | u.Quantity] | u.Quantity | None = None,
    band: str | None = None,
    count: int = 100,
    psf: Any = None,
    seed: int = 0,
    progress: bool = False,
) -> Table:
    """Measure the share of sources that a detector recovers from an image.

    Stars and smooth discs, in the field's typical colour and with its own PSF, are put at random
    places that have data. :doc:`/scoring` says when one counts as recovered.

    Parameters
    ----------
    image : array-like, `~astropy.nddata.NDData` or `~astro_cgo.Observation`
        One image, in any form that a detector takes. It is not altered.
    detector : `~astro_cgo.Detector`, optional
        The default is ``CGODetector()``.
    magnitudes : sequence of float, optional
        Total magnitudes. The default spans the limit in steps of 0.5. A band with no zero point is given 0.
    radii : sequence of float or `~astropy.units.Quantity`, optional
        Half-light radii before the PSF: in pixels or, if the image has a WCS, as angles. A star has 0.
        The default is 0, 1, 2 and 4 FWHMs.
    band : str, optional
        The band that the magnitudes are in. The default is the deepest.
    count : int, optional
        How many sources to inject for each magnitude and radius.
    psf : array-like or `~astro_cgo.simulate.ImagePSF`, optional
        One image, or one for each band. The default is that of `measure_psf`.
    seed : int, optional
        The same seed gives the same places and shapes.
    progress : bool, optional
        Whether to show a progress bar in a terminal.

    Returns
    -------
    `~astropy.table.Table`
        A row for each ``radius``, in pixels, and ``magnitude``. It has the numbers ``injected`` and
        ``recovered``, their ratio ``completeness``, and its 68% interval from ``low`` to ``high``.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the image is blank or holds several chips, the band is unknown, a value is out of its range,
        or a radius is an angle and there is no WCS.

    Examples
    --------
    >>> from astro_cgo.injection import completeness
    >>> from astro_cgo.simulate import simulate_field
    >>> image = simulate_field("single", (256, 256)).data
    >>> table = completeness(image, magnitudes=[-6, -2], radii=[0], count=20)
    >>> table["completeness"].round().tolist()
    [1.0, 0.0]
    """
    observation = one_image(image)
    count = whole_number("count", count)
    detector = detector or CGODetector()
    check_band_order(observation, psf=psf, fwhm=detector.fwhm)
    rng = np.random.default_rng(abs(seed))
    calibrated = calibrate(observation).require_data()
    pixel_radii = _radii_in_pixels(radii, calibrated, Grid(observation.shape, observation.wcs))
    instrument = Instrument.measure(calibrated, psf)
    band_index = _choose_band(band, calibrated, instrument)
    chosen_band = calibrated.usable[band_index]

    # Fluxes here are in units of the typical colour, which is in each band's sigmas.
    unit_flux = calibrated.typical_noise[band_index] * instrument.colour[band_index]
    unit_magnitude = (chosen_band.given.zero_point or 0) - 2.5 * np.log10(unit_flux)
    injector = _Injector(observation, calibrated, instrument, detector, detector.detect(observation).segments, rng)
    magnitudes = _choose_magnitudes(magnitudes, unit_magnitude, injector)
    fluxes = 10 ** (0.4 * (unit_magnitude - np.array(magnitudes)))

    rows = []
    for radius in tqdm(pixel_radii, disable=None if progress else True, unit="size", leave=False):
        bins = rng.permutation(np.repeat(np.arange(len(fluxes)), count))
        recovered = np.bincount(bins[injector.recover(fluxes[bins], radius)], minlength=len(fluxes))
        rows += [(radius, magnitude, count, number) for magnitude, number in zip(magnitudes, recovered, strict=True)]

    table = Table(rows=rows, names=("radius", "magnitude", "injected", "recovered"), units=(u.pix, u.mag, None, None))
    table["completeness"] = table["recovered"] / count
    table["low"], table["high"] = binom_conf_interval(table["recovered"], count)
    table.meta = {
        "band": chosen_band.name,
        "zero_point": chosen_band.given.zero_point,
        "notes": [*observation.notes, instrument.note],
        "settings": detector.settings,
    }
    return table


def _radii_in_pixels(radii: Any, image: CalibratedImage, grid: Grid) -> list[float]:
    if radii is None:
        radii = np.round(np.multiply(DEFAULT_RADII, np.median(image.fwhm)), 1)
    elif not np.iterable(radii):
        radii = [radii]
    for radius in radii:
        if isinstance(radius, u.Quantity) and not radius.unit.is_equivalent((u.pix, u.rad)):
            raise InputError(f"radii={radius} must be in pixels, or be an angle such as 0.7 * u.arcsec")
    return [length("a radius", radius, (0, MAX_RADIUS), grid) for radius in radii]


def _choose_band(name: str | None, image: CalibratedImage, instrument: Instrument) -> int:
    """Return the index of a band among the usable ones; by default, of the deepest."""
    if name is None:
        return int(instrument.colour.argmax())
    names = [band.name for band in image.usable]
    if name not in names:
        raise InputError(f"band={name!r} is unknown: choose from {', '.join(names)}")
    return names.index(name)


def _choose_magnitudes(magnitudes: Any, unit_magnitude: float, injector: "_Injector") -> list[float]:
    if magnitudes is None:
        unit_star_snr = np.linalg.norm(injector.stamp(0, 0, 0)[0])
        faintest = unit_magnitude - 2.5 * np.log10(FAINTEST_SNR / unit_star_snr)
        magnitudes = (np.ceil(faintest / MAGNITUDE_STEP) - np.arange(MAGNITUDE_COUNT)[::-1]) * MAGNITUDE_STEP
    low, high = round(unit_magnitude - MAGNITUDE_RANGE), round(unit_magnitude + MAGNITUDE_RANGE)
    return [number_within("a magnitude", value, low, high) for value in magnitudes]


@dataclass(frozen=True)
class _Injector:
    """Injects sources into an image, whose own are ``real``, and searches for them."""

    observation: Observation
    calibrated: CalibratedImage
    instrument: Instrument
    detector: Detector
    real: Segments
    rng: np.random.Generator

    def stamp(self, x: float, y: float, radius: float) -> tuple[NDArray, int, int]:
        """Return a source of unit flux in the typical colour, and the x and y of its first pixel."""
        source = Source("diffuse" if radius else "star", x, y, STAMP_SNR, radius)
        stamp, x0, y0 = render(source, self.instrument.survey, 0.0, self.rng)
        scale = self.instrument.colour / stamp.sum((1, 2))
        return stamp * scale[:, None, None], x0, y0

    def recover(self, fluxes: NDArray, radius: float) -> NDArray:
        """Return which sources are found. They are kept apart, so a small image is searched many times."""
        fwhm = float(np.median(self.calibrated.fwhm))
        covered = self.calibrated.covered
        found = np.zeros(0, bool)
        while len(found) < len(fluxes):
            remaining = fluxes[len(found) :]
            places = self._draw_places(covered, SPACING * max(fwhm, radius))[: len(remaining)]
            if len(places):
                segments = self.detector.detect(self._inject(places, remaining, radius)).segments
                found = np.append(
                    found, self._are_recovered(segments, places, MATCH_FWHMS * fwhm + MATCH_RADII * radius)
                )
        return found

    def _draw_places(self, covered: NDArray, spacing: float) -> NDArray:
        """Return the (x, y) of a grid with a random offset and some jitter, in random order, where there are data."""
        extent = np.array(covered.shape[::-1])
        cells = np.maximum(extent // spacing, 1).astype(int)
        offset = self.rng.random(2)
        jitter = self.rng.random((cells.prod(), 2)) / 4
        in_cells = (np.indices(cells).reshape(2, -1).T + offset + jitter) % cells
        places = self.rng.permutation(in_cells / cells * (extent - 1))
        x, y = np.rint(places.T).astype(int)
        return places[covered[y, x]]

    def _inject(self, places: NDArray, fluxes: NDArray, radius: float) -> Observation:
        """Return the observation, with its WCS and its other planes, and with sources added to its bands."""
        light = np.zeros_like(self.calibrated.cube)
        for (x, y), flux in zip(places, fluxes, strict=False):
            stamp, x0, y0 = self.stamp(x, y, radius)
            in_image, in_stamp = overlap(x0, y0, stamp, light.shape[1:])
            light[:, *in_image] += flux * stamp[:, *in_stamp]
        light[np.isnan(self.calibrated.cube)] = 0  # so that padding stays padding

        bands = tuple(
            replace(band.given, data=band.given.data + added * noise)
            for band, added, noise in zip(self.calibrated.usable, light, self.calibrated.typical_noise, strict=True)
        )
        return replace(self.observation, bands=bands)

    def _are_recovered(self, found: Segments, places: NDArray, max_distance: float) -> NDArray:
        """Return which places lie in a segment that is centred near them, and is not just a real source."""
        x, y = np.rint(places.T).astype(int)
        labels = found.labels[y, x]
        # Each table gets a spare row: for the label 0, and for the index by which a k-d tree says "none".
        centres = np.pad(_seed_places(found), ((1, 0), (0, 0)))[labels]
        snr = np.pad(found.significance, (1, 0))[labels]
        nearest_real = KDTree(_seed_places(self.real)).query(centres, distance_upper_bound=max_distance)[1]
        real_snr = np.pad(self.real.significance, (0, 1))[nearest_real]

        near = np.hypot(*(centres - places[:, ::-1]).T) < max_distance
        return (labels > 0) & near & (snr > MIN_SNR_GAIN * real_snr)


def _seed_places(segments: Segments) -> NDArray:
    """Return the (y, x) of each segment's seed."""
    return np.column_stack(np.divmod(segments.seed, segments.labels.shape[1]))
