"""The commands that make labels, and change their format."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._threads import Threads
from ..astrometry.link import Link
from ..calibration.calibrate import calibrate
from ..errors import InputError, OutputError
from ..image.band import Observation
from ..io.files import split_selector
from ..io.locking import locked
from ..io.overwriting import check_writable, is_ours
from ..io.reader import read_one
from ..io.request import Request
from ..labels import Labels, read_labels, write_labels
from ..labels.coco import read_coco
from ..labels.files import files_named_in, format_of
from ..labels.matching import check_image, digests
from .options import input_files, make_detector, make_request, say

if TYPE_CHECKING:
    from ..annotate import Pane


def annotate(options: Namespace) -> None:
    from ..annotate import Store, serve

    path = Path(options.output)
    if format_of(path) != "coco":
        raise InputError(f"the labels are saved as COCO JSON: end the name {path.name} in .json")
    if path.is_file() and not (is_ours(path) and read_coco(path).rewritable):
        raise OutputError(f"{path} is from another program, and saving would drop parts of it: name it with --from")
    request = make_request(options, options.grid)
    check_writable(path.parent, [path.name], True, request.paths)

    with locked(path, f"{path} is open in another annotator: use that one's page, or stop it"):
        observation = read_one(request, options.threads)
        panes, fwhm, notes = _make_panes(observation, options)
        labels = _reopen(path, observation, options) if path.exists() else _first_labels(observation, options)
        store = Store(_tied_to_image(labels, request, observation), path)
        if not options.quiet:
            print(*notes, f"{len(labels.sources)} sources in {path}. Ctrl+C stops.", sep="\n", file=sys.stderr)
        try:
            serve(store, panes, fwhm, port=options.port, browser=not options.no_browser)
        except KeyboardInterrupt:
            say(options, [f"{len(store.labels.sources)} sources are saved in {path}"])


def _make_panes(observation: Observation, options: Namespace) -> tuple[list["Pane"], float, list[str]]:
    """Return the panes of the image and of any reference, the image's FWHM, and notes on how they were read."""
    from ..annotate import Pane

    notes = list(observation.notes)
    with Threads(options.threads) as threads:
        image = calibrate(observation, threads=threads).require_data()
        panes = [Pane(_title(options.files), image)]
        if options.reference:
            deeper = read_one(Request(options.reference), options.threads)
            reference = calibrate(deeper, threads=threads).require_data()
            link = Link.make(image.grid, reference.grid)
            panes.append(Pane(_title(options.reference), reference, link))
            notes.append(link.note)
    return panes, float(image.fwhm.mean()), notes


def _title(specs: list[str]) -> str:
    return ", ".join(split_selector(spec)[0].name for spec in specs)


def _tied_to_image(labels: Labels, request: Request, observation: Observation) -> Labels:
    """Return labels that say how to read their image, and how to recognise it."""
    return replace(labels, request=request, digests=digests(observation), wcs=observation.wcs)


def _first_labels(observation: Observation, options: Namespace) -> Labels:
    if options.start:
        return read_labels(options.start, observation, names=tuple(options.files))
    return Labels.from_result(make_detector(options).detect(observation))


def _reopen(path: Path, observation: Observation, options: Namespace) -> Labels:
    labels = read_labels(path)
    check_image(labels, observation, str(path))
    if options.start and not options.quiet:
        print(f"{path} exists, so the work goes on from it, and not from {options.start}", file=sys.stderr)
    return labels


def convert(options: Namespace) -> None:
    path = Path(options.output)
    inputs = [*input_files(options), *files_named_in(options.source)]
    check_writable(path.parent, [path.name], options.overwrite, inputs)
    if options.image:
        request = Request(options.image)
        observation = read_one(request)
        labels = read_labels(options.source, observation, names=tuple(options.image))
        labels = _tied_to_image(labels, request, observation)
    else:
        labels = read_labels(options.source)
    write_labels(labels, path, overwrite=options.overwrite)
    say(options, [f"{len(labels.sources)} sources; wrote {path}"])
