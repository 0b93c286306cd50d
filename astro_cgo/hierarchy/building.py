"""Build the max-tree of an image, and the simplified component-graph of a cube."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import components
from ..errors import InputError, TooLargeError
from ..image.inputs import numbers_per_band
from ..image.limits import check_size
from .structure import ComponentGraph

BUDGET = 1_000_000_000  # pixels that the floods of one graph may visit: some tens of seconds


def max_tree(
    image: Any,
    *,
    connectivity: int = 8,
    noise: float = 1.0,
    floor: float | None = None,
    step: float | None = None,
    growth: float = 0.0,
) -> ComponentGraph:
    """Build the max-tree of a (y, x) image, in near-linear time. The options are those of `component_graph`."""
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
    """Build the simplified component-graph of several bands, under the marginal order.

    Each node is the connected component, about some pixel, of the pixels that are at least as high
    in every band. Time can grow with the square of the pixels, so give a floor and a step for all but
    small images. Past 10^9 visits to a pixel, a `~astro_cgo.errors.TooLargeError` is raised.

    Parameters
    ----------
    cube : array-like
        (band, y, x) or (y, x), sky-subtracted. NaN and masked pixels take their band's lowest value.
    connectivity : {8, 4}
    noise : float or sequence of float
        The standard deviation of the noise, for all bands or for each.
    floor : float, optional
        In units of the noise. Lower values are raised to it, so they belong to the root.
    step, growth : float, optional
        Levels are rounded down to steps of ``step`` times the noise. With ``growth``, the steps
        widen to that share of the level in bright sources.

    Returns
    -------
    `ComponentGraph`
    """
    data = _clean(cube)
    sigmas = np.array(numbers_per_band("noise", noise, len(data)))
    if connectivity not in (4, 8) or (sigmas <= 0).any() or (step is not None and not step > 0) or not growth >= 0:
        raise InputError(
            "connectivity must be 4 or 8, noise and step must be positive, and growth must not be negative"
        )
    levels = data
    if floor is not None or step is not None:
        levels = data / sigmas[:, None, None]
        levels = levels if step is None else _round_down(levels, step, growth)
        levels = (levels if floor is None else np.maximum(levels, floor)) * sigmas[:, None, None]
    width = data.shape[2] + 2
    steps = np.array([-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1][:connectivity], np.intp)
    node_of, level, edges = _build_tree(levels[0], steps) if len(data) == 1 else _build_graph(levels, steps)
    return ComponentGraph(data, sigmas, node_of.reshape(-1, width)[1:-1, 1:-1], level, edges, connectivity)


def _clean(cube: Any) -> NDArray:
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
        if not (finite := np.isfinite(band)).all():
            low, high = (band[finite].min(), band[finite].max()) if finite.any() else (0, 0)
            np.nan_to_num(band, copy=False, nan=low, neginf=low, posinf=high)
    return data


def _round_down(levels: NDArray, step: float, growth: float) -> NDArray:
    if not growth:
        return np.floor(levels / step) * step
    return np.sinh(np.floor(np.arcsinh(levels * (growth / step)) / growth) * growth) * (step / growth)


def _framed_pixels(shape: tuple[int, ...]) -> NDArray:
    return (np.arange(1, shape[0] + 1, dtype=np.int32) * (shape[1] + 2))[:, None] + np.arange(
        1, shape[1] + 1, dtype=np.int32
    )


def _sort_pixels(image: NDArray) -> tuple[NDArray, NDArray]:
    """Return the framed pixels from the lowest up, and for each a key that rises with its value."""
    pixels = _framed_pixels(image.shape).ravel()
    if image.dtype != np.float32:
        order = np.argsort(image, axis=None, kind="stable")
        return pixels[order], image.take(order)
    # One sort of 64-bit numbers is several times as fast as an indirect sort. The float's bits go in the high half.
    bits, packed = (image.ravel() + np.float32(0)).view(np.int32), np.empty(image.size, np.int64)
    low, high = packed.view(np.int32).reshape(-1, 2).T[:: 1 if np.little_endian else -1]
    low[:], high[:] = pixels, bits ^ ((bits >> 31) & 0x7FFFFFFF)
    packed.sort()
    return low.copy(), high


def _build_tree(image: NDArray, steps: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    order, keys = _sort_pixels(image)
    node_of, below = np.zeros((len(image) + 2) * (image.shape[1] + 2), np.int32), np.empty_like(order)
    components.flood_ranks(order, node_of, steps, below)
    rises, parents, seeds = np.ones(len(order), bool), np.empty_like(order), np.empty_like(order)
    np.not_equal(keys[1:], keys[:-1], out=rises[1:])
    count = components.join_ties(order, rises.view(np.uint8), below, node_of, parents, seeds)
    edges = np.column_stack([np.arange(1, count, dtype=np.int32), parents[1:count]])
    return node_of, np.pad(image, 1).take(seeds[:count])[:, None], edges


def _build_graph(cube: NDArray, steps: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    values = [np.unique(band) for band in cube]
    ranks = np.array([np.searchsorted(known, band) for known, band in zip(values, cube, strict=True)], np.int32)
    keys = ranks.reshape(len(cube), -1).astype(np.min_scalar_type(ranks.max()))
    order = _framed_pixels(cube.shape[1:]).take(np.lexsort(keys)[::-1])
    levels = np.ascontiguousarray(np.pad(ranks, ((0, 0), (1, 1), (1, 1)), constant_values=-1).reshape(len(cube), -1).T)
    node_of, seeds, starts = (
        np.full(len(levels), -1, np.int32),
        np.empty_like(order),
        np.zeros(len(order) + 1, np.int64),
    )
    builder, children = (
        components.GraphBuilder(levels, order, steps, node_of, seeds, starts),
        np.empty(len(order), np.int32),
    )
    while not builder.run(children, BUDGET):
        if builder.work > BUDGET:
            raise TooLargeError("the component-graph is too large: raise its floor or step, or use a smaller image")
        children = np.concatenate([children, np.empty_like(children)])

    # Number the nodes from the root, which is added if no pixel is the lowest in every band.
    count, rank = builder.count, levels[seeds[: builder.count]]
    parents, children = np.repeat(np.arange(count), np.diff(starts[: count + 1])), children[: starts[count]]
    if rank[-1].any():
        orphans = np.flatnonzero(np.bincount(children, minlength=count) == 0)
        parents, children = np.concatenate([parents, np.full(len(orphans), count)]), np.concatenate([children, orphans])
        count, rank = count + 1, np.pad(rank, ((0, 1), (0, 0)))
    edges = (count - 1 - np.column_stack([children, parents])).astype(np.int32)
    level = np.column_stack([known[column] for known, column in zip(values, rank[::-1].T, strict=True)])
    return count - 1 - node_of, level, edges[np.argsort(edges[:, 0], kind="stable")]
