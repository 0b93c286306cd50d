"""The joined table: one row a source, with its position, shape and flags, and its fluxes in each band."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, Table

from ..astrometry.grid import sky_positions
from ..calibration.image import CalibratedBand
from ..segmentation.segments import Segments
from .flags import Flag, find_hot, find_streaks, touching
from .shapes import Shapes

BOX = ("bbox_xmin", "bbox_xmax", "bbox_ymin", "bbox_ymax")
AREA = u.pix**2


@contextmanager
def tolerating_bad_sources() -> Iterator[None]:
    """Silence the arithmetic of sources that cannot be measured, which get NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def describe_sources(segments: Segments, shapes: Shapes, bands: list[CalibratedBand], wcs: Any) -> Table:
    """Return the columns that all bands share."""
    (x, y), (major, minor), count = shapes.ellipses.T[:2], shapes.axes, len(segments.seed)
    rows: list[tuple[str, Any, Any]] = [("label", np.arange(1, count + 1, dtype=np.int32), None)]
    rows += [("x_centroid", x, u.pix), ("y_centroid", y, u.pix)]
    if wcs is not None:
        ra, dec = sky_positions(wcs, x, y) if count else np.zeros((2, 0))
        rows += [("ra", ra, u.deg), ("dec", dec, u.deg)]
    rows += [(name, side, None) for name, side in zip(BOX, shapes.boxes.T, strict=False)]
    rows += [("area", shapes.boxes[:, 4], AREA), ("semimajor_axis", major, u.pix), ("semiminor_axis", minor, u.pix)]
    rows += [("orientation", shapes.orientation, u.deg), ("ellipticity", 1 - minor / major, None)]
    rows += [("kron_radius", shapes.kron_radius, None), ("parent", segments.parent.astype(np.int32), None)]
    rows += [("significance", segments.significance.astype(float), None)]
    rows += [(name, column, None) for name, column in segments.columns.items() if column.ndim == 1]
    table = Table([Column(values, name, unit=unit) for name, values, unit in rows], copy=False)

    (height, width), blended = segments.labels.shape, touching(segments.labels, count, None)
    edge = (shapes.boxes[:, :4] == (0, width - 1, 0, height - 1)).any(1)
    artefact = find_hot(bands, segments.seed) | find_streaks(table, max(band.fwhm for band in bands))
    if "class" in segments.columns:
        artefact |= segments.columns["class"] == "artefact"
    table["flags"] = (Flag.BLENDED * blended | Flag.EDGE * edge | Flag.ARTEFACT * artefact).astype(np.int16)
    return table
