"""A source's own light in a small, standard form, from which the networks learn its box and its mask."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SIDE = 32  # samples along a side of a map
REACH = 1.6  # half-widths of the box that a map spans: more than a mask does, as a proposed box may be off
FLOOR = -2.0  # the least value of a map, which is a log of the light
SMALLEST = 1.5  # pixels: the least half-width of a box
MIN_RADIUS = 0.7  # pixels: the least half-light radius
RINGS_PER_PIXEL = 2  # of the curve of growth


class Outline(NamedTuple):
    """The half-width and half-height of a box about the centre, the half-light radius, and a map.

    The map holds the log of the light over that at the segment's edge, so it is positive inside.
    """

    half_width: float
    half_height: float
    radius: float
    map: NDArray


def trace(light: NDArray, x: float, y: float, *, ghosts: bool = False) -> Outline:
    """Outline a source centred on (x, y), from an image of its light that is 1 at its segment's edge.

    If it may have ``ghosts``, whatever stands apart from its peak is left out.
    """
    inside = light > 1
    if ghosts:
        islands = ndimage.label(inside)[0]
        inside = islands == islands.flat[light.argmax()]
        light = np.where(inside | (islands == 0), light, 0)
    dy, dx = np.arange(light.shape[0]) - y, np.arange(light.shape[1]) - x
    half_width = _half_side(dx[inside.any(0)])
    half_height = _half_side(dy[inside.any(1)])

    ring = (RINGS_PER_PIXEL * np.hypot(dx, dy[:, None])).astype(int)
    growth = np.bincount(ring.ravel(), light.ravel()).cumsum()
    outer_radii = np.arange(1, len(growth) + 1) / RINGS_PER_PIXEL
    radius = max(np.interp(growth[-1] / 2, growth, outer_radii), MIN_RADIUS)

    steps = np.linspace(-REACH, REACH, SIDE)
    places = np.broadcast_arrays(y + half_height * steps[:, None], x + half_width * steps)
    samples = ndimage.map_coordinates(light, places, order=1)
    log_light = np.log(samples.clip(np.exp(FLOOR))).astype(np.float16)
    return Outline(half_width, half_height, float(radius), log_light)


def _half_side(offsets: NDArray) -> float:
    """Return the half-side of a box that holds the whole of the pixels at some offsets from its centre."""
    return float(max(np.abs(offsets).max(initial=0) + 0.5, SMALLEST))
