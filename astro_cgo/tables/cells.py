"""The cells of a table that is plain text: where its header is, and its rows.

The caller says what a header looks like. That finds both the header, below any title, and the separator.
"""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError

SPACES = " "  # as a separator: any run of spaces and tabs
MAX_PREAMBLE = 1000  # lines that are searched for the header
RULER = re.compile(r"[\s|+:]*[-=][-=\s|+:]*|```\w*")  # a line under a header, or Markdown's around a table
COMMENT = re.compile(r"\s*#+(\s|$)")


class Header(NamedTuple):
    """The names of the columns, the separator, and the index of the first line below the header."""

    names: list[str]
    separator: str
    start: int


class Row(NamedTuple):
    """The cells of one row, and the number of its line, counted from 1."""

    line: int
    cells: list[str]


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one line."""
    return _next_record(iter([line]), separator)


def _next_record(lines: Iterator[str], separator: str) -> list[str]:
    """Return the next row's cells. It takes more than one line if a quoted cell holds a line break."""
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def find_header(
    lines: Sequence[str],
    separators: Sequence[str],
    score: Callable[[list[str]], int],
    is_data: Callable[[list[str]], bool],
) -> Header | None:
    """Return the line above the data whose cells have the highest positive ``score`` as column names, or None.

    Of equal lines the last wins, and of equal separators the first. A comment serves if no other line does.
    """
    best = None
    best_rank = (False, 0)
    for index, line in enumerate(lines[:MAX_PREAMBLE]):
        commented = line.lstrip().startswith("#")
        if best is not None and not COMMENT.match(line) and is_data(split_line(line, best.separator)):
            break
        for separator in reversed(separators):
            names = split_line(line.lstrip(" #") if commented else line, separator)
            points = score(names)
            if points > 0 and (not commented, points) >= best_rank:
                best = Header(without_padding(names), separator, index + 1)
                best_rank = (not commented, points)
    return best


def without_padding(cells: list[str]) -> list[str]:
    """Return the cells up to the last that is filled."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def read_rows(lines: Sequence[str], header: Header, origin: str) -> list[Row]:
    """Return the rows below a header that are not blank or comments. None has more cells than the header."""
    width = len(header.names)
    rows = []
    hashed = []
    numbered = itertools.islice(enumerate(lines, 1), header.start, None)
    for number, line in numbered:
        if COMMENT.match(line) or RULER.fullmatch(line):
            continue
        if line.lstrip().startswith("#"):
            cells = split_line(line, header.separator)
            if _could_be_a_row(cells, width):
                hashed.append(Row(number, cells))
            continue
        cells = _next_record(itertools.chain([line], (text for _, text in numbered)), header.separator)
        if any("\n" in cell and cell.count(header.separator) >= width - 1 for cell in cells):
            raise InputError(f'line {number} of {origin} opens a quote (") that runs over other rows: close it')
        if any(cells):
            rows.append(Row(number, cells))

    # If every row starts with #, those are names, as in #1 and #2. If only some do, they may be commented out.
    if rows and hashed:
        raise ambiguous_hash(hashed[0].line, origin)
    rows = rows or hashed
    for number, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"line {number} of {origin} has more cells than the header's {width}: "
                "put any cell that holds the separator in quotes"
            )
    return [Row(number, cells[:width]) for number, cells in rows]


def _could_be_a_row(cells: list[str], width: int) -> bool:
    """Return whether a line is more than prose: it is divided as the header is, and has a number or a file's name."""
    return len(cells) >= min(width, 2) and any(re.search(r"\d|\.\w", cell) for cell in cells)


def ambiguous_hash(line: int, origin: str) -> InputError:
    """Return the error for a line that may be a row or a comment."""
    return InputError(
        f"line {line} of {origin} starts with #, and may be a row or a comment: "
        "put its first cell in quotes to keep it, or a space after the # to leave it out"
    )
