"""Whether some labels are those of a given image."""

import hashlib

import numpy as np

from ..astrometry.grid import Grid, aligned
from ..errors import InputError
from ..image.band import Observation
from .model import Labels


def digests(observation: Observation) -> tuple[str, ...]:
    """Return a digest of each band. It is of the order of neighbouring pixels, so it outlasts a change of unit."""
    samples = (band.data[:: len(band.data) // 32 + 1] for band in observation.bands)
    return tuple(hashlib.sha256(np.packbits(rows[:, 1:] > rows[:, :-1]).tobytes()).hexdigest()[:12] for rows in samples)


def check_grid(one: Grid, other: Grid, what: str, than: str) -> None:
    """Raise unless two things have the same pixels, as far as their shapes and WCSs tell."""
    if one.shape != other.shape:
        sizes = (f"{grid.shape[1]} x {grid.shape[0]}" for grid in (one, other))
        raise InputError(f"{what} is for {next(sizes)} pixels, but {than} has {next(sizes)}")
    if one.wcs is not None and other.wcs is not None and not aligned(one, other, within=1.0):
        raise InputError(f"{what} is for another part of the sky than {than}")


def check_image(labels: Labels, observation: Observation, what: str) -> None:
    """Raise unless the labels were made on one of the bands, or on their grid."""
    if labels.shape == observation.shape and set(labels.digests) & set(digests(observation)):
        return
    check_grid(Grid(labels.shape, labels.wcs), Grid(observation.shape, observation.wcs), what, "the image")
    if labels.digests and (labels.wcs is None or observation.wcs is None):
        raise InputError(f"{what} was made on another image: none of its bands is among these")
