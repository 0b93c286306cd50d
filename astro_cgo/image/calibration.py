"""Take the sky out of each band and put it in units of its noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._threads import SERIAL, Threads
from . import psf
from .band import Observation, union
from .blocks import BLOCK
from .filters import dilate, expand
from .loading import Loaded, load
from .missing import fill_gaps, find_plateau, weigh_rim
from .noise import Texture, given_pattern, noise_pattern, sample_sky
from .robust import quantile, thin
from .sky import find_empty, fit_sky
from .stripes import Stripes

ROUNDS = 2  # of masking the sources and fitting the sky
DARKEST = -6.0  # in sigmas: lower pixels are defects
SATURABLE = 100.0  # in sigmas: no fainter band is searched for saturation
DISAGREE = 2.0  # a given error is rescaled if it is off by this factor
BRIGHTEST = 1e15  # in sigmas: keeps squares within float32


@dataclass(frozen=True)
class Calibration:
    """What was measured of the band at ``index``. ``sky`` and ``noise`` are grids of blocks, in its unit.

    ``error_scale`` is the factor that a given error needed. ``stars`` holds the x, y and S/N of
    the bright stars, and ``peaks`` the x and y of all bright compact sources.
    """

    index: int
    sky: NDArray
    noise: NDArray
    stripes: list[Stripes]
    stripe_unit: float
    texture: Texture
    error_scale: float
    fwhm: float
    stars: NDArray
    peaks: NDArray
    missing: NDArray | None
    saturated: NDArray | None

    def sky_image(self, shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
        """Return the sky of each pixel."""
        level = float(self.sky.mean())
        sky = _expand_precisely(self.sky - level, shape, dtype, extrapolate=True)
        for stripes in self.stripes:
            stripes.add_to(sky, self.stripe_unit)
        sky += level
        return sky

    def noise_image(self, shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
        """Return the standard deviation of each pixel of sky."""
        return _expand_precisely(self.noise, shape, dtype, extrapolate=False)


def missing_everywhere(bands: list[Calibration]) -> NDArray | None:
    """Return where no band has data, or None."""
    gaps = [band.missing for band in bands if band.missing is not None]
    return union(np.logical_and.reduce(gaps)) if gaps and len(gaps) == len(bands) else None


def _expand_precisely(grid: NDArray, shape: tuple[int, ...], dtype: np.dtype, *, extrapolate: bool) -> NDArray:
    unit = float(np.abs(grid).max()) or 1.0
    image = expand((grid / unit).astype(np.float32), BLOCK, shape, extrapolate=extrapolate).astype(dtype, copy=False)
    image *= unit
    return image


@dataclass(frozen=True)
class Calibrated:
    """The bands that are not blank, sky-subtracted and in units of their noise.

    Attributes
    ----------
    pixels : list of ndarray
        The float32 images. Making the channels uses them up.
    bands : list of `Calibration`
    depth : ndarray
        For each band and block, the band's typical noise over the local one; 0 where it has no data.
    sample : ndarray
        The flat indices of some pixels of empty sky.
    sampled : ndarray
        For each band, which of those have data.
    bright : ndarray
        The (row, column) of blocks that hold bright sources.
    colour : ndarray or None
        The typical colour, if the bands came with it.
    """

    pixels: list[NDArray]
    bands: list[Calibration]
    depth: NDArray
    sample: NDArray
    sampled: NDArray
    bright: NDArray
    colour: NDArray | None


def calibrate(
    observation: Observation, fwhm: Sequence[float] | None = None, threads: Threads = SERIAL
) -> Calibrated | None:
    """Measure the sky, the noise and, unless given, each band's PSF width. Return None if all are blank."""
    loaded = {index: band for index, band in enumerate(threads.map(load, observation.bands)) if band is not None}
    if not loaded:
        return None
    blocks, skies, noises = ([getattr(band, name) for band in loaded.values()] for name in ("blocks", "sky", "noise"))
    empty = np.ones(blocks[0].mean.shape, bool)
    for _ in range(ROUNDS):
        empty, snr = find_empty(blocks, skies, noises, empty)
        skies = [b.sky if b.curvature is None else fit_sky(b.blocks, empty, b.curvature) for b in loaded.values()]
    sample, bright = sample_sky(empty, observation.shape), psf.bright_blocks(snr)

    def finish(item: tuple[int, NDArray]) -> tuple[Calibration, NDArray, NDArray]:
        index, sky = item
        band = loaded[index]
        sampled = np.isfinite(band.pixels.take(sample))
        given = observation.bands[index]
        noise, texture = _measure_noise(band, sky, empty, sample)
        error_scale = _error_scale(band, noise, texture, given.relative)
        factor = texture.scatter if band.error is None else error_scale * band.error_unit
        noise, texture = noise * np.float32(factor), replace(texture, scatter=texture.scatter / factor)
        _normalise(band, sky, noise, factor)
        if band.missing is not None:
            weigh_rim(band.pixels, band.missing, band.blocks.coverage)
            fill_gaps(band.pixels, band.missing, dilate(snr > 10) & (band.blocks.coverage < 1), BLOCK)
        saturated = given.saturated
        if saturated is None and band.noisy and band.pixels[::2, ::2].max() > SATURABLE:
            saturated = find_plateau(given.data, band.missing)
        width, stars, peaks = psf.measure_fwhm(band.pixels, bright, union(band.missing, saturated))
        width = (given.fwhm or width) if fwhm is None else fwhm[index]
        covered = band.blocks.coverage > 0
        depth = quantile(noise[covered], 0.5) / noise * dilate(covered)
        sky, noise = band.offset + band.scale * sky.astype(float), band.scale * noise.astype(float)
        found = Calibration(
            index,
            sky,
            noise,
            band.stripes,
            band.scale,
            texture,
            error_scale,
            width,
            stars,
            peaks,
            band.missing,
            saturated,
        )
        return found, depth, sampled

    bands, depth, sampled = zip(*threads.map(finish, zip(loaded, skies, strict=True)), strict=True)
    colour = [observation.bands[index].colour for index in loaded]
    widths = psf.complete([band.fwhm for band in bands])
    return Calibrated(
        [band.pixels for band in loaded.values()],
        [replace(band, fwhm=float(width)) for band, width in zip(bands, widths, strict=True)],
        np.array(depth),
        sample,
        np.array(sampled),
        bright,
        None if None in colour else np.array(colour) / np.linalg.norm(np.array(colour)),
    )


def _measure_noise(band: Loaded, sky: NDArray, empty: NDArray, sample: NDArray) -> tuple[NDArray, Texture]:
    """Return the pattern of the noise over the blocks, and the texture of the sky's pixels in units of it."""
    faint = empty | (dilate(band.blocks.mean - sky) < quantile(band.noise[empty], 0.5))
    if band.error is None:
        pattern = noise_pattern(band.blocks.variance, faint, band.least_noise)
    else:
        pattern = given_pattern(band.error, band.blocks.mean - sky, faint, band.least_noise)
    y, x = np.divmod(sample, band.pixels.shape[1])
    block = y // BLOCK * sky.shape[1] + x // BLOCK
    level, unit = sky.take(block), pattern.take(block)
    here, beside = ((band.pixels.take(sample + step, mode="clip") - level) / unit for step in (0, 1))
    if band.error is None or not band.noisy:
        return pattern, Texture.measure(here, beside, 0.9)
    return pattern, Texture.measure(here, beside, 0.9 * _roughness(band, pattern))


def _roughness(band: Loaded, pattern: NDArray) -> float:
    """Return the noise from pixel to pixel in units of the pattern: no more than the true noise, sources or not."""
    ratios = thin((band.blocks.variance / pattern**2)[np.isfinite(band.blocks.variance)])
    return max(quantile(ratios, 0.4) ** 0.5, 1e-3) if ratios.size else 1.0


def _error_scale(band: Loaded, pattern: NDArray, texture: Texture, relative: bool) -> float:
    """Return what a given error must be multiplied by to describe the noise."""
    if band.error is None or not band.noisy:
        return 1.0
    too_large = texture.scatter * texture.boost * DISAGREE < band.error_unit
    too_small = _roughness(band, pattern) > DISAGREE * band.error_unit
    return texture.scatter / band.error_unit if relative or too_large or too_small else 1.0


def _normalise(band: Loaded, sky: NDArray, noise: NDArray, error_factor: float) -> None:
    inverse = 1 / noise

    def normalise_strip(y0: int, y1: int) -> None:
        rows = band.pixels[y0:y1]
        weight = expand(inverse, BLOCK, rows.shape, y0)
        rows -= expand(sky, BLOCK, rows.shape, y0, extrapolate=True)
        rows *= weight
        if band.error is not None:
            # A pixel noisier than its block is weighed down, but a bright source keeps its shape.
            excess = np.maximum(band.error[y0:y1] * weight * error_factor, 1)
            rows -= rows.clip(-5 * excess, 5 * excess) * (1 - 1 / excess)
        np.clip(rows, DARKEST, BRIGHTEST, out=rows)

    SERIAL.strips(normalise_strip, band.pixels.shape)
