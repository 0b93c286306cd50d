"""The CGO method from end to end: channels in, a hierarchy of candidates, segments out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._threads import Threads
from ...filtering.channels import Channels
from ...hierarchy.graph import find_partial
from ...image.filters import FWHM_PER_SIGMA
from ...image.pixels import nearest_pixels
from ...scene.fitting import Profiles, Scene, bright_pixels
from ...segmentation.forest import roots
from ...segmentation.segments import Segments, connected_segments
from .exact import exact_candidates
from .nodes import tree_candidates
from .parameters import CGOParameters
from .parts import find_arms, find_hosts, find_knots, find_neighbours
from .residuals import hidden_candidates, wide_candidates


@dataclass(frozen=True)
class Hierarchy:
    """Every candidate that was tried, one to a row, with what it was found to be.

    Attributes
    ----------
    profiles : `Profiles`
        Its place, light and shape.
    owners : (y, x) ndarray
        For each pixel, 1 + the row of its brightest profile, or 0.
    is_wide : bool ndarray
        Whether a wide channel found it.
    significance : ndarray
        Its S/N in that channel, or else in the matched one.
    sharp_snr : ndarray
        Its S/N in the sharp channel.
    peak_ratio : ndarray
        The height of its peak over that of its saddle; 1 if it has no peak.
    host : ndarray
        The row of the whole source that it lies on, or -1.
    part_of : ndarray
        The row of which it is an arm, a knot or another part, or -1.
    is_source : bool ndarray
        Whether it is a source of its own.
    """

    profiles: Profiles
    owners: NDArray
    is_wide: NDArray
    significance: NDArray
    sharp_snr: NDArray
    peak_ratio: NDArray
    host: NDArray
    part_of: NDArray
    is_source: NDArray


def build_hierarchy(
    channels: Channels, alpha: float, parameters: CGOParameters, threads: Threads, *, exact: bool = False
) -> Hierarchy:
    """Find the candidates, fit them, and decide which are sources and which are parts of others."""
    # Each kind of candidate is sought in what the earlier kinds have left.
    from_trees, branches, sharp = tree_candidates(channels, parameters.nodes, threads)
    scene = Scene(channels, parameters.profiles)
    scene.fit(from_trees)
    if exact:
        scene.fit(exact_candidates(channels, from_trees, parameters.nodes))
    scene.fit(hidden_candidates(scene, channels, sharp, parameters.residuals, threads))
    wide = wide_candidates(scene, channels, alpha, parameters.residuals, threads)
    scene.fit(wide.candidates)
    profiles = scene.profiles
    owners = scene.owners
    del scene  # frees the residual

    rows = np.arange(len(profiles))
    is_wide = rows >= len(profiles) - len(wide.candidates)
    seeds = nearest_pixels(profiles.centres, owners.shape[1])
    sharp_snr = sharp.at(seeds)
    neighbour, peak_ratio = find_neighbours(profiles, branches, owners, FWHM_PER_SIGMA * channels.psf_sigma)

    # The first of these rules that takes a candidate for a part decides whose it is.
    part_of = find_arms(profiles, neighbour, peak_ratio, channels, parameters.parts)
    partial = _partial_wide_nodes(profiles, is_wide, wide.outshines_neighbours)
    part_of = np.where((part_of < 0) & partial, profiles.lies_on, part_of)
    hosts = find_hosts(profiles, part_of, parameters.parts)
    sharp_snr_in_trees = sharp_snr * (rows < len(from_trees))  # no other rejected candidate counts for a crowd
    knots = find_knots(profiles, hosts, part_of, sharp_snr_in_trees, channels, parameters.parts)
    part_of = np.where((part_of < 0) & knots, hosts, part_of)

    owns_its_centre = owners.take(seeds) == rows + 1
    return Hierarchy(
        profiles=profiles,
        owners=owners,
        is_wide=is_wide,
        significance=np.concatenate([profiles.peak[~is_wide], wide.snr]),
        sharp_snr=sharp_snr,
        peak_ratio=peak_ratio,
        host=hosts,
        part_of=part_of,
        is_source=profiles.fitted & ~partial & (part_of < 0) & owns_its_centre,
    )


def _partial_wide_nodes(profiles: Profiles, is_wide: NDArray, outshines_neighbours: NDArray) -> NDArray:
    """Return the wide candidates that are only leftovers of the profiles under them, by algorithm 3.

    Each is significant in its own channel only, and adjacent to those profiles, which are significant.
    So it is an object only if it is higher than they are, both at its own scale and at its centre.
    """
    wide_rows = np.flatnonzero(is_wide)
    higher = outshines_neighbours & (profiles.peak > profiles.neighbour_light)[wide_rows]
    significant = np.ones((len(profiles), 1), bool)
    always = significant[: len(wide_rows)]
    return find_partial(significant, ~is_wide, wide_rows, higher[:, None], always, always)


def find_objects(
    channels: Channels,
    alpha: float,
    connectivity: int,
    parameters: CGOParameters,
    threads: Threads,
    *,
    exact: bool = False,
) -> Segments:
    """Give each source its own pixels and those of its parts, and label the sources in raster order."""
    hierarchy = build_hierarchy(channels, alpha, parameters, threads, exact=exact)
    seeds = nearest_pixels(hierarchy.profiles.centres, hierarchy.owners.shape[1])
    sources = np.flatnonzero(hierarchy.is_source)
    sources = sources[np.argsort(seeds[sources])]
    label_of_row = np.zeros(len(seeds), np.int32)
    label_of_row[sources] = np.arange(1, len(sources) + 1)
    label_of_owner = np.concatenate([[0], label_of_row[roots(hierarchy.part_of)]], dtype=np.int32)

    bright = bright_pixels(channels, parameters.profiles)
    labels = connected_segments(hierarchy.owners, label_of_owner, seeds[sources], bright, connectivity, threads)
    parent = label_of_owner[hierarchy.host[sources] + 1]
    return Segments(labels, seeds[sources], parent, hierarchy.significance[sources])
