"""A component-graph or max-tree as arrays: its nodes' attributes, its filters, and its objects.

Equations and algorithms are numbered as in Nguyen (2021).
"""

import numbers
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._kernels import graphs
from ..astrometry.grid import Grid
from ..astrometry.sizes import length
from ..errors import InputError
from ..segmentation.segments import first_outside
from .graph import CHILD, PARENT, closest_ancestors, find_duplicates, find_partial

ROOT = 0
SMALLEST_P_VALUE = 1e-300  # keeps the logarithm finite
# The (dy, dx) of a pixel's neighbours. The first four share a side with it.
NEIGHBOURS = [(-1, 0), (0, -1), (0, 1), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]


class ComponentGraph:
    """
    The nested regions of an image, as `component_graph` and `max_tree` return them.

    A node is a connected region of the pixels above some level, and its parents are the smallest
    nodes that contain it. Node 0 is the root, the whole image, and parents are numbered before their
    children. Attributes are arrays with one row a node, and one column a band where they depend on
    it. Each is computed when it is first used.

    Parameters
    ----------
    data : (band, y, x) ndarray
        The image, with finite values only.
    noise : (band,) ndarray
        The standard deviation of each band's noise.
    node_of : (y, x) ndarray of int
        The smallest node that holds each pixel. It is kept as an attribute.
    level : (node, band) ndarray
        The threshold of which each node is a component, in the image's unit. It is kept as an attribute.
    edges : (n, 2) ndarray of int
        Rows of a child and a parent, sorted by child. A node has one parent in a tree, and any number
        in a graph. It is kept as an attribute.
    connectivity : {8, 4}
        Whether pixels that meet at a corner touch.

    Raises
    ------
    InputError
        From any attribute or method, if ``node_of``, ``level`` and ``edges`` do not describe one graph.

    References
    ----------
    T. X. Nguyen (2021), *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, thesis, Université Gustave Eiffel, chapters 2 and 3.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> import numpy as np
    >>> from astro_cgo.hierarchy import max_tree
    >>> tree = max_tree(np.array([[0, 2, 2, 7, 2, 0]]))
    >>> tree
    <ComponentGraph of 1 bands: 3 nodes, 2 edges>
    >>> tree.node_of.tolist()
    [[0, 1, 1, 2, 1, 0]]
    >>> tree.area.tolist()
    [6, 4, 1]
    """

    def __init__(
        self, data: NDArray, noise: NDArray, node_of: NDArray, level: NDArray, edges: NDArray, connectivity: int
    ) -> None:
        self._data = data
        self._noise = noise
        self._connectivity = connectivity
        self._count = len(level)
        self.node_of = node_of
        self.level = level
        self.edges = edges

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<ComponentGraph of {len(self._data)} bands: {len(self)} nodes, {len(self.edges)} edges>"

    def _check(self) -> None:
        """Raise unless the public arrays, which the user may have changed, are still safe to index by."""
        if np.shape(self.level) != (len(self), len(self._data)):
            raise InputError(
                f"the graph's level must have one row a node and one column a band, not {np.shape(self.level)}"
            )
        if not self._are_nodes(self.node_of) or self.node_of.shape != self._data.shape[1:]:
            raise InputError(f"the graph's node_of must hold a node from 0 to {len(self) - 1} for each pixel")
        if not self._are_nodes(self.edges) or self.edges.shape[1:] != (2,):
            raise InputError(f"the graph's edges must be pairs of nodes from 0 to {len(self) - 1}")
        if (self.edges[:, CHILD] <= self.edges[:, PARENT]).any():
            raise InputError("the graph's edges must each lead from a child to a parent with a lower number")

    def _are_nodes(self, values: Any) -> bool:
        """Return whether something is an array of this graph's node numbers."""
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "iu":
            return False
        return first_outside(values, len(self) - 1) is None

    @cached_property
    def _children(self) -> tuple[NDArray, NDArray]:
        """``starts`` and ``children``, such that node n's children are ``children[starts[n]:starts[n + 1]]``."""
        edges = self.edges.astype(np.int32, copy=False)
        starts = np.pad(np.bincount(edges[:, PARENT], minlength=len(self)).cumsum(), (1, 0))
        by_parent = np.argsort(edges[:, PARENT], kind="stable")
        return starts, edges[by_parent, CHILD]

    def total(self, images: NDArray) -> NDArray:
        """
        Sum an image, or each of several, over the pixels of every node.

        Parameters
        ----------
        images : (y, x) or (n, y, x) array-like
            On the pixels of the graph's own image.

        Returns
        -------
        (node,) or (node, n) ndarray
            The sums.

        Raises
        ------
        InputError
            If the images have another shape, or do not hold real numbers.
        """
        self._check()
        images = np.asarray(images)
        fits = images.ndim in (2, 3) and images.shape[-2:] == self.node_of.shape and images.size > 0
        if not fits or images.dtype.kind not in "biuf":
            raise InputError(
                f"images has shape {images.shape} and type {images.dtype}: give real numbers, "
                f"as one or more images of shape {self.node_of.shape}"
            )
        nodes = self.node_of.ravel()
        own_sums = np.column_stack([np.bincount(nodes, plane, len(self)) for plane in images.reshape(-1, nodes.size)])
        totals = np.empty_like(own_sums)
        is_tree = len(self.edges) == len(self) - 1
        graphs.sum_descendants(*self._children, own_sums, is_tree, totals)
        return totals[:, 0] if images.ndim == 2 else totals

    def _propagate(
        self, values: NDArray, *, to_children: bool, fixed: NDArray | None = None, offsets: NDArray | None = None
    ) -> NDArray:
        """Raise each node's values to the greatest of its parents' or, if not ``to_children``, of its children's.

        Nodes that are ``fixed`` keep their values. The others add their ``offsets`` to what they receive.
        """
        values = np.array(values, float, order="C")
        # The edges are sorted by child, so reversing both axes takes them from the leaves to the root.
        edges = np.ascontiguousarray(self.edges if to_children else self.edges[::-1, ::-1], np.int32)
        if fixed is None:
            fixed = np.zeros(len(self), bool)
        if offsets is None:
            offsets = np.zeros_like(values)
        graphs.pass_along(edges, fixed.view(np.uint8), np.ascontiguousarray(offsets), values)
        return values

    @cached_property
    def area(self) -> NDArray:
        """The number of pixels of each node, shaped (node,)."""
        return self.total(np.ones(self._data.shape[1:])).astype(np.int64)

    @cached_property
    def sums(self) -> NDArray:
        """The sum of each node's pixels, shaped (node, band)."""
        return self.total(self._data)

    @cached_property
    def peak(self) -> NDArray:
        """The highest of each node's pixels, shaped (node, band)."""
        self._check()
        own_peaks = np.full((len(self._data), len(self)), -np.inf, self._data.dtype)
        for highest, band in zip(own_peaks, self._data, strict=True):
            np.maximum.at(highest, self.node_of.ravel(), band.ravel())
        return self._propagate(own_peaks.T, to_children=False)

    @cached_property
    def parent_level(self) -> NDArray:
        """The highest level among each node's parents, shaped (node, band); the root has its own."""
        self._check()
        children = self.edges[:, CHILD]
        first_edges = np.flatnonzero(np.diff(children, prepend=-1))
        if not np.array_equal(children[first_edges], np.arange(1, len(self))):
            raise InputError("the graph's edges must be sorted by child, and give every node but the root a parent")
        levels = [self.level[[ROOT]]]
        if len(first_edges):
            levels.append(np.maximum.reduceat(self.level[self.edges[:, PARENT]], first_edges))
        return np.concatenate(levels).astype(float)

    @cached_property
    def power(self) -> NDArray:
        """The sum of the squared heights of each node's pixels above `parent_level`, shaped (node, band).

        This is equation 3.5 of Nguyen (2021).
        """
        base = self.parent_level
        squares = self.total(self._data.astype(float) ** 2)
        # sum((value - base) ** 2), expanded into sums that do not depend on the base.
        return (squares - 2 * base * self.sums + self.area[:, None] * base**2).clip(0)

    @cached_property
    def centre(self) -> NDArray:
        """The x and y of each node's brightest pixel, by the sum of the bands over their noise, shaped (node, 2)."""
        self._check()
        combined = np.tensordot(1 / self._noise, self._data, 1)
        faintest_first = np.argsort(combined, axis=None, kind="stable")
        # The highest rank in a node names its brightest pixel, where the highest value would not.
        own_rank = np.full(len(self), -1)
        np.maximum.at(own_rank, self.node_of.take(faintest_first), np.arange(len(faintest_first)))
        rank = self._propagate(own_rank[:, None], to_children=False)[:, 0].astype(int)
        y, x = np.divmod(faintest_first[rank], self.node_of.shape[1])
        return np.column_stack([x, y])

    @cached_property
    def significance(self) -> NDArray:
        """Minus the log10 of the chance that noise gives each node's `power`, shaped (node, band + 1).

        The last column tests all bands together (equations 3.11 and 3.13 of Nguyen 2021). The test is
        chi-square, so it holds only for noise that is independent from pixel to pixel.
        """
        return self._chi_square_test(self.power, self.area)

    def _chi_square_test(self, power: NDArray, area: NDArray) -> NDArray:
        """Return minus the log10 of the p-value of some regions, in each band and then in all."""
        n_bands = power.shape[1]
        chi_square = power / self._noise**2
        chi_square = np.column_stack([chi_square, chi_square.sum(1)])
        degrees_of_freedom = area[:, None] * np.array([1] * n_bands + [n_bands])
        return -np.log10(special.chdtrc(degrees_of_freedom, chi_square).clip(SMALLEST_P_VALUE))

    def pixels(self, node: int) -> NDArray:
        """
        Return a mask of one node's pixels.

        Parameters
        ----------
        node : int
            The node's number, from 0.

        Returns
        -------
        (y, x) ndarray of bool
            True inside the node.

        Raises
        ------
        InputError
            If the graph has no such node.
        """
        return self.paint(np.array([node])) > 0

    def paint(self, nodes: NDArray) -> NDArray:
        """
        Draw some nodes as a label image.

        Parameters
        ----------
        nodes : 1-D array-like of int
            The nodes' numbers, such as `objects` returns. Where nodes overlap, the later one wins.

        Returns
        -------
        (y, x) ndarray of int32
            The label i + 1 in ``nodes[i]``, and 0 outside them all.

        Raises
        ------
        InputError
            If the graph lacks one of the nodes.
        """
        self._check()
        nodes = np.asarray(nodes)
        if nodes.ndim != 1 or (nodes.size and not self._are_nodes(nodes)):
            raise InputError(
                f"nodes must be a list of integers from 0 to {len(self) - 1}; for a bool selection, "
                "pass np.flatnonzero of it"
            )
        labels = np.zeros((len(self), 1))
        labels[nodes.astype(np.intp), 0] = np.arange(1, len(nodes) + 1)
        return self._propagate(labels, to_children=True)[:, 0].astype(np.int32)[self.node_of]

    def filter(self, kept: NDArray, rule: str = "direct") -> NDArray:
        """
        Rebuild the image from some of its nodes.

        Parameters
        ----------
        kept : (node,) array-like of bool
            A test of any attribute, such as ``graph.area >= 10``. The root is always kept.
        rule : {'direct', 'subtractive'}, optional
            By the first, a node that is removed falls to its kept ancestors' level. By the second,
            all that stands on it falls by as much (section 2.5 of Nguyen 2021).

        Returns
        -------
        ndarray
            The filtered image, shaped (band, y, x), or (y, x) for one band.

        Raises
        ------
        InputError
            If ``kept`` does not have one entry a node, or the rule is unknown.
        """
        self._check()
        if np.shape(kept) != (len(self),):
            raise InputError(f"kept must have one entry for each of the {len(self)} nodes, not shape {np.shape(kept)}")
        if rule not in ("direct", "subtractive"):
            raise InputError(f"rule={rule!r} is unknown: choose 'direct' or 'subtractive'")
        kept = np.asarray(kept, bool)
        fixed = np.arange(len(self)) == ROOT
        if rule == "direct":
            fixed |= kept
        # Any other node takes its parents' new level, plus its own step above them if it is kept.
        steps = (self.level - self.parent_level) * kept[:, None]
        levels = np.where(fixed[:, None], self.level, -np.inf)
        levels = self._propagate(levels, to_children=True, fixed=fixed, offsets=steps)
        image = levels.T.astype(self.level.dtype)[:, self.node_of]
        return image[0] if len(image) == 1 else image

    def objects(self, significant: NDArray, radius: float) -> NDArray:
        """
        Choose one node for each object, among the significant ones.

        A node is dropped if it is a duplicate of an ancestor, or if in every band that shows it, it
        is only a part of an adjacent node (algorithms 2 and 3 of Nguyen 2021).

        Parameters
        ----------
        significant : (node, band + 1) array-like of bool
            A test in each band and in all, such as ``graph.significance > 6``.
        radius : float
            In pixels. A node whose centre is closer than this to a significant ancestor's is a duplicate.

        Returns
        -------
        ndarray of int
            The nodes' numbers, in rising order.

        Raises
        ------
        InputError
            If ``significant`` has another shape or type, or ``radius`` is negative or an angle.
        """
        self._check()
        significant = np.asarray(significant)
        if significant.shape != (len(self), len(self._data) + 1) or significant.dtype != bool:
            raise InputError(
                "significant must be a bool array with one row a node, and one column for each band and for their sum"
            )
        radius = length("radius", radius, (0, np.inf), Grid(self.node_of.shape, None))
        if not isinstance(radius, numbers.Real) or not float(radius) >= 0:
            raise InputError(f"radius must be a number of pixels that is not negative, not {radius!r}")

        candidates = significant.any(1)
        candidates[ROOT] = False
        duplicates = find_duplicates(closest_ancestors(self.edges, candidates), self.centre, radius)
        kept = candidates.copy()
        kept[duplicates[:, CHILD]] = False
        # A node that is significant in all bands together is an object, whatever it touches.
        doubtful = kept & ~significant[:, -1]
        if doubtful.any():
            kept &= ~self._partial_nodes(significant, candidates, doubtful)
        return np.flatnonzero(kept)

    def _partial_nodes(self, significant: NDArray, candidates: NDArray, doubtful: NDArray) -> NDArray:
        """Return which nodes algorithm 3 drops, when the ``doubtful`` ones are compared with those they touch."""
        node, other = self._adjacent_pairs(doubtful).T
        higher = self.level[node] > self.level[other]
        lower = self.level[node] < self.level[other]
        incomparable = higher.any(1) & lower.any(1)  # else one of the two contains the other
        node = node[incomparable]
        other = other[incomparable]

        # The caller's test cannot be run on a union, so the union must match the weakest node that passed it.
        threshold = self.significance[candidates].max(1).min()
        union = self._chi_square_test(self.power[node] + self.power[other], self.area[node] + self.area[other])
        in_band = significant[:, :-1]
        union_significant = in_band[node] & (in_band[other] | (union[:, :-1] >= threshold))
        return find_partial(in_band, significant[:, -1], node, higher[incomparable], in_band[other], union_significant)

    def _adjacent_pairs(self, chosen: NDArray) -> NDArray:
        """Return the pairs of a chosen node and one whose own pixels touch its own."""
        framed = np.pad(self.node_of, 1, mode="edge")
        y, x = np.nonzero(chosen[self.node_of])
        pairs = [
            np.column_stack([self.node_of[y, x], framed[y + 1 + dy, x + 1 + dx]])
            for dy, dx in NEIGHBOURS[: self._connectivity]
        ]
        return np.unique(np.concatenate(pairs), axis=0)
