"""The commands that make labels, and change their format."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from .._threads import Threads
from ..astrometry.link import Link
from ..calibration.calibrate import calibrate
from ..errors import InputError, OutputError
from ..image.band import Observation
from ..io.files import split_selector
from ..io.reader import read, read_request
from ..io.request import Request
from ..labels import Labels, read_labels, write_labels
from ..labels.coco import read_coco
from ..labels.files import format_of
from ..labels.matching import check_image, digests
from .options import check_outputs, make_detector, make_request, say


def annotate(options: Namespace) -> None:
    from .. import annotate

    path = Path(options.output)
    if format_of(path) != "coco":
        raise InputError(f"the labels are saved as COCO JSON: end the name {path.name} in .json")
    with annotate.locked(path):
        request = make_request(options, options.grid)
        observation = read_request(request, options.threads)
        with Threads(options.threads) as threads:
            calibrated, notes = calibrate(observation, threads=threads).require_data(), list(observation.notes)
            panes = [annotate.Pane(_title(options.files), calibrated)]
            if options.reference:
                deeper = calibrate(read(options.reference, n_threads=options.threads), threads=threads).require_data()
                link = Link.make(calibrated.grid, deeper.grid)
                panes.append(annotate.Pane(_title(options.reference), deeper, link))
                notes.append(link.note)
        labels = _reopen(path, observation, options) if path.exists() else _begin(observation, options)
        store = annotate.Store(_of_image(labels, request, observation), path)
        if not options.quiet:
            print(*notes, f"{len(labels.sources)} sources in {path}. Ctrl+C stops.", sep="\n", file=sys.stderr)
        try:
            annotate.serve(
                store, panes, float(calibrated.fwhm.mean()), port=options.port, browser=not options.no_browser
            )
        except KeyboardInterrupt:
            say(options, [f"{len(store.labels.sources)} sources are saved in {path}"])


def _title(specs: list[str]) -> str:
    return ", ".join(split_selector(spec)[0].name for spec in specs)


def _of_image(labels: Labels, request: Request, observation: Observation) -> Labels:
    return replace(labels, request=request, digests=digests(observation), wcs=observation.wcs)


def _begin(observation: Observation, options: Namespace) -> Labels:
    if options.start:
        return read_labels(options.start, observation, names=tuple(options.files))
    return Labels.from_result(make_detector(options).detect(observation))


def _reopen(path: Path, observation: Observation, options: Namespace) -> Labels:
    images, ours = read_coco(path)
    if not ours:
        raise OutputError(f"{path} is from another program, and saving would drop parts of it: name it with --from")
    check_image(images[0], observation, str(path))
    if options.start and not options.quiet:
        print(f"{path} exists, so the work goes on from it, and not from {options.start}", file=sys.stderr)
    return images[0]


def convert(options: Namespace) -> None:
    path = Path(options.output)
    check_outputs(options, path.parent, [path.name], options.overwrite)
    if options.image:
        observation = read(options.image)
        labels = read_labels(options.source, observation, names=tuple(options.image))
        labels = _of_image(labels, Request(options.image), observation)
    else:
        labels = read_labels(options.source)
    write_labels(labels, path, overwrite=options.overwrite)
    say(options, [f"{len(labels.sources)} sources; wrote {path}"])
