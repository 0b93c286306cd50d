"""Scenes that are cut from a user's image: with its labels, or with simulated sources put in."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..astrometry.grid import on_image
from ..injection.instrument import Instrument
from ..simulate.field import Sky, render_sky
from ..simulate.survey import random_survey
from .examples import Truth, turn_image

Window = tuple[slice, slice]

TURNED = 0.25  # the share of the crops that are rotated or flipped; a PSF's own direction is worth learning
GAMMA, KNEE = 0.1, 8.0  # the scatter of the log of gamma, which acts above this many sigmas
MORE_NOISE = 0.35  # the most that is added, in sigmas, so that the noise of few labels is not learned by heart
POPULATION = ("stars", "galaxies", "diffuse", "giants", "knotty", "structure", "clustering", "brightness")
RIVAL = 0.3  # an injected source is not wanted on a real one with this share of its light


def augment(cube: NDArray, truth: Truth, rng: np.random.Generator) -> tuple[NDArray, Truth]:
    """Rotate, flip and change the gamma of a crop in units of its noise."""
    gamma, turn = float(rng.lognormal(0, GAMMA)), int(rng.integers(1, 8)) * (rng.random() < TURNED)
    cube = np.sign(cube) * (KNEE / gamma) * ((1 + np.abs(cube) / KNEE) ** gamma - 1)
    cube += rng.uniform(0, MORE_NOISE) * rng.standard_normal(cube.shape, np.float32)
    return turn_image(cube, turn), truth.turned(turn, cube.shape[1:])


@dataclass(frozen=True)
class Cropper:
    """Cuts windows about the pixels that may be trained on. ``places`` is a sample of their (y, x)."""

    cube: NDArray
    known: NDArray
    places: NDArray

    @classmethod
    def make(cls, cube: NDArray, known: NDArray) -> "Cropper":
        pixels = np.flatnonzero(known)
        return cls(cube, known, np.column_stack(np.divmod(pixels[:: len(pixels) // 9973 + 1], known.shape[1])))

    def window(self, side: int, rng: np.random.Generator) -> Window:
        starts = self.places[rng.integers(len(self.places))] - rng.integers(side // 8, side - side // 8, 2)
        y, x = starts.clip(0, np.maximum(np.array(self.known.shape) - side, 0))
        return slice(y, y + side), slice(x, x + side)


@dataclass(frozen=True)
class LabelledScene:
    cropper: Cropper
    truth: Truth
    side: int

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, Truth]:
        rows, columns = window = self.cropper.window(self.side, rng)
        known = self.cropper.known[window]
        truth = replace(self.truth, boxes=self.truth.boxes - (columns.start, rows.start, 0, 0, 0), known=known)
        return augment(self.cropper.cube[:, *window], truth[on_image(truth.boxes[:, :2], known.shape)], rng)


def draw_sky(instrument: Instrument, shape: tuple[int, ...], rng: np.random.Generator, *, varied: bool) -> Sky:
    """Render sources with an instrument's PSF, in its bands' sigmas. They are of a usual sky, unless ``varied``."""
    noise, other = 1 / instrument.colour, random_survey(rng)
    survey = replace(instrument.survey, noise=tuple(noise.tolist()))
    if varied:
        survey = replace(survey, **{name: getattr(other, name) for name in POPULATION}, size=rng.uniform(0.25, 0.65))
    sky = render_sky(survey, (shape[0], shape[1]), rng, outlines=True)
    return replace(sky, light=sky.light / noise[:, None, None].astype(np.float32))


def outshining(truth: Truth, light: NDArray, cube: NDArray, known: NDArray) -> NDArray:
    """Return which injected sources have data, and lie on empty sky or outshine what is there."""
    under, own = (image[:, *truth.pixels].sum(0) for image in (cube, light))
    return np.isfinite(under) & (known[truth.pixels] | (np.abs(under) + 2 * len(cube) ** 0.5 < RIVAL * own))


@dataclass(frozen=True)
class InjectedScene:
    """Simulated light, put on another part of the image each time. Real sources are neither right nor wrong."""

    cropper: Cropper
    usable: NDArray
    light: NDArray
    truth: Truth

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, Truth]:
        window = self.cropper.window(max(self.light.shape[1:]), rng)
        cube, known = self.cropper.cube[:, *window], self.cropper.known[window]
        wanted = self.truth.wanted & outshining(self.truth, self.light, cube, known)
        truth = replace(self.truth, wanted=wanted & self.usable[window][self.truth.pixels], known=known)
        shot = np.sqrt(self.light / 10 ** rng.uniform(0.7, 2.5)) * rng.standard_normal(cube.shape, np.float32)
        return augment(cube + self.light + shot, truth, rng)
