"""Find and segment the sources in single- and multi-band astronomical images, with no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .catalog.flags import Flag
    from .detectors.base import Detector
    from .detectors.cgo.detector import CGODetector
    from .detectors.networks.detector import HybridDetector, NetworkDetector, RCNNDetector
    from .image.band import Band, Chips, Observation
    from .io.reader import read
    from .priors.deblending import deblend_with_prior
    from .result import ChipResults, Result

__version__ = "0.3.0"
__all__ = [
    "Band",
    "CGODetector",
    "ChipResults",
    "Chips",
    "Detector",
    "Flag",
    "HybridDetector",
    "NetworkDetector",
    "Observation",
    "RCNNDetector",
    "Result",
    "deblend_with_prior",
    "read",
]

# Everything is imported on first use, so that the command line starts at once.
_HOMES = {
    "Band": "image.band",
    "CGODetector": "detectors.cgo.detector",
    "Chips": "image.band",
    "ChipResults": "result",
    "Detector": "detectors.base",
    "Flag": "catalog.flags",
    "HybridDetector": "detectors.networks.detector",
    "NetworkDetector": "detectors.networks.detector",
    "RCNNDetector": "detectors.networks.detector",
    "Observation": "image.band",
    "Result": "result",
    "deblend_with_prior": "priors.deblending",
    "read": "io.reader",
}
_MODULES = ("errors", "evaluate", "hierarchy", "injection", "labels", "simulate", "survey", "training")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
