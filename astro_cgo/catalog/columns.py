"""What each column of the joined table means: its description and its UCD, and the ending that names its band.

A UCD (Unified Content Descriptor, version 1+) is the Virtual Observatory's label for a kind of quantity.
To add a column, measure it in `table` or `photometry`, and give it an entry here.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from astropy.table import Table

MAX_SUFFIX_LENGTH = 40  # characters; with the longest column name, this fits the 68 of a FITS card's value


class Meaning(NamedTuple):
    """The description and the UCD of one column."""

    description: str
    ucd: str


#: The columns that all bands share.
SOURCE_COLUMNS = {
    "chip": Meaning("Name of the chip that the source is on", "meta.id;instr.det"),
    "label": Meaning("Value of the source's pixels in the segmentation", "meta.id;meta.main"),
    "x_centroid": Meaning("Centroid along x; the first pixel's centre is 0", "pos.cartesian.x;pos.centroid;instr.det"),
    "y_centroid": Meaning("Centroid along y; the first pixel's centre is 0", "pos.cartesian.y;pos.centroid;instr.det"),
    "ra": Meaning("Right ascension of the centroid (ICRS)", "pos.eq.ra;meta.main"),
    "dec": Meaning("Declination of the centroid (ICRS)", "pos.eq.dec;meta.main"),
    "bbox_xmin": Meaning("First column of the segment, from 0", "pos.cartesian.x;instr.det;stat.min"),
    "bbox_xmax": Meaning("Last column of the segment, from 0", "pos.cartesian.x;instr.det;stat.max"),
    "bbox_ymin": Meaning("First row of the segment, from 0", "pos.cartesian.y;instr.det;stat.min"),
    "bbox_ymax": Meaning("Last row of the segment, from 0", "pos.cartesian.y;instr.det;stat.max"),
    "area": Meaning("Number of pixels in the segment", "phys.area;instr.pixel"),
    "semimajor_axis": Meaning("RMS width of the light along the major axis", "phys.size.smajAxis;instr.pixel"),
    "semiminor_axis": Meaning("RMS width of the light along the minor axis", "phys.size.sminAxis;instr.pixel"),
    "orientation": Meaning("Angle of the major axis, anticlockwise from x", "pos.posAng;instr.det"),
    "ellipticity": Meaning("1 - semiminor_axis / semimajor_axis", "src.ellipticity"),
    "kron_radius": Meaning("Kron radius, in units of the semimajor and semiminor axes", "src.morph.param"),
    "parent": Meaning("Label of the source that this one lies on, or 0", "meta.id.parent"),
    "significance": Meaning("S/N in the filtered, combined bands", "stat.snr"),
    "score": Meaning("The network's confidence that the source is real, 0 to 1", "stat.probability"),
    "class": Meaning("The network's class: star, galaxy or artefact", "src.class"),
    "flags": Meaning("1 blended, 2 saturated, 4 edge, 8 masked, 16 artefact", "meta.code.qual"),
}

#: The columns of each band. Each has an error too, and both names end in the band's suffix.
BAND_COLUMNS = {
    "segment_flux": Meaning("Flux in the segment", "phot.flux"),
    "kron_flux": Meaning("Flux in the Kron ellipse", "phot.flux"),
    "total_flux": Meaning("Kron flux corrected for the PSF's wings", "phot.flux"),
    "aperture_flux": Meaning("Flux in the circular aperture", "phot.flux"),
    "matched_flux": Meaning("PSF-matched flux, for colours", "phot.flux"),
    "total_mag": Meaning("Magnitude of the total flux", "phot.mag"),
    "matched_mag": Meaning("PSF-matched magnitude, for colours", "phot.mag"),
}

_ERROR_SUFFIX = re.compile("_err(_|$)")


def describe_columns(table: Table, band_names: Sequence[str]) -> None:
    """Set ``description`` and ``meta["ucd"]`` of a joined table's columns, in place, from their names.

    Columns that are not ours are left as they are. The descriptions are ASCII, as FITS requires.
    """
    suffixes = suffixes_in(table, band_names)
    meanings = _meanings(tuple(band_names), tuple(suffixes))
    for name, column in table.columns.items():
        if name in meanings:
            column.description = meanings[name].description
            column.meta["ucd"] = meanings[name].ucd


@lru_cache(maxsize=16)
def _meanings(band_names: tuple[str, ...], suffixes: tuple[str, ...]) -> dict[str, Meaning]:
    """Return the meaning of every column that a table of these bands can have."""
    meanings = dict(SOURCE_COLUMNS)
    for band_name, suffix in zip(band_names, suffixes, strict=True):
        band = " ".join(_in_ascii(band_name).split()) or suffix.lstrip("_")
        of_band = f" (band {band})" if band else ""
        for name, (description, ucd) in BAND_COLUMNS.items():
            meanings[f"{name}{suffix}"] = Meaning(f"{description}{of_band}", ucd)
            meanings[f"{name}_err{suffix}"] = Meaning(f"1-sigma error of {name}{of_band}", f"stat.error;{ucd}")
    return meanings


def suffixes_in(table: Table, band_names: Sequence[str]) -> list[str]:
    """Return the suffix that each band has in a table, whose bands' columns stand in the order of the names.

    They are read from the table, so that a stored one keeps the names that it was written with.
    """
    endings = [name.removeprefix("segment_flux") for name in table.columns if name.startswith("segment_flux")]
    suffixes = [ending for ending in endings if not _ERROR_SUFFIX.match(ending)]
    if len(suffixes) != len(band_names):  # the user has removed or added columns
        return choose_suffixes(band_names)
    return suffixes


def choose_suffixes(band_names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Return what ends the names of each band's columns and files: its name, in letters that every format allows.

    ``taken`` holds the suffixes of the bands that come before these.
    """
    suffixes = list(taken)
    for number, name in enumerate(band_names, len(taken) + 1):
        plain = re.sub(r"\W+", "_", _in_ascii(name)).strip("_")[:MAX_SUFFIX_LENGTH] or f"band{number}"
        suffix = f"_{plain}" if name else ""
        while suffix in suffixes or _ERROR_SUFFIX.match(suffix):
            suffix = f"_band{number}{suffix}"
        suffixes.append(suffix)
    return suffixes[len(taken) :]


def _in_ascii(name: str) -> str:
    """Spell out Greek letters (Halpha, Lyalpha, 24um), drop accents, and leave out what has no ASCII form."""
    if name.isascii():
        return name
    name = unicodedata.normalize("NFKD", name).replace("\N{GREEK SMALL LETTER MU}m", "um")
    letters = []
    for letter in name:
        greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(letter, ""))
        if greek:
            spelled = greek[2].lower().replace("lamda", "lambda")  # Unicode's own spelling has no b
            letters.append(spelled.capitalize() if letter.isupper() else spelled)
        elif letter.isascii():
            letters.append(letter)
    return "".join(letters)
