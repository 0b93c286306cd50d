"""From the options that several commands share, to what they name."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import astro_cgo

from ..errors import InputError
from ..io.files import split_selector
from ..io.overwriting import check_writable
from ..io.reader import read_one
from ..io.request import Request
from .parser import DETECTORS

PLANES = ("error", "variance", "weight", "mask")
NUMBERS = ("bad_bits", "zero_point", "gain", "saturation")
# Every option, of any command, that can name a file to read.
INPUTS = (
    *("files", "grid", "background", "prior", "result", "manifest", "model", *PLANES),
    *("reference", "start", "source", "image", "data", "inject", "psf", "truth"),
)


def given(**values: Any) -> dict[str, Any]:
    """Return the values that the user gave, so that the others keep the library's defaults."""
    return {name: value for name, value in values.items() if value is not None}


def say(options: Namespace, lines: Iterable[str]) -> None:
    """Print some lines, unless the command is to be quiet."""
    if not options.quiet:
        for line in lines:
            print(line, flush=True)


def make_detector(options: Namespace) -> Any:
    """Return the detector that the options describe."""
    network = given(model=options.model, device=options.device)
    if options.detector == "cgo" and network:
        raise InputError("--model and --device need --detector rcnn or --detector hybrid")
    kind = getattr(astro_cgo, DETECTORS[options.detector])
    return kind(**given(alpha=options.alpha, fwhm=options.fwhm, n_threads=options.threads), **network)


def make_request(options: Namespace, grid: Any = None, files: list[str] | None = None) -> Request:
    """Return what to read: the command's own files or some others, with its planes and numbers."""
    described = {name: getattr(options, name) for name in (*PLANES, *NUMBERS, "background")}
    bands = options.bands and [name for text in options.bands for name in text.split(",")]
    request = Request(files or options.files, bands=bands, grid=grid, **described)
    return request.beside(getattr(options, "fwhm", None), getattr(options, "psf", None))


def read_psf(specs: list[str] | None) -> Any:
    """Return the images of ``--psf``, or None."""
    if not specs:
        return None
    images = [band.data for spec in specs for band in read_one(Request(spec, keep_order=True)).bands]
    if len({image.shape for image in images}) > 1:
        raise InputError("the images of --psf have different shapes")
    return images


def input_files(options: Namespace) -> list[Path]:
    """Return every file that a command's options name. A folder, such as a saved result, stands for its files."""
    files: list[Path] = []
    waiting = [getattr(options, name, None) for name in INPUTS]
    while waiting:
        spec = waiting.pop()
        if isinstance(spec, list):
            waiting += spec
        elif isinstance(spec, str):
            path = split_selector(spec)[0]
            files += path.iterdir() if path.is_dir() else [path]
    return files


def check_outputs(options: Namespace, directory: Path, names: Iterable[str], overwrite: bool) -> None:
    """Fail before the work is done, if some outputs could not be written after it."""
    check_writable(directory, names, overwrite, input_files(options))
