"""One band's catalogue as SExtractor writes it, for SCAMP and PSFEx. Each chip is appended in turn."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Column

from ..._signature import SIGNATURE
from ...calibration.image import CalibratedBand
from ...catalog.measurements import Measurements
from ..fits_writing import RECORD, append_primary
from ..output_headers import provenance, wcs_hdus
from .layout import Record

# The cards of the image that SCAMP reads, to tell instruments and nights apart and to scale the fluxes.
CARRIED = (
    *("FILTER", "EXPTIME", "AIRMASS", "PHOT_C", "PHOT_K", "PHOTFLAG"),
    *("TELESCOP", "INSTRUME", "OBJECT", "DATE-OBS", "MJD-OBS"),
)
CARD = 80  # bytes


def append_ascii_head(measurements: Measurements, band: CalibratedBand, chip_number: int | None, path: Path) -> None:
    """Add an image's rows to an ASCII_HEAD catalogue. A chip's get SExtractor's ``EXT_NUMBER``."""
    table = measurements.sextractor(band, vignettes=False)
    table["NUMBER"].description = f"Label in the segmentation of {SIGNATURE}"
    if chip_number is not None:
        table["EXT_NUMBER"] = Column(np.full(len(table), chip_number, np.int16), description="The chip's number")
    heading = []
    formats = []
    for number, column in enumerate(table.itercols(), 1):
        unit = "" if column.unit is None else f" [{column.unit}]"
        heading.append(f"{number:3d} {column.name:22s} {column.description:58s}{unit}".rstrip())
        formats.append(_number_format(column))
    with path.open("ab") as file:
        np.savetxt(file, table.as_array(), formats, header="" if file.tell() else "\n".join(heading))


def _number_format(column: Column) -> str:
    if column.dtype.kind == "i":
        return "%10d"
    return "%15.8g" if column.itemsize == 4 else "%17.12g"


def append_ldac(measurements: Measurements, band: CalibratedBand, record: Record, path: Path) -> None:
    """Add an image's ``LDAC_IMHEAD`` and ``LDAC_OBJECTS`` to a FITS_LDAC catalogue."""
    # astropy would pad the image's cards with NULs, on which SCAMP and PSFEx crash, so their row is written as it is.
    cards = _image_header(band, record.get("chip")).tostring(padding=False).encode("ascii")
    column = fits.Column("Field Header Card", f"{len(cards)}A", dim=f"({CARD},{len(cards) // CARD})")
    layout = fits.BinTableHDU.from_columns([column], nrows=1, name="LDAC_IMHEAD").header
    with path.open("ab") as file:
        if not file.tell():
            append_primary(file, provenance(record))
        file.writelines([layout.tostring().encode("ascii"), cards, bytes(-len(cards) % RECORD)])
    objects = fits.table_to_hdu(measurements.sextractor(band, vignettes=True))
    objects.name = "LDAC_OBJECTS"
    fits.append(path, objects.data, objects.header, verify=False)


def _image_header(band: CalibratedBand, chip: str | None) -> fits.Header:
    """Return the header of the image as SExtractor hands it on, with its sky, noise and gain."""
    given = band.given
    height, width = given.data.shape
    header = fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": width, "NAXIS2": height})
    header.update({key: given.header[key] for key in CARRIED if key in given.header})
    header.extend(wcs_hdus(given.wcs, given.data.shape)[0].header, update=True)
    if chip is not None:
        header["EXTNAME"] = chip
    header["SEXBKGND"] = 0.0 if band.blank else float(np.median(band.block_sky))
    header["SEXBKDEV"] = 0.0 if band.blank else float(np.median(band.block_noise))
    header["SEXGAIN"] = band.gain or 0.0
    return header
