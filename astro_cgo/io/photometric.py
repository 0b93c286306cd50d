"""What a header says of a band's photometry: its unit, zero point, gain, beam and wavelength."""

import math
import re
from typing import Any

import astropy.units as u

from ..astrometry.grid import Grid, pixel_area
from .cards import number, parse_unit
from .files import Plane

ZERO_POINT_CARDS = ("MAGZERO", "MAGZP", "PHOTZP", "ABMAGZP", "ZPAB", "ZEROPT", "ZP")
NANOMAGGY_MAGNITUDE = 22.5  # by definition
SYSTEMS = {"AB": "AB", "ABMAG": "AB", "VEGA": "Vega", "VEGAMAG": "Vega"}


def describe(plane: Plane, wcs: Any) -> dict[str, Any]:
    """Return the photometric fields of a plane's `~astro_cgo.Band`."""
    unit = parse_unit(plane.get("BUNIT"))
    beam_area = _beam_area(plane) if unit is not None and u.beam in unit.bases else None
    zero_point = _ab_zero_point(plane, unit, Grid(plane.shape[-2:], wcs), beam_area)
    system: str | None = "AB"
    if zero_point is None:
        zero_point = _stated_zero_point(plane, unit)
        system = None if zero_point is None else _stated_system(plane)

    nominal_pixel_area = None
    if wcs is not None and plane.archive and plane.archive.nominal_pixel_area:
        nominal_pixel_area = plane.archive.nominal_pixel_area(plane, wcs)
    return {
        "unit": unit,
        "zero_point": zero_point,
        "magnitude_system": system,
        "gain": _gain(plane, unit),
        "beam_area": beam_area,
        "nominal_pixel_area": nominal_pixel_area,
    }


def stated_wavelength(plane: Plane) -> float | None:
    """Return the wavelength in microns that a header gives: a pivot wavelength, or a radio map's frequency."""
    if pivot := number(plane, "PHOTPLAM"):
        return (pivot * u.AA).to_value(u.micron)
    for axis in (3, 4):
        if str(plane.get(f"CTYPE{axis}")).startswith("FREQ") and (frequency := number(plane, f"CRVAL{axis}")):
            unit = parse_unit(plane.get(f"CUNIT{axis}"))
            if unit is None or not unit.is_equivalent(u.Hz):  # AIPS and CASA write HZ
                unit = u.Hz
            return (frequency * unit).to_value(u.micron, u.spectral())
    return None


def _beam_area(plane: Plane) -> float | None:
    """Return the solid angle of a Gaussian beam, in steradians."""
    major, minor = number(plane, "BMAJ"), number(plane, "BMIN")  # the FWHM, in degrees
    if major is None:
        # AIPS records the beam in its history, where the last entry is the one that holds.
        history = "\n".join(plane.hdu.header.get("HISTORY", ()))
        beams = re.findall(r"BMAJ\s*=\s*([\d.]+(?:E[-+]?\d+)?)\s+BMIN\s*=\s*([\d.]+(?:E[-+]?\d+)?)", history)
        if not beams:
            return None
        major, minor = map(float, beams[-1])
    return math.pi * math.radians(major) * math.radians(minor or major) / (4 * math.log(2)) or None


def _ab_zero_point(plane: Plane, unit: u.UnitBase | None, grid: Grid, beam_area: float | None) -> float | None:
    """Return the zero point that follows from a unit of flux, or from a card that gives a flux."""
    if unit is not None:
        if unit.is_equivalent(u.nmgy):
            return NANOMAGGY_MAGNITUDE - 2.5 * math.log10(unit.to(u.nmgy))
        if beam_area:
            unit = u.Unit(unit * u.beam / (beam_area * u.sr))
        if unit.is_equivalent(u.Jy / u.sr) and grid.wcs is not None and (area := pixel_area(grid)) > 0:
            unit = u.Unit(area * u.sr * unit)
        for flux in (unit, unit * u.pix):
            if flux.is_equivalent(u.Jy):
                return float((1 * flux).to_value(u.ABmag))

    flux_at_zero = number(plane, "FLUXMAG0") or 0
    if flux_at_zero > 0:
        return 2.5 * math.log10(flux_at_zero)

    # HST's PHOTFLAM is the flux density that gives one count a second.
    sensitivity = number(plane, "PHOTFLAM") or 0
    pivot = number(plane, "PHOTPLAM") or 0
    if sensitivity > 0 and pivot > 0:
        if unit in (u.electron, u.count, u.DN):
            sensitivity /= _exposure(plane) or 1.0
        density = sensitivity * u.erg / u.s / u.cm**2 / u.AA
        return float(density.to_value(u.ABmag, u.spectral_density(pivot * u.AA)))
    return None


def _stated_zero_point(plane: Plane, unit: u.UnitBase | None) -> float | None:
    """Return the zero point that a card or the archive gives as a magnitude."""
    if zero_point := number(plane, *ZERO_POINT_CARDS):
        return zero_point
    if zero_point := number(plane, "MAGZPT"):
        # CASU and NOIRLab give it for one count a second, and CASU at an airmass of 1.
        if unit is None or u.s not in unit.bases:
            zero_point += 2.5 * math.log10(_exposure(plane) or 1.0)
        airmass = number(plane, "AIRMASS", "AMSTART", "ESO TEL AIRM START") or 1.0
        return zero_point - (number(plane, "EXTINCT") or 0.0) * (airmass - 1)
    if plane.get("PHOTZP") == 0:  # ESO's card for fluxes relative to magnitude 0; in any other, 0 means unknown
        return 0.0
    return plane.archive.zero_point(plane) if plane.archive and plane.archive.zero_point else None


def _stated_system(plane: Plane) -> str | None:
    for key in ("PHOTSYS", "MAGSYS", "MAGTYPE"):
        if system := SYSTEMS.get(str(plane.get(key)).strip().upper()):
            return system
    zero_point_card = next((key for key in ZERO_POINT_CARDS if number(plane, key)), "")
    if "AB" in zero_point_card:
        return "AB"
    return plane.archive.magnitude_system if plane.archive else None


def _exposure(plane: Plane) -> float | None:
    seconds = number(plane, "EXPTIME", "EXP_TIME")
    return seconds if seconds and seconds > 0 else None


def _gain(plane: Plane, unit: u.UnitBase | None) -> float | None:
    """Return the electrons per unit of a plane's values."""
    if plane.archive and plane.archive.gain:
        return plane.archive.gain(plane)
    # SWarp writes the gain of the image that it makes. Elsewhere GAIN is the detector's, in electrons per DN.
    if unit is None or str(plane.get("SOFTNAME")).startswith("SWarp"):
        return number(plane, "GAIN")
    if unit == u.electron:
        return 1.0
    if unit == u.electron / u.s:
        return _exposure(plane)
    is_calibrated = any(base.is_equivalent((u.Jy, u.nmgy)) for base in unit.bases)
    return None if is_calibrated else number(plane, "GAIN")
