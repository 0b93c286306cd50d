"""Many fields, each on one worker."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import dask
from astropy.table import Table

from ..errors import AstroCGOError, InputError
from ..io.overwriting import check_writable
from ..io.reader import read_request
from ..io.request import Request
from ..io.staging import staged
from ..io.store import SEGMENTATION, stored_run
from .cluster import compute
from .manifest import read_manifest
from .mosaic import fingerprint, single_threaded
from .sources import stamp

REPORT = "report.ecsv"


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
