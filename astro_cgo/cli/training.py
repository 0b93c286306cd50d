"""The command that trains a model: on simulations, or on users' own images."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from .. import training
from ..errors import InputError
from ..io.reader import read_one
from ..io.request import Request
from ..labels.coco import read_coco
from ..labels.files import format_of
from ..labels.matching import check_image
from ..training.datasets import Dataset
from .options import check_outputs, given, make_request, read_psf, say

TREE_SHARES = {"rcnn": 0.0, "hybrid": 1.0}  # the recipe's tree_share, for a model that serves one detector


def train(options: Namespace) -> None:
    output = Path(options.output)
    check_outputs(options, output.parent, [output.name], options.overwrite)
    recipe = given(**{name: getattr(options, name) for name in ("steps", "batch", "rate", "seed", "bfloat16")})
    recipe |= given(tree_share=TREE_SHARES.get(options.detector))
    settings: dict[str, Any] = given(start=options.start, device=options.device, n_threads=options.threads)
    settings |= {"overwrite": options.overwrite, "progress": not options.quiet}

    if datasets := _datasets(options):
        if options.minutes is not None or options.steps is not None:  # --steps alone lifts the limit of time
            settings["minutes"] = options.minutes
        training.fine_tune(output, datasets, **given(held_out=options.held_out), **settings, **recipe)
    elif any(value is not None for value in (options.inject, options.minutes, options.held_out)):
        raise InputError("--inject, --minutes and --held-out need images or labels: name them with --data")
    else:
        training.train(output, training.Recipe(**recipe), **settings)
    say(options, [f"wrote {output}"])


def _datasets(options: Namespace) -> list[Dataset]:
    """Read what the options give to train on. Each label file is a field, and so are the images after one --data."""
    groups = [*(options.data or []), options.inject or []]
    label_files = [Path(spec) for group in groups for spec in group if format_of(spec) == "coco"]
    fields = [images for group in groups if (images := [spec for spec in group if format_of(spec) != "coco"])]
    references = options.reference or []
    inject = options.inject is not None
    if references and len(references) != len(fields):
        raise InputError(
            f"give --reference once for each --data of images: there are {len(references)} for {len(fields)}"
        )
    if fields and not (inject or references):
        raise InputError(
            f"{fields[0][0]} is not a .json file of labels: to train on images, add --inject or --reference"
        )
    if options.psf and not inject:
        raise InputError("--psf needs --inject")

    labelled = [dataset for path in label_files for dataset in _read_labelled(path, options)]
    images = [read_one(make_request(options, files=files), options.threads) for files in fields]
    datasets: list[Dataset] = [*labelled]
    if inject:
        psf = read_psf(options.psf)
        datasets += [training.Injected(dataset.image, psf) for dataset in labelled]
        datasets += [training.Injected(image, psf) for image in images]
    for image, files in zip(images, references, strict=False):
        datasets.append(training.Referenced(image, read_one(Request(files), options.threads)))
    return datasets


def _read_labelled(path: Path, options: Namespace) -> list[training.Labelled]:
    """Return each image that a COCO file names, with its labels."""
    datasets = []
    for labels in read_coco(path).images:
        if labels.request is None:
            raise InputError(f"{path} does not name its image: use astro-cgo convert with --image")
        try:
            image = read_one(labels.request.beside(options.psf), options.threads)
        except InputError as error:
            raise InputError(f"the image of {path}: {error}; if it has moved, annotate it there once") from error
        check_image(labels, image, str(path))
        datasets.append(training.Labelled(image, labels))
    return datasets
