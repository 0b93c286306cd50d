"""Labels as DS9 regions. The class and the origin are tags, and the note is the text."""

import re
import string
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import astropy.units as u
import numpy as np
import regions

from .._quiet import own_warning_filters
from .._signature import SIGNATURE
from ..astrometry.grid import Grid
from ..errors import InputError
from ..tables.reader import read_text
from .model import CHECKED, KINDS, ORIGINS, UNCLASSIFIED, Item, Labels, numbered
from .shapes import Ellipse, Polygon, Shape

COLOURS = {"star": "yellow", "galaxy": "cyan", "artefact": "red", UNCLASSIFIED: "white", CHECKED: "green"}
SPECIAL = "{}%;#|\\\"'="  # these would end a region's text, or be read as more than text
UNESCAPED = " " + "".join(sorted(set(string.punctuation) - set(SPECIAL)))
POINT_RADIUS = 3.0  # pixels: of the circle that stands for a point, about a usual PSF's FWHM
GROUP_TAG = "object "  # begins the tag that the outlines of one polygon share


def escape(note: str) -> str:
    """Return a note as one line of ASCII that no format takes for anything but text."""
    text = quote(note, UNESCAPED, errors="surrogatepass")
    return text[:-1] + "%20" if text.endswith(" ") else text  # readers strip trailing spaces


def to_ds9(labels: Labels) -> str:
    """Return the text of a region file, in the image's own pixels, which DS9 counts from 1."""
    lines = ["# Region file format: DS9", f"# Labels of {SIGNATURE}", "image"]
    for key, item in labels.items.items():
        properties = f"color={COLOURS[item.kind]} tag={{{item.kind}}} tag={{{item.origin}}}"
        if item.note:
            properties += f" text={{{escape(item.note)}}}"

        shape = item.shape
        if isinstance(shape, Ellipse):
            numbers = f"{shape.x + 1:.2f},{shape.y + 1:.2f},{shape.a},{shape.b},{shape.angle}"
            lines.append(f"ellipse({numbers}) # {properties}")
            continue
        if len(shape.rings) > 1:
            properties += f" tag={{{GROUP_TAG}{key}}}"
        for ring in shape.rings:
            numbers = ",".join(f"{value + 1:.2f}" for value in ring)
            lines.append(f"polygon({numbers}) # {properties}")
    return "\n".join(lines) + "\n"


def read_ds9(path: Path, grid: Grid) -> Labels:
    """Read the regions of a file as labels of an image."""
    items: dict[int | str, Item] = {}  # by a group's tag, or else by the region's place in the file
    for index, region in enumerate(_pixel_regions(path, grid)):
        tags = [str(tag).lower() for tag in region.meta.get("tag", [])]
        kind = next((tag for tag in tags if tag in (*KINDS, CHECKED)), UNCLASSIFIED)
        origin = next((tag for tag in tags if tag in ORIGINS), "imported")
        key = next((tag for tag in tags if tag.startswith(GROUP_TAG)), index)
        try:
            shape = _shape(region)
            if key in items:
                earlier = items[key].shape
                if isinstance(earlier, Polygon) and isinstance(shape, Polygon):
                    shape = Polygon(earlier.rings + shape.rings)
                else:  # only polygons can be joined
                    key = index
            items[key] = Item(shape, kind, origin, unquote(str(region.meta.get("text", ""))))
        except InputError as error:
            raise InputError(f"cannot read {path}: {error}") from error
    return Labels(grid.shape, numbered(items.values()), grid.wcs)


def _pixel_regions(path: Path, grid: Grid) -> Iterator[Any]:
    """Yield the regions in pixels. Text and lines are remarks, and mark no source."""
    try:
        # DS9's default coordinates are physical. They are the image's own, unless its header says otherwise.
        text = "image\n" + re.sub(r"(?im)^\s*physical\b", "image", read_text(path))
        with own_warning_filters():
            warnings.simplefilter("error", UserWarning)  # the parser only warns of a line that it leaves out
            found = regions.Regions.parse(text, format="ds9")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # the parser's errors share no other base
        raise InputError(f"cannot read {path} as DS9 regions: {str(error).removesuffix(', skipping.')}") from error
    for region in found:
        if isinstance(region, regions.SkyRegion):
            if grid.wcs is None:
                raise InputError(f"{path} has sky coordinates, but the image has no WCS")
            region = region.to_pixel(grid.wcs)
        if not isinstance(region, regions.TextPixelRegion | regions.LinePixelRegion):
            yield region


def _shape(region: Any) -> Shape:
    if not region.meta.get("include", True):
        raise InputError("it has an excluded region, which is neither a source nor a checked area")
    if isinstance(region, regions.EllipsePixelRegion):
        x, y = region.center.xy
        return Ellipse(x, y, region.width / 2, region.height / 2, region.angle.to_value(u.deg))
    if isinstance(region, regions.CirclePixelRegion | regions.PointPixelRegion):
        radius = getattr(region, "radius", POINT_RADIUS)
        return Ellipse(region.center.x, region.center.y, radius, radius)
    if isinstance(region, regions.RectanglePixelRegion):
        return Polygon((tuple(region.corners.ravel()),))
    if isinstance(region, regions.PolygonPixelRegion):
        return Polygon((tuple(np.column_stack(region.vertices.xy).ravel()),))
    raise InputError(f"it has a {type(region).__name__}: use ellipses, circles, points, boxes and polygons")
