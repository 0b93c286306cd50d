"""Labels from and to a file, whose suffix says the format."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..astrometry.grid import Grid
from ..errors import InputError
from ..io.files import split_selector
from ..io.overwriting import check_writable
from ..io.staging import replacing
from ..result import Result
from .coco import read_coco, to_coco
from .ds9 import read_ds9, to_ds9
from .matching import check_grid
from .model import Labels
from .segmentation import read_segmentation, to_hdus

FORMATS = {".json": "coco", ".reg": "ds9", ".fits": "fits", ".fit": "fits"}


def format_of(spec: str | os.PathLike) -> str | None:
    return FORMATS.get(Path(spec).suffix.lower())


def read_labels(path: str | os.PathLike, image: Any = None, *, names: tuple[str, ...] = ()) -> Labels:
    """Read COCO JSON (``.json``), DS9 regions (``.reg``), a FITS segmentation, or the folder of a result.

    Parameters
    ----------
    path : path-like
    image : `~astro_cgo.Observation`, optional
        The image that they must fit. DS9 regions need it.
    names : tuple of str
        The names of its files, by which it is picked from a COCO file of several images.
    """
    path, grid = Path(path), None if image is None else Grid(image.shape, image.wcs)
    if path.is_dir():
        labels = Labels.from_result(Result.read(path))
    elif format_of(path) == "coco":
        labels = _pick(read_coco(path)[0], names, path)
    elif format_of(path) != "ds9":
        labels = read_segmentation(path)
    elif grid is None:
        raise InputError(f"{path} does not say what image its regions are on: give the image (--image)")
    else:
        labels = read_ds9(path, grid)
    if grid is None:
        return labels
    check_grid(Grid(labels.shape, labels.wcs), grid, str(path), "the image")
    return replace(labels, wcs=grid.wcs)


def _stem(spec: str | os.PathLike) -> str:
    return split_selector(spec)[0].name.partition(".")[0]


def _pick(images: list[Labels], names: tuple[str, ...], path: Path) -> Labels:
    stems = set(map(_stem, names))
    named = [one for one in images if len(images) == 1 or (one.request and _stem(one.request.files[0]) in stems)]
    if len(named) != 1:
        raise InputError(f"{path} labels {len(images)} images, and {len(named)} of them have the image's file name")
    return named[0]


def serialise(labels: Labels, form: str, folder: Path) -> bytes:
    """Return the content of a file in ``folder``."""
    if form == "fits":
        to_hdus(labels).writeto(stream := io.BytesIO())
        return stream.getvalue()
    return (to_coco(labels, folder) if form == "coco" else to_ds9(labels)).encode()


def write_labels(labels: Labels, path: str | os.PathLike, *, overwrite: bool = False) -> None:
    """Write COCO JSON (``.json``), DS9 regions (``.reg``) or a segmentation (``.fits``), whole or not at all."""
    path = Path(path)
    if (form := format_of(path)) is None:
        raise InputError(f"the name {path.name} does not say a format: end it in .json, .reg or .fits")
    check_writable(path.parent, [path.name], overwrite)
    with replacing(path) as scratch:
        scratch.write_bytes(serialise(labels, form, path.resolve().parent))
