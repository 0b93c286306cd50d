"""The nodes that the exact component-graph has, and the trees of the default graph lack."""

import numpy as np
from scipy.spatial import KDTree

from ...errors import TooLargeError
from ...filtering.channels import Channels
from ...hierarchy.building import component_graph
from ...image.filters import FWHM_PER_SIGMA
from ...image.pixels import nearest_pixels
from ...scene.candidates import Nodes
from .nodes import FLOOR, PROMINENCE, SAME_PLACE

LARGEST = 2**26  # of the pixels times 2 to the power of the bands
STEP, GROWTH = 1.0, 0.25  # of the levels, in sigmas of the filtered bands and as a share
CONTRAST = 0.45  # what such a node must add to the light under it


def check_exact_size(bands: int, pixels: int) -> None:
    if pixels * 2**bands > LARGEST:
        raise TooLargeError(
            f"graph='exact' takes at most {LARGEST >> bands:,} pixels in {bands} bands, not {pixels:,}: use "
            "the default, graph='chains'"
        )


def exact_nodes(channels: Channels, known: Nodes) -> Nodes:
    """Filter the graph of the filtered bands, and return its objects that are not among the ``known`` nodes."""
    graph = component_graph(channels.bands, noise=channels.band_noise, floor=FLOOR, step=STEP, growth=GROWTH)
    peak, base = graph.peak / channels.band_noise, graph.parent_level / channels.band_noise
    pixels = nearest_pixels(graph.centre, channels.matched.shape[1])
    combined = channels.matched.take(pixels)
    # The noise is smooth, so a node is tested by its height, as in the trees, and not by chi-square.
    in_band = (
        (peak > channels.snr_threshold)
        & (peak - base > PROMINENCE)
        & (graph.level / channels.band_noise > FLOOR + 1e-6)
    )
    in_all = (combined > channels.snr_threshold) & (np.linalg.norm(peak - base, axis=1) > PROMINENCE)
    radius = SAME_PLACE * FWHM_PER_SIGMA * channels.psf_sigma
    nodes = graph.objects(np.column_stack([in_band, in_all]), radius)
    nodes = nodes[np.unique(pixels[nodes], return_index=True)[1]]
    nodes = nodes[KDTree(known.centres).query(graph.centre[nodes])[0] >= radius]
    nodes = nodes[np.argsort(-combined[nodes], kind="stable")]
    return Nodes(
        graph.centre[nodes].astype(float),
        channels.filtered_psf_sigma,
        channels.snr_threshold,
        CONTRAST,
        combined[nodes],
    )
