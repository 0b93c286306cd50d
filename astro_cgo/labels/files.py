"""Labels from and to a file, whose suffix says the format."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.band import Chips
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
    """Return the format that a file's suffix stands for, if any."""
    return FORMATS.get(Path(spec).suffix.lower())


def read_labels(path: str | os.PathLike, image: Any = None, *, names: tuple[str, ...] = ()) -> Labels:
    """Read labels from COCO JSON, DS9 regions, a FITS segmentation, or a saved result.

    :doc:`/labelling` describes the formats.

    Parameters
    ----------
    path : path-like
        A ``.json`` or ``.reg`` file, a result's folder, or else a FITS image of labels.
    image : `~astro_cgo.Observation`, optional
        The image that they must fit. DS9 regions need it.
    names : tuple of str, optional
        The names of the image's files, by which it is picked from a COCO file of several images.

    Returns
    -------
    Labels
        With the WCS of ``image``, if that is given.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the file cannot be read, or is for another image.

    Examples
    --------
    >>> import tempfile
    >>> from astro_cgo.labels import Ellipse, Item, Labels, read_labels, write_labels
    >>> labels = Labels((64, 64), {1: Item(Ellipse(20, 10, 4, 2), "galaxy")})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_labels(labels, f"{folder}/labels.json")
    ...     read_labels(f"{folder}/labels.json").items[1].shape
    Ellipse(x=20.0, y=10.0, a=4.0, b=2.0, angle=0.0)
    """
    path = Path(path)
    if isinstance(image, Chips):
        raise InputError(f"labels are of one image, and this has {len(image)} chips: read one, as file.fits[CHIP]")
    grid = None if image is None else Grid(image.shape, image.wcs)

    if path.is_dir():
        labels = Labels.from_result(Result.read(path))
    elif format_of(path) == "coco":
        labels = _pick(read_coco(path).images, names, path)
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
    """Return the only image of a COCO file, or the one whose file has one of some names, whatever its suffix."""
    if len(images) == 1:
        return images[0]
    stems = set(map(_stem, names))
    named = [labels for labels in images if labels.request and _stem(labels.request.files[0]) in stems]
    if len(named) != 1:
        raise InputError(f"{path} labels {len(images)} images, and {len(named)} of them have the image's file name")
    return named[0]


def image_files(labels: Labels) -> list[Path]:
    """Return the files of the image that some labels name. No output may replace them."""
    return [] if labels.request is None else labels.request.paths


def files_named_in(spec: str | os.PathLike) -> list[Path]:
    """Return the files of all the images that a label file names. Only COCO JSON names any."""
    if format_of(spec) != "coco":
        return []
    return [path for labels in read_coco(Path(spec)).images for path in image_files(labels)]


def serialise(labels: Labels, file_format: str, folder: Path) -> bytes:
    """Return the content of a file in ``folder``."""
    if file_format == "coco":
        return to_coco(labels, folder).encode()
    if file_format == "ds9":
        return to_ds9(labels).encode()
    stream = io.BytesIO()
    to_hdus(labels).writeto(stream)
    return stream.getvalue()


def write_labels(labels: Labels, path: str | os.PathLike, *, overwrite: bool = False) -> None:
    """Write labels as COCO JSON, DS9 regions or a FITS segmentation, whole or not at all.

    Parameters
    ----------
    labels : Labels
        The sources and checked areas of one image.
    path : path-like
        Its suffix is ``.json``, ``.reg`` or ``.fits``, and chooses the format.
    overwrite : bool, optional
        Whether a file that astro_cgo wrote may be replaced. No other file ever is, nor the labels' image.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the suffix is none of those.
    ~astro_cgo.errors.OutputError
        If the file may not be replaced, or cannot be written.

    Examples
    --------
    >>> import tempfile
    >>> from astropy.io import fits
    >>> from astro_cgo.labels import Ellipse, Item, Labels, write_labels
    >>> labels = Labels((64, 64), {1: Item(Ellipse(20, 10, 4, 2), "galaxy")})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_labels(labels, f"{folder}/labels.fits")
    ...     print(fits.getdata(f"{folder}/labels.fits", memmap=False)[10, 20])
    1
    """
    path = Path(path)
    file_format = format_of(path)
    if file_format is None:
        raise InputError(f"the name {path.name} does not say a format: end it in .json, .reg or .fits")
    check_writable(path.parent, [path.name], overwrite, image_files(labels))
    with replacing(path) as scratch:
        scratch.write_bytes(serialise(labels, file_format, path.resolve().parent))
