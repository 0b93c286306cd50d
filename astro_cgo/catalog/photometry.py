"""photutils' catalogues of the detection image and of each band, and the fluxes taken from them."""

from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column
from numpy.typing import NDArray
from photutils.segmentation import SegmentationImage, SourceCatalog

from .._threads import Threads
from ..image.filters import smooth
from ..image.robust import level_and_scatter, thin
from .bands import Prepared
from .psf_model import MATCHED_REACH, PSFModel, weighted_sums

SMOOTHING = 0.7  # the sigma, in pixels, of the blur under which centroids and shapes are measured
SHAPE_LEVEL, SHAPE_SHARE = 1.5, 0.2  # light below this many sigmas and this share of the peak is left out of them
KRON_FACTOR = 2.5  # photutils' default
FLUXES = ("segment_flux", "kron_flux", "total_flux", "aperture_flux", "matched_flux")


def with_unit(image: NDArray, unit: u.UnitBase | None) -> Any:
    return image if unit is None else u.Quantity(image, unit, copy=False)


def values(measured: Any) -> NDArray:
    """Return a catalogue's property as a flat float array, with no unit."""
    return np.array(measured, float, ndmin=1)


def shape_image(detection: NDArray, labels: NDArray, threads: Threads) -> NDArray:
    """Return the image on which centroids and shapes are measured: a little blurred, and 0 in the faint outskirts."""
    image = np.where(detection == detection, detection, 0)
    scale = 1.0 if image.dtype == np.float32 else float(np.abs(image).max()) or 1.0
    image = image if image.dtype == np.float32 else (image / scale).astype(np.float32)
    sky = thin(image.ravel(), 1 << 14)[thin(labels.ravel(), 1 << 14) == 0]
    noise, image = level_and_scatter(sky[sky != 0])[1], smooth(image, SMOOTHING, threads)
    pixels = np.flatnonzero(labels)
    owner, light, peak = labels.take(pixels), image.take(pixels), np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(peak, owner, light)
    np.put(image, pixels[light < np.minimum(SHAPE_LEVEL * noise, SHAPE_SHARE * peak)[owner]], 0)
    return image if detection.dtype == np.float32 else image * np.float64(scale)


def band_catalog(prepared: Prepared, error: NDArray, segments: SegmentationImage, **options: Any) -> SourceCatalog:
    """Return the catalogue of a band, with more of `~photutils.segmentation.SourceCatalog`'s ``options``."""
    unit = prepared.band.unit
    if "convolved_data" in options:
        options["convolved_data"] = with_unit(options["convolved_data"], unit)
    return SourceCatalog(with_unit(prepared.band.data, unit), segments, error=with_unit(error, unit), **options)


def measure_fluxes(
    prepared: Prepared,
    error: NDArray,
    catalog: SourceCatalog,
    sources: Any,
    labels: NDArray,
    apertures: dict[str, float],
) -> dict[str, tuple[NDArray, NDArray]]:
    """Return each of FLUXES with its error. ``sources`` is the table of positions and shapes."""
    x, y, major, minor, kron_radius = (
        np.asarray(sources[name], float)
        for name in ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "kron_radius")
    )
    segment = values(catalog.segment_flux), values(catalog.segment_flux_err)
    kron = values(catalog.kron_flux), values(catalog.kron_flux_err)
    flux, flux_error = map(values, catalog.circular_photometry(apertures["aperture_radius"]))

    psf, sigma = PSFModel.fit(prepared, labels), apertures["matched_sigma"]
    share = psf.enclosed(KRON_FACTOR * kron_radius * np.sqrt(major * minor)).clip(0.5)
    total, total_error = (np.where(np.isfinite(kron[0]), kron[i] / share, segment[i]) for i in (0, 1))
    matched = np.full((3, len(x)), np.nan)
    if (weights := psf.matched_weights(sigma)) is not None:
        matched = weighted_sums(prepared.band.data, error, x, y, MATCHED_REACH * sigma, weights)
        matched[:2, np.abs(matched[2] - 1) > 0.05] = np.nan
    pairs = segment, kron, (total, total_error), (flux, flux_error), (matched[0], matched[1])
    return {name: (a, np.where(np.isfinite(a), b, np.nan)) for name, (a, b) in zip(FLUXES, pairs, strict=True)}


def magnitudes(flux: NDArray, error: NDArray, zero_point: float) -> tuple[NDArray, NDArray]:
    """Return magnitudes and their errors; NaN where the flux is not positive."""
    flux = np.where(flux > 0, flux, np.nan)
    return zero_point - 2.5 * np.log10(flux), 2.5 / np.log(10) * error / flux


def flux_columns(prepared: Prepared, fluxes: dict[str, tuple[NDArray, NDArray]], suffix: str) -> list[Column]:
    """Return a band's columns of the joined table."""
    band = prepared.band
    pairs = [(name, pair, band.unit) for name, pair in fluxes.items()]
    if band.zero_point is not None:
        for kind in ("total", "matched"):
            pairs.append((f"{kind}_mag", magnitudes(*fluxes[f"{kind}_flux"], band.zero_point), u.mag))
    return [
        Column(column, f"{name}{part}{suffix}", unit=unit)
        for name, pair, unit in pairs
        for part, column in zip(("", "_err"), pair, strict=True)
    ]
