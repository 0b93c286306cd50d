"""One image made ready for fine-tuning: scenes from most of it, and validation on the part that is held out."""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy import ndimage

from ..astrometry.grid import on_image
from ..calibration.image import CalibratedImage
from ..detectors.base import Detector
from ..errors import InputError
from ..evaluate import Score, evaluate
from ..injection.instrument import Instrument
from ..simulate.field import TARGET_GAP, gaps
from .crops import Cropper, InjectedScene, LabelledScene, Window, draw_sky, outshining
from .examples import CLASS_OF, MIN_GAP, Scene, SceneMaker, Truth

# The sizes of validation are chosen to keep its time a small part of a run's.
VALIDATION_MARGIN = 48  # pixels that are searched past the held-out part
MAX_VALIDATION_SIDE = 2048  # pixels
VALIDATION_PIXELS = 1.5e6  # sources are injected anew until they have covered this many
MAX_VALIDATION_IMAGES = 12
VALIDATION_STREAM = 2  # seeds the injections; the trainer's streams of random numbers are 0 and 1

SOURCE_GROWTH = 7  # pixels: the side of the square by which real sources are grown, to cover their wings
VARIED_SHARE = 0.6  # of the injected scenes, that have a random population rather than the usual one


@dataclass(frozen=True)
class ValidationImage:
    """An image with its truth, which is complete ``within`` some pixels."""

    cube: NDArray
    segments: NDArray | None
    truth: Table
    within: NDArray

    def score(self, detector: Detector) -> Score:
        return evaluate(detector.detect(self.cube).segments.labels, self.segments, self.truth, within=self.within)


@dataclass(frozen=True)
class TrainingSet:
    """What one image gives to fine-tuning.

    Attributes
    ----------
    make_scene : callable
        Takes a side in pixels and a generator, and returns a scene to train on.
    validation : list of `ValidationImage`
        Made from the held-out part.
    area : int
        The number of pixels to train on.
    sources : float
        How many different sources its scenes can show; infinite for injected ones.
    digest : str
        Identifies the data in the model's record, and to a checkpoint.
    notes : list of str
    """

    make_scene: SceneMaker
    validation: list[ValidationImage]
    area: int
    sources: float
    digest: str
    notes: list[str]


def hold_out(usable: NDArray, share: float) -> NDArray:
    """Return that share of the usable pixels that lies last along their longer axis."""
    if not usable.any():
        raise InputError("there is nothing to train on: no checked pixel has data")
    is_tall = np.count_nonzero(usable.any(1)) > np.count_nonzero(usable.any(0))
    in_each_line = usable.sum(1 if is_tall else 0, keepdims=True)
    in_earlier_lines = in_each_line.cumsum().reshape(in_each_line.shape) - in_each_line
    return usable & (in_earlier_lines >= (1 - share) * in_each_line.sum())


def _validation_window(held: NDArray) -> Window:
    """Return the rows and columns that hold the held-out pixels with a margin, or the middle of them."""

    def span(occupied: NDArray) -> slice:
        lines = np.flatnonzero(occupied)
        middle = lines[len(lines) // 2]
        start = max(lines[0] - VALIDATION_MARGIN, middle - MAX_VALIDATION_SIDE // 2, 0)
        return slice(start, min(lines[-1] + VALIDATION_MARGIN, start + MAX_VALIDATION_SIDE))

    return span(held.any(1)), span(held.any(0))


def _digest(*arrays: NDArray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data if array.size else b"")
    return digest.hexdigest()[:16]


def from_labels(
    image: CalibratedImage, truth: Truth, snr: NDArray, checked: NDArray, held_out: float, notes: list[str]
) -> TrainingSet:
    """Train on the wanted sources in the checked pixels, if they are not too close to a stronger one."""
    usable = checked & image.covered
    held = hold_out(usable, held_out)
    known = usable & ~held
    gap = gaps(truth.boxes[:, :2], snr) / float(np.median(image.fwhm))
    trained_on = replace(truth, wanted=truth.wanted & known[truth.pixels] & (gap >= MIN_GAP))
    if not trained_on.wanted.any():
        raise InputError("there is nothing to train on: no source shows in the checked areas that are not held out")

    validation = []
    if held.any():
        rows, columns = _validation_window(held)
        within = held[rows, columns]
        y, x = truth.pixels
        px, py = x - columns.start, y - rows.start
        target = truth.wanted & (gap >= TARGET_GAP) & (truth.classes != CLASS_OF["artefact"])
        table = Table({"px": px, "py": py, "snr": snr, "target": target})
        table = table[on_image(np.column_stack([px, py]), within.shape)]
        validation.append(ValidationImage(image.cube[:, rows, columns], None, table, within))

    cropper = Cropper.make(image.cube, known)
    n_trained_on = int(trained_on.wanted.sum())
    n_held = np.count_nonzero(truth.wanted & held[truth.pixels])
    return TrainingSet(
        make_scene=lambda side, _: LabelledScene(cropper, trained_on, side),
        validation=validation,
        area=int(known.sum()),
        sources=n_trained_on,
        digest=_digest(image.cube, known, trained_on.boxes, trained_on.classes, trained_on.wanted),
        notes=[*notes, f"{n_trained_on} sources to train on, and {n_held} held out"],
    )


def from_injection(
    image: CalibratedImage, instrument: Instrument, real_sources: NDArray, held_out: float, notes: list[str]
) -> TrainingSet:
    """Train on simulated sources, and on the sky between the real ones."""
    covered = image.covered
    held = hold_out(covered, held_out)
    usable = covered & ~held
    empty = ~ndimage.maximum_filter(real_sources, SOURCE_GROWTH)
    if not (usable & empty).any():
        raise InputError("there is nothing to train on: the image has no empty sky")
    cropper = Cropper.make(image.cube, usable & empty)

    def make_scene(side: int, rng: np.random.Generator) -> Scene:
        shape = tuple(np.minimum(usable.shape, side))
        sky = draw_sky(instrument, shape, rng, varied=rng.random() < VARIED_SHARE)
        return InjectedScene(cropper, usable, sky.light, Truth.of_sky(sky))

    psf = instrument.survey.psf
    return TrainingSet(
        make_scene=make_scene,
        validation=_injected_validation(image, instrument, held, empty) if held.any() else [],
        area=int(usable.sum()),
        sources=math.inf,
        digest=_digest(image.cube, usable, image.fwhm if psf is None else psf.images),
        notes=[*notes, instrument.note],
    )


def _injected_validation(
    image: CalibratedImage, instrument: Instrument, held: NDArray, empty: NDArray
) -> list[ValidationImage]:
    """Return copies of the held-out part, each with other simulated sources in it."""
    window = _validation_window(held)
    cube = image.cube[:, *window]
    within = (held & empty)[window]
    count = min(math.ceil(VALIDATION_PIXELS / held[window].sum()), MAX_VALIDATION_IMAGES)
    validation = []
    for index in range(count):
        sky = draw_sky(instrument, within.shape, np.random.default_rng([VALIDATION_STREAM, index]), varied=False)
        sky.truth["target"] &= outshining(Truth.of_sky(sky), sky.light, cube, within)
        validation.append(ValidationImage(cube + sky.light, sky.segments, sky.truth, within))
    return validation
