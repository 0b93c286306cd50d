"""With a threshold, the detectors stand in for photutils."""

import inspect

import astropy.units as u
import numpy as np
import pytest
from astropy.convolution import convolve
from astropy.utils import minversion
from numpy.testing import assert_array_equal
from photutils.segmentation import SourceFinder, deblend_sources, detect_sources, make_2dgaussian_kernel
from photutils.segmentation.tests import test_detect

from astro_cgo import CGODetector, Flag, deblend_with_prior
from astro_cgo.segmentation.lineage import deblended_image
from astro_cgo.segmentation.segments import label_islands

# photutils 3.2 words these errors anew, refuses what 3.0 and 3.1 take, and labels lines and volumes under a mask.
CHANGED_IN_3_2 = ("n_pixels_nonint", "connectivity_invalid", "mask_shape", "mask_not_2d", "non_bool_mask")


class TestDetectSources(test_detect.TestDetectSources):
    """photutils' own tests, run against each detector."""

    @pytest.fixture(autouse=True)
    def _swap(self, monkeypatch, kind, request):
        if minversion("photutils", "3.2") and request.node.originalname.removeprefix("test_") in CHANGED_IN_3_2:
            pytest.skip("the detectors check their arguments as photutils 3.0 and 3.1 do")
        monkeypatch.setattr(test_detect, "detect_sources", kind(deblend=False).detect_sources)


@pytest.fixture(scope="module")
def smoothed(field):
    return convolve(field.data[1], make_2dgaussian_kernel(3.0, size=5)).astype(np.float32)


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("threshold", [0.7, np.linspace(0.5, 3, 416) * np.ones((384, 1))])
def test_the_threshold_fixes_the_footprint(kind, smoothed, connectivity, threshold):
    mask = np.zeros(smoothed.shape, bool)
    mask[100:103] = True
    theirs = detect_sources(smoothed, threshold, 6, connectivity=connectivity, mask=mask)
    whole = kind(6, deblend=False, connectivity=connectivity)
    assert_array_equal(whole(smoothed, threshold, mask=mask).data, theirs.data)
    assert_array_equal(whole.detect(smoothed, mask=mask, threshold=threshold).segmentation.data, theirs.data)

    ours = kind().detect_sources(smoothed, threshold, npixels=6, connectivity=connectivity, mask=mask)
    assert_array_equal(ours.data > 0, theirs.data > 0)
    assert_array_equal(ours.labels, np.arange(1, ours.n_labels + 1))
    assert ours.n_labels > theirs.n_labels
    assert ours.areas.min() >= 6
    assert len(np.unique(ours.data.astype(int) * 10**6 + theirs.data)) == ours.n_labels + 1  # each is in one island


@pytest.mark.filterwarnings("ignore")
def test_photutils_can_deblend_our_labels(kind, smoothed):
    ours = kind(5)(smoothed, 0.7)
    assert deblend_sources(smoothed, ours, 5).n_labels >= ours.n_labels


def test_a_cube_gives_the_union(field):
    ours = CGODetector(1)(field.data * u.Jy, [5, 6, 9] * u.Jy)
    assert_array_equal(ours.data > 0, (field.data > np.reshape([5, 6, 9], (3, 1, 1))).any(0))


def test_contrast_is_a_share_of_the_flux(kind, blobs):
    image = blobs([(50, 60, 3000, 2), (61, 60, 150, 2), (20, 20, 500, 2), (100, 100, 400, 2), (20, 100, 300, 2)])
    counts = [kind(5, contrast=contrast)(image, 5.0).n_labels for contrast in (0.001, 0.02, 0.15, 1)]
    assert counts == [5, 5, 4, 4]


@pytest.mark.filterwarnings("ignore")
def test_blends_are_divided_better_than_by_source_finder(kind, simulate):
    from astro_cgo.evaluate import evaluate

    field = simulate("stellar")
    image = convolve(field.data[1], make_2dgaussian_kernel(2.0, size=5))
    ours, theirs = (evaluate(finder(5)(image, 1.5), field.segments, field.truth) for finder in (kind, SourceFinder))
    assert ours.f1 > theirs.f1


def test_every_argument_of_source_finder_is_taken(kind):
    assert set(inspect.signature(SourceFinder).parameters) <= set(inspect.signature(kind).parameters)
    detector = kind(npixels=5, nlevels=16, nproc=2)
    assert (detector.n_pixels, detector.n_levels, detector.n_processes) == ((5, 5), 16, 2)
    with pytest.raises(TypeError, match="not both"):
        kind(n_levels=8, nlevels=16)


@pytest.mark.parametrize("connectivity", [4, 8])
def test_parents_are_the_labels_before_deblending(kind, smoothed, connectivity):
    whole = detect_sources(smoothed, 0.7, 6, connectivity=connectivity)
    detector = kind(6, connectivity=connectivity)
    result = detector.detect(smoothed, threshold=0.7)
    for ours in (detector(smoothed, 0.7), result.segmentation):
        parts = {int(label): np.unique(ours.data[whole.data == label]).tolist() for label in whole.labels}
        expected = {label: children for label, children in parts.items() if len(children) > 1}
        assert len(expected) > 5
        assert {label: children.tolist() for label, children in ours.parent_to_deblended_labels.items()} == expected
        assert ours.deblended_labels.tolist() == sorted(ours.deblended_label_to_parent)
    assert not len(kind(6, connectivity=connectivity, deblend=False)(smoothed, 0.7).deblended_labels)


@pytest.mark.parametrize("seed", range(20))
def test_groups_of_touching_segments(seed):
    rng = np.random.default_rng(seed)
    shape, connectivity = rng.integers(1, 15, 2), rng.choice([4, 8])
    footprint = rng.random(shape) < 0.45
    footprint[0, 0] = True
    labels = np.zeros(shape, np.int32)
    labels[footprint] = rng.permutation(footprint.sum()) + 1
    islands, count = label_islands(footprint, connectivity)
    groups = {label: sorted(labels[islands == label]) for label in range(1, count + 1)}
    found = deblended_image(labels, labels.max(), connectivity).parent_to_deblended_labels
    assert {key: list(value) for key, value in found.items()} == {k: v for k, v in groups.items() if len(v) > 1}


@pytest.mark.skipif(not minversion("photutils", "3.1"), reason="photutils has flags from 3.1 on")
def test_photutils_flags_the_deblended(field):
    from photutils.segmentation import SEGMENTATION_FLAGS, SourceCatalog

    result = CGODetector().detect(field.data[0])
    blended = result.to_table()["flags"] & Flag.BLENDED > 0
    assert 0 < blended.sum() < len(blended)
    for catalog in (result.catalog, SourceCatalog(field.data[0], result.segmentation)):
        assert_array_equal(catalog.flags & SEGMENTATION_FLAGS.DEBLENDED > 0, blended)


def test_a_prior_records_what_it_split(field):
    first = CGODetector()(field.data)
    second = deblend_with_prior(field.data, first, field.truth["x", "y"])
    assert_array_equal(second.labels, np.unique(second.data)[1:])
    assert set(second.labels) - set(first.labels) < set(second.deblended_labels)
    for child, parent in second.deblended_label_to_parent.items():
        assert (first.data[second.data == child] == parent).all()
