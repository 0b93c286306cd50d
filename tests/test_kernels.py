"""The kernels against slow, obvious versions."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from astro_cgo._kernels import masks, regions
from astro_cgo._threads import Threads
from astro_cgo.catalog.apertures import weighted_sums
from astro_cgo.detectors.networks import layout
from astro_cgo.detectors.networks.proposals import suppress
from astro_cgo.hierarchy.branches import find_branches
from astro_cgo.hierarchy.graph import closest_ancestors, find_duplicates, find_partial
from astro_cgo.image import filters
from astro_cgo.segmentation.segments import connect, spread

SHAPES = [(1, 1), (1, 17), (19, 1), (2, 2), (23, 31), (5, 70)]
EIGHT = np.ones((3, 3))


@pytest.mark.skipif(not os.environ.get("ASTRO_CGO_CHECKED"), reason="needs tox -e checked")
def test_the_checked_build_checks():
    assert b"__asan_report" in Path(regions.__file__).read_bytes()
    with pytest.raises(IndexError):
        regions.relabel(np.ones(1, np.int32), np.zeros(1, np.int32))


def random_image(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sigma", [0.05, 0.3, 0.6, 1.0, 4.2])
def test_smooth(shape, sigma):
    image, steps = random_image(shape), np.arange(-int(3 * sigma + 0.7), int(3 * sigma + 0.7) + 1)
    kernel = np.exp(-0.5 * (steps / sigma) ** 2)
    kernel /= kernel.sum()
    assert filters.white_noise_gain(sigma) == pytest.approx(kernel @ kernel)
    expected = ndimage.convolve1d(ndimage.convolve1d(image, kernel, 0, mode="constant"), kernel, 1, mode="constant")
    assert_allclose(filters.smooth(image, sigma), expected, atol=1e-6)
    assert_allclose(filters.smooth_at(image, sigma, np.arange(image.size)), expected.ravel(), atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("factor", [2, 3, 4, 8])
def test_shrink_and_expand(shape, factor):
    image = random_image(shape)
    padded = np.pad(image, [(0, -size % factor) for size in shape])
    small = filters.shrink(image, factor)
    assert_allclose(small, padded.reshape(len(small), factor, -1, factor).mean((1, 3)), atol=1e-6)
    expected = ndimage.map_coordinates(small, (np.indices(shape) + 0.5) / factor - 0.5, order=1, mode="nearest")
    assert_allclose(filters.expand(small, factor, shape), expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("plateaus", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_branches_are_those_of_the_threshold_sets(shape, plateaus, seed):
    """At every level, as many branches are alive as the threshold set has components, each at its highest pixel."""
    image = random_image(shape, seed)
    image = np.round(2 * image) if plateaus else image
    tree = find_branches(image, -0.75)
    for level in np.unique(image[image > -0.75]):
        components, count = ndimage.label(image >= level, EIGHT)
        alive = tree.peaks[(tree.height >= level) & (tree.saddle < level)]
        assert sorted(components.take(alive)) == list(range(1, count + 1))
        assert_array_equal(image.take(alive), ndimage.maximum(image, components, components.take(alive)))


def test_branches_do_not_depend_on_threads():
    image = filters.smooth(random_image((900, 700)), 1.5)
    with Threads(3) as threads:
        one, many = find_branches(image, 0.0), find_branches(image, 0.0, threads)
    for name in ("peaks", "saddle", "neighbour", "basins"):
        assert_array_equal(getattr(one, name), getattr(many, name))


@pytest.mark.parametrize("seed", range(20))
def test_closest_ancestors(seed):
    rng, count = np.random.default_rng(seed), 25
    order = rng.permutation(count)
    linked = np.tril(rng.random((count, count)) < rng.uniform(0.03, 0.3), -1)[order][:, order]
    significant, above = rng.random(count) < 0.5, linked.copy()
    for _ in range(count):
        above |= above @ linked
    above &= significant
    expected = above & ~(above @ above) & significant[:, None]
    assert sorted(closest_ancestors(np.argwhere(linked), significant).tolist()) == np.argwhere(expected).tolist()


def test_a_cycle_is_refused():
    with pytest.raises(ValueError, match="cycle"):
        closest_ancestors(np.array([[0, 1], [1, 0]]), np.ones(2, bool))


def test_duplicate_and_partial_nodes():
    assert find_duplicates(np.array([[1, 0], [2, 0]]), np.array([[0, 0], [1, 1], [5, 0]]), 3).tolist() == [[1, 0]]
    yes, higher = np.ones((3, 1), bool), np.array([[False], [True], [False]])
    partial = find_partial(yes, np.array([False, False, True]), np.arange(3), higher, yes, yes)
    assert partial.tolist() == [True, False, False]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("connectivity", [4, 8])
def test_connect_and_spread(shape, connectivity):
    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    labels = np.random.default_rng(3).integers(0, 3, shape, np.int32)
    seeds = np.unique(labels, return_index=True)[1]
    expected = np.zeros_like(labels)
    for seed in seeds:
        pieces = ndimage.label(labels == labels.flat[seed], structure)[0]
        expected[pieces == pieces.flat[seed]] = labels.flat[seed]
    connected = connect(labels, seeds, connectivity)
    assert_array_equal(connected, expected)
    spread(connected, labels > 0, connectivity)
    assert_array_equal(connected > 0, ndimage.binary_propagation(expected > 0, structure, labels > 0))
    assert_array_equal(connected[expected > 0], expected[expected > 0])


def test_weighted_sums():
    image = random_image((30, 40))
    image[10, 12] = np.nan
    y, x = np.indices(image.shape)
    for cx, cy in ((11.3, 9.6), (0.2, 28.9), (-20.0, 5.0)):
        weight = (1 - ((x - cx) ** 2 + (y - cy) ** 2) / 36).clip(0) * np.isfinite(image)
        sums = weighted_sums(image, np.full_like(image, 2), np.array([cx]), np.array([cy]), 6.0, np.linspace(1, 0, 9))
        assert sums[:2, 0] == pytest.approx((np.nansum(weight * image), 2 * np.linalg.norm(weight)))


@pytest.mark.parametrize("count", [0, 1, 300])
def test_suppression(count):
    rng = np.random.default_rng(count)
    boxes, scores, expected = rng.uniform(0, 60, (count, 5)) * [1, 1, 1, 1, 0.2], rng.random(count), []
    for row in np.argsort(-scores):
        limits = np.maximum(0.7 * np.minimum(boxes[row, 4], boxes[expected, 4]), 0.7 * 3)
        if (np.hypot(*(boxes[expected, :2] - boxes[row, :2]).T) >= limits).all():
            expected.append(row)
    assert suppress(boxes, scores, 3.0).tolist() == sorted(expected)


def test_paste_gives_each_pixel_to_the_highest_mask():
    steps = np.linspace(-1, 1, 12)
    cone = (1 - 1.3 * np.hypot(steps, steps[:, None])).astype(np.float32)
    stack, windows = np.array([5 * cone, 4 * cone]), np.array([[12.3, 14.6, 15.0, 9.0], [22.2, 17.1, 8.0, 20.0]])
    y, x = np.indices((30, 28))
    drawn = [
        ndimage.map_coordinates(mask, [((y - cy) / h + 1) * 5.5, ((x - cx) / w + 1) * 5.5], order=1, cval=-9)
        for mask, (cx, cy, w, h) in zip(stack, windows, strict=True)
    ]
    owners, under = np.zeros(y.shape, np.int32), np.zeros(2, np.int32)
    masks.paste(
        stack, windows, np.array([15 * 28 + 12, 17 * 28 + 22]), 0.3, -1, np.full(y.shape, -1, np.float32), owners, under
    )
    assert_array_equal(owners.clip(0), np.argmax([0 * y, *drawn], axis=0))
    assert under.tolist() == [0, int(drawn[0][17, 22] > 0)]


@pytest.mark.parametrize(("half", "level"), [(3, 0), (22, 2), (300, 4)])
def test_boxes_sample_their_level_bilinearly(half, level):
    shape, box = (64, 96), np.array([[7.3, 50.6, half, 0.9 * half, 2]])
    heights, widths, starts = layout.level_sizes(shape)
    table, feed = random_image(starts[-1]), layout.head_inputs(box, np.zeros((1, 13)), np.zeros(4), shape)
    for point, found in zip(layout.SAMPLES, (table[feed["rows"]] * feed["weights"]).sum(0)[0], strict=True):
        own = level if point[4] < 0 else int(point[4])
        x, y = (box[0, :2] + box[0, 2:4] * point[:2] + point[2:4] + 0.5) / layout.STRIDES[own] - 0.5
        plane = table[starts[own] : starts[own + 1]].reshape(heights[own], widths[own])
        assert found == pytest.approx(
            ndimage.map_coordinates(plane, [[y], [x]], order=1, mode="grid-constant")[0], abs=1e-4
        )


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e300, 0.0])
def test_paste_leaves_out_a_mask_that_has_no_place(wild):
    windows = np.array([[4, 4, wild, 3], [4, 4, 3, wild], [wild or np.nan, 4, 3, 3], [4, 4, 3, 3], [4, 4, 3, 3]])
    seeds, owners, previous = np.array([40, 40, 40, -1, 81]), np.zeros((9, 9), np.int32), np.zeros(5, np.int32)
    highest = np.full((9, 9), -1, np.float32)
    masks.paste(np.ones((5, 6, 6), np.float32), windows, seeds, 0.3, -1, highest, owners, previous)
    assert not owners.any()
    assert (previous == -1).all()


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e30])
def test_any_box_samples_within_the_table(wild):
    shape = (64, 96)
    with np.errstate(all="ignore"):
        feed = layout.head_inputs(np.where(np.eye(5), wild, 5.0), np.zeros((5, 13)), np.zeros(4), shape)
    assert 0 <= feed["rows"].min() <= feed["rows"].max() < layout.level_sizes(shape)[2][-1]


@pytest.mark.parametrize("sigma", [np.nan, np.inf, -1.0])
def test_a_filter_of_no_size_is_refused(sigma):
    with pytest.raises(ValueError, match="sigma"):
        filters.smooth(random_image((5, 5)), sigma)
