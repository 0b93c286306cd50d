"""One call of a detector: filter the calibrated bands, find the sources, and apply the caller's limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._threads import Threads
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..filtering.channels import Channels, make_channels
from ..filtering.parameters import DEFAULT_FILTERING, FilterParameters
from ..image.band import Observation, union
from ..segmentation.footprints import divide, find_islands, whole_islands
from ..segmentation.segments import Segments
from .saturation import DEFAULT_SATURATION, SaturationParameters, join_pieces

NO_DEBLENDING = 1.0  # as a contrast: no part has all the light of its group


@dataclass(frozen=True)
class Job:
    """A detector's method and settings, as they apply to one image.

    Attributes
    ----------
    segment : callable
        Finds the sources, from the filtered bands, the connectivity and the threads.
    blank : callable
        Gives no sources, with all the detector's columns, from a shape.
    needs_coadd : bool
        Whether ``segment`` needs the unfiltered sum of the bands.
    fwhm : sequence of float or None
        Of each band, in pixels.
    footprint : bool ndarray or None
        The pixels above the caller's threshold.
    least_detection, least_part : int
        The areas in pixels that a connected group of sources needs, and a source within one.
    alpha, contrast, connectivity
        As for `~astro_cgo.Detector`.
    filtering, saturation
        The tunable numbers of the steps before and after ``segment``.
    """

    segment: Callable[[Channels, int, Threads], Segments]
    blank: Callable[[tuple[int, ...]], Segments]
    needs_coadd: bool
    alpha: float
    fwhm: Sequence[float] | None
    footprint: NDArray | None
    least_detection: int
    least_part: int
    contrast: float
    connectivity: int
    filtering: FilterParameters = DEFAULT_FILTERING
    saturation: SaturationParameters = DEFAULT_SATURATION

    @property
    def has_limits(self) -> bool:
        """Whether the caller asks for anything but the detector's own segments."""
        return self.footprint is not None or self.contrast > 0 or max(self.least_detection, self.least_part) > 1


class Found(NamedTuple):
    """What one call found. ``weights`` is each usable band's share of the detection image, block by block."""

    segments: Segments
    weights: NDArray


def find_labels(observation: Observation, job: Job, threads: Threads) -> tuple[NDArray, int]:
    """Return the labels and their number, doing no more than that needs."""
    if job.footprint is not None and (job.contrast == NO_DEBLENDING or not job.footprint.any()):
        return find_islands(job.footprint, job.least_detection, job.connectivity, threads)
    segments = find_sources(calibrate(observation, job.fwhm, threads), job, threads, discard_image=True).segments
    return segments.labels, len(segments.seed)


def find_sources(image: CalibratedImage, job: Job, threads: Threads, *, discard_image: bool = False) -> Found:
    """Find the sources of a calibrated image. ``discard_image`` is as for `make_channels`."""
    missing = image.missing if job.footprint is None else None
    if image.usable:
        # Pipelines that give a threshold have smoothed the image already.
        smoothed = job.footprint is not None
        channels = make_channels(
            image,
            job.alpha,
            threads,
            smoothed=smoothed,
            coadd=job.needs_coadd,
            discard_image=discard_image,
            parameters=job.filtering,
        )
        weights = channels.weights
        snr = channels.matched
        unknown = union(*(mask for band in image.bands for mask in (band.missing, band.saturated)))
        del image  # frees the unfiltered bands before the search, unless the caller keeps them
        segments = job.segment(channels, job.connectivity, threads)
        if unknown is not None:
            segments = join_pieces(segments, unknown, channels, job.saturation)
    else:
        weights = np.zeros((0, 1, 1), np.float32)
        snr = np.zeros(image.shape, np.float32)
        segments = job.blank(image.shape)

    if job.has_limits:
        segments = _apply_limits(segments, snr, job, threads)
    # Gaps were filled so that a source could be found across them, but they belong to no segment.
    if missing is not None:
        segments.labels[missing] = 0
        segments = segments.keep(segments.areas() >= min(job.least_detection, job.least_part), threads)
    return Found(segments, weights)


def _apply_limits(segments: Segments, snr: NDArray, job: Job, threads: Threads) -> Segments:
    """Share the footprint among the sources that are large and bright enough."""
    footprint = segments.labels > 0 if job.footprint is None else job.footprint
    islands, count = find_islands(footprint, job.least_detection, job.connectivity, threads)
    whole = whole_islands(islands, count, snr)
    return divide(whole, segments, snr, job.least_part, job.contrast, job.connectivity, threads)
