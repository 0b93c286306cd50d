"""A trained model, run by ONNX Runtime.

A model is one ONNX file. Its graph is an ``If``: one branch is the backbone, and the other the heads.
"""

import ctypes
import hashlib
import json
import os
import weakref
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import DeviceError, InputError
from ...segmentation.soft_masks import MASK
from .layout import BOX_COLUMNS, CONDITIONS, FEATURES, FORMAT, HEAD_NUMBERS, HEAD_VALUES, POINTS, STRIDES, anchor_count
from .runtime import import_runtime

SHIPPED = Path(__file__).parent / "models" / "default.onnx"
DEVICES = ("auto", "cpu", "cuda")
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
# TF32 would make the GPU's sources differ from the CPU's.
CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
FATAL_ONLY = 4  # ONNX Runtime's log severity: its errors reach us as exceptions

METADATA = "astro_cgo"  # the key of the model's record
OUTPUTS = ("first", "second")  # features and centre map from the backbone; values and masks from the heads
SIMULATED = "simulated"  # what a record gives as the data of a model that has seen no user's image
MAX_FILE_BYTES = 2**28  # a hundred times the shipped model

# Outputs are logits, logs and offsets in half-light radii, so a working model's are far below this.
# Below it, every box decodes to pixel positions that the kernels' integers can hold.
MAX_OUTPUT = 1e6


def read_model(path: str | os.PathLike) -> bytes:
    """Return the content of a model file."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error


def digest(content: bytes) -> str:
    """Return the short hash by which results and later models name a model."""
    return hashlib.sha256(content).hexdigest()[:16]


def parse_record(text: str | None, origin: str) -> dict[str, Any]:
    """Return what a model records of itself, if this release can run it. ``origin`` names it in errors."""
    try:
        record = json.loads(text or "")
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{origin} is an ONNX file, but not a model of astro_cgo: make one with astro-cgo train"
        ) from error
    if newer:
        raise InputError(f"{origin} is in model format {record['format']}, from a newer astro_cgo: upgrade")
    return record


def is_tuned(record: dict[str, Any]) -> bool:
    """Return whether a model has been trained on users' images."""
    return bool(record.get("tuned"))


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


class Model:
    """The backbone and the heads on one device. ``provider`` is the execution provider that really runs them."""

    def __init__(self, content: bytes, origin: str, device: str, n_threads: int) -> None:
        self._runtime = import_runtime()
        self._content = content
        self._origin = origin
        self._n_threads = n_threads
        self.digest = digest(content)
        _live_models.add(self)

        self._start_session(CPU)
        failure = None if device == "cpu" else self._try_cuda()
        if failure and device == "cuda":
            raise DeviceError(f"device='cuda' cannot be used: {failure}; use device='auto' or 'cpu'")

    def _start_session(self, provider: str) -> None:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = self._n_threads
        options.log_severity_level = FATAL_ONLY
        options.add_session_config_entry("session.force_spinning_stop", "1")  # so that idle threads free their cores
        providers = [(CUDA, CUDA_OPTIONS), CPU] if provider == CUDA else [CPU]
        try:
            session = self._runtime.InferenceSession(self._content, options, providers, enable_fallback=False)
        except Exception as error:  # the runtime's errors share no other base
            if provider == CUDA:
                raise
            raise InputError(f"{self._origin} is not an ONNX model, or it is damaged") from error
        self.record = parse_record(session.get_modelmeta().custom_metadata_map.get(METADATA), self._origin)
        self.provider = session.get_providers()[0]
        self._session = session

    def _try_cuda(self) -> str | None:
        """Move to the GPU if a trial run works there; else stay, and return why."""
        if CUDA not in self._runtime.get_available_providers():
            return 'this ONNX Runtime has no CUDA provider (uninstall it, and install the extra "gpu")'
        try:
            self._runtime.preload_dlls()
            self._start_session(CUDA)
            if self.provider == CUDA:
                side = int(STRIDES[-1])
                self.backbone(example_feed(side, side, 0))
                return None
            failure = "ONNX Runtime found no GPU, or not the CUDA and cuDNN libraries"
        except Exception as error:
            failure = _one_line(error)
        self._start_session(CPU)
        return failure

    def backbone(self, feed: dict[str, NDArray]) -> tuple[Any, NDArray]:
        """Return the features, which stay on the device, and the centre map."""
        features, centres = self._run(feed, is_backbone=True)
        cells = anchor_count(feed["planes"].shape[2:])
        return features, self._checked(centres, (1 + BOX_COLUMNS, cells), "a centre map")

    def heads(self, features: Any, feed: dict[str, NDArray]) -> tuple[NDArray, NDArray]:
        """Return each box's values and its mask."""
        values, masks = self._run(feed | {"features": features}, is_backbone=False)
        boxes = len(feed["numbers"])
        return self._checked(values, (boxes, HEAD_VALUES), "scores"), self._checked(masks, (boxes, MASK**2), "masks")

    def _run(self, feed: dict[str, Any], *, is_backbone: bool) -> list[Any]:
        # The graph asks for the inputs of both branches, so those of the idle one are empty.
        feed = example_feed(0, 0, 0) | feed | {"is_backbone": np.array(is_backbone)}
        try:
            binding = self._session.io_binding()
            for name, value in feed.items():
                if isinstance(value, np.ndarray):
                    binding.bind_cpu_input(name, np.require(value, requirements="C"))
                else:
                    binding.bind_ortvalue_input(name, value)
            binding.bind_output(OUTPUTS[0], "cuda" if is_backbone and self.provider == CUDA else "cpu")
            binding.bind_output(OUTPUTS[1], "cpu")
            self._session.run_with_iobinding(binding)
        except Exception as error:  # the runtime's errors share no other base
            kind = DeviceError if self.provider == CUDA else InputError
            raise kind(f"{self._origin} cannot be run: {_one_line(error)}") from error
        return binding.get_outputs()

    def _checked(self, output: Any, shape: tuple[int, int], what: str) -> NDArray:
        """Return an output as an array, if it is safe to index and to size things by. The model may be anyone's."""
        if output.data_type() != "tensor(float)" or tuple(output.shape()) != shape:
            raise InputError(
                f"{self._origin} gives {what} of another type or shape than float32 {shape}: "
                "make a model with astro-cgo train"
            )
        array = output.numpy().copy()
        if not -MAX_OUTPUT < array.min(initial=0) <= array.max(initial=0) < MAX_OUTPUT:  # false for NaN too
            raise InputError(
                f"{self._origin} gives {what} with NaN or huge values: it is damaged, or its training diverged"
            )
        return array


def example_feed(height: int, width: int, boxes: int) -> dict[str, NDArray]:
    """Return inputs of zeros, for both branches."""
    shapes = {
        "planes": (1, 2, height, width),
        "colours": (1, 2, height // 2, width // 2),
        "conditions": (1, CONDITIONS),
        "features": (boxes, FEATURES),
        "rows": (4, boxes, POINTS),
        "weights": (4, boxes, POINTS),
        "numbers": (boxes, HEAD_NUMBERS),
    }
    return {name: np.zeros(shape, np.int32 if name == "rows" else np.float32) for name, shape in shapes.items()}


@lru_cache(maxsize=4)
def open_model(content: bytes, origin: str, device: str, n_threads: int) -> Model:
    """Return a model, shared with other detectors that have the same one."""
    return Model(content, origin, device, n_threads)


_live_models: weakref.WeakSet[Model] = weakref.WeakSet()


def _abandon_inherited_models() -> None:
    """Make a forked child open its own models, and never destroy its parent's.

    A session's threads do not exist in the child, and its destructor would wait for them for ever. Any
    Python reference is dropped at exit, so each model gets one more that nothing owns.
    """
    for model in _live_models:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(model))
    open_model.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited_models)
