"""The max-tree and the component-graph against their definitions."""

import astropy.units as u
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from astro_cgo import CGODetector
from astro_cgo.errors import InputError, TooLargeError
from astro_cgo.evaluate import evaluate
from astro_cgo.hierarchy import building, component_graph, max_tree


def by_definition(cube, connectivity):
    """Return the set of nodes, each as the frozen set of its pixels."""
    structure, nodes = ndimage.generate_binary_structure(2, connectivity // 4), {frozenset(range(cube[0].size))}
    for y, x in np.ndindex(cube[0].shape):
        pieces = ndimage.label((cube >= cube[:, y, x, None, None]).all(0), structure)[0]
        nodes.add(frozenset(np.flatnonzero(pieces == pieces[y, x]).tolist()))
    return nodes


def pixel_sets(graph):
    return [frozenset(np.flatnonzero(graph.pixels(node)).tolist()) for node in range(len(graph))]


@pytest.mark.parametrize("seed", range(24))
def test_the_graph_is_its_definition(seed):
    rng, connectivity = np.random.default_rng(seed), (4, 8)[seed % 2]
    cube = rng.standard_normal((seed % 4 + 1, *rng.integers(1, 9, 2))).astype("f4" if seed % 3 else "f8")
    cube = np.round(cube) if seed % 5 < 3 else cube
    graph = component_graph(cube, connectivity=connectivity)
    nodes = pixel_sets(graph)
    assert len(set(nodes)) == len(nodes)
    assert set(nodes) == by_definition(cube, connectivity)
    inside = np.array([[one < other for other in nodes] for one in nodes])
    assert sorted(graph.edges.tolist()) == np.argwhere(inside & ~(inside @ inside)).tolist()
    assert (graph.edges[:, 0] > graph.edges[:, 1]).all()
    for node, pixels in enumerate(nodes):
        values = cube.reshape(len(cube), -1)[:, sorted(pixels)].astype(float)
        base = graph.level[graph.edges[graph.edges[:, 0] == node, 1] if node else [0]].max(0)
        power = ((values - base[:, None]) ** 2).sum(1)
        assert graph.area[node] == len(pixels)
        assert_allclose(
            [graph.level[node], graph.peak[node], graph.sums[node], graph.power[node]],
            [values.min(1), values.max(1), values.sum(1), power],
            atol=1e-9,
        )
        assert cube[:, *graph.centre[node][::-1]].sum() == pytest.approx(values.sum(0).max(), abs=1e-5)
        assert 10 ** -graph.significance[node, -1] == pytest.approx(stats.chi2.sf(power.sum(), values.size), abs=1e-4)
    for rule in ("direct", "subtractive"):
        assert_allclose(graph.filter(np.ones(len(graph), bool), rule).reshape(cube.shape), cube, atol=1e-5)


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("plateaus", [False, True])
def test_the_tree_is_higras(connectivity, plateaus):
    higra = pytest.importorskip("higra")
    image = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((90, 130), np.float32), 1)
    image = np.round(10 * image) if plateaus else image
    grid = getattr(higra, f"get_{connectivity}_adjacency_graph")(image.shape)
    theirs, levels = higra.component_tree_max_tree(grid, image)
    ours, areas, holder = (
        max_tree(image, connectivity=connectivity),
        higra.attribute_area(theirs),
        theirs.parents()[: image.size],
    )
    assert len(ours) == theirs.num_vertices() - image.size
    assert_array_equal(ours.area[ours.node_of].ravel(), areas[holder])
    assert_array_equal(ours.parent_level[ours.node_of].ravel(), levels[theirs.parents()[holder]])
    assert_array_equal(ours.filter(ours.area >= 12), higra.reconstruct_leaf_data(theirs, levels, areas < 12))


def test_reconstruction_rules():
    tree = max_tree(np.array([[0, 2, 2, 7, 2, 0]]))
    assert tree.filter(tree.area != 4).tolist() == [[0, 0, 0, 7, 0, 0]]
    assert tree.filter(tree.area != 4, "subtractive").tolist() == [[0, 0, 0, 5, 0, 0]]


def test_floor_steps_and_nan():
    image = np.array([[np.nan, -3, 2.5, 5.9, 4.1, np.inf]])
    tree = max_tree(image, noise=2, floor=1, step=1)
    assert tree.level[tree.node_of, 0].tolist() == [[2, 2, 2, 4, 4, 4]]
    with pytest.raises(InputError, match="shape"):
        max_tree(np.ones((0, 3)))


def row(*values):
    return np.array(values).T[:, None]


def test_figure_2_6():
    """The component at level (1, 1) is hidden behind those at (2, 1) and (1, 2), so the simplified graph lacks it."""
    graph = component_graph(row((0, 0), (2, 1), (3, 3), (1, 2), (0, 0)))
    assert sorted(map(tuple, graph.level.tolist())) == [(0, 0), (1, 2), (2, 1), (3, 3)]
    assert sorted(graph.edges.tolist()) == [[1, 0], [2, 0], [3, 1], [3, 2]]


def test_figure_3_4():
    """Two branches that cannot be compared grow to one leaf, which duplicates both."""
    graph = component_graph(row((0, 0), (2, 1), (3, 3), (1, 2), (0, 0)))
    assert graph.objects(np.ones((4, 3), bool), 1.5).tolist() == [1, 2]
    assert graph.centre[1].tolist() == graph.centre[2].tolist() == [2, 0]


def test_figure_3_5():
    """The node between two others is only a part of one of them in each band."""
    graph = component_graph(row((0, 0), (2, 0), (1, 1), (0, 2), (0, 0)))
    significant = np.column_stack([graph.level > 0, np.zeros(4, bool)])
    assert sorted(graph.level[graph.objects(significant, 0.5)].tolist()) == [[0, 2], [2, 0]]
    significant[:, -1] = True
    assert len(graph.objects(significant, 0.5)) == 3


def test_the_exact_detector(field):
    result = CGODetector(graph="exact").detect(field.data)
    assert result.settings["graph"] == "exact"
    assert evaluate(result.segmentation, field.segments, field.truth).f1 > 0.9


def test_the_exact_graph_refuses_what_is_too_large(monkeypatch):
    with pytest.raises(TooLargeError, match="graph='chains'"):
        CGODetector(graph="exact")(np.broadcast_to(np.float32(0), (9, 1000, 1000)))
    monkeypatch.setattr(building, "MAX_VISITS", 1000)
    with pytest.raises(TooLargeError, match="floor"):
        component_graph(np.random.default_rng(0).random((2, 40, 40)))


@pytest.fixture(params=[1, 2], ids=["tree", "graph"])
def graph(request):
    return component_graph(np.random.default_rng(0).standard_normal((request.param, 6, 7)))


USES = {
    "area": lambda graph: graph.area,
    "peak": lambda graph: graph.peak,
    "centre": lambda graph: graph.centre,
    "parent_level": lambda graph: graph.parent_level,
    "paint": lambda graph: graph.paint([1]),
    "filter": lambda graph: graph.filter(np.ones(len(graph), bool)),
    "objects": lambda graph: graph.objects(np.ones((len(graph), graph.level.shape[1] + 1), bool), 1),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("edges", lambda edges: edges * 99_999),
        ("edges", lambda edges: edges - 1),
        ("edges", lambda edges: edges[:, ::-1]),
        ("edges", lambda edges: edges.astype(float)),
        ("node_of", lambda nodes: nodes * 99_999),
        ("node_of", lambda nodes: nodes - 1000),
        ("node_of", lambda nodes: nodes[1:]),
        ("level", lambda level: level[:3]),
    ],
)
def test_an_altered_graph_is_refused(graph, name, change, use):
    setattr(graph, name, change(getattr(graph, name)))
    with pytest.raises(InputError, match=f"graph's {name}"):
        USES[use](graph)


def test_a_graph_is_checked_again_after_it_was_used(graph):
    assert graph.area[0] == 42
    graph.edges[-1, 1] = 99_999_999
    with pytest.raises(InputError, match="edges"):
        graph.pixels(0)


def test_bad_selections_are_refused(graph):
    for nodes in ([-1], [len(graph)], [2**40], [1.5], [[1]], graph.area > 3):
        with pytest.raises(InputError, match="nodes must be"):
            graph.paint(nodes)
    assert not graph.paint([]).any()
    for images in (np.ones((7, 6)), np.ones((12, 7)), np.ones(42), np.ones((0, 6, 7)), np.ones((6, 7), complex)):
        with pytest.raises(InputError, match="images has shape"):
            graph.total(images)
    with pytest.raises(InputError, match="one entry for each"):
        graph.filter(graph.area[1:] > 3)
    for significant in (graph.significance, graph.significance[1:] > 1, graph.area > 3):
        with pytest.raises(InputError, match="bool array"):
            graph.objects(significant, 2)


def test_a_radius_is_in_pixels(graph):
    significant = graph.significance > 0.5
    assert_array_equal(graph.objects(significant, 2 * u.pix), graph.objects(significant, 2))
    for radius in (2 * u.arcsec, -1, np.nan, [1, 2]):
        with pytest.raises(InputError, match="radius"):
            graph.objects(significant, radius)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("floor", np.nan),
        ("floor", np.inf),
        ("floor", 1 * u.Jy),
        ("step", 0),
        ("step", np.inf),
        ("growth", np.nan),
        ("noise", 0),
        ("noise", np.nan),
        ("connectivity", 6),
    ],
)
def test_bad_options_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        max_tree(np.ones((3, 3)), **{name: value})


def test_the_noise_may_have_its_own_unit():
    image = np.array([[0, 2.5, 5.9, 4.1]])
    tree = max_tree(image * u.Jy, noise=2000 * u.mJy, step=1)
    assert_array_equal(tree.level, max_tree(image, noise=2, step=1).level)
