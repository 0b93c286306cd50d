"""The limits of size, checked before any work is done."""

import psutil

from ..errors import TooLargeError

MAX_PIXELS = 2**31 - 3  # in one band: the kernels index them with 32 bits
MAX_BANDS = 100
BYTES_PER_PIXEL = 28  # what detection needs beside its input, whatever the number of bands
BYTES_PER_BAND_PIXEL = 8  # and for each band: a float32 S/N and sky-subtracted value
ALWAYS_FITS = 1e8  # in bytes: below this the system is not asked what is free, which would slow small images


def check_size(what: str, bands: int, pixels: int, unread: int = 0) -> None:
    """Refuse a job that cannot be done; ``unread`` is the bytes of input that are not in memory yet."""
    if bands > MAX_BANDS:
        raise TooLargeError(f"{what} has {bands} bands, past the limit of {MAX_BANDS}: add them up into fewer")
    if pixels > MAX_PIXELS:
        raise TooLargeError(f"{what} is too large: {pixels:,} pixels a band, past the limit of {MAX_PIXELS:,}")
    needed = unread + pixels * (BYTES_PER_PIXEL + bands * BYTES_PER_BAND_PIXEL)
    if needed > ALWAYS_FITS and needed > (free := psutil.virtual_memory().available):
        raise TooLargeError(
            f"{what} is too large for memory: it needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free; "
            "cut it into smaller images"
        )
