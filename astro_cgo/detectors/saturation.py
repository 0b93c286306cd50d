"""Make one source of a star whose core is saturated or missing."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..filtering.channels import Channels
from ..segmentation.segments import Segments

STAR_SNR, REACH = 100.0, 150.0  # such a star's least S/N, and how far off its pieces may lie, in pixels
UNKNOWN_SHARE = 0.7  # of the line between two pieces of its core
GLARE_SNR, GLARE_SHARE, DIP = 1000.0, 0.3, 0.93  # a brighter star takes far fainter pieces with no dip towards it


def join_pieces(found: Segments, unknown: NDArray, channels: Channels) -> Segments:
    """Join to such a star the sources beyond its ``unknown`` pixels, and the parts of its spikes and halo."""
    light, width, around = channels.matched, unknown.shape[1], np.array([-3, 0, 3])
    beside = found.seed[:, None] + (around[:, None] * width + around).ravel()
    at_core = (found.significance > STAR_SNR) & unknown.take(beside, mode="clip").any(1)
    if not at_core.any():
        return found
    places, stars = np.column_stack(np.divmod(found.seed, width)), np.flatnonzero(at_core)
    pairs = KDTree(places[stars]).sparse_distance_matrix(KDTree(places), REACH, output_type="ndarray")
    star, piece = stars[pairs["i"]], pairs["j"]
    fainter = (found.significance[piece] < found.significance[star]) | (
        (found.significance[piece] == found.significance[star]) & (piece > star)
    )
    height = light.take(found.seed[piece])
    glare = (found.significance[star] > GLARE_SNR) & (height < GLARE_SHARE * found.significance[star])
    glare &= found.areas()[piece] > np.pi * (2 * channels.filtered_psf_sigma) ** 2
    star, piece, height, glare = (values[fainter & (glare | at_core[piece])] for values in (star, piece, height, glare))
    y, x = np.rint(np.linspace(places[piece], places[star], 26)[1:-1]).astype(int).T
    held, joined = found.labels[y, x] - 1, at_core[piece] & (unknown[y, x].mean(1) > UNKNOWN_SHARE)
    glare &= light[y, x].min(1) > DIP * height
    joined = (joined | glare) & ((held == star[:, None]) | (held == piece[:, None])).all(1)
    into = np.zeros(len(found.seed), np.int32)
    into[piece[joined]] = star[joined] + 1
    return found.merge(into) if into.any() else found
