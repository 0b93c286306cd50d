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

from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..detectors.arguments import number_within, whole_number
from ..detectors.base import Detector
from ..detectors.cgo.detector import CGODetector
from ..errors import InputError
from ..image.band import Observation
from ..registration import observe
from ..segmentation.segments import Segments
from ..simulate.sources import LARGEST_STAMP, Source, overlap, render
from .instrument import Instrument

RADII = (0.0, 1.0, 2.0, 4.0)  # by default, in FWHMs
FAINTEST, STEPS, STEP = 1.5, 13, 0.5  # by default: the S/N of the faintest star, and the magnitudes from there
SPACING = 8.0  # of the injected sources, in FWHMs or half-light radii
NEAR_FWHM, NEAR_RADIUS = 0.75, 0.5  # a source is recovered within the sum of this many of each
OUTSHINES = 2.0  # one on top of a real source must raise its S/N by this factor


def completeness(
    image: Any,
    detector: Detector | None = None,
    *,
    magnitudes: Sequence[float] | None = None,
    radii: Sequence[float] | None = None,
    band: str | None = None,
    count: int = 100,
    psf: Any = None,
    seed: int = 0,
    progress: bool = False,
) -> Table:
    """Inject stars and smooth discs at random places, in the field's typical colour, and count those that are found.

    Parameters
    ----------
    image
        Anything that a detector takes. It is not altered.
    detector : `~astro_cgo.Detector`, optional
        The default is ``CGODetector()``.
    magnitudes : sequence of float, optional
        Total magnitudes. The default spans the limit in steps of 0.5. A band with no zero point is given 0.
    radii : sequence of float, optional
        Half-light radii before the PSF, in pixels; 0 is a star. The default is 0, 1, 2 and 4 FWHMs.
    band : str, optional
        The band that the magnitudes are in. The default is the deepest.
    count : int
        How many sources to inject for each magnitude and radius.
    psf : array-like or `~astro_cgo.simulate.ImagePSF`, optional
        One image, or one for each band. The default is `measure_psf`'s.
    seed : int
    progress : bool

    Returns
    -------
    `~astropy.table.Table`
        ``radius``, ``magnitude``, the numbers ``injected`` and ``recovered``, their ratio ``completeness``,
        and its 68% interval from ``low`` to ``high``.
    """
    observation, count, rng = observe(image), whole_number("count", count), np.random.default_rng(abs(seed))
    calibrated, detector = calibrate(observation).require_data(), detector or CGODetector()
    instrument, names = Instrument.measure(calibrated, psf), [one.name for one in calibrated.usable]
    if band is not None and band not in names:
        raise InputError(f"band={band!r} is unknown: choose from {', '.join(names)}")
    index = int(instrument.colour.argmax()) if band is None else names.index(band)
    # The magnitude of a source whose flux, in each band's sigmas, is the typical colour.
    unit = (calibrated.usable[index].given.zero_point or 0) - 2.5 * np.log10(
        calibrated.typical_noise[index] * instrument.colour[index]
    )
    trial = _Trial(observation, calibrated, instrument, detector, detector.detect(observation).segments, rng)
    if magnitudes is None:
        faintest = unit - 2.5 * np.log10(FAINTEST / np.linalg.norm(trial.stamp(0, 0, 0)[0]))
        magnitudes = (np.ceil(faintest / STEP) - np.arange(STEPS)[::-1]) * STEP
    magnitudes = [number_within("a magnitude", value, round(unit - 25), round(unit + 25)) for value in magnitudes]
    if radii is None:
        radii = np.round(np.multiply(RADII, np.median(calibrated.fwhm)), 1)
    radii = [number_within("a radius", radius, 0, LARGEST_STAMP / 4) for radius in radii]

    flux, rows = 10 ** (0.4 * (unit - np.array(magnitudes))), []
    for radius in tqdm(radii, disable=not progress or None, unit="size", leave=False):
        bins = rng.permutation(np.repeat(np.arange(len(flux)), count))
        found = np.bincount(bins[trial.recover(flux[bins], radius)], minlength=len(flux))
        rows += [(radius, magnitude, count, number) for magnitude, number in zip(magnitudes, found, strict=True)]
    table = Table(rows=rows, names=("radius", "magnitude", "injected", "recovered"), units=(u.pix, u.mag, None, None))
    table["completeness"] = table["recovered"] / count
    table["low"], table["high"] = binom_conf_interval(table["recovered"], count)
    notes = [*observation.notes, instrument.note]
    table.meta = {"band": names[index], "zero_point": calibrated.usable[index].given.zero_point, "notes": notes}
    table.meta["settings"] = detector.settings
    return table


@dataclass(frozen=True)
class _Trial:
    """Injects sources into an image, whose own are ``real``."""

    observation: Observation
    calibrated: CalibratedImage
    instrument: Instrument
    detector: Detector
    real: Segments
    rng: np.random.Generator

    def stamp(self, x: float, y: float, radius: float) -> tuple[NDArray, int, int]:
        """Return a source of unit flux in the typical colour, and the x and y of its first pixel."""
        source = Source("diffuse" if radius else "star", x, y, 100, radius)
        stamp, x0, y0 = render(source, self.instrument.survey, 0.0, self.rng)
        return stamp * (self.instrument.colour / stamp.sum((1, 2)))[:, None, None], x0, y0

    def recover(self, flux: NDArray, radius: float) -> NDArray:
        """Return which sources are found. They are kept apart, so a small image is searched many times."""
        fwhm, covered, found = float(np.median(self.calibrated.fwhm)), self.calibrated.covered, np.zeros(0, bool)
        extent = np.array(covered.shape[::-1])
        cells = np.maximum(extent // (SPACING * max(fwhm, radius)), 1).astype(int)
        while (done := len(found)) < len(flux):
            places = np.indices(cells).reshape(2, -1).T + self.rng.random(2) + self.rng.random((cells.prod(), 2)) / 4
            places = self.rng.permutation(places % cells / cells * (extent - 1))
            places = places[covered[*np.rint(places.T[::-1]).astype(int)]][: len(flux) - done]
            if len(places):
                segments = self.detector.detect(self._inject(places, flux[done:], radius)).segments
                found = np.append(found, self._judge(segments, places, NEAR_FWHM * fwhm + NEAR_RADIUS * radius))
        return found

    def _inject(self, places: NDArray, flux: NDArray, radius: float) -> Observation:
        light = np.zeros_like(self.calibrated.cube)
        for (x, y), brightness in zip(places, flux, strict=False):
            stamp, x0, y0 = self.stamp(x, y, radius)
            box, inside = overlap(x0, y0, stamp, light.shape[1:])
            light[:, *box] += brightness * stamp[:, *inside]
        light[np.isnan(self.calibrated.cube)] = 0  # so that padding stays padding
        bands = zip((band.given for band in self.calibrated.usable), light, self.calibrated.typical_noise, strict=True)
        return replace(self.observation, bands=tuple(replace(b, data=b.data + more * n) for b, more, n in bands))

    def _judge(self, found: Segments, places: NDArray, near: float) -> NDArray:
        x, y = np.rint(places.T).astype(int)
        held = found.labels[y, x]
        seeds, earlier = (np.column_stack(np.divmod(one.seed, found.labels.shape[1])) for one in (found, self.real))
        seeds = np.pad(seeds, ((1, 0), (0, 0)))[held]
        rival = np.pad(self.real.significance, (0, 1))[KDTree(earlier).query(seeds, distance_upper_bound=near)[1]]
        outshines = np.pad(found.significance, (1, 0))[held] > OUTSHINES * rival
        return (held > 0) & (np.hypot(*(seeds - places[:, ::-1]).T) < near) & outshines
