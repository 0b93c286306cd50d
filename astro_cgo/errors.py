"""The exceptions that astro_cgo raises."""

from collections.abc import Iterator
from contextlib import contextmanager

__all__ = [
    "AstroCGOError",
    "DeviceError",
    "InputError",
    "InputTypeError",
    "MissingExtraError",
    "OutputError",
    "TooLargeError",
    "WorkerError",
]


class AstroCGOError(Exception):
    """Base class of every error that astro_cgo raises on purpose."""


class InputError(AstroCGOError, ValueError):
    """An argument or a file has a value that cannot be used."""


class InputTypeError(AstroCGOError, TypeError):
    """An argument is of a kind that cannot be used."""


class TooLargeError(AstroCGOError, MemoryError):
    """An image is past the stated limit of size."""


class OutputError(AstroCGOError, OSError):
    """An output cannot be written."""


class MissingExtraError(AstroCGOError, ImportError):
    """An optional dependency is not installed."""


class DeviceError(AstroCGOError, RuntimeError):
    """The device that was asked for cannot be used."""


class WorkerError(AstroCGOError, RuntimeError):
    """A task cannot be finished on any worker."""


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f'{what} needs {error.name}: install astro_cgo with the extra "{extra}", as in pip install ".[{extra}]"'
        ) from error
