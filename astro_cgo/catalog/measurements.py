"""The catalogues and the joined table of one segmentation, each made when it is first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from .._threads import Threads
from ..astrometry.grid import Grid
from ..calibration.image import CalibratedBand
from ..image.filters import FWHM_PER_SIGMA
from ..interop import source_catalog
from ..segmentation.lineage import deblended_image
from ..segmentation.segments import Segments
from .columns import choose_suffixes, describe_columns, suffixes_in
from .flags import band_flags
from .parameters import DEFAULTS, CatalogParameters
from .photometry import flux_columns, measure_sums
from .sextractor import sextractor_table
from .shapes import Shapes, shape_image
from .table import source_table
from .units import FluxScale, PixelAreas, flux_scale

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage, SourceCatalog


def choose_apertures(
    bands: list[CalibratedBand], radius: float | None, parameters: CatalogParameters = DEFAULTS
) -> dict[str, float]:
    """Return the radius of the circular apertures and the sigma of the PSF-matched ones, in pixels."""
    # A band that is blank in one tile of a mosaic still counts, with the width that it has elsewhere.
    known_widths = [band.fwhm for band in bands if not band.blank or band.given.fwhm]
    fwhm = max(known_widths, default=bands[0].fwhm)
    return {
        "aperture_radius": radius or round(parameters.aperture_radius * fwhm, 1),
        "matched_sigma": round(parameters.matched_sigma * fwhm / FWHM_PER_SIGMA, 2),
    }


def _facts_of(band: CalibratedBand) -> dict[str, Any]:
    """Return what is recorded of a band, in types that JSON holds. The wavelength is in microns."""
    given = band.given
    return {
        "fwhm": band.fwhm,
        "zero_point": given.zero_point,
        "magnitude_system": given.magnitude_system or "unknown",
        "wavelength": None if given.wavelength is None else float(given.wavelength),
    }


def _allowing_nan() -> np.errstate:
    """Silence the arithmetic of sources that cannot be measured, which get NaN. It holds for one thread only."""
    return np.errstate(all="ignore")


@dataclass
class Measurements:
    """Measures ``bands``, the ones whose pixels are at hand, on the segments of a detection image.

    ``earlier`` is a table that already holds the sources and some bands, and ``band_facts`` describes those.
    Facts that release 0.2.0 stored have only ``fwhm`` and ``zero_point``.
    """

    parameters: ClassVar[CatalogParameters] = DEFAULTS

    segments: Segments
    detection: NDArray
    bands: list[CalibratedBand]
    wcs: Any
    apertures: dict[str, float]
    combined: bool  # whether the detection image is a sum of bands, in units of its noise
    connectivity: int  # 4 or 8: which segments count as deblended from each other
    n_threads: int | None = None
    earlier: Table | None = None
    band_facts: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._new_bands = [band for band in self.bands if band.name not in self.band_facts]
        self.band_facts = self.band_facts | {band.name: _facts_of(band) for band in self.bands}
        self.names = list(self.band_facts)

    @cached_property
    def suffixes(self) -> dict[str, str]:
        """What ends the names of each band's columns. Bands of the ``earlier`` table keep theirs."""
        old_count = len(self.names) - len(self._new_bands)
        old = [] if self.earlier is None else suffixes_in(self.earlier, self.names[:old_count])
        new = choose_suffixes(self.names[len(old) :], taken=old)
        return dict(zip(self.names, old + new, strict=True))

    @cached_property
    def table(self) -> Table:
        """The joined table, with a row for each label."""
        if self.earlier is None:
            with _allowing_nan():
                shapes = Shapes.measure(self.detection, self._shape_image, self.segments)
                table = source_table(self.segments, shapes, self.bands, self.wcs, self.parameters)
            table = self._with_new_bands(table)
        elif self._new_bands:
            table = self._with_new_bands(self.earlier.copy())
        else:
            table = self.earlier
        describe_columns(table, self.names)
        return table

    def _with_new_bands(self, sources: Table) -> Table:
        """Return a table with the columns and the flags of the bands that it lacks."""
        labels = self.segments.labels
        scales = self._flux_scales(self._new_bands, sources["x_centroid"], sources["y_centroid"])

        def measure(band: CalibratedBand) -> tuple[list[Column], NDArray]:
            with _allowing_nan():
                sums = measure_sums(band, sources, labels, self.apertures, self.parameters)
                columns = flux_columns(sums, scales[band.name], band.given.zero_point, self.suffixes[band.name])
            return columns, band_flags(band, labels, len(sources))

        with Threads(self.n_threads, labels.size) as threads:
            band_columns, flags = zip(*threads.map(measure, self._new_bands), strict=True)
        sources["flags"] |= np.bitwise_or.reduce(flags).astype(sources["flags"].dtype)
        return Table([*sources.itercols(), *(column for columns in band_columns for column in columns)], copy=False)

    def _flux_scales(self, bands: list[CalibratedBand], x: Any, y: Any) -> dict[str, FluxScale]:
        """Return what turns each band's sums of pixels into fluxes, for sources at some positions."""
        areas = PixelAreas(Grid(self.detection.shape, self.wcs), np.asarray(x, float), np.asarray(y, float))
        with _allowing_nan():
            return {band.name: flux_scale(band.given, areas) for band in bands}

    def sextractor(self, band: CalibratedBand, *, vignettes: bool) -> Table:
        """Return one band's table in SExtractor's form."""
        table = self.table
        suffix = self.suffixes[band.name]
        scale = self._flux_scales([band], table["x_centroid"], table["y_centroid"])[band.name]
        with _allowing_nan():
            return sextractor_table(
                table, suffix, band, self.segments.labels, scale, self.parameters, vignettes=vignettes
            )

    @cached_property
    def catalog(self) -> "SourceCatalog | None":
        """The catalogue that photutils makes of the detection image, or None if there are no sources."""
        if not len(self.segments.seed):
            return None
        if self.bands and self.bands[0].data is self.detection:
            return self._band_catalog(self.bands[0], self._shape_image, wcs=self.wcs)
        noise = np.ones_like(self.detection) if self.combined else None
        images = {"data": self.detection, "error": noise, "convolved_data": self._shape_image}
        return source_catalog(self._segmentation_image, None, images, wcs=self.wcs)

    @cached_property
    def catalogs(self) -> "list[SourceCatalog | None]":
        """The catalogue that photutils makes of each band, in the apertures of `catalog`."""
        return [
            self.catalog
            if self.catalog is None or band.data is self.detection
            else self._band_catalog(band, None, detection_catalog=self.catalog)
            for band in self.bands
        ]

    def _band_catalog(self, band: CalibratedBand, light: NDArray | None, **options: Any) -> "SourceCatalog":
        """Return a catalogue in the table's unit. photutils knows one pixel area only, so it gets the central one."""
        height, width = self.detection.shape
        scale = self._flux_scales([band], [(width - 1) / 2], [(height - 1) / 2])[band.name]
        images = {"data": band.data, "error": band.flux_error(), "convolved_data": light}
        factor = np.float64(np.squeeze(scale.factor))
        if factor != 1:
            images = {name: None if image is None else image * factor for name, image in images.items()}
        return source_catalog(self._segmentation_image, scale.unit, images, **options)

    @cached_property
    def _segmentation_image(self) -> "SegmentationImage":
        return deblended_image(self.segments.labels, len(self.segments.seed), self.connectivity)

    @cached_property
    def _shape_image(self) -> NDArray:
        with Threads(self.n_threads, self.detection.size) as threads:
            return shape_image(self.detection, self.segments, self.parameters, threads)
