"""One image made ready for fine-tuning: scenes from most of it, and tests on the part that is held out."""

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
from ..simulate.field import gaps
from .crops import Cropper, InjectedScene, LabelledScene, Window, draw_sky, outshining
from .examples import CLASS_OF, LEAST_GAP, Scene, Truth
from .trainer import SceneMaker

MARGIN, LARGEST_TEST = 48, 2048  # a test sees this far past the held-out part, and has at most this side
TEST_PIXELS, MOST_TESTS = 1.5e6, 12  # sources are injected anew until they have covered this many pixels
HALO = 7  # the side of the square by which real sources are grown


@dataclass(frozen=True)
class Exam:
    """An image with its truth, which is complete ``within`` some pixels."""

    cube: NDArray
    segments: NDArray | None
    truth: Table
    within: NDArray

    def score(self, detector: Detector) -> Score:
        return evaluate(detector.detect(self.cube).segments.labels, self.segments, self.truth, within=self.within)


@dataclass(frozen=True)
class Material:
    """``area`` is the pixels to train on, and ``sources`` how many different ones they can show."""

    make_scene: SceneMaker
    exams: list[Exam]
    area: int
    sources: float
    digest: str
    notes: list[str]


def hold_out(usable: NDArray, share: float) -> NDArray:
    """Return that share of the usable pixels that lies last along their longer axis."""
    if not usable.any():
        raise InputError("there is nothing to train on: no checked pixel has data")
    axis = int(np.count_nonzero(usable.any(1)) > np.count_nonzero(usable.any(0)))
    counts = usable.sum(axis, keepdims=True)
    return usable & (counts.cumsum().reshape(counts.shape) - counts >= (1 - share) * counts.sum())


def _window(held: NDArray) -> Window:
    spans = []
    for axis in (1, 0):
        lines = np.flatnonzero(held.any(axis))
        start = max(lines[0] - MARGIN, lines[len(lines) // 2] - LARGEST_TEST // 2, 0)
        spans.append(slice(start, min(lines[-1] + MARGIN, start + LARGEST_TEST)))
    return spans[0], spans[1]


def _digest(*arrays: NDArray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data if array.size else b"")
    return digest.hexdigest()[:16]


def from_labels(
    calibrated: CalibratedImage, truth: Truth, snr: NDArray, checked: NDArray, share: float, notes: list[str]
) -> Material:
    """Train on the wanted sources in the checked pixels, if they are not too close to a stronger one."""
    usable = checked & calibrated.covered
    held, fwhm = hold_out(usable, share), float(np.median(calibrated.fwhm))
    known, gap = usable & ~held, gaps(truth.boxes[:, :2], snr) / fwhm
    taught = replace(truth, wanted=truth.wanted & known[truth.pixels] & (gap >= LEAST_GAP))
    if not taught.wanted.any():
        raise InputError("there is nothing to train on: no source shows in the checked areas that are not held out")
    exams = []
    if held.any():
        rows, columns = window = _window(held)
        py, px = np.array(truth.pixels) - [[rows.start], [columns.start]]
        target = truth.wanted & (gap >= 1) & (truth.classes != CLASS_OF["artefact"])
        table = Table({"px": px, "py": py, "snr": snr, "target": target})
        exams = [
            Exam(calibrated.cube[:, *window], None, table[on_image(np.c_[px, py], held[window].shape)], held[window])
        ]
    cropper, count = Cropper.make(calibrated.cube, known), int(taught.wanted.sum())
    notes = [*notes, f"{count} sources to train on, and {np.count_nonzero(truth.wanted & held[truth.pixels])} held out"]
    digest = _digest(calibrated.cube, known, taught.boxes, taught.classes, taught.wanted)
    return Material(lambda side, _: LabelledScene(cropper, taught, side), exams, int(known.sum()), count, digest, notes)


def from_injection(
    calibrated: CalibratedImage, instrument: Instrument, real: NDArray, share: float, notes: list[str]
) -> Material:
    """Train on simulated sources, and on the sky between the ``real`` ones."""
    held = hold_out(covered := calibrated.covered, share)
    empty = ~ndimage.maximum_filter(real, HALO)
    usable = covered & ~held
    if not (usable & empty).any():
        raise InputError("there is nothing to train on: the image has no empty sky")
    cropper = Cropper.make(calibrated.cube, usable & empty)

    def make_scene(side: int, rng: np.random.Generator) -> Scene:
        sky = draw_sky(instrument, tuple(np.minimum(usable.shape, side)), rng, varied=rng.random() < 0.6)
        return InjectedScene(cropper, usable, sky.light, Truth.of_sky(sky))

    exams = []
    if held.any():
        window = _window(held)
        cube, within = calibrated.cube[:, *window], (held & empty)[window]
        for seed in range(min(math.ceil(TEST_PIXELS / held[window].sum()), MOST_TESTS)):
            sky = draw_sky(instrument, within.shape, np.random.default_rng([2, seed]), varied=False)
            sky.truth["target"] &= outshining(Truth.of_sky(sky), sky.light, cube, within)
            exams.append(Exam(cube + sky.light, sky.segments, sky.truth, within))
    psf = instrument.survey.psf
    digest = _digest(calibrated.cube, usable, calibrated.fwhm if psf is None else psf.images)
    return Material(make_scene, exams, int(usable.sum()), math.inf, digest, [*notes, instrument.note])
