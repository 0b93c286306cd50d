"""The synthesized channels along which max-trees are built. Each is in units of its own noise."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import channels as kernels
from .._threads import Threads
from ..calibration.image import CalibratedBand, CalibratedImage
from ..errors import InputError
from ..image.filters import FWHM_PER_SIGMA, smooth, white_noise_gain
from .parameters import DEFAULT_FILTERING, FilterParameters
from .significance import chi_threshold, gaussian_threshold, with_skew

DEFAULT_ALPHA = 2e-6  # false sources for each pixel of empty sky: two in a megapixel

MAX_FWHM = 1e4  # pixels, for a band of any origin, such as a coarse one on a fine grid; the filter's cost grows with it
CORRELATION_RANGE = (1e-3, 0.99)  # of adjacent pixels; keeps its logarithm finite and negative
PIXEL_VARIANCE = 0.1  # square pixels: about 1/12, that of a pixel's own top-hat
# A 2-D Gaussian filter multiplies the skewness of white noise by this, times its gain for the standard deviation.
FILTERED_SKEW = 4 / 3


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
    parameters : `FilterParameters`
        Those that it was made with, which also govern the channels that are derived from it.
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
    parameters: FilterParameters

    @property
    def filtered_psf_sigma(self) -> float:
        """The sigma of a point source in ``matched``, in pixels."""
        return float(np.hypot(self.psf_sigma, self.filter_sigma))

    def colours(self, x: NDArray, y: NDArray) -> NDArray:
        """Return each band's S/N at the pixels nearest to some places, with the bands along a new first axis."""
        height, width = self.matched.shape
        rows = np.minimum(np.maximum(y + 0.5, 0), height - 1).astype(int)
        columns = np.minimum(np.maximum(x + 0.5, 0), width - 1).astype(int)
        return (self.bands[:, rows, columns].T / self.band_noise).T


class _BandFilter(NamedTuple):
    """The Gaussians of one band, in pixels: its PSF, its filter, and that by which its noise was smoothed."""

    psf_sigma: float
    filter_sigma: float
    noise_blur_variance: float


def make_channels(
    image: CalibratedImage,
    alpha: float,
    threads: Threads,
    *,
    smoothed: bool = False,
    coadd: bool = False,
    discard_image: bool = False,
    parameters: FilterParameters = DEFAULT_FILTERING,
) -> Channels:
    """Filter each band for compact sources, combine the bands, and find the S/N that noise passes at a rate ``alpha``.

    Data that are ``smoothed`` already get little filtering. ``coadd`` asks for `Channels.coadd`.
    A caller that made the image, and will not use its pixels again, may say ``discard_image``. The channels then
    take over its memory, which saves a tenth of the time of a search.
    """
    filters = [_choose_filter(band, smoothed, parameters) for band in image.usable]
    # In the image's own workspace, each band is filtered into the plane before its own, and their sum takes the last.
    workspace = image.workspace if discard_image and not coadd else np.empty_like(image.workspace)
    bands = workspace[:-1]
    band_noise, band_skew = _filter_bands(image, filters, bands, threads)
    colour = image.colour
    if colour is None:
        colour = _typical_colour(bands, band_noise, image.bright_blocks, parameters)
    weights = image.depth * colour.astype(np.float32)[:, None, None]
    weights /= np.maximum(np.sqrt((weights * weights).sum(0)), 1e-9)

    # The sum's widths are the bands', averaged as inverse variances by each band's share of the squared S/N.
    shares = colour * colour
    band_sigmas = np.array([(one.psf_sigma, one.filter_sigma) for one in filters])
    psf_sigma, filter_sigma = ((shares @ band_sigmas**-2) ** -0.5).tolist()
    if not math.isfinite(psf_sigma):
        raise InputError("the bands' colour must be finite, and not zero in every band")

    # The noise of the sum is measured, not derived, as the bands may share noise.
    sky = image.sky_sample.outside(image.missing)
    scatter, x_gradient, y_gradient = kernels.combined_noise(bands, band_noise, weights, sky.pixels, sky.blocks)
    scatter = max(scatter, 1.0)
    # White noise smoothed by a Gaussian of variance v has a roughness of 0.5 / v. Allow no less than half of that.
    blur_variance = filter_sigma**2 + max(one.noise_blur_variance for one in filters) + PIXEL_VARIANCE
    roughness = max(x_gradient * y_gradient / scatter**2, 0.25 / blur_variance)

    threshold, chi_offset = _thresholds(alpha, roughness, scatter, colour, band_skew, parameters)
    matched = _combine(bands, band_noise, weights, 1 / scatter, workspace[-1], threads, chi_offset, threshold)
    pixel_noise = 1 / float(shares @ band_noise)
    unfiltered = None
    if coadd:
        unfiltered = _combine(image.snr, band_noise, weights, 1 / pixel_noise, np.empty_like(matched), threads)
    return Channels(
        matched=matched,
        sample=sky.pixels,
        bands=bands,
        band_noise=band_noise,
        weights=weights,
        colour=colour,
        snr_threshold=threshold,
        roughness=roughness,
        psf_sigma=psf_sigma,
        filter_sigma=filter_sigma,
        pixel_noise=pixel_noise,
        coadd=unfiltered,
        parameters=parameters,
    )


def _check_calibration(band: CalibratedBand) -> None:
    """Raise unless a band's PSF and noise can size a filter, and keep NaN out of the channels."""
    if not 0 < band.fwhm <= MAX_FWHM:
        raise InputError(f"the PSF's fwhm must be above 0 and at most {MAX_FWHM:g} pixels, not {band.fwhm!r}")
    if not math.isfinite(sum(band.noise_stats)):
        raise InputError(
            f"the noise of {band.name or 'the data'} cannot be measured, as its values overflow: "
            "mask any pixels that hold a huge number in place of no data"
        )


def _choose_filter(band: CalibratedBand, smoothed: bool, parameters: FilterParameters) -> _BandFilter:
    """Choose the Gaussian that gives a typical faint source the highest S/N in a band's noise."""
    _check_calibration(band)
    psf_sigma = band.fwhm / FWHM_PER_SIGMA

    # White noise smoothed by a Gaussian of variance v has a correlation of exp(-0.25 / v) between adjacent pixels.
    lowest, highest = CORRELATION_RANGE
    correlation = min(max(band.noise_stats.correlation, lowest), highest)
    noise_blur_variance = -0.25 / math.log(correlation) * min(correlation / parameters.full_correlation, 1)

    # In such noise, the best filter for a Gaussian source of sigma s has the variance s**2 - 2 v.
    best_variance = (parameters.source_width * psf_sigma) ** 2 - 2 * noise_blur_variance
    min_width = parameters.min_filter_width_smoothed if smoothed else parameters.min_filter_width
    filter_sigma = max(best_variance, (min_width * psf_sigma) ** 2) ** 0.5
    return _BandFilter(psf_sigma, filter_sigma, noise_blur_variance)


def _filter_bands(
    image: CalibratedImage, filters: list[_BandFilter], filtered: NDArray, threads: Threads
) -> tuple[NDArray, NDArray]:
    """Fill the cube ``filtered``, and return the standard deviation and the skewness of each band's noise in it."""
    noise = np.empty(len(filters))
    skew = np.empty(len(filters))
    for row, (band, chosen) in enumerate(zip(image.usable, filters, strict=True)):
        smooth(band.snr, chosen.filter_sigma, threads, out=filtered[row])
        white_noise = white_noise_gain(chosen.filter_sigma)
        measured_noise = kernels.sample_scatter(filtered[row], image.sky_sample.outside(band.missing).pixels)
        noise[row] = max(measured_noise, white_noise)
        skew[row] = FILTERED_SKEW * white_noise * band.noise_stats.skewness
    return noise, skew


def _typical_colour(bands: NDArray, noise: NDArray, bright_blocks: NDArray, parameters: FilterParameters) -> NDArray:
    """Return the unit vector of the S/N that the field's bright sources have in each band."""
    colour = np.full(len(bands), parameters.flat_colour_weight / len(bands) ** 0.5)
    kernels.add_colours(bands, noise, bright_blocks, colour)
    return colour / (colour @ colour) ** 0.5


def _thresholds(
    alpha: float, roughness: float, scatter: float, colour: NDArray, band_skew: NDArray, parameters: FilterParameters
) -> tuple[float, float]:
    """Return the S/N at which the bands' sum is significant, and by how much their chi must exceed that to be so.

    With one band there is no chi, and the excess is infinite.
    """
    n_bands = len(colour)
    linear_share = parameters.linear_share
    if n_bands == 1:
        linear_share *= parameters.single_band_factor
    skew_of_sum = float((colour * colour * colour) @ band_skew)
    threshold = with_skew(gaussian_threshold(alpha * linear_share / roughness), skew_of_sum)
    if n_bands == 1:
        return threshold, math.inf
    chi = chi_threshold(alpha * parameters.chi_share / roughness, n_bands)
    return threshold, with_skew(chi, max(band_skew.tolist())) * scatter - threshold


def _combine(
    bands: NDArray,
    noise: NDArray,
    weights: NDArray,
    scale: float,
    out: NDArray,
    threads: Threads,
    chi_offset: float = math.inf,
    snr_threshold: float = 0.0,
) -> NDArray:
    """Return, in ``out``, the bands' weighted sum times ``scale`` or, if higher, their chi less ``chi_offset``."""
    threads.strips(partial(kernels.combine, bands, noise, weights, scale, chi_offset, snr_threshold, out), out.shape)
    return out
