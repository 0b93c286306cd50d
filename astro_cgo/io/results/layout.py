"""What a result's folder holds, and the record that goes with it.

Format 1 holds one image, and its catalogue in one table. Format 2 adds cameras of several chips,
and continues a catalogue of over 999 columns in further tables. Every file of format 1 is a valid one of format 2.
"""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from importlib.metadata import version
from typing import Any

import astropy
import numpy as np
from astropy.table import Column, Table, vstack

from ... import __version__
from ...catalog.columns import describe_columns
from ...catalog.measurements import Measurements
from ...segmentation.segments import Segments

FORMAT = 2
SEGMENTATION = "segmentation.fits"
CATALOG = "catalog.fits"
PREVIEW = "preview.png"
CHECK_IMAGES = ("sky", "noise", "detection")

# The endings of the catalogue's files, by format. Those of AstrOmatic's programs have a file for each band.
TABLE_ENDINGS = {"fits": "fits", "ecsv": "ecsv", "votable": "vot", "parquet": "parquet", "ds9": "reg"}
BAND_ENDINGS = {"ldac": "ldac", "sextractor": "cat"}
KEY_COLUMNS = ("chip", "label")  # these name a source, so every table of a wide catalogue has them

Record = dict[str, Any]
_version = cache(version)  # each look-up reads the disk


def make_record(measurements: Measurements, settings: dict[str, Any], notes: list[str]) -> Record:
    """Return what is recorded with a result, in types that JSON holds."""
    record = {
        "format": FORMAT,
        "versions": {"astro_cgo": __version__, "photutils": _version("photutils"), "astropy": astropy.__version__},
        "settings": settings,
        "bands": [{"name": name} | facts for name, facts in measurements.band_facts.items()],
        "apertures": measurements.apertures,
        "notes": notes,
    }
    return deepcopy(record)


def segments_table(segments: Segments) -> Table:
    """Return what detection knows of each source, as it is stored beside the labels."""
    columns = {"seed": segments.seed, "parent": segments.parent, "significance": segments.significance}
    return Table(columns | segments.columns, copy=False)


def chip_notes(chip: str, notes: list[str]) -> list[str]:
    """Return a chip's notes as they read among those of a whole camera."""
    return [f"chip {chip}: {note}" for note in notes]


def join_chips(tables: Mapping[str, Table]) -> Table:
    """Return the tables of a camera's chips as one, with a ``chip`` column.

    Its record is the first chip's, with every chip's notes, and each one's bands and apertures under ``chips``.
    """
    named = [
        Table([Column(np.full(len(table), chip), "chip"), *table.itercols()], copy=False)
        for chip, table in tables.items()
    ]
    joined = vstack(named, metadata_conflicts="silent")
    if joined.has_masked_columns:  # a chip lacks a WCS or a zero point that others have
        joined = joined.filled(np.nan)

    records = {chip: table.meta for chip, table in tables.items()}
    record = dict(next(iter(records.values())))
    record["notes"] = [note for chip, own in records.items() for note in chip_notes(chip, own["notes"])]
    record["chips"] = {chip: {"bands": own["bands"], "apertures": own["apertures"]} for chip, own in records.items()}
    joined.meta = record
    describe_columns(joined, [band["name"] for band in record["bands"]])
    return joined
