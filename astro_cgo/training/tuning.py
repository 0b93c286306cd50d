"""Fine-tuning: train a model further on users' own images, and score it before and after on a held-out part.

The constants here were chosen by trial on simulated instruments.
"""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._numbers import number_within
from .._threads import Threads
from ..detectors.networks.detector import HybridDetector, RCNNDetector
from ..errors import InputError
from ..evaluate import Score
from .datasets import Dataset
from .examples import Scene, SceneMaker, SimulatedScene
from .recipe import Recipe
from .run import check_output, start_path, train
from .splitting import TrainingSet, ValidationImage

__doctest_requires__ = {"fine_tune": ["onnxruntime"]}

FINE_TUNING = Recipe(steps=20000, side=256, pool=64, reuse=8, rate=0.002)
STEPS_PER_SOURCE = 1.0  # few labels get few steps, or the network would memorise them
MIN_STEPS = 100
EXPORT_SECONDS = 5  # that are kept for writing the model

# Some scenes are the shipped model's simulations, so that it forgets less.
SIMULATED_SHARES = (0.1, 0.7)  # the least and the greatest share
HALF_SIMULATED_SOURCES = 300  # with this many labelled sources the share is a half, and with fewer it is greater


def fine_tune(
    output: str | os.PathLike,
    lessons: Sequence[Dataset],
    *,
    start: str | os.PathLike = "shipped",
    minutes: float | None = 10.0,
    held_out: float = 0.2,
    device: str = "auto",
    n_threads: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **recipe: Any,
) -> dict[str, tuple[Score, Score]]:
    """Adapt a model to an instrument, and write it as ONNX.

    As with `train`, the same call resumes an interrupted run. See :doc:`/tuning`.

    Parameters
    ----------
    output : path-like
        The new model's file.
    lessons : sequence of Labelled, Injected or Referenced
        The images to train on. The three kinds may be mixed.
    start : path-like or 'shipped', optional
        The model to train further.
    minutes : float or None, optional
        The longest that it may take. None runs all the steps, which makes the run repeatable.
    held_out : float, optional
        The share of each image that is kept from training, and scored.
    device : {'auto', 'cpu', 'cuda'}, optional
        With ``auto``, a GPU is used if PyTorch finds one.
    n_threads : int, optional
        The default is all cores.
    overwrite : bool, optional
        Whether a file that astro_cgo wrote may be replaced. No other file ever is, nor the starting
        model or an image.
    progress : bool, optional
        Whether to print notes, a progress bar and the scores.
    **recipe
        Attributes of `Recipe` to change. By default the rate is 0.002, the crops have a side of 256, and
        there is a step for each labelled source.

    Returns
    -------
    dict of str to (`~astro_cgo.evaluate.Score`, `~astro_cgo.evaluate.Score`)
        The scores before and after, by the detector's name. It is empty if nothing is held out.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If there is nothing to train on, or some labels are not those of their image.
    ~astro_cgo.errors.OutputError
        If the output or its checkpoint may not be replaced, or another run is writing them.

    Examples
    --------
    >>> import tempfile
    >>> from astro_cgo.labels import Labels
    >>> from astro_cgo.simulate import simulate_field
    >>> from astro_cgo.training import Labelled, fine_tune
    >>> field = simulate_field(shape=(192, 192))
    >>> data = [Labelled(field.data, Labels.from_segmentation(field.segments))]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     scores = fine_tune(f"{folder}/mine.onnx", data, steps=2, side=96, progress=False)
    >>> list(scores)
    ['RCNNDetector', 'HybridDetector']
    """
    began = time.monotonic()
    output = Path(output)
    seconds = math.inf if minutes is None else 60 * number_within("minutes", minutes, 0.01, 1e5)
    held_out = number_within("held_out", held_out, 0, 0.9)
    if not lessons:
        raise InputError("lessons is empty: give a Labelled, an Injected or a Referenced image")
    replace(FINE_TUNING, **recipe)  # so that a bad value fails before the images are prepared
    check_output(output, overwrite, start, [file for dataset in lessons for file in dataset._input_files()])

    with Threads(n_threads) as threads:
        training_sets = [dataset._prepare(held_out, threads) for dataset in lessons]
    if progress:
        print(*dict.fromkeys(note for one in training_sets for note in one.notes), sep="\n", flush=True)

    validation = [image for one in training_sets for image in one.validation]
    scoring_began = time.monotonic()
    before = _score(validation, start_path(start), n_threads, "Before" if progress else None)

    # The limit of time covers the export, and the second scoring, which is given twice as long as the first took.
    now = time.monotonic()
    seconds_left = seconds - (now - began) - 2 * (now - scoring_began) - EXPORT_SECONDS
    n_sources = sum(one.sources for one in training_sets)
    steps = int(np.clip(STEPS_PER_SOURCE * n_sources, MIN_STEPS, FINE_TUNING.steps))
    train(
        output,
        replace(replace(FINE_TUNING, steps=steps), **recipe),
        start=start,
        device=device,
        n_threads=n_threads,
        overwrite=overwrite,
        progress=progress,
        make_scene=_mix_scenes(training_sets, n_sources),
        data=[one.digest for one in training_sets],
        seconds=max(seconds_left, seconds / 2),
    )
    after = _score(validation, output, n_threads, "After" if progress else None)
    return {name: (before[name], after[name]) for name in before}


def _mix_scenes(training_sets: list[TrainingSet], n_sources: float) -> SceneMaker:
    """Return what gives simulated scenes, and those of each image in proportion to its area."""
    simulated_share = np.clip(HALF_SIMULATED_SOURCES / (HALF_SIMULATED_SOURCES + n_sources), *SIMULATED_SHARES)
    areas = np.array([one.area for one in training_sets])

    def make_scene(side: int, rng: np.random.Generator) -> Scene:
        if rng.random() < simulated_share:
            return SimulatedScene.make(side, rng)
        chosen = rng.choice(len(training_sets), p=areas / areas.sum())
        return training_sets[chosen].make_scene(side, rng)

    return make_scene


def _score(
    validation: list[ValidationImage], model: Path, n_threads: int | None, heading: str | None
) -> dict[str, Score]:
    """Return both detectors' scores with a model, and print them if there is a heading."""
    scores: dict[str, Score] = {}
    if not validation:
        return scores
    for kind in (RCNNDetector, HybridDetector):
        detector = kind(model=model, device="cpu", n_threads=n_threads)
        score = Score.pooled([image.score(detector) for image in validation])
        scores[kind.__name__] = score
        if heading is not None:
            summary = f"{score.missed} missed and {len(score.false)} false, for {score.target.sum()} held-out sources"
            if score.target.any():
                summary = f"{score}; {summary}"
            print(f"{heading + ',':8}{kind.__name__ + ':':16}{summary}", flush=True)
    return scores
