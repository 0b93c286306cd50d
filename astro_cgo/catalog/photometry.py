"""The fluxes of each band. Segment, Kron and circular ones are those that photutils gives."""

import astropy.units as u
import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from .._kernels import apertures as kernels
from .._kernels import moments
from ..calibration.image import CalibratedBand
from .psf_model import MATCHED_REACH, PSFModel, weighted_sums
from .shapes import KRON_FACTOR

FLUXES = ("segment_flux", "kron_flux", "total_flux", "aperture_flux", "matched_flux")


def measure_fluxes(
    band: CalibratedBand, error: NDArray, sources: Table, labels: NDArray, apertures: dict[str, float]
) -> dict[str, tuple[NDArray, NDArray]]:
    """Return each of FLUXES with its error. ``sources`` is the table of positions and shapes."""
    x, y, major, minor, angle, kron_radius = (
        np.asarray(sources[name], float)
        for name in ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "orientation", "kron_radius")
    )
    data, sums = band.data, np.zeros((len(x), 3))
    moments.segment_sums(data, error, labels, sums)
    segment = np.where(sums[:, 2] > 0, sums[:, 0], np.nan), np.sqrt(sums[:, 1])

    def add_up(*squares: NDArray | float) -> tuple[NDArray, NDArray]:
        out = np.empty((len(x), 2))
        kernels.ellipse_sums(data, error, labels, np.column_stack(np.broadcast_arrays(x, y, *squares)), out)
        return out[:, 0], out[:, 1]

    long, short = ((KRON_FACTOR * kron_radius * axis) ** 2 for axis in (major, minor))
    cos, sin, circle = np.cos(np.radians(angle)), np.sin(np.radians(angle)), apertures["aperture_radius"] ** 2
    kron = add_up(long * cos**2 + short * sin**2, (long - short) * cos * sin, long * sin**2 + short * cos**2)

    psf, sigma = PSFModel.fit(band, labels), apertures["matched_sigma"]
    share = psf.enclosed(KRON_FACTOR * kron_radius * np.sqrt(major * minor)).clip(0.5)
    total, total_error = (np.where(np.isfinite(kron[0]), kron[i] / share, segment[i]) for i in (0, 1))
    matched = np.full((3, len(x)), np.nan)
    if (weights := psf.matched_weights(sigma)) is not None:
        matched = weighted_sums(data, error, x, y, MATCHED_REACH * sigma, weights)
        matched[:2, np.abs(matched[2] - 1) > 0.05] = np.nan
    pairs = segment, kron, (total, total_error), add_up(circle, 0, circle), (matched[0], matched[1])
    return {name: (a, np.where(np.isfinite(a), b, np.nan)) for name, (a, b) in zip(FLUXES, pairs, strict=True)}


def magnitudes(flux: NDArray, error: NDArray, zero_point: float) -> tuple[NDArray, NDArray]:
    """Return magnitudes and their errors; NaN where the flux is not positive."""
    flux = np.where(flux > 0, flux, np.nan)
    return zero_point - 2.5 * np.log10(flux), 2.5 / np.log(10) * error / flux


def flux_columns(band: CalibratedBand, fluxes: dict[str, tuple[NDArray, NDArray]], suffix: str) -> list[Column]:
    """Return a band's columns of the joined table."""
    pairs = [(name, pair, band.given.unit) for name, pair in fluxes.items()]
    if band.given.zero_point is not None:
        for kind in ("total", "matched"):
            pairs.append((f"{kind}_mag", magnitudes(*fluxes[f"{kind}_flux"], band.given.zero_point), u.mag))
    return [
        Column(column, f"{name}{part}{suffix}", unit=unit)
        for name, pair, unit in pairs
        for part, column in zip(("", "_err"), pair, strict=True)
    ]
