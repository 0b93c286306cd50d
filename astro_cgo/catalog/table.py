"""The joined table: one row a source, with its position, shape and flags, and its fluxes in each band."""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray
from photutils.segmentation import SourceCatalog

from ..hierarchy.segments import Segments
from ..image.registration import sky_positions
from .bands import Prepared
from .flags import Flag, Surroundings, find_hot, find_streaks
from .photometry import values

BOX = ("bbox_xmin", "bbox_xmax", "bbox_ymin", "bbox_ymax")
SHAPE = {
    "semimajor_axis": u.pix,
    "semiminor_axis": u.pix,
    "orientation": u.deg,
    "ellipticity": None,
    "kron_radius": None,
}


@contextmanager
def tolerating_bad_sources() -> Iterator[None]:
    """Silence the arithmetic of sources that cannot be measured, which get NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def suffixes(names: Sequence[str]) -> list[str]:
    """Return what ends the names of each band's columns and files: its name, in letters that every format allows."""
    result: list[str] = []
    for number, name in enumerate(names, 1):
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        plain = re.sub(r"\W+", "_", plain).strip("_")[:40]
        suffix = f"_{plain or f'band{number}'}" if name else ""
        while suffix in result or re.match("_err(_|$)", suffix):
            suffix = f"_band{number}{suffix}"
        result.append(suffix)
    return result


def describe_sources(
    segments: Segments, catalog: SourceCatalog | None, bands: list[Prepared], near: Surroundings, wcs: Any
) -> Table:
    """Return the columns that all bands share."""

    def measured(name: str) -> NDArray:
        return np.zeros(0) if catalog is None else values(getattr(catalog, name))

    table = Table({"label": np.arange(1, len(segments.seed) + 1, dtype=np.int32)})
    seed_y, seed_x = np.divmod(segments.seed, max(segments.labels.shape[1], 1))
    for name, seed in (("x_centroid", seed_x), ("y_centroid", seed_y)):
        table[name] = Column(np.where(np.isfinite(measured(name)), measured(name), seed), unit=u.pix)
    if wcs is not None:
        sky = sky_positions(wcs, table["x_centroid"], table["y_centroid"]) if len(table) else np.zeros((2, 0))
        table["ra"], table["dec"] = (Column(angle, unit=u.deg) for angle in sky)
    for name in BOX:
        table[name] = measured(name).astype(np.int32)
    table["area"] = Column(measured("segment_area").astype(np.int32), unit=u.pix**2)
    for name, unit in SHAPE.items():
        table[name] = Column(measured(name), unit=unit)
    table["orientation"][:] = 90 - (90 - measured("orientation")) % 180
    table["parent"] = segments.parent.astype(np.int32)
    table["significance"] = segments.significance.astype(float)
    for name, column in segments.columns.items():
        if column.ndim == 1:
            table[name] = column

    artefact = find_hot(bands, segments.seed) | find_streaks(table, max(band.fwhm for band in bands))
    if "class" in segments.columns:
        artefact |= segments.columns["class"] == "artefact"
    table["flags"] = (Flag.BLENDED * near.blended | Flag.EDGE * near.edge | Flag.ARTEFACT * artefact).astype(np.int16)
    return table
