"""What FITS headers say of a band."""

import re
import warnings
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS

from ..astrometry.grid import Grid, celestial, pixel_area
from ..errors import InputError

ZERO_POINTS = ("MAGZERO", "MAGZP", "PHOTZP", "ABMAGZP", "ZPAB", "ZEROPT", "ZP")
SPELLINGS = {
    "nanomaggies": "nmgy",
    "jy/beam": "Jy/beam",
    "mjy/beam": "mJy/beam",
    "adu": "adu",
    "dn": "DN",
    "dn/s": "DN/s",
}
SPELLINGS |= {"electrons": "electron", "electrons/s": "electron/s", "counts": "count", "counts/s": "count/s"}
NANOMAGGY = 22.5


def number(header: fits.Header, *keys: str) -> float | None:
    """Return the first of some cards that holds a finite number other than 0."""
    values = (header.get(key) for key in keys)
    return next((float(value) for value in values if type(value) in (int, float) and 0 < abs(value) < np.inf), None)


def parse_unit(text: Any) -> u.UnitBase | None:
    """Return the unit that a text names. One that astropy does not know keeps its name."""
    text = str(text or "").strip()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        unit = u.Unit(SPELLINGS.get(text.lower(), text), parse_strict="silent") if text else None
    return (
        u.def_unit(text)
        if (unit is not None and not isinstance(unit, u.UnitBase)) or isinstance(unit, u.UnrecognizedUnit)
        else unit
    )


def filter_name(header: Any) -> str:
    """Return the first word of the filter's name, or an empty string."""
    for key in ("PUPIL", "FILTER", "FILTER1", "FILTER2", "FILTNAM1", "BAND"):
        words = str(header.get(key) or "").split()
        if (
            words
            and not words[0].upper().startswith(("CLEAR", "N/A"))
            and (key != "PUPIL" or re.match(r"F\d", words[0]))
        ):
            return words[0]
    return ""


def zero_point(header: fits.Header, unit: u.UnitBase | None, grid: Grid) -> float | None:
    """Return the magnitude of a source whose pixels add up to 1, if the unit or a card gives it."""
    if unit is not None:
        if unit.is_equivalent(u.nmgy):
            return NANOMAGGY - 2.5 * float(np.log10(unit.to(u.nmgy)))
        if unit.is_equivalent(u.Jy / u.sr) and grid.wcs is not None:
            unit = u.Unit(pixel_area(grid) * u.sr * unit)
        for flux in (unit, unit * u.pix):
            if flux.is_equivalent(u.Jy):
                return float((1 * flux).to_value(u.ABmag))
    if (flux := number(header, "FLUXMAG0")) and flux > 0:
        return 2.5 * float(np.log10(flux))
    if (flam := number(header, "PHOTFLAM")) and (pivot := number(header, "PHOTPLAM")) and flam > 0:
        if unit in (u.electron, u.count, u.DN):
            flam /= number(header, "EXPTIME") or 1.0
        density = flam * u.erg / u.s / u.cm**2 / u.AA
        return float(density.to_value(u.ABmag, u.spectral_density(pivot * u.AA)))
    return number(header, *ZERO_POINTS)


def read_wcs(header: fits.Header, hdus: fits.HDUList, origin: str) -> Any:
    """Return the celestial WCS of a header, or None."""
    if not any(re.match(r"RA--|DEC-|.LON|.LAT", str(header.get(f"CTYPE{axis}"))) for axis in (1, 2)):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            wcs = celestial(WCS(header, hdus, naxis=2))
    except (ValueError, KeyError, MemoryError) as error:
        raise InputError(f"{origin} has a WCS that cannot be used: {' '.join(str(error).split())}") from error
    return wcs
