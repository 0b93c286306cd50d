"""Users' own files of text, and their catalogues in any format."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from astropy.io.registry import IORegistryError
from astropy.table import Table

from .._quiet import ignoring_astropy_warnings
from ..errors import AstroCGOError, InputError, needing
from .cells import COMMENT, SPACES, ambiguous_hash, find_header, read_rows
from .numbers import convert_columns
from .positions import has_positions

BINARY = {".fits": "fits", ".fit": "fits", ".gz": "fits", ".vot": "votable", ".xml": "votable", ".parquet": "parquet"}
#: astropy's text formats whose headers have a syntax of their own, so that each reader refuses other files.
DESCRIBED_FORMATS = ("sextractor", "ipac", "cds", "daophot", "rdb")
SEPARATORS = ("\t", ";", ",", "|", SPACES)


def read_text(path: Path) -> str:
    """Return a text file as a spreadsheet or an editor on any system saves it."""
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252")
    return re.sub(r"\r\n?", "\n", text)


@contextmanager
def reading_table(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a table into one line that names the file."""
    try:
        yield
    except AstroCGOError:
        raise
    except (OSError, ValueError, IndexError, IORegistryError, csv.Error) as error:
        first_line = str(error).strip().partition("\n")[0]
        reason = getattr(error, "strerror", None) or f"it is not a table ({first_line[:80]})"
        raise InputError(f"cannot read {path}: {reason}") from error


def read_table(path: Path) -> Table:
    """Read a catalogue of positions: FITS, VOTable, Parquet, ECSV, SExtractor's, IPAC, CDS, CSV or plain text."""
    form = BINARY.get(path.suffix.lower())
    if form == "parquet":
        with needing("parquet", f"reading {path}"):
            import pyarrow  # noqa: F401
    with reading_table(path), ignoring_astropy_warnings():
        if form is not None:
            with path.open("rb") as file:
                return Table.read(file, format=form)
        lines = read_text(path).split("\n")
        table = _read_described(lines)
        if table is None:
            return _read_plain(lines, str(path))
        _check_no_row_was_a_comment(lines, str(path))
        return table


def _read_described(lines: list[str]) -> Table | None:
    """Return the table if the text is in one of the formats that describe their columns."""
    if lines[0].startswith("# %ECSV"):
        return Table.read(lines, format="ascii.ecsv")
    for form in DESCRIBED_FORMATS:
        with suppress(Exception):  # each reader has its own way to refuse
            table = Table.read(lines, format=f"ascii.{form}", guess=False)
            if len(table) and has_positions(table.colnames):
                return table
    return None


def _check_no_row_was_a_comment(lines: list[str], origin: str) -> None:
    """Raise if a line among the rows starts as #1 does, since astropy leaves it out."""
    in_body = False
    for number, line in enumerate(lines, 1):
        if not line.lstrip().startswith("#"):
            in_body = in_body or bool(line.strip())
        elif in_body and not COMMENT.match(line):
            raise ambiguous_hash(number, origin)


def _read_plain(lines: list[str], origin: str) -> Table:
    """Read a header of names, and rows. astropy's readers would drop a row that starts with #, and take no title."""
    header = find_header(lines, SEPARATORS, has_positions, _holds_numbers)
    if header is None:
        raise InputError(f"{origin} has no positions: it needs a header row that names ra and dec, or x and y")
    width = len(header.names)
    rows = read_rows(lines, header, origin)
    for number, cells in rows:
        if len(cells) < width:
            raise InputError(f"line {number} of {origin} has {len(cells)} cells, and the header has {width}")
    if rows and rows[-1].cells[0].lower().rstrip("s:") == "total":
        raise InputError(f"line {rows[-1].line} of {origin} holds totals, which would be taken for a source: remove it")
    table = Table()
    columns = convert_columns([[row.cells[index] for row in rows] for index in range(width)])
    for name, column in zip(header.names, columns, strict=True):
        table.add_column(column, name=name or "unnamed", rename_duplicate=True)
    return table


def _holds_numbers(cells: list[str]) -> bool:
    return sum(bool(re.match(r"[-+.]?\d", cell)) for cell in cells) >= 2
