"""The catalogues and the joined table of one segmentation, each made when it is first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from .._threads import Threads
from ..calibration.image import CalibratedBand
from ..image.filters import FWHM_PER_SIGMA
from ..interop import segmentation_image, source_catalog
from ..segmentation.segments import Segments
from .columns import choose_suffixes, describe_columns, suffixes_in
from .flags import band_flags
from .photometry import FLUXES, flux_columns, measure_fluxes
from .psf_model import MATCHED_WIDTH
from .sextractor import sextractor_table
from .shapes import Shapes, shape_image
from .table import describe_sources, tolerating_bad_sources

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage, SourceCatalog

APERTURE_RADIUS = 1.5  # by default, in FWHMs of the widest PSF


def choose_apertures(bands: list[CalibratedBand], radius: float | None) -> dict[str, float]:
    """Return the radius of the circular apertures and the sigma of the PSF-matched ones, in pixels."""
    fwhm = max([band.fwhm for band in bands if not band.blank or band.given.fwhm] or [bands[0].fwhm])
    return {
        "aperture_radius": radius or round(APERTURE_RADIUS * fwhm, 1),
        "matched_sigma": round(MATCHED_WIDTH * fwhm / FWHM_PER_SIGMA, 2),
    }


@dataclass
class Measurements:
    """Measures ``bands``, the ones whose pixels are at hand, on the segments of a detection image.

    ``earlier`` is a table that already holds the sources and some bands, and ``band_facts`` describes those.
    """

    segments: Segments
    detection: NDArray
    bands: list[CalibratedBand]
    wcs: Any
    apertures: dict[str, float]
    combined: bool  # whether the detection image is a sum of bands, in units of its noise
    n_threads: int | None = None
    earlier: Table | None = None
    band_facts: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._new = [index for index, band in enumerate(self.bands) if band.name not in self.band_facts]
        self.band_facts = self.band_facts | {
            one.name: {"fwhm": one.fwhm, "zero_point": one.given.zero_point} for one in self.bands
        }
        self.names = list(self.band_facts)

    @cached_property
    def suffixes(self) -> dict[str, str]:
        """What ends the names of each band's columns. Bands of the ``earlier`` table keep theirs."""
        old_count = len(self.names) - len(self._new)
        old = [] if self.earlier is None else suffixes_in(self.earlier, self.names[:old_count])
        new = choose_suffixes(self.names[len(old) :], taken=old)
        return dict(zip(self.names, old + new, strict=True))

    @cached_property
    def _image(self) -> "SegmentationImage":
        return segmentation_image(self.segments.labels)

    @cached_property
    def _light(self) -> NDArray:
        with Threads(self.n_threads, self.detection.size) as threads:
            return shape_image(self.detection, self.segments, threads)

    def _band_catalog(self, band: CalibratedBand, light: NDArray | None, **options: Any) -> "SourceCatalog":
        images = {"data": band.data, "error": band.flux_error(), "convolved_data": light}
        return source_catalog(self._image, band.given.unit, images, **options)

    @cached_property
    def catalog(self) -> "SourceCatalog | None":
        if not len(self.segments.seed):
            return None
        if self.bands and self.bands[0].data is self.detection:
            return self._band_catalog(self.bands[0], self._light, wcs=self.wcs)
        noise = np.ones_like(self.detection) if self.combined else None
        images = {"data": self.detection, "error": noise, "convolved_data": self._light}
        return source_catalog(self._image, None, images, wcs=self.wcs)

    @cached_property
    def catalogs(self) -> "list[SourceCatalog | None]":
        return [
            self.catalog
            if self.catalog is None or band.data is self.detection
            else self._band_catalog(band, None, detection_catalog=self.catalog)
            for band in self.bands
        ]

    @cached_property
    def table(self) -> Table:
        if self.earlier is not None and not self._new:
            describe_columns(self.earlier, self.names)
            return self.earlier
        labels, count = self.segments.labels, len(self.segments.seed)

        def measure(band: CalibratedBand) -> tuple[list[Column], NDArray]:
            if not count or band.blank:
                fluxes = {name: (np.full(count, np.nan), np.full(count, np.nan)) for name in FLUXES}
            else:
                fluxes = measure_fluxes(band, band.flux_error(), table, labels, self.apertures)
            flags = band_flags(band, labels, count) * (not band.blank)
            return flux_columns(band, fluxes, self.suffixes[band.name]), flags

        with tolerating_bad_sources(), Threads(self.n_threads, labels.size) as threads:
            if self.earlier is None:
                shapes = Shapes.measure(self.detection, self._light, self.segments)
                table = describe_sources(self.segments, shapes, self.bands, self.wcs)
            else:
                table = self.earlier.copy()
            columns, flags = zip(*threads.map(measure, [self.bands[index] for index in self._new]), strict=True)
        table["flags"] |= np.bitwise_or.reduce(flags)
        joined = Table([*table.itercols(), *(column for band in columns for column in band)], copy=False)
        describe_columns(joined, self.names)
        return joined

    def sextractor(self, band: CalibratedBand, *, vignettes: bool) -> Table:
        """Return one band's table in SExtractor's form."""
        with tolerating_bad_sources():
            catalog = self._band_catalog(band, self._light) if len(self.segments.seed) else None
            suffix = self.suffixes[band.name]
            return sextractor_table(self.table, suffix, band, self.segments.labels, catalog, vignettes=vignettes)
