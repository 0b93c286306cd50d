"""Training of the networks, and their export to ONNX. Only this package imports PyTorch."""

from ..detectors.networks.runtime import disable_telemetry
from ..errors import needing

disable_telemetry()  # PyTorch's exporter may start ONNX Runtime

with needing("train", "training"):
    from .datasets import Injected, Labelled, Referenced
    from .recipe import Recipe
    from .run import train
    from .tuning import fine_tune

__all__ = ["Injected", "Labelled", "Recipe", "Referenced", "fine_tune", "train"]
