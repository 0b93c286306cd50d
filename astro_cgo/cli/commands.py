"""What each command does."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

import astro_cgo

from ..errors import InputError, OutputError
from ..io.files import split_selector
from ..io.staging import check_writable
from ..io.tables import read_table_or_image
from .parser import DETECTORS

if TYPE_CHECKING:
    from ..result import Result

INPUTS = ("error", "variance", "weight", "mask")
OUTPUTS = ("segmentation.fits", "catalog.fits", "sky.fits", "noise.fits", "detection.fits")


class _Report:
    """Prints notes, and shows a progress bar in a terminal once the work has taken a second."""

    def __init__(self, options: Namespace, first: str) -> None:
        self._quiet, self._said = options.quiet, 0
        self._bar = tqdm(total=4, desc=first, disable=options.quiet or None, delay=1, leave=False, unit="step")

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
    detector, report = _make_detector(options), _Report(options, "reading")
    prior = None if options.prior is None else _read_prior(Path(options.prior))
    observation = _read(options, grid=options.grid, n_threads=options.threads)
    report.step("detecting", observation.notes)
    result = detector.detect(observation, aperture_radius=options.aperture)
    _write(result if prior is None else result.deblend(prior), options, report)


def measure(options: Namespace) -> None:
    _check_output(options)
    report, saved = _Report(options, "reading"), astro_cgo.Result.read(options.result)
    observation = _read(options, grid=saved.grid)
    report.step("calibrating", saved.notes + list(observation.notes))
    _write(saved.measure(observation), options, report)


def demo(options: Namespace) -> None:
    from ..evaluate import evaluate
    from ..simulate import simulate_field

    _check_output(options)
    detector, report = _make_detector(options), _Report(options, "simulating")
    field = simulate_field(options.survey, seed=abs(options.seed))
    report.step("detecting", ())
    result = detector.detect(field.data, aperture_radius=options.aperture)
    _write(result, options, report)
    report.say([f"Against the truth: {evaluate(result.segmentation, field.segments, field.truth)}"])


def train(options: Namespace) -> None:
    from .. import training

    given = {name: getattr(options, name) for name in ("steps", "batch", "rate", "seed", "bfloat16")}
    recipe = training.Recipe(**{name: value for name, value in given.items() if value is not None})
    settings = {"start": options.start, "device": options.device, "n_threads": options.threads}
    training.train(options.output, recipe, overwrite=options.overwrite, progress=not options.quiet, **settings)


def _make_detector(options: Namespace) -> Any:
    settings = {"alpha": options.alpha, "fwhm": options.fwhm, "n_threads": options.threads}
    network = {"model": options.model, "device": options.device}
    if options.detector == "cgo" and any(network.values()):
        raise InputError("--model and --device need --detector rcnn or --detector hybrid")
    settings |= network
    kind = getattr(astro_cgo, DETECTORS[options.detector])
    return kind(**{name: value for name, value in settings.items() if value is not None})


def _read(options: Namespace, **more: Any) -> Any:
    given = {name: getattr(options, name) for name in (*INPUTS, "bad_bits", "zero_point")}
    bands = options.bands and [name for text in options.bands for name in text.split(",")]
    return astro_cgo.read(options.files, bands=bands, **given, **more)


def _read_prior(path: Path) -> Any:
    return astro_cgo.Result.read(path) if path.is_dir() else read_table_or_image(path)


def _check_output(options: Namespace) -> None:
    """Fail before the work is done, and never let an output take an input's place."""
    directory = Path(options.output)
    check_writable(directory, OUTPUTS[: 5 if options.check_images else 2], options.overwrite)
    outputs = {(directory / name).resolve() for name in OUTPUTS[: 5 if options.check_images else 2]}
    for name in ("files", "grid", "prior", *INPUTS):
        given = getattr(options, name, None) or []
        for spec in [given] if isinstance(given, str) else given:
            if split_selector(spec)[0].resolve() in outputs:
                raise OutputError(f"{spec} is an input, and an output would replace it: choose another folder with -o")


def _write(result: "Result", options: Namespace, report: _Report) -> None:
    report.step("measuring", result.notes)
    result.to_table()
    report.step("writing", result.notes)
    paths = result.write(
        options.output,
        formats=options.format,
        check_images=options.check_images,
        preview=not options.no_preview,
        overwrite=options.overwrite,
    )
    report.close()
    report.say([f"{len(result)} sources; wrote {', '.join(paths)}"])
