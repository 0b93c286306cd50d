"""The forms in which a catalogue is written."""

import io
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from ..calibration.image import CalibratedBand
from ..catalog.measurements import Measurements
from ..catalog.shapes import KRON_FACTOR
from ..errors import InputError
from .headers import parse_unit
from .output_headers import provenance, wcs_hdus

Writer = Callable[[Path], None]

EXTENSIONS = {"fits": "fits", "ecsv": "ecsv", "votable": "vot", "parquet": "parquet", "ds9": "reg"}
BAND_EXTENSIONS = {"ldac": "ldac", "sextractor": "cat"}  # these have one file for each band
CARRIED = (
    "FILTER",
    "EXPTIME",
    "AIRMASS",
    "PHOT_C",
    "PHOT_K",
    "PHOTFLAG",
    "TELESCOP",
    "INSTRUME",
    "OBJECT",
    "DATE-OBS",
    "MJD-OBS",
)
RECORD = 2880  # bytes in a FITS block


def writers(formats: list[str], table: Table, wcs: Any, measurements: Measurements | None = None) -> dict[str, Writer]:
    """Return the name of each file that some formats make, and the function that writes it."""
    result: dict[str, Writer] = {}
    for form in formats:
        if form in BAND_EXTENSIONS:
            if measurements is None or not measurements.bands:
                raise InputError(f"format {form!r} needs the bands' pixels, which a saved or tiled result lacks")
            for prepared in measurements.bands:
                suffix = measurements.suffixes[prepared.name] * (len(measurements.names) > 1)
                write = _write_ldac if form == "ldac" else _write_ascii_head
                result[f"catalog{suffix}.{BAND_EXTENSIONS[form]}"] = partial(write, measurements, prepared, table.meta)
        elif form == "ds9":
            result["catalog.reg"] = partial(_write_regions, table, wcs)
        elif form in EXTENSIONS:
            result[f"catalog.{EXTENSIONS[form]}"] = partial(_write_table, table, form)
        else:
            raise InputError(f"format {form!r} is unknown: choose from {', '.join([*EXTENSIONS, *BAND_EXTENSIONS])}")
    return result


def _write_table(table: Table, form: str, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # about units that a standard lacks, which keep their names
        if form == "fits":
            table_hdus(table).writeto(path)
        elif form == "votable":
            Table(table, meta={"description": json.dumps(table.meta)}, copy=False).write(path, format=form)
        else:
            table.write(path, format="ascii.ecsv" if form == "ecsv" else form)


def table_hdus(table: Table) -> fits.HDUList:
    hdu = fits.table_to_hdu(Table(table.as_array()))
    for column, source in zip(hdu.columns, table.itercols(), strict=True):
        column.unit = None if source.unit is None else _unit_text(source.unit)
    hdu.name = "SOURCES"
    hdu.header.extend(provenance(table.meta))
    return fits.HDUList([fits.PrimaryHDU(header=provenance(table.meta)), hdu])


def _unit_text(unit: u.UnitBase) -> str:
    try:
        return unit.to_string("fits")
    except ValueError:
        return unit.to_string().encode("ascii", "replace").decode()


def read_table(hdu: fits.BinTableHDU) -> Table:
    """Read a table that was written as FITS."""
    table = Table()
    for column in hdu.columns:
        data = np.asarray(hdu.data[column.name])
        table[column.name] = (
            np.char.rstrip(data).astype(str) if data.dtype.kind in "SU" else data.astype(data.dtype.newbyteorder("="))
        )
        table[column.name].unit = parse_unit(column.unit)
    return table


def _write_regions(table: Table, wcs: Any, path: Path) -> None:
    """Write each source's Kron ellipse, on the sky if there is a WCS."""
    import regions

    x, y, angle = (np.nan_to_num(np.asarray(table[name])) for name in ("x_centroid", "y_centroid", "orientation"))
    major, minor = (
        np.fmax(2 * KRON_FACTOR * np.asarray(table["kron_radius"]) * np.asarray(table[name]), 2)
        for name in ("semimajor_axis", "semiminor_axis")
    )
    if wcs is None or not len(table):
        kind, centres, angle = regions.EllipsePixelRegion, regions.PixCoord(x, y), angle * u.deg
    else:
        kind, centres = regions.EllipseSkyRegion, wcs.pixel_to_world(x, y).icrs
        ends = wcs.pixel_to_world(x + np.cos(np.radians(angle)), y + np.sin(np.radians(angle))).icrs
        major, minor = (axis * centres.separation(ends).to(u.arcsec) for axis in (major, minor))
        angle = centres.position_angle(ends).to(u.deg) + 90 * u.deg
    shapes = [
        kind(centres[row], major[row], minor[row], angle[row], meta={"text": str(label)})
        for row, label in enumerate(table["label"])
    ]
    path.write_text(regions.Regions(shapes).serialize("ds9") if shapes else "# Region file format: DS9\n")


def _write_ascii_head(measurements: Measurements, prepared: CalibratedBand, meta: dict[str, Any], path: Path) -> None:
    table = measurements.sextractor(prepared, vignettes=False)
    lines = [
        f"{number:3d} {column.name:22s} {column.description:58s}" + f" [{column.unit}]" * (column.unit is not None)
        for number, column in enumerate(table.itercols(), 1)
    ]
    formats = [{"i": "%10d", "f": "%15.8g" if c.itemsize == 4 else "%17.12g"}[c.dtype.kind] for c in table.itercols()]
    np.savetxt(path, table.as_array(), formats, header="\n".join(line.rstrip() for line in lines))


def _write_ldac(measurements: Measurements, prepared: CalibratedBand, meta: dict[str, Any], path: Path) -> None:
    band = prepared.given
    height, width = band.data.shape
    header = fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": width, "NAXIS2": height})
    header.update({key: band.header[key] for key in CARRIED if key in band.header})
    header.extend(wcs_hdus(band.wcs, band.data.shape)[0].header, update=True)
    header["SEXBKGND"] = 0.0 if prepared.blank else float(np.median(prepared.block_sky))
    header["SEXBKDEV"] = 0.0 if prepared.blank else float(np.median(prepared.block_noise))
    header["SEXGAIN"] = prepared.gain or 0.0

    # astropy would pad the cards with NULs, which SCAMP and PSFEx cannot read, so this HDU is made by hand.
    cards = header.tostring(padding=False).encode("ascii")
    column = fits.Column("Field Header Card", f"{len(cards)}A", dim=f"(80,{len(cards) // 80})")
    layout = fits.BinTableHDU.from_columns([column], nrows=1, name="LDAC_IMHEAD").header
    objects = fits.table_to_hdu(measurements.sextractor(prepared, vignettes=True))
    objects.name = "LDAC_OBJECTS"
    primary, stream = fits.PrimaryHDU(header=provenance(meta)), io.BytesIO()
    fits.HDUList([primary, objects]).writeto(stream)
    start, content = len(primary.header.tostring()), stream.getbuffer()
    with path.open("wb") as file:
        file.writelines(
            [content[:start], layout.tostring().encode(), cards, bytes(-len(cards) % RECORD), content[start:]]
        )
