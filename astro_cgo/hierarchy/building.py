"""Build the max-tree of an image, and the simplified component-graph of a cube.

The kernels see an image as flat, with a frame one pixel wide, so that every pixel has all its neighbours.
"""

import numbers
from typing import Any, NamedTuple

import astropy.units as u
import numpy as np
from numpy.typing import NDArray

from .._kernels import components
from ..errors import InputError, TooLargeError
from ..image.inputs import numbers_per_band
from ..image.limits import check_size
from .graph import CHILD
from .structure import ComponentGraph

MAX_VISITS = 1_000_000_000  # to pixels, by the floods of one graph: some tens of seconds


class _Arrays(NamedTuple):
    """The arrays of a `ComponentGraph`, with ``node_of`` still flat and framed."""

    node_of: NDArray
    level: NDArray
    edges: NDArray


def max_tree(
    image: Any,
    *,
    connectivity: int = 8,
    noise: float = 1.0,
    floor: float | None = None,
    step: float | None = None,
    growth: float = 0.0,
) -> ComponentGraph:
    """
    Build the max-tree of an image, in near-linear time.

    Each node is a connected region of the pixels at or above some level, and its parent is the
    smallest such region that contains it. The leaves are the image's peaks.

    Parameters
    ----------
    image : (y, x) array-like
        Sky-subtracted. NaN and masked pixels take the image's lowest value.
    connectivity : {8, 4}, optional
        Whether pixels that meet at a corner touch.
    noise : float, optional
        The standard deviation of the noise, in the image's unit.
    floor : float, optional
        In units of the noise. Lower values are raised to it, so they belong to the root.
    step : float, optional
        Levels are rounded down to multiples of this, in units of the noise. The default keeps every level.
    growth : float, optional
        With a ``step``, the steps widen to this share of the level in bright sources.

    Returns
    -------
    `ComponentGraph`
        The tree, in which each node but the root has one parent.

    Raises
    ------
    InputError
        If the image is not 2-D, or an option is out of its range.

    See Also
    --------
    component_graph : The same for several bands.

    References
    ----------
    T. X. Nguyen (2021), *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, thesis, Université Gustave Eiffel, sections 2.2.4 and 2.3.1.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    Remove the peaks of fewer than two pixels:

    >>> import numpy as np
    >>> from astro_cgo.hierarchy import max_tree
    >>> tree = max_tree(np.array([[0, 2, 2, 7, 2, 0]]))
    >>> tree.filter(tree.area >= 2).tolist()
    [[0.0, 2.0, 2.0, 2.0, 2.0, 0.0]]
    """
    if np.ndim(image) != 2:
        raise InputError(f"image has shape {np.shape(image)}: it must be (y, x); use component_graph for several bands")
    return component_graph(image, connectivity=connectivity, noise=noise, floor=floor, step=step, growth=growth)


def component_graph(
    cube: Any,
    *,
    connectivity: int = 8,
    noise: Any = 1.0,
    floor: float | None = None,
    step: float | None = None,
    growth: float = 0.0,
) -> ComponentGraph:
    """
    Build the simplified component-graph of several bands, under the marginal order.

    Each node is the connected component, about some pixel, of the pixels that are at least as high
    in every band. Time can grow with the square of the pixels, so give a floor and a step for all but
    small images.

    Parameters
    ----------
    cube : (band, y, x) or (y, x) array-like
        Sky-subtracted. NaN and masked pixels take their band's lowest value.
    connectivity : {8, 4}, optional
        Whether pixels that meet at a corner touch.
    noise : float or sequence of float, optional
        The standard deviation of the noise in the image's unit, for all bands or for each.
    floor : float, optional
        In units of the noise. Lower values are raised to it, so they belong to the root.
    step : float, optional
        Levels are rounded down to multiples of this, in units of the noise. The default keeps every level.
    growth : float, optional
        With a ``step``, the steps widen to this share of the level in bright sources.

    Returns
    -------
    `ComponentGraph`
        The graph, in which a node may have several parents.

    Raises
    ------
    InputError
        If the cube does not hold real numbers, or an option is out of its range.
    TooLargeError
        If building the graph takes more than 10^9 visits to a pixel.

    See Also
    --------
    max_tree : The same for one band.

    References
    ----------
    T. X. Nguyen (2021), *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, thesis, Université Gustave Eiffel, sections 2.2.5 and 2.3.2.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    Neither of the levels (2, 1) and (1, 2) is above the other, so the peak has two parents:

    >>> import numpy as np
    >>> from astro_cgo.hierarchy import component_graph
    >>> graph = component_graph(np.array([[[0, 2, 3, 1, 0]], [[0, 1, 3, 2, 0]]]))
    >>> graph.level.tolist()
    [[0.0, 0.0], [2.0, 1.0], [1.0, 2.0], [3.0, 3.0]]
    >>> sorted(graph.edges.tolist())
    [[1, 0], [2, 0], [3, 1], [3, 2]]
    """
    _check_options(connectivity, floor, step, growth)
    data = _finite_cube(cube)
    sigmas = _noise_per_band(noise, getattr(cube, "unit", None), len(data))
    levels = _quantise(data, sigmas[:, None, None], floor, step, growth)

    width = data.shape[2] + 2  # with the frame
    sides = [-1, 1, -width, width]
    corners = [-width - 1, -width + 1, width - 1, width + 1]
    neighbours = np.array(sides + corners if connectivity == 8 else sides, np.intp)
    built = _build_tree(levels[0], neighbours) if len(data) == 1 else _build_graph(levels, neighbours)
    node_of = built.node_of.reshape(-1, width)[1:-1, 1:-1]
    return ComponentGraph(data, sigmas, node_of, built.level, built.edges, len(neighbours))


def _check_options(connectivity: Any, floor: Any, step: Any, growth: Any) -> None:
    if connectivity not in (4, 8):
        raise InputError(f"connectivity must be 4 or 8, not {connectivity!r}")
    if floor is not None and not _as_number(floor) < np.inf:
        raise InputError(f"floor must be a number, in units of the noise, not {floor!r}")
    if step is not None and not 0 < _as_number(step) < np.inf:
        raise InputError(f"step must be a positive number, in units of the noise, not {step!r}")
    if not 0 <= _as_number(growth) < np.inf:
        raise InputError(f"growth must be a number that is not negative, not {growth!r}")


def _as_number(value: Any) -> float:
    """Return a plain number as it is, and anything else as NaN, which fails every comparison."""
    return float(value) if isinstance(value, numbers.Real) else np.nan


def _noise_per_band(noise: Any, unit: u.UnitBase | None, n_bands: int) -> NDArray:
    """Return one positive number a band, in the image's unit."""
    if isinstance(noise, u.Quantity) and unit is not None:
        if not noise.unit.is_equivalent(unit):
            raise InputError(f"noise is in {noise.unit} but the image is in {unit}: give them the same units")
        noise = noise.to_value(unit)
    sigmas = np.array(numbers_per_band("noise", np.asarray(noise), n_bands))
    if (sigmas <= 0).any():
        raise InputError(f"noise must be positive, not {noise!r}")
    return sigmas


def _finite_cube(cube: Any) -> NDArray:
    """Return a float (band, y, x) copy, with finite values only."""
    array = np.asarray(cube)
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "biuf":
        raise InputError(
            f"the image has shape {array.shape} and type {array.dtype}: give real numbers, (y, x) or (band, y, x)"
        )
    height, width = array.shape[-2:]
    check_size("the image", array.size // (height * width), (height + 2) * (width + 2))
    data = array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, order="C")
    if np.ma.is_masked(cube):
        data[cube.mask] = np.nan
    data = data.reshape(-1, height, width)
    for band in data:
        finite = np.isfinite(band)
        if not finite.any():
            band[...] = 0
        elif not finite.all():
            lowest = band[finite].min()
            np.nan_to_num(band, copy=False, nan=lowest, neginf=lowest, posinf=band[finite].max())
    return data


def _quantise(data: NDArray, sigmas: NDArray, floor: float | None, step: float | None, growth: float) -> NDArray:
    """Return the pixels rounded down to the allowed levels, in their own unit."""
    if floor is None and step is None:
        return data
    snr = data / sigmas
    if step is not None and growth:
        # Even steps in asinh are ``step`` wide near zero, and a share ``growth`` of the level far above it.
        rounded = np.floor(np.arcsinh(snr * (growth / step)) / growth) * growth
        snr = np.sinh(rounded) * (step / growth)
    elif step is not None:
        snr = np.floor(snr / step) * step
    if floor is not None:
        snr = np.maximum(snr, floor)
    return snr * sigmas


def _framed_pixels(shape: tuple[int, ...]) -> NDArray:
    """Return each pixel's flat index in the framed image."""
    height, width = shape
    row_starts = np.arange(1, height + 1, dtype=np.int32) * (width + 2)
    return row_starts[:, None] + np.arange(1, width + 1, dtype=np.int32)


def _sort_pixels(image: NDArray) -> tuple[NDArray, NDArray]:
    """Return the framed pixels from the lowest up, and for each a key that rises with its value."""
    pixels = _framed_pixels(image.shape).ravel()
    if image.dtype != np.float32:
        order = np.argsort(image, axis=None, kind="stable")
        return pixels[order], image.take(order)

    # One sort of 64-bit numbers is several times as fast as an indirect sort, so each pixel's value goes in
    # the high half of such a number, and its index in the low half.
    packed = np.empty(image.size, np.int64)
    halves = packed.view(np.int32).reshape(-1, 2).T
    low, high = halves if np.little_endian else halves[::-1]
    bits = (image.ravel() + np.float32(0)).view(np.int32)  # adding zero turns -0.0 into 0.0
    low[:] = pixels
    high[:] = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats sort like integers once their other bits are flipped
    packed.sort()
    return low.copy(), high


def _build_tree(image: NDArray, neighbours: NDArray) -> _Arrays:
    """Build the tree as if all pixels differed, and then join those of equal value."""
    order, keys = _sort_pixels(image)
    height, width = image.shape
    node_of = np.zeros((height + 2) * (width + 2), np.int32)
    parent_rank = np.empty_like(order)
    components.flood_ranks(order, node_of, neighbours, parent_rank)

    rises = np.ones(len(order), bool)
    np.not_equal(keys[1:], keys[:-1], out=rises[1:])
    parents = np.empty_like(order)
    seeds = np.empty_like(order)
    count = components.join_ties(order, rises.view(np.uint8), parent_rank, node_of, parents, seeds)
    edges = np.column_stack([np.arange(1, count, dtype=np.int32), parents[1:count]])
    level = np.pad(image, 1).take(seeds[:count])
    return _Arrays(node_of, level[:, None], edges)


def _build_graph(cube: NDArray, neighbours: NDArray) -> _Arrays:
    """Flood the node of each distinct level, from the highest down, and number the nodes from the root."""
    values = [np.unique(band) for band in cube]
    ranks = np.array([np.searchsorted(known, band) for known, band in zip(values, cube, strict=True)], np.int32)
    node_of, node_ranks, children, parents = _flood_nodes(ranks, neighbours)

    # If no pixel is the lowest in every band, no flood covered the whole image, so add that root.
    if node_ranks[-1].any():
        root = len(node_ranks)
        orphans = np.flatnonzero(np.bincount(children, minlength=root) == 0)
        children = np.concatenate([children, orphans])
        parents = np.concatenate([parents, np.full(len(orphans), root)])
        node_ranks = np.pad(node_ranks, ((0, 1), (0, 0)))

    last = len(node_ranks) - 1
    edges = (last - np.column_stack([children, parents])).astype(np.int32)
    edges = edges[np.argsort(edges[:, CHILD], kind="stable")]
    level = np.column_stack([known[column] for known, column in zip(values, node_ranks[::-1].T, strict=True)])
    return _Arrays(last - node_of, level, edges)


def _flood_nodes(ranks: NDArray, neighbours: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return each framed pixel's node, each node's rank in every band, and each edge's child and parent.

    ``ranks`` is the cube with its values replaced by their ranks. Nodes are numbered from the leaves.
    """
    n_bands = len(ranks)
    # In falling lexical order, a pixel comes after all that are at least as high in every band.
    keys = ranks.reshape(n_bands, -1).astype(np.min_scalar_type(ranks.max()))
    order = _framed_pixels(ranks.shape[1:]).take(np.lexsort(keys)[::-1])
    framed = np.pad(ranks, ((0, 0), (1, 1), (1, 1)), constant_values=-1)
    pixel_ranks = np.ascontiguousarray(framed.reshape(n_bands, -1).T)

    node_of = np.full(len(pixel_ranks), -1, np.int32)
    seeds = np.empty_like(order)
    starts = np.zeros(len(order) + 1, np.int64)
    children = np.empty(len(order), np.int32)
    builder = components.GraphBuilder(pixel_ranks, order, neighbours, node_of, seeds, starts)
    while not builder.run(children, MAX_VISITS):
        if builder.visits > MAX_VISITS:
            raise TooLargeError("the component-graph is too large: raise its floor or step, or use a smaller image")
        children = np.concatenate([children, np.empty_like(children)])

    count = builder.count
    parents = np.repeat(np.arange(count), np.diff(starts[: count + 1]))
    return node_of, pixel_ranks[seeds[:count]], children[: starts[count]], parents
