"""The saved state of a training run, which lies beside the model that it will become."""

import os
import zipfile
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError, OutputError
from ..io.staging import replacing

FORMAT = 1
KEYS = {"format", "recipe", "origin", "step", "network", "optimiser"}


def checkpoint_of(model: Path) -> Path:
    """Return the path of the checkpoint of a run that writes a model."""
    return model.with_name(f"{model.name}.checkpoint")


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Write a run's state, whole or not at all."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save({"format": FORMAT} | state, file)


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    """Return the state in a checkpoint, or None if there is no such file.

    A run replaces its checkpoint and deletes it at the end, so any other file of that name is refused here.
    """
    if not os.path.lexists(path):
        return None
    not_ours = OutputError(f"{path} is not a checkpoint that astro_cgo can read, and training needs that name: move it")
    if not zipfile.is_zipfile(path):
        raise not_ours
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)  # tensors and plain values, and no code
    except Exception as error:  # the loader's errors share no other base
        raise not_ours from error
    if not isinstance(state, dict) or not isinstance(state.get("format"), int):
        raise not_ours
    if state["format"] > FORMAT:
        raise InputError(f"{path} is in checkpoint format {state['format']}, from a newer astro_cgo: upgrade")
    if not state.keys() >= KEYS:
        raise not_ours
    return state
