"""Hierarchies and deblending guided by a prior."""

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from photutils.segmentation import SegmentationImage, detect_sources
from scipy import sparse

from astro_cgo import CGODetector, Result, deblend_with_prior, read
from astro_cgo.errors import InputError
from astro_cgo.evaluate import evaluate
from astro_cgo.hierarchy import PriorHierarchy

PAIR = np.array([[60.0, 60.0], [64.0, 61.0]])  # closer than one FWHM, so there is no saddle
LONE = [(20 + 22 * i, 20, 90, 2) for i in range(5)]


@pytest.fixture(scope="module")
def image(blobs):
    return blobs([(*PAIR[0], 100, 2), (*PAIR[1], 70, 2), *LONE])


@pytest.fixture(scope="module")
def blended(image):
    return SegmentationImage(7 * detect_sources(image, 4, 10).data)


def test_edge_values_agree_with_random_markers(image):
    """Draw markers, grow a watershed from them along the tree, and count how often each edge is a border."""
    hierarchy, rng, trials = (
        PriorHierarchy(image[45:80, 45:80], 0.2 + np.indices((35, 35))[1] / 50, n_markers=12),
        np.random.default_rng(0),
        3000,
    )
    density = np.bincount(hierarchy.partition.ravel(), hierarchy.density.ravel())
    marked, group, cuts = (
        rng.poisson(12 * density / density.sum(), (trials, len(density))) > 0,
        np.arange(len(density)),
        [],
    )
    for a, b in hierarchy.tree:
        cuts.append(np.mean(marked[:, group == group[a]].any(1) & marked[:, group == group[b]].any(1)))
        group[group == group[b]] = group[a]
    assert len(cuts) > 8
    assert_allclose(hierarchy.weights, cuts, atol=0.03)


@pytest.mark.parametrize("form", ["area", "volume", "pair"])
def test_cuts_are_nested_and_match_the_saliency(image, form):
    hierarchy = PriorHierarchy([image, image[::-1]], PAIR, form=form)
    count = hierarchy.partition.max()
    assert len(hierarchy.tree) == count - 1 < len(hierarchy.adjacency)
    assert (
        sparse.csgraph.connected_components(
            sparse.coo_array((np.ones(count - 1), hierarchy.tree.T - 1), (count, count)), False
        )[0]
        == 1
    )
    coarse, fine = hierarchy.cut(n_regions=5), hierarchy.cut(n_regions=40)
    assert (coarse.n_labels, fine.n_labels) == (5, 40)
    assert len(np.unique(fine.data * 100 + coarse.data)) == 40
    level = np.median(hierarchy.weights)
    labels = np.pad(hierarchy.cut(level=level).data, 1, mode="edge")
    border = np.any(
        [labels[1:-1, 1:-1] != np.roll(labels, step, axis)[1:-1, 1:-1] for step in (1, -1) for axis in (0, 1)], axis=0
    )
    assert_array_equal(hierarchy.saliency > level, border)


def test_the_hierarchy_is_finest_at_the_prior(image):
    assert len(set(PriorHierarchy(image, PAIR, n_markers=2).cut(3).data[[60, 61], [60, 64]])) == 2
    assert len(set(PriorHierarchy(image).partition[[60, 61], [60, 64]])) == 1
    assert_allclose(PriorHierarchy(image, [PAIR[:1], PAIR[1:]]).density[[60, 61], [60, 64]], 0.6, atol=0.1)


@pytest.mark.parametrize(
    "form", ["positions", "list", "boxes", "map", "sky", "table", "sextractor", "result", "several"]
)
def test_each_kind_of_prior_splits_a_blend(image, blended, blobs, make_wcs, form):
    wcs = make_wcs(0.2, (64, 64))
    sky = wcs.pixel_to_world(*PAIR.T)
    sharp = blobs([(4 * x - 156, 4 * y - 156, 200, 1.5) for x, y in PAIR], (200, 200))
    prior = {
        "positions": lambda: PAIR,
        "list": PAIR.tolist,
        "boxes": lambda: np.hstack([PAIR - 2, PAIR + 2]),
        "map": lambda: blobs([(*place, 1, 1) for place in PAIR], noise=0),
        "sky": lambda: sky.galactic,
        "table": lambda: Table({"RA": sky.ra.deg, "DEC": sky.dec.deg}),
        "sextractor": lambda: Table(PAIR + 1, names=["X_IMAGE", "Y_IMAGE"]),
        "result": lambda: CGODetector().detect(sharp, wcs=make_wcs(0.05)),
        "several": lambda: [PAIR[:1], sky[1:]],
    }[form]()
    before = blended.data.copy()
    after = deblend_with_prior(image, blended, prior, wcs=wcs).data
    assert_array_equal(blended.data, before)
    assert after[[60, 61], [60, 64]].tolist() == [before[60, 60], before.max() + 1]
    assert_array_equal(after != before, after == after.max())
    assert 0.15 < np.sum(after == after.max()) / np.sum(before == before[60, 60]) < 0.5


def test_a_star_is_split_from_a_galaxy_that_the_prior_lacks(blobs):
    image = blobs([(64, 70, 200, 7), (76, 70, 60, 2), *LONE])
    labels = deblend_with_prior(image, detect_sources(image, 4, 10), [[76, 70]]).data
    assert labels[70, 76] == labels.max() != labels[70, 64]


def test_true_positions_raise_the_blended_recall(simulate):
    field = simulate("confused", (640, 640), 7)
    first, blends = CGODetector()(field.data), field.truth["target"] & (field.truth["gap"] < 3)
    second = deblend_with_prior(field.data, first, field.truth["x", "y"])
    before, after = (evaluate(labels, field.segments, field.truth) for labels in (first, second))
    assert np.mean(after.matches[blends] > 0) > max(0.8, np.mean(before.matches[blends] > 0) + 0.15)
    assert after.iou > before.iou
    assert after.precision >= before.precision


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ([], "empty"),
        (np.zeros((128, 128)), "empty"),
        (-np.ones((128, 128)), "negative"),
        ([[500, 2]], "off the image"),
        (np.ones((5, 5)), "shape"),
        (Table({"a": [1]}), "no positions"),
        (Table({"ra": [1], "dec": [2]}), "no WCS"),
    ],
)
def test_bad_priors(image, blended, prior, message):
    with pytest.raises(InputError, match=message):
        deblend_with_prior(image, blended, prior)


@pytest.mark.parametrize(
    "text", [None, "\ufeffx;y\r\n60,0;60,0\r\n64,0;61,0\r\n;\r\n", "# places\nx y\n60 60\n64 61\n"]
)
def test_the_command_takes_a_prior(command, save, image, tmp_path, text):
    prior = tmp_path / ("prior.fits" if text is None else "prior.csv")
    Table(PAIR, names=["x", "y"]).write(prior) if text is None else prior.write_bytes(text.encode())
    assert command("detect", save("a.fits", image), "--prior", prior, "-o", tmp_path / "out", "--no-preview")[0] == 0
    result = Result.read(tmp_path / "out")
    assert len(set(result.segmentation.data[[60, 61], [60, 64]])) == 2
    assert len(result.to_table()) == 7


def test_hst_deblends_hsc(shared):
    hsc, hst = (read(shared / "real" / "hsc_hst_pair" / f"Cut_{name}.fits") for name in ("HSC", "HST"))
    first = CGODetector(deblend=False).detect(hsc)
    assert len(first.deblend(CGODetector().detect(hst))) >= len(first) + 2
