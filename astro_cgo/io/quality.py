"""Which values of a quality plane mean a bad pixel, and which a saturated one."""

import re

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .files import Plane

# Planes that name their bits (HSC, Rubin, Legacy Surveys). Saturated pixels are interpolated there, so they are kept.
BAD_NAMES, SATURATED_NAMES = ("BAD", "NO_DATA", "UNMASKEDNAN"), ("SAT", "SATURATED")
# The bad and the saturated bits of planes that do not. HST's leave out CTE tails, warm pixels and traps.
TELESCOPES = {"JWST": (1, 2), "HST": (~(32 | 64 | 256 | 1024 | 2048), 256 | 2048), "EUCLID": (1, 8)}
NOIRLAB_SATURATED = (3, 4)  # NOIRLab's planes hold codes, not bits, and all but 0 are bad
MOST_BAD = 0.5  # a plane of unknown meaning that would mask more than this is not trusted


def decode(
    plane: Plane, values: NDArray, band: str, bad_bits: int | None, *, whole: bool
) -> tuple[NDArray, NDArray | None, str]:
    """Return the bad pixels, the saturated ones, and the rule that was used, in words.

    Only a ``whole`` plane can show that it has too many bad pixels to be believed.
    """
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values) & (values % 1 == 0), values, -1)
    header, flags = plane.header, values.astype(np.int64)
    named = {match[1]: 1 << bit for key, bit in header.items() if (match := re.fullmatch(r"MP_(\w+)", key.upper()))}
    named |= {
        str(name): 1 << int(match[1]) for key, name in header.items() if (match := re.fullmatch(r"MBIT_(\d+)", key))
    }
    bits = TELESCOPES.get(str(header.get("TELESCOP")).strip().upper()) if plane.name else None
    if named:
        bad = sum(named.get(name, 0) for name in (*BAD_NAMES, f"ALLMASK_{band.upper()}"))
        bits = bad, sum(named.get(name, 0) for name in (*SATURATED_NAMES, f"SATUR_{band.upper()}"))
    saturated = None if bits is None else flags & bits[1] != 0
    if bad_bits is not None or bits is not None:
        bad = bits[0] if bad_bits is None and bits else bad_bits or 0
        return flags & bad != 0, saturated, f"bits {bad & 0xFFFFFFFF:#x}"

    if re.search(r"_o[osp]d_", plane.path.name) or header.get("PRODTYPE") == "dqmask":
        saturated = np.isin(flags, NOIRLAB_SATURATED)
    elif whole and np.count_nonzero(flags) > MOST_BAD * flags.size:
        raise InputError(
            f"{plane} is not zero in {np.count_nonzero(flags) / flags.size:.0%} of its pixels, so not every value "
            "can mean bad: give the bits that do with --bad-bits (-1 for all)"
        )
    return flags != 0, saturated, "not zero"
