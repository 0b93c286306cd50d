"""The formats that hold the whole catalogue in one file."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Table

from ..._quiet import ignoring_astropy_warnings
from ..._signature import SIGNATURE
from ...catalog.shapes import KRON_FACTOR
from ..fits_writing import MAX_COLUMNS, append_primary, append_table
from ..output_headers import provenance
from .layout import KEY_COLUMNS, Record

SMALLEST_REGION = 2.0  # pixels across: a thinner ellipse could not be seen


def write_fits(pieces: Callable[[], Iterable[Table]], record: Record, path: Path) -> None:
    """Write a catalogue that comes in pieces. Columns past FITS's limit go on in more tables of the same rows."""
    names = next(iter(pieces())).colnames
    keys = [name for name in names if name in KEY_COLUMNS]
    others = [name for name in names if name not in KEY_COLUMNS]
    width = MAX_COLUMNS - len(keys)
    cards = provenance(record)
    with path.open("wb") as file:
        append_primary(file, cards)
        for version, start in enumerate(range(0, len(others), width), 1):
            chosen = keys + others[start : start + width]
            parts = (Table([piece[name] for name in chosen], copy=False) for piece in pieces())
            append_table(file, parts, fits.Header({"EXTNAME": "SOURCES", "EXTVER": version}) + cards)


def write_table(table: Table, form: str, path: Path) -> None:
    """Write ECSV, VOTable or Parquet."""
    with ignoring_astropy_warnings():  # about units that a standard lacks, which keep their names
        if form == "votable":
            _write_votable(table, path)
        else:
            table.write(path, format="ascii.ecsv" if form == "ecsv" else form)


def _write_votable(table: Table, path: Path) -> None:
    from astropy.io.votable import from_table, tree

    document = from_table(Table(table.columns, copy=False))
    resource = document.resources[0]
    sources = resource.tables[0]
    sources.name = "SOURCES"
    sources.description = json.dumps(table.meta)
    resource.infos.append(tree.Info(name="creator", value=SIGNATURE))
    if "ra" in table.colnames:
        resource.coordinate_systems.append(tree.CooSys(ID="icrs", system="ICRS"))
        for name in ("ra", "dec"):
            sources.get_field_by_id_or_name(name).ref = "icrs"
    document.to_xml(str(path))


def write_regions(images: Sequence[tuple[str | None, Table, Any]], path: Path) -> None:
    """Write each source's Kron ellipse for DS9, from each image's chip, table and WCS."""
    import regions

    ellipses = [ellipse for chip, table, wcs in images if len(table) for ellipse in _ellipses(chip, table, wcs)]
    text = regions.Regions(ellipses).serialize("ds9") if ellipses else "# Region file format: DS9\n"
    title, _, shapes = text.partition("\n")
    path.write_text(f"{title}\n# Kron ellipses of {SIGNATURE}\n{shapes}")


def _ellipses(chip: str | None, table: Table, wcs: Any) -> list[Any]:
    """Return the regions of one image: on the sky if it has a WCS, and else in pixels."""
    import regions

    x = np.nan_to_num(np.asarray(table["x_centroid"]))
    y = np.nan_to_num(np.asarray(table["y_centroid"]))
    angle = np.nan_to_num(np.asarray(table["orientation"])) * u.deg
    diameter = 2 * KRON_FACTOR * np.asarray(table["kron_radius"])  # in semi-axes
    major = np.fmax(diameter * np.asarray(table["semimajor_axis"]), SMALLEST_REGION)
    minor = np.fmax(diameter * np.asarray(table["semiminor_axis"]), SMALLEST_REGION)
    if wcs is None:
        kind = regions.EllipsePixelRegion
        centres = regions.PixCoord(x, y)
    else:
        # A step of one pixel along the major axis gives the scale and the angle on the sky.
        kind = regions.EllipseSkyRegion
        centres = wcs.pixel_to_world(x, y).icrs
        ends = wcs.pixel_to_world(x + np.cos(angle).value, y + np.sin(angle).value).icrs
        scale = centres.separation(ends).to(u.arcsec)
        major = major * scale
        minor = minor * scale
        angle = centres.position_angle(ends).to(u.deg) + 90 * u.deg
    prefix = "" if chip is None else f"{chip}:"
    return [
        kind(centres[row], major[row], minor[row], angle[row], meta={"text": f"{prefix}{label}"})
        for row, label in enumerate(table["label"])
    ]
