"""Every public object has a full numpydoc docstring."""

import enum
import functools
import importlib
import inspect

import pytest

from astro_cgo.errors import MissingExtraError

validate = pytest.importorskip("numpydoc.validate").validate

MODULES = ("", ".errors", ".evaluate", ".hierarchy", ".injection", ".labels", ".simulate", ".survey", ".training")
# An extended summary and "See Also" are optional, and the summary starts on the line of the quotes.
WAIVED = {"ES01", "SA01", "GL01"}
NEEDS_NO_EXAMPLE = {"EX01"}
READS_AS_AN_ATTRIBUTE = {"EX01", "RT01"}


def members(kind):
    """Yield the public methods and properties that a class defines itself, each with the checks that it is spared."""
    for name, member in vars(kind).items():
        is_private = (name.startswith("_") and name != "__call__") or ":meta private:" in (member.__doc__ or "")
        overrides = any(name in vars(base) for base in kind.__mro__[1:])  # and so has the docstring of its base
        if is_private or overrides:
            continue
        if isinstance(member, property | functools.cached_property):
            yield name, READS_AS_AN_ATTRIBUTE
        elif inspect.isroutine(member):
            yield name, NEEDS_NO_EXAMPLE


def public_objects(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if isinstance(value, enum.EnumType):
            yield path, {"PR01"}  # its signature is that of the enum module
        elif inspect.isclass(value):
            yield path, NEEDS_NO_EXAMPLE if issubclass(value, Exception) else set()
            yield from ((f"{path}.{member}", spared) for member, spared in members(value))
        elif callable(value):
            yield path, set()


@pytest.mark.parametrize("name", MODULES)
def test_public_objects_are_documented(name):
    try:
        module = importlib.import_module(f"astro_cgo{name}")
    except MissingExtraError as error:
        pytest.skip(str(error))
    objects = dict(public_objects(module))
    faults = [
        f"{path}: {code} {message}"
        for path, spared in objects.items()
        for code, message in validate(path)["errors"]
        if code not in WAIVED | spared
    ]
    assert objects
    assert not faults, "\n".join(faults)
