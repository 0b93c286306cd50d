"""The commands that find and measure sources."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

import astro_cgo

from ..errors import InputError, TooLargeError
from ..io.reader import read_request
from ..io.request import Request
from ..io.store import stored_notes
from ..io.tables import read_table_or_image
from .options import check_outputs, given, make_detector, make_request, say

if TYPE_CHECKING:
    from ..result import Result

ONE_TILE, VERY_LARGE = 4096, 10_000**2  # a side that needs no workers, and the pixels that get them unasked
OUTPUTS = ("segmentation.fits", "catalog.fits", "sky.fits", "noise.fits", "detection.fits")


class _Report:
    """Prints notes, and shows a progress bar in a terminal once the work has taken a second."""

    def __init__(self, options: Namespace, first: str) -> None:
        self._quiet, self._said = options.quiet, 0
        self._bar = tqdm(total=3, desc=first, disable=options.quiet or None, delay=1, leave=False, unit="step")

    def say(self, lines: Iterable[str]) -> None:
        for line in () if self._quiet else lines:
            self._bar.write(line)

    def step(self, name: str, notes: Any) -> None:
        """Print the notes that are new, and go on to the next step."""
        self.say(notes[self._said :])
        self._said = len(notes)
        self._bar.set_description(name, refresh=False)
        self._bar.update()

    def close(self) -> None:
        self._bar.close()


def detect(options: Namespace) -> None:
    _check_output(options)
    request = make_request(options, options.grid)
    if _needs_tiles(request, options):
        _detect_mosaic(make_detector(options), request, options)
        return
    report, prior = _Report(options, "reading"), None if options.prior is None else _read_prior(Path(options.prior))
    with ThreadPoolExecutor(1) as background:  # decompression frees the GIL, and the imports take as long
        reading = background.submit(read_request, request, options.threads)
        detector = make_detector(options)
        if not options.no_preview:
            import_module("astro_cgo.plot")
        observation = reading.result()
    report.step("detecting", observation.notes)
    result = detector.detect(observation, aperture_radius=options.aperture)
    _write(result if prior is None else result.deblend(prior), options, report)


def _needs_tiles(request: Request, options: Namespace) -> bool:
    """Tile what is larger than a tile if workers were asked for; else what is very large, or does not fit in memory."""
    if request.is_zarr:
        return True
    asked = any(value is not None for value in (options.workers, options.scheduler, options.tile))
    possible = find_spec("distributed") and not (options.prior or {"ldac", "sextractor"} & set(options.format))
    if not asked and (not possible or any(path.suffix in (".gz", ".bz2", ".zip") for path in request.paths)):
        return False
    with request.open() as plan:
        shape = plan.grid.shape if plan.grid else plan.largest.shape[-2:]
        try:
            plan.check_size()
        except TooLargeError:
            return True
    return max(shape) > (options.tile or ONE_TILE) if asked else shape[0] * shape[1] > VERY_LARGE


def _detect_mosaic(detector: Any, request: Request, options: Namespace) -> None:
    from .. import survey

    if options.prior:
        raise InputError("--prior needs the whole image in memory: leave out --workers, --scheduler and --tile")
    inputs = given(**vars(request), tile=options.tile)
    with survey.cluster(options.workers, options.scheduler):
        count = survey.detect_mosaic(
            detector, inputs.pop("files"), options.output, **_survey_options(options), **inputs
        )
    say(options, [*stored_notes(Path(options.output)), f"{count} sources; wrote {options.output}"])


def batch(options: Namespace) -> None:
    from .. import survey

    detector = make_detector(options)
    with survey.cluster(options.workers, options.scheduler):
        report = survey.detect_batch(detector, options.manifest, options.output, **_survey_options(options))
    failed = report[report["status"] == "failed"]
    for row in failed:
        print(f"{row['name']}: {row['message']}", file=sys.stderr)
    say(options, [f"{len(report) - len(failed)} fields, {report['sources'].sum()} sources; wrote {options.output}"])
    if len(failed):
        raise InputError(f"{len(failed)} of {len(report)} fields failed: see {Path(options.output, 'report.ecsv')}")


def _survey_options(options: Namespace) -> dict[str, Any]:
    return _output_options(options) | {"aperture_radius": options.aperture, "progress": not options.quiet}


def _output_options(options: Namespace) -> dict[str, Any]:
    chosen = {"formats": options.format, "check_images": options.check_images, "preview": not options.no_preview}
    return chosen | {"overwrite": options.overwrite}


def measure(options: Namespace) -> None:
    _check_output(options)
    report, saved = _Report(options, "reading"), astro_cgo.Result.read(options.result)
    observation = read_request(make_request(options, saved.grid))
    report.step("calibrating", saved.notes + list(observation.notes))
    _write(saved.measure(observation), options, report)


def demo(options: Namespace) -> None:
    from ..evaluate import evaluate
    from ..simulate import simulate_field

    _check_output(options)
    detector, report = make_detector(options), _Report(options, "simulating")
    field = simulate_field(options.survey, seed=abs(options.seed))
    report.step("detecting", ())
    result = detector.detect(field.data, aperture_radius=options.aperture)
    _write(result, options, report)
    report.say([f"Against the truth: {evaluate(result.segmentation, field.segments, field.truth)}"])


def _read_prior(path: Path) -> Any:
    return astro_cgo.Result.read(path) if path.is_dir() else read_table_or_image(path)


def _check_output(options: Namespace) -> None:
    check_outputs(options, Path(options.output), OUTPUTS[: 5 if options.check_images else 2], options.overwrite)


def _write(result: "Result", options: Namespace, report: _Report) -> None:
    report.step("measuring and writing", result.notes)
    paths = result.write(options.output, **_output_options(options))
    report.close()
    report.say([f"{len(result)} sources; wrote {', '.join(paths)}"])
