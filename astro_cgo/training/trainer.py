"""The training loop. Each step's examples follow from the seed and its number, so a resumed run is the same run."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from .._threads import Threads
from ..errors import InputError
from .checkpoints import read_checkpoint, write_checkpoint
from .examples import Scene, SceneMaker, SimulatedScene, make_example
from .losses import losses
from .modules import Network
from .optimiser import Optimiser
from .recipe import Recipe

CHECKPOINT_SECONDS = 60
MAX_GRADIENT_NORM = 10.0  # chosen by trial
FIXED_NORMALISATION_SHARE = 0.1  # of the steps, at the start, in which the clip and gamma are held
SCENES_AT_ONCE = 16  # new scenes are made in batches, to share the threads
LOSS_SMOOTHING = 0.003  # the weight of the latest example in the losses that the progress bar shows

# Independent streams of random numbers, under the recipe's seed.
SCENE_STREAM = 0
EXAMPLE_STREAM = 1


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
        self.network = network
        self.recipe = recipe
        self.make_scene = make_scene
        self.optimiser = Optimiser(network, torch.bfloat16 if recipe.bfloat16 else torch.float32)
        self.identity = {"recipe": asdict(recipe), "origin": origin}
        self.seconds_allowed = seconds
        self.seconds_spent = 0.0
        self.step = 0
        self.mean_losses: dict[str, float] = {}
        self._scenes: dict[int, Scene] = {}

    @property
    def progress(self) -> float:
        """How far the schedule has got, in steps."""
        return max(self.step, self.recipe.steps * self.seconds_spent / self.seconds_allowed)

    def save(self, path: Path) -> None:
        state = {
            "step": self.step,
            "spent": self.seconds_spent,
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }
        write_checkpoint(self.identity | state, path)

    def resume(self, path: Path) -> None:
        """Go on from a checkpoint, if it exists."""
        state = read_checkpoint(path)
        if state is None:
            return
        try:
            same_run = all(state[key] == value for key, value in self.identity.items())
            if same_run:
                self.network.load_state_dict(state["network"])
                self.optimiser.load_state_dict(state["optimiser"])
                self.step = int(state["step"])
                self.seconds_spent = float(state.get("spent", 0.0))
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: remove it to start again") from error
        if not same_run:
            raise InputError(f"{path} is from a run with other settings or data: repeat them, or remove it")

    def run(
        self,
        checkpoint: Path | None = None,
        n_threads: int | None = None,
        *,
        progress: bool = True,
        until: int | None = None,
    ) -> None:
        """Train to the recipe's last step, or ``until`` an earlier one, going on from the checkpoint if it exists."""
        if checkpoint is not None:
            self.resume(checkpoint)
        bar = tqdm(
            initial=self.progress,
            total=self.recipe.steps,
            disable=not progress,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=2,
        )
        last_save = time.monotonic()
        torch_threads = torch.get_num_threads()
        torch.set_num_threads(1)  # each example has a thread of its own
        try:
            with Threads(n_threads) as threads, bar:
                while self.progress < (until or self.recipe.steps):
                    start = time.monotonic()
                    self._take_step(threads)
                    self.seconds_spent += time.monotonic() - start
                    bar.set_postfix({name: f"{value:.3f}" for name, value in self.mean_losses.items()}, refresh=False)
                    bar.update(min(self.progress, self.recipe.steps) - bar.n)
                    if checkpoint is not None and time.monotonic() > last_save + CHECKPOINT_SECONDS:
                        self.save(checkpoint)
                        last_save = time.monotonic()
        finally:
            torch.set_num_threads(torch_threads)
        if checkpoint is not None:
            self.save(checkpoint)

    def _advance_pool(self, threads: Threads) -> list[Scene]:
        """Replace the scenes that have been used enough, and return those that this step draws from."""
        recipe = self.recipe
        used_up = self.step * recipe.batch // recipe.reuse
        first = used_up // SCENES_AT_ONCE * SCENES_AT_ONCE
        numbers = range(first, first + min(recipe.pool, recipe.steps * recipe.batch))

        def make(number: int) -> Scene:
            return self.make_scene(recipe.side, np.random.default_rng([recipe.seed, SCENE_STREAM, number]))

        missing = [number for number in numbers if number not in self._scenes]
        self._scenes.update(zip(missing, threads.map(make, missing), strict=True))
        self._scenes = {number: self._scenes[number] for number in numbers}
        return list(self._scenes.values())

    def _take_step(self, threads: Threads) -> None:
        recipe = self.recipe
        scenes = self._advance_pool(threads)
        settled = self.progress > FIXED_NORMALISATION_SHARE * recipe.steps
        self.network.backbone.normalisation.requires_grad_(recipe.train_normalisation and settled)
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]

        results = threads.map(lambda index: self._differentiate(index, scenes, weights), range(recipe.batch))
        for position, weight in enumerate(weights):
            parts = [part for _, gradients in results if (part := gradients[position]) is not None]
            weight.grad = torch.stack(parts).sum(0) / recipe.batch if parts else None
        if torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM).isfinite():
            self.optimiser.step(recipe.rate_at(self.progress), threads.map)
        self.step += 1

        for terms, _ in results:
            for name, value in terms.items():
                mean = self.mean_losses.get(name, value)
                self.mean_losses[name] = mean + LOSS_SMOOTHING * (value - mean)

    def _differentiate(
        self, index: int, scenes: list[Scene], weights: Sequence[Tensor]
    ) -> tuple[dict[str, float], Sequence["Tensor | None"]]:
        """Return the losses of one of this step's examples, and the gradient of their sum for each weight."""
        recipe = self.recipe
        rng = np.random.default_rng([recipe.seed, EXAMPLE_STREAM, self.step, index])
        example = make_example(scenes[rng.integers(len(scenes))], rng, recipe.tree_share)
        if example is None:
            return {}, [None] * len(weights)
        with torch.autocast(weights[0].device.type, torch.bfloat16, enabled=recipe.bfloat16):
            terms = losses(self.network, example, recipe.smoothness, rng)
        total = torch.stack([*terms.values()]).sum()
        gradients = torch.autograd.grad(total, weights, allow_unused=True)
        return {name: float(term.detach()) for name, term in terms.items()}, gradients
