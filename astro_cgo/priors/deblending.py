"""Divide segments among sources whose places are known from elsewhere."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .. import interop
from .._threads import Threads
from ..astrometry.grid import Grid
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..errors import InputError, InputTypeError
from ..filtering.channels import DEFAULT_ALPHA, Channels, make_channels
from ..filtering.sharp import sharpen
from ..hierarchy.branches import find_peaks, locate
from ..image.filters import FWHM_PER_SIGMA
from ..image.pixels import nearest_pixels
from ..registration import observe
from ..scene.candidates import Nodes
from ..scene.fitting import Scene
from ..segmentation.footprints import whole_islands
from ..segmentation.proximity import suppress_circles
from ..segmentation.segments import Segments, connect
from .reading import read_priors

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage

SNAP = 0.6  # in FWHMs: a point this near a peak of the light is that peak
GUARD, LEAST_GUARD = 0.7, 2.6  # in FWHMs and in pixels: a source holds the pixels this near the place given for it
MARGIN = 1  # in pixels: a point this near the sky may belong to a source outside the segment
CLOSEST = 0.5  # in FWHMs: closer points are one
# A segment's own peak is a source too if it is this many FWHMs from all points, and this much higher.
APART, BRIGHTER = 2.0, 1.3
# A point needs this S/N of its own, and this share of its neighbours' light.
LEAST, CONTRAST = 1.5, 0.1


def deblend_with_prior(
    data: Any,
    segmentation_image: "SegmentationImage",
    prior: Any,
    *,
    mask: Any = None,
    wcs: Any = None,
    n_threads: int | None = None,
) -> "SegmentationImage":
    """Divide each segment among the sources that a prior puts in it, even where the light has no saddle.

    The footprint stays the same. A segment's brightest source keeps its label, and the others get new
    labels above the old ones. A place with no light of its own gets no segment.

    Parameters
    ----------
    data : array-like, `~astropy.nddata.NDData`, list of those, or `~astro_cgo.Observation`
        One or more bands.
    segmentation_image : `~photutils.segmentation.SegmentationImage`
    prior
        As for `~astro_cgo.hierarchy.PriorHierarchy`. The peaks of a map and the centres of boxes mark the sources.
    mask, wcs, n_threads
        As for a detector.

    Returns
    -------
    `~photutils.segmentation.SegmentationImage`
    """
    if not interop.is_segmentation_image(segmentation_image):
        raise InputTypeError(f"segmentation_image must be a SegmentationImage, not {type(segmentation_image).__name__}")
    observation, old = observe(data, mask=mask, wcs=wcs), np.pad(segmentation_image.labels, (1, 0)).astype(np.int64)
    if segmentation_image.shape != observation.shape:
        raise InputError(f"segmentation_image has shape {segmentation_image.shape}, but data has {observation.shape}")
    labels = np.searchsorted(old, segmentation_image.data).astype(np.int32)
    with Threads(n_threads) as threads:
        added = split_segments(calibrate(observation, None, threads), labels, len(old) - 1, prior, 8, threads)
    table = np.concatenate([old, old[-1] + np.arange(1, len(added.seed) + 1)])
    return interop.segmentation_image(table.astype(np.int32 if table[-1] < 2**31 else np.int64)[labels])


def split_segments(
    image: CalibratedImage, labels: NDArray, count: int, prior: Any, connectivity: int, threads: Threads
) -> Segments:
    """Divide labels 1 to ``count`` in place. Return the new sources, from ``count`` + 1 on, whose parents they left."""
    points = np.concatenate([one.points() for one in read_priors(prior, Grid(image.shape, image.wcs))])
    channels = make_channels(image.require_data(), DEFAULT_ALPHA, threads)
    matched, width = channels.matched, labels.shape[1]
    given, points = _place(points, whole_islands(labels, count, matched), channels, threads)
    scene = Scene(channels)
    scene.fit(Nodes(points, channels.filtered_psf_sigma, LEAST, CONTRAST, 0.0))
    found = scene.profiles
    seeds = nearest_pixels(found.centres, width)
    host = labels.take(seeds) * (found.fitted & (scene.owners.take(seeds) == np.arange(1, len(seeds) + 1)))

    # The source with the most light keeps each segment, and all its pixels that no other is brightest in.
    order = np.argsort(-found.flux, kind="stable")
    fitted = np.flatnonzero(host)
    host[order[np.unique(host[order], return_index=True)[1]]] = 0
    _guard(scene.owners, given[fitted], fitted + 1, max(GUARD * FWHM_PER_SIGMA * channels.psf_sigma, LEAST_GUARD))
    seeds = nearest_pixels(given, width)
    host *= labels.take(seeds) == host
    for step in (-MARGIN, MARGIN, -MARGIN * width, MARGIN * width):
        host *= labels.take(seeds + step, mode="clip") > 0
    new = np.flatnonzero(host * (scene.owners.take(seeds) == np.arange(1, len(seeds) + 1)))
    owners = np.where(np.pad(host, (1, 0))[scene.owners] == labels, scene.owners, 0) * (labels > 0)
    table = np.zeros(len(host) + 1, np.int32)
    table[new + 1] = count + np.arange(1, len(new) + 1)
    parts = connect(table[owners], seeds[new], connectivity)
    np.copyto(labels, parts, where=parts > 0)
    return Segments(labels, seeds[new], host[new], found.peak[new])


def _place(points: NDArray, whole: Segments, channels: Channels, threads: Threads) -> tuple[NDArray, NDArray]:
    """Return the sources' places, brightest first: as given, and moved onto the light's peaks where those are near."""
    matched, fwhm, width = channels.matched, FWHM_PER_SIGMA * channels.psf_sigma, channels.matched.shape[1]
    sharp = sharpen(channels, threads)[0]
    peaks = locate(sharp, find_peaks(sharp, 4.0, threads))
    distance, nearest = KDTree(points).query(peaks)
    order = np.argsort(-distance, kind="stable")
    order = order[distance[order] < max(SNAP * fwhm, 1.5)]
    given, points = points, points.copy()
    points[nearest[order]] = peaks[order]

    held, height = (image.take(nearest_pixels(points, width)) for image in (whole.labels, matched))
    highest = np.zeros(len(whole.seed) + 1, np.float32)
    np.maximum.at(highest, held, height)
    summits = locate(matched, whole.seed)
    own = (KDTree(points).query(summits)[0] > APART * max(fwhm, 3)) & (whole.significance > BRIGHTER * highest[1:] + 5)
    points, height = (
        np.concatenate([points[held > 0], summits[own]]),
        np.concatenate([height[held > 0], whole.significance[own]]),
    )
    kept = suppress_circles(points, np.zeros(len(points)), height, max(CLOSEST * fwhm, 1.5))
    kept = kept[np.argsort(-height[kept], kind="stable")]
    return np.concatenate([given[held > 0], summits[own]])[kept], points[kept]


def _guard(owners: NDArray, points: NDArray, labels: NDArray, radius: float) -> None:
    """Give each label the pixels within ``radius`` of its point, unless another point is nearer."""
    steps = np.indices((2 * int(radius) + 3,) * 2).reshape(2, -1).T - int(radius) - 1
    places = (np.rint(points)[:, None] + steps).reshape(-1, 2).clip(0, np.array(owners.shape[::-1]) - 1)
    distance, nearest = KDTree(points).query(places, distance_upper_bound=radius)
    np.put(owners, nearest_pixels(places[distance < np.inf], owners.shape[1]), labels[nearest[distance < np.inf]])
