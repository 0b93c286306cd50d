"""The nodes that the exact component-graph has, and the trees of the default graph lack."""

import numpy as np
from scipy.spatial import KDTree

from ...errors import TooLargeError
from ...filtering.channels import Channels
from ...hierarchy.building import component_graph
from ...image.pixels import nearest_pixels
from ...scene.candidates import Candidates
from .nodes import duplicate_radius
from .parameters import NodeParameters

MAX_SIZE = 2**26  # of the pixels times 2 to the power of the bands
ROUNDING = 1e-6  # sigmas: a level this near the floor is the floor


def check_exact_size(bands: int, pixels: int) -> None:
    """Refuse at once an image whose exact graph would take too long."""
    if pixels * 2**bands > MAX_SIZE:
        raise TooLargeError(
            f"graph='exact' takes at most {MAX_SIZE >> bands:,} pixels in {bands} bands, not {pixels:,}: use "
            "the default, graph='chains'"
        )


def exact_candidates(channels: Channels, known: Candidates, parameters: NodeParameters) -> Candidates:
    """Filter the graph of the filtered bands, and return its objects that are not ``known``, the brightest first."""
    noise = channels.band_noise
    threshold = channels.snr_threshold
    graph = component_graph(
        channels.bands, noise=noise, floor=parameters.floor, step=parameters.exact_step, growth=parameters.exact_growth
    )

    # The noise is smooth, so a node is tested by its height, as in the trees, and not by chi-square.
    peak_snr = graph.peak / noise
    prominence = peak_snr - graph.parent_level / noise
    above_floor = graph.level / noise > parameters.floor + ROUNDING
    in_band = (peak_snr > threshold) & (prominence > parameters.min_prominence) & above_floor
    pixels = nearest_pixels(graph.centre, channels.matched.shape[1])
    matched_snr = channels.matched.take(pixels)
    in_all = (matched_snr > threshold) & (np.linalg.norm(prominence, axis=1) > parameters.min_prominence)
    radius = duplicate_radius(channels, parameters)
    nodes = graph.objects(np.column_stack([in_band, in_all]), radius)

    _, first_at_each_pixel = np.unique(pixels[nodes], return_index=True)
    nodes = nodes[first_at_each_pixel]
    distance_to_known, _ = KDTree(known.centres).query(graph.centre[nodes])
    nodes = nodes[distance_to_known >= radius]
    nodes = nodes[np.argsort(-matched_snr[nodes], kind="stable")]
    return Candidates(
        centres=graph.centre[nodes].astype(float),
        scale=channels.filtered_psf_sigma,
        min_peak_snr=threshold,
        min_contrast=parameters.exact_contrast,
        saddle=matched_snr[nodes],
    )
