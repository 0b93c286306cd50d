"""Divide segments among sources whose places are known from elsewhere."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from .. import interop
from .._numbers import check_connectivity
from .._threads import Threads
from ..astrometry.grid import Grid
from ..astrometry.sizes import psf_widths
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..errors import InputError, InputTypeError
from ..filtering.channels import DEFAULT_ALPHA, Channels, make_channels
from ..filtering.sharp import sharpen
from ..hierarchy.branches import find_peaks
from ..image.band import Observation
from ..image.filters import FWHM_PER_SIGMA
from ..image.inputs import check_band_order, numbers_per_band
from ..image.pixels import nearest_pixels
from ..registration import observe
from ..scene.candidates import Candidates, peak_positions
from ..scene.fitting import Scene
from ..segmentation.footprints import whole_islands
from ..segmentation.lineage import children_by_parent
from ..segmentation.proximity import suppress_circles
from ..segmentation.segments import Segments, connect, label_islands, spread
from .parameters import DEFAULT_DEBLENDING, DeblendParameters
from .reading import pixels_around, read_priors

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage


class _Places(NamedTuple):
    """The (x, y) of some sources: as the prior gives them, and moved onto the light's peaks where those are near."""

    given: NDArray
    snapped: NDArray


def deblend_with_prior(
    data: Any,
    segmentation_image: "SegmentationImage",
    prior: Any,
    *,
    mask: Any = None,
    wcs: Any = None,
    fwhm: Any = None,
    background: Any = None,
    connectivity: int = 8,
    n_threads: int | None = None,
) -> "SegmentationImage":
    """
    Divide each segment among the sources that a prior puts in it, even where the light has no saddle.

    A light profile is fitted at each of the prior's places, brightest first, and a pixel goes to the
    profile that is brightest there. A place with no light of its own, or outside every segment, adds nothing.

    Parameters
    ----------
    data : array-like, `~astropy.nddata.NDData`, list of those, or `~astro_cgo.Observation`
        An image, (y, x), or several bands, (band, y, x).
    segmentation_image : `~photutils.segmentation.SegmentationImage`
        The segments to divide, from any detector. It is left as it is.
    prior : array-like, `~astropy.coordinates.SkyCoord`, `~astropy.table.Table`, `~astro_cgo.Result`, or list
        A probability map, whose peaks mark the sources; (N, 2) pixel positions, x and y; (N, 4) boxes,
        xmin, ymin, xmax and ymax, whose centres mark them; sky positions; a table of either kind of
        position; a result on any grid; or a list of those. Rows with no position on the image are left out.
    mask : bool array-like, optional
        True for the pixels to ignore: one image for all bands, or one for each.
    wcs : WCS, optional
        The image's, if the data has none. Sky positions and angles need one.
    fwhm : float, `~astropy.units.Quantity`, or a sequence of those, optional
        The PSF's width, in pixels or as an angle, for all bands or for each. The default is to measure it.
    background : float or array-like, optional
        The sky of each pixel, for all bands or for each. The default is to measure it.
    connectivity : {8, 4}, optional
        Whether pixels that meet at a corner touch. Each part that is split off is connected, and with 4
        so is what it leaves of a connected segment.
    n_threads : int, optional
        The default is all cores. The result does not depend on it.

    Returns
    -------
    `~photutils.segmentation.SegmentationImage`
        It has the same footprint. A segment's brightest source keeps its label, and the others get new
        labels above the old ones.

    Raises
    ------
    InputError
        If the shapes differ, a label is negative, the prior has no source on the image, or an option is
        out of its range.
    InputTypeError
        If the segmentation or the prior is of another kind.

    See Also
    --------
    astro_cgo.Result.deblend : The same for a result, with a new catalogue.

    References
    ----------
    A. Fehri, S. Velasco-Forero and F. Meyer (2017), *Prior-Based Hierarchical Segmentation Highlighting
    Structures of Interest*, 13th International Symposium on Mathematical Morphology. The idea of a
    prior that guides the segmentation is theirs; `~astro_cgo.hierarchy.PriorHierarchy` is their method.

    Examples
    --------
    >>> from astro_cgo import CGODetector, deblend_with_prior
    >>> from astro_cgo.simulate import simulate_field
    >>> field = simulate_field("stellar", (128, 128))
    >>> first = CGODetector()(field.data)
    >>> second = deblend_with_prior(field.data, first, field.truth["x", "y"])
    >>> second.n_labels > first.n_labels
    True
    """
    if not interop.is_segmentation_image(segmentation_image):
        raise InputTypeError(f"segmentation_image must be a SegmentationImage, not {type(segmentation_image).__name__}")
    connectivity = check_connectivity(connectivity)
    observation = observe(data, mask=mask, wcs=wcs, background=background)
    labels, old_names = _consecutive_labels(segmentation_image.data, observation.shape)
    widths = _psf_widths(fwhm, observation)
    with Threads(n_threads) as threads:
        image = calibrate(observation, widths, threads)
        added = split_segments(image, labels, len(old_names) - 1, prior, connectivity, threads)
    names = np.concatenate([old_names, old_names[-1] + np.arange(1, len(added.seed) + 1)])
    dtype = np.int32 if names[-1] <= np.iinfo(np.int32).max else np.int64
    names = names.astype(dtype)
    parents = np.concatenate([old_names, old_names[added.parent]])
    return interop.deblended_segmentation(names[labels], names[1:], children_by_parent(names[1:], parents[1:]))


def _consecutive_labels(given: Any, shape: tuple[int, ...]) -> tuple[NDArray, NDArray]:
    """Return a user's labels numbered from 1 with no gap, and the label that each new one had, from 0 on.

    The labels are read from the pixels. The list that a `SegmentationImage` keeps is stale once those are edited.
    """
    given = np.asarray(given)
    if given.shape != shape:
        raise InputError(f"segmentation_image has shape {given.shape}, but data has {shape}")
    in_segments = given != 0
    names, index = np.unique(given[in_segments], return_inverse=True)
    highest = np.iinfo(np.int64).max - given.size  # leaves room for the new labels
    for name in names[:1].tolist() + names[-1:].tolist():
        if not 0 < name <= highest:
            raise InputError(f"segmentation_image holds the label {name}: labels must be from 0 to {highest}")
    labels = np.zeros(shape, np.int32)
    labels[in_segments] = index + 1
    return labels, np.pad(names.astype(np.int64), (1, 0))


def _psf_widths(fwhm: Any, observation: Observation) -> list[float] | None:
    """Return a user's FWHM in pixels, for each band."""
    if fwhm is None:
        return None
    check_band_order(observation, fwhm=fwhm)
    widths = psf_widths(fwhm, Grid(observation.shape, observation.wcs))
    return numbers_per_band("fwhm", widths, len(observation.bands))


def split_segments(
    image: CalibratedImage,
    labels: NDArray,
    count: int,
    prior: Any,
    connectivity: int,
    threads: Threads,
    parameters: DeblendParameters = DEFAULT_DEBLENDING,
) -> Segments:
    """Divide ``labels``, which run from 1 to ``count``, in place.

    Return the new sources, which are labelled from ``count`` + 1 on. The parent of each is the segment that it left.
    """
    priors = read_priors(prior, Grid(image.shape, image.wcs))
    points = np.concatenate([one.points(parameters.map_peak_share) for one in priors])
    channels = make_channels(image.require_data(), DEFAULT_ALPHA, threads)
    places = _choose_places(points, whole_islands(labels, count, channels.matched), channels, parameters, threads)
    scene = Scene(channels, parameters.profiles)
    scale = channels.filtered_psf_sigma
    scene.fit(Candidates(places.snapped, scale, parameters.min_peak_snr, parameters.min_contrast, saddle=0.0))
    profiles = scene.profiles

    # ``host`` is the segment that each source is to be split from, or 0 if it is not to be.
    width = labels.shape[1]
    owner_label = np.arange(1, len(profiles) + 1)
    fitted_centres = nearest_pixels(profiles.centres, width)
    host = labels.take(fitted_centres) * (profiles.fitted & (scene.owners.take(fitted_centres) == owner_label))
    sources = np.flatnonzero(host)
    host[_brightest_of_each_segment(host, profiles.flux)] = 0  # it keeps the label, and all that no other takes

    # A source's part grows from the place given for it, which must lie well inside its segment.
    core_radius = max(parameters.core_radius * FWHM_PER_SIGMA * channels.psf_sigma, parameters.min_core_radius)
    _claim_cores(scene.owners, places.given[sources], owner_label[sources], core_radius)
    seeds = nearest_pixels(places.given, width)
    host *= (labels.take(seeds) == host) & _away_from_sky(labels, seeds, parameters.edge_margin)
    new = np.flatnonzero((host > 0) & (scene.owners.take(seeds) == owner_label))

    # A part is the connected piece, about its seed, of the pixels that it owns within its own segment.
    new_label_of_owner = np.zeros(len(profiles) + 1, np.int32)
    new_label_of_owner[owner_label[new]] = count + np.arange(1, len(new) + 1)
    in_own_segment = np.pad(host, (1, 0))[scene.owners] == labels
    parts = connect(new_label_of_owner[scene.owners] * in_own_segment, seeds[new], connectivity)
    if connectivity == 4:
        _absorb_cut_off_pieces(labels, parts, np.unique(host[new]), connectivity)
    np.copyto(labels, parts, where=parts > 0)
    return Segments(labels, seeds[new], host[new], profiles.peak[new])


def _choose_places(
    points: NDArray, segments: Segments, channels: Channels, parameters: DeblendParameters, threads: Threads
) -> _Places:
    """Return where to fit sources, the brightest first: at the points within segments, and at peaks that they lack."""
    fwhm = FWHM_PER_SIGMA * channels.psf_sigma
    snapped = _snap_to_peaks(points, channels, parameters, threads)
    pixels = nearest_pixels(snapped, channels.matched.shape[1])
    segment = segments.labels.take(pixels)
    light = channels.matched.take(pixels)

    # A star catalogue lacks galaxies. Without a profile of its own, a galaxy's light would go to the star.
    brightest_point = np.zeros(len(segments.seed) + 1, np.float32)
    np.maximum.at(brightest_point, segment, light)
    summits = peak_positions(channels.matched, segments.seed)
    distance, _ = KDTree(snapped).query(summits)
    far_from_points = distance > parameters.unlisted_distance * max(fwhm, parameters.unlisted_min_fwhm)
    brighter = segments.significance > parameters.unlisted_ratio * brightest_point[1:] + parameters.unlisted_margin
    unlisted = far_from_points & brighter

    inside = segment > 0
    given = np.concatenate([points[inside], summits[unlisted]])
    snapped = np.concatenate([snapped[inside], summits[unlisted]])
    light = np.concatenate([light[inside], segments.significance[unlisted]])
    radius = max(parameters.duplicate_radius * fwhm, parameters.min_radius)
    kept = suppress_circles(snapped, np.zeros(len(snapped)), light, radius)
    kept = kept[np.argsort(-light[kept], kind="stable")]
    return _Places(given[kept], snapped[kept])


def _snap_to_peaks(points: NDArray, channels: Channels, parameters: DeblendParameters, threads: Threads) -> NDArray:
    """Return the points, moved onto the sharp channel's peaks where those are near, as astrometry is never exact."""
    sharp, _ = sharpen(channels, threads)
    peaks = peak_positions(sharp, find_peaks(sharp, parameters.snap_min_snr, threads))
    distance, nearest_point = KDTree(points).query(peaks)
    radius = max(parameters.snap_radius * (FWHM_PER_SIGMA * channels.psf_sigma), parameters.min_radius)
    # Where several peaks want one point, the nearest is written last.
    farthest_first = np.argsort(-distance, kind="stable")
    near = farthest_first[distance[farthest_first] < radius]
    snapped = points.copy()
    snapped[nearest_point[near]] = peaks[near]
    return snapped


def _brightest_of_each_segment(segment: NDArray, flux: NDArray) -> NDArray:
    """Return, for each segment that has any, the source with the most flux."""
    brightest_first = np.argsort(-flux, kind="stable")
    _, first = np.unique(segment[brightest_first], return_index=True)
    return brightest_first[first]


def _claim_cores(owners: NDArray, points: NDArray, labels: NDArray, radius: float) -> None:
    """Give each label the pixels within ``radius`` of its point, unless another point is nearer."""
    columns, rows = (side.ravel() for side in pixels_around(points, radius, owners.shape))
    distance, nearest = KDTree(points).query(np.column_stack([columns, rows]), distance_upper_bound=radius)
    within = distance < np.inf
    owners[rows[within], columns[within]] = labels[nearest[within]]


def _absorb_cut_off_pieces(labels: NDArray, parts: NDArray, hosts: NDArray, connectivity: int) -> None:
    """Grow the ``parts``, in place, over the pieces that they cut off from the largest remainder of their hosts."""
    boxes = ndimage.find_objects(labels)
    for host in hosts:
        box = boxes[host - 1]
        inside = labels[box] == host
        own_parts = parts[box] * inside
        pieces, n_pieces = label_islands(inside & (own_parts == 0), connectivity)
        if n_pieces > 1:
            largest = 1 + np.bincount(pieces.ravel())[1:].argmax()
            spread(own_parts, inside & (pieces != largest), connectivity)
            np.copyto(parts[box], own_parts, where=inside)


def _away_from_sky(labels: NDArray, pixels: NDArray, margin: int) -> NDArray:
    """Return which flat indices have no sky ``margin`` pixels to either side, above or below."""
    offsets = margin * np.array([-1, 1, -labels.shape[1], labels.shape[1]])
    return labels.take(pixels[:, None] + offsets, mode="clip").all(1)
