"""The catalogues and the joined table of one segmentation, each made when it is first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray
from photutils.segmentation import SegmentationImage, SourceCatalog

from .._threads import Threads
from ..hierarchy.segments import Segments
from ..image.filters import FWHM_PER_SIGMA
from .bands import Prepared
from .flags import Surroundings
from .photometry import FLUXES, band_catalog, flux_columns, measure_fluxes, shape_image
from .psf_model import MATCHED_WIDTH
from .sextractor import sextractor_table
from .table import describe_sources, suffixes, tolerating_bad_sources

APERTURE_RADIUS = 1.5  # by default, in FWHMs of the widest PSF


def choose_apertures(bands: list[Prepared], radius: float | None) -> dict[str, float]:
    """Return the radius of the circular apertures and the sigma of the PSF-matched ones, in pixels."""
    fwhm = max([band.fwhm for band in bands if band.calibration is not None or band.band.fwhm] or [bands[0].fwhm])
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
    bands: list[Prepared]
    wcs: Any
    apertures: dict[str, float]
    combined: bool  # whether the detection image is a sum of bands, in units of its noise
    n_threads: int | None = None
    earlier: Table | None = None
    band_facts: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._new = [index for index, prepared in enumerate(self.bands) if prepared.band.name not in self.band_facts]
        self.band_facts = self.band_facts | {
            one.band.name: {"fwhm": one.fwhm, "zero_point": one.band.zero_point} for one in self.bands
        }
        self.names = list(self.band_facts)

    @cached_property
    def suffixes(self) -> dict[str, str]:
        return dict(zip(self.names, suffixes(self.names), strict=True))

    @cached_property
    def _image(self) -> SegmentationImage:
        return SegmentationImage(self.segments.labels)

    @cached_property
    def _shapes(self) -> NDArray:
        with Threads(self.n_threads) as threads:
            return shape_image(self.detection, self.segments.labels, threads)

    @cached_property
    def _errors(self) -> list[NDArray]:
        with Threads(self.n_threads) as threads:
            return threads.map(Prepared.error, self.bands)

    @property
    def _lone(self) -> bool:
        return bool(self.bands) and self.bands[0].band.data is self.detection

    @cached_property
    def catalog(self) -> SourceCatalog | None:
        if not len(self.segments.seed):
            return None
        if self._lone:
            return band_catalog(self.bands[0], self._errors[0], self._image, convolved_data=self._shapes, wcs=self.wcs)
        noise = np.ones_like(self.detection) if self.combined else None
        return SourceCatalog(self.detection, self._image, convolved_data=self._shapes, error=noise, wcs=self.wcs)

    @cached_property
    def catalogs(self) -> list[SourceCatalog | None]:
        return [
            self.catalog
            if self.catalog is None or prepared.band.data is self.detection
            else band_catalog(prepared, error, self._image, detection_catalog=self.catalog)
            for prepared, error in zip(self.bands, self._errors, strict=True)
        ]

    @cached_property
    def table(self) -> Table:
        if self.earlier is not None and not self._new:
            return self.earlier
        near, labels = Surroundings(self.segments.labels, len(self.segments.seed)), self.segments.labels

        def measure(index: int) -> tuple[list[Column], NDArray]:
            prepared, catalog = self.bands[index], catalogs[index]
            if catalog is None or prepared.calibration is None:
                fluxes = {name: (np.full(len(table), np.nan), np.full(len(table), np.nan)) for name in FLUXES}
                flags = np.zeros(len(table), int)
            else:
                fluxes = measure_fluxes(prepared, self._errors[index], catalog, table, labels, self.apertures)
                flags = near.band_flags(prepared)
            return flux_columns(prepared, fluxes, self.suffixes[prepared.band.name]), flags

        with tolerating_bad_sources(), Threads(self.n_threads) as threads:
            if self.earlier is None:
                table = describe_sources(self.segments, self.catalog, self.bands, near, self.wcs)
            else:
                table = self.earlier.copy()
            catalogs = self.catalogs
            if self.catalog is not None:
                _ = self.catalog.kron_radius  # measured once, before the threads share it
            for columns, flags in threads.map(measure, self._new):
                table.add_columns(columns, copy=False)
                table["flags"] |= flags.astype(np.int16)
        return table

    def sextractor(self, prepared: Prepared, *, vignettes: bool) -> Table:
        """Return one band's table in SExtractor's form."""
        with tolerating_bad_sources():
            shapes = self._shapes if len(self.segments.seed) else self.detection
            suffix = self.suffixes[prepared.band.name]
            return sextractor_table(self.table, suffix, prepared, self._image, shapes, vignettes=vignettes)
