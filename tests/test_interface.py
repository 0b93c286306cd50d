"""What every detector accepts and returns."""

import inspect
import pickle

import astropy.units as u
import numpy as np
import pytest
from astropy.nddata import CCDData, InverseVariance, NDData, StdDevUncertainty
from numpy.testing import assert_allclose, assert_array_equal
from photutils.segmentation import SegmentationImage, SourceCatalog, SourceFinder
from photutils.utils import NoDetectionsWarning
from scipy import ndimage

from astro_cgo import CGODetector
from astro_cgo.calibration.calibrate import calibrate
from astro_cgo.errors import AstroCGOError, TooLargeError
from astro_cgo.registration import observe


def assert_same_sources(one, other):
    """Rounding may move a pixel at an edge, but no source."""
    assert one.n_labels == other.n_labels
    assert np.mean(one.data != other.data) < 1e-3


def test_labels(kind, field):
    segm = kind()(field.data)
    assert isinstance(segm, SegmentationImage)
    assert segm.data.dtype == np.int32
    assert_array_equal(segm.labels, np.arange(1, segm.n_labels + 1))
    for label, box in zip(segm.labels, segm.slices, strict=True):
        assert ndimage.label(segm.data[box] == label, np.ones((3, 3)))[1] == 1


def test_result(kind, field):
    result = kind().detect(field.data, bands=["g", "r", "i"])
    assert_array_equal(result.segmentation.data, kind()(field.data).data)
    assert isinstance(result.catalog, SourceCatalog)
    table = result.to_table()
    assert_array_equal(table["label"], result.segmentation.labels)
    assert_array_equal(table["area"], result.segmentation.areas)
    assert_allclose(table["kron_flux_r"], result.catalogs["r"].kron_flux)
    assert result.sky.shape == result.noise.shape == field.data.shape
    assert np.median(result.noise, axis=(1, 2)) == pytest.approx((1.0, 1.1, 1.6), rel=0.05)
    assert list(result.fwhm.values()) == pytest.approx((4.4, 3.9, 3.5), rel=0.1)
    assert set(table["parent"]) <= {0, *table["label"]}
    assert (table["parent"] != table["label"]).all()


def test_one_band_is_measured_itself(field):
    result = CGODetector().detect((field.data[1] + 50) * u.Jy)
    expected = SourceCatalog(field.data[1] + 50 - result.sky, result.segmentation).segment_flux
    assert_allclose(result.catalog.segment_flux.to_value(u.Jy), expected, rtol=1e-4, atol=1e-3)
    assert result.to_table()["segment_flux"].unit == u.Jy


@pytest.mark.parametrize(
    "convert",
    [
        lambda cube: cube.astype(">f8"),
        np.asfortranarray,
        lambda cube: np.repeat(cube, 2, axis=2)[:, :, ::2],
        list,
        np.ma.masked_array,
        lambda cube: cube * u.nJy,
        lambda cube: NDData(cube),
        lambda cube: [CCDData(band, unit="adu") for band in cube],
        lambda cube: cube[::-1],
        lambda cube: cube * np.array([1e-30, 1e25, 7.0])[:, None, None],
        lambda cube: cube.astype(float) + 1e9,
        lambda cube: [*cube, np.zeros_like(cube[0])],
        lambda cube: [np.full_like(cube[0], np.nan), *cube],
    ],
)
def test_the_form_of_the_data_does_not_matter(kind, field, convert):
    assert_same_sources(kind()(convert(field.data)), kind()(field.data))


@pytest.mark.parametrize("dtype", ["i2", ">u2", "i8", "f2"])
def test_integers(field, dtype):
    counts = np.rint(3 * field.data + 100).clip(0, 2000)
    assert_same_sources(CGODetector()(counts.astype(dtype)), CGODetector()(counts))


def test_threads_do_not_matter(kind, simulate):
    data = simulate("ground", (700, 900)).data
    assert_array_equal(kind(n_threads=1)(data).data, kind(n_threads=3)(data).data)


@pytest.mark.parametrize("filler", [np.nan, np.inf, -np.inf, 0.0])
def test_missing_data_are_the_same_as_a_mask(kind, field, filler):
    mask = np.zeros(field.data.shape[1:], bool)
    mask[:, :70] = mask[200:260, 150:300] = True
    masked = kind()(np.where(mask, 1e6, field.data + 30), mask=mask)
    assert not masked.data[mask].any()
    assert_array_equal(masked.labels, np.arange(1, masked.n_labels + 1))
    assert_same_sources(kind()(np.where(mask, filler, field.data + 30)), masked)
    assert_same_sources(kind()(np.ma.masked_array(field.data + 30, np.broadcast_to(mask, field.data.shape))), masked)


def test_a_band_without_data_gives_nan_in_that_band_alone(field):
    data = field.data.copy()
    data[0, :, :200] = np.nan
    table = CGODetector().detect(data, bands="gri").to_table()
    left = table[table["bbox_xmax"] < 170]
    assert len(left) > 20
    assert all(np.isnan(left[name]).all() for name in table.colnames if name.endswith("_g"))
    assert np.isfinite(left["total_flux_r"]).all()
    assert np.isfinite(table["x_centroid"]).all()


def test_inputs_are_left_alone_and_may_change_afterwards(field):
    data, error = field.data.copy(), np.ones(field.data.shape, np.float32)
    data[:, 5, 5] = np.nan
    before = data.copy()
    expected, result = CGODetector().detect(data, error).to_table(), CGODetector().detect(data, error)
    assert_array_equal(data, before)
    data[:], error[:] = 0, 0
    result.segmentation.remove_label(1, relabel=True)
    for name in expected.colnames:
        assert_array_equal(result.to_table()[name], expected[name])


@pytest.mark.parametrize("uncertainty", [StdDevUncertainty, lambda sigma: InverseVariance(sigma**-2)])
def test_uncertainties_are_used(field, uncertainty):
    image = CCDData(field.data[0], unit="adu", uncertainty=uncertainty(np.full(field.data.shape[1:], 1.25)))
    table = CGODetector().detect(image).to_table()
    assert_allclose(table["segment_flux_err"], 1.25 * np.sqrt(table["area"].data), rtol=1e-5)


@pytest.mark.parametrize("factor", [0.05, 20, 1e12])
def test_an_error_that_plainly_disagrees_is_scaled(field, factor):
    result = CGODetector().detect(field.data[0], error=factor)
    assert "disagrees" in result.notes[0]
    assert np.median(result.noise) == pytest.approx(1, rel=0.06)
    assert len(result) == pytest.approx(len(CGODetector().detect(field.data[0])), rel=0.05)


def test_a_given_sky_and_psf_are_used(field):
    result = CGODetector(fwhm=[5, 4, 3]).detect(field.data + 7, background=7.0)
    assert (result.sky == 7).all()
    assert list(result.fwhm.values()) == [5, 4, 3]


@pytest.mark.parametrize(
    "data",
    [
        np.zeros((0, 0)),
        np.ones((1, 1)),
        np.zeros((3, 50, 50)),
        np.full((40, 40), np.nan),
        np.random.default_rng(0).normal(size=(2, 60, 60)),
    ],
)
def test_nothing_found(kind, field, data, tmp_path):
    with pytest.warns(NoDetectionsWarning, match="No sources were found"):
        assert kind()(data) is None
    result = kind().detect(data)
    assert result.catalog is None
    assert set(result.catalogs.values()) == {None}
    assert not result.segmentation.data.any()
    full = kind().detect(field.data[: len(data)] if data.ndim == 3 else field.data[0]).to_table()
    assert len(result.to_table()) == 0
    assert result.to_table().dtype == full.dtype
    if data.size:
        result.write(tmp_path, formats=["ecsv", "votable", "parquet", "ds9", "ldac", "sextractor"])
        assert len(type(result).read(tmp_path)) == 0


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (2, 2), (3, 7), (9, 9), (17, 500), (33, 65)])
def test_tiny_images(kind, blobs, shape):
    result = kind().detect(blobs([(shape[1] // 2, shape[0] // 2, 100, 1.4)], shape))
    assert len(result.to_table()) == result.segmentation.n_labels
    if min(shape) > 8:
        assert result.segmentation.data[shape[0] // 2, shape[1] // 2] > 0


def test_an_image_without_noise(kind, blobs):
    segm = kind()(blobs([(30, 30, 10, 2), (90, 40, 5, 2), (98, 43, 4, 2)], noise=0))
    assert sorted(segm.data[[30, 40, 43], [30, 90, 98]]) == [1, 2, 3] == segm.labels.tolist()


def test_limits_without_a_threshold(kind, field):
    plain = kind()(field.data)
    assert kind(40)(field.data).areas.min() >= 40 > plain.areas.min()
    assert_array_equal(kind(deblend=False)(field.data).data, ndimage.label(plain.data, np.ones((3, 3)))[0])


def test_signature_and_repr(kind):
    assert set(inspect.signature(SourceFinder).parameters) - {"nproc"} <= set(inspect.signature(kind).parameters)
    assert (
        repr(pickle.loads(pickle.dumps(kind(npixels=7, alpha=1e-5))))
        == f"{kind.__name__}(n_pixels=(7, 7), alpha=1e-05)"
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CGODetector(alpha=2), "alpha"),
        (lambda: CGODetector(fwhm=-1), "fwhm"),
        (lambda: CGODetector(n_threads=0), "n_threads"),
        (lambda: CGODetector(5, npixels=5), "not both"),
        (lambda: CGODetector(fwhm=[2, 3])(np.ones((3, 9, 9))), "one for each"),
        (lambda: CGODetector()(np.ones(9)), "shape"),
        (lambda: CGODetector()(np.ones((50, 50, 3))), "bands last"),
        (lambda: CGODetector()(np.ones((9, 9), complex)), "real numbers"),
        (lambda: CGODetector()("image.fits"), "astro_cgo.read"),
        (lambda: CGODetector()([np.ones((9, 9)), np.ones((8, 9))]), "different shapes"),
        (lambda: CGODetector().detect(np.ones((9, 9)), error=-1), "negative"),
        (lambda: CGODetector().detect(np.ones((9, 9)), error=1 * u.Jy), "units"),
        (lambda: CGODetector().detect(np.ones((9, 9)), wcs="icrs"), "wcs"),
        (lambda: CGODetector().detect(np.ones((2, 9, 9)), bands=["g", "g"]), "different names"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(AstroCGOError, match=message):
        call()


@pytest.mark.parametrize("shape", [(50_000, 50_000), (200, 30, 30)])
def test_too_large(shape):
    with pytest.raises(TooLargeError, match="limit"):
        CGODetector()(np.broadcast_to(np.float32(1), shape))


def test_a_search_leaves_the_calibrated_image_as_it_was(kind, field):
    image = kind().detect(field.data)._image
    assert_array_equal(image.snr, calibrate(observe(field.data)).snr)
    assert not any(array.flags.writeable for array in (image.snr, image.bands[0].snr, image.bands[0].data))
