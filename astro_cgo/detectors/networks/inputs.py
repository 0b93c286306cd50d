"""The networks' view of an image: the same few planes, whatever its bands, their order and their units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._threads import SERIAL, Threads
from ...filtering.channels import Channels
from ...image.filters import FWHM_PER_SIGMA, expand, shrink, smooth
from ...image.robust import level_and_scatter, thin
from .layout import STRIDES

NARROWEST, WIDEST = 1.9, 5.8  # an image is enlarged, or binned, to bring its PSF's FWHM within these
COLOUR_SOFTENING = 5.0  # colours fade out below about this S/N
ZOOM, ZOOMED_PSF = 4, 0.75  # how much a coarser view is binned, and the sigma of its PSF


@dataclass(frozen=True)
class Inputs:
    """An image at one scale.

    Attributes
    ----------
    coadd, matched : ndarray
        As in `Channels`.
    colours : ndarray
        At half the resolution, the two main ways in which colours depart from the typical one.
    psf, pixel_noise, correlation : float
        The PSF's sigma, the value in ``matched`` of 1 in ``coadd``, and how correlated the noise is.
    binning : float
        How many of the image's pixels lie along one of these.
    sample : ndarray
        The flat indices of some pixels of empty sky.
    """

    coadd: NDArray
    matched: NDArray
    colours: NDArray
    psf: float
    pixel_noise: float
    correlation: float
    binning: float
    sample: NDArray

    @property
    def fwhm(self) -> float:
        return FWHM_PER_SIGMA * self.psf

    @cached_property
    def conditions(self) -> NDArray:
        coloured = self.colours[0].any()
        numbers = 2 * np.log(self.psf / 1.4), 2 * np.log(self.pixel_noise / 4), self.correlation, coloured - 0.5
        return np.array(numbers, np.float32).clip(-3, 3)

    def tile(self, rows: slice, columns: slice) -> dict[str, NDArray]:
        """Return the backbone's inputs for a part that starts at even indices, padded to the last stride."""
        height, width = self.coadd[rows, columns].shape
        shape = -(-np.array([height, width]) // STRIDES[-1]) * STRIDES[-1]
        planes, colours = np.zeros((1, 2, *shape), np.float32), np.zeros((1, 2, *shape // 2), np.float32)
        planes[0, 0, :height, :width], planes[0, 1, :height, :width] = (
            self.coadd[rows, columns],
            self.matched[rows, columns],
        )
        part = self.colours[:, rows.start // 2 :, columns.start // 2 :][:, : (height + 1) // 2, : (width + 1) // 2]
        colours[0, :, : part.shape[1], : part.shape[2]] = part
        return {"planes": planes, "colours": colours, "conditions": self.conditions[None]}

    def to_image(self, boxes: NDArray) -> NDArray:
        """Convert boxes to the image's own pixels."""
        return (boxes + np.array([0.5, 0.5, 0, 0, 0])) * self.binning - [0.5, 0.5, 0, 0, 0]

    def from_image(self, boxes: NDArray) -> NDArray:
        return (boxes + np.array([0.5, 0.5, 0, 0, 0])) / self.binning - [0.5, 0.5, 0, 0, 0]

    def zoomed_out(self) -> "Inputs":
        """Return a coarser view, which looks like an undersampled image, for the largest galaxies."""
        coadd, sample = shrink(self.coadd, ZOOM), _binned_pixels(self.sample, self.coadd.shape, ZOOM)
        coadd *= ZOOM  # as if the noise were white: the edge of a mask then lies that much lower
        matched = smooth(coadd, 1.1 * ZOOMED_PSF)
        pixel_noise = 1 / max(level_and_scatter(matched.take(sample))[1], 0.34)
        colours = np.array([shrink(plane, ZOOM) for plane in self.colours])
        return Inputs(coadd, matched * pixel_noise, colours, ZOOMED_PSF, pixel_noise, 0.0, self.binning * ZOOM, sample)


def _binned_pixels(pixels: NDArray, shape: tuple[int, ...], factor: float) -> NDArray:
    y, x = np.divmod(pixels, shape[1])
    return (y // factor * -(-shape[1] // factor) + x // factor).astype(np.intp)


def make_inputs(channels: Channels, threads: Threads = SERIAL) -> Inputs:
    """Prepare channels that were made with their coadd."""
    assert channels.coadd is not None
    fwhm, planes = FWHM_PER_SIGMA * channels.psf_sigma, (channels.coadd, channels.matched)
    binning = 0.5 if fwhm < NARROWEST else 2 ** max(int(np.ceil(np.log2(fwhm / WIDEST))), 0)
    if binning < 1:
        coadd, matched = (expand(plane, 2, (2 * len(plane), 2 * plane.shape[1])) for plane in planes)
    else:
        coadd, matched = (plane if binning == 1 else shrink(plane, int(binning)) for plane in planes)
    correlation = float(-3 * np.log(2 * channels.roughness * channels.filter_sigma**2)) + (binning < 1)
    sample = _binned_pixels(channels.sample, channels.matched.shape, binning)
    colours = _colours(channels, int(2 * binning), threads)
    return Inputs(
        coadd, matched, colours, channels.psf_sigma / binning, channels.pixel_noise, correlation, binning, sample
    )


def _colours(channels: Channels, binning: int, threads: Threads) -> NDArray:
    """Project the bands' S/N, over its size, on the main axes of the scatter of the sources' colours."""
    shape = [-(-size // binning) for size in channels.matched.shape]
    colours = np.zeros((2, *shape), np.float32)
    if len(channels.bands) == 1:
        return colours
    pixels = thin(np.flatnonzero(channels.matched[::4] > 8), 2048)
    y, x = np.divmod(pixels, channels.matched.shape[1])
    snr = channels.colours(x, 4 * y)
    typical = channels.weights.mean((1, 2), dtype=float)
    typical /= np.linalg.norm(typical)
    across = np.eye(len(typical)) - np.outer(typical, typical)
    departures = across @ (snr / np.linalg.norm(snr, axis=0))
    axes = np.linalg.eigh(departures @ departures.T + across * 1e-6)[1].T[::-1][: min(len(typical) - 1, 2)]
    axes *= np.where(((axes @ departures) ** 3).sum(1) < 0, -1, 1)[:, None]  # so that the bands' order does not matter
    axes = (axes / channels.band_noise).astype(np.float32)

    def project(y0: int, y1: int) -> None:
        rows = slice(y0 * binning, y1 * binning)
        bands = [shrink(band[rows], binning) for band in channels.bands]
        scale = 4 / (np.abs(shrink(channels.matched[rows], binning)) + COLOUR_SOFTENING)
        for axis, plane in zip(axes, colours, strict=False):
            np.clip(
                sum(weight * band for weight, band in zip(axis, bands, strict=True)) * scale, -4, 4, out=plane[y0:y1]
            )

    threads.strips(project, colours.shape[1:])
    return colours
