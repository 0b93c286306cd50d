"""The wavelengths of common bands, by their names.

They are round figures: good for putting bands in order, and not for photometry.
"""

import re
from collections.abc import Sequence

# In microns. A letter stands for that band of any system, so R and r are one.
WAVELENGTHS = {
    "fuv": 0.15,
    "nuv": 0.23,
    "u": 0.36,
    "b": 0.44,
    "g": 0.48,
    "hbeta": 0.486,
    "hβ": 0.486,
    "oiii": 0.501,
    "v": 0.55,
    "r": 0.63,
    "r2": 0.63,
    "ha": 0.656,
    "halpha": 0.656,
    "hα": 0.656,  # noqa: RUF001
    "sii": 0.672,
    "vis": 0.72,
    "i": 0.77,
    "i2": 0.77,
    "z": 0.89,
    "y": 1.0,
    "j": 1.25,
    "h": 1.65,
    "ks": 2.15,
    "k": 2.2,
    "w1": 3.4,
    "irac1": 3.6,
    "irac2": 4.5,
    "w2": 4.6,
    "irac3": 5.8,
    "irac4": 8.0,
    "w3": 12.0,
    "w4": 22.0,
    "mips24": 24.0,
    "mips70": 70.0,
    "mips160": 160.0,
}

# The number in F814W counts nanometres, and that in F160W or F444W hundredths of a micron. All numbers
# below 218 or above 999 are of the second kind, and so are these filters of JWST.
INFRARED_FILTER = re.compile(
    r"f(250m|277w|300m|322w2|323n|335m|356w|360m|380m|405n|410m|430m|444w|4[68]0m|466n|470n|560w|770w)"
)
NANOMETRE_NUMBERS = range(218, 1000)


def wavelength_of(name: str) -> float | None:
    """Return the wavelength in microns of the last band that a name such as ``HSC-g`` or ``F444W`` holds, if any."""
    # The H of H-alpha must not be taken for the infrared band.
    name = re.sub(r"(?<![a-z])h[-_ ](?=alpha|beta|[αβ]|a$)", "h", name.lower())
    for word in reversed(re.findall(r"[^\W_]+", name)):
        if word in WAVELENGTHS:
            return WAVELENGTHS[word]
        if match := re.fullmatch(r"f(\d{3,4})([wmnxc]|w2|lp)?", word):
            number = int(match[1])
            in_nanometres = number in NANOMETRE_NUMBERS and not INFRARED_FILTER.fullmatch(word)
            if match[2] or not in_nanometres:  # Roman's filters end in no letter
                return number / 1000 if in_nanometres else number / 100
    return None


def order_by_wavelength(wavelengths: Sequence[float | None]) -> list[int]:
    """Return the indices that sort some bands by wavelength, or that leave them as they are if one is unknown."""
    indices = list(range(len(wavelengths)))
    if None in wavelengths:
        return indices
    return sorted(indices, key=lambda index: wavelengths[index] or 0)
