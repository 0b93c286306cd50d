"""What the instrument adds to the sources' light: glare, trails, sky, noise, saturation and gaps.

The ranges of the random numbers here are broad guesses at real images, fitted to none. Every draw
takes its turn from one generator, so a change of their order changes what a seed gives.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..image.filters import FWHM_PER_SIGMA, expand, smooth, white_noise_gain
from .survey import Survey
from .units import check_unitless

Seed: TypeAlias = int | np.random.Generator

MIN_GLARE_SNR = 300  # fainter stars have no halo or spikes worth drawing
MAX_GLARE_REACH = 300  # pixels
GLARE_CORE = 3  # FWHMs: the radius beyond which a halo and its spikes fall as a power
HALO_FLUX = 57  # the integral of the halo's profile: 2 pi GLARE_CORE ** 2
SPIKE_FLUX = 20  # and that of the four spikes'
SPIKE_SHARPNESS = 2.8  # 4 ln 2: a spike is one FWHM wide

SKY_SWELL = 0.15  # the amplitude of the sky's slow wave, over its gradient
RIPPLE_CELL = 48  # pixels: the scale of errors in the sky's subtraction
RIPPLE_SCATTER = (0.01, 0.05)  # sigmas
MAX_EXTRA_VARIANCE = 4  # times the usual one, on the shallow side of a step in depth
TRAIL_LOG_HEIGHT = (-0.3, 1.7)  # log10 of sigmas
GAP_LOG_HALF_WIDTH = (-0.3, 1.4)  # log10 of pixels
SHARED_GAP_CHANCE = 0.6  # that a gap is in all bands, not in one
MASKED_SATURATION_CHANCE = 0.6  # that saturated pixels are masked, with their bleed trails
BLEED_LENGTH = (3, 40)  # pixels
CONFUSION_WIDTH = 1.2  # of the unlisted sources, over the PSF's
CONFUSION_SCATTER = 4.5  # the standard deviation of the square of an exponential number: the root of 20


def simulate_noise(shape: tuple[int, ...], *, correlation: float = 0.0, seed: Seed = 0) -> NDArray[np.float32]:
    """Simulate Gaussian noise of unit variance.

    Parameters
    ----------
    shape : tuple of int
        The height and width, or the number of bands and those. The bands are independent.
    correlation : float, optional
        The sigma, in pixels, of the Gaussian that the noise is convolved with. The default is white noise.
    seed : int or `~numpy.random.Generator`, optional
        The same seed gives the same noise.

    Returns
    -------
    ndarray of float32
        The noise, of that shape.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If a size has a unit.

    Examples
    --------
    >>> from astro_cgo.simulate import simulate_noise
    >>> noise = simulate_noise((2, 300, 300), correlation=1.0)
    >>> print(noise.shape, noise.std().round(1))
    (2, 300, 300) 1.0
    """
    check_unitless("shape", shape)
    check_unitless("correlation", correlation)
    rng = np.random.default_rng(seed)
    if not correlation:
        return rng.standard_normal(shape, dtype=np.float32)

    # The white noise reaches past the image, so that the smoothed noise is as strong at its edges.
    margin = int(3 * correlation) + 2
    *bands, height, width = shape
    white = rng.standard_normal((int(np.prod(bands)), height + 2 * margin, width + 2 * margin), np.float32)
    noise = np.array([smooth(plane, correlation)[margin:-margin, margin:-margin] for plane in white])
    return noise.reshape(shape) / np.float32(white_noise_gain(correlation))


def add_glare(light: NDArray, x: float, y: float, flux: NDArray, snr: float, survey: Survey, angle: float) -> None:
    """Add a star's halo and its four spikes."""
    if snr < MIN_GLARE_SNR or not (survey.halo or survey.spikes):
        return
    fwhm = float(np.median(survey.fwhm))
    reach = int(min(max(survey.fwhm) * snr**0.4, MAX_GLARE_REACH))
    height, width = light.shape[1:]
    rows = slice(max(int(y) - reach, 0), min(int(y) + reach, height))
    columns = slice(max(int(x) - reach, 0), min(int(x) + reach, width))

    # Offsets are complex numbers, in FWHMs, turned so that the spikes lie along the axes.
    pixel_y, pixel_x = np.ogrid[rows, columns]
    offset = (pixel_x - x + 1j * (pixel_y - y)) * np.exp(-1j * angle) / fwhm
    radius = np.abs(offset)
    off_spike = np.minimum(np.abs(offset.real), np.abs(offset.imag))
    falloff = 1 + (radius / GLARE_CORE) ** 2
    halo = survey.halo / HALO_FLUX * falloff**-1.5
    spikes = survey.spikes / SPIKE_FLUX * np.exp(-SPIKE_SHARPNESS * off_spike**2) / falloff
    taper = (1 - (radius * fwhm / reach) ** 2).clip(0)
    light[:, rows, columns] += flux[:, None, None] * ((halo + spikes) * (taper / fwhm**2))


def expose(light: NDArray, survey: Survey, rng: np.random.Generator) -> NDArray:
    """Return an exposure of some noiseless light, with NaN in any gaps."""
    shape = light.shape[1:]
    noise = np.array(survey.noise or np.ones(len(light)), np.float32)
    data = simulate_noise(light.shape, correlation=survey.correlation, seed=rng)
    unlisted = None  # the light of the sources that are too faint to list, before the PSF
    if survey.confusion:
        unlisted = rng.exponential(1, shape).astype(np.float32) ** 2 / CONFUSION_SCATTER
        unlisted -= unlisted.mean()

    for band, sources, sigma, fwhm in zip(data, light, noise.tolist(), survey.fwhm, strict=True):
        sky_variance = sigma**2 * _depth_step(shape, survey, rng)
        band *= np.sqrt(sky_variance + sources * (sigma / survey.gain))
        band += sources
        band += survey.gradient * sigma * _uneven_sky(shape, rng)
        if unlisted is not None:
            width = CONFUSION_WIDTH * fwhm / FWHM_PER_SIGMA
            band += smooth(unlisted, width) * (survey.confusion * float(noise.min()) / white_noise_gain(width))
        if rng.random() < survey.flaws:
            band += _ripples(shape, sigma, rng)
        if rng.random() < survey.trails * band.size / 1e6 / len(data):
            band += _trail(shape, sigma, fwhm, rng)
        np.minimum(band, survey.saturation * sigma, out=band)

    if rng.random() < survey.flaws:
        _mask_gap(data, rng)
    if survey.flaws and rng.random() < MASKED_SATURATION_CHANCE:
        saturated = data >= survey.saturation * noise[:, None, None]
        if saturated.any():
            data[ndimage.maximum_filter(saturated, (1, 3, rng.integers(*BLEED_LENGTH)))] = np.nan
    return data


def _depth_step(shape: tuple[int, ...], survey: Survey, rng: np.random.Generator) -> NDArray | int:
    """Return the factor by which the sky's variance is raised: sometimes on one side of a line, and else 1."""
    if rng.random() >= survey.flaws / 2:
        return 1
    extra_variance = rng.uniform(0, MAX_EXTRA_VARIANCE)
    return 1 + extra_variance * (_distance_from_line(shape, rng) > 0)


def _uneven_sky(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """Return a tilted plane with a slow wave on it, which changes by about 1 across the image."""
    y = np.linspace(0, 1, shape[0], dtype=np.float32)[:, None]
    x = np.linspace(0, 1, shape[1], dtype=np.float32)
    tilt_x, tilt_y, phase_x, phase_y = rng.uniform(-1, 1, 4).tolist()
    swell = SKY_SWELL * np.cos(4 * x + np.pi * phase_x) * np.cos(4 * y + np.pi * phase_y)
    return tilt_x * x + tilt_y * y + swell


def _ripples(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> NDArray:
    """Return the errors that a pipeline's subtraction of the sky leaves."""
    scatter = rng.uniform(*RIPPLE_SCATTER) * sigma
    cells = rng.normal(0, scatter, (shape[0] // RIPPLE_CELL + 1, shape[1] // RIPPLE_CELL + 1))
    return expand(cells.astype(np.float32), RIPPLE_CELL, shape)


def _trail(shape: tuple[int, ...], sigma: float, fwhm: float, rng: np.random.Generator) -> NDArray:
    """Return a satellite's trail, which is as wide as the PSF."""
    psf_sigmas = _distance_from_line(shape, rng) * FWHM_PER_SIGMA / fwhm
    height = sigma * 10 ** rng.uniform(*TRAIL_LOG_HEIGHT)
    return height * np.exp(-np.minimum(0.5 * psf_sigmas**2, 50))


def _mask_gap(data: NDArray, rng: np.random.Generator) -> None:
    """Blank a straight strip, as between two chips."""
    bands = slice(None) if rng.random() < SHARED_GAP_CHANCE else rng.integers(len(data))
    distance = np.abs(_distance_from_line(data.shape[1:], rng))
    data[bands, distance < 10 ** rng.uniform(*GAP_LOG_HALF_WIDTH)] = np.nan


def _distance_from_line(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """Return each pixel's signed distance from a random line, which most often runs along a row or a column."""
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, 2 * np.pi)])
    y, x = (np.arange(size, dtype=np.float32) - rng.uniform(0, size) for size in shape)
    return x * float(np.cos(angle)) + y[:, None] * float(np.sin(angle))
