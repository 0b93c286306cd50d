"""Labels as a FITS image of segments. A table holds classes, origins and notes, and an image the checked areas."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.limits import check_size
from ..io.files import list_planes, open_fits, reporting_damage, split_selector
from ..io.headers import read_wcs
from ..io.output_headers import wcs_hdus
from .ds9 import escape
from .model import CHECKED, FORMAT, Item, Labels, compact
from .shapes import Polygon

VERSION_CARD = "CGOLABEL"


def to_hdus(labels: Labels) -> fits.HDUList:
    """Return the content of a FITS file of labels."""
    hdus = wcs_hdus(labels.wcs, labels.shape)
    hdus[0].data = labels.segmentation()
    hdus[0].header[VERSION_CARD] = FORMAT, "version of astro_cgo's label format"
    rows = [(label, item.kind, item.origin, escape(item.note)) for label, item in enumerate(labels.sources.values(), 1)]
    table = Table(rows=rows or None, names=("label", "class", "origin", "note"), dtype=(np.int32, str, str, str))
    hdus.append(fits.BinTableHDU(table, name="LABELS"))
    if labels.areas:
        hdus.append(fits.ImageHDU(labels.checked().astype(np.uint8), name="CHECKED"))
    return hdus


def read_label_image(spec: str | Path) -> tuple[NDArray, Grid]:
    """Return the first or the chosen image of a file, and its grid."""
    path, selector = split_selector(spec)
    with open_fits(path) as hdus:
        planes = list_planes(path, hdus, selector)
        plane = next((plane for plane in planes if plane.chosen), planes[0])
        check_size(str(plane), 1, int(np.prod(plane.shape)))
        image = plane.load().reshape(plane.shape)
        return image, Grid(plane.shape, read_wcs(plane.header, hdus, str(plane)))


def read_segmentation(spec: str | Path) -> Labels:
    """Read any program's image of labels, and from a file of ours the rest too."""
    path = split_selector(spec)[0]
    image, grid = read_label_image(spec)
    compact(image, str(path))  # so that an error names the file
    labels = Labels.from_segmentation(image, grid.wcs)

    with open_fits(path) as hdus, reporting_damage(path):
        version = hdus[0].header.get(VERSION_CARD, 0)
        if version > FORMAT:
            raise InputError(f"{path} is in label format {version}, from a newer astro_cgo: upgrade")
        items = dict(labels.items)
        if version and "LABELS" in hdus:
            for label, kind, origin, note in hdus["LABELS"].data:
                if label in items:
                    items[int(label)] = replace(items[label], kind=kind, origin=origin, note=unquote(note))
        if version and "CHECKED" in hdus:
            if hdus["CHECKED"].shape != labels.shape:
                raise InputError(f"the checked areas of {path} have another shape than its labels")
            checked = hdus["CHECKED"].data > 0
            if checked.any():
                items[max(items, default=0) + 1] = Item(_as_rectangles(checked), CHECKED)
    return replace(labels, items=items)


def _as_rectangles(mask: NDArray) -> Polygon:
    """Cover a mask exactly with rectangles. Tracing it would fill its holes, and an unchecked hole must stay one."""
    changed_rows = np.flatnonzero((mask[1:] != mask[:-1]).any(1)) + 1
    rings = []
    for first_row, stop_row in pairwise([0, *changed_rows, len(mask)]):
        bottom, top = first_row - 0.5, stop_row - 0.5
        edges = np.flatnonzero(np.diff(np.pad(mask[first_row], 1))) - 0.5
        rings += [(left, bottom, right, bottom, right, top, left, top) for left, right in edges.reshape(-1, 2)]
    return Polygon(tuple(rings))
