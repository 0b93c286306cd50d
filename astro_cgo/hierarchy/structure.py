"""A component-graph or max-tree as arrays: its nodes' attributes, its filters, and its objects."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._kernels import graphs
from ..errors import InputError
from .graph import closest_ancestors, find_duplicates, find_partial


class ComponentGraph:
    """The nodes and edges that `component_graph` and `max_tree` return.

    Node 0 is the root, and parents come before their children. Attributes are arrays with one row a
    node, and one column a band where they depend on it. Each is computed when it is first used.

    Attributes
    ----------
    node_of : (y, x) ndarray
        The smallest node that holds each pixel.
    edges : (n, 2) ndarray
        Each child, in order, with a parent. In a tree a node has one; in a graph, any number.
    level : (node, band) ndarray
    """

    def __init__(
        self, data: NDArray, noise: NDArray, node_of: NDArray, level: NDArray, edges: NDArray, connectivity: int
    ) -> None:
        self._data, self._noise, self._connectivity = data, noise, connectivity
        self.node_of, self.level, self.edges = node_of, level, edges

    def __len__(self) -> int:
        return len(self.level)

    def __repr__(self) -> str:
        return f"<ComponentGraph of {self.level.shape[1]} bands: {len(self)} nodes, {len(self.edges)} edges>"

    @cached_property
    def _children(self) -> tuple[NDArray, NDArray]:
        starts = np.pad(np.bincount(self.edges[:, 1], minlength=len(self)).cumsum(), (1, 0))
        return starts, self.edges[np.argsort(self.edges[:, 1], kind="stable"), 0]

    def total(self, images: NDArray) -> NDArray:
        """Return the sum over each node of an image, or of each of several."""
        planes, nodes = np.reshape(images, (-1, self.node_of.size)), self.node_of.ravel()
        own = np.column_stack([np.bincount(nodes, plane, len(self)) for plane in planes])
        totals = np.empty_like(own)
        graphs.sum_descendants(*self._children, own, len(self.edges) == len(self) - 1, totals)
        return totals[:, 0] if np.ndim(images) == 2 else totals

    def _pass(
        self, values: NDArray, *, down: bool, held: NDArray | None = None, gains: NDArray | None = None
    ) -> NDArray:
        """Raise each node's values to the greatest of its parents' (``down``) or its children's."""
        values = np.array(values, float, order="C")
        edges = self.edges if down else np.ascontiguousarray(self.edges[::-1, ::-1])
        held = np.zeros(len(self), bool) if held is None else held
        graphs.pass_along(edges, held.view(np.uint8), np.zeros_like(values) if gains is None else gains, values)
        return values

    @cached_property
    def area(self) -> NDArray:
        """The number of pixels."""
        return self.total(np.ones(self.node_of.shape)).astype(np.int64)

    @cached_property
    def sums(self) -> NDArray:
        """The sum of the pixels' values."""
        return self.total(self._data)

    @cached_property
    def peak(self) -> NDArray:
        """The highest value."""
        own = np.full(self.level.shape[::-1], -np.inf, self._data.dtype)
        for highest, band in zip(own, self._data, strict=True):
            np.maximum.at(highest, self.node_of.ravel(), band.ravel())
        return self._pass(own.T, down=False)

    @cached_property
    def parent_level(self) -> NDArray:
        """The highest of the parents' levels; the root's own for the root."""
        firsts = np.flatnonzero(np.diff(self.edges[:, 0], prepend=-1))
        above = np.maximum.reduceat(self.level[self.edges[:, 1]], firsts) if len(firsts) else self.level[:0]
        return np.concatenate([self.level[:1], above]).astype(float)

    @cached_property
    def power(self) -> NDArray:
        """The sum of the squares of the pixels' heights above `parent_level` (equation 3.5)."""
        base = self.parent_level
        return (self.total(self._data.astype(float) ** 2) - 2 * base * self.sums + self.area[:, None] * base**2).clip(0)

    @cached_property
    def centre(self) -> NDArray:
        """The x and y of the pixel at which the sum of the bands, over their noise, is highest."""
        order = np.argsort(np.tensordot(1 / self._noise, self._data, 1), axis=None, kind="stable")
        own = np.full(len(self), -1)
        np.maximum.at(own, self.node_of.take(order), np.arange(len(order)))
        y, x = np.divmod(order[self._pass(own[:, None], down=False)[:, 0].astype(int)], self.node_of.shape[1])
        return np.column_stack([x, y])

    @cached_property
    def significance(self) -> NDArray:
        """Minus the log10 of the chance of the power, in each band and, last, in all (equations 3.11 and 3.13).

        The test is chi-square, so it holds only for noise that is independent from pixel to pixel.
        """
        return self._chi_square(self.power, self.area)

    def _chi_square(self, power: NDArray, area: NDArray) -> NDArray:
        power, bands = power / self._noise**2, power.shape[1]
        degrees = area[:, None] * np.array([1] * bands + [bands])
        return -np.log10(special.chdtrc(degrees, np.column_stack([power, power.sum(1)])).clip(1e-300))

    def pixels(self, node: int) -> NDArray:
        """Return a bool image of a node's pixels."""
        return self.paint(np.array([node])) > 0

    def paint(self, nodes: NDArray) -> NDArray:
        """Return an int32 image in which nodes[i] has the label i + 1; where nodes overlap, the later one wins."""
        labels = np.zeros((len(self), 1))
        labels[nodes, 0] = np.arange(1, len(nodes) + 1)
        return self._pass(labels, down=True)[:, 0].astype(np.int32)[self.node_of]

    def filter(self, kept: NDArray, rule: str = "direct") -> NDArray:
        """Return the image without the other nodes, shaped (band, y, x), or (y, x) for a tree.

        Parameters
        ----------
        kept : bool ndarray
            A test of any attribute, such as ``graph.area >= 10``. The root is always kept.
        rule : {'direct', 'subtractive'}
            By the first, a node that is removed falls to its kept ancestors' level. By the second,
            all that stands on it falls by as much.
        """
        if np.shape(kept) != (len(self),) or rule not in ("direct", "subtractive"):
            raise InputError(
                f"kept must have one entry for each of the {len(self)} nodes, and rule be direct or subtractive"
            )
        root, kept = np.arange(len(self)) == 0, np.asarray(kept, bool)
        held = root | kept if rule == "direct" else root
        gains = (self.level - self.parent_level) * kept[:, None]
        values = self._pass(np.where(held[:, None], self.level, -np.inf), down=True, held=held, gains=gains)
        image = values.T.astype(self.level.dtype)[:, self.node_of]
        return image[0] if len(image) == 1 else image

    def objects(self, significant: NDArray, radius: float) -> NDArray:
        """Return the significant nodes that are neither duplicates nor partial (algorithms 2 and 3).

        Parameters
        ----------
        significant : (node, band + 1) bool ndarray
            A test in each band and in all, such as ``graph.significance > 6``.
        radius : float
            A node whose centre is closer than this to a significant ancestor's is a duplicate.
        """
        if np.shape(significant) != (len(self), self.level.shape[1] + 1):
            raise InputError("significant must have one row a node, and one column for each band and for their sum")
        any_test = significant.any(1) & (np.arange(len(self)) > 0)
        kept = any_test.copy()
        kept[find_duplicates(closest_ancestors(self.edges, any_test), self.centre, radius)[:, 0]] = False
        doubtful = kept & ~significant[:, -1]
        if not doubtful.any():
            return np.flatnonzero(kept)

        node, other = self._adjacent(doubtful).T
        level = self.level
        apart = (level[node] > level[other]).any(1) & (level[node] < level[other]).any(1)
        node, other = node[apart], other[apart]
        union = self._chi_square(self.power[node] + self.power[other], self.area[node] + self.area[other])[:, :-1]
        union = significant[node, :-1] & (significant[other, :-1] | (union >= self.significance[any_test].max(1).min()))
        partial = find_partial(
            significant[:, :-1], significant[:, -1], node, level[node] > level[other], significant[other, :-1], union
        )
        return np.flatnonzero(kept & ~partial)

    def _adjacent(self, chosen: NDArray) -> NDArray:
        """Return the pairs of a chosen node and one whose own pixels touch its own."""
        framed, pairs = np.pad(self.node_of, 1, mode="edge"), []
        y, x = np.nonzero(chosen[self.node_of])
        for dy, dx in [(0, 1), (1, 0), (1, 2), (2, 1), (0, 0), (0, 2), (2, 0), (2, 2)][: self._connectivity]:
            pairs.append(np.column_stack([self.node_of[y, x], framed[y + dy, x + dx]]))
        return np.unique(np.concatenate(pairs), axis=0)
