"""The training loop. Each step's examples follow from the seed and its number, so a resumed run is the same run."""

import math
import pickle
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from .._threads import Threads
from ..errors import InputError
from ..io.staging import staged
from .examples import Scene, SimulatedScene, make_example
from .losses import losses
from .modules import Network
from .optimiser import Optimiser
from .recipe import Recipe

CHECKPOINT_FORMAT = 1
CHECKPOINT_SECONDS = 60
LARGEST_GRADIENT = 10.0

SceneMaker = Callable[[int, np.random.Generator], Scene]


class Trainer:
    """Trains a network in place. ``origin`` is whatever else a checkpoint must share with the run that resumes it.

    With a limit of ``seconds``, the recipe's schedule is run through in that time if its steps would take longer.
    """

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        make_scene: SceneMaker = SimulatedScene.make,
        origin: Any = None,
        seconds: float = math.inf,
    ) -> None:
        self.network, self.recipe, self.make_scene = network, recipe, make_scene
        self.optimiser, self.step = Optimiser(network, torch.bfloat16 if recipe.bfloat16 else torch.float32), 0
        self.identity = {"format": CHECKPOINT_FORMAT, "recipe": asdict(recipe), "origin": origin}
        self.seconds, self.spent = seconds, 0.0
        self.running: dict[str, float] = {}
        self._scenes: dict[int, Scene] = {}

    @property
    def progress(self) -> float:
        """How far the schedule has got, in steps."""
        return max(self.step, self.recipe.steps * self.spent / self.seconds)

    def save(self, path: Path) -> None:
        state = {"step": self.step, "network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}
        with staged(path.parent) as scratch:
            torch.save(self.identity | state | {"spent": self.spent}, scratch / path.name)

    def resume(self, path: Path) -> None:
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            same = all(state[key] == value for key, value in self.identity.items())
        except (OSError, RuntimeError, EOFError, KeyError, TypeError, IndexError, pickle.UnpicklingError) as error:
            raise InputError(f"{path} is not a checkpoint that can be read: remove it to start again") from error
        if not same:
            raise InputError(f"{path} is from a run with other settings or data: repeat them, or remove it")
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.step, self.spent = state["step"], state.get("spent", 0.0)

    def run(
        self,
        checkpoint: Path | None = None,
        n_threads: int | None = None,
        *,
        progress: bool = True,
        until: int | None = None,
    ) -> None:
        """Train to the recipe's last step, or ``until`` an earlier one, going on from the checkpoint if it exists."""
        if checkpoint is not None and checkpoint.exists():
            self.resume(checkpoint)
        before, saved = torch.get_num_threads(), time.monotonic()
        torch.set_num_threads(1)  # each example has a thread of its own
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        bar = tqdm(
            initial=self.progress, total=self.recipe.steps, disable=not progress, bar_format=layout, mininterval=2
        )
        try:
            with Threads(n_threads) as threads, bar:
                while self.progress < (until or self.recipe.steps):
                    start = time.monotonic()
                    self._take_step(threads)
                    self.spent += time.monotonic() - start
                    bar.set_postfix({name: f"{value:.3f}" for name, value in self.running.items()}, refresh=False)
                    bar.update(min(self.progress, self.recipe.steps) - bar.n)
                    if checkpoint is not None and time.monotonic() > saved + CHECKPOINT_SECONDS:
                        self.save(checkpoint)
                        saved = time.monotonic()
        finally:
            torch.set_num_threads(before)
        if checkpoint is not None:
            self.save(checkpoint)

    def _scene_numbers(self, threads: Threads) -> range:
        """Slide the pool on, and return the numbers of its scenes. They come in batches, to share the threads."""
        recipe = self.recipe
        first = self.step * recipe.batch // recipe.reuse // 16 * 16
        numbers = range(first, first + min(recipe.pool, recipe.steps * recipe.batch))
        new = [number for number in numbers if number not in self._scenes]
        made = threads.map(lambda n: self.make_scene(recipe.side, np.random.default_rng([recipe.seed, 0, n])), new)
        if new:
            self._scenes = {n: self._scenes[n] for n in numbers if n in self._scenes} | dict(
                zip(new, made, strict=True)
            )
        return numbers

    def _take_step(self, threads: Threads) -> None:
        recipe, numbers = self.recipe, self._scene_numbers(threads)
        self.network.backbone.normalisation.requires_grad_(
            recipe.train_normalisation and self.progress > 0.1 * recipe.steps
        )
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]

        def learn(index: int) -> tuple[dict[str, float], Any]:
            rng = np.random.default_rng([recipe.seed, 1, self.step, index])
            example = make_example(self._scenes[numbers[rng.integers(len(numbers))]], rng, recipe.tree_share)
            if example is None:
                return {}, [None] * len(weights)
            with torch.autocast(weights[0].device.type, torch.bfloat16, enabled=recipe.bfloat16):
                terms = losses(self.network, example, recipe.smoothness, rng)
            gradients = torch.autograd.grad(torch.stack([*terms.values()]).sum(), weights, allow_unused=True)
            return {name: float(term.detach()) for name, term in terms.items()}, gradients

        terms, gradients = zip(*threads.map(learn, range(recipe.batch)), strict=True)
        for weight, parts in zip(weights, zip(*gradients, strict=True), strict=True):
            known = [part for part in parts if part is not None]
            weight.grad = torch.stack(known).sum(0) / recipe.batch if known else None
        if torch.nn.utils.clip_grad_norm_(weights, LARGEST_GRADIENT).isfinite():
            self.optimiser.step(recipe.rate_at(self.progress), threads.map)
        self.step += 1
        for name, value in (item for one in terms for item in one.items()):
            self.running[name] = 0.997 * self.running.get(name, value) + 0.003 * value
