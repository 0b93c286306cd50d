"""What the instrument adds to the sources' light: glare, trails, sky, noise, saturation and gaps."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..image.filters import FWHM_PER_SIGMA, expand, smooth, white_noise_gain
from .survey import Survey

Seed: TypeAlias = int | np.random.Generator

GLARING = 300  # fainter stars have no halo or spikes worth drawing


def simulate_noise(shape: tuple[int, ...], *, correlation: float = 0.0, seed: Seed = 0) -> NDArray[np.float32]:
    """Return Gaussian noise of unit variance.

    Parameters
    ----------
    shape : tuple of int
        (y, x) or (band, y, x). The bands are independent.
    correlation : float
        The sigma, in pixels, of the Gaussian that the noise is convolved with.
    seed : int or `~numpy.random.Generator`
    """
    rng = np.random.default_rng(seed)
    if not correlation:
        return rng.standard_normal(shape, dtype=np.float32)
    edge = int(3 * correlation) + 2
    planes = rng.standard_normal((int(np.prod(shape[:-2])), shape[-2] + 2 * edge, shape[-1] + 2 * edge), np.float32)
    noise = np.array([smooth(plane, correlation)[edge:-edge, edge:-edge] for plane in planes])
    return noise.reshape(shape) / np.float32(white_noise_gain(correlation))


def add_glare(light: NDArray, x: float, y: float, flux: NDArray, snr: float, survey: Survey, angle: float) -> None:
    """Add a star's halo and its four spikes."""
    if snr < GLARING or not (survey.halo or survey.spikes):
        return
    fwhm, reach = float(np.median(survey.fwhm)), int(min(max(survey.fwhm) * snr**0.4, 300))
    rows, columns = (
        np.arange(max(int(c) - reach, 0), min(int(c) + reach, n)) for c, n in zip((y, x), light.shape[1:], strict=True)
    )
    place = (columns - x + 1j * (rows[:, None] - y)) * np.exp(-1j * angle) / fwhm
    r, across = np.abs(place), np.minimum(np.abs(place.real), np.abs(place.imag))
    glare = survey.halo / 57 * (1 + (r / 3) ** 2) ** -1.5 + survey.spikes / 20 * np.exp(-2.8 * across**2) / (
        1 + (r / 3) ** 2
    )
    glare *= (1 - (r * fwhm / reach) ** 2).clip(0) / fwhm**2
    light[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] += flux[:, None, None] * glare


def expose(light: NDArray, survey: Survey, rng: np.random.Generator) -> NDArray:
    """Return an exposure of some noiseless light, with NaN in any gaps."""
    shape = light.shape[1:]
    noise = np.array(survey.noise or np.ones(len(light)), np.float32)
    y, x = np.linspace(0, 1, shape[0], dtype=np.float32)[:, None], np.linspace(0, 1, shape[1], dtype=np.float32)
    data = simulate_noise(light.shape, correlation=survey.correlation, seed=rng)
    faint = rng.exponential(1, shape).astype(np.float32) ** 2 / 4.5 if survey.confusion else None
    for band, source, sigma, fwhm in zip(data, light, noise.tolist(), survey.fwhm, strict=True):
        depth = 1 + rng.uniform(0, 4) * (_distance(shape, rng) > 0) if rng.random() < survey.flaws / 2 else 1
        band *= np.sqrt(sigma**2 * depth + source * (sigma / survey.gain))
        band += source
        tilt_x, tilt_y, phase_x, phase_y = rng.uniform(-1, 1, 4).tolist()
        swell = 0.15 * np.cos(4 * x + np.pi * phase_x) * np.cos(4 * y + np.pi * phase_y)
        band += survey.gradient * sigma * (tilt_x * x + tilt_y * y + swell)
        if faint is not None:
            width = 1.2 * fwhm / FWHM_PER_SIGMA
            band += (smooth(faint - faint.mean(), width)) * (
                survey.confusion * float(noise.min()) / white_noise_gain(width)
            )
        if rng.random() < survey.flaws:
            cells = rng.normal(0, rng.uniform(0.01, 0.05) * sigma, (shape[0] // 48 + 1, shape[1] // 48 + 1))
            band += expand(cells.astype(np.float32), 48, shape)
        if rng.random() < survey.trails * band.size / 1e6 / len(data):
            across = _distance(shape, rng) * FWHM_PER_SIGMA / fwhm
            band += sigma * 10 ** rng.uniform(-0.3, 1.7) * np.exp(-np.minimum(0.5 * across**2, 50))
        np.minimum(band, survey.saturation * sigma, out=band)
    if rng.random() < survey.flaws:
        bands = slice(None) if rng.random() < 0.6 else rng.integers(len(data))
        data[bands, np.abs(_distance(shape, rng)) < 10 ** rng.uniform(-0.3, 1.4)] = np.nan
    if survey.flaws and rng.random() < 0.6 and (saturated := data >= survey.saturation * noise[:, None, None]).any():
        data[ndimage.maximum_filter(saturated, (1, 3, rng.integers(3, 40)))] = np.nan
    return data


def _distance(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """Return each pixel's signed distance from a random line."""
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, 2 * np.pi)])
    y, x = (np.arange(size, dtype=np.float32) - rng.uniform(0, size) for size in shape)
    return x * float(np.cos(angle)) + y[:, None] * float(np.sin(angle))
