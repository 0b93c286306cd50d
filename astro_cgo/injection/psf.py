"""An image's PSF, as a stack of its stars. It assumes no shape, so it holds trails, second peaks and ghosts.

The constants here were chosen by trial on simulated fields.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..hierarchy.branches import find_peaks
from ..image.filters import smooth, smooth_at, white_noise_gain
from ..image.robust import level_and_scatter, thin
from ..simulate.psf import ImagePSF
from .images import one_image

REACH_FWHMS = 16  # the stack's half-width
MAX_REACH = 80  # pixels
UNDERSAMPLED_FWHM = 2.6  # pixels: below this, splines would ring
CENTROID_ITERATIONS = 25

# Choosing the stars.
MIN_STARS = 3
MAX_STARS = 40
MAX_CANDIDATES = 50 * MAX_STARS  # the brightest peaks, among which they are sought
MIN_STAR_SNR = 20
EDGE_FWHMS = 2  # a star lies at least this far from the image's edge
ISOLATION_FWHMS = 4.0  # no brighter peak is nearer
GHOST_RATIO = 4.0  # a peak may be the ghost of one this much brighter within the stack's reach
MIN_PATCH_MEDIAN = 0.08  # of a peak's 3 x 3 pixels, over their highest: with less it is a hot pixel
LOCUS_WIDTH = 0.025  # stars agree this well in the log of their sharpness
MIN_LOCUS_SHARE = 0.4  # of the peaks in the fullest locus, that a sharper one needs to be taken for the stars

# Stacking them.
MIN_BAND_SNR = 4  # a star that is fainter in a band is left out of that band's stack
MAX_WEIGHT_SNR = 1500  # no star counts for more than one of this S/N
BLUR = 1.5  # pixels: the sigma of the smoothing under which neighbours and wings are judged
SHAPE_SCATTER = 0.15  # the share of their light by which stars may differ at one place
MANY_STARS = 8  # with more, the lowest at each place may be an outlier, and the next is used
GROWTH = 5  # pixels: the side of the square by which neighbours and wings are grown
WING_SNR = 4.0  # of the smoothed stack, above which its wings are kept
GHOST_SNR = 1.5 * WING_SNR  # that a detached patch needs in each half of the stars
GHOST_AGREEMENT = 0.6  # and the least ratio of its fluxes in the two halves
UNSMOOTHED_SNR = 6 * WING_SNR  # fainter parts of the stack are replaced by their smoothed values


def measure_psf(image: Any) -> ImagePSF | None:
    """Measure an image's PSF by stacking its stars.

    The stars are up to 40 bright, isolated peaks that share the sharpest common shape. Their neighbours
    are left out of the stack, but a ghost that they all have is kept.

    Parameters
    ----------
    image : array-like, `~astropy.nddata.NDData` or `~astro_cgo.Observation`
        One image, in any form that a detector takes.

    Returns
    -------
    `~astro_cgo.simulate.ImagePSF` or None
        An image for each band that is not blank, out to 16 times the FWHM or 80 pixels. None if there
        are fewer than three stars.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the image is blank, or holds several chips.

    Examples
    --------
    >>> from astro_cgo.injection import measure_psf
    >>> from astro_cgo.simulate import simulate_field
    >>> psf = measure_psf(simulate_field("single", (384, 384)).data)
    >>> print(len(psf.images), psf.images.sum().round(3))
    1 1.0
    """
    return stack_stars(calibrate(one_image(image)).require_data())


def stack_stars(image: CalibratedImage) -> ImagePSF | None:
    """Return each band's stack of stars, or None if there are too few."""
    fwhm = float(np.median(image.fwhm))
    reach = min(REACH_FWHMS * fwhm, MAX_REACH)
    coadd = image.coadd()
    stars = _find_stars(image, coadd, fwhm, reach)
    if len(stars) < MIN_STARS:
        return None

    # A wide weight finds the same point of every star. A narrow one, on their median, then finds the highest peak.
    half = int(reach)
    stars = _centroids(coadd, stars, 0.6 * fwhm)
    median_star = np.median([np.nan_to_num(_cut_out(coadd, star, half, order=1)) for star in stars], axis=0)
    stars += _centroids(median_star, np.full((1, 2), float(half)), max(0.25 * fwhm, 1)) - half

    steps = np.arange(-half, half + 1)
    core = np.exp(-0.5 * (steps**2 + steps[:, None] ** 2) / (0.5 * fwhm) ** 2)
    order = 3 if fwhm > UNDERSAMPLED_FWHM else 1
    stacks = [_stack(np.array([_cut_out(plane, star, half, order) for star in stars]), core) for plane in image.cube]
    measured = [stack for stack in stacks if stack is not None]
    if not measured:
        return None
    return ImagePSF([measured[0] if stack is None else stack for stack in stacks])  # a shallow band borrows one


def _find_stars(image: CalibratedImage, coadd: NDArray, fwhm: float, reach: float) -> NDArray:
    """Return the (x, y) of the brightest peaks that share the sharpest shape that many have."""
    sigma = fwhm / 3
    smoothed = smooth(coadd, sigma)
    noise = max(level_and_scatter(thin(smoothed.ravel(), 2**14))[1], white_noise_gain(sigma))
    peaks = find_peaks(smoothed, MIN_STAR_SNR * noise)
    peaks = peaks[np.argsort(-smoothed.take(peaks))][:MAX_CANDIDATES]
    peaks = peaks[_are_isolated(peaks, smoothed, fwhm, reach)]
    peaks = peaks[_have_sound_cores(peaks, image.cube)]

    heights = smoothed.take(peaks)
    sharpness = np.log(heights / np.maximum(smooth_at(coadd, 3 * sigma, peaks), 1e-9))
    stars = peaks[_stellar_locus(sharpness, noise / heights)][:MAX_STARS]
    y, x = np.divmod(stars, coadd.shape[1])
    return np.column_stack([x, y]).astype(float)


def _are_isolated(peaks: NDArray, smoothed: NDArray, fwhm: float, reach: float) -> NDArray:
    """Return which peaks are clear of the edge and of brighter ones. They are given brightest first."""
    places = np.column_stack(np.divmod(peaks, smoothed.shape[1]))
    margin = EDGE_FWHMS * fwhm
    isolated = ((places > margin) & (places < np.array(smoothed.shape) - margin - 1)).all(1)

    tree = KDTree(places)
    _, crowded = tree.query_pairs(ISOLATION_FWHMS * fwhm, output_type="ndarray").T
    isolated[crowded] = False
    brighter, fainter = tree.query_pairs(reach, output_type="ndarray").T
    heights = smoothed.take(peaks)
    isolated[fainter[heights[brighter] > GHOST_RATIO * heights[fainter]]] = False
    return isolated


def _have_sound_cores(peaks: NDArray, cube: NDArray) -> NDArray:
    """Return which peaks have all of their 3 x 3 pixels in every band, and are not hot pixels."""
    y, x = np.divmod(peaks, cube.shape[2])
    dy, dx = np.indices((3, 3)).reshape(2, -1) - 1
    patches = cube[:, y[:, None] + dy, x[:, None] + dx]
    summed = patches.sum(0)
    return np.isfinite(patches).all((0, 2)) & (np.median(summed, 1) > MIN_PATCH_MEDIAN * summed.max(1))


def _stellar_locus(sharpness: NDArray, error: NDArray) -> NDArray:
    """Return which peaks lie on the sharpest value that many of them share."""
    agrees = np.abs(sharpness - sharpness[:, None]) < LOCUS_WIDTH + error[:, None]  # a row's peak with a column's
    votes = agrees.sum(0)
    common = np.flatnonzero(votes >= max(MIN_STARS, MIN_LOCUS_SHARE * votes.max(initial=0)))
    if not len(common):
        return np.zeros(len(sharpness), bool)
    sharpest = common[sharpness[common].argmax()]
    locus = np.median(sharpness[agrees[:, sharpest]])
    return agrees[:, np.abs(sharpness - locus).argmin()]


def _centroids(image: NDArray, places: NDArray, sigma: float) -> NDArray:
    """Move each (x, y) to the centroid under a Gaussian weight that follows it."""
    half = int(4 * sigma) + 2
    steps = np.arange(-half, half + 1)
    centroids = []
    for place in places:
        stamp = np.nan_to_num(_cut_out(image, place, half))
        offset = np.zeros(2)
        for _ in range(CENTROID_ITERATIONS):
            weight_x, weight_y = np.exp(-0.5 * ((steps - offset[:, None]) / sigma) ** 2)
            weighted = stamp * weight_x * weight_y[:, None]
            moments = np.array([weighted.sum(0) @ steps, weighted.sum(1) @ steps])
            offset = (moments / max(weighted.sum(), 1e-9)).clip(-half, half)
        centroids.append(place + offset)
    return np.array(centroids)


def _cut_out(plane: NDArray, place: NDArray, half: int, order: int = 0) -> NDArray:
    """Return a stamp centred on (x, y) by a spline of some order, with NaN where there are no data."""
    height, width = plane.shape
    nearest = np.rint(place[::-1]).astype(int)
    steps = np.arange(-half, half + 1)
    rows, columns = nearest[0] + steps[:, None], nearest[1] + steps
    stamp = plane[rows.clip(0, height - 1), columns.clip(0, width - 1)]
    missing = np.isnan(stamp) | (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)
    centred = ndimage.shift(np.nan_to_num(stamp), nearest - place[::-1], order=order, mode="nearest")
    return np.where(missing, np.nan, centred)


def _stack(stamps: NDArray, core: NDArray) -> NDArray | None:
    """Average stars of any brightness, leaving out each one's neighbours. Return None if they do not show."""
    heights = np.nansum(stamps * core, (1, 2)) / (core**2).sum()
    snr_per_height = np.linalg.norm(core)
    bright = heights * snr_per_height > MIN_BAND_SNR
    if np.count_nonzero(bright) < MIN_STARS:
        return None
    stamps = stamps[bright]
    heights = heights[bright, None, None]
    values = np.nan_to_num(stamps) / heights
    weights = np.isfinite(stamps) * np.minimum(heights, MAX_WEIGHT_SNR / snr_per_height) ** 2
    weights *= ~_neighbours(values, weights, heights) | (core > 0.05)
    stack, snr = _average(values, weights, core)

    # The wings are smoothed among themselves, so that the core's light does not leak into them.
    pixel_error = weights.sum(0).clip(1e-9) ** -0.5
    faint = (snr < UNSMOOTHED_SNR) | (stack < 3 * pixel_error)
    wings = smooth(stack * faint, BLUR) / np.maximum(smooth(faint.astype(np.float32), BLUR), 1e-3)
    psf = np.where(faint, wings, stack).clip(0) * _core_and_ghosts(snr, values, weights, core)
    return psf / psf.sum() if psf.any() else None


def _neighbours(values: NDArray, weights: NDArray, heights: NDArray) -> NDArray:
    """Return the pixels of each star's stamp that hold another source.

    Neighbours only add light, so a pixel is judged against what the stars that are lowest there allow.
    """
    blurred = ndimage.gaussian_filter(values, (0, BLUR, BLUR))
    error = white_noise_gain(BLUR) / heights
    upper_limits = np.where(weights > 0, blurred + 3 * error + SHAPE_SCATTER * np.abs(blurred), np.inf)
    ceiling = np.sort(upper_limits, axis=0)[1 if len(values) > MANY_STARS else 0]
    return ndimage.maximum_filter(blurred - 3 * error > ceiling, (1, GROWTH, GROWTH))


def _core_and_ghosts(snr: NDArray, values: NDArray, weights: NDArray, core: NDArray) -> NDArray:
    """Return the pixels of a stack that belong to the PSF.

    A patch apart from the core is a ghost if two halves of the stars show it alike, and else a neighbour.
    """
    patches, count = ndimage.label(ndimage.maximum_filter(snr > WING_SNR, GROWTH))
    labels = np.arange(count + 1)
    halves = [_average(values[start::2], weights[start::2], core) for start in (0, 1)]
    fluxes = np.array([ndimage.sum_labels(stack, patches, labels) for stack, _ in halves])
    peak_snr = np.array([ndimage.maximum(half_snr, patches, labels) for _, half_snr in halves])

    kept = (peak_snr.min(0) > GHOST_SNR) & (fluxes.min(0) > GHOST_AGREEMENT * fluxes.max(0))
    kept[patches.flat[core.argmax()]] = True
    kept[0] = False
    return kept[patches]


def _average(values: NDArray, weights: NDArray, core: NDArray) -> tuple[NDArray, NDArray]:
    """Return the weighted mean of some stars, and its S/N once it is smoothed."""
    total_weight = weights.sum(0) + 1e-9
    stack = ((weights * values).sum(0) / total_weight).astype(np.float32)
    snr = smooth(stack, BLUR) * np.sqrt(total_weight, dtype=np.float32)
    scatter = level_and_scatter(snr[core < 1e-9])[1]  # far from the core; correlated noise raises it
    return stack, snr / max(scatter, white_noise_gain(BLUR))
