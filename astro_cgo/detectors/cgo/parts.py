"""Tell a galaxy's own arms and knots from the stars and companions seen against it.

Candidates are named by their rows in `Profiles`, and -1 is none. Indexing by -1 reads the last row, so
each rule also tests that the row exists. Colours are vectors of S/N, with the bands along the first axis.
"""

import numpy as np
from numpy.typing import NDArray

from ...filtering.channels import Channels
from ...scene.fitting import Profiles
from ...segmentation.forest import roots
from .nodes import BranchMap
from .parameters import PartParameters

TINY = 1e-9  # added to a vector's length, which may be zero
RING = np.exp(2j * np.pi * np.arange(8) / 8)  # x + iy of eight points on a unit circle
MIDDLE_OF_RING = slice(2, 6)  # of their sorted values; the others may hold a neighbour or a gap


def colour_angle(colours: NDArray, others: NDArray) -> NDArray:
    """Return the angle between colours, in radians."""
    lengths = (np.linalg.norm(colours, axis=0) + TINY) * (np.linalg.norm(others, axis=0) + TINY)
    return np.arccos(((colours * others).sum(0) / lengths).clip(-1, 1))


def _colours_agree(colours: NDArray, others: NDArray, tolerance: float, parameters: PartParameters) -> NDArray:
    """Return whether colours agree with some better known ``others``, within a tolerance and their own noise."""
    snr = np.linalg.norm(colours, axis=0) + TINY
    # Noise turns a vector in each of the directions across it, of which there are one fewer than bands.
    noise = parameters.colour_noise_sigmas * (len(colours) - 1) ** 0.5 / snr
    return colour_angle(colours, others) < np.hypot(tolerance, noise)


def find_neighbours(profiles: Profiles, branches: BranchMap, owners: NDArray, fwhm: float) -> tuple[NDArray, NDArray]:
    """Return the row that each candidate lies on or leans against, and its peak ratio, which is 1 if it has no peak."""
    branch = branches.branch_at(profiles.x, profiles.y)
    peak_y, peak_x = np.divmod(branches.peak[branch], owners.shape[1])
    offset = np.hypot(peak_x - profiles.x, peak_y - profiles.y)
    is_the_peak = (branch > 0) & (offset < np.maximum(fwhm, profiles.half_light_radius))

    # A branch's peak leans against the branch across its saddle, and anything else against the branch it is on.
    support = np.where(is_the_peak, branches.neighbour[branch], branch)
    leans_against = np.where(support > 0, owners.take(branches.peak[support]) - 1, -1)
    neighbour = np.where(profiles.lies_on >= 0, profiles.lies_on, leans_against)
    return neighbour, np.where(is_the_peak, branches.peak_ratio[branch], 1)


def find_arms(
    profiles: Profiles, neighbour: NDArray, peak_ratio: NDArray, channels: Channels, parameters: PartParameters
) -> NDArray:
    """Return the row of which each candidate is an arm, a tail or a wing fragment. That row is always earlier."""
    size = profiles.half_light_radius / channels.filtered_psf_sigma
    min_size = min(parameters.arm_min_size, parameters.fragment_min_size, parameters.glare_min_size)
    if not ((neighbour >= 0) & (size > min_size)).any():
        return np.full(len(profiles), -1)

    rows = np.arange(len(profiles))
    host = _skip_links(neighbour, size, peak_ratio, parameters)
    has_extended_host = (host >= 0) & (host < rows) & (size[host] > parameters.arm_min_host_size)
    low_and_extended = (size > parameters.arm_min_size) & (peak_ratio < parameters.arm_max_peak_ratio)
    fainter = profiles.peak < parameters.arm_max_peak_share * profiles.peak[host]
    colours = channels.colours(profiles.x, profiles.y)
    same_colour = _colours_agree(colours, colours[:, host], parameters.arm_colour_tolerance, parameters)
    no_dwarf = profiles.peak > parameters.dwarf_max_snr
    tail = (size > parameters.tail_min_size) & (peak_ratio < parameters.tail_max_peak_ratio) & no_dwarf
    arm = has_extended_host & low_and_extended & fainter & (same_colour | tail)

    has_earlier_neighbour = (neighbour >= 0) & (neighbour < rows)
    flat = peak_ratio < parameters.fragment_max_peak_ratio
    far_fainter = profiles.peak < parameters.fragment_max_peak_share * profiles.peak[neighbour]
    in_glare = (profiles.peak[neighbour] > parameters.glare_snr) & (size > parameters.glare_min_size)
    extended = (size > parameters.fragment_min_size) & no_dwarf
    fragment = has_earlier_neighbour & flat & far_fainter & (in_glare | extended)

    part_of = np.where(fragment, neighbour, -1)
    return np.where(arm, host, part_of)


def _skip_links(neighbour: NDArray, size: NDArray, peak_ratio: NDArray, parameters: PartParameters) -> NDArray:
    """Follow each candidate's neighbours past those that cannot host an arm: later ones, and low, compact ones."""
    rows = np.arange(len(neighbour))
    is_link = (size < parameters.arm_min_host_size) & (peak_ratio < parameters.link_max_peak_ratio)
    host = neighbour
    for _ in range(parameters.max_links):
        go_on = (host >= 0) & ((host >= rows) | is_link[host])
        host = np.where(go_on, neighbour[host], host)
    return host


def find_hosts(profiles: Profiles, part_of: NDArray, parameters: PartParameters) -> NDArray:
    """Return the whole source that each candidate lies on. A small source on a galaxy gives way to the galaxy."""
    if profiles.lies_on.max(initial=-1) < 0:
        return profiles.lies_on
    whole = roots(part_of)
    host = np.where(profiles.lies_on >= 0, whole[profiles.lies_on], -1)
    for _ in range(parameters.max_host_steps):
        next_host = host[host]
        small = profiles.flux[host] < parameters.knot_max_flux_share * profiles.flux[next_host]
        host = np.where((host >= 0) & (next_host >= 0) & small, next_host, host)
    return host


def find_knots(
    profiles: Profiles,
    hosts: NDArray,
    part_of: NDArray,
    sharp_snr: NDArray,
    channels: Channels,
    parameters: PartParameters,
) -> NDArray:
    """Return which candidates are knots of their hosts, such as star-forming regions, and not sources of their own."""
    small = profiles.flux < parameters.knot_max_flux_share * profiles.flux[hosts]
    extended_host = profiles.half_light_radius[hosts] > parameters.knot_min_host_size * channels.filtered_psf_sigma
    real = profiles.fitted | (sharp_snr > parameters.crowd_sharp_snr)
    rows = np.flatnonzero((hosts >= 0) & small & extended_host & real)
    knots = np.zeros(len(hosts), bool)
    if not len(rows):
        return knots

    host = hosts[rows]
    host_radius = profiles.half_light_radius[host]
    distance = _elliptical_distance(profiles, rows, host)
    in_disc = distance < parameters.disc_radius * host_radius
    on_an_arm = part_of[profiles.lies_on[rows]] >= 0
    within_host = (distance < parameters.outskirts_radius * host_radius) | on_an_arm

    def crowd_sum(values: NDArray | float) -> NDArray:
        """Return, for each row, the sum over the rows in its host's disc."""
        return np.bincount(host, in_disc * values)[host]

    crowd_count = crowd_sum(1.0)
    field_density = np.count_nonzero(profiles.fitted & (profiles.lies_on < 0)) / channels.matched.size
    above_chance = parameters.crowd_min_excess * field_density * np.pi * (parameters.disc_radius * host_radius) ** 2
    crowded = (crowd_count >= parameters.crowd_min_count) & (crowd_count > above_chance)

    colours, host_colours = _own_and_host_colours(profiles.x[rows], profiles.y[rows], channels, parameters)
    snr = np.linalg.norm(colours, axis=0) + TINY
    crowd_colours = np.array([crowd_sum(band / snr) for band in colours])
    like_crowd = _colours_agree(colours, crowd_colours, parameters.crowd_colour_tolerance, parameters)
    like_host = _colours_agree(colours, host_colours, parameters.host_colour_tolerance, parameters)

    contrast = profiles.peak[rows] / np.maximum(profiles.neighbour_light[rows], parameters.min_neighbour_light)
    typical_snr = np.exp(crowd_sum(np.log(snr)) / np.maximum(crowd_count, 1))  # the geometric mean
    no_star = (snr < parameters.star_crowd_ratio * typical_snr) | (contrast < parameters.star_contrast)

    one_of_a_crowd = crowded & within_host & no_star & (like_crowd | like_host)
    lone_knot = in_disc & like_host & (contrast < parameters.lone_knot_contrast)
    knots[rows] = one_of_a_crowd | lone_knot
    return knots


def _elliptical_distance(profiles: Profiles, rows: NDArray, host: NDArray) -> NDArray:
    """Return the radius, in pixels, of the isophote of each host that passes through its row's centre."""
    dx = profiles.x[rows] - profiles.x[host]
    dy = profiles.y[rows] - profiles.y[host]
    # The inverse of the host's matrix, whose determinant is 1, takes the isophote back to a circle.
    return np.hypot(profiles.yy[host] * dx - profiles.xy[host] * dy, profiles.xx[host] * dy - profiles.xy[host] * dx)


def _own_and_host_colours(
    x: NDArray, y: NDArray, channels: Channels, parameters: PartParameters
) -> tuple[NDArray, NDArray]:
    """Return the colour of the light that each place has above a ring about it, and that of the ring."""
    ring = parameters.host_ring_radius * channels.filtered_psf_sigma * RING
    on_ring = channels.colours(x[:, None] + ring.real, y[:, None] + ring.imag)
    host_colours = np.sort(on_ring)[..., MIDDLE_OF_RING].mean(-1)
    return channels.colours(x, y) - host_colours, host_colours
