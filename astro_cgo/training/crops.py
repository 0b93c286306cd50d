"""Scenes that are cut from a user's image: with its labels, or with simulated sources put in.

The constants here were chosen by trial on simulated instruments.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..astrometry.grid import on_image
from ..injection.instrument import Instrument
from ..simulate.field import Sky, render_sky
from ..simulate.survey import random_survey
from .examples import ORIENTATIONS, Truth, turn_image

Window = tuple[slice, slice]

TURNED_SHARE = 0.25  # of the crops, that are rotated or flipped; a PSF's own direction is worth learning
GAMMA_SCATTER = 0.1  # of the log of the gamma that a crop is given
GAMMA_KNEE = 8.0  # sigmas: fainter pixels stay linear
MAX_ADDED_NOISE = 0.35  # sigmas: so that the network does not memorise the noise of a few labels
SAMPLED_PLACES = 9973  # about which crops are cut; a prime, so that they do not line up in columns

POPULATION = ("stars", "galaxies", "diffuse", "giants", "knotty", "structure", "clustering", "brightness")
GALAXY_SIZES = (0.25, 0.65)  # FWHMs: the range of a varied population's ``size``
LOG_GAINS = (0.7, 2.5)  # the range of log10 of the electrons in one sigma, for injected sources' shot noise
MAX_REAL_SHARE = 0.3  # an injected source is not wanted on a real one with this share of its light


def augment(cube: NDArray, truth: Truth, rng: np.random.Generator) -> tuple[NDArray, Truth]:
    """Rotate, flip and change the gamma of a crop in units of its noise."""
    gamma = float(rng.lognormal(0, GAMMA_SCATTER))
    turn = int(rng.integers(1, ORIENTATIONS))
    if rng.random() >= TURNED_SHARE:
        turn = 0
    cube = np.sign(cube) * (GAMMA_KNEE / gamma) * ((1 + np.abs(cube) / GAMMA_KNEE) ** gamma - 1)
    cube += rng.uniform(0, MAX_ADDED_NOISE) * rng.standard_normal(cube.shape, np.float32)
    return turn_image(cube, turn), truth.turned(turn, cube.shape[1:])


@dataclass(frozen=True)
class Cropper:
    """Cuts windows about the ``known`` pixels, which may be trained on. ``places`` is a sample of their (y, x)."""

    cube: NDArray
    known: NDArray
    places: NDArray

    @classmethod
    def make(cls, cube: NDArray, known: NDArray) -> "Cropper":
        pixels = np.flatnonzero(known)
        sample = pixels[:: len(pixels) // SAMPLED_PLACES + 1]
        return cls(cube, known, np.column_stack(np.divmod(sample, known.shape[1])))

    def window(self, side: int, rng: np.random.Generator) -> Window:
        """Return a random square of the image, with a known pixel at least an eighth of its side from its edge."""
        place = self.places[rng.integers(len(self.places))]
        offset = rng.integers(side // 8, side - side // 8, 2)
        last_start = np.maximum(np.array(self.known.shape) - side, 0)
        y, x = (place - offset).clip(0, last_start)
        return slice(y, y + side), slice(x, x + side)


@dataclass(frozen=True)
class LabelledScene:
    """Another crop of a labelled image each time."""

    cropper: Cropper
    truth: Truth
    side: int

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, Truth]:
        rows, columns = self.cropper.window(self.side, rng)
        known = self.cropper.known[rows, columns]
        boxes = self.truth.boxes - (columns.start, rows.start, 0, 0, 0)
        truth = replace(self.truth, boxes=boxes, known=known)[on_image(boxes[:, :2], known.shape)]
        return augment(self.cropper.cube[:, rows, columns], truth, rng)


def draw_sky(instrument: Instrument, shape: tuple[int, ...], rng: np.random.Generator, *, varied: bool) -> Sky:
    """Render sources with an instrument's PSF, in its bands' sigmas. They are of a usual sky, unless ``varied``."""
    noise = 1 / instrument.colour  # so that a source of flat colour is as bright in each band as the typical one
    survey = replace(instrument.survey, noise=tuple(noise.tolist()))
    other = random_survey(rng)
    if varied:
        population = {name: getattr(other, name) for name in POPULATION}
        survey = replace(survey, **population, size=rng.uniform(*GALAXY_SIZES))
    sky = render_sky(survey, (shape[0], shape[1]), rng, outlines=True)
    return replace(sky, light=sky.light / noise[:, None, None].astype(np.float32))


def outshining(truth: Truth, light: NDArray, cube: NDArray, empty: NDArray) -> NDArray:
    """Return which injected sources have data, and lie on ``empty`` sky or outshine what is there."""
    real = cube[:, *truth.pixels].sum(0)
    injected = light[:, *truth.pixels].sum(0)
    two_sigmas = 2 * len(cube) ** 0.5  # of the sum of the bands
    return np.isfinite(real) & (empty[truth.pixels] | (np.abs(real) + two_sigmas < MAX_REAL_SHARE * injected))


@dataclass(frozen=True)
class InjectedScene:
    """Simulated light, put on another part of the image each time. Real sources are neither right nor wrong."""

    cropper: Cropper
    usable: NDArray
    light: NDArray
    truth: Truth

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, Truth]:
        window = self.cropper.window(max(self.light.shape[1:]), rng)
        cube = self.cropper.cube[:, *window]
        known = self.cropper.known[window]
        wanted = self.truth.wanted & outshining(self.truth, self.light, cube, known)
        wanted &= self.usable[window][self.truth.pixels]

        gain = 10 ** rng.uniform(*LOG_GAINS)
        shot_noise = np.sqrt(self.light / gain) * rng.standard_normal(cube.shape, np.float32)
        return augment(cube + self.light + shot_noise, replace(self.truth, wanted=wanted, known=known), rng)
