"""ONNX Runtime, imported with its telemetry off."""

import os
import sys
from typing import Any

from ...errors import needing

TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"  # see Privacy.md of ONNX Runtime


def disable_telemetry() -> None:
    """Switch ONNX Runtime's telemetry off, here and in child processes, unless the user has set its variable.

    The runtime reads the variable once, as it starts. If the user's program has started it already,
    its own switch stops the events that our sessions would add.
    """
    if TELEMETRY_VARIABLE in os.environ:
        return
    os.environ[TELEMETRY_VARIABLE] = "1"
    if (started := sys.modules.get("onnxruntime")) is not None:
        started.disable_telemetry_events()


def import_runtime() -> Any:
    """Return the module ``onnxruntime``. Nothing else in the package may import it."""
    disable_telemetry()
    with needing("cpu", "a network detector"):
        import onnxruntime
    return onnxruntime
