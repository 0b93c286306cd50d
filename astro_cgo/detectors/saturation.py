"""Make one source of a star whose core is saturated or missing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..filtering.channels import Channels
from ..segmentation.segments import Segments

LINE_SAMPLES = 24  # the points that are read on the line between a star and a piece, without its ends


@dataclass(frozen=True)
class SaturationParameters:
    """Which sources are pieces of a saturated star. Each default was chosen by trial. S/N is the matched channel's."""

    #: The least S/N of such a star.
    min_star_snr: float = 100.0
    #: Its seed has an unknown pixel at this distance along either axis or both, in pixels.
    core_distance: int = 3
    #: How far from it its pieces may lie, in pixels.
    max_distance: float = 150.0
    #: Two pieces of its core are joined if this share of the line between them is unknown.
    min_unknown_share: float = 0.7
    #: A star above this S/N also takes pieces of its spikes and halo...
    glare_snr: float = 1000.0
    #: ...which have less than this share of its S/N...
    glare_max_share: float = 0.3
    #: ...and a segment wider than a circle of this radius, in sigmas of a point source...
    glare_min_radius: float = 2.0
    #: ...and from which the light nowhere falls below this share on the way to the star.
    glare_min_dip: float = 0.93


DEFAULT_SATURATION = SaturationParameters()


def join_pieces(
    found: Segments, unknown: NDArray, channels: Channels, parameters: SaturationParameters = DEFAULT_SATURATION
) -> Segments:
    """Join to each such star the sources across its ``unknown`` pixels, and the parts of its spikes and halo."""
    light = channels.matched
    snr = found.significance
    at_core = (snr > parameters.min_star_snr) & _beside_unknown(found.seed, unknown, parameters.core_distance)
    if not at_core.any():
        return found
    places = np.column_stack(np.divmod(found.seed, unknown.shape[1]))
    star, piece = _fainter_neighbours(places, snr, np.flatnonzero(at_core), parameters.max_distance)

    # A piece is either another part of the core's rim, or an extended and far fainter patch of glare.
    height = light.take(found.seed[piece])
    min_area = np.pi * (parameters.glare_min_radius * channels.filtered_psf_sigma) ** 2
    glare = (snr[star] > parameters.glare_snr) & (height < parameters.glare_max_share * snr[star])
    glare &= found.areas()[piece] > min_area
    possible = glare | at_core[piece]
    star, piece, height, glare = (values[possible] for values in (star, piece, height, glare))

    # What lies on the line between the two decides.
    line = np.linspace(places[piece], places[star], LINE_SAMPLES + 2)[1:-1]
    y, x = np.rint(line).astype(int).T
    across_core = at_core[piece] & (unknown[y, x].mean(1) > parameters.min_unknown_share)
    without_dip = glare & (light[y, x].min(1) > parameters.glare_min_dip * height)
    owner = found.labels[y, x] - 1
    nothing_between = ((owner == star[:, None]) | (owner == piece[:, None])).all(1)
    joined = (across_core | without_dip) & nothing_between

    into = np.zeros(len(found.seed), np.int32)
    into[piece[joined]] = star[joined] + 1
    return found.merge(into) if into.any() else found


def _beside_unknown(seeds: NDArray, unknown: NDArray, distance: int) -> NDArray:
    """Return which seeds have an unknown pixel among the 3 x 3 that are ``distance`` apart about them."""
    steps = np.array([-distance, 0, distance])
    offsets = (steps[:, None] * unknown.shape[1] + steps).ravel()
    return unknown.take(seeds[:, None] + offsets, mode="clip").any(1)


def _fainter_neighbours(places: NDArray, snr: NDArray, stars: NDArray, distance: float) -> tuple[NDArray, NDArray]:
    """Return the pairs of a star and a fainter source near it. Of two equal ones, the later counts as the fainter."""
    pairs = KDTree(places[stars]).sparse_distance_matrix(KDTree(places), distance, output_type="ndarray")
    star, other = stars[pairs["i"]], pairs["j"]
    fainter = (snr[other] < snr[star]) | ((snr[other] == snr[star]) & (other > star))
    return star[fainter], other[fainter]
