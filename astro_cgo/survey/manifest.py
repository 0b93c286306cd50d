"""The table that lists the fields of a batch."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.request import Request
from ..tables.reader import read_rows, read_text

NAME_COLUMNS, FILE_COLUMNS = ("name", "field", "id", "tile"), ("files", "file", "images", "image", "path", "filename")
PLANE_COLUMNS = ("error", "variance", "weight", "mask")
FITS_NAME = re.compile(r"\.(fits?|fts|fz)(\.\w+)?(\[.*\])?$", re.IGNORECASE)


def read_manifest(path: Path) -> dict[str, Request]:
    """Return the request of each field. Rows with one name are the bands of one field."""
    try:
        header, *rows = read_rows(read_text(path)) or [[]]
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or 'it is not text'}") from error
    keys = [key.lower() for key in header]
    fields: dict[str, dict[str, list[str]]] = {}
    for number, row in enumerate(rows, 1):
        if any(row[len(keys) :]):
            raise InputError(
                f"row {number} of {path} has more cells than its header: quote a cell that holds the separator"
            )
        cells = list(zip(keys, header, row, strict=False))
        name = next(
            (cell for wanted in NAME_COLUMNS for key, _, cell in cells if key == wanted and cell), f"field{number}"
        )
        field = fields.setdefault(name, {"files": [], "bands": []})
        for key, title, cell in cells:
            if cell and key not in NAME_COLUMNS and (key in (*FILE_COLUMNS, *PLANE_COLUMNS) or FITS_NAME.search(cell)):
                field.setdefault(key if key in PLANE_COLUMNS else "files", []).extend(
                    _expand(cell, path.absolute().parent)
                )
                field["bands"] += [title] * (key not in (*FILE_COLUMNS, *PLANE_COLUMNS))
    if not any(field["files"] for field in fields.values()):
        raise InputError(f"{path} names no files: it needs a header row, with a column 'files' or one for each band")
    if len({name.casefold() for name in fields}) < len(fields):
        raise InputError(f"{path} has names that differ only by case, and some systems would give them one folder")
    requests = {}
    for name, field in fields.items():
        bands = field.pop("bands")
        options: dict[str, Any] = field | {"bands": bands if len(set(bands)) == len(field["files"]) else None}
        requests[name] = Request(**options)
    return requests


def _expand(cell: str, folder: Path) -> list[str]:
    """Return the files in a cell: one name, or several or patterns between semicolons or spaces."""
    parts = re.split(r"\s*;\s*|(?<=\.fits)\s+|(?<=\.fz)\s+|(?<=\.gz)\s+|(?<=\])\s+", cell.replace("\\", "/"))
    paths = [os.path.join(folder, os.path.expanduser(part)) for part in parts if part]
    patterns = [path.replace(str(folder), glob.escape(str(folder)), 1) for path in paths]
    return [
        file
        for path, pattern in zip(paths, patterns, strict=True)
        for file in ("*" in path and sorted(glob.glob(pattern))) or [path]
    ]
