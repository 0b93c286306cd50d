"""A trained model, run by ONNX Runtime.

A model is one ONNX file. Its graph is an ``If``: one branch is the backbone, and the other the heads.
"""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import DeviceError, InputError, needing
from .layout import ATTRIBUTES, CONDITIONS, FEATURES, FORMAT, POINTS

SHIPPED = Path(__file__).parent / "models" / "default.onnx"
DEVICES = ("auto", "cpu", "cuda")
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
METADATA = "astro_cgo"  # the key of the model's record
OUTPUTS = ("first", "second")
SIMULATED = "simulated"  # the data of a model that has seen no user's image
LARGEST = 1 << 28  # bytes


def runtime() -> Any:
    with needing("cpu", "a network detector"):
        import onnxruntime
    return onnxruntime


def read_model(path: str | os.PathLike) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(LARGEST)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    return content


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def parse_record(text: str | None, origin: str) -> dict[str, Any]:
    """Return what a model records of itself, if this release can run it."""
    try:
        record = json.loads(text or "")
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{origin} is an ONNX file, but not a model of astro_cgo: make one with astro-cgo train"
        ) from error
    if newer:
        raise InputError(f"{origin} is in model format {record['format']}, from a newer astro_cgo: upgrade")
    return record


def is_tuned(record: dict[str, Any]) -> bool:
    """Return whether a model has been trained on users' images."""
    return bool(record.get("tuned"))


class Model:
    """The backbone and the heads on one device. ``provider`` is the execution provider that really runs them."""

    def __init__(self, content: bytes, origin: str, device: str, n_threads: int) -> None:
        self._runtime = runtime()
        self.digest = digest(content)
        self._content, self._origin, self._n_threads = content, origin, n_threads
        self._open(CPU)
        failure = None if device == "cpu" else self._try_cuda()
        if failure and device == "cuda":
            raise DeviceError(f"device='cuda' cannot be used: {failure}; use device='auto' or 'cpu'")

    def _open(self, provider: str) -> None:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self._n_threads, 4
        options.add_session_config_entry("session.force_spinning_stop", "1")  # so that idle threads free their cores
        # TF32 would make the GPU's sources differ from the CPU's.
        cuda = [(CUDA, {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"})] * (provider == CUDA)
        try:
            session = self._runtime.InferenceSession(self._content, options, [*cuda, CPU], enable_fallback=False)
        except Exception as error:  # the runtime's errors share no other base
            if provider == CUDA:
                raise
            raise InputError(f"{self._origin} is not an ONNX model, or it is damaged") from error
        self.record = parse_record(session.get_modelmeta().custom_metadata_map.get(METADATA), self._origin)
        self._session, self.provider = session, session.get_providers()[0]

    def _try_cuda(self) -> str | None:
        """Move to the GPU if a trial run works there; else stay, and return why."""
        if CUDA not in self._runtime.get_available_providers():
            return 'this ONNX Runtime has no CUDA provider (uninstall it, and install the extra "gpu")'
        try:
            self._runtime.preload_dlls()
            self._open(CUDA)
            if self.provider == CUDA:
                self.backbone(example_feed(32, 32, 0))
                return None
            failure = "ONNX Runtime found no GPU, or not the CUDA and cuDNN libraries"
        except Exception as error:
            failure = " ".join(str(error).split())[:200]
        self._open(CPU)
        return failure

    def _run(self, feed: dict[str, Any], backbone: bool) -> list[Any]:
        binding = self._session.io_binding()
        for name, value in (example_feed(0, 0, 0) | feed | {"is_backbone": np.array(backbone)}).items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, np.require(value, requirements="C"))
            else:
                binding.bind_ortvalue_input(name, value)
        binding.bind_output(OUTPUTS[0], "cuda" if backbone and self.provider == CUDA else "cpu")
        binding.bind_output(OUTPUTS[1], "cpu")
        self._session.run_with_iobinding(binding)
        return binding.get_outputs()

    def backbone(self, feed: dict[str, NDArray]) -> tuple[Any, NDArray]:
        """Return the features, which stay on the device, and the centre map."""
        features, centres = self._run(feed, True)
        return features, centres.numpy().copy()

    def heads(self, features: Any, feed: dict[str, NDArray]) -> tuple[NDArray, NDArray]:
        """Return each box's values and its mask."""
        values, masks = self._run(feed | {"features": features}, False)
        return values.numpy().copy(), masks.numpy().copy()


def example_feed(height: int, width: int, boxes: int) -> dict[str, NDArray]:
    """Return inputs of zeros, for both branches."""
    shapes = {
        "planes": (1, 2, height, width),
        "colours": (1, 2, height // 2, width // 2),
        "conditions": (1, CONDITIONS),
        "features": (boxes, FEATURES),
        "rows": (4, boxes, POINTS),
        "weights": (4, boxes, POINTS),
        "numbers": (boxes, 3 + CONDITIONS + ATTRIBUTES),
    }
    return {name: np.zeros(shape, np.int32 if name == "rows" else np.float32) for name, shape in shapes.items()}


@lru_cache(maxsize=4)
def open_model(content: bytes, origin: str, device: str, n_threads: int) -> Model:
    """Return a model, shared with other detectors that have the same one."""
    return Model(content, origin, device, n_threads)
