"""The table that lists the fields of a batch."""

import glob
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..tables.cells import COMMENT, Header, Row, find_header, read_rows, split_line, without_padding
from ..tables.reader import read_text, reading_table
from .request import Request

NAME_COLUMNS = ("name", "field", "id", "tile")  # by preference
FILE_COLUMNS = ("files", "file", "images", "image", "path", "filename")
PLANE_COLUMNS = ("error", "variance", "weight", "mask")
SEPARATORS = ("\t", ",", ";")  # a lone column gets the first, so its paths may hold the others

_ENDING = r"\.(?:fits?|fts|fz|asdf|zarr)(?:\.\w+)?(?:\[[^\]]*\])?"  # as in a.fits.gz[SCI]
IMAGE_NAME = re.compile(rf"{_ENDING}$", re.IGNORECASE)
#: Only a space or a comma that follows the end of an image's name is a break, so names may hold both.
BREAK_AFTER_NAME = re.compile(rf"({_ENDING})[\s,]+", re.IGNORECASE)
#: One word with an extension or a wildcard, which no title or heading is.
OTHER_FILE_NAME = re.compile(r"\S*(\.[A-Za-z]\w*|\w\*|/\*)")
#: Over a lone column, one word is a band's name, and anything more is a title.
BAND_NAME = re.compile(r"\w[\w+'-]*")


def read_manifest(path: Path) -> dict[str, Request]:
    """Return the request of each field. Rows with one name are the bands of one field."""
    with reading_table(path):
        lines = read_text(path).split("\n")
        header = find_header(lines, SEPARATORS, _known_headings, _names_a_file) or _header_by_position(lines)
        rows = read_rows(lines, header, str(path))
    band_columns = _band_columns(header, rows)
    folder = path.absolute().parent

    fields: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list, files=[]))
    for name, row in zip(_field_names(header, rows, path), rows, strict=True):
        field = fields[name]
        for index, cell in enumerate(row.cells):
            heading = header.names[index]
            if heading.lower() in PLANE_COLUMNS and cell:
                field[heading.lower()] += _expand(cell, folder)
            elif heading.lower() in FILE_COLUMNS:
                field["files"] += _expand(cell, folder)
            elif index in band_columns and cell:
                field["files"] += _expand(cell, folder)
                field["bands"].append(heading)
    if not any(field["files"] for field in fields.values()):
        raise InputError(
            f"{path} names no files: it needs one path a line, or a header with a column 'files' or one for each band"
        )
    return {name: _request(field) for name, field in fields.items()}


def _request(field: dict[str, list[str]]) -> Request:
    """Return a field's request. Headings name its bands only if each file has its own."""
    options: dict[str, Any] = dict(field)
    bands = options.pop("bands", [])
    if bands and all(bands) and len(set(bands)) == len(field["files"]):
        options["bands"] = bands
    return Request(**options)


def _names_a_file(cells: list[str]) -> bool:
    return any(IMAGE_NAME.search(cell) or OTHER_FILE_NAME.fullmatch(cell) for cell in cells)


def _known_headings(cells: list[str]) -> int:
    if _names_a_file(cells):
        return 0
    return sum(cell.lower() in (*NAME_COLUMNS, *FILE_COLUMNS, *PLANE_COLUMNS) for cell in cells)


def _header_by_position(lines: list[str]) -> Header:
    """Return the header of a manifest with no known heading: the bands' names just above its first files, or none."""
    start = next((index for index, line in enumerate(lines) if _is_row_of_files(line)), len(lines))
    above = [line for line in lines[:start] if line.strip(" \t,;") and not line.lstrip().startswith("#")]
    if above and start < len(lines):
        for separator in SEPARATORS:
            names = without_padding(split_line(above[-1], separator))
            cells = split_line(lines[start], separator)
            if len(names) > 1 and len(without_padding(cells)) <= len(names) <= len(cells):
                return Header(names, separator, start)
        if BAND_NAME.fullmatch(lines[start - 1].strip()):
            return Header([lines[start - 1].strip()], SEPARATORS[0], start)
    return Header(["files"], SEPARATORS[0], start)  # whatever is above is a title


def _is_row_of_files(line: str) -> bool:
    return not COMMENT.match(line) and any(_names_a_file(split_line(line, separator)) for separator in SEPARATORS)


def _band_columns(header: Header, rows: list[Row]) -> set[int]:
    """Return the columns under other headings that mostly hold images. A mistyped name in one is then not lost."""
    columns = set()
    for index, heading in enumerate(header.names):
        filled = [row.cells[index] for row in rows if index < len(row.cells) and row.cells[index]]
        images = sum(bool(IMAGE_NAME.search(cell)) for cell in filled)
        if heading.lower() not in NAME_COLUMNS and 2 * images >= len(filled):
            columns.add(index)
    return columns


def _field_names(header: Header, rows: list[Row], path: Path) -> list[str]:
    """Return the name of each row's field. A row with none is a field of its own, named by its number."""
    headings = [heading.lower() for heading in header.names]
    given = []
    for row in rows:
        cells = dict(zip(headings, row.cells, strict=False))
        given.append(next((cells[heading] for heading in NAME_COLUMNS if cells.get(heading)), None))
    names = [name or f"field{number}" for number, name in enumerate(given, 1)]
    taken = set(given)
    for row, name, given_name in zip(rows, names, given, strict=True):
        if given_name is None and name in taken:
            raise InputError(f"line {row.line} of {path} has no name, and another field is called {name}: name it")
    if len({name.casefold() for name in names}) < len(set(names)):
        raise InputError(f"{path} has names that differ only by case, and some systems would give them one folder")
    return names


def _expand(cell: str, folder: Path) -> list[str]:
    """Return the files in a cell: one name, or several or patterns between semicolons, commas or spaces."""
    parts = BREAK_AFTER_NAME.sub(r"\1;", cell.replace("\\", "/")).split(";")
    files = []
    for part in filter(None, (part.strip() for part in parts)):
        name = os.path.expanduser(part)
        matches = sorted(glob.glob(os.path.join(glob.escape(str(folder)), name))) if "*" in name else []
        files += matches or [os.path.join(folder, name)]  # a pattern that matches nothing is reported when it is read
    return files
