"""The synthesized channels along which max-trees are built. Each is in units of its own noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._kernels import filters
from .._threads import Threads
from ..errors import InputError
from ..image.band import Observation
from ..image.blocks import BLOCK
from ..image.calibration import Calibrated, calibrate, missing_everywhere
from ..image.filters import FWHM_PER_SIGMA, expand, smooth, white_noise_gain
from ..image.robust import level_and_scatter
from .significance import CHI_SHARE, LINEAR_SHARE, chi_level, gaussian_level, with_skew

DEFAULT_ALPHA = 2e-6
WIDTH = 1.1  # of a typical faint source, in PSFs


@dataclass(frozen=True)
class Channels:
    """The bands, filtered and combined.

    Attributes
    ----------
    matched : ndarray
        The S/N of a compact source at each pixel, in the field's typical colour or, where that is
        more significant, in its own.
    sample : ndarray
        The flat indices of some pixels of empty sky.
    bands, band_noise : list of ndarray, ndarray
        Each filtered band, and its noise.
    weights : ndarray
        For each band and block, its weight in the typical colour; the squares add up to 1.
    colour : ndarray
        That colour, as a unit vector of S/N at the bands' typical depths.
    level : float
        The S/N in ``matched`` at which a peak is significant.
    roughness : float
        The variance of the gradient of the noise in ``matched``.
    psf, blur : float
        The sigma in pixels of the PSF, and of the filter.
    pixel_noise : float
        The value in ``matched`` of even light of one sigma a pixel, in the combined bands.
    coadd : ndarray or None
        If asked for, the combined bands before filtering, in those sigmas.
    """

    matched: NDArray
    sample: NDArray
    bands: list[NDArray]
    band_noise: NDArray
    weights: NDArray
    colour: NDArray
    level: float
    roughness: float
    psf: float
    blur: float
    pixel_noise: float
    coadd: NDArray | None

    @property
    def grain(self) -> float:
        """The sigma of a point source in ``matched``."""
        return float(np.hypot(self.psf, self.blur))

    def colours(self, x: NDArray, y: NDArray) -> NDArray:
        """Return each band's S/N at some places, with the bands along a new first axis."""
        height, width = self.matched.shape
        pixel = np.rint(y).clip(0, height - 1).astype(int) * width + np.rint(x).clip(0, width - 1).astype(int)
        return np.array([band.take(pixel) / noise for band, noise in zip(self.bands, self.band_noise, strict=True)])


def make_channels(
    image: Calibrated, alpha: float, threads: Threads, *, smoothed: bool = False, coadd: bool = False
) -> Channels:
    """Filter and combine the bands, using up ``image.pixels``; ``smoothed`` data need little filtering."""
    psf = np.array([band.fwhm for band in image.bands]) / FWHM_PER_SIGMA
    # The best filter for a Gaussian source of sigma s, in noise smoothed by c, has sigma**2 = s**2 - 2 c**2.
    rho = np.clip([band.texture.correlation for band in image.bands], 1e-3, 0.99)
    smoothing = -0.25 / np.log(rho) * np.minimum(rho / 0.4, 1)
    blur = np.sqrt(np.maximum((WIDTH * psf) ** 2 - 2 * smoothing, ((0.3 if smoothed else 0.9) * psf) ** 2))

    bands, unfiltered, spare = [], [], np.empty_like(image.pixels[0])
    for sigma in blur:
        bands.append(smooth(image.pixels[0], sigma, threads, out=spare))
        spare = image.pixels.pop(0)
        if coadd:
            unfiltered.append(spare)
            spare = np.empty_like(spare)
    white = np.array([white_noise_gain(sigma) for sigma in blur])
    measured = [_scatter(band.take(image.sample[good])) for band, good in zip(bands, image.sampled, strict=True)]
    noise = np.maximum(measured, white)

    colour = _typical_colour(bands, noise, image.bright) if image.colour is None else image.colour
    weights = image.depth * colour[:, None, None].astype(np.float32)
    weights /= np.maximum(np.sqrt((weights**2).sum(0)), 1e-9)
    sample = image.sample[image.sampled.any(0)]
    scatter, roughness = _combined_noise(bands, noise, weights, sample)
    mean_psf, mean_blur = (float((colour**2 / widths**2).sum() ** -0.5) for widths in (psf, blur))
    roughness = max(roughness, 0.25 / (mean_blur**2 + float(smoothing.max()) + 0.1))

    skew = 4 / 3 * white * [band.texture.skewness for band in image.bands]
    share = LINEAR_SHARE if len(bands) > 1 else 1.5 * LINEAR_SHARE
    level = with_skew(gaussian_level(alpha * share / roughness), float((colour**3 * skew).sum()))
    chi = with_skew(chi_level(alpha * CHI_SHARE / roughness, len(bands)), float(skew.max())) * scatter
    matched = spare

    def combine(y0: int, y1: int) -> None:
        total = matched[y0:y1].reshape(-1)
        total[:] = 0
        power = np.zeros_like(total)
        for band, sigma, weight in zip(bands, noise, weights, strict=True):
            rows = band[y0:y1]
            filters.add_band(rows.ravel(), expand(weight, BLOCK, rows.shape, y0).ravel(), 1 / sigma, total, power)
        filters.join_channels(total, power, 1 / scatter, chi - level if len(bands) > 1 else np.inf, level)

    threads.strips(combine, matched.shape)
    pixel_noise = 1 / float((colour**2 * noise).sum())
    total = _add_up(unfiltered, weights / (noise * pixel_noise)[:, None, None], threads) if coadd else None
    return Channels(
        matched, sample, bands, noise, weights, colour, level, roughness, mean_psf, mean_blur, pixel_noise, total
    )


def filter_bands(observation: Observation, threads: Threads) -> tuple[Channels, NDArray | None]:
    """Return the channels of an image with all defaults, and where no band has data."""
    if (image := calibrate(observation, None, threads)) is None:
        raise InputError("data is blank: it has no pixels, or one value only")
    return make_channels(image, DEFAULT_ALPHA, threads), missing_everywhere(image.bands)


def _add_up(bands: list[NDArray], weights: NDArray, threads: Threads) -> NDArray:
    """Return the weighted sum of some bands, which are used up."""
    weights = weights.astype(np.float32)

    def add(y0: int, y1: int) -> None:
        for band, weight in zip(bands, weights, strict=True):
            band[y0:y1] *= expand(weight, BLOCK, band[y0:y1].shape, y0)
            if band is not bands[0]:
                bands[0][y0:y1] += band[y0:y1]

    threads.strips(add, bands[0].shape)
    return bands[0]


def _scatter(values: NDArray) -> float:
    return level_and_scatter(values)[1]


def _typical_colour(bands: list[NDArray], noise: NDArray, bright: NDArray) -> NDArray:
    """Return the unit vector of the S/N that the field's bright sources have in each band."""
    colour = np.ones(len(bands))
    if len(bands) > 1 and len(bright):
        place = np.arange(BLOCK**2)
        y = np.minimum(bright[:, :1] * BLOCK + place // BLOCK, bands[0].shape[0] - 1)
        x = np.minimum(bright[:, 1:] * BLOCK + place % BLOCK, bands[0].shape[1] - 1)
        pixels = y * bands[0].shape[1] + x
        snr = np.array([band.take(pixels) / sigma for band, sigma in zip(bands, noise, strict=True)])
        peaks = snr[:, np.arange(len(bright)), snr.sum(0).argmax(1)].clip(1e-6)
        colour = 2 * colour / len(bands) ** 0.5 + (peaks / np.linalg.norm(peaks, axis=0)).sum(1)
    return colour / np.linalg.norm(colour)


def _combined_noise(bands: list[NDArray], noise: NDArray, weights: NDArray, sample: NDArray) -> tuple[float, float]:
    """Return the scatter and the roughness of the weighted sum, whose bands may share noise."""
    width = bands[0].shape[1]
    block = sample // width // BLOCK * weights.shape[2] + sample % width // BLOCK
    pixels = sample + np.array([[0], [1], [width]])
    here, right, below = sum(
        band.take(pixels, mode="clip") * (weight.take(block) / np.float32(sigma))
        for band, sigma, weight in zip(bands, noise, weights, strict=True)
    )  # type: ignore[misc]
    scatter = max(_scatter(here), 1.0)
    return scatter, _scatter(here - right) * _scatter(here - below) / scatter**2
