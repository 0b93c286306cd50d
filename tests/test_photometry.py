"""The table's own measurements against photutils' catalogues of the same result."""

import numpy as np
import photutils
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from photutils.aperture import EllipticalAperture
from scipy import ndimage

from astro_cgo import CGODetector, Flag
from astro_cgo._kernels.apertures import ellipse_sums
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
