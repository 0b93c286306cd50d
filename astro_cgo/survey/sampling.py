"""One PSF width and one colour for each band of a mosaic, from samples of it, so that all tiles agree."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._threads import SERIAL
from ..calibration.calibrate import calibrate
from ..calibration.psf import complete
from ..filtering.channels import DEFAULT_ALPHA, make_channels
from ..image.band import Observation
from .boxes import Box, tiles

SAMPLES = 6  # how many with data are measured
SAMPLE_SIDE = 1024  # pixels
GOLDEN = 0.618034  # steps of this share of a circle spread the first few samples over the whole mosaic
STARLESS_WEIGHT = 1e-3  # in stars: the say of a sample that has data but no star


class Sample(NamedTuple):
    """For each band of a sample: its PSF's width, its weight in stars, and the typical source's S/N; 0 if blank."""

    fwhm: NDArray
    weight: NDArray
    colour: NDArray
    notes: list[str]


class Typical(NamedTuple):
    """What holds for each band of the whole mosaic, and the notes on how its files were read."""

    fwhm: list[float]
    colour: list[float]
    notes: list[str]


def measure_sample(observation: Observation) -> Sample:
    """Calibrate a sample."""
    fwhm, weight, colour = np.zeros((3, len(observation.bands)))
    image = calibrate(observation)
    if image.usable:
        usable = [not band.blank for band in image.bands]
        fwhm[usable] = image.fwhm
        weight[usable] = [len(band.stars) + STARLESS_WEIGHT for band in image.usable]
        colour[usable] = make_channels(image, DEFAULT_ALPHA, SERIAL).colour
    return Sample(fwhm, weight, colour, list(observation.notes))


def find_typical(shape: tuple[int, ...], measure: Callable[[list[Box]], list[Any]]) -> Typical:
    """Sample a mosaic until enough samples have data. ``measure`` returns the `Sample` of each of some boxes."""
    boxes = tiles(shape, SAMPLE_SIDE)
    waiting = [boxes[index] for index in np.argsort(np.arange(1, len(boxes) + 1) * GOLDEN % 1)]
    samples: list[Sample] = []
    while waiting and sum(sample.weight.any() for sample in samples) < SAMPLES:
        count = SAMPLES + len(samples)  # twice as many each time, for a mosaic that is mostly empty
        samples += measure(waiting[:count])
        del waiting[:count]

    # Each is (band, sample).
    fwhm = np.column_stack([sample.fwhm for sample in samples])
    weight = np.column_stack([sample.weight for sample in samples])
    colour = np.column_stack([sample.colour for sample in samples])
    widths = [_weighted_median(*band) for band in zip(fwhm, weight, strict=True)]
    mean_colour = (colour * weight).sum(1) / np.maximum(weight.sum(1), 1e-9)
    # A band that no sample covers counts as much as the best.
    mean_colour = np.where(mean_colour > 0, mean_colour, mean_colour.max() or 1)
    return Typical(complete(widths), mean_colour.tolist(), samples[0].notes)


def _weighted_median(values: NDArray, weights: NDArray) -> float:
    return np.median(np.repeat(values, np.ceil(weights).astype(int))) if weights.any() else np.nan
