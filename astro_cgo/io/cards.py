"""Numbers, units and the names of mask bits, as FITS cards give them."""

import math
import re
from typing import Any

import astropy.units as u
from astropy.io import fits

from .._quiet import ignoring_astropy_warnings

# How headers spell units, in lower case, and how astropy does.
SPELLINGS = {
    "adu": "adu",
    "arcsec": "arcsec",
    "beam": "beam",
    "count": "count",
    "counts": "count",
    "dn": "DN",
    "electron": "electron",
    "electrons": "electron",
    "jy": "Jy",
    "nanomaggies": "nmgy",
    "nanomaggy": "nmgy",
    "njy": "nJy",
    "pix": "pix",
    "pixel": "pix",
    "s": "s",
    "sec": "s",
    "sr": "sr",
    "ujy": "uJy",
}


def number(header: Any, *keys: str) -> float | None:
    """Return the first of some cards that holds a finite number other than 0, with or without quotes."""
    for key in keys:
        value = header.get(key)
        try:
            if not isinstance(value, bool) and 0 < abs(float(value)) < math.inf:
                return float(value)
        except (TypeError, ValueError):
            continue
    return None


def parse_unit(text: Any) -> u.UnitBase | None:
    """Return the unit that a text names. One that astropy does not know keeps its name."""
    text = str(text or "").strip()
    if not text:
        return None
    with ignoring_astropy_warnings():
        for spelling in (_respell(text), text):  # respelt first, or DN/S would be per siemens
            unit = u.Unit(spelling, parse_strict="silent")
            if isinstance(unit, u.UnitBase) and not isinstance(unit, u.UnrecognizedUnit):
                return unit
    return u.def_unit(text)


def _respell(text: str) -> str:
    # With no case to tell mega from milli, go by custom: MJy per steradian, and mJy per anything else.
    spellings = SPELLINGS | {"mjy": "MJy" if "sr" in text.lower() else "mJy"}

    def respell(word: re.Match) -> str:
        return word[0] if word[0] in ("MJy", "mJy") else spellings.get(word[0].lower(), word[0])

    return re.sub(r"[A-Za-z]+", respell, text)


def named_bits(header: fits.Header) -> dict[str, int]:
    """Return the value of each bit that the header of a quality plane names."""
    bits = {}
    for key in header:
        if not key.upper().startswith(("MP_", "MBIT_", "MSKN")):
            continue
        value = header[key]
        if (match := re.fullmatch(r"MP_(\w+)", key.upper())) and _is_bit(value):  # MP_SAT = 1
            bits[match[1]] = 1 << value
        elif (match := re.fullmatch(r"MBIT_(\d+)", key)) and _is_bit(int(match[1])):  # MBIT_2 = 'SATUR_G'
            bits[str(value).upper()] = 1 << int(match[1])
        elif (match := re.fullmatch(r"MSKN(\d+)", key)) and _is_bit(int(match[1])):  # MSKN0003 = 'SATURATED'
            bits[str(value).upper()] = int(number(header, f"MSKM{match[1]}") or 1 << int(match[1]))
    return bits


def _is_bit(value: Any) -> bool:
    return isinstance(value, int) and 0 <= value < 64
