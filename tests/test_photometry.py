"""The table's own measurements against photutils' catalogues of the same result."""

import warnings

import astropy.units as u
import numpy as np
import photutils
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from photutils.aperture import CircularAperture, EllipticalAperture
from scipy import ndimage, optimize

from astro_cgo import CGODetector, Flag, Result
from astro_cgo._kernels import apertures, moments
from astro_cgo._kernels.apertures import ellipse_sums
from astro_cgo.errors import InputError
from astro_cgo.evaluate import evaluate

SHAPE = ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "ellipticity", "kron_radius")
SHAPE += ("bbox_xmin", "bbox_xmax", "bbox_ymin", "bbox_ymax")


@pytest.mark.parametrize("seed", range(12))
def test_ellipses_have_exact_overlaps(seed):
    rng = np.random.default_rng(seed)
    (x, y), (a, b), angle = rng.uniform(0, 20, 2), np.sort(10 ** rng.uniform(-1, 1.3, 2))[::-1], rng.uniform(0, 4)
    if seed < 3:  # edges that touch those of the pixels
        x, y, a, b, angle = 10, 10 + seed / 2, 2.5, 2.5 - seed, 0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    (xx, xy), (_, yy) = turn @ np.diag([a * a, b * b]) @ turn.T
    image, out = rng.random((21, 23)), np.empty((1, 2))
    ellipse_sums(image, image, np.zeros(image.shape, np.int32), np.array([[x, y, xx, xy, yy]], float), out)
    weights = EllipticalAperture((x + 1e-9, y + 1e-9), a, b, theta=angle).to_mask().to_image(image.shape)
    assert out[0] == pytest.approx(((weights * image).sum(), np.linalg.norm(weights * image)), rel=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("survey", "dtype", "threshold"), [("confused", "f4", None), ("single", "f8", 2.5)])
def test_the_table_is_photutils_own(simulate, survey, dtype, threshold):
    data = simulate(survey).data.astype(dtype)
    data[:, 100:103], data[0, :, 200:215] = np.nan, np.nan
    result = CGODetector(1).detect(data, threshold=threshold, aperture_radius=4.3)
    table, catalog, labels = result.to_table(), result.catalog, result.segments.labels
    # photutils 3.0 widens thin sources in another way, and gives the pixels on an aperture's edge more error.
    older = photutils.__version__.startswith("3.0")
    rows = table["semiminor_axis"] ** 2 > older * 1.001 / 12
    for name in SHAPE:
        assert_allclose(table[name][rows], np.asarray(getattr(catalog, name))[rows], rtol=1e-5, atol=1e-5, err_msg=name)
    turn = (np.asarray(table["orientation"]) - np.asarray(catalog.orientation) + 90) % 180 - 90
    assert np.abs(turn[rows & (table["ellipticity"] > 0.01)]).max() < 0.01
    assert_array_equal(table["area"], np.asarray(catalog.segment_area))
    for band, one in result.catalogs.items():
        pairs = (
            (one.segment_flux, one.segment_flux_err),
            (one.kron_flux, one.kron_flux_err),
            one.circular_photometry(4.3),
        )
        for kind, (flux, error) in zip(("segment", "kron", "aperture"), pairs, strict=True):
            suffix, known = f"_{band}" * bool(band), rows & np.isfinite(flux)
            assert_allclose(table[f"{kind}_flux{suffix}"][rows], flux[rows], rtol=1e-4, atol=1e-3, err_msg=kind)
            assert_allclose(
                table[f"{kind}_flux_err{suffix}"][known], error[known], rtol=0.2 if older else 1e-4, err_msg=kind
            )

    for flags, label in zip(table["flags"][::5], table["label"][::5], strict=True):
        near = ndimage.binary_dilation(labels == label)
        assert bool(flags & Flag.BLENDED) == (len(set(labels[near]) - {0}) > 1)
        assert bool(flags & Flag.MASKED) == np.isnan(data[:, near]).any()
        assert bool(flags & Flag.EDGE) == ((labels == label).sum() > (labels[1:-1, 1:-1] == label).sum())


@pytest.mark.parametrize(("survey", "seed", "error"), [("oversampled", 4, 0.03), ("drizzled", 0, 0.07)])
def test_matched_colours_hold_where_the_stars_are_few_and_faint(simulate, survey, seed, error):
    """In the second field only one of the bright compact sources is a star."""
    field = simulate(survey, (1024, 1024), seed)
    result = CGODetector().detect(field.data)
    matches = evaluate(result.segmentation, None, field.truth).matches
    bright = (matches > 0) & (field.truth["snr"] > 20) & (field.truth["flux"][:, 0] > 0)
    table, true = result.to_table()[matches[bright] - 1], field.truth["flux"][bright]
    colours = table["matched_flux_band1"] / table["matched_flux_band3"] / (true[:, 0] / true[:, 2])
    assert np.nanmedian(colours) == pytest.approx(1, abs=error)


def export(result, band=0):
    return result._measurements.sextractor(result._measurements.bands[band], vignettes=True)


@pytest.mark.parametrize(("x", "y"), [(20.3, 17.6), (1.2, 38.4)])
def test_half_light_radius_and_windowed_centroid_against_slow_versions(blobs, x, y):
    image = blobs([(x, y, 100, 2.5)], (40, 44))
    image[int(y) - 1, int(x) + 2] = np.nan
    known = np.nan_to_num(image)
    labels = np.zeros(image.shape, np.int32)

    def excess(radius):
        return (CircularAperture((x, y), radius).to_mask().to_image(image.shape) * known).sum() - 1000

    radius = np.empty(1)
    apertures.enclosing_radii(image, labels, np.array([[x, y, 12.0]]), np.array([1000.0]), radius)
    assert radius[0] == pytest.approx(optimize.brentq(excess, 0.1, 12), rel=1e-6)
    apertures.enclosing_radii(image, labels, np.array([[x, y, 12.0]]), np.array([1e6]), radius)
    assert np.isnan(radius[0])

    centre = np.empty((1, 2))
    apertures.windowed_centroids(image, labels, np.array([[x + 0.7, y - 0.5, 2.5]]), 4, centre)
    rows, columns = np.indices(image.shape)
    squared = ((columns - centre[0, 0]) ** 2 + (rows - centre[0, 1]) ** 2) / 2.5**2
    light = known * np.exp(-0.5 * squared) * (squared <= 16)
    assert centre[0] == pytest.approx(ndimage.center_of_mass(light)[::-1], abs=2e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_windowed_columns_are_photutils_own(simulate):
    data = simulate("single").data[0].copy()
    data[100:103] = np.nan
    result = CGODetector().detect(data)
    ours, theirs = export(result), result.catalog
    radius = theirs.flux_radius(0.5).value
    rows = np.isfinite(radius) & (ours["B_IMAGE"] ** 2 > 1.001 / 12)
    assert_allclose(ours["FLUX_RADIUS"][rows], radius[rows], rtol=1e-5)
    if not photutils.__version__.startswith("3.0"):  # later ones fall back on the plain centroid by other rules
        rows &= np.abs(ours["XWIN_IMAGE"] - 1 - theirs.x_centroid) > 1e-5
        rows &= theirs.x_centroid_win != theirs.x_centroid
    assert rows.sum() > 100
    assert_allclose(ours["XWIN_IMAGE"][rows] - 1, theirs.x_centroid_win[rows], atol=1e-4)
    assert_allclose(ours["YWIN_IMAGE"][rows] - 1, theirs.y_centroid_win[rows], atol=1e-4)


def test_measuring_leaves_the_warning_filters_alone(field, make_wcs, monkeypatch):
    """They are shared by all threads, so even a change that is undone can leak into another's."""
    data = field.data.copy()
    data[0, :, :200] = np.nan  # sources that cannot be measured
    result = CGODetector(n_threads=2).detect(data * u.MJy / u.sr, wcs=make_wcs(), zero_point=20)
    assert CGODetector().detect(data[1, :100, :100]).catalog is not None  # first uses import modules, which set filters

    def refuse(*_, **__):
        raise AssertionError("the warning filters were touched")

    with monkeypatch.context() as patch:
        for name in ("catch_warnings", "simplefilter", "filterwarnings"):
            patch.setattr(warnings, name, refuse)
        table, catalogs, exported = result.to_table(), result.catalogs, export(result)
    assert np.isnan(table["kron_flux_band1"]).any()
    assert len(table) == len(exported) == len(catalogs["band2"])


WILD = [np.nan, np.inf, -np.inf, 1e300, -1e300, 3e9, -3e9, 1e19, 0, -1, 5]


def test_kernels_take_any_position_and_size():
    rng = np.random.default_rng(0)
    image, labels = np.ones((9, 11)), rng.integers(0, 3, (9, 11), np.int32)
    rows = rng.choice(WILD, (5000, 5))
    circles = np.ascontiguousarray(rows[:, :3])
    sums, weighted, radii, centres = np.empty((5000, 2)), np.empty((5000, 3)), np.empty(5000), np.empty((5000, 2))
    apertures.ellipse_sums(image, image, labels, rows, sums)
    apertures.weighted_sums(image, image, circles, np.ones(4), weighted)
    apertures.kron_radii(image, labels, rows, 6, radii)
    apertures.enclosing_radii(image, labels, circles, np.ones(5000), radii)
    apertures.windowed_centroids(image, labels, circles, 4, centres)
    lost = ~np.isfinite(rows[:, :2]).all(1)
    assert np.isnan(sums[lost]).all()
    assert np.isnan(radii[lost]).all()
    assert np.isnan(centres[lost]).all()
    assert not weighted[lost].any()
    with pytest.raises(ValueError, match="shapes"):
        apertures.ellipse_sums(image, image, labels[1:], rows, sums)


def test_kernels_pass_over_labels_that_have_no_row():
    labels, image = np.int32([[1, 99999999, -(2**31), 2]]), np.ones((1, 4), "f4")
    sums, boxes, touching = np.zeros((1, 3)), np.int32([[4, 0, 1, 0, 0]]), np.zeros(1, "u1")
    moments.dim_outskirts(image, labels, 0.5, 0.5, np.zeros(1, "f4"))
    moments.segment_sums(image, image, labels, sums)
    moments.measure_moments(image, labels, np.zeros((1, 2), np.intp), boxes, np.zeros((1, 6)))
    moments.find_touching(labels, None, touching)
    assert (sums.tolist(), boxes.tolist(), touching.tolist()) == ([[1, 1, 1]], [[0, 0, 0, 0, 1]], [1])


def test_an_edited_catalogue_gives_nan_or_a_message(field, tmp_path):
    first = CGODetector().detect(field.data[0], bands=["g"])
    first.write(tmp_path, preview=False)
    with fits.open(tmp_path / "catalog.fits", mode="update") as hdus:
        hdus["SOURCES"].data["x_centroid"][:3] = np.nan, 1e300, -np.inf
        hdus["SOURCES"].data["semimajor_axis"][3:5] = np.nan, 1e300
    table = Result.read(tmp_path).measure(field.data[0], bands=["again"]).to_table()
    assert np.isnan(table["kron_flux_again"][:5]).all()
    assert_array_equal(table["kron_flux_again"][5:], table["kron_flux_g"][5:])

    with fits.open(tmp_path / "catalog.fits", mode="update") as hdus:
        hdus["SOURCES"].data["label"][:2] = 2, 1
    with pytest.raises(InputError, match="labels"):
        Result.read(tmp_path).measure(field.data[0], bands=["again"]).to_table()
