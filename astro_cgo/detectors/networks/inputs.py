"""The networks' view of an image: the same few planes, whatever its bands, their order and their units.

Training prepares its examples with this code, so a model depends on the constants here. They were
chosen by trial on simulated fields.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._threads import SERIAL, Threads
from ...filtering.channels import Channels
from ...image.filters import FWHM_PER_SIGMA, expand, shrink, smooth
from ...image.robust import level_and_scatter, thin
from .layout import STRIDES

MIN_FWHM = 1.9  # pixels: an image with a narrower PSF is enlarged
MAX_FWHM = 5.8  # pixels: one with a wider PSF is binned
TYPICAL_PSF_SIGMA = 1.4  # pixels; this and the next are the values at which their conditions are 0
TYPICAL_PIXEL_NOISE = 4

# The binned view, in which the largest galaxies are found.
ZOOM = 4  # pixels along one of its own
ZOOMED_PSF_SIGMA = 0.75  # in its own pixels
ZOOMED_FILTER_SIGMA = 1.1 * ZOOMED_PSF_SIGMA
ZOOMED_MIN_NOISE = 0.34  # what that filter leaves of white noise of 1

# The colour planes.
COLOUR_SAMPLE_SNR = 8  # the colours' main axes are those of the pixels above this
COLOUR_SAMPLE_SIZE = 2048  # pixels
COLOUR_SAMPLE_STEP = 4  # rows
COLOUR_SOFTENING = 5.0  # colours fade out below about this S/N
COLOUR_GAIN = 4  # brings the planes to values near 1
COLOUR_LIMIT = 4

# Added to a box, this measures its centre from the image's corner, about which binning scales.
_TO_CORNER = np.array([0.5, 0.5, 0, 0, 0])


@dataclass(frozen=True)
class Inputs:
    """An image at one scale. Its pixels are the network's "input pixels".

    Attributes
    ----------
    coadd, matched : ndarray
        As in `Channels`.
    colours : ndarray
        At half the resolution, the two main ways in which colours depart from the typical one.
    psf_sigma : float
    pixel_noise : float
        The value in ``matched`` of 1 in ``coadd``.
    correlation : float
        How correlated the noise is: about 0 if it is white.
    binning : float
        How many of the image's pixels lie along one of these.
    sky_sample : ndarray
        The flat indices of some pixels of empty sky.
    """

    coadd: NDArray
    matched: NDArray
    colours: NDArray
    psf_sigma: float
    pixel_noise: float
    correlation: float
    binning: float
    sky_sample: NDArray

    @property
    def fwhm(self) -> float:
        return FWHM_PER_SIGMA * self.psf_sigma

    @cached_property
    def conditions(self) -> NDArray:
        """What the network is told of the whole image, each scaled to a range near -1 to 1."""
        has_colours = self.colours[0].any()
        numbers = (
            2 * np.log(self.psf_sigma / TYPICAL_PSF_SIGMA),
            2 * np.log(self.pixel_noise / TYPICAL_PIXEL_NOISE),
            self.correlation,
            has_colours - 0.5,
        )
        return np.array(numbers, np.float32).clip(-3, 3)

    def tile(self, rows: slice, columns: slice) -> dict[str, NDArray]:
        """Return the backbone's inputs for a part that starts at even indices, padded to the last stride."""
        height, width = self.coadd[rows, columns].shape
        padded_shape = -(-np.array([height, width]) // STRIDES[-1]) * STRIDES[-1]
        planes = np.zeros((1, 2, *padded_shape), np.float32)
        planes[0, 0, :height, :width] = self.coadd[rows, columns]
        planes[0, 1, :height, :width] = self.matched[rows, columns]

        top, left = rows.start // 2, columns.start // 2
        part = self.colours[:, top : top + (height + 1) // 2, left : left + (width + 1) // 2]
        colours = np.zeros((1, 2, *padded_shape // 2), np.float32)
        colours[0, :, : part.shape[1], : part.shape[2]] = part
        return {"planes": planes, "colours": colours, "conditions": self.conditions[None]}

    def to_image(self, boxes: NDArray) -> NDArray:
        """Convert boxes to the image's own pixels."""
        return (boxes + _TO_CORNER) * self.binning - _TO_CORNER

    def from_image(self, boxes: NDArray) -> NDArray:
        """Convert boxes from the image's own pixels."""
        return (boxes + _TO_CORNER) / self.binning - _TO_CORNER

    def zoomed_out(self) -> "Inputs":
        """Return a binned view, which looks like an undersampled image, for the largest galaxies."""
        coadd = shrink(self.coadd, ZOOM)
        coadd *= ZOOM  # as if the noise were white: the edge of a mask then lies that much lower
        matched = smooth(coadd, ZOOMED_FILTER_SIGMA)
        sky_sample = _binned_pixels(self.sky_sample, self.coadd.shape, ZOOM)
        scatter = level_and_scatter(matched.take(sky_sample))[1]
        pixel_noise = 1 / max(scatter, ZOOMED_MIN_NOISE)
        return Inputs(
            coadd=coadd,
            matched=matched * pixel_noise,
            colours=np.array([shrink(plane, ZOOM) for plane in self.colours]),
            psf_sigma=ZOOMED_PSF_SIGMA,
            pixel_noise=pixel_noise,
            correlation=0.0,
            binning=self.binning * ZOOM,
            sky_sample=sky_sample,
        )


def make_inputs(channels: Channels, threads: Threads = SERIAL) -> Inputs:
    """Prepare channels that were made with their coadd."""
    assert channels.coadd is not None
    binning = _choose_binning(FWHM_PER_SIGMA * channels.psf_sigma)

    # Filtered white noise has a roughness of 1 / (2 sigma^2), and correlated noise has less.
    correlation = float(-3 * np.log(2 * channels.roughness * channels.filter_sigma**2))
    if binning < 1:
        correlation += 1  # interpolation correlates it further
    return Inputs(
        coadd=_resample(channels.coadd, binning),
        matched=_resample(channels.matched, binning),
        colours=_colour_planes(channels, int(2 * binning), threads),
        psf_sigma=channels.psf_sigma / binning,
        pixel_noise=channels.pixel_noise,
        correlation=correlation,
        binning=binning,
        sky_sample=_binned_pixels(channels.sample, channels.matched.shape, binning),
    )


def _choose_binning(fwhm: float) -> float:
    """Return the power of 2 that brings a PSF's width within the range that the network knows."""
    if fwhm < MIN_FWHM:
        return 0.5
    return 2 ** max(int(np.ceil(np.log2(fwhm / MAX_FWHM))), 0)


def _resample(plane: NDArray, binning: float) -> NDArray:
    if binning < 1:
        return expand(plane, 2, (2 * plane.shape[0], 2 * plane.shape[1]))
    return plane if binning == 1 else shrink(plane, int(binning))


def _binned_pixels(pixels: NDArray, shape: tuple[int, ...], factor: float) -> NDArray:
    """Convert flat indices of an image to those of its binned copy."""
    y, x = np.divmod(pixels, shape[1])
    binned_width = -(-shape[1] // factor)
    return (y // factor * binned_width + x // factor).astype(np.intp)


def _colour_planes(channels: Channels, binning: int, threads: Threads) -> NDArray:
    """Project the bands' S/N, over its size, on the main axes of the scatter of the sources' colours."""
    shape = [-(-size // binning) for size in channels.matched.shape]
    colours = np.zeros((2, *shape), np.float32)
    if len(channels.bands) == 1:
        return colours
    axes = (_colour_axes(channels) / channels.band_noise).astype(np.float32)

    def project(y0: int, y1: int) -> None:
        rows = slice(y0 * binning, y1 * binning)
        bands = [shrink(band[rows], binning) for band in channels.bands]
        scale = COLOUR_GAIN / (np.abs(shrink(channels.matched[rows], binning)) + COLOUR_SOFTENING)
        for axis, plane in zip(axes, colours, strict=False):  # two bands have only one axis
            projection = sum(weight * band for weight, band in zip(axis, bands, strict=True))
            np.clip(projection * scale, -COLOUR_LIMIT, COLOUR_LIMIT, out=plane[y0:y1])

    threads.strips(project, colours.shape[1:])
    return colours


def _colour_axes(channels: Channels) -> NDArray:
    """Return the one or two principal components of bright pixels' departures from the typical colour, as rows."""
    bright = np.flatnonzero(channels.matched[::COLOUR_SAMPLE_STEP] > COLOUR_SAMPLE_SNR)
    y, x = np.divmod(thin(bright, COLOUR_SAMPLE_SIZE), channels.matched.shape[1])
    snr = channels.colours(x, COLOUR_SAMPLE_STEP * y)

    typical = channels.weights.mean((1, 2), dtype=float)
    typical /= np.linalg.norm(typical)
    perpendicular = np.eye(len(typical)) - np.outer(typical, typical)
    departures = perpendicular @ (snr / np.linalg.norm(snr, axis=0))

    # The small term keeps the axes perpendicular to the typical colour even if no pixel is bright.
    eigenvectors = np.linalg.eigh(departures @ departures.T + perpendicular * 1e-6)[1]
    largest_first = eigenvectors.T[::-1]
    axes = largest_first[: min(len(typical) - 1, 2)]

    # An eigenvector's sign is arbitrary. Fixing it by the skew makes the bands' order irrelevant.
    skew = ((axes @ departures) ** 3).sum(1)
    axes *= np.where(skew < 0, -1, 1)[:, None]
    return axes
