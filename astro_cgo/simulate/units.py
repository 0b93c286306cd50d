"""A simulation has no WCS, so all its sizes are plain numbers of pixels."""

from typing import Any

import astropy.units as u

from ..errors import InputError


def check_unitless(name: str, value: Any) -> None:
    """Raise if a value, or any in a sequence, has a unit. An angle must never be taken for pixels."""
    values = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(one, u.Quantity) for one in values):
        raise InputError(f"{name}={value} has a unit, but a simulation has no WCS: give plain numbers, sizes in pixels")
