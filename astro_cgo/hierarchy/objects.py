"""The CGO method from end to end: channels in, segments out."""

import numpy as np

from .._threads import Threads
from ..image.filters import FWHM_PER_SIGMA
from .branches import nearest_pixels, roots
from .channels import Channels
from .graph import find_partial
from .nodes import compact_nodes
from .parts import find_arms, find_hosts, find_knots, find_neighbours
from .residuals import hidden_nodes, wide_nodes
from .scene import Scene
from .segments import Segments, connect, relabel, spread

IRREGULAR = 4.0  # light above this S/N that no profile owns goes to the nearest segment


def find_objects(channels: Channels, alpha: float, connectivity: int, threads: Threads) -> Segments:
    """Find, fit and sort out the nodes of the channels' trees."""
    nodes, relief, sharp = compact_nodes(channels, threads)
    scene = Scene(channels)
    scene.fit(nodes)
    scene.fit(hidden_nodes(scene, channels, sharp, threads))
    nodes, wide_snr, higher = wide_nodes(scene, channels, alpha, threads)
    wide = scene.fit(nodes)
    found, owners, isophote = scene.profiles, scene.owners, scene.isophote
    del scene
    if not found.fitted.any():
        return Segments.none(owners.shape)

    # The wide nodes are significant in their own channel only, and each is adjacent to the profiles under it.
    count = len(found.x)
    rows = np.arange(count - len(wide_snr), count)
    synthesized, always = np.arange(count) < count - len(rows), np.ones((len(rows), 1), bool)
    higher = (higher & (wide.peak > wide.under))[:, None]
    partial = find_partial(np.ones((count, 1), bool), synthesized, rows, higher, always, always)

    neighbour, height = find_neighbours(found, relief, owners, FWHM_PER_SIGMA * channels.psf)
    del relief
    arm_of = find_arms(found, neighbour, height, channels)
    part_of = np.where((arm_of < 0) & partial, found.owner, arm_of)
    hosts = find_hosts(found, part_of)
    part_of = np.where((part_of < 0) & find_knots(found, hosts, part_of, channels, sharp), hosts, part_of)

    seeds = nearest_pixels(found.centres, owners.shape[1])
    sources = np.flatnonzero(found.fitted & ~partial & (part_of < 0) & (owners.take(seeds) == np.arange(count) + 1))
    sources = sources[np.argsort(seeds[sources])]
    label = np.zeros(count, np.int32)
    label[sources] = np.arange(1, len(sources) + 1)
    table = np.concatenate([[0], label[roots(part_of)]], dtype=np.int32)
    relabel(owners, table, threads)
    labels = connect(owners, seeds[sources], connectivity)
    spread(labels, (owners > 0) | (channels.matched > max(IRREGULAR, isophote)), connectivity)
    significance = np.concatenate([found.peak[synthesized], wide_snr])
    return Segments(labels, seeds[sources], table[hosts[sources] + 1], significance[sources])
