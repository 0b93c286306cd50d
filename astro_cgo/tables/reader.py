"""Users' own tables: catalogues of positions, and lists of fields."""

import csv
import io
import re
import warnings
from pathlib import Path

from astropy.io.registry import IORegistryError
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from ..errors import InputError

BINARY = {".fits": "fits", ".fit": "fits", ".gz": "fits", ".vot": "votable", ".xml": "votable", ".parquet": "parquet"}


def read_text(path: Path) -> str:
    """Return a text file as a spreadsheet or an editor on any system saves it."""
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252")
    return re.sub(r"\r\n?", "\n", text)


def read_rows(text: str) -> list[list[str]]:
    """Return the rows of delimited text that are not blank or comments, with their cells stripped."""
    text = re.sub(r"\A(\s*(sep=.|#.*)\n)+", "", text).lstrip("\n")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = [
        [cell.strip() for cell in row]
        for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    ]
    return [row for row in rows if any(row) and not row[0].startswith("#")]


def read_table(path: Path) -> Table:
    """Read a FITS, VOTable, Parquet, ECSV, SExtractor, CSV or plain text table."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            if form := BINARY.get(path.suffix.lower()):
                with path.open("rb") as file:
                    return Table.read(file, format=form)
            text = read_text(path)
            rows = read_rows(text)
            if text.startswith("# %ECSV") or not rows or len(rows[0]) == 1:
                return Table.read(text.split("\n"), format="ascii")
            # A number with a comma in it comes from a locale in which that is the decimal mark.
            rows = [[re.sub(r"^([-+]?\d+),(\d+([eE][-+]?\d+)?)$", r"\1.\2", cell) for cell in row] for row in rows]
            return Table.read(["\t".join(row) for row in rows], format="ascii.tab", guess=False)
    except (OSError, ValueError, IndexError, IORegistryError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or f"it is not a table ({str(error).strip().splitlines()[0][:80]})"
        raise InputError(f"cannot read {path}: {reason}") from error
