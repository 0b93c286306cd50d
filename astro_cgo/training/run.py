"""A whole training run: from a recipe to a model file."""

import math
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..detectors.networks.model import DEVICES, SHIPPED, SIMULATED, digest, is_tuned, read_model
from ..errors import DeviceError, InputError
from ..io.locking import locked
from ..io.overwriting import check_writable
from ..io.staging import replacing
from .checkpoints import checkpoint_of, read_checkpoint
from .examples import SceneMaker, SimulatedScene
from .export import from_onnx, to_onnx
from .modules import Network
from .recipe import Recipe
from .trainer import Trainer


def start_path(start: str | os.PathLike) -> Path:
    """Return the file of a model to train further."""
    return SHIPPED if start == "shipped" else Path(start)


def check_output(output: Path, overwrite: bool, start: str | os.PathLike | None, inputs: Iterable[Any] = ()) -> None:
    """Raise unless a run may write a model, and its checkpoint."""
    starting_model = [] if start is None else [start_path(start)]
    check_writable(output.parent, [output.name], overwrite, [*starting_model, *inputs])
    read_checkpoint(checkpoint_of(output))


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

    The state is saved each minute beside the output, and the same call resumes from there. To adapt
    a model to your own images, use `fine_tune`.

    Parameters
    ----------
    output : path-like
        The model's file.
    recipe : Recipe, optional
        How to train. The default is ``Recipe()``.
    start : path-like or 'shipped', optional
        A model to train further. The default is random weights.
    device : {'auto', 'cpu', 'cuda'}, optional
        With ``auto``, a GPU is used if PyTorch finds one.
    n_threads : int, optional
        The default is all cores. The model does not depend on it.
    overwrite : bool, optional
        Whether a file that astro_cgo wrote may be replaced. No other file ever is, nor the starting model.
    progress : bool, optional
        Whether to show a progress bar with the losses.
    make_scene : callable, optional
        Takes a side in pixels and a `~numpy.random.Generator`, and returns a scene to train on. The
        default simulates a random instrument and sky.
    data : object, optional
        A description of the scenes for the model's record, in types that JSON holds.
    seconds : float, optional
        The longest that the steps may take. The schedule is shortened to fit, so a run that reaches
        this limit cannot be repeated exactly.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the starting model cannot be read, or the checkpoint is from a run with other settings.
    ~astro_cgo.errors.OutputError
        If the output or its checkpoint may not be replaced, or another run is writing them.
    ~astro_cgo.errors.DeviceError
        If ``device`` is ``cuda``, and there is no GPU.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, sections 5.3 and 5.4. PhD thesis, Université Gustave Eiffel.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> import os, tempfile
    >>> from astro_cgo.training import Recipe, train
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     train(f"{folder}/model.onnx", Recipe(steps=2, side=64), progress=False)
    ...     os.listdir(folder)
    ['model.onnx']
    """
    output = Path(output)
    recipe = recipe or Recipe()
    check_output(output, overwrite, start)
    torch_device = _choose_device(device)
    if start is None:
        network = Network()
        network.init(torch.Generator().manual_seed(recipe.seed))
        start_digest = start_record = None
    else:
        network, start_record = from_onnx(start_path(start))
        start_digest = digest(read_model(start_path(start)))
    network.to(torch_device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    origin = {"start": start_digest, "data": data}
    checkpoint = checkpoint_of(output)
    with locked(output, f"another run is training {output}: wait for it, or choose another output with -o"):
        trainer = Trainer(network, recipe, make_scene, origin, seconds)
        trainer.run(checkpoint, n_threads, progress=progress)

        tuned = data != SIMULATED or is_tuned(start_record or {})
        history = {"steps": trainer.step, "earlier": start_record, "tuned": tuned}
        content = to_onnx(network, {"recipe": asdict(recipe)} | origin | history)
        check_output(output, overwrite, start)  # hours may have passed; if it fails, the checkpoint keeps the work
        with replacing(output) as scratch:
            scratch.write_bytes(content)
        checkpoint.unlink()


def _choose_device(device: str) -> str:
    if device not in DEVICES:
        raise InputError(f"device={device!r} is unknown: choose from {', '.join(DEVICES)}")
    if device != "cpu" and torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        raise DeviceError("device='cuda' cannot be used: PyTorch finds no GPU; use device='auto' or 'cpu'")
    return "cpu"
