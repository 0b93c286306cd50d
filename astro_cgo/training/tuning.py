"""Fine-tuning: train a model further on users' own images, and score it before and after on a held-out part."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._threads import Threads
from ..detectors.arguments import number_within
from ..detectors.networks.detector import HybridDetector, RCNNDetector
from ..errors import InputError
from ..evaluate import Score
from ..io.overwriting import check_writable
from .examples import Scene, SimulatedScene
from .lessons import Lesson
from .material import Exam
from .recipe import Recipe
from .run import start_path, train

FINE_TUNING = Recipe(steps=20000, side=256, pool=64, reuse=8, rate=0.002)
STEPS_A_SOURCE, LEAST_STEPS = 1.0, 100  # few labels get few steps, or they would be learned by heart
SIMULATED, FEW = 0.1, 300  # the least share of simulated scenes; it is a half where there are so few sources
KINDS = (RCNNDetector, HybridDetector)


def fine_tune(
    output: str | os.PathLike,
    lessons: Sequence[Lesson],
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

    Parameters
    ----------
    output : path-like
    lessons : sequence of `Labelled`, `Injected` or `Referenced`
    start : path-like or 'shipped'
    minutes : float or None
        The longest that it may take. None runs all the steps, which makes the run repeatable.
    held_out : float
        The share of each image that is kept from training, and scored.
    device, n_threads, overwrite
        As in `train`, which also resumes it.
    progress : bool
        Whether to print notes, a progress bar and the scores.
    **recipe
        Attributes of `Recipe` to change. By default the rate is 0.002, the crops have a side of 256, and
        there is a step for each labelled source.

    Returns
    -------
    dict
        The scores before and after, by the detector's name. It is empty if nothing is held out.
    """
    began, output = time.monotonic(), Path(output)
    seconds = math.inf if minutes is None else 60 * number_within("minutes", minutes, 0.01, 1e5)
    share, say = number_within("held_out", held_out, 0, 0.9), print if progress else lambda *_, **__: None
    if not lessons:
        raise InputError("lessons is empty: give a Labelled, an Injected or a Referenced image")
    replace(FINE_TUNING, **recipe)  # fails now, if it is to
    check_writable(output.parent, [output.name], overwrite)
    with Threads(n_threads) as threads:
        materials = [lesson.prepare(share, threads) for lesson in lessons]
    say(*dict.fromkeys(note for material in materials for note in material.notes), sep="\n", flush=True)
    exams, sources = [exam for one in materials for exam in one.exams], sum(one.sources for one in materials)
    prepared = time.monotonic()
    before = _score(exams, start_path(start), n_threads, "Before", say)

    areas, simulated = np.array([material.area for material in materials]), max(SIMULATED, FEW / (FEW + sources))

    def make_scene(side: int, rng: np.random.Generator) -> Scene:
        if rng.random() < min(simulated, 0.7):
            return SimulatedScene.make(side, rng)
        return materials[rng.choice(len(materials), p=areas / areas.sum())].make_scene(side, rng)

    steps = int(np.clip(STEPS_A_SOURCE * sources, LEAST_STEPS, FINE_TUNING.steps))
    chosen = replace(replace(FINE_TUNING, steps=steps), **recipe)
    now, data = time.monotonic(), [material.digest for material in materials]
    seconds = max(seconds - (now - began) - 2 * (now - prepared) - 5, seconds / 2)  # the rest is for export and scores
    settings: dict[str, Any] = {
        "start": start,
        "device": device,
        "n_threads": n_threads,
        "overwrite": overwrite,
        "progress": progress,
    }
    train(output, chosen, make_scene=make_scene, data=data, seconds=seconds, **settings)
    after = _score(exams, output, n_threads, "After", say)
    return {name: (before[name], after[name]) for name in before}


def _score(exams: list[Exam], model: Path, n_threads: int | None, when: str, say: Callable) -> dict[str, Score]:
    scores = {}
    for kind in KINDS if exams else ():
        detector = kind(model=model, device="cpu", n_threads=n_threads)
        scores[kind.__name__] = score = Score.pooled([exam.score(detector) for exam in exams])
        counts = f"{score.missed} missed and {len(score.false)} false, for {score.target.sum()} held-out sources"
        say(f"{when + ',':8}{kind.__name__ + ':':16}{f'{score}; ' * bool(score.target.any())}{counts}", flush=True)
    return scores
