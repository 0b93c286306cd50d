"""A source's own light in a small, standard form, from which the networks learn its box and its mask."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SIDE, REACH = 32, 1.6  # a map has this many samples a side, out to this many half-widths of the box
FLOOR = -2.0  # of the log of the light
SMALLEST = 1.5  # half-width, in pixels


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
    width, height = (max(np.abs(d[inside.any(axis)]).max(initial=0) + 0.5, SMALLEST) for d, axis in ((dx, 0), (dy, 1)))
    growth = np.bincount((2 * np.hypot(dx, dy[:, None])).astype(int).ravel(), light.ravel()).cumsum()
    radius = max(np.interp(growth[-1] / 2, growth, np.arange(1, len(growth) + 1) / 2), 0.7)
    steps = np.linspace(-REACH, REACH, SIDE)
    places = np.broadcast_arrays(y + height * steps[:, None], x + width * steps)
    samples = ndimage.map_coordinates(light, places, order=1)
    return Outline(float(width), float(height), float(radius), np.log(samples.clip(np.exp(FLOOR))).astype(np.float16))
