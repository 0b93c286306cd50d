"""The limits of size, checked before any work is done."""

import psutil

from ..errors import TooLargeError

MAX_PIXELS = 2**31 - 3  # in one band: the kernels index them with 32 bits
MAX_BANDS = 100
BYTES = 28  # what detection needs for each pixel, beside its input
BYTES_A_BAND = 8  # and for each pixel of each band: its S/N and its sky-subtracted value


def check_size(what: str, bands: int, pixels: int, unread: int = 0) -> None:
    """Refuse a job that cannot be done; ``unread`` is the bytes of input that are not in memory yet."""
    if bands > MAX_BANDS:
        raise TooLargeError(f"{what} has {bands} bands, past the limit of {MAX_BANDS}: add them up into fewer")
    if pixels > MAX_PIXELS:
        raise TooLargeError(f"{what} is too large: {pixels:,} pixels a band, past the limit of {MAX_PIXELS:,}")
    needed = unread + pixels * (BYTES + bands * BYTES_A_BAND)
    if needed > 1e8 and needed > (free := psutil.virtual_memory().available):
        raise TooLargeError(
            f"{what} is too large for memory: it needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free; "
            "cut it into smaller images"
        )
