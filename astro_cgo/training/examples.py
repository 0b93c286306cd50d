"""Training examples: an image as the detectors would prepare it, with its true sources.

The constants here were chosen by trial on simulated fields.
"""

from collections.abc import Callable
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

MIN_SNR = 4.2  # a fainter source is neither wanted nor false
MIN_GAP = 0.8  # FWHMs: nor is one that is closer to a stronger one
OBVIOUS_SNR = 300  # a brighter source is wanted even if another outshines its central pixel
OBVIOUS_LOG_PEAK = 6  # and one whose `Outline` peaks higher, 400 times its edge, even if its centre is masked
EMPTY_SHARE = 0.03  # of the simulated examples, that are empty sky
CLASS_OF = {"star": 0, "galaxy": 1, "giant": 1, "diffuse": 1, "artefact": 2}  # indices of the networks' CLASSES

# A "turn" is one of the eight flips and rotations of a square, as the sum of some of these bits.
FLIP_X = 1
FLIP_Y = 2
TRANSPOSE = 4
ORIENTATIONS = 8


@dataclass(frozen=True)
class Truth:
    """Each source's box, the map of its `Outline`, its class, and whether the network is wanted to find it.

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
        sizes = [(outline.half_width, outline.half_height, outline.radius) for outline in sky.outlines]
        boxes = np.column_stack([table["x"], table["y"], np.reshape(sizes, (-1, 3))])
        maps = np.array([outline.map for outline in sky.outlines], np.float16).reshape(-1, SIDE, SIDE)
        classes = np.array([CLASS_OF[kind] for kind in table["kind"]], int)
        distinct = (table["gap"] >= MIN_GAP) & (table["visible"] | (table["snr"] > OBVIOUS_SNR))
        wanted = distinct & (table["snr"] >= MIN_SNR)
        return cls(np.asarray(boxes), maps, classes, np.asarray(wanted))

    @property
    def pixels(self) -> tuple[NDArray, NDArray]:
        """The row and the column of each centre."""
        x, y = np.rint(self.boxes[:, :2].T).astype(int)
        return y, x

    def turned(self, turn: int, shape: tuple[int, ...]) -> "Truth":
        """Follow an image of some shape through `turn_image`."""
        height, width = shape
        boxes = self.boxes.copy()
        if turn & FLIP_X:
            boxes[:, 0] = width - 1 - boxes[:, 0]
        if turn & FLIP_Y:
            boxes[:, 1] = height - 1 - boxes[:, 1]
        if turn & TRANSPOSE:
            boxes = boxes[:, [1, 0, 3, 2, 4]]
        known = None if self.known is None else turn_image(self.known, turn)
        return replace(self, boxes=boxes, maps=turn_image(self.maps, turn), known=known)


def turn_image(images: NDArray, turn: int) -> NDArray:
    """Apply one of the eight flips and rotations to the last two axes."""
    if turn & FLIP_X:
        images = images[..., ::-1]
    if turn & FLIP_Y:
        images = images[..., ::-1, :]
    if turn & TRANSPOSE:
        images = images.swapaxes(-1, -2)
    return np.ascontiguousarray(images)


class Scene(Protocol):
    """Anything that gives a (band, y, x) cube with its truth, differently each time."""

    def draw(self, rng: np.random.Generator) -> tuple[NDArray, Truth]: ...


SceneMaker = Callable[[int, np.random.Generator], Scene]  # given the scene's side in pixels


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
        if rng.random() < EMPTY_SHARE:
            return expose(np.zeros_like(self.light), replace(self.survey, confusion=0.0), rng), self.truth[:0]
        turn = int(rng.integers(ORIENTATIONS))
        data = expose(turn_image(self.light, turn), self.survey, rng)
        truth = self.truth.turned(turn, self.light.shape[1:])

        masked = np.isnan(data[:, *truth.pixels]).any(0)
        obvious = truth.maps.max((1, 2), initial=0) >= OBVIOUS_LOG_PEAK
        return data, replace(truth, wanted=truth.wanted & (obvious | ~masked))


@dataclass(frozen=True)
class Example:
    """What the network is trained on in one pass. ``truth`` is in the pixels of ``inputs``."""

    inputs: Inputs
    tree: Tree | None
    truth: Truth

    def is_known(self, boxes: NDArray) -> NDArray:
        """Return which boxes are centred where the truth is complete."""
        known = self.truth.known
        if known is None:
            return np.ones(len(boxes), bool)
        height, width = known.shape
        x, y = np.rint(self.inputs.to_image(boxes)[:, :2].T).astype(int)
        return known[y.clip(0, height - 1), x.clip(0, width - 1)]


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
