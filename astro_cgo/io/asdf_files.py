"""ASDF: Roman's images, and the gwcs in JWST's FITS files.

A Roman file is presented as HDUs with the usual names and cards, so that the rest of the reader need not know of it.
ASDF is parsed as safe YAML, so it runs no code. An array may name another file or a URL as its source: that is refused.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from .._quiet import ignoring_all_warnings
from ..errors import InputError, MissingExtraError, needing
from .files import Plane, open_fits, reporting_damage

MAGIC = b"#ASDF"
ROMAN_ARRAYS = {"data": "SCI", "err": "ERR", "dq": "DQ", "weight": "WHT"}


@contextmanager
def open_image_file(path: Path) -> Iterator[fits.HDUList]:
    """Open a FITS file, or a Roman ASDF file as if it were one."""
    with reporting_damage(path), path.open("rb") as file:
        is_asdf = file.read(len(MAGIC)) == MAGIC
    with (_open_roman if is_asdf else open_fits)(path) as hdus:
        yield hdus


def embedded_wcs(plane: Plane) -> tuple[Any, list[str]]:
    """Return the gwcs of a plane's file, or None, and a note if there is one that cannot be used."""
    if hasattr(plane.hdus, "gwcs"):
        return plane.hdus.gwcs, [] if plane.hdus.gwcs else [f"{plane}: it has no WCS, so there are no sky positions"]
    # The cards of a resampled image are exact, and much quicker to read. Those of an exposure are a fit to its gwcs.
    cards_are_exact = plane.get("S_RESAMP") == "COMPLETE" and plane.get("CTYPE1")
    if cards_are_exact or "ASDF" not in plane.hdus or "JWST" not in str(plane.get("TELESCOP")).upper():
        return None, []
    try:
        return _jwst_wcs(plane), []
    except (InputError, MissingExtraError) as error:
        return None, [f"{plane}: its gwcs is not used, only any WCS in its header: {error}"]


@contextmanager
def _open_roman(path: Path) -> Iterator[fits.HDUList]:
    with ExitStack() as stack:
        with _reading(path), path.open("rb") as file:
            plain = _plain_tree(file)
            if "data" not in plain.get("roman", ()):
                raise InputError(f"{path} holds no Roman image, and no other kind of ASDF file is read")
            _refuse_outside_sources(plain, path)
            roman = stack.enter_context(_open_lazily(path))["roman"]
            hdus = _roman_hdus(roman, plain["roman"])
            hdus.gwcs = _checked_gwcs(roman["meta"]["wcs"], path) if plain["roman"]["meta"].get("wcs") else None
        yield hdus


def _roman_hdus(roman: Any, plain: Mapping) -> fits.HDUList:
    """Return the images of a Roman file, given its tree both as objects and as plain YAML."""
    meta = plain["meta"]
    cards = {"TELESCOP": "ROMAN", "FILTER": (meta.get("instrument") or meta["basic"]).get("optical_element")}

    # A mosaic is in MJy/sr. So is an exposure after the pipeline's flux step, and before that it is in DN/s.
    is_exposure = "dq" in plain
    in_counts = is_exposure and meta.get("cal_step", {}).get("flux") != "COMPLETE"
    if "unit" in plain["data"]:  # early files store quantities
        in_counts = "DN" in str(plain["data"]["unit"])
    cards["BUNIT"] = "DN/s" if in_counts else "MJy/sr"
    if in_counts:
        for card, key in (("PHOTMJSR", "conversion_megajanskys"), ("PIXAR_SR", "pixel_area")):
            value = meta.get("photometry", {}).get(key)
            if isinstance(value, float | int) and value > 0:  # an unknown value is null or -999999
                cards[card] = value

    hdus = fits.HDUList([fits.PrimaryHDU(header=fits.Header(cards))])
    for key, name in ROMAN_ARRAYS.items():
        if key in plain:
            array = np.asarray(roman[key])
            if array.dtype == np.float16:  # which FITS lacks
                array = array.astype(np.float32)
            hdus.append(fits.ImageHDU(array, name=name))
    return hdus


def _jwst_wcs(plane: Plane) -> Any:
    with _reading(plane.path):
        content = plane.hdus["ASDF"].data.tobytes()
        plain = _plain_tree(io.BytesIO(content))
        if not plain.get("meta", {}).get("wcs"):
            return None
        made_for = tuple(plain.get("data", {}).get("shape", plane.shape))[-2:]
        if made_for != plane.shape[-2:]:
            raise InputError(f"it was made for an image of shape {made_for}")
        # The file's images name its HDUs as their sources, and are never looked at.
        _refuse_outside_sources(plain["meta"]["wcs"], plane.path)
        with _open_lazily(io.BytesIO(content)) as file:
            return _checked_gwcs(file["meta"]["wcs"], plane.path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Report a missing extra or damage, and silence warnings about the versions of the packages that wrote a file."""
    with needing("asdf", f"reading the ASDF in {path.name}"):
        import asdf  # noqa: F401
        import gwcs  # noqa: F401
    with reporting_damage(path, "ASDF that the installed asdf and gwcs know"), ignoring_all_warnings():
        yield


def _plain_tree(file: Any) -> Any:
    """Return a file's tree as dictionaries, lists and numbers, with no object made and no array read."""
    from asdf.util import load_yaml

    return load_yaml(file)


def _open_lazily(file: Any) -> Any:
    """Open a file so that only the parts of its tree that are looked at are turned into objects."""
    import asdf

    with asdf.config_context() as config:
        config.validate_on_read = False  # it would need the mission's schemas, and follow references
        return asdf.open(file, lazy_tree=True, ignore_unrecognized_tag=True, ignore_missing_extensions=True)


def _refuse_outside_sources(tree: Any, path: Path) -> None:
    waiting = [tree]
    seen = set()  # YAML lets a node hold itself
    while waiting:
        node = waiting.pop()
        if id(node) in seen or not isinstance(node, dict | list):
            continue
        seen.add(id(node))
        if isinstance(node, dict):
            outside = node.get("$ref") or ("shape" in node and isinstance(node.get("source"), str) and node["source"])
            if outside and not str(outside).startswith("#"):
                raise InputError(f"{path} keeps data outside itself, in {outside!r}: save it as one ASDF file")
        waiting.extend(node.values() if isinstance(node, dict) else node)


def _checked_gwcs(wcs: Any, path: Path) -> Any:
    """Return a gwcs that owes nothing to its open file, and that also holds just beyond the image's edge."""
    from copy import deepcopy

    from gwcs import WCS

    if not isinstance(wcs, WCS) or (wcs.pixel_n_dim, wcs.world_n_dim) != (2, 2):
        raise InputError(f"the WCS in {path.name} does not take two pixel axes to the sky")
    wcs = deepcopy(wcs)
    wcs.bounding_box = None
    return wcs
