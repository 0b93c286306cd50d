"""A whole training run: from a recipe to a model file."""

import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..detectors.networks.model import SHIPPED, SIMULATED, digest, is_tuned, read_model
from ..errors import DeviceError
from ..io.overwriting import check_writable
from ..io.staging import staged
from .examples import SimulatedScene
from .export import from_onnx, to_onnx
from .modules import Network
from .recipe import Recipe
from .trainer import SceneMaker, Trainer


def start_path(start: str | os.PathLike) -> Path:
    return SHIPPED if start == "shipped" else Path(start)


def train(
    output: str | os.PathLike,
    recipe: Recipe | None = None,
    *,
    start: str | os.PathLike | None = None,
    device: str = "auto",
    n_threads: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    make_scene: SceneMaker = SimulatedScene.make,
    data: Any = SIMULATED,
    seconds: float = math.inf,
) -> None:
    """Train a model for both network detectors, and write it as ONNX.

    The state is saved each minute beside the output, and the same call resumes from there.

    Parameters
    ----------
    output : path-like
    recipe : `Recipe`, optional
    start : path-like or 'shipped', optional
        A model to train further. The default is random weights.
    device : {'auto', 'cpu', 'cuda'}
    n_threads : int, optional
    overwrite, progress : bool
    make_scene, data
        What gives the scenes, and a description of them for the model's record.
    seconds : float
        The longest that the steps may take. The schedule is shortened to fit, so a run that reaches
        this limit cannot be repeated exactly.
    """
    output, recipe = Path(output), recipe or Recipe()
    check_writable(output.parent, [output.name], overwrite)
    if device == "cuda" and not torch.cuda.is_available():
        raise DeviceError("device='cuda' cannot be used: PyTorch finds no GPU; use device='auto' or 'cpu'")
    origin = {"start": None if start is None else digest(read_model(start_path(start))), "data": data}
    if start is None:
        network, earlier = Network(), None
        network.init(torch.Generator().manual_seed(recipe.seed))
    else:
        network, earlier = from_onnx(start_path(start))
    place = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
    network.to(place, memory_format=torch.channels_last)  # type: ignore[call-overload]

    checkpoint = output.with_name(f"{output.name}.checkpoint")
    trainer = Trainer(network, recipe, make_scene, origin, seconds)
    trainer.run(checkpoint, n_threads, progress=progress)
    history = {"steps": trainer.step, "earlier": earlier, "tuned": data != SIMULATED or is_tuned(earlier or {})}
    content = to_onnx(network, {"recipe": asdict(recipe)} | origin | history)
    with staged(output.parent) as scratch:
        (scratch / output.name).write_bytes(content)
    checkpoint.unlink()
