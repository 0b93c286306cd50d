"""From drawn shapes to what the networks learn: a box, a half-light radius and a map of the light."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..detectors.networks.layout import CLASSES
from ..filtering.channels import Channels
from ..labels import Ellipse, Item, Labels
from ..labels.shapes import Shape
from ..simulate.field import ISOPHOTE, PEAK_SHARE
from ..simulate.outlines import FLOOR, REACH, SIDE, SMALLEST
from .examples import Truth

FALL = 1.0  # how far the log of a source's light has fallen at its half-light radius


def outline_labels(labels: Labels, channels: Channels) -> tuple[Truth, NDArray]:
    """Return the truth of the sources that lie on the image, all as wanted, and their S/N in it."""
    segments, rows = labels.segmentation(), []
    for label, item in enumerate(labels.sources.values(), 1):
        box, inside = item.shape.pixels(labels.shape)
        if (own := segments[box] == label).any():
            rows.append(_outline(item, (box[1].start, box[0].start), inside, own, channels, box))
    boxes, maps, classes, snr = (np.array([row[part] for row in rows]) for part in range(4))
    maps = maps.astype(np.float16).reshape(-1, SIDE, SIDE)
    return Truth(boxes.reshape(-1, 5), maps, classes.astype(int), np.ones(len(rows), bool)), snr


def _outline(
    item: Item, corner: tuple[int, int], inside: NDArray, own: NDArray, channels: Channels, box: tuple[slice, slice]
) -> tuple[list[float], NDArray, int, float]:
    assert channels.coadd is not None
    matched, shape = channels.matched[box], item.shape
    centre = np.clip(_find_centre(shape, corner, own, matched), 0, np.array(channels.matched.shape[::-1]) - 1)
    y, x = np.nonzero(own)
    distance = np.hypot(x + corner[0] - centre[0], y + corner[1] - centre[1])
    order, extent = np.argsort(distance), max((shape.area / np.pi) ** 0.5, SMALLEST)

    # What it lies on shows along its rim, beyond the light that any source has there.
    rim = np.median(matched[inside & ~ndimage.binary_erosion(inside)])
    under = max(rim - 2 * max(ISOPHOTE * channels.pixel_noise, 1), 0) * (extent < 8 * channels.filtered_psf_sigma)
    height = max(matched[y[order[:5]], x[order[:5]]].max() - under, 0)
    snr = max(height, (matched[own].mean() - under) * (len(x) * channels.roughness / (2 * np.pi)) ** 0.5)
    light = (channels.coadd[box][y, x] - under / channels.pixel_noise)[order]
    depth = float(np.log(max(light[:4].mean() / ISOPHOTE, 1 / PEAK_SHARE)))

    # A faint source's outline says more of its size than its noisy light does.
    growth, trust = light.cumsum(), snr**2 / (snr**2 + 15**2)
    measured = distance[order][np.argmax(growth >= 0.5 * growth[-1] * (1 + np.exp(-0.5 * depth)))]
    radius = trust * measured + (1 - trust) * extent * (FALL / depth) ** 0.7
    radius = float(np.clip(radius, min(1.2 * channels.psf_sigma, 0.7 * extent), 0.9 * extent))

    left, bottom, right, top = shape.bounds
    half = np.maximum(np.maximum(centre - (left, bottom), (right, top) - centre), SMALLEST)
    x, y = centre[:, None] + half[:, None] * np.linspace(-REACH, REACH, SIDE)
    power = np.clip(np.log(FALL / depth) / np.log(radius / extent), 0.4, 2)
    light = np.maximum(depth * (1 - _radii(shape, corner, inside, centre, x, y[:, None]) ** power), FLOOR)
    return [*centre, *half, radius], light, CLASSES.index(item.kind) if item.kind in CLASSES else -1, snr


def _find_centre(shape: Shape, corner: tuple[int, int], own: NDArray, matched: NDArray) -> NDArray:
    """A polygon's light may peak far from its middle."""
    if not isinstance(shape, Ellipse):
        peaks = own & (matched == ndimage.maximum_filter(matched, 3)) & (matched > 8)
        if peaks.any():
            return np.argwhere(peaks)[matched[peaks].argmax(), ::-1] + corner
    return np.array(shape.centre)


def _radii(shape: Shape, corner: tuple[int, int], inside: NDArray, centre: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """Return how far some places are from the centre, as a share of the way to the edge."""
    if isinstance(shape, Ellipse):
        return shape.radii(x, y)
    margin = max(inside.shape) // 2 + 2
    padded = np.pad(inside, margin)
    depth = np.where(
        padded, ndimage.distance_transform_edt(padded) - 0.5, 0.5 - ndimage.distance_transform_edt(~padded)
    )
    places = np.broadcast_arrays(y - corner[1] + margin, x - corner[0] + margin)
    depth = ndimage.map_coordinates(depth, places, order=1, mode="nearest")
    distance = np.hypot(x - centre[0], y - centre[1])
    return distance / np.maximum(distance + depth, 0.3 * distance + 1e-3)
