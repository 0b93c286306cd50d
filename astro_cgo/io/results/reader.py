"""Read a stored result, of any released format."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from ...catalog.measurements import Measurements
from ...catalog.table import check_stored_table
from ...errors import InputError
from ...image.limits import check_size
from ...segmentation.segments import Segments
from ..cards import parse_unit
from ..files import open_fits, reporting_damage
from ..headers import read_wcs
from .layout import CATALOG, CHECK_IMAGES, FORMAT, PREVIEW, SEGMENTATION, Record

# How the names of a result's files begin. A header that lists any other is not believed.
OUR_NAMES = (PREVIEW, "catalog.", "catalog_", *(f"{name}.fits" for name in CHECK_IMAGES))
UNMARKED_IN_FORMAT_1 = (".png", ".reg", ".cat")


@dataclass(frozen=True)
class Listing:
    """What the headers of a folder's segmentation say of the result. It is empty if there is none.

    Attributes
    ----------
    files, present : set of str
        The other files that the result wrote, and those of them that are still there.
    unmarked : set of str
        Those that only this list shows to be ours, as format 1 left no mark in them.
    run : str or None
        The fingerprint of the batch run that wrote it.
    count : int
        The number of sources.
    """

    files: set[str] = field(default_factory=set)
    present: set[str] = field(default_factory=set)
    unmarked: set[str] = field(default_factory=set)
    run: str | None = None
    count: int = 0

    @classmethod
    def read(cls, directory: Path) -> "Listing":
        try:
            with open_fits(directory / SEGMENTATION) as hdus:
                header = hdus[0].header
                count = sum(hdu.header["NAXIS2"] for hdu in hdus if hdu.name == "SEGMENTS")
        except InputError:
            return cls()
        files = {name for name in str(header.get("CGOFILES", "")).split(",") if name.startswith(OUR_NAMES)}
        present = {path.name for path in directory.iterdir()} & files
        unmarked = {name for name in present if header.get("CGOFMT") == 1 and name.endswith(UNMARKED_IN_FORMAT_1)}
        return cls(files, present, unmarked, header.get("RUN"), count)


@dataclass(frozen=True)
class StoredImage:
    """The stored result of one image or chip, with its ``sky`` and ``noise`` if they were written."""

    measurements: Measurements
    record: Record
    check_images: dict[str, NDArray]


def catalog_record(directory: Path) -> Record | None:
    """Return the record of a folder's catalogue, or None if it has no catalogue of ours."""
    try:
        with open_fits(directory / CATALOG) as hdus:
            return json.loads(hdus[0].header["CGOMETA"])
    except (KeyError, ValueError):
        return None


def read(directory: Path) -> dict[str | None, StoredImage]:
    """Return a stored result by the names of its chips, or under None if it is of one image."""
    with open_fits(directory / SEGMENTATION) as hdus, reporting_damage(directory):
        _check_format(hdus[0].header, directory)
        with open_fits(directory / CATALOG) as catalog_hdus:
            _check_format(catalog_hdus[0].header, directory)
            record = json.loads(catalog_hdus[0].header["CGOMETA"])
            catalog = _read_catalog(catalog_hdus)
        positions = _positions(hdus)
        if list(positions) != list(record.get("chips", [None])):
            raise _mismatch(directory)
        check_size(str(directory), 1, sum(int(np.prod(hdus[index].shape)) for index in positions.values()))

        images = {}
        sky_and_noise = _read_check_images(directory)
        for chip, index in positions.items():
            own_record = json.loads(hdus[index].header["CGOMETA"])
            expected = record if chip is None else record["chips"][chip] | {"settings": record["settings"]}
            if any(json.dumps(own_record.get(key)) != json.dumps(value) for key, value in expected.items()):
                raise _mismatch(directory)
            table = catalog if chip is None else _rows_of(catalog, chip)
            measurements = _read_measurements(hdus, index, table, own_record, directory)
            check_images = {name: planes[chip] for name, planes in sky_and_noise.items()}
            images[chip] = StoredImage(measurements, own_record, check_images)
    return images


def _check_format(header: fits.Header, directory: Path) -> None:
    if "CGOMETA" not in header:
        raise InputError(f"{SEGMENTATION} and {CATALOG} in {directory} were not both written by astro_cgo")
    if header["CGOFMT"] > FORMAT:
        raise InputError(f"{directory} is in result format {header['CGOFMT']}, from a newer astro_cgo: upgrade")


def _mismatch(directory: Path) -> InputError:
    return InputError(f"{CATALOG} and {SEGMENTATION} in {directory} are not from the same run, or one was edited")


def _positions(hdus: fits.HDUList) -> dict[str | None, int]:
    """Return the index of each chip's image in a file. They follow the primary HDU, which a lone image is in."""
    count = hdus[0].header.get("NCHIPS")
    if count is None:
        return {None: 0}
    return {json.loads(hdus[index].header["CGOMETA"])["chip"]: index for index in range(1, count + 1)}


def _rows_of(catalog: Table, chip: str) -> Table:
    rows = catalog[catalog["chip"] == chip]
    rows.remove_column("chip")
    return rows


def _read_measurements(hdus: fits.HDUList, index: int, table: Table, record: Record, directory: Path) -> Measurements:
    """Put one image's HDUs together, and check all that a kernel will trust."""
    origin = str(directory / SEGMENTATION)
    version = max(index, 1)
    detection = hdus["DETECTION", version]
    columns = {name: np.asarray(column) for name, column in _read_table(hdus["SEGMENTS", version]).items()}
    seed = columns.pop("seed")
    parent = columns.pop("parent")
    significance = columns.pop("significance")
    labels = _native(hdus[index].data)
    Segments(labels, seed, parent, significance, columns).check(origin)
    if detection.shape != labels.shape or detection.data.dtype.kind != "f":
        raise InputError(f"{origin} is damaged or was edited: its labels and its detection image do not match")
    check_stored_table(table, len(seed))
    if not all(isinstance(size, int | float) and 0 < size < np.inf for size in record["apertures"].values()):
        raise InputError(f"{origin} is damaged or was edited: its apertures are not positive numbers")
    return Measurements(
        Segments(labels.astype(np.int32, copy=False), seed.astype(np.intp), parent, significance, columns),
        _native(detection.data),
        [],
        read_wcs(hdus[index].header, hdus, SEGMENTATION),
        record["apertures"],
        combined=detection.header["COMBINED"],
        connectivity=record["settings"]["connectivity"],
        earlier=table,
        band_facts={facts.pop("name"): facts for facts in record["bands"]},
    )


def _read_check_images(directory: Path) -> dict[str, dict[str | None, NDArray]]:
    images = {}
    written = Listing.read(directory).present
    for name in ("sky", "noise"):
        if f"{name}.fits" in written:
            with open_fits(directory / f"{name}.fits") as hdus:
                if "CGOMETA" in hdus[0].header:  # else the user has put a file of their own in its place
                    images[name] = {chip: _native(hdus[index].data) for chip, index in _positions(hdus).items()}
    return images


def _read_catalog(hdus: fits.HDUList) -> Table:
    """Join the tables of a catalogue, which has several if it is wide."""
    first, *others = (_read_table(hdu) for hdu in hdus if hdu.name == "SOURCES")
    columns = dict(first.columns)
    for table in others:
        if not np.array_equal(table["label"], first["label"]):
            raise ValueError("the tables of its catalogue have different rows")
        columns |= table.columns
    return Table(columns, copy=False)


def _read_table(hdu: fits.BinTableHDU) -> Table:
    """Read a table in native byte order, with no masks, and with the units that FITS lacks."""
    columns = {}
    for name in hdu.columns.names:
        values = np.asarray(hdu.data[name])
        columns[name] = np.char.rstrip(values).astype(str) if values.dtype.kind in "SU" else _native(values)
    return Table(columns, units={column.name: parse_unit(column.unit) for column in hdu.columns}, copy=False)


def _native(values: Any) -> NDArray:
    return values.astype(values.dtype.newbyteorder("="))
