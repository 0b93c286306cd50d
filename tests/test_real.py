"""The right result for each real image, with no option, from every detector."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from astro_cgo import Flag, read


@pytest.fixture(scope="module")
def load(shared):
    return cache(lambda pattern: read(sorted((shared / "real").glob(pattern))))


@pytest.fixture
def run(kind, load):
    def run(pattern):
        result = kind().detect(load(pattern))
        return result, result.segmentation.data, result.to_table()

    return run


def share(labels, x, y, region):
    """Return how much of a region has the label found at (x, y)."""
    assert labels[y, x] > 0
    return np.mean(labels[region] == labels[y, x])


def disc(labels, x, y, radius):
    rows, columns = np.indices(labels.shape)
    return np.hypot(columns - x, rows - y) < radius


def test_kids_viking(run):
    result, _, table = run("kids_viking/*")
    assert 5000 < len(table) < 9000
    for band in result.bands:
        assert np.count_nonzero(table[f"segment_flux_{band}"] > 5 * table[f"segment_flux_err_{band}"]) > 300
    faint = table[table["significance"] < 8]
    for name in ("x_centroid", "y_centroid"):
        counts = np.histogram(faint[name], np.arange(0, 2601, 20))[0]
        assert counts.max() < counts.mean() + 5 * counts.mean() ** 0.5


def test_dwarf(run):
    _, labels, _ = run("hsc_lsb_dwarf/*")
    assert share(labels, 180, 176, disc(labels, 180, 176, 28)) > 0.75


def test_spiral(run):
    result, labels, _ = run("hsc_spiral/*")
    light = ndimage.gaussian_filter(np.nan_to_num(result.detection_image), 2)
    pieces = ndimage.label(light > 5)[0]
    assert share(labels, 150, 150, (pieces == pieces[150, 150]) & disc(labels, 150, 150, 130)) > 0.88
    assert np.abs(result.sky[:, 150, 150] / result.noise[:, 150, 150]).max() < 2


def test_group(run):
    result, _, table = run("hsc_group/*")
    assert all("variance" in note for note in result.notes[:3])
    assert len(table) > 120
    assert not (table["flags"] & Flag.MASKED).any()


def test_hcg88(run):
    result, labels, _ = run("sdss_hcg88/*")
    assert result.bands == ["g", "r", "i"]
    for x, y in ((275, 190), (163, 131), (77, 96)):
        assert share(labels, x, y, disc(labels, x, y, 14)) > 0.8


def test_offset_bands(run):
    result, labels, table = run("sdss_offset_bands/*")
    near = np.hypot(table["x_centroid"] - 28, table["y_centroid"] - 128) < 14
    assert np.count_nonzero(near & (table["significance"] > 10)) == 1
    assert share(labels, 120, 120, disc(labels, 120, 120, 15)) > 0.98
    star = table[labels[128, 28] - 1]
    assert all(star[f"aperture_flux_{band}"] > 0.6 * star[f"total_flux_{band}"] > 0 for band in result.bands)


def test_galactic_centre(run):
    result, labels, table = run("twomass_galactic_centre/*")
    image = result.detection_image
    peaks = (image == ndimage.maximum_filter(image, 5)) & (image > 30)
    assert len(np.setdiff1d(labels[peaks], 0)) > 0.95 * peaks.sum() > 1000
    assert np.median(table["area"]) < 30


def test_three_grids(run):
    result, labels, _ = run("galex_vst_vista/*")
    assert (len(result.bands), labels.shape) == (3, (602, 602))
    arms = labels[[240, 243, 390], [353, 410, 340]]
    merged = result.merge_children().segmentation.data
    assert arms.all()
    assert (merged[[240, 243, 390], [353, 410, 340]] == merged[300, 301]).all()


def test_decam(run, load):
    result, _, table = run("decam_single_epoch/*")
    assert sorted(result.bands) == ["g", "r", "z"]
    assert all("oow" in note and "ood" in note for note in result.notes[:3])
    assert 10 < len(table) < 40
    assert (table["flags"] & Flag.MASKED).any()


def test_hsc_and_hst(run):
    result, labels, _ = run("hsc_hst_pair/*")
    assert (len(result.bands), labels.shape) == (6, (250, 250))
    assert 0 < labels[116, 80] != labels[138, 210] > 0


def test_m51(run):
    _, labels, table = run("formats/M51.fits")
    region, galaxy = disc(labels, 257, 258, 180), labels[258, 257]
    assert share(labels, 257, 258, region) > 0.8
    split = table[np.hypot(table["x_centroid"] - 257, table["y_centroid"] - 258) < 180]
    assert (split["parent"][split["label"] != galaxy] == galaxy).mean() > 0.8


def test_padding(run, load):
    _, labels, table = run("formats/legacysurvey-1238*")
    padding = load("formats/legacysurvey-1238*").bands[0].data == 0
    assert not labels[padding].any()
    assert len(table) < 20
    assert (
        KDTree(np.argwhere(padding & ndimage.binary_dilation(~padding)))
        .query(np.column_stack([table["y_centroid"], table["x_centroid"]]))[0]
        .min()
        > 2
    )


def test_saturated_star(run):
    _, labels, table = run("formats/legacysurvey-1102*")
    assert share(labels, 44, 65, disc(labels, 44, 51, 22) & (labels > 0)) > 0.97
    assert table["flags"][labels[65, 44] - 1] & Flag.MASKED


def test_parkes(run):
    result, _, table = run("formats/1904-66_SIN.fits")
    depth = ndimage.distance_transform_edt(np.isfinite(result.detection_image))
    along = depth[np.rint(table["y_centroid"]).astype(int), np.rint(table["x_centroid"]).astype(int)] < 4
    assert len(table) > 30
    assert along.mean() <= np.mean(depth[depth > 0] < 4)  # no more than the rim's share of the area


def test_radio_map(run):
    _, labels, table = run("formats/GRB*")
    assert labels.shape == (512, 512)
    assert len(table) <= 5


def test_muse(run):
    result, _, table = run("formats/IMAGE-HDFS*")
    assert "disagrees" in result.notes[-1]
    assert 0.01 < result.noise[165, 130] < 0.025
    assert result.noise[325, 160] > 2 * result.noise[165, 130]
    assert 120 < len(table) < 300


def test_euclid(run):
    result, labels, _ = run("formats/102018665*")
    assert len(result.bands) == 8
    assert labels[50, 50] > 0


@pytest.mark.parametrize("name", ["cd", "dwarf"])
def test_abell_2744(run, name):
    result, labels, _ = run(f"formats/abell_2744_{name}*")
    assert result.bands == ["F105W"]
    assert ("error" in result.notes[0]) == (name == "dwarf")
    assert labels[len(labels) // 2, len(labels) // 2] > 0


def test_hot_pixels(run):
    _, _, table = run("formats/sip-wcs.fits")
    assert (table["flags"] & Flag.ARTEFACT).all()
