"""What a detector returns: the segmentation, and all that follows from it."""

from .chips import ChipResults
from .single import Result

__all__ = ["ChipResults", "Result"]
