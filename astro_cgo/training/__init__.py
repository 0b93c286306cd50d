"""Training of the networks, and their export to ONNX. Only this package imports PyTorch."""

from ..errors import needing

with needing("train", "training"):
    from .recipe import Recipe
    from .run import train

__all__ = ["Recipe", "train"]
