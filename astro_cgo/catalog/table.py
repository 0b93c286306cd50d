"""The columns of the joined table that all bands share: each source's position, shape and flags."""

from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from ..astrometry.grid import sky_positions
from ..calibration.image import CalibratedBand
from ..errors import InputError
from ..segmentation.segments import Segments
from .flags import Flag, find_hot_pixels, find_spikes, find_trails, touching
from .parameters import CatalogParameters
from .shapes import Shapes

AREA = u.pix**2
#: The columns that place a source's apertures, and that the photometry of another band needs.
APERTURE_COLUMNS = ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "orientation", "kron_radius")


def source_table(
    segments: Segments, shapes: Shapes, bands: list[CalibratedBand], wcs: Any, parameters: CatalogParameters
) -> Table:
    """Return the columns that all bands share. The flags still lack those that single bands raise."""
    count = len(segments.seed)
    x, y = shapes.ellipses.T[:2]
    major, minor = shapes.axes
    columns = []

    def add(name: str, values: NDArray, unit: u.UnitBase | None = None) -> None:
        columns.append(Column(values, name, unit=unit))

    add("label", np.arange(1, count + 1, dtype=np.int32))
    add("x_centroid", x, u.pix)
    add("y_centroid", y, u.pix)
    if wcs is not None:
        ra, dec = sky_positions(wcs, x, y) if count else np.zeros((2, 0))
        add("ra", ra, u.deg)
        add("dec", dec, u.deg)
    for index, name in enumerate(("bbox_xmin", "bbox_xmax", "bbox_ymin", "bbox_ymax")):
        add(name, shapes.boxes[:, index])
    add("area", shapes.boxes[:, 4], AREA)
    add("semimajor_axis", major, u.pix)
    add("semiminor_axis", minor, u.pix)
    add("orientation", shapes.orientation, u.deg)
    add("ellipticity", 1 - minor / major)
    add("kron_radius", shapes.kron_radius)
    add("parent", segments.parent.astype(np.int32))
    add("significance", segments.significance.astype(float))
    for name, values in segments.columns.items():
        if values.ndim == 1:  # a network's masks and their windows are not for the table
            add(name, values)
    table = Table(columns, copy=False)
    table["flags"] = _shared_flags(table, segments, shapes, bands, parameters)
    return table


def _shared_flags(
    table: Table, segments: Segments, shapes: Shapes, bands: list[CalibratedBand], parameters: CatalogParameters
) -> NDArray:
    height, width = segments.labels.shape
    blended = touching(segments.labels, len(table), None)
    at_edge = (shapes.boxes[:, :4] == (0, width - 1, 0, height - 1)).any(1)
    artefact = find_hot_pixels(bands, segments.seed, parameters)
    artefact |= find_trails(table, max(band.fwhm for band in bands), parameters)
    artefact |= find_spikes(table, parameters)
    if "class" in segments.columns:
        artefact |= segments.columns["class"] == "artefact"
    return (Flag.BLENDED * blended | Flag.EDGE * at_edge | Flag.ARTEFACT * artefact).astype(np.int16)


def check_stored_table(table: Table, count: int) -> None:
    """Raise unless a table, which its user may have edited, can place the apertures of ``count`` segments."""
    remedy = "measuring more bands needs the catalogue as it was written"
    for name in ("label", *APERTURE_COLUMNS, "flags"):
        kinds = "iu" if name == "flags" else "iuf"
        if name not in table.columns or table[name].dtype.kind not in kinds or table[name].ndim != 1:
            raise InputError(f"the result's catalogue has lost its column {name!r}, or changed its type: {remedy}")
    if not np.array_equal(table["label"], np.arange(1, count + 1)):
        raise InputError(f"the rows of the result's catalogue are not labels 1 to {count} in order: {remedy}")
