"""One band's catalogue under SExtractor's names, types and conventions."""

from typing import Any

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from ..astrometry.grid import sky_positions
from ..calibration.image import CalibratedBand
from ..image.filters import FWHM_PER_SIGMA
from .flags import Flag, band_flags
from .photometry import magnitudes
from .psf_model import STEPS, weighted_sums
from .shapes import KRON_FACTOR

UNUSABLE = -1e30  # a pixel of a vignette that belongs to a neighbour, or has no data
NO_MAGNITUDE = 99.0
WINDOW_REACH = 4.0  # in sigmas
DOUBLE = ("XWIN_IMAGE", "YWIN_IMAGE", "ALPHA_J2000", "DELTA_J2000")


def sextractor_table(
    table: Table, suffix: str, band: CalibratedBand, labels: NDArray, catalog: Any, *, vignettes: bool
) -> Table:
    """Convert the joined table's columns that end in ``suffix``, and add what SCAMP and PSFEx need.

    ``catalog`` is photutils' of the band alone, or None if there are no sources.
    """
    out = Table({"NUMBER": np.asarray(table["label"], np.int32)})

    def add(name: str, column: NDArray, unit: str | None, description: str, fill: float = 0.0) -> None:
        dtype = column.dtype if column.dtype.kind == "i" else np.float64 if name in DOUBLE else np.float32
        out[name] = Column(
            np.where(np.isfinite(column), column, fill).astype(dtype), unit=unit, description=description
        )

    own = {name: np.asarray(column) for name, column in table.items()}
    out["NUMBER"].description = "Label in the segmentation"
    x, y, radius, snr = _windowed(own["x_centroid"], own["y_centroid"], band, catalog)
    for axis, place in (("x", x), ("y", y)):
        add(f"{axis.upper()}_IMAGE", own[f"{axis}_centroid"] + 1, "pix", f"Centroid along {axis}")
        add(f"{axis.upper()}WIN_IMAGE", place + 1, "pix", f"Windowed centroid along {axis}")
        for end in ("min", "max"):
            add(f"{axis}{end}_IMAGE".upper(), own[f"bbox_{axis}{end}"] + 1, "pix", f"The segment's {end}imum {axis}")
    scatter = 2**1.5 * radius / FWHM_PER_SIGMA / np.fmax(snr, 1)
    add("ERRAWIN_IMAGE", scatter, "pix", "Error of the windowed centroid, major axis")
    add("ERRBWIN_IMAGE", scatter, "pix", "Error of the windowed centroid, minor axis")
    add("ERRTHETAWIN_IMAGE", np.zeros(len(x)), "deg", "Angle of its error ellipse, which is round")
    if band.given.wcs is not None:
        sky = sky_positions(band.given.wcs, own["x_centroid"], own["y_centroid"]) if len(x) else np.zeros((2, 0))
        add("ALPHA_J2000", sky[0], "deg", "Right ascension of the centroid (ICRS)")
        add("DELTA_J2000", sky[1], "deg", "Declination of the centroid (ICRS)")
    add("A_IMAGE", own["semimajor_axis"], "pix", "RMS along the major axis")
    add("B_IMAGE", own["semiminor_axis"], "pix", "RMS along the minor axis")
    add("THETA_IMAGE", own["orientation"], "deg", "Angle of the major axis, anticlockwise from x")
    add("ELONGATION", 1 / (1 - own["ellipticity"]), None, "A_IMAGE / B_IMAGE", 1)
    add("ELLIPTICITY", own["ellipticity"], None, "1 - B_IMAGE / A_IMAGE")
    for name, kind in (("ISO", "segment"), ("AUTO", "kron"), ("APER", "aperture")):
        flux, error = own[f"{kind}_flux{suffix}"], own[f"{kind}_flux_err{suffix}"]
        magnitude, magnitude_error = magnitudes(flux, error, band.given.zero_point or 0.0)
        add(f"FLUX_{name}", flux, "count", f"The {kind} flux")
        add(f"FLUXERR_{name}", error, "count", f"Error of the {kind} flux")
        add(f"MAG_{name}", magnitude, "mag", f"The {kind} magnitude", NO_MAGNITUDE)
        add(f"MAGERR_{name}", magnitude_error, "mag", f"Error of the {kind} magnitude", NO_MAGNITUDE)
    add("KRON_RADIUS", KRON_FACTOR * own["kron_radius"], None, "Kron aperture in units of A or B")
    add("FLUX_RADIUS", radius, "pix", "Half-light radius")
    add("FWHM_IMAGE", 2 * radius, "pix", "FWHM of a Gaussian of that half-light radius")
    add("ISOAREA_IMAGE", own["area"], "pix2", "Area of the segment")
    add("SNR_WIN", snr, None, "S/N under the Gaussian window")
    add("FLAGS", _flags(own, band, labels), None, "Extraction flags")
    if vignettes:
        add("VIGNET", _vignettes(own["x_centroid"], own["y_centroid"], band, labels), "count", "Pixels")
    return out


def _windowed(x: NDArray, y: NDArray, band: CalibratedBand, catalog: Any) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the windowed centroid, the half-light radius and the S/N, all measured in the band itself."""
    if catalog is None:
        return x, y, x, x
    measured = catalog.x_centroid_win, catalog.y_centroid_win, catalog.flux_radius(0.5)
    (wx, wy, radius), error = (np.array(column, float, ndmin=1) for column in measured), band.flux_error()
    found = np.isfinite(wx + wy)
    x, y, radius = np.where(found, wx, x), np.where(found, wy, y), np.where(radius > 0, radius, band.fwhm / 2)
    window = np.exp(-0.5 * WINDOW_REACH**2 * np.linspace(0, 1, STEPS))
    flux, noise, _ = weighted_sums(band.data, error, x, y, WINDOW_REACH * 2 * radius / FWHM_PER_SIGMA, window)
    return x, y, radius, flux / noise


def _flags(own: dict[str, NDArray], band: CalibratedBand, labels: NDArray) -> NDArray:
    flags = own["flags"] & (Flag.BLENDED | Flag.EDGE) | band_flags(band, labels, len(own["flags"]))
    major, minor = (KRON_FACTOR * own["kron_radius"] * own[name] for name in ("semimajor_axis", "semiminor_axis"))
    cos, sin = np.cos(np.radians(own["orientation"])), np.sin(np.radians(own["orientation"]))
    cut = np.zeros(len(flags), bool)
    for place, size, reach in (
        (own["x_centroid"], labels.shape[1], np.hypot(major * cos, minor * sin)),
        (own["y_centroid"], labels.shape[0], np.hypot(major * sin, minor * cos)),
    ):
        cut |= np.minimum(place + 0.5, size - 0.5 - place) < reach

    # Segments reach further down than SExtractor's, so a faint neighbour that only touches raises no flag.
    x, y, flux = own["x_centroid"], own["y_centroid"], own["significance"]
    ring = np.exp(2j * np.pi * np.arange(16) / 16)
    edge = (major[:, None] * ring.real + 1j * minor[:, None] * ring.imag) * (cos + 1j * sin)[:, None]
    edge = np.nan_to_num(np.concatenate([edge, 0.6 * edge], axis=1))
    rows, columns = np.rint(y[:, None] + edge.imag).astype(int), np.rint(x[:, None] + edge.real).astype(int)
    other = labels[rows.clip(0, len(labels) - 1), columns.clip(0, labels.shape[1] - 1)]
    near = ((other > 0) & (other != own["label"][:, None]) & (flux[other - 1] > 0.05 * flux[:, None])).any(1)
    bits = {
        1: near | (flags & Flag.MASKED > 0),
        2: (near & (flags & Flag.BLENDED > 0)) | (own["parent"] > 0),
        4: flags & Flag.SATURATED > 0,
        8: flags & Flag.EDGE > 0,
        16: cut,
    }
    return np.sum([bit * raised for bit, raised in bits.items()], axis=0).astype(np.int16)


def _vignettes(x: NDArray, y: NDArray, band: CalibratedBand, labels: NDArray) -> NDArray:
    reach = int(np.clip(4 * band.fwhm, 17, 50))
    offsets = np.arange(-reach, reach + 1)
    rows, columns = (
        np.rint(y).astype(int)[:, None, None] + offsets[:, None],
        np.rint(x).astype(int)[:, None, None] + offsets,
    )
    inside = rows.clip(0, len(labels) - 1), columns.clip(0, labels.shape[1] - 1)
    pixels, owner = band.data[inside], labels[inside]
    usable = (rows == inside[0]) & (columns == inside[1]) & np.isfinite(pixels)
    usable &= (owner == 0) | (owner == np.arange(1, len(x) + 1)[:, None, None])
    return np.where(usable, pixels, UNUSABLE)
