"""Checks of the numbers that users give."""

import math
import numbers
from typing import Any

from .errors import InputError


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any) -> int:
    """Return a positive whole number, which may come as a float."""
    if not _is_number(value) or not 1 <= value < math.inf or value % 1:
        raise InputError(f"{name} must be a positive integer, not {value!r}")
    return int(value)


def number_within(name: str, value: Any, low: float, high: float) -> float:
    """Return a number that lies between two limits, or at one."""
    if not _is_number(value) or not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def check_connectivity(connectivity: Any) -> int:
    """Return 4 or 8. The message keeps the words of photutils'."""
    if connectivity not in (4, 8):
        raise InputError(f"Invalid connectivity={connectivity}: it must be 4 or 8")
    return int(connectivity)
