"""The node filter of Nguyen (2021), algorithms 2 and 3, over any directed acyclic graph."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import graphs
from ..errors import InputError


def closest_ancestors(edges: NDArray, significant: NDArray) -> NDArray:
    """Return the (node, ancestor) pairs of equation 3.4, for the significant nodes.

    ``edges`` holds (child, parent) rows; a node may have any number of parents.
    """
    count = len(significant)
    starts = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(edges[:, 0], minlength=count), out=starts[1:])
    parents = edges[np.argsort(edges[:, 0], kind="stable"), 1].astype(np.int64)
    spans, used, room = np.empty((count, 2), np.int64), -1, len(edges) + 1
    while used == -1:
        pool, room = np.empty(room, np.int64), 4 * room
        used = graphs.closest_ancestors(starts, parents, np.ascontiguousarray(significant).view(np.uint8), spans, pool)
    if used < 0:
        raise InputError("edges form a cycle: a component-graph has none")
    lengths = (spans[:, 1] - spans[:, 0]) * significant
    nodes = np.repeat(np.arange(count), lengths)
    return np.column_stack([nodes, pool[np.arange(len(nodes)) + (spans[:, 0] - lengths.cumsum() + lengths)[nodes]]])


def find_duplicates(ancestry: NDArray, centres: NDArray, radius: NDArray | float) -> NDArray:
    """Return the rows of `closest_ancestors` whose two nodes are one object (algorithm 2, equation 3.14)."""
    return ancestry[np.hypot(*(centres[ancestry[:, 0]] - centres[ancestry[:, 1]]).T) < radius]


def find_partial(
    significant: NDArray,
    synthesized: NDArray,
    nodes: NDArray,
    higher: NDArray,
    adjacent_significant: NDArray,
    union_significant: NDArray,
) -> NDArray:
    """Return which nodes are only parts of an adjacent node (algorithm 3).

    Parameters
    ----------
    significant : (node, band) bool array
    synthesized : (node,) bool array
        Whether a node is significant in the synthesized band, which makes it an object.
    nodes : (pair,) int array
        The node of each pair of a node and one adjacent to it.
    higher, adjacent_significant, union_significant : (pair, band) bool arrays
        Whether the node's level is above the adjacent node's, whether that node is significant,
        and whether their union is.
    """
    partial = np.zeros_like(significant)
    np.logical_or.at(partial, nodes, ~higher & (adjacent_significant | ~union_significant))
    return ~synthesized & significant.any(1) & (partial | ~significant).all(1)
