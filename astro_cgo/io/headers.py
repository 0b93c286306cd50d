"""The celestial WCS of an image in a file."""

import re
from typing import Any

from astropy.io import fits
from astropy.wcs import WCS

from .._quiet import ignoring_astropy_warnings
from ..astrometry.grid import celestial
from ..errors import InputError
from .asdf_files import embedded_wcs
from .cards import number
from .files import Plane

CELESTIAL_AXIS = re.compile(r"RA--|DEC-|.LON|.LAT")
DISTORTION_TABLE_CARDS = re.compile(r"CP(DIS|ERR)\d|D2IM|DP\d")
SIP_CARDS = re.compile(r"[AB]P?_(ORDER|DMAX|\d+_\d+)$")
RESAMPLING_CARDS = ("NDRIZIM", "NDRIZ", "D001DATA", "D001KERN", "RESAMPT1")  # of drizzle and SWarp


def has_celestial_cards(header: fits.Header) -> bool:
    """Return whether a header has celestial axes, or the plate solution of the Digitized Sky Survey."""
    is_plate = all(key in header for key in ("PLTRAH", "PPO3", "AMDX1"))
    return is_plate or any(CELESTIAL_AXIS.match(str(header.get(f"CTYPE{axis}"))) for axis in (1, 2))


def read_wcs(header: fits.Header, hdus: fits.HDUList, origin: str) -> Any:
    """Return the celestial WCS of a header, or None. ``origin`` names it in errors."""
    if not has_celestial_cards(header):
        return None
    try:
        with ignoring_astropy_warnings():
            return celestial(WCS(header, hdus, naxis=2))
    except Exception as error:  # wcslib reports bad cards even as a MemoryError
        raise InputError(f"{origin} has a WCS that cannot be used: {' '.join(str(error).split())}") from error


def plane_wcs(plane: Plane) -> tuple[Any, list[str]]:
    """Return a plane's WCS or None, and notes on any part of it that was not used."""
    wcs, notes = embedded_wcs(plane)
    if wcs is not None:
        return wcs, notes

    header = plane.header
    axis_types = [str(header.get(f"CTYPE{axis}", "")) for axis in (1, 2)]
    if "A_ORDER" in header and has_celestial_cards(header) and not axis_types[0].endswith("-SIP"):
        # Cutouts lose the ending and keep the distortion. Resampled images lose the distortion and keep its cards.
        if _is_resampled(plane):
            header = _without(_without(header, SIP_CARDS), DISTORTION_TABLE_CARDS)
            notes.append(f"{plane}: it was resampled, so the SIP cards left in its WCS are not used")
        elif axis_types[0].endswith("-TAN"):
            header = header.copy()
            header.update(CTYPE1=f"{axis_types[0]}-SIP", CTYPE2=f"{axis_types[1]}-SIP")
            notes.append(f"{plane}: the SIP cards of its WCS are used, although CTYPE does not end in -SIP")
    needed_tables = [name for key, name in (("CPDIS1", "WCSDVARR"), ("D2IMDIS1", "D2IMARR")) if key in header]
    if any(name not in plane.hdus for name in needed_tables):
        header = _without(header, DISTORTION_TABLE_CARDS)
        notes.append(f"{plane}: the file lacks the distortion tables of its WCS, so they are not used")

    wcs = read_wcs(header, plane.hdus, str(plane))
    if wcs is None and (reason := _why_no_wcs(plane, axis_types)):
        notes.append(f"{plane}: its WCS is not used, so there are no sky positions: {reason}")
    return wcs, notes


def _is_resampled(plane: Plane) -> bool:
    by_name = re.search(r"(?<![a-z])(dr[zc]|i2d)(?![a-z])", plane.stem)
    return bool(by_name) or any(plane.get(key) for key in RESAMPLING_CARDS)


def _without(header: fits.Header, keywords: re.Pattern) -> fits.Header:
    return fits.Header([card for card in header.cards if not keywords.match(card.keyword)])


def _why_no_wcs(plane: Plane, axis_types: list[str]) -> str:
    """Say what became of the WCS that a header seems to have. Return nothing if it has none."""
    if any(axis_type.strip() for axis_type in axis_types):
        return f"CTYPE1 and CTYPE2 are {axis_types[0]!r} and {axis_types[1]!r}, not a longitude and a latitude"
    if "PLTRAH" in plane.header:
        return "its plate solution is incomplete"
    if has_celestial_cards(plane.hdus[0].header):
        return "it is in the primary header, not in the image's"
    # Many headers have axes that only count pixels, whose step is 1.
    if "CRVAL1" in plane.header and abs(number(plane, "CD1_1", "CDELT1") or 0) < 1:
        return "it has no CTYPE1 and CTYPE2"
    return ""
