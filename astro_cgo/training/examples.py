"""Training examples: an image as the detectors would prepare it, with its true sources."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .._threads import SERIAL
from ..calibration.calibrate import calibrate
from ..detectors.networks.inputs import Inputs, make_inputs
from ..detectors.networks.proposals import Tree
from ..filtering.channels import DEFAULT_ALPHA, make_channels
from ..registration import observe
from ..simulate.exposure import expose
from ..simulate.field import Sky, render_sky
from ..simulate.outlines import SIDE
from ..simulate.survey import Survey, random_survey

LEAST_SNR, LEAST_GAP = 4.2, 0.8  # a source that is fainter, or closer to a stronger one, is neither wanted nor false
CLASS_OF = {"star": 0, "galaxy": 1, "giant": 1, "diffuse": 1, "artefact": 2}


@dataclass(frozen=True)
class Truth:
    """Each source's box, the map of its `Outline`, its class, and whether it is wanted.

    A class of -1 is unknown. ``known`` marks the image's pixels in which no source is left out; None means all.
    """

    boxes: NDArray
    maps: NDArray
    classes: NDArray
    wanted: NDArray
    known: NDArray | None = None

    def __getitem__(self, rows: NDArray | slice) -> "Truth":
        return Truth(self.boxes[rows], self.maps[rows], self.classes[rows], self.wanted[rows], self.known)

    @classmethod
    def of_sky(cls, sky: Sky) -> "Truth":
        """Return the truth of a simulation that was rendered with its outlines."""
        table = sky.truth
        boxes = np.column_stack([table["x"], table["y"], np.reshape([one[:3] for one in sky.outlines], (-1, 3))])
        maps = np.array([outline.map for outline in sky.outlines], np.float16).reshape(-1, SIDE, SIDE)
        wanted = (table["snr"] >= LEAST_SNR) & (table["gap"] >= LEAST_GAP) & (table["visible"] | (table["snr"] > 300))
        classes = np.array([CLASS_OF[kind] for kind in table["kind"]], int)
        return cls(np.asarray(boxes), maps, classes, np.asarray(wanted))

    @property
    def pixels(self) -> tuple[NDArray, NDArray]:
        """The row and the column of each centre."""
        x, y = np.rint(self.boxes[:, :2].T).astype(int)
        return y, x

    def turned(self, turn: int, shape: tuple[int, ...]) -> "Truth":
        """Follow an image of some shape through `turn_image`."""
        boxes = self.boxes.copy()
        for axis in (0, 1):
            if turn >> axis & 1:
                boxes[:, axis] = shape[1 - axis] - 1 - boxes[:, axis]
        boxes, maps = boxes[:, [1, 0, 3, 2, 4]] if turn & 4 else boxes, turn_image(self.maps, turn)
        return replace(self, boxes=boxes, maps=maps, known=None if self.known is None else turn_image(self.known, turn))


def turn_image(images: NDArray, turn: int) -> NDArray:
    """Apply one of the eight flips and rotations to the last two axes."""
    images = images[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]
    return np.ascontiguousarray(images.swapaxes(-1, -2) if turn & 4 else images)


class Scene(Protocol):
    """Anything that gives a (band, y, x) cube with its truth, differently each time."""

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, Truth]: ...


@dataclass(frozen=True)
class SimulatedScene:
    """A noiseless field, which gets fresh noise and flaws each time that it is drawn."""

    light: NDArray
    survey: Survey
    truth: Truth

    @classmethod
    def make(cls, side: int, rng: np.random.Generator) -> "SimulatedScene":
        survey = random_survey(rng)
        sky = render_sky(survey, (side, side), rng, outlines=True)
        return cls(sky.light, survey, Truth.of_sky(sky))

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, Truth]:
        if rng.random() < 0.03:  # empty sky
            return expose(np.zeros_like(self.light), replace(self.survey, confusion=0.0), rng), self.truth[:0]
        turn = int(rng.integers(8))
        data = expose(turn_image(self.light, turn), self.survey, rng)
        truth = self.truth.turned(turn, self.light.shape[1:])
        lost = np.isnan(data[:, *truth.pixels]).any(0) & (truth.maps.max((1, 2), initial=0) < 6)
        return data, replace(truth, wanted=truth.wanted & ~lost)


@dataclass(frozen=True)
class Example:
    """``truth`` is in the pixels of ``inputs``."""

    inputs: Inputs
    tree: Tree | None
    truth: Truth

    def is_known(self, boxes: NDArray) -> NDArray:
        """Return which boxes are centred where the truth is complete."""
        if (known := self.truth.known) is None:
            return np.ones(len(boxes), bool)
        x, y = np.rint(self.inputs.to_image(boxes)[:, :2].T).astype(int)
        return known[y.clip(0, len(known) - 1), x.clip(0, known.shape[1] - 1)]


def make_example(scene: Scene, rng: np.random.Generator, tree_share: float) -> Example | None:
    """Draw a scene, and prepare it with the detectors' own code. Return None if it is blank."""
    data, truth = scene.draw(rng)
    image = calibrate(observe(data))
    if not image.usable:
        return None
    channels = make_channels(image, DEFAULT_ALPHA, SERIAL, coadd=True)
    inputs = make_inputs(channels)
    tree = Tree.build(channels, inputs, SERIAL) if rng.random() < tree_share else None
    return Example(inputs, tree, replace(truth, boxes=inputs.from_image(truth.boxes)))
