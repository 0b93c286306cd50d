"""Hierarchies and deblending guided by a prior."""

import astropy.units as u
import numpy as np
import pytest
from astropy.table import QTable, Table
from numpy.testing import assert_allclose, assert_array_equal
from photutils.segmentation import SegmentationImage, detect_sources
from scipy import ndimage, sparse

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


def count_pieces(labels, connectivity):
    """Return the number of connected pieces of each label that is present."""
    structure, boxes = ndimage.generate_binary_structure(2, connectivity // 4), ndimage.find_objects(labels)
    return [ndimage.label(labels[box] == label, structure)[1] for label, box in enumerate(boxes, 1) if box]


@pytest.fixture(scope="module")
def crowd(simulate):
    """The pixels of a crowded field, on values that an offset leaves exact, and its true positions."""
    field = simulate("confused", (256, 256), 7)
    return np.round(64 * field.data.astype(float)) / 64, field.truth["x", "y"]


def test_a_given_sky_is_taken_off_once(crowd):
    data, prior = crowd
    first = CGODetector().detect(data, background=0)
    plain = first.deblend(prior)
    raised = CGODetector().detect(data + 100, background=100).deblend(prior)
    assert len(plain) > len(first)
    assert_array_equal(raised.segmentation.data, plain.segmentation.data)
    assert_allclose(raised.to_table()["significance"], plain.to_table()["significance"])
    by_function = deblend_with_prior(data + 100, first.segmentation, prior, background=100)
    assert_array_equal(by_function.data, plain.segmentation.data)


def test_a_given_width_is_used(crowd, make_wcs):
    data, prior = crowd
    first = CGODetector(fwhm=7).detect(data)
    expected = first.deblend(prior).segmentation.data
    for fwhm in (7, 7 * u.pix, 1.4 * u.arcsec, [1.4 * u.arcsec] * len(data)):
        assert_array_equal(
            deblend_with_prior(data, first.segmentation, prior, fwhm=fwhm, wcs=make_wcs()).data, expected
        )
    assert (deblend_with_prior(data, first.segmentation, prior).data != expected).any()


def test_parts_are_4_connected_when_asked(crowd):
    data, prior = crowd
    first = CGODetector(connectivity=4).detect(data)
    labels = first.deblend(prior).segmentation.data
    assert labels.max() > len(first) + 10
    assert count_pieces(labels, 4) == [1] * labels.max()
    assert_array_equal(labels > 0, first.segmentation.data > 0)
    assert_array_equal(deblend_with_prior(data, first.segmentation, prior, connectivity=4).data, labels)
    assert max(count_pieces(deblend_with_prior(data, first.segmentation, prior).data, 4)) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fwhm": 0.7 * u.arcsec}, "no WCS"),
        ({"fwhm": 3 * u.s}, "must be in pixels"),
        ({"fwhm": np.nan}, "must be a number"),
        ({"fwhm": 1e12}, "from 0.5 to 100"),
        ({"connectivity": 6}, "4 or 8"),
        ({"background": np.zeros((3, 3))}, "same shape"),
    ],
)
def test_bad_options(image, blended, options, message):
    with pytest.raises(InputError, match=message):
        deblend_with_prior(image, blended, PAIR, **options)


@pytest.mark.parametrize(
    "prior",
    [
        PAIR * u.arcsec,
        list(PAIR * u.deg),
        np.hstack([PAIR - 2, PAIR + 2]) * u.arcsec,
        Table(PAIR, names=["x", "y"], units=["arcsec", "arcsec"]),
        QTable(PAIR, names=["X_IMAGE", "Y_IMAGE"], units=["pix", "mm"]),
    ],
)
def test_positions_in_other_units_are_not_pixels(image, blended, make_wcs, prior):
    with pytest.raises(InputError, match=r"in (arcsec|deg|mm): give"):
        deblend_with_prior(image, blended, prior, wcs=make_wcs())


def test_positions_may_say_that_they_are_pixels(image, blended, make_wcs):
    expected = deblend_with_prior(image, blended, PAIR).data
    with_offsets = Table([*PAIR.T, [0, 1] * u.arcsec, [0, 1] * u.arcsec], names=["x", "y", "xcentroid", "ycentroid"])
    for prior in (PAIR * u.pix, QTable(PAIR, names=["x", "y"], units=["pixel", "pixel"]), with_offsets):
        assert_array_equal(deblend_with_prior(image, blended, prior).data, expected)


def test_a_data_frame_is_read_by_its_names(image, blended, make_wcs):
    pandas, wcs = pytest.importorskip("pandas"), make_wcs(sky=(60, 60))
    sky = wcs.pixel_to_world(*PAIR.T)
    found = deblend_with_prior(image, blended, pandas.DataFrame({"ra": sky.ra.deg, "dec": sky.dec.deg}), wcs=wcs)
    assert_array_equal(found.data, deblend_with_prior(image, blended, PAIR).data)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1.7e308, -1e10, -0.5, 127.5])
def test_rows_that_are_not_on_the_image_are_left_out(image, blended, wild):
    expected = deblend_with_prior(image, blended, PAIR).data
    points = np.vstack([PAIR, [wild, 60], [60, wild], [wild, wild]])
    for prior in (points, np.hstack([points, points])):
        assert_array_equal(deblend_with_prior(image, blended, prior).data, expected)
        assert_array_equal(PriorHierarchy(image, prior).density, PriorHierarchy(image, PAIR).density)
    with pytest.raises(InputError, match="off the image"):
        deblend_with_prior(image, blended, points[2:])


def test_a_box_may_be_far_larger_than_the_image(image):
    assert (PriorHierarchy(image, [[-1.7e308, -1e300, 1.7e308, 1e300]]).density == 1).all()


def test_places_at_the_corners_and_outside_every_segment(image, blended):
    corners = [[-0.49, -0.49], [127.49, 127.49], [-0.49, 127.49]]
    assert_array_equal(deblend_with_prior(image, blended, corners).data, blended.data)
    everything = SegmentationImage(np.ones(image.shape, int))
    assert (deblend_with_prior(image, everything, [*corners, *PAIR]).data > 0).all()
    assert not deblend_with_prior(image, SegmentationImage(np.zeros(image.shape, int)), PAIR).data.any()


@pytest.mark.parametrize("label", [0, 99_999_999, 2**40])
def test_labels_are_read_from_the_pixels(image, blended, label):
    """A SegmentationImage does not notice when its array is edited."""
    edited = SegmentationImage(blended.data.astype(np.int64))
    assert edited.labels[0] == 7
    edited.data[edited.data == 7] = label
    after = deblend_with_prior(image, edited, PAIR).data
    assert_array_equal(after, deblend_with_prior(image, SegmentationImage(edited.data.copy()), PAIR).data)
    assert after[61, 64] == edited.data.max() + 1
    assert (after[blended.data == 7] == label).all()


@pytest.mark.parametrize(("dtype", "label"), [("i4", -1), ("i8", 2**63 - 1), ("u8", 2**63)])
def test_labels_out_of_range_are_refused(image, blended, dtype, label):
    edited = SegmentationImage(blended.data.astype(dtype))
    edited.data[0, 0] = label
    with pytest.raises(InputError, match=f"the label {label}"):
        deblend_with_prior(image, edited, PAIR)


@pytest.mark.parametrize("name", ["tree", "partition"])
@pytest.mark.parametrize("value", [-1, 99_999_999])
def test_an_altered_hierarchy_is_refused(image, name, value):
    hierarchy = PriorHierarchy(image)
    getattr(hierarchy, name)[0, 0] = value
    with pytest.raises(InputError, match=name):
        hierarchy.cut(2)
    with pytest.raises(InputError, match=name):
        hierarchy.saliency.max()


def test_bad_arguments_of_the_hierarchy(image):
    for n_markers in (0, np.nan, np.inf, "3"):
        with pytest.raises(InputError, match="n_markers"):
            PriorHierarchy(image, n_markers=n_markers)
    hierarchy = PriorHierarchy(image)
    for arguments in ({}, {"level": np.nan}, {"n_regions": 0}, {"n_regions": 10**9}, {"n_regions": 2, "level": 0.5}):
        with pytest.raises(InputError, match="either a level"):
            hierarchy.cut(**arguments)
    hierarchy = PriorHierarchy(image)
    hierarchy.weights = hierarchy.weights[1:]
    with pytest.raises(InputError, match="for each weight"):
        hierarchy.cut(2)
