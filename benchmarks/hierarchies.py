"""The max-tree and the prior hierarchy beside Higra, the exact graph beside the default, and deblending by a prior."""

from functools import partial

import common
import higra
import numpy as np
from photutils.segmentation import SegmentationImage

from astro_cgo import CGODetector, deblend_with_prior
from astro_cgo.hierarchy import PriorHierarchy, component_graph, max_tree


def speed(fields):
    image, places = fields["wide"][0][1], np.column_stack([fields["wide"][2]["px"], fields["wide"][2]["py"]])
    four, eight = higra.get_4_adjacency_graph(image.shape), higra.get_8_adjacency_graph(image.shape)
    weights = higra.weight_graph(four, image, higra.WeightFunction.L1)
    pairs = {
        "max-tree, 4-connected": (
            partial(max_tree, image, connectivity=4),
            partial(higra.component_tree_max_tree, four, image),
        ),
        "max-tree, 8-connected": (partial(max_tree, image), partial(higra.component_tree_max_tree, eight, image)),
        "watershed hierarchy": (
            partial(PriorHierarchy, image, places),
            partial(higra.watershed_hierarchy_by_area, four, weights),
        ),
    }
    for name, pair in pairs.items():
        ours, theirs = common.race(dict(enumerate(pair)), 3).values()
        print(f"{name}: {1e3 * ours:.0f} ms, Higra {1e3 * theirs:.0f} ms: {theirs / ours:.1f}x")
    for name in ("cluster", "space"):
        runs = {"exact": partial(CGODetector(graph="exact"), fields[name][0])}
        exact, sep = common.race(runs | {"sep": partial(common.shared("peers").run_sep, fields[name][0])}, 1).values()
        print(f"exact detector on {name}: {exact:.2f} s, {exact / sep:.0f}x SEP's time")


def scores(fields):
    score, rng, rows = common.shared("score"), np.random.default_rng(0), {}
    for cube, segments, truth in fields.values():
        first, places = CGODetector()(cube), np.column_stack([truth["px"], truth["py"]]).astype(float)
        found = {"default": first, "exact graph": CGODetector(graph="exact")(cube)}
        found["true prior"] = deblend_with_prior(cube, first, places)
        found["jittered prior"] = deblend_with_prior(cube, first, places + rng.normal(0, 0.5**0.5, places.shape))
        found["1 px on each axis"] = deblend_with_prior(cube, first, places + rng.normal(0, 1, places.shape))
        for name, labels in found.items():
            rows.setdefault(name, []).append(score.score(SegmentationImage(labels.data).data, segments, truth))
    print(f"{'':24}" + "".join(f"{column:>10}" for column in score.COLUMNS))
    for name, results in rows.items():
        print(score.row(name, score.mean(results)))


def capacity(trials=30):
    """The thesis's experiment 3.5.2: the best overlap of any node with a faint source, in three noisy bands."""
    rng, squares = np.random.default_rng(0), ((np.indices((50, 50)) - 24.5) ** 2).sum(0)
    light, true = np.exp(-squares / 32), squares < 32 * np.log(100)  # the region of 99% of the light

    def best(graph):
        common_area = graph.total(true.astype(float))
        return (common_area / (graph.area + true.sum() - common_area)).max()

    print("peak/noise   best band   mean of bands   graph")
    for height in (1, 2, 4, 8, 16):
        cubes = height * light + rng.standard_normal((trials, 3, 50, 50))
        rows = [
            (
                max(best(max_tree(band, connectivity=4)) for band in cube),
                best(max_tree(cube.mean(0), connectivity=4)),
                best(component_graph(cube, connectivity=4)),
            )
            for cube in cubes
        ]
        print("{:10}{:12.2f}{:16.2f}{:8.2f}".format(height, *np.mean(rows, axis=0)))


if __name__ == "__main__":
    reference = common.reference_fields()
    speed(reference)
    scores(reference)
    capacity()
