"""An image's PSF, as a stack of its stars. It assumes no shape, so it holds trails, second peaks and ghosts."""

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
from ..registration import observe
from ..simulate.psf import ImagePSF

REACH, FARTHEST = 16, 80  # of the stack: in FWHMs, and at most in pixels
LEAST_SNR, BRIGHT_SNR = 20, 1500  # a star's; none counts for more than the latter
MOST_STARS, LEAST_STARS = 40, 3
ISOLATION = 4.0  # in FWHMs: no brighter peak is nearer
GHOST = 4.0  # a peak may be the ghost of one this much brighter within the stack
LOCUS = 0.025  # stars agree this well in the log of their sharpness
UNDERSAMPLED = 2.6  # below this FWHM, splines would ring
REAL = 4.0  # the S/N of the smoothed stack above which its wings are kept


def measure_psf(image: Any) -> ImagePSF | None:
    """Stack the stars of an image, which is anything that a detector takes. Return None if there are too few.

    Each band that is not blank gets an image, out to 16 times the FWHM or 80 pixels.
    """
    return stack_stars(calibrate(observe(image)).require_data())


def stack_stars(calibrated: CalibratedImage) -> ImagePSF | None:
    fwhm, coadd = float(np.median(calibrated.fwhm)), calibrated.coadd()
    stars = _find_stars(calibrated, coadd, fwhm)
    if len(stars) < LEAST_STARS:
        return None
    reach = int(min(REACH * fwhm, FARTHEST))
    stars = _centre(coadd, stars, 0.6 * fwhm)
    rough = np.median([np.nan_to_num(_cut(coadd, star, reach, 1)) for star in stars], axis=0)
    stars += _centre(rough, np.full((1, 2), float(reach)), max(0.25 * fwhm, 1)) - reach  # onto the highest peak
    steps = np.arange(-reach, reach + 1)
    core = np.exp(-0.5 * (steps**2 + steps[:, None] ** 2) / (0.5 * fwhm) ** 2)
    order = 3 if fwhm > UNDERSAMPLED else 1
    stacks = [_stack(np.array([_cut(plane, star, reach, order) for star in stars]), core) for plane in calibrated.cube]
    clear = [stack for stack in stacks if stack is not None]
    return ImagePSF([clear[0] if stack is None else stack for stack in stacks]) if clear else None


def _find_stars(calibrated: CalibratedImage, coadd: NDArray, fwhm: float) -> NDArray:
    """Return the (x, y) of the brightest peaks that share the sharpest shape that many have."""
    sigma = fwhm / 3
    light = smooth(coadd, sigma)
    noise = max(level_and_scatter(thin(light.ravel(), 1 << 14))[1], white_noise_gain(sigma))
    peaks = find_peaks(light, LEAST_SNR * noise)
    peaks = peaks[np.argsort(-light.take(peaks))][: 50 * MOST_STARS]
    places = np.column_stack(np.divmod(peaks, light.shape[1]))
    usable = ((places > 2 * fwhm) & (places < np.array(light.shape) - 2 * fwhm - 1)).all(1)
    usable[KDTree(places).query_pairs(ISOLATION * fwhm, output_type="ndarray")[:, 1]] = False
    brighter, fainter = KDTree(places).query_pairs(min(REACH * fwhm, FARTHEST), output_type="ndarray").T
    usable[fainter[light.take(peaks[brighter]) > GHOST * light.take(peaks[fainter])]] = False
    peaks, places = peaks[usable], places[usable]
    near = places[:, :, None] + np.indices((3, 3)).reshape(2, -1) - 1
    patches = calibrated.cube[:, near[:, 0], near[:, 1]]
    whole = np.isfinite(patches).all((0, 2)) & (np.median(patches.sum(0), 1) > 0.08 * patches.sum(0).max(1))  # not hot
    peaks, places = peaks[whole], places[whole]
    sharpness = np.log(light.take(peaks) / np.maximum(smooth_at(coadd, 3 * sigma, peaks), 1e-9))
    alike = np.abs(sharpness - sharpness[:, None]) < LOCUS + noise / light.take(peaks)[:, None]
    votes = alike.sum(0)
    common = np.flatnonzero(votes >= max(LEAST_STARS, 0.4 * votes.max(initial=0)))
    if not len(common):
        return np.zeros((0, 2))
    locus = np.median(sharpness[alike[:, common[sharpness[common].argmax()]]])
    return places[alike[:, np.abs(sharpness - locus).argmin()]][:MOST_STARS, ::-1].astype(float)


def _centre(image: NDArray, places: NDArray, sigma: float) -> NDArray:
    """Move each (x, y) to the centroid under a Gaussian weight, which is the same point of every star."""
    reach, result = int(4 * sigma) + 2, []
    steps = np.arange(-reach, reach + 1)
    for place in places:
        stamp, offset = np.nan_to_num(_cut(image, place, reach)), np.zeros(2)
        for _ in range(25):
            across, down = np.exp(-0.5 * ((steps - offset[:, None]) / sigma) ** 2)
            light = stamp * across * down[:, None]
            offset = (np.array([light.sum(0) @ steps, light.sum(1) @ steps]) / max(light.sum(), 1e-9)).clip(
                -reach, reach
            )
        result.append(place + offset)
    return np.array(result)


def _cut(plane: NDArray, place: NDArray, reach: int, order: int = 0) -> NDArray:
    """Return a stamp centred on (x, y), with NaN where there are no data."""
    whole, steps = np.rint(place[::-1]).astype(int), np.arange(-reach, reach + 1)
    rows, columns = whole[0] + steps[:, None], whole[1] + steps
    stamp = plane[rows.clip(0, len(plane) - 1), columns.clip(0, plane.shape[1] - 1)]
    lost = np.isnan(stamp) | (rows < 0) | (rows >= len(plane)) | (columns < 0) | (columns >= plane.shape[1])
    return np.where(lost, np.nan, ndimage.shift(np.nan_to_num(stamp), whole - place[::-1], order=order, mode="nearest"))


def _stack(stamps: NDArray, core: NDArray) -> NDArray | None:
    """Average stars of any brightness, leaving out each one's neighbours. Return None if they do not show."""
    heights = np.nansum(stamps * core, (1, 2)) / (core**2).sum()
    bright = heights * np.linalg.norm(core) > 4
    if np.count_nonzero(bright) < LEAST_STARS:
        return None
    stamps, heights = stamps[bright], heights[bright, None, None]
    weights = np.isfinite(stamps) * np.minimum(heights, BRIGHT_SNR / np.linalg.norm(core)) ** 2
    values = np.nan_to_num(stamps) / heights
    blurred = ndimage.gaussian_filter(values, (0, 1.5, 1.5))

    # Neighbours only add light, so a pixel is judged against what the stars that are lowest there allow.
    doubt = white_noise_gain(1.5) / heights
    ceiling = np.where(weights > 0, blurred + 3 * doubt + 0.15 * np.abs(blurred), np.inf)
    ceiling = np.sort(ceiling, axis=0)[int(len(stamps) > 8)]
    weights *= ~ndimage.maximum_filter(blurred - 3 * doubt > ceiling, (1, 5, 5)) | (core > 0.05)
    stack, snr = _average(values, weights, core)
    islands, count = ndimage.label(ndimage.maximum_filter(snr > REAL, 5))

    # A patch apart from the core is a ghost if two halves of the stars show it alike, and else a neighbour.
    halves = [_average(values[start::2], weights[start::2], core) for start in (0, 1)]
    (first, second), heights = (
        np.array([measure(half[part], islands, np.arange(count + 1)) for half in halves])
        for part, measure in ((0, ndimage.sum_labels), (1, ndimage.maximum))
    )
    kept = (heights.min(0) > 1.5 * REAL) & (np.minimum(first, second) > 0.6 * np.maximum(first, second))
    kept[islands.flat[core.argmax()]], kept[0] = True, False
    faint = (snr < 6 * REAL) | (stack < 3 * weights.sum(0).clip(1e-9) ** -0.5)
    wings = smooth(stack * faint, 1.5) / np.maximum(smooth(faint.astype(np.float32), 1.5), 1e-3)
    image = np.where(faint, wings, stack).clip(0) * kept[islands]
    return image / image.sum() if image.any() else None


def _average(values: NDArray, weights: NDArray, core: NDArray) -> tuple[NDArray, NDArray]:
    """Return the weighted mean of some stars, and its S/N once it is smoothed."""
    total = weights.sum(0) + 1e-9
    stack = ((weights * values).sum(0) / total).astype(np.float32)
    snr = smooth(stack, 1.5) * np.sqrt(total, dtype=np.float32)
    return stack, snr / max(level_and_scatter(snr[core < 1e-9])[1], white_noise_gain(1.5))
