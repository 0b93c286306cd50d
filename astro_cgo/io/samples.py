"""A fixed spread of small sections of an image, and the sources and noise in them.

What a plane's names leave open is decided from these. They depend on the image's shape alone, so a mosaic that is
read in tiles gets the decisions that it would get whole, at a cost that does not grow with its area.
The thresholds here were chosen by trial on simulated and real images.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .files import Plane, Section

SIDE = 128  # of a section, in pixels
USUAL_COUNT = 16  # sections that are enough for most decisions
MOST_IN_MOSAIC = 256  # sections that are looked at, at most, in an image that is not in memory
MIN_SOURCE_SNR = 6.0
RING_RADII = (7, 21)  # in pixels: where a star, or a galaxy, has faded on all sides, and a trail or an edge has not
MAX_RING_SHARE = 0.7  # of the peak's height
SIGMA_PER_MEDIAN_DEVIATION = 1.4826  # for a Gaussian

PLASTIC_NUMBER = 1.324718  # the multiples of its first two inverse powers fill a square evenly


@cache
def spread_sections(shape: tuple[int, ...], most: int | None) -> list[Section]:
    """Cut an image into sections, and return up to ``most`` in an order whose every start is spread over it all."""
    grid = np.maximum(np.array(shape) // SIDE, 1)
    count = int(grid.prod())
    steps = np.arange(2 * min(count, most or count, MOST_IN_MOSAIC))[:, None]
    places = (0.5 + steps / PLASTIC_NUMBER ** np.array([2, 1])) % 1
    order = dict.fromkeys(np.ravel_multi_index((places * grid).astype(int).T, grid).tolist())
    if most is None or count <= most:
        order |= dict.fromkeys(range(count))

    def along(axis: int, index: int) -> slice:
        return slice(shape[axis] * index // int(grid[axis]), shape[axis] * (index + 1) // int(grid[axis]))

    cells = (divmod(index, int(grid[1])) for index in list(order)[:most])
    return [(along(0, row), along(1, column)) for row, column in cells]


def samples(plane: Plane, most: int | None = USUAL_COUNT) -> Iterator[NDArray]:
    """Yield a plane's values in the spread sections, or those of its first layer. None stands for all there are."""
    for section in spread_sections(plane.shape[-2:], most):
        yield plane.load(section)[0]


def has_data(image: NDArray) -> NDArray:
    """Return which pixels are neither NaN nor part of a padding of zeros."""
    known = np.isfinite(image)
    if image.dtype.kind == "f":  # whole counts are often zero, but a measured float is not
        zero = image == 0
        if zero.all() or (image[known] % 1).any():
            known &= ~zero
    return known


def pixel_noise(image: NDArray) -> float:
    """Return the standard deviation of a pixel, from the differences between pixels that are a few apart."""
    image = np.where(has_data(image), image, np.nan)
    differences = np.abs(image[:, 3:] - image[:, :-3])  # resampling correlates closer pixels
    differences = differences[np.isfinite(differences)]
    return SIGMA_PER_MEDIAN_DEVIATION * float(np.median(differences)) / 2**0.5 if differences.size else np.nan


class Sources(NamedTuple):
    """The sources in a section: the ``y`` and ``x`` of their peaks, and the ``snr`` of every pixel."""

    y: NDArray
    x: NDArray
    snr: NDArray


def find_sources(image: NDArray) -> Sources:
    """Find the plain sources in a section. Hot pixels, cosmic rays, trails and edges are passed over."""
    known = has_data(image)
    nothing = Sources(np.empty(0, int), np.empty(0, int), np.zeros(image.shape))
    if known.mean() < 0.25 or min(image.shape) < RING_RADII[0]:
        return nothing
    light = np.where(known, image - float(np.median(image[known][::7])), 0.0).astype(float)

    # The least of each pixel and its four neighbours holds nothing of what is under three pixels wide.
    padded = np.pad(light, 1, mode="edge")
    eroded = np.minimum.reduce([light, padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]])
    smoothed = ndimage.uniform_filter(ndimage.uniform_filter(eroded, 3), 3)
    # The sky is the median of each row and then of each column, which is quick and follows any gradient.
    smoothed -= np.median(smoothed[:, ::4], axis=1, keepdims=True)
    smoothed -= np.median(smoothed[::4], axis=0, keepdims=True)
    scatter = SIGMA_PER_MEDIAN_DEVIATION * np.median(np.abs(smoothed[known][::7]))
    scatter = max(scatter, 1e-4 * np.abs(smoothed).max())  # an image may have no noise
    if not 0 < scatter < np.inf:
        return nothing
    snr = smoothed / scatter

    y, x = np.nonzero((snr > MIN_SOURCE_SNR) & (snr == ndimage.maximum_filter(snr, 5)) & known)
    star_radius, galaxy_radius = RING_RADII
    is_source = _fades_within(snr, y, x, star_radius)
    # Noise puts many peaks on a galaxy, of which only the highest counts.
    for index in np.flatnonzero(~is_source & _fades_within(snr, y, x, galaxy_radius)):
        near = np.hypot(y - y[index], x - x[index]) < galaxy_radius
        is_source[index] = snr[y[index], x[index]] == snr[y[near], x[near]].max()
    return Sources(y[is_source], x[is_source], snr)


def _fades_within(snr: NDArray, y: NDArray, x: NDArray, radius: int) -> NDArray:
    """Return which peaks are much higher than all of a ring about them."""
    angles = np.linspace(0, 2 * np.pi, 4 * radius, endpoint=False)
    ring_y = y[:, None] + np.rint(radius * np.sin(angles)).astype(int)
    ring_x = x[:, None] + np.rint(radius * np.cos(angles)).astype(int)
    ring = snr[ring_y.clip(0, snr.shape[0] - 1), ring_x.clip(0, snr.shape[1] - 1)]
    return ring.max(axis=1) < MAX_RING_SHARE * snr[y, x]
