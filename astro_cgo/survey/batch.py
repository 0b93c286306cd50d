"""Many fields, each on one worker."""

import glob
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import dask
from astropy.table import Table

from ..errors import AstroCGOError, InputError
from ..io.reader import read_request
from ..io.request import Request
from ..io.staging import check_writable, staged
from ..io.store import SEGMENTATION, stored_run
from ..tables.reader import read_rows, read_text
from .cluster import compute
from .mosaic import fingerprint, single_threaded
from .sources import stamp

REPORT = "report.ecsv"
NAME_COLUMNS, FILE_COLUMNS = ("name", "field", "id", "tile"), ("files", "file", "images", "image", "path", "filename")
PLANE_COLUMNS = ("error", "variance", "weight", "mask")
FITS_NAME = re.compile(r"\.(fits?|fts|fz)(\.\w+)?(\[.*\])?$", re.IGNORECASE)


def detect_batch(
    detector: Any,
    manifest: str | os.PathLike,
    directory: str | os.PathLike,
    *,
    aperture_radius: float | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **outputs: Any,
) -> Table:
    """Search each field of a manifest, and write its result to a folder of its name.

    A field that fails does not stop the others. One that is already there, from the same files and
    settings, is skipped. See :doc:`/survey` for the manifest's columns.

    Parameters
    ----------
    detector : `~astro_cgo.Detector`
    manifest, directory : path-like
    aperture_radius, overwrite, progress
        As in `detect_mosaic`.
    **outputs
        More arguments of `~astro_cgo.Result.write`.

    Returns
    -------
    `~astropy.table.Table`
        Each field's ``name``, ``status`` (done, skipped or failed), ``sources`` and ``message``. It is
        also written as ``report.ecsv``.
    """
    directory, fields = Path(directory).absolute(), read_manifest(Path(manifest))
    check_writable(directory, [], overwrite)
    work = partial(_run_field, single_threaded(detector), directory, aperture_radius, overwrite, outputs)
    rows = compute(
        lambda name: dask.delayed(partial(work, name, fields[name]), pure=False)(),
        list(fields),
        "fields" if progress else None,
        lambda name: (name, "failed", 0, "its workers kept dying, perhaps for lack of memory"),
    )
    report = Table(rows=rows, names=("name", "status", "sources", "message"))
    with staged(directory) as scratch:
        report.write(scratch / REPORT)
    return report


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


def _run_field(
    detector: Any,
    directory: Path,
    aperture_radius: float | None,
    overwrite: bool,
    outputs: dict[str, Any],
    name: str,
    request: Request,
) -> tuple[str, str, int, str]:
    try:
        if re.search(r"[/\\\x00-\x1f]", name) or name.startswith(".") or name == REPORT:
            raise InputError("its name cannot be that of a folder")
        folder = directory / name
        identity = fingerprint(repr(request), stamp(request.paths), detector.settings, aperture_radius, outputs)
        earlier, count = stored_run(folder)
        if earlier == identity:
            return name, "skipped", count, "done before"
        check_writable(folder, [SEGMENTATION], overwrite)
        result = detector.detect(read_request(request, 1), aperture_radius=aperture_radius)
        result.settings["run"] = identity
        result.write(folder, overwrite=True, **outputs)  # without a segmentation, what is there is from a run cut short
    except Exception as error:  # whatever it is, the other fields go on
        message = str(error) if isinstance(error, AstroCGOError) else repr(error)
        return name, "failed", 0, " ".join(message.split())
    return name, "done", len(result), ""
