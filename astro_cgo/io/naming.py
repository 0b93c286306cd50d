"""The names of bands, from their headers or their files."""

import re
from collections.abc import Iterable

from ..image.wavelengths import wavelength_of
from .files import Plane
from .roles import vocabulary, words

FILTER_CARDS = ("FILTER", "FILTER1", "FILTER2", "FILTNAM1", "BAND")
# The name of a spectral line that is written as two words: H alpha, O III.
SPACED_LINE = re.compile(r"\b(H) (alpha|beta)\b|\b(O|S|N|He) (I{2,3})\b", re.IGNORECASE)


def filter_name(plane: Plane) -> str:
    """Return the name of a plane's filter, or an empty string."""
    if plane.archive and (name := plane.archive.band(plane)):
        return name
    for key in FILTER_CARDS:
        text = SPACED_LINE.sub(lambda line: line[0].replace(" ", ""), str(plane.get(key) or ""))
        parts = text.split()
        if parts and not parts[0].upper().startswith(("CLEAR", "N/A")):
            # "Bessell V" is V, and "z DECam SDSS c0004 9260.0 1520.0" is z.
            return next(filter(wavelength_of, parts), parts[0])
    return ""


def name_words(plane: Plane) -> list[str]:
    """Return the words of a plane's file and HDU. A chip's name says nothing of its band, and is left out."""
    return words(plane.stem if plane.chip else f"{plane.stem} {plane.name}")


def telling_words(plane: Plane) -> list[str]:
    """Return the words of a plane's names, less those that tell its role."""
    known = vocabulary(plane)
    return [word for word in name_words(plane) if word.lower() not in known]


def distinct_words(planes: list[Plane]) -> list[str]:
    """Return, for each plane, those of its telling words that not all the others have, joined by underscores."""
    labels = [telling_words(plane) for plane in planes]
    common = set(labels[0]).intersection(*labels) if len(planes) > 1 else set()
    return ["_".join(word for word in label if word not in common) for label in labels]


def band_names(planes: list[Plane]) -> list[str]:
    """Name each band after its filter, or else after what tells its file, HDU or folder from the others."""
    folders = [plane.path.absolute().parent.name for plane in planes]
    names = _first_usable(
        len(planes),
        [
            [filter_name(plane) for plane in planes],
            distinct_words(planes),
            ["_".join(name_words(plane)) for plane in planes],
            folders,
            [f"{folder}_{plane.stem}" for folder, plane in zip(folders, planes, strict=True)],
        ],
    )
    result = []
    for name, plane in zip(names, planes, strict=True):
        if len(plane.shape) == 2:
            result.append(name)
        elif len(planes) == 1:
            result += layer_names(plane)
        else:
            result += [f"{name}_{layer}" for layer in layer_names(plane)]
    return result


def layer_names(cube: Plane) -> list[str]:
    """Name the layers of a cube after numbered cards such as BAND0, or after a list such as BANDS = 'grz'."""
    count = cube.shape[0]
    numbered = [
        [str(cube.get(f"{key}{first + layer}", "")) for layer in range(count)]
        for key in ("BAND", "FILTER")
        for first in (0, 1)
    ]
    listed = [words(str(cube.get(key, ""))) for key in ("BANDS", "FILTERS")]
    letters = list(str(cube.get("BANDS", "")))
    return _first_usable(count, [*numbered, *listed, letters])


def _first_usable(count: int, choices: Iterable[list[str]]) -> list[str]:
    """Return the first choice that gives every band a name of its own, or else number the bands."""
    for names in choices:
        if all(names) and len(set(names)) == len(names) == count:
            return names
    return [f"band{number}" for number in range(1, count + 1)]
