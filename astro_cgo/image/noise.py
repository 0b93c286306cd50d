"""The noise of a band: its pattern across the image, and its level, correlation and skew."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .blocks import BLOCK, Blocks, fit_surface
from .filters import dilate, median_down, running_median
from .robust import level_and_scatter, quantile, thin

SCALE = 2.0  # of the smooth pattern, in cells
STEP = 0.9  # a departure from it is a step if it passes this share of the scatter between blocks
CORRELATED = 0.06  # a lower correlation of neighbours may be chance, or faint sources
SHOT_LIGHT = 1.5  # in sigmas: fainter light adds next to nothing to a given error
SAMPLES, SAMPLE_STEP = 16384, 64  # the noise is measured on this many pixels of empty sky, or one in so many


def noise_pattern(variance: NDArray, usable: NDArray, least: float) -> NDArray:
    """Return the noise of each block: smooth where it can be, and sharp at steps and stripes.

    At a step the noisier side wins. ``variance`` is believed in the ``usable`` blocks, and the
    result is at least ``least``.
    """
    known = np.isfinite(variance)
    usable = known & usable if (known & usable).any() else known
    if not usable.any():
        return np.full_like(variance, least)
    values = thin(variance[usable])
    if quantile(values, 0.05) == 0:  # so few photons that whole blocks have none
        least = max(least, float(values.mean()) ** 0.5)
    logs = np.log(np.maximum(np.where(known, variance, 0), least**2))
    weights = usable.astype(np.float32)
    scatter = 1.48 * quantile(thin(np.abs(logs - np.roll(logs, 1, 1))[usable]), 0.5) + 0.01
    filled = np.where(usable, logs, fit_surface(logs, weights, 1.0))
    lines = median_down(filled.T).T, median_down(filled)
    local = median_down(lines[0])
    clipped = local + (logs - local).clip(-1, 1)
    pattern = fit_surface(clipped, weights, SCALE)
    steps = np.abs(local - pattern) > STEP * scatter
    if steps.any():
        steps = dilate(dilate(steps))
        sharp = dilate(np.maximum(local, np.maximum(*lines) - 0.4 * scatter))
        pattern = np.where(steps, sharp, fit_surface(clipped, weights * (1.001 - steps).astype(np.float32), SCALE))
    return np.exp(0.5 * pattern)


def given_pattern(error: NDArray, light: NDArray, faint: NDArray, least: float) -> NDArray:
    """Return the noise of each block from a given error, bridging the sources, whose shot noise it may hold."""
    inverse = Blocks.measure(1 / np.maximum(error, least))
    covered = inverse.coverage > 0
    logs = -np.log(np.where(covered, inverse.mean, 1))
    usable = covered & (faint | (light < SHOT_LIGHT * np.exp(logs)))
    usable = usable if usable.any() else covered
    return np.exp(np.where(usable, logs, fit_surface(logs, usable.astype(np.float32), 1.0)))


def rough_pattern(variance: NDArray, least: float) -> NDArray:
    """Return a quick first pattern, for before the sources are known."""
    known = variance[np.isfinite(variance)]
    typical = max(quantile(thin(known), 0.4) if known.size else 0.0, least**2)
    local = running_median(np.where(np.isfinite(variance), variance, np.float32(typical)))
    return np.sqrt(np.where((local > 2 * typical) | (local < typical / 2), np.maximum(local, typical / 20), typical))


def sample_sky(empty: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Return the flat indices of pixels spread over the empty blocks, away from the image's edges."""
    rows, columns = np.nonzero(empty)
    index = np.arange(min(max(SAMPLES, shape[0] * shape[1] // SAMPLE_STEP), len(rows) * BLOCK**2))
    block, place = index * len(rows) // len(index), index * 27 % BLOCK**2
    y, x = rows[block] * BLOCK + place // BLOCK, columns[block] * BLOCK + place % BLOCK
    edge = min(3, (min(shape) - 1) // 4)
    return (y * shape[1] + x)[(y >= edge) & (x >= edge) & (y < shape[0] - edge) & (x < shape[1] - edge)]


@dataclass(frozen=True)
class Texture:
    """The pixels' standard deviation, the correlation of neighbours, and the skewness of photon counts."""

    scatter: float
    correlation: float
    skewness: float

    @property
    def boost(self) -> float:
        """How much the correlation raises the noise of a sum over many pixels, if it has a Gaussian shape."""
        correlation = min(self.correlation, 0.998)
        return float((correlation ** np.arange(-60, 61) ** 2).sum()) if correlation > CORRELATED else 1.0

    @classmethod
    def measure(cls, here: NDArray, beside: NDArray, least: float) -> "Texture":
        """Measure sky-subtracted pixels of empty sky and their neighbours, in units of the noise pattern."""
        change = (here - beside)[np.isfinite(here - beside)]
        here = here[np.isfinite(here)]
        scatter = max(level_and_scatter(here)[1], least)
        if len(change) < 30:
            return cls(scatter, 0.0, 0.0)
        here = here.clip(-4 * scatter, 10 * scatter)
        skewness = float((here * here * here).mean() / max(here.std(), scatter) ** 3)
        counts = np.count_nonzero(np.abs(change) < 0.01) > 0.04 * len(change)  # neighbours are often equal
        if counts and skewness > 0.1:
            return cls(max(float(here.std()), scatter), 0.0, skewness)
        return cls(scatter, 1 - 0.5 * (level_and_scatter(change)[1] / scatter) ** 2, 0.0)
