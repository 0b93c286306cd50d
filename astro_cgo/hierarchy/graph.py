"""The node filter of Nguyen (2021), algorithms 2 and 3, over any directed acyclic graph."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import graphs
from ..errors import InputError

CHILD, PARENT = 0, 1  # the columns of an array of edges, or of pairs of a node and an ancestor


def closest_ancestors(edges: NDArray, significant: NDArray) -> NDArray:
    """Return rows of a significant node and a significant ancestor with no other between them (equation 3.4).

    ``edges`` holds rows of a child and a parent, each a valid index of ``significant``. A node may
    have any number of parents.
    """
    count = len(significant)
    edges = edges.astype(np.int64, copy=False)
    starts = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(edges[:, CHILD], minlength=count), out=starts[1:])
    parents = edges[np.argsort(edges[:, CHILD], kind="stable"), PARENT]
    flags = np.ascontiguousarray(significant).view(np.uint8)

    # The length of the answer is not known beforehand, so try with more room until it fits.
    spans = np.empty((count, 2), np.int64)
    pool = np.empty(len(edges) + 1, np.int64)
    while (status := graphs.closest_ancestors(starts, parents, flags, spans, pool)) == graphs.POOL_FULL:
        pool = np.empty(4 * len(pool), np.int64)
    if status == graphs.CYCLE:
        raise InputError("edges form a cycle: a component-graph has none")

    # Node n's ancestors are pool[begin[n]:end[n]]. Write one row for each.
    begin, end = spans.T
    lengths = (end - begin) * significant
    nodes = np.repeat(np.arange(count), lengths)
    first_row = lengths.cumsum() - lengths
    ancestors = pool[np.arange(len(nodes)) + (begin - first_row)[nodes]]
    return np.column_stack([nodes, ancestors])


def find_duplicates(ancestry: NDArray, centres: NDArray, radius: NDArray | float) -> NDArray:
    """Return the rows of `closest_ancestors` whose nodes are one object, with centres within ``radius``.

    This is algorithm 2, with equation 3.14.
    """
    dx, dy = (centres[ancestry[:, CHILD]] - centres[ancestry[:, PARENT]]).T
    return ancestry[np.hypot(dx, dy) < radius]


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
        Whether a node is significant in each band.
    synthesized : (node,) bool array
        Whether a node is significant in the synthesized band, which makes it an object.
    nodes : (pair,) int array
        The node of each pair of a node and one adjacent to it.
    higher, adjacent_significant, union_significant : (pair, band) bool arrays
        Whether the node's level is above the adjacent node's, whether that node is significant,
        and whether their union is.
    """
    part_of_adjacent = ~higher & (adjacent_significant | ~union_significant)
    partial = np.zeros_like(significant)
    np.logical_or.at(partial, nodes, part_of_adjacent)
    partial_wherever_seen = significant.any(1) & (partial | ~significant).all(1)
    return ~synthesized & partial_wherever_seen
