"""Tell a galaxy's own arms and knots from the stars and companions seen against it."""

import numpy as np
from numpy.typing import NDArray

from ...filtering.channels import Channels
from ...scene.fitting import Profiles
from ...segmentation.forest import roots
from .nodes import Relief

COLOUR_NOISE = 1.5  # colours agree if they differ by a tolerance, in radians, and this many sigmas

# An arm is extended, rises little above its saddle, and has the colour of a much brighter, extended neighbour.
ARM_RADIUS, ARM_HOST_RADIUS = 2.6, 3.0  # least half-light radii, in sigmas of a point source
ARM_HEIGHT, ARM_PEAK, ARM_COLOUR = 2.5, 0.5, 0.15
TAIL_RADIUS, TAIL_HEIGHT = 4.0, 1.8  # one this large and low may have any colour, as tidal tails do
# A swell is an extended piece of the wings of a far brighter source, star or galaxy, with next to no peak of its own.
SWELL_RADIUS, SWELL_HEIGHT, SWELL_PEAK = 1.7, 1.2, 0.04
DIFFUSE = 10.0  # a tail or swell of lower S/N may be a dwarf...
GLARING, GLARE_RADIUS = 2000.0, 1.25  # ...but not beside a source of this S/N, where smaller pieces are swells too
STEPPING_HEIGHT = 10.0  # a compact peak that rises less than this above its saddle may link an arm to its host

# A knot holds a small share of its host's light, lies within its disc, and is one of a crowd of its colour.
KNOT_HOST_RADIUS, KNOT_SHARE = 2.0, 0.1
DISC, OUTSKIRTS = 2.2, 3.0  # in the host's half-light radii: where a crowd is counted, and where knots end
CROWD, CROWD_EXCESS = 5, 2.5  # its least number, and least ratio to the sources expected there by chance
CROWD_SHARPNESS = 8.5  # a node that was turned down counts for the crowd above this S/N in the sharp channel
CROWD_COLOUR, HOST_COLOUR = 0.25, 0.15
KNOT_PEAK = 5.0  # a node this much brighter than the crowd, and twice the light under it, is a star


def colour_angle(colours: NDArray, others: NDArray) -> NDArray:
    """Return the angle between vectors of S/N, with bands along the first axis."""
    lengths = (np.linalg.norm(colours, axis=0) + 1e-9) * (np.linalg.norm(others, axis=0) + 1e-9)
    return np.arccos(((colours * others).sum(0) / lengths).clip(-1, 1))


def _alike(colours: NDArray, others: NDArray, tolerance: float) -> NDArray:
    """Return whether such vectors point the same way within their noise."""
    length = np.linalg.norm(colours, axis=0) + 1e-9
    return colour_angle(colours, others) < np.hypot(tolerance, COLOUR_NOISE * (len(colours) - 1) ** 0.5 / length)


def find_neighbours(found: Profiles, relief: Relief, owners: NDArray, fwhm: float) -> tuple[NDArray, NDArray]:
    """Return the row that each node lies on or leans against (or -1), and its height over its saddle."""
    width = owners.shape[1]
    branch = relief.branch(found.x, found.y)
    y, x = np.divmod(relief.peak[branch], width)
    summit = (branch > 0) & (np.hypot(x - found.x, y - found.y) < np.maximum(fwhm, found.radius))
    across = np.where(summit, relief.neighbour[branch], branch)
    neighbour = np.where(across > 0, owners.take(relief.peak[across]) - 1, -1)
    return np.where(found.owner >= 0, found.owner, neighbour), np.where(summit, relief.height[branch], 1)


def find_arms(found: Profiles, neighbour: NDArray, height: NDArray, channels: Channels) -> NDArray:
    """Return the row of which each node is an arm, or -1."""
    rows, size = np.arange(len(neighbour)), found.radius / channels.filtered_psf_sigma
    if not ((neighbour >= 0) & (size > GLARE_RADIUS)).any():
        return np.full(len(rows), -1)
    host = neighbour
    for _ in range(6):
        stepping = (host >= rows) | ((size[host] < ARM_HOST_RADIUS) & (height[host] < STEPPING_HEIGHT))
        host = np.where((host >= 0) & stepping, neighbour[host], host)
    arm = (host >= 0) & (host < rows) & (size > ARM_RADIUS) & (size[host] > ARM_HOST_RADIUS)
    arm &= (height < ARM_HEIGHT) & (found.peak < ARM_PEAK * found.peak[host])
    colours = channels.colours(found.x, found.y)
    arm &= _alike(colours, colours[:, host], ARM_COLOUR) | (
        (size > TAIL_RADIUS) & (height < TAIL_HEIGHT) & (found.peak > DIFFUSE)
    )
    swell = (
        (neighbour >= 0)
        & (neighbour < rows)
        & (height < SWELL_HEIGHT)
        & (found.peak < SWELL_PEAK * found.peak[neighbour])
    )
    glare = (found.peak[neighbour] > GLARING) & (size > GLARE_RADIUS)
    swell &= glare | ((size > SWELL_RADIUS) & (found.peak > DIFFUSE))
    return np.where(arm, host, np.where(swell, neighbour, -1))


def find_hosts(found: Profiles, part_of: NDArray) -> NDArray:
    """Return the whole source that each node lies on, or -1; a speck on a galaxy gives way to the galaxy."""
    if found.owner.max(initial=-1) < 0:
        return found.owner
    whole = roots(part_of)
    host = np.where(found.owner >= 0, whole[found.owner], -1)
    for _ in range(3):
        above = host[host]
        host = np.where((host >= 0) & (above >= 0) & (found.flux[host] < KNOT_SHARE * found.flux[above]), above, host)
    return host


def find_knots(found: Profiles, hosts: NDArray, part_of: NDArray, channels: Channels, sharpness: NDArray) -> NDArray:
    """Return which nodes are knots of their hosts."""
    small = (found.flux < KNOT_SHARE * found.flux[hosts]) & (
        found.radius[hosts] > KNOT_HOST_RADIUS * channels.filtered_psf_sigma
    )
    rows = np.flatnonzero((hosts >= 0) & small & (found.fitted | (sharpness > CROWD_SHARPNESS)))
    knots = np.zeros(len(hosts), bool)
    if not len(rows):
        return knots
    host, x, y = hosts[rows], found.x[rows], found.y[rows]
    dx, dy = x - found.x[host], y - found.y[host]
    distance = np.hypot(found.yy[host] * dx - found.xy[host] * dy, found.xx[host] * dy - found.xy[host] * dx)
    inner = distance < DISC * found.radius[host]
    within = (distance < OUTSKIRTS * found.radius[host]) | (part_of[found.owner[rows]] >= 0)

    ring = 2.2 * channels.filtered_psf_sigma * np.exp(2j * np.pi * np.arange(8) / 8)
    around = np.sort(channels.colours(x[:, None] + ring.real, y[:, None] + ring.imag))[..., 2:6].mean(-1)
    colours = channels.colours(x, y) - around
    snr = np.linalg.norm(colours, axis=0) + 1e-9

    def crowd_sum(values: NDArray | float) -> NDArray:
        return np.bincount(host, inner * values)[host]

    crowd = crowd_sum(1.0)
    density = np.count_nonzero(found.fitted & (found.owner < 0)) / channels.matched.size
    crowded = (crowd >= CROWD) & (crowd > CROWD_EXCESS * density * np.pi * (DISC * found.radius[host]) ** 2)
    like_crowd = _alike(colours, np.array([crowd_sum(band / snr) for band in colours]), CROWD_COLOUR)
    like_host = _alike(colours, around, HOST_COLOUR)
    contrast = found.peak[rows] / np.maximum(found.under[rows], 0.1)
    modest = (snr < KNOT_PEAK * np.exp(crowd_sum(np.log(snr)) / np.maximum(crowd, 1))) | (contrast < 2)

    knots[rows] = (crowded & within & modest & (like_crowd | like_host)) | (inner & like_host & (contrast < 1))
    return knots
