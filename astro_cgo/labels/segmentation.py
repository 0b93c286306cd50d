"""Labels as a FITS image of segments. A table holds classes, origins and notes, and an image the checked areas."""

from dataclasses import replace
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
from .coco import FORMAT
from .ds9 import escape
from .model import CHECKED, Item, Labels, compact
from .shapes import Polygon

VERSION_CARD = "CGOLABEL"


def to_hdus(labels: Labels) -> fits.HDUList:
    hdus = wcs_hdus(labels.wcs, labels.shape)
    hdus[0].data = labels.segmentation()
    hdus[0].header[VERSION_CARD] = FORMAT, "version of astro_cgo's label format"
    rows = [(i, item.kind, item.origin, escape(item.note)) for i, item in enumerate(labels.sources.values(), 1)]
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
        return plane.load().reshape(plane.shape), Grid(plane.shape, read_wcs(plane.header, hdus, str(plane)))


def read_segmentation(spec: str | Path) -> Labels:
    (image, grid), path = read_label_image(spec), split_selector(spec)[0]
    compact(image, str(path))
    labels = Labels.from_segmentation(image, grid.wcs)
    with open_fits(path) as hdus, reporting_damage(path):
        version, items = hdus[0].header.get(VERSION_CARD, 0), labels.items
        if version > FORMAT:
            raise InputError(f"{path} is in label format {version}, from a newer astro_cgo: upgrade")
        for label, kind, origin, note in hdus["LABELS"].data if version and "LABELS" in hdus else ():
            if label in items:
                items[int(label)] = replace(items[label], kind=kind, origin=origin, note=unquote(note))
        if version and "CHECKED" in hdus and (checked := hdus["CHECKED"].data > 0).any():
            # An unchecked hole must stay one, so each run of equal rows is outlined on its own.
            starts = [0, *(np.flatnonzero((checked[1:] != checked[:-1]).any(1)) + 1), len(checked)]
            rings = [
                (x0, y0, x1, y0, x1, y1, x0, y1)
                for y0, y1 in np.column_stack([starts[:-1], starts[1:]]) - 0.5
                for x0, x1 in np.flatnonzero(np.diff(np.pad(checked[int(y0 + 0.5)], 1))).reshape(-1, 2) - 0.5
            ]
            items[max(items, default=0) + 1] = Item(Polygon(tuple(rings)), CHECKED)
    return labels
