"""Numbers as spreadsheets write them. A column that could be read in two ways stays text, and is refused when used."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

MISSING = {"", "--", "n/a", "#n/a", "na", "nan", "null", "none"}
GROUP_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
#: For each decimal mark, what may stand between thousands.
GROUP_MARKS = {".": "," + GROUP_SPACES, ",": "." + GROUP_SPACES}
PATTERNS = {
    mark: re.compile(rf"[-+]?([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?|[-+]?(?i:inf\w*)")
    for mark, groups in GROUP_MARKS.items()
}


def _parse(cells: Sequence[str], mark: str) -> NDArray | None:
    """Return cells as numbers with a decimal mark, and NaN where they are missing; None if any is no such number."""
    plain = str.maketrans({mark: "."} | dict.fromkeys(GROUP_MARKS[mark]))
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if cell.lower() in MISSING:
            continue
        text = cell.replace("\N{MINUS SIGN}", "-")
        if not PATTERNS[mark].fullmatch(text):
            return None
        try:
            values[row] = float(text.translate(plain))
        except ValueError:  # a sign or a mark with no digits
            return None
    return values


def convert_columns(columns: Sequence[Sequence[str]]) -> list[NDArray]:
    """Return each column of a file as floats if that is beyond doubt, and else as text.

    A column such as 1,800 and 2,500 may hold thousands or decimals. It holds decimals if the other columns show
    that the file has decimal commas. A column such as 1.800 and 2.500 holds decimals unless they show that.
    """
    readings = [(_parse(cells, "."), _parse(cells, ",")) for cells in columns]
    has_points = any(by_point is not None and by_comma is None for by_point, by_comma in readings)
    has_commas = any(by_comma is not None and by_point is None for by_point, by_comma in readings)
    mark = "," if has_commas and not has_points else "."

    converted = []
    for cells, (by_point, by_comma) in zip(columns, readings, strict=True):
        values = by_comma if by_point is None else by_point
        if by_point is not None and by_comma is not None and not np.array_equal(by_point, by_comma, equal_nan=True):
            values = {".": by_point, ",": by_comma}[mark] if any(mark in cell for cell in cells) else None
        converted.append(np.array(cells, object) if values is None else values)
    return converted


def as_text(column: Any) -> list[str]:
    """Return a column's values as stripped text, which is empty where they are masked."""
    text = np.asarray(column).astype(str).tolist()
    return ["" if masked else cell.strip() for cell, masked in zip(text, np.ma.getmaskarray(column), strict=True)]


def as_numbers(column: Any, name: str, origin: str) -> NDArray:
    """Return a column as floats, with NaN where it is masked. If it is text, raise with the cell that is the cause."""
    if column.dtype.kind in "iuf":
        return np.ma.filled(np.ma.array(getattr(column, "value", column), float), np.nan)
    cells = as_text(column)
    for row, cell in enumerate(cells, 1):
        if _parse([cell], ".") is None and _parse([cell], ",") is None:
            raise InputError(f"row {row} of {origin} has {cell!r} in column {name!r}, which must hold numbers")
    example = next((cell for cell in cells if "," in cell), cells[0] if cells else "")
    raise InputError(
        f"column {name!r} of {origin} holds text such as {example!r}, whose value is not certain: "
        "write all numbers with a decimal point, and with no mark between thousands"
    )
