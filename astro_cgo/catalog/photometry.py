"""The fluxes and magnitudes of each band. Segment, Kron and circular sums are those that photutils gives."""

import astropy.units as u
import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from .._kernels import moments
from ..calibration.image import CalibratedBand
from .apertures import Ellipses, Flux, circle_sums, ellipse_sums, weighted_sums
from .parameters import CatalogParameters
from .psf_model import PSFModel
from .shapes import KRON_FACTOR
from .units import FluxScale

FLUXES = ("segment_flux", "kron_flux", "total_flux", "aperture_flux", "matched_flux")
MAGNITUDES = {"total_mag": "total_flux", "matched_mag": "matched_flux"}


def measure_sums(
    band: CalibratedBand, sources: Table, labels: NDArray, apertures: dict[str, float], parameters: CatalogParameters
) -> dict[str, Flux]:
    """Return each of FLUXES as a sum of pixels. ``sources`` is the table of positions and shapes."""
    count = len(sources)
    if not count or band.blank:
        return {name: _unknown(count) for name in FLUXES}
    error = band.flux_error()
    shapes = Ellipses.of_sources(sources)
    kron_scale = KRON_FACTOR * np.asarray(sources["kron_radius"], float)
    psf = PSFModel.fit(band, labels, parameters)

    segment = _segment_sums(band.data, error, labels, count)
    kron = ellipse_sums(band.data, error, labels, shapes.scaled(kron_scale))
    circle = circle_sums(band.data, error, labels, shapes.x, shapes.y, apertures["aperture_radius"])
    matched = _matched_sums(band.data, error, shapes, psf, apertures["matched_sigma"], parameters)

    # The aperture correction is that of a star, in a circle of the Kron ellipse's area.
    enclosed = psf.enclosed(kron_scale * np.sqrt(shapes.major * shapes.minor)).clip(parameters.min_enclosed_fraction)
    has_kron = np.isfinite(kron.value)
    total = Flux(
        np.where(has_kron, kron.value / enclosed, segment.value),
        np.where(has_kron, kron.error / enclosed, segment.error),
    )
    return {
        name: Flux(flux.value, np.where(np.isfinite(flux.value), flux.error, np.nan))
        for name, flux in zip(FLUXES, (segment, kron, total, circle, matched), strict=True)
    }


def _unknown(count: int) -> Flux:
    return Flux(np.full(count, np.nan), np.full(count, np.nan))


def _segment_sums(image: NDArray, error: NDArray, labels: NDArray, count: int) -> Flux:
    sums = np.zeros((count, 3))
    moments.segment_sums(image, error, labels, sums)
    total, variance, pixels_with_data = sums.T
    return Flux(np.where(pixels_with_data > 0, total, np.nan), np.sqrt(variance))


def _matched_sums(
    image: NDArray, error: NDArray, shapes: Ellipses, psf: PSFModel, sigma: float, parameters: CatalogParameters
) -> Flux:
    weights = psf.matched_weights(sigma, parameters.matched_reach)
    if weights is None:
        return _unknown(len(shapes.x))
    radius = parameters.matched_reach * sigma
    total, total_error, coverage = weighted_sums(image, error, shapes.x, shapes.y, radius, weights)
    total[np.abs(coverage - 1) > parameters.matched_max_missing] = np.nan
    return Flux(total, total_error)


def magnitudes(sums: Flux, zero_point: float, scale: FluxScale) -> Flux:
    """Return the magnitudes of some sums of pixels, and their errors; NaN where the sum is not positive."""
    positive = np.where(sums.value > 0, sums.value, np.nan)
    return Flux(zero_point - 2.5 * np.log10(positive * scale.area_ratio), 2.5 / np.log(10) * sums.error / positive)


def flux_columns(sums: dict[str, Flux], scale: FluxScale, zero_point: float | None, suffix: str) -> list[Column]:
    """Return a band's columns of the joined table."""
    columns = []

    def add(name: str, measured: Flux, unit: u.UnitBase | None) -> None:
        columns.append(Column(measured.value, f"{name}{suffix}", unit=unit))
        columns.append(Column(measured.error, f"{name}_err{suffix}", unit=unit))

    for name, (value, error) in sums.items():
        add(name, Flux(value * scale.factor, error * scale.factor), scale.unit)
    if zero_point is not None:
        for name, flux_name in MAGNITUDES.items():
            add(name, magnitudes(sums[flux_name], zero_point, scale), u.mag)
    return columns
