"""The CGO method from end to end: channels in, a hierarchy of nodes, segments out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._threads import Threads
from ...filtering.channels import Channels
from ...hierarchy.graph import find_partial
from ...image.filters import FWHM_PER_SIGMA
from ...image.pixels import nearest_pixels
from ...scene.fitting import ISOPHOTE, Profiles, Scene
from ...segmentation.forest import roots
from ...segmentation.segments import IRREGULAR, Segments, finish
from .exact import exact_nodes
from .nodes import compact_nodes
from .parts import find_arms, find_hosts, find_knots, find_neighbours
from .residuals import hidden_nodes, wide_nodes


@dataclass(frozen=True)
class Hierarchy:
    """Every node that was tried, one to a row, with the verdict on it.

    Attributes
    ----------
    found : `Profiles`
    owners : ndarray
        For each pixel, 1 + the row of its brightest profile, or 0.
    wide : bool ndarray
        Whether a wide channel found it.
    significance, sharpness : ndarray
        Its S/N in that channel or the matched one, and in the sharp channel.
    height : ndarray
        Its peak over its saddle; 1 if it has no peak.
    host, part_of : ndarray
        The row of the whole source that it lies on, and of which it is an arm or a knot; or -1.
    source : bool ndarray
        Whether it is a source of its own.
    """

    found: Profiles
    owners: NDArray
    wide: NDArray
    significance: NDArray
    sharpness: NDArray
    height: NDArray
    host: NDArray
    part_of: NDArray
    source: NDArray


def build_hierarchy(channels: Channels, alpha: float, threads: Threads, *, exact: bool = False) -> Hierarchy:
    """Find, fit and sort out the nodes of the channels' trees."""
    nodes, relief, sharp = compact_nodes(channels, threads)
    scene = Scene(channels)
    scene.fit(nodes)
    in_trees = len(scene)
    if exact:
        scene.fit(exact_nodes(channels, nodes))
    scene.fit(hidden_nodes(scene, channels, sharp, threads))
    nodes, wide_snr, higher = wide_nodes(scene, channels, alpha, threads)
    scene.fit(nodes)
    found, owners = scene.profiles, scene.owners
    del scene

    # The wide nodes are significant in their own channel only, and each is adjacent to the profiles under it.
    count = len(found.x)
    rows = np.arange(count - len(wide_snr), count)
    synthesized, always = np.arange(count) < count - len(rows), np.ones((len(rows), 1), bool)
    higher = (higher & (found.peak > found.under)[rows])[:, None]
    partial = find_partial(np.ones((count, 1), bool), synthesized, rows, higher, always, always)

    seeds = nearest_pixels(found.centres, owners.shape[1])
    neighbour, height = find_neighbours(found, relief, owners, FWHM_PER_SIGMA * channels.psf_sigma)
    arm_of, sharpness = find_arms(found, neighbour, height, channels), sharp.at(seeds)
    part_of = np.where((arm_of < 0) & partial, found.owner, arm_of)
    hosts = find_hosts(found, part_of)
    knots = find_knots(found, hosts, part_of, channels, sharpness * (np.arange(count) < in_trees))
    part_of = np.where((part_of < 0) & knots, hosts, part_of)
    source = found.fitted & ~partial & (part_of < 0) & (owners.take(seeds) == np.arange(count) + 1)
    significance = np.concatenate([found.peak[synthesized], wide_snr])
    return Hierarchy(found, owners, ~synthesized, significance, sharpness, height, hosts, part_of, source)


def find_objects(
    channels: Channels, alpha: float, connectivity: int, threads: Threads, *, exact: bool = False
) -> Segments:
    """Give each source of the hierarchy its own pixels and those of its parts."""
    tree = build_hierarchy(channels, alpha, threads, exact=exact)
    seeds = nearest_pixels(tree.found.centres, tree.owners.shape[1])
    sources = np.flatnonzero(tree.source)
    sources = sources[np.argsort(seeds[sources])]
    label = np.zeros(len(seeds), np.int32)
    label[sources] = np.arange(1, len(sources) + 1)
    table = np.concatenate([[0], label[roots(tree.part_of)]], dtype=np.int32)
    bright = channels.matched > max(IRREGULAR, ISOPHOTE * channels.pixel_noise)
    labels = finish(tree.owners, table, seeds[sources], bright, connectivity, threads)
    return Segments(labels, seeds[sources], table[tree.host[sources] + 1], tree.significance[sources])
