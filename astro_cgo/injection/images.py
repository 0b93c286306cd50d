"""The user's image, for work that needs just one."""

from typing import Any

from ..errors import InputError
from ..image.band import Chips, Observation
from ..registration import observe


def one_image(image: Any, name: str = "image") -> Observation:
    """Return anything that a detector takes as an observation, unless it is a camera's several chips."""
    if isinstance(image, Chips):
        raise InputError(
            f"{name} holds {len(image)} chips, and this needs one image: "
            f"give one of them, as in {name}.read_chip({image.names[0]!r})"
        )
    return observe(image)
