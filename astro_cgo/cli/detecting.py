"""The commands that find and measure sources."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import InputError
from ..image.band import Chips, Observation
from ..io.reader import read_one, read_request
from ..io.request import Request
from ..io.results.destination import Destination
from ..io.results.layout import chip_notes
from ..io.results.reader import catalog_record
from ..result import ChipResults, Result
from ..result.chips import result_of_chip, write_as_made
from .options import given, input_files, make_detector, make_request, say
from .tiling import needs_tiles


class _Progress:
    """Prints notes, and shows a progress bar in a terminal once the work has taken a second."""

    def __init__(self, options: Namespace) -> None:
        self._quiet = options.quiet
        self._said: set[str] = set()
        self.bar = tqdm(total=3, desc="reading", disable=options.quiet or None, delay=1, leave=False, unit="step")

    def say(self, lines: Iterable[str]) -> None:
        """Print the lines that are new."""
        for line in lines:
            if not self._quiet and line not in self._said:
                self.bar.write(line)
            self._said.add(line)

    def step(self, name: str, chip: str | None, notes: Sequence[str]) -> None:
        """Print the notes on an image or a chip, and go on to the next step."""
        self.say(notes if chip is None else chip_notes(chip, list(notes)))
        self.bar.set_description(name, refresh=False)
        self.bar.update()


def detect(options: Namespace) -> None:
    """Search some FITS files."""
    destination = _checked_destination(options)
    request = make_request(options, options.grid)
    if needs_tiles(request, options):
        _detect_mosaic(make_detector(options), request, options)
        return
    progress = _Progress(options)
    prior = None if options.prior is None else _read_prior(Path(options.prior))
    with ThreadPoolExecutor(1) as background:  # decompression frees the GIL, and the imports take as long
        reading = background.submit(read_request if prior is None else read_one, request, options.threads)
        detector = make_detector(options)
        if not options.no_preview:
            import_module("astro_cgo.plot")
        data = reading.result()

    def search(_: str | None, observation: Observation) -> Result:
        result = detector.detect(observation, aperture_radius=options.aperture)
        return result if prior is None else result.deblend(prior)

    _write(destination, data, search, progress)


def _read_prior(path: Path) -> Any:
    from ..io.tables import read_table_or_image

    if not path.is_dir():
        return read_table_or_image(path)
    saved = Result.read(path)
    if isinstance(saved, Result):
        return saved
    table = saved.to_table()
    if "ra" not in table.colnames:
        raise InputError(f"{path} is of several chips and has no sky positions, so it cannot be a prior")
    return table["ra", "dec"]


def _detect_mosaic(detector: Any, request: Request, options: Namespace) -> None:
    from .. import survey

    if options.prior:
        raise InputError("--prior needs the whole image in memory: leave out --workers, --scheduler and --tile")
    inputs = given(**vars(request), tile=options.tile)
    files = inputs.pop("files")
    with survey.cluster(options.workers, options.scheduler):
        count = survey.detect_mosaic(detector, files, options.output, **_survey_options(options), **inputs)
    record = catalog_record(Path(options.output)) or {}
    say(options, [*record.get("notes", ()), f"{count} sources; wrote {options.output}"])


def batch(options: Namespace) -> None:
    """Search each field of a manifest."""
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


def measure(options: Namespace) -> None:
    """Measure more bands in a saved result's segments."""
    destination = _checked_destination(options)
    progress = _Progress(options)
    saved = Result.read(options.result)
    # A chip is measured in the chip of the same name, as a camera has no one grid.
    data = read_request(make_request(options, saved.grid if isinstance(saved, Result) else None))

    def add_bands(chip: str | None, observation: Observation) -> Result:
        return result_of_chip(saved, chip, options.result).measure(observation)

    if isinstance(data, Chips) and isinstance(saved, ChipResults) and (absent := saved.chips.keys() - data.names):
        raise InputError(f"{options.result} has a chip {min(absent)}, which the files lack")
    _write(destination, data, add_bands, progress)


def demo(options: Namespace) -> None:
    """Search a simulated field, and print the score."""
    from ..evaluate import evaluate
    from ..simulate import simulate_field

    _checked_destination(options)
    detector = make_detector(options)
    field = simulate_field(options.survey, seed=abs(options.seed))
    result = detector.detect(field.data, aperture_radius=options.aperture)
    paths = result.write(options.output, **_output_options(options))
    score = evaluate(result.segmentation, field.segments, field.truth)
    say(options, [*result.notes, f"{len(result)} sources; wrote {', '.join(paths)}", f"Against the truth: {score}"])


def _output_options(options: Namespace) -> dict[str, Any]:
    return {
        "formats": options.format,
        "check_images": options.check_images,
        "preview": not options.no_preview,
        "overwrite": options.overwrite,
    }


def _survey_options(options: Namespace) -> dict[str, Any]:
    return _output_options(options) | {"aperture_radius": options.aperture, "progress": not options.quiet}


def _checked_destination(options: Namespace) -> Destination:
    """Return where the result goes, or fail before the work is done."""
    destination = Destination.make(options.output, inputs=input_files(options), **_output_options(options))
    destination.check()
    return destination


def _write(
    destination: Destination,
    data: Observation | Chips,
    make_result: Callable[[str | None, Observation], Result],
    progress: _Progress,
) -> None:
    """Make and write the result of an image, or of each chip in turn, and print the notes on the way."""
    if isinstance(data, Chips):
        progress.bar.total = 1 + 2 * len(data)

    def make_aloud(chip: str | None, observation: Observation) -> Result:
        progress.step("searching", chip, observation.notes)
        result = make_result(chip, observation)
        progress.step("measuring and writing", chip, result.notes)
        return result

    written = write_as_made(destination, data, make_aloud)
    progress.bar.close()
    progress.say([f"{written.sources} sources; wrote {', '.join(written.paths)}"])
