"""The synthesized channels along which max-trees are built. Each is in units of its own noise."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._kernels import channels as kernels
from .._threads import Threads
from ..calibration.image import CalibratedBand, CalibratedImage
from ..image.filters import FWHM_PER_SIGMA, smooth, white_noise_gain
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
    bands, band_noise : ndarray
        Each filtered band, and its noise.
    weights : ndarray
        For each band and block, its weight in the typical colour; the squares add up to 1.
    colour : ndarray
        That colour, as a unit vector of S/N at the bands' typical depths.
    snr_threshold : float
        The S/N in ``matched`` at which a peak is significant.
    roughness : float
        The variance of the gradient of the noise in ``matched``.
    psf_sigma, filter_sigma : float
        The sigma in pixels of the PSF, and of the filter.
    pixel_noise : float
        The value in ``matched`` of even light of one sigma a pixel, in the combined bands.
    coadd : ndarray or None
        If asked for, the combined bands before filtering, in those sigmas.
    """

    matched: NDArray
    sample: NDArray
    bands: NDArray
    band_noise: NDArray
    weights: NDArray
    colour: NDArray
    snr_threshold: float
    roughness: float
    psf_sigma: float
    filter_sigma: float
    pixel_noise: float
    coadd: NDArray | None

    @property
    def filtered_psf_sigma(self) -> float:
        """The sigma of a point source in ``matched``."""
        return float(np.hypot(self.psf_sigma, self.filter_sigma))

    def colours(self, x: NDArray, y: NDArray) -> NDArray:
        """Return each band's S/N at some places, with the bands along a new first axis."""
        height, width = self.matched.shape
        rows, columns = (np.minimum(np.maximum(a + 0.5, 0), n - 1).astype(int) for a, n in ((y, height), (x, width)))
        return (self.bands[:, rows, columns].T / self.band_noise).T


def _filter_widths(band: CalibratedBand, smoothed: bool) -> tuple[float, float, float]:
    """Return the sigmas of a band's PSF and of its filter, and the variance by which its noise was smoothed."""
    # The best filter for a Gaussian source of sigma s, in noise smoothed by c, has sigma**2 = s**2 - 2 c**2.
    psf, rho = band.fwhm / FWHM_PER_SIGMA, min(max(band.noise_stats.correlation, 1e-3), 0.99)
    smoothing = -0.25 / math.log(rho) * min(rho / 0.4, 1)
    return psf, max((WIDTH * psf) ** 2 - 2 * smoothing, ((0.3 if smoothed else 0.9) * psf) ** 2) ** 0.5, smoothing


def make_channels(
    image: CalibratedImage, alpha: float, threads: Threads, *, smoothed: bool = False, coadd: bool = False
) -> Channels:
    """Filter and combine the bands; ``smoothed`` data need little filtering."""
    widths, count = [_filter_widths(band, smoothed) for band in image.usable], len(image.usable)
    bands, matched = np.empty_like(image.snr), np.empty(image.shape, np.float32)
    noise, skew = np.empty((2, count))
    for row, (band, (_, blur, _)) in enumerate(zip(image.usable, widths, strict=True)):
        filtered, white = smooth(band.snr, blur, threads, out=bands[row]), white_noise_gain(blur)
        noise[row] = max(kernels.sample_scatter(filtered, image.sky_sample.outside(band.missing).pixels), white)
        skew[row] = 4 / 3 * white * band.noise_stats.skewness

    colour = _typical_colour(bands, noise, image.bright_blocks) if image.colour is None else image.colour
    weights = image.depth * colour.astype(np.float32)[:, None, None]
    weights /= np.maximum(np.sqrt((weights * weights).sum(0)), 1e-9)
    sample, shares = image.sky_sample.outside(image.missing), colour * colour
    scatter, across, down = kernels.combined_noise(bands, noise, weights, *sample)  # the bands may share noise
    psf, blur = ((shares @ np.array(widths)[:, :2] ** -2) ** -0.5).tolist()
    scatter, smoothing = max(scatter, 1.0), max(width[2] for width in widths)
    roughness = max(across * down / scatter**2, 0.25 / (blur**2 + smoothing + 0.1))

    share, penalty = 1.5 * LINEAR_SHARE if count == 1 else LINEAR_SHARE, math.inf
    level = with_skew(gaussian_level(alpha * share / roughness), float(shares * colour @ skew))
    if count > 1:
        penalty = with_skew(chi_level(alpha * CHI_SHARE / roughness, count), max(skew.tolist())) * scatter - level
    threads.strips(partial(kernels.combine, bands, noise, weights, 1 / scatter, penalty, level, matched), matched.shape)
    pixel_noise, total = 1 / float(shares @ noise), None
    if coadd:
        total = np.empty_like(matched)
        threads.strips(
            partial(kernels.combine, image.snr, noise, weights, 1 / pixel_noise, math.inf, 0, total), total.shape
        )
    return Channels(
        matched, sample.pixels, bands, noise, weights, colour, level, roughness, psf, blur, pixel_noise, total
    )


def _typical_colour(bands: NDArray, noise: NDArray, bright: NDArray) -> NDArray:
    """Return the unit vector of the S/N that the field's bright sources have in each band."""
    colour = np.full(len(bands), 2 / len(bands) ** 0.5)
    kernels.add_colours(bands, noise, bright, colour)
    return colour / (colour @ colour) ** 0.5
