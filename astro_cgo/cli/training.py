"""The command that trains a model: on simulations, or on users' own images."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from .. import training
from ..errors import InputError
from ..io.reader import read, read_request
from ..labels.coco import read_coco
from ..labels.files import format_of
from ..labels.matching import check_image
from .options import check_outputs, given, make_request, read_psf, say

TREE_SHARES = {"rcnn": 0.0, "hybrid": 1.0}


def train(options: Namespace) -> None:
    output = Path(options.output)
    check_outputs(options, output.parent, [output.name], options.overwrite)
    recipe = given(**{name: getattr(options, name) for name in ("steps", "batch", "rate", "seed", "bfloat16")})
    recipe |= given(tree_share=TREE_SHARES.get(options.detector))
    settings = given(start=options.start, device=options.device, n_threads=options.threads)
    settings |= {"overwrite": options.overwrite, "progress": not options.quiet}
    if lessons := _lessons(options):
        if options.minutes is not None or options.steps is not None:
            settings["minutes"] = options.minutes
        training.fine_tune(output, lessons, **given(held_out=options.held_out), **settings, **recipe)
    elif options.inject is not None or given(a=options.minutes, b=options.held_out):
        raise InputError("--inject, --minutes and --held-out need images or labels: name them with --data")
    else:
        training.train(output, training.Recipe(**recipe), **settings)
    say(options, [f"wrote {output}"])


def _lessons(options: Namespace) -> list[Any]:
    """Each label file is a field, and so are the images that follow one --data."""
    groups, inject = [*(options.data or []), options.inject or []], options.inject is not None
    fields = [images for group in groups if (images := [spec for spec in group if format_of(spec) != "coco"])]
    references = options.reference or []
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

    lessons: list[Any] = []
    for path in (Path(spec) for group in groups for spec in group if format_of(spec) == "coco"):
        for labels in read_coco(path)[0]:
            if labels.request is None:
                raise InputError(f"{path} does not name its image: use astro-cgo convert with --image")
            try:
                image = read_request(labels.request, options.threads)
            except InputError as error:
                raise InputError(f"the image of {path}: {error}; if it has moved, annotate it there once") from error
            check_image(labels, image, str(path))
            lessons.append(training.Labelled(image, labels))
    images = [read_request(make_request(options, files=files), options.threads) for files in fields]
    if inject:
        psf = read_psf(options.psf)
        lessons += [training.Injected(image, psf) for image in [*(lesson.image for lesson in lessons), *images]]
    return lessons + [training.Referenced(image, read(files)) for image, files in zip(images, references, strict=False)]
