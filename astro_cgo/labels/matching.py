"""Whether some labels are those of a given image."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from ..astrometry.grid import Grid, aligned
from ..errors import InputError
from ..image.band import Observation
from .model import Labels

# Label files hold the digests, so these two are part of their format.
DIGEST_ROWS = 32  # about this many rows of a band are hashed
DIGEST_LENGTH = 12  # hexadecimal digits


def digests(observation: Observation) -> tuple[str, ...]:
    """Return a digest of each band."""
    return tuple(_digest(band.data) for band in observation.bands)


def _digest(image: NDArray) -> str:
    """Hash which pixels are brighter than their left neighbours, since that outlasts a change of unit or of sky."""
    rows = image[:: len(image) // DIGEST_ROWS + 1]
    rising = rows[:, 1:] > rows[:, :-1]
    return hashlib.sha256(np.packbits(rising).tobytes()).hexdigest()[:DIGEST_LENGTH]


def check_grid(one: Grid, other: Grid, name: str, other_name: str) -> None:
    """Raise unless two things have the same pixels, as far as their shapes and WCSs tell."""
    if one.shape != other.shape:
        raise InputError(f"{name} is for {_size(one)} pixels, but {other_name} has {_size(other)}")
    if one.wcs is not None and other.wcs is not None and not aligned(one, other, within=1.0):
        raise InputError(f"{name} is for another part of the sky than {other_name}")


def _size(grid: Grid) -> str:
    return f"{grid.shape[1]} x {grid.shape[0]}"


def check_image(labels: Labels, observation: Observation, name: str) -> None:
    """Raise unless the labels were made on one of the bands, or on their grid."""
    if labels.shape == observation.shape and set(labels.digests) & set(digests(observation)):
        return
    check_grid(Grid(labels.shape, labels.wcs), Grid(observation.shape, observation.wcs), name, "the image")
    if labels.digests and (labels.wcs is None or observation.wcs is None):
        raise InputError(f"{name} was made on another image: none of its bands is among these")
