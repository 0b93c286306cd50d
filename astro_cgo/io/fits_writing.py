"""FITS images and tables that are written piece by piece, so that a mosaic's need not fit in memory.

astropy makes the headers and encodes the rows. It cannot append to an HDU, so the pieces are joined here:
400,000 rows of 60 columns take 570 MB of memory when it writes them whole, and any number take 190 MB in pieces.
"""

import io
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Column, Table
from numpy.typing import DTypeLike, NDArray

RECORD = 2880  # bytes in a FITS block
MAX_COLUMNS = 999  # of one FITS table
STRIP_ROWS = 256  # an image in memory is byte-swapped this many rows at a time, to need no second copy


class Strips(NamedTuple):
    """An image or a cube, as 2-D strips of whole rows in the order of the file."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    strips: Iterable[NDArray]

    @classmethod
    def of(cls, image: NDArray) -> "Strips":
        """Cut up an array that is in memory."""
        planes = image if image.ndim == 3 else [image]
        strips = (plane[y : y + STRIP_ROWS] for plane in planes for y in range(0, len(plane), STRIP_ROWS))
        return cls(image.shape, image.dtype, strips)


def append_primary(file: BinaryIO, header: fits.Header) -> None:
    """Begin a file with an HDU that has no data."""
    header = fits.PrimaryHDU(header=header).header
    header.set("EXTEND", True, after="NAXIS")
    _append_header(file, header)


def append_image(file: BinaryIO, image: Strips, header: fits.Header, *, primary: bool = False) -> None:
    """Write an image, as an extension or as the ``primary`` HDU that begins a file."""
    dtype = np.dtype(image.dtype).newbyteorder(">")
    layout = np.broadcast_to(np.zeros((), dtype), image.shape)
    if primary:
        header = fits.PrimaryHDU(layout, header).header
        header.set("EXTEND", True, after=f"NAXIS{len(image.shape)}")
    else:
        header = fits.ImageHDU(layout, header).header
    _append_header(file, header)
    for strip in image.strips:
        if any(strip.strides) or strip.any():
            file.write(strip.astype(dtype, order="C").data)
        else:  # one 0, broadcast: the empty parts of a mosaic take no room on the disk
            file.seek(strip.size * dtype.itemsize, io.SEEK_CUR)
    _end_hdu(file)


def append_table(file: BinaryIO, pieces: Iterable[Table], cards: fits.Header) -> None:
    """Write one or more tables with the same columns as one binary table, with more ``cards`` in its header."""
    start = file.tell()
    header = None
    count = 0
    for piece in pieces:
        layout, rows = _encode(piece, described=header is None)
        if header is None:
            header = layout
            header.extend([*_column_cards(piece), *cards.cards], strip=False, end=True)
            _append_header(file, header)
        file.write(rows)
        count += len(piece)
    _end_hdu(file)
    if header is not None and header["NAXIS2"] != count:
        header["NAXIS2"] = count
        file.seek(start)
        _append_header(file, header)
        file.seek(0, io.SEEK_END)


def _encode(table: Table, *, described: bool) -> tuple[fits.Header, memoryview]:
    """Return a table's header, with no units, and its rows. If ``described``, astropy reads descriptions back."""
    plain = Table(
        [
            Column(np.asarray(column), name, description=column.description if described else None, copy=False)
            for name, column in table.columns.items()
        ],
        copy=False,
    )
    stream = io.BytesIO()
    plain.write(stream, format="fits")
    stream.seek(RECORD)  # past the empty primary HDU
    header = fits.Header.fromfile(stream)
    start = stream.tell()
    return header, stream.getbuffer()[start : start + header["NAXIS1"] * header["NAXIS2"]]


def _column_cards(table: Table) -> list[fits.Card]:
    """Return each column's unit, with its description and UCD in the cards that TOPCAT reads."""
    cards = []
    for number, column in enumerate(table.itercols(), 1):
        values = {"TUNIT": _unit_text(column.unit), "TCOMM": column.description, "TUCD": column.meta.get("ucd")}
        cards += [fits.Card(f"{key}{number}", value) for key, value in values.items() if value]
    return cards


def _unit_text(unit: u.UnitBase | None) -> str:
    """Return a unit as FITS spells it. One that the standard lacks keeps its own name."""
    if unit is None:
        return ""
    try:
        return unit.to_string("fits")
    except ValueError:
        return unit.to_string().encode("ascii", "replace").decode()


def _append_header(file: BinaryIO, header: fits.Header) -> None:
    file.write(header.tostring().encode("ascii"))


def _end_hdu(file: BinaryIO) -> None:
    """Fill the last block with zeros."""
    file.write(bytes(-file.tell() % RECORD))
    file.truncate()  # which lengthens a file that ends in skipped strips
