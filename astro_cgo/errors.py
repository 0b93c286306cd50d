"""The exceptions that astro_cgo raises."""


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
