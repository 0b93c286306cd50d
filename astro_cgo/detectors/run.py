"""One call of a detector: calibrate the bands, find the sources, and apply the caller's limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..filtering.channels import Channels, make_channels
from ..image.band import Observation, union
from ..segmentation.footprints import divide, find_islands, whole_islands
from ..segmentation.segments import Segments
from .saturation import join_pieces

DEFAULT_PIXELS, DEFAULT_CONTRAST = 5, 0.001  # with a threshold; without one there is no such limit


@dataclass(frozen=True)
class Job:
    """A detector's settings and method, as they apply to one call. A contrast of 1 means no deblending."""

    segment: Callable[[Channels, int, Threads], Segments]
    blank: Callable[[tuple[int, ...]], Segments]  # gives no sources, with all the detector's columns
    coadd: bool  # whether ``segment`` needs the unfiltered sum of the bands
    alpha: float
    fwhm: Sequence[float] | None
    footprint: NDArray | None
    n_pixels: tuple[int, int]
    contrast: float
    connectivity: int


@dataclass(frozen=True)
class Run:
    """What one call found. ``weights`` is each calibrated band's share of the detection image, block by block."""

    segments: Segments
    weights: NDArray


def label(observation: Observation, job: Job, threads: Threads) -> tuple[NDArray, int]:
    """Return the labels and their number, doing no more than that needs."""
    if job.footprint is not None and (job.contrast == 1 or not job.footprint.any()):
        return find_islands(job.footprint, job.n_pixels[0], job.connectivity, threads)
    segments = run(calibrate(observation, job.fwhm, threads), job, threads).segments
    return segments.labels, len(segments.seed)


def run(image: CalibratedImage, job: Job, threads: Threads) -> Run:
    """Find the sources."""
    footprint = job.footprint
    if not image.usable:
        found, light = job.blank(image.shape), np.zeros(image.shape, np.float32)
        weights = np.zeros((0, 1, 1), np.float32)
    else:
        channels = make_channels(image, job.alpha, threads, smoothed=footprint is not None, coadd=job.coadd)
        weights = channels.weights
        found, light = job.segment(channels, job.connectivity, threads), channels.matched
        if (unknown := union(*(mask for band in image.bands for mask in (band.missing, band.saturated)))) is not None:
            found = join_pieces(found, unknown, channels)

    if footprint is not None or job.contrast or max(job.n_pixels) > 1:
        footprint = found.labels > 0 if footprint is None else footprint
        whole = whole_islands(*find_islands(footprint, job.n_pixels[0], job.connectivity, threads), light)
        found = divide(whole, found, light, job.n_pixels[1], job.contrast, job.connectivity, threads)
    if job.footprint is None and (missing := image.missing) is not None:
        found.labels[missing] = 0
        found = found.keep(found.areas() >= min(job.n_pixels), threads)
    return Run(found, weights)
