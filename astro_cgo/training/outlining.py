"""From drawn shapes to what the networks learn: a box, a half-light radius and a map of the light.

The map is the log of the source's light over that at its outline. The constants were chosen by trial.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..detectors.networks.layout import BOX_COLUMNS, CLASSES
from ..filtering.channels import Channels
from ..labels import Ellipse, Item, Labels
from ..labels.shapes import Shape
from ..simulate.field import ISOPHOTE, PEAK_SHARE
from ..simulate.outlines import FLOOR, REACH, SIDE, SMALLEST
from .examples import Truth

CENTRE_MIN_SNR = 8  # a polygon is centred on its highest peak above this S/N
RIM_ALLOWANCE = 2  # a source's own light at its outline is up to this many times the isophote, or sigmas if more
MAX_HOSTED_SIZE = 8  # in sigmas of a point source: a shape of a greater radius is taken to lie on nothing
PEAK_PIXELS = 5  # those nearest the centre, of which the highest gives the peak in the matched channel
CORE_PIXELS = 4  # those nearest the centre, whose mean gives the peak before filtering
HALF_TRUST_SNR = 15  # at this S/N a measured half-light radius counts as much as one guessed from the outline
HALF_LIGHT_FALL = 1.0  # how far the log of a source's light has fallen at its half-light radius
GUESSED_INDEX = 0.7  # the Sersic index of that guess, between a Gaussian's and an exponential disc's
MIN_RADIUS_PSF = 1.2  # the least half-light radius, in sigmas of the PSF...
MIN_RADIUS_SHARE = 0.7  # ...or as a share of the outline's radius, if that is less
MAX_RADIUS_SHARE = 0.9  # the greatest, as such a share
POWER_RANGE = (0.4, 2)  # of the radius in the map's profile: Sersic indices from 2.5 to a Gaussian's
MIN_EDGE_SHARE = 0.3  # outside a polygon, its edge counts as at least this share of the way from its centre


class _Cutout(NamedTuple):
    """A shape's box on the image, its pixels there, and those of them that no other shape has taken."""

    box: tuple[slice, slice]
    inside: NDArray
    own: NDArray

    @property
    def corner(self) -> tuple[int, int]:
        """The x and y of the box's first pixel."""
        rows, columns = self.box
        return columns.start, rows.start


class _Light(NamedTuple):
    """A source's S/N, the log of its peak over the light at its outline, and its measured half-light radius."""

    snr: float
    log_peak: float
    half_light_radius: float


class _Source(NamedTuple):
    box: list[float]
    map: NDArray
    kind: int
    snr: float


def outline_labels(labels: Labels, channels: Channels) -> tuple[Truth, NDArray]:
    """Return the truth of the sources that lie on the image, all as wanted, and their S/N in it."""
    segments = labels.segmentation()
    sources = []
    for label, item in enumerate(labels.sources.values(), 1):
        box, inside = item.shape.pixels(labels.shape)
        own = segments[box] == label
        if own.any():
            sources.append(_outline(item, _Cutout(box, inside, own), channels))
    truth = Truth(
        boxes=np.array([source.box for source in sources]).reshape(-1, BOX_COLUMNS),
        maps=np.array([source.map for source in sources]).astype(np.float16).reshape(-1, SIDE, SIDE),
        classes=np.array([source.kind for source in sources], int),
        wanted=np.ones(len(sources), bool),
    )
    return truth, np.array([source.snr for source in sources])


def _outline(item: Item, cutout: _Cutout, channels: Channels) -> _Source:
    """Describe one drawn source as a profile that falls from its measured peak to the isophote at its outline."""
    shape = item.shape
    last_pixel = np.array(channels.matched.shape[::-1]) - 1
    centre = np.clip(_find_centre(shape, cutout, channels.matched[cutout.box]), 0, last_pixel)
    outline_radius = max((shape.area / np.pi) ** 0.5, SMALLEST)
    light = _measure_light(cutout, centre, outline_radius, channels)

    # A faint source's outline says more of its size than its noisy light does.
    trust = light.snr**2 / (light.snr**2 + HALF_TRUST_SNR**2)
    guessed_share = (HALF_LIGHT_FALL / light.log_peak) ** GUESSED_INDEX
    radius = trust * light.half_light_radius + (1 - trust) * outline_radius * guessed_share
    min_radius = min(MIN_RADIUS_PSF * channels.psf_sigma, MIN_RADIUS_SHARE * outline_radius)
    radius = float(np.clip(radius, min_radius, MAX_RADIUS_SHARE * outline_radius))

    left, bottom, right, top = shape.bounds
    half_sides = np.maximum(np.maximum(centre - (left, bottom), (right, top) - centre), SMALLEST)
    x, y = centre[:, None] + half_sides[:, None] * np.linspace(-REACH, REACH, SIDE)
    # The log of the light falls as a power of the radius, by HALF_LIGHT_FALL at the half-light radius.
    power = np.clip(np.log(HALF_LIGHT_FALL / light.log_peak) / np.log(radius / outline_radius), *POWER_RANGE)
    log_light = light.log_peak * (1 - _relative_radii(shape, cutout, centre, x, y[:, None]) ** power)
    kind = CLASSES.index(item.kind) if item.kind in CLASSES else -1
    return _Source([*centre, *half_sides, radius], np.maximum(log_light, FLOOR), kind, light.snr)


def _measure_light(cutout: _Cutout, centre: NDArray, outline_radius: float, channels: Channels) -> _Light:
    """Measure a source on its own pixels, above whatever it lies on."""
    assert channels.coadd is not None
    matched = channels.matched[cutout.box]
    left, bottom = cutout.corner
    y, x = np.nonzero(cutout.own)
    distance = np.hypot(x + left - centre[0], y + bottom - centre[1])
    outwards = np.argsort(distance)

    # What it lies on shows along its rim, beyond the light that any source has there.
    rim = np.median(matched[cutout.inside & ~ndimage.binary_erosion(cutout.inside)])
    own_rim_light = RIM_ALLOWANCE * max(ISOPHOTE * channels.pixel_noise, 1)
    may_have_host = outline_radius < MAX_HOSTED_SIZE * channels.filtered_psf_sigma
    neighbour_light = max(rim - own_rim_light, 0) * may_have_host

    # Its S/N is that of its peak or, if it is diffuse, of its mean over so many independent patches of noise.
    central = outwards[:PEAK_PIXELS]
    peak_snr = max(matched[y[central], x[central]].max() - neighbour_light, 0)
    n_patches = len(x) * channels.roughness / (2 * np.pi)
    snr = max(peak_snr, (matched[cutout.own].mean() - neighbour_light) * n_patches**0.5)

    profile = (channels.coadd[cutout.box][y, x] - neighbour_light / channels.pixel_noise)[outwards]
    log_peak = float(np.log(max(profile[:CORE_PIXELS].mean() / ISOPHOTE, 1 / PEAK_SHARE)))
    enclosed = profile.cumsum()
    half_flux = 0.5 * enclosed[-1] * (1 + np.exp(-0.5 * log_peak))  # with an allowance for light beyond the outline
    return _Light(snr, log_peak, distance[outwards][np.argmax(enclosed >= half_flux)])


def _find_centre(shape: Shape, cutout: _Cutout, matched: NDArray) -> NDArray:
    """Return the (x, y) of a shape's middle or, as a polygon's light may peak far from that, of its highest peak."""
    if not isinstance(shape, Ellipse):
        peaks = cutout.own & (matched == ndimage.maximum_filter(matched, 3)) & (matched > CENTRE_MIN_SNR)
        if peaks.any():
            y, x = np.argwhere(peaks)[matched[peaks].argmax()]
            return np.array([x, y]) + cutout.corner
    return np.array(shape.centre)


def _relative_radii(shape: Shape, cutout: _Cutout, centre: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """Return how far some places are from the centre, as a share of the way to the outline."""
    if isinstance(shape, Ellipse):
        return shape.radii(x, y)
    # The distance to the outline, positive inside, on a grid that reaches as far as the map does.
    margin = max(cutout.inside.shape) // 2 + 2
    padded = np.pad(cutout.inside, margin)
    from_inside = ndimage.distance_transform_edt(padded) - 0.5
    from_outside = 0.5 - ndimage.distance_transform_edt(~padded)
    left, bottom = cutout.corner
    places = np.broadcast_arrays(y - bottom + margin, x - left + margin)
    to_outline = ndimage.map_coordinates(np.where(padded, from_inside, from_outside), places, order=1, mode="nearest")
    distance = np.hypot(x - centre[0], y - centre[1])
    return distance / np.maximum(distance + to_outline, MIN_EDGE_SHARE * distance + 1e-3)
