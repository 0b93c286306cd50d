"""One band's catalogue under SExtractor's names, types and conventions.

Its fluxes are sums of pixels, as SExtractor's are: PSFEx divides the vignettes by them.
"""

import enum

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from ..calibration.image import CalibratedBand
from ..image.filters import FWHM_PER_SIGMA
from .apertures import Ellipses, Flux
from .flags import Flag, band_flags
from .parameters import CatalogParameters
from .photometry import magnitudes
from .shapes import KRON_FACTOR
from .units import FluxScale
from .windowed import Windowed, measure_windowed

# SExtractor's own conventions
UNUSABLE_PIXEL = -1e30  # in a vignette: it belongs to a neighbour, or has no data
NO_MAGNITUDE = 99.0
DOUBLE_COLUMNS = ("XWIN_IMAGE", "YWIN_IMAGE", "ALPHA_J2000", "DELTA_J2000")
APERTURES = {"ISO": "segment", "AUTO": "kron", "APER": "aperture"}

# A Kron ellipse is searched for neighbours at so many points on each of two rings, of these fractions of its size.
RING_POINTS = 16
RINGS = (1.0, 0.6)


class SExtractorFlag(enum.IntFlag):
    """The bits of SExtractor's ``FLAGS`` that are raised."""

    CONTAMINATED = 1  # by a neighbour or by bad pixels
    DEBLENDED = 2
    SATURATED = 4
    TRUNCATED = 8
    APERTURE_INCOMPLETE = 16


def sextractor_table(
    table: Table,
    suffix: str,
    band: CalibratedBand,
    labels: NDArray,
    scale: FluxScale,
    parameters: CatalogParameters,
    *,
    vignettes: bool,
) -> Table:
    """Convert the joined table's columns that end in ``suffix``, and add what SCAMP and PSFEx need.

    ``scale`` is what made those columns' fluxes from sums of pixels.
    """
    ours = {name: np.asarray(column) for name, column in table.items()}
    shapes = Ellipses.of_sources(table)
    windowed = measure_windowed(band, labels, shapes)
    columns = [
        _column("NUMBER", ours["label"].astype(np.int32), None, "Label in the segmentation"),
        *_position_columns(ours, windowed),
        _column("A_IMAGE", ours["semimajor_axis"], "pix", "RMS along the major axis"),
        _column("B_IMAGE", ours["semiminor_axis"], "pix", "RMS along the minor axis"),
        _column("THETA_IMAGE", ours["orientation"], "deg", "Angle of the major axis, anticlockwise from x"),
        _column("ELONGATION", 1 / (1 - ours["ellipticity"]), None, "A_IMAGE / B_IMAGE", fill=1),
        _column("ELLIPTICITY", ours["ellipticity"], None, "1 - B_IMAGE / A_IMAGE"),
        *_flux_columns(ours, suffix, band.given.zero_point or 0.0, scale),
        _column("KRON_RADIUS", KRON_FACTOR * ours["kron_radius"], None, "Kron aperture in units of A or B"),
        _column("FLUX_RADIUS", windowed.half_light_radius, "pix", "Half-light radius"),
        _column("FWHM_IMAGE", 2 * windowed.half_light_radius, "pix", "FWHM of a Gaussian of that half-light radius"),
        _column("ISOAREA_IMAGE", ours["area"], "pix2", "Area of the segment"),
        _column("SNR_WIN", windowed.snr, None, "S/N under the Gaussian window"),
        _column("FLAGS", _flags(ours, shapes, band, labels, parameters), None, "Extraction flags"),
    ]
    if vignettes:
        columns.append(_column("VIGNET", _vignettes(shapes, band, labels, parameters), "count", "Pixels"))
    return Table(columns, copy=False)


def _column(name: str, values: NDArray, unit: str | None, description: str, fill: float = 0) -> Column:
    """Return a column of SExtractor's type, with ``fill`` in place of NaN."""
    if values.dtype.kind == "f":
        dtype = np.float64 if name in DOUBLE_COLUMNS else np.float32
        values = np.where(np.isfinite(values), values, fill).astype(dtype)
    return Column(values, name, unit=unit, description=description)


def _position_columns(ours: dict[str, NDArray], windowed: Windowed) -> list[Column]:
    """Return the positions and their errors. SExtractor's pixels count from 1."""
    columns = []
    for axis, windowed_centroid in (("x", windowed.x), ("y", windowed.y)):
        name = axis.upper()
        columns += [
            _column(f"{name}_IMAGE", ours[f"{axis}_centroid"] + 1, "pix", f"Centroid along {axis}"),
            _column(f"{name}WIN_IMAGE", windowed_centroid + 1, "pix", f"Windowed centroid along {axis}"),
            _column(f"{name}MIN_IMAGE", ours[f"bbox_{axis}min"] + 1, "pix", f"The segment's minimum {axis}"),
            _column(f"{name}MAX_IMAGE", ours[f"bbox_{axis}max"] + 1, "pix", f"The segment's maximum {axis}"),
        ]
    # A Gaussian source under a window of its own width is located to sqrt(2) sigma / (S/N) along each axis.
    error = 2**1.5 * windowed.half_light_radius / FWHM_PER_SIGMA / np.fmax(windowed.snr, 1)
    columns += [
        _column("ERRAWIN_IMAGE", error, "pix", "Error of the windowed centroid, major axis"),
        _column("ERRBWIN_IMAGE", error, "pix", "Error of the windowed centroid, minor axis"),
        _column("ERRTHETAWIN_IMAGE", np.zeros(len(error)), "deg", "Angle of its error ellipse, which is round"),
    ]
    if "ra" in ours and "dec" in ours:
        columns += [
            _column("ALPHA_J2000", ours["ra"], "deg", "Right ascension of the centroid (ICRS)"),
            _column("DELTA_J2000", ours["dec"], "deg", "Declination of the centroid (ICRS)"),
        ]
    return columns


def _flux_columns(ours: dict[str, NDArray], suffix: str, zero_point: float, scale: FluxScale) -> list[Column]:
    columns = []
    for name, kind in APERTURES.items():
        sums = Flux(ours[f"{kind}_flux{suffix}"] / scale.factor, ours[f"{kind}_flux_err{suffix}"] / scale.factor)
        magnitude = magnitudes(sums, zero_point, scale)
        columns += [
            _column(f"FLUX_{name}", sums.value, "count", f"The {kind} flux"),
            _column(f"FLUXERR_{name}", sums.error, "count", f"Error of the {kind} flux"),
            _column(f"MAG_{name}", magnitude.value, "mag", f"The {kind} magnitude", fill=NO_MAGNITUDE),
            _column(f"MAGERR_{name}", magnitude.error, "mag", f"Error of the {kind} magnitude", fill=NO_MAGNITUDE),
        ]
    return columns


def _flags(
    ours: dict[str, NDArray], shapes: Ellipses, band: CalibratedBand, labels: NDArray, parameters: CatalogParameters
) -> NDArray:
    """Translate our flags into SExtractor's. Saturation and masks count only if they are this band's."""
    count = len(shapes.x)
    own_flags = (ours["flags"] & (Flag.BLENDED | Flag.EDGE)) | band_flags(band, labels, count)
    kron_ellipses = shapes.scaled(KRON_FACTOR * ours["kron_radius"])
    # Segments reach further down than SExtractor's, so a faint neighbour that only touches raises no flag.
    crowded = _has_bright_neighbour(kron_ellipses, ours["significance"], labels, parameters)

    def has(flag: Flag) -> NDArray:
        return (own_flags & flag) > 0

    conditions = {
        SExtractorFlag.CONTAMINATED: crowded | has(Flag.MASKED),
        SExtractorFlag.DEBLENDED: (crowded & has(Flag.BLENDED)) | (ours["parent"] > 0),
        SExtractorFlag.SATURATED: has(Flag.SATURATED),
        SExtractorFlag.TRUNCATED: has(Flag.EDGE),
        SExtractorFlag.APERTURE_INCOMPLETE: _leaves_image(kron_ellipses, labels.shape),
    }
    flags = np.zeros(count, np.int16)
    for flag, raised in conditions.items():
        flags[raised] |= int(flag)
    return flags


def _leaves_image(ellipses: Ellipses, shape: tuple[int, ...]) -> NDArray:
    height, width = shape
    x, y, major, minor, angle = ellipses
    half_width = np.hypot(major * np.cos(angle), minor * np.sin(angle))
    half_height = np.hypot(major * np.sin(angle), minor * np.cos(angle))
    room_x, room_y = np.minimum(x + 0.5, width - 0.5 - x), np.minimum(y + 0.5, height - 0.5 - y)
    return (room_x < half_width) | (room_y < half_height)


def _has_bright_neighbour(ellipses: Ellipses, snr: NDArray, labels: NDArray, parameters: CatalogParameters) -> NDArray:
    """Return which ellipses hold part of another segment that is not much fainter."""
    height, width = labels.shape
    x, y, major, minor, angle = (values[:, None] for values in ellipses)
    # Offsets from the centre are complex numbers, x + iy, so a product turns them.
    circle = np.exp(2j * np.pi * np.arange(RING_POINTS) / RING_POINTS)
    outline = (major * circle.real + 1j * minor * circle.imag) * (np.cos(angle) + 1j * np.sin(angle))
    offsets = np.nan_to_num(np.concatenate([fraction * outline for fraction in RINGS], axis=1))
    rows = np.rint(y + offsets.imag).astype(int).clip(0, height - 1)
    columns = np.rint(x + offsets.real).astype(int).clip(0, width - 1)

    found = labels[rows, columns]
    own_label = np.arange(1, len(snr) + 1)[:, None]
    bright = snr[found - 1] > parameters.neighbour_min_brightness * snr[:, None]
    return ((found > 0) & (found != own_label) & bright).any(1)


def _vignettes(shapes: Ellipses, band: CalibratedBand, labels: NDArray, parameters: CatalogParameters) -> NDArray:
    """Return the pixels around each centroid, as (source, y, x)."""
    height, width = labels.shape
    reach = int(np.clip(parameters.vignette_reach * band.fwhm, *parameters.vignette_reach_limits))
    offsets = np.arange(-reach, reach + 1)
    rows = np.rint(shapes.y).astype(int)[:, None, None] + offsets[:, None]
    columns = np.rint(shapes.x).astype(int)[:, None, None] + offsets
    nearest_rows, nearest_columns = rows.clip(0, height - 1), columns.clip(0, width - 1)

    pixels = band.data[nearest_rows, nearest_columns]
    owner = labels[nearest_rows, nearest_columns]
    own_label = np.arange(1, len(shapes.x) + 1)[:, None, None]
    on_image = (rows == nearest_rows) & (columns == nearest_columns)
    usable = on_image & np.isfinite(pixels) & ((owner == 0) | (owner == own_label))
    return np.where(usable, pixels, UNUSABLE_PIXEL)
