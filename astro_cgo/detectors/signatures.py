"""Spell out the arguments that a detector hands on to its base class as ``**shared``."""

import inspect
import re
from typing import Any

SHARED = "shared"
PARAMETERS = re.compile(r"^Parameters\n-+\n(.*?)(?=\n\n\S|\Z)", re.DOTALL | re.MULTILINE)


def spell_out_shared(detector: Any, base: Any) -> None:
    """Put the arguments of ``base`` in the place of ``**shared``, in a class's signature and in its docstring.

    Pipelines choose what to pass by the signature, and users read of every argument in one place.
    """
    own = dict(inspect.signature(detector.__init__).parameters)
    if own.pop(SHARED, None) is not None:
        shared = inspect.signature(base.__init__).parameters
        inherited = [parameter for name, parameter in shared.items() if name not in own]
        detector.__init__.__signature__ = inspect.Signature([*own.values(), *inherited])

    text = inspect.cleandoc(detector.__doc__ or "")
    entries = _entries(text)
    if entries.pop(f"**{SHARED}", None) is not None:
        entries = _entries(inspect.cleandoc(base.__doc__ or "")) | entries
        in_order = [entries[name] for name in inspect.signature(detector.__init__).parameters if name in entries]
        section = "\n".join(["Parameters", "----------", *in_order])
        detector.__doc__ = PARAMETERS.sub(lambda _: section, text, count=1) + "\n"


def _entries(docstring: str) -> dict[str, str]:
    """Return each entry of a docstring's parameters, by the first name in it."""
    section = PARAMETERS.search(docstring)
    entries = re.split(r"\n(?=\S)", section[1]) if section else []
    return {re.split(r"[\s,]", entry)[0]: entry for entry in entries}
