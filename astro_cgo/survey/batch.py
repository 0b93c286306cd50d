"""Many fields, each on one worker."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
from astropy.table import Table

from .._signature import SIGNATURE
from ..astrometry import sizes
from ..errors import AstroCGOError, InputError
from ..image.band import Observation
from ..io.locking import claimed
from ..io.manifest import read_manifest
from ..io.overwriting import check_writable, file_identities
from ..io.reader import read_request
from ..io.request import Request
from ..io.results.destination import Destination
from ..io.results.reader import Listing, catalog_record
from ..io.staging import staged
from ..result import Result
from ..result.chips import write_as_made
from .cluster import compute
from .resuming import fingerprint, for_workers
from .sources import stamp

REPORT = "report.ecsv"
REPORT_WAIT = 60.0  # seconds, for another batch that is writing the same folder's report


class Outcome(NamedTuple):
    """A row of the report."""

    name: str
    status: str
    sources: int
    message: str


def detect_batch(
    detector: Any,
    manifest: str | os.PathLike,
    directory: str | os.PathLike,
    *,
    aperture_radius: Any = None,
    overwrite: bool = False,
    progress: bool = True,
    **outputs: Any,
) -> Table:
    """Search each field of a manifest, and write its result to a folder of its name.

    A field that fails does not stop the others. One that is already there, from the same files and
    settings, is skipped. The work runs on the active Dask client, or else on threads.

    Parameters
    ----------
    detector : `~astro_cgo.Detector`
        What searches each field.
    manifest : path-like
        The table of fields. See :doc:`/survey` for its columns.
    directory : path-like
        Where the fields' folders are made. Every worker must see it.
    aperture_radius : float or `~astropy.units.Quantity`, optional
        As in `~astro_cgo.Detector.detect`.
    overwrite : bool
        Whether to replace results from other files or settings. No field's input is ever replaced.
    progress : bool
        Whether to show a progress bar in a terminal.
    **outputs
        More arguments of `~astro_cgo.Result.write`.

    Returns
    -------
    `~astropy.table.Table`
        Each field's ``name``, ``status`` (done, skipped or failed), ``sources`` and ``message``. It is
        also written as ``report.ecsv``.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the manifest cannot be read.
    ~astro_cgo.errors.OutputError
        If the report cannot be written.

    Examples
    --------
    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.survey import detect_batch
    >>> report = detect_batch(CGODetector(), "fields.csv", "out", formats="ecsv")  # doctest: +SKIP
    """
    directory = Path(directory).absolute()
    fields = read_manifest(Path(manifest))
    inputs = [manifest, *(path for request in fields.values() for path in request.paths)]
    _earlier_report(directory, inputs)
    template = Destination.make(directory, overwrite=overwrite, **outputs)
    job = _FieldJob(for_workers(detector), sizes.aperture(aperture_radius), template)
    protected = file_identities(inputs)

    def task(name: str) -> Any:
        # One field's folder may hold another's input.
        at_risk = _files_among(directory / name, protected)
        return dask.delayed(partial(job, name, fields[name], at_risk), pure=False)()

    def died(name: str) -> Outcome:
        return Outcome(name, "failed", 0, "its workers kept dying, perhaps for lack of memory")

    outcomes = compute(task, list(fields), "fields" if progress else None, died)
    with claimed(directory, REPORT_WAIT), staged(directory) as scratch:
        # The folder may have the fields of other manifests too, whose rows stay.
        earlier = _earlier_report(directory, inputs)
        others = [row for row in earlier if row.name not in fields and row.status != "failed"]
        _report([*others, *outcomes]).write(scratch / REPORT)
    return _report(outcomes)


def _report(outcomes: list[Outcome]) -> Table:
    return Table(rows=outcomes, names=Outcome._fields, meta={"creator": SIGNATURE})


def _earlier_report(directory: Path, inputs: list[Any]) -> list[Outcome]:
    """Return the rows of the folder's report, if it has one. Raise unless it may be brought up to date."""
    try:
        table = Table.read(directory / REPORT, format="ascii.ecsv", fill_values=None)
    except (OSError, ValueError):
        table = Table()
    is_report = tuple(table.colnames) == Outcome._fields
    check_writable(directory, [REPORT], is_report, inputs, vouched=[REPORT] if is_report else [])
    return [Outcome(*row) for row in table.iterrows()] if is_report else []


def _files_among(folder: Path, identities: set[tuple[int, int]]) -> tuple[Path, ...]:
    """Return the files of a folder that are among some `file_identities`."""
    if not os.path.isdir(folder):
        return ()
    return tuple(path for path in folder.iterdir() if file_identities([path]) & identities)


@dataclass(frozen=True)
class _FieldJob:
    """Searches one field. ``template`` is where the batch is written, and what is wanted of each field."""

    detector: Any
    aperture_radius: Any
    template: Destination

    def __call__(self, name: str, request: Request, inputs: tuple[Path, ...]) -> Outcome:
        try:
            return self._search(name, request, inputs)
        except Exception as error:  # whatever it is, the other fields go on
            message = str(error) if isinstance(error, AstroCGOError) else repr(error)
            return Outcome(name, "failed", 0, " ".join(message.split()))

    def _search(self, name: str, request: Request, inputs: tuple[Path, ...]) -> Outcome:
        if re.search(r"[/\\\x00-\x1f]", name) or name.startswith(".") or name == REPORT:
            raise InputError("its name cannot be that of a folder")
        destination = replace(self.template, directory=self.template.directory / name, inputs=inputs)
        wanted = (destination.formats, destination.check_images, destination.preview)
        run = fingerprint(repr(request), stamp(request.paths), self.detector.settings, self.aperture_radius, wanted)

        earlier = Listing.read(destination.directory)
        if earlier.run == run and earlier.present == earlier.files:
            return Outcome(name, "skipped", earlier.count, "done before")
        record = catalog_record(destination.directory)
        if record is not None and record["settings"].get("run") == run:  # this same run was cut short
            destination = replace(destination, overwrite=True)
        destination.check()

        def detect(_: str | None, observation: Observation) -> Result:
            result = self.detector.detect(observation, aperture_radius=self.aperture_radius)
            result.settings["run"] = run
            return result

        written = write_as_made(destination, read_request(request.beside(self.detector.fwhm), 1), detect)
        return Outcome(name, "done", written.sources, "")
