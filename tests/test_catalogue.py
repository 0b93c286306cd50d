"""Measurements, flags, and the files that hold them."""

import json

import astromatic
import astropy.units as u
import numpy as np
import pytest
import regions
from astropy.io import fits
from astropy.table import Table
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from astro_cgo import CGODetector, Flag, Result, read
from astro_cgo.errors import InputError, OutputError
from astro_cgo.evaluate import evaluate
from astro_cgo.simulate import Survey

NAMES = ["g", "r <b>&'", "é"]
SHARED_COLUMNS = (
    "label x_centroid y_centroid ra dec bbox_xmin bbox_xmax bbox_ymin bbox_ymax area semimajor_axis semiminor_axis "
    "orientation ellipticity kron_radius parent significance flags"
)


@pytest.fixture(scope="module")
def result(field, make_wcs):
    return CGODetector().detect(field.data * u.nanomaggy, wcs=make_wcs(angle=20), bands=NAMES, zero_point=22.5)


def needs(program):
    return pytest.mark.skipif(not astromatic.find(program), reason=f"needs {program}")


@pytest.mark.parametrize(("fwhm", "colour"), [((3.5, 3.5), "kron"), ((6.0, 2.8), "matched")])
def test_fluxes_and_colours(simulate, fwhm, colour):
    field = simulate(Survey(fwhm=fwhm), (800, 800))
    result = CGODetector().detect(field.data, bands="gr")
    matches = evaluate(result.segmentation, field.segments, field.truth).matches
    bright = (matches > 0) & (field.truth["snr"] > 20) & (field.truth["flux"].min(1) > 0)
    table, true = result.to_table()[matches[bright] - 1], field.truth["flux"][bright]
    assert np.median(table["total_flux_r"] / true[:, 1]) == pytest.approx(1, abs=0.05)
    measured = table[f"{colour}_flux_g"] / table[f"{colour}_flux_r"]
    assert np.nanmedian(measured * true[:, 1] / true[:, 0]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("correlation", [0, 1.0])
def test_errors_match_the_scatter(blobs, correlation):
    from astro_cgo.simulate import simulate_noise

    rows = [(x, y, 60, 2) for x in range(30, 600, 40) for y in range(30, 600, 40)]
    image = blobs(rows, (620, 620), noise=0) + simulate_noise((620, 620), correlation=correlation)
    table = CGODetector().detect(image).to_table()
    table = table[table["significance"] > 20]
    for kind in ("aperture", "matched"):
        assert np.std(table[f"{kind}_flux"]) == pytest.approx(np.median(table[f"{kind}_flux_err"]), rel=0.25)


def test_schema(result):
    table = result.to_table()
    kinds = ["segment_flux", "kron_flux", "total_flux", "aperture_flux", "matched_flux", "total_mag", "matched_mag"]
    bands = [f"{kind}{part}_{band}" for band in ("g", "r_b", "e") for kind in kinds for part in ("", "_err")]
    assert table.colnames == SHARED_COLUMNS.split() + bands
    assert -90 < table["orientation"].min() < -45 < 45 < table["orientation"].max() <= 90
    assert table["kron_flux_g"].unit == u.nanomaggy
    assert_allclose(table["ra"], result.catalog.sky_centroid.ra.deg)
    bright = table["total_flux_g"].argmax()
    assert table["total_mag_g"][bright] == pytest.approx(22.5 - 2.5 * np.log10(table["total_flux_g"][bright]))


def test_flags(blobs):
    places = {"plain": (30, 30), "edge": (1, 70), "blend": (70, 30), "masked": (110, 30), "hot": (30, 100)}
    rows = [(*places[name], 100, 1.8) for name in ("plain", "edge", "blend", "masked")] + [(77, 30, 90, 1.8)]
    image = blobs(rows + [(x, 170, 90, 1.8) for x in (30, 80, 130)], (200, 200))
    image[100, 30], image[31, 112] = 300, np.nan
    y, x = np.indices(image.shape)
    image += 20 * np.exp(-0.5 * ((y - 100) / 1.8) ** 2 - ((x - 130) / 40) ** 4)
    result = CGODetector().detect(image)
    flags = [result.to_table()["flags"][result.segmentation.data[y, x] - 1] for x, y in (*places.values(), (130, 100))]
    assert flags[:5] == [0, Flag.EDGE, Flag.BLENDED, Flag.MASKED, Flag.ARTEFACT]
    assert flags[5] & Flag.ARTEFACT


def assert_same_table(one, other):
    assert one.colnames == other.colnames
    for name in one.colnames:
        assert_array_equal(one[name], other[name])
        assert (one[name].unit, one[name].dtype.kind) == (other[name].unit, other[name].dtype.kind)


def test_round_trip(kind, field, make_wcs, tmp_path):
    result = kind().detect(field.data * u.electron / u.s, wcs=make_wcs(), bands=NAMES)
    result.write(tmp_path / "a", check_images=True)
    back = Result.read(tmp_path / "a")
    assert_same_table(back.to_table(), result.to_table())
    assert (back.settings, back.bands, back.notes, back.fwhm) == (result.settings, NAMES, result.notes, result.fwhm)
    for name in ("sky", "noise", "detection_image"):
        assert_array_equal(getattr(back, name), getattr(result, name))
    assert_array_equal(back.segmentation.data, result.segmentation.data)
    assert_array_equal(back.catalog.x_centroid, result.catalog.x_centroid)
    assert_allclose(back.wcs.pixel_to_world_values(3, 4), result.wcs.pixel_to_world_values(3, 4), rtol=1e-12)
    if result.masks is not None:
        assert_array_equal(back.masks[3].data, result.masks[3].data)
    back.write(tmp_path / "b")
    assert_same_table(Result.read(tmp_path / "b").to_table(), result.to_table())
    header = fits.getheader(tmp_path / "a" / "segmentation.fits")
    assert (header["CGOFMT"], header["DETECTOR"], header["ALPHA"]) == (2, kind.__name__, 2e-6)


def test_a_newer_format_is_refused(result, tmp_path):
    result.write(tmp_path, preview=False)
    fits.setval(tmp_path / "segmentation.fits", "CGOFMT", value=99)
    with pytest.raises(InputError, match="newer"):
        Result.read(tmp_path)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_formats(result, tmp_path):
    result.write(tmp_path, formats=["ecsv", "votable", "parquet", "ds9", "sextractor"], preview=False)
    table = result.to_table()
    for ending in ("fits", "ecsv", "vot", "parquet"):
        back = Table.read(tmp_path / f"catalog.{ending}")
        assert back.colnames == table.colnames
        assert_allclose(np.ma.filled(back["total_mag_g"], np.nan), table["total_mag_g"])
    assert json.loads(Table.read(tmp_path / "catalog.vot").meta["description"])["format"] == 2
    ascii_head = Table.read(tmp_path / "catalog_g.cat", format="ascii.sextractor")
    assert_allclose(ascii_head["X_IMAGE"], table["x_centroid"] + 1, atol=1e-4)
    assert_allclose(ascii_head["ALPHA_J2000"], table["ra"], atol=1e-8)
    row = table["ellipticity"].argmax()
    ellipse = regions.Regions.read(tmp_path / "catalog.reg")[int(row)].to_pixel(result.wcs)
    assert ellipse.center.xy == pytest.approx((table["x_centroid"][row], table["y_centroid"][row]), abs=0.01)
    assert np.sin(ellipse.angle - table["orientation"].quantity[row]).value == pytest.approx(0, abs=0.01)


def test_forced_photometry(field, tmp_path):
    first = CGODetector().detect(field.data[:2], bands="gr")
    first.write(tmp_path, preview=False)
    table = Result.read(tmp_path).measure(field.data[1:], bands=["again", "i"]).to_table()
    assert_same_table(table[first.to_table().colnames[:14]], first.to_table()[first.to_table().colnames[:14]])
    for kind in ("segment", "kron", "aperture", "matched"):
        assert np.nanmedian(table[f"{kind}_flux_again"] / table[f"{kind}_flux_r"]) == pytest.approx(1, abs=0.01)
    with pytest.raises(InputError, match="already"):
        first.measure(field.data[0], bands=["g"])


def test_merge_children(result):
    merged, table = result.merge_children(), result.to_table()
    assert len(merged) == np.count_nonzero(table["parent"] == 0) < len(result)
    assert_array_equal(merged.segmentation.data > 0, result.segmentation.data > 0)
    assert merged.to_table()["segment_flux_g"].sum() == pytest.approx(table["segment_flux_g"].sum(), rel=1e-5)


def test_outputs_are_whole_or_absent(result, tmp_path, monkeypatch):
    result.write(tmp_path, formats="ecsv", preview=False)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OutputError, match="overwrite"):
        result.write(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("astro_cgo.io.results.catalogs.write_fits", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            result.write(tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    (tmp_path / "catalog_mine.txt").touch()
    result.write(tmp_path, overwrite=True, preview=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["catalog.fits", "catalog_mine.txt", "segmentation.fits"]


def test_pictures(result):
    ax = result.plot()
    assert ax.coords[0].get_axislabel() == "Right ascension"
    assert ax.images[0].get_array().shape[2] == 3
    pyplot.close(ax.figure)
    assert "<b>&'" not in result._repr_html_()
    assert f"{len(result)} sources" in repr(result)


@pytest.fixture
def exposure(simulate, save, make_wcs):
    field = simulate(Survey(fwhm=(3.5,), stars=900, galaxies=200, diffuse=0, giants=0), (900, 900))
    return save("image.fits", field.data[0] + 100, make_wcs(), FILTER="r", EXPTIME=1.0, GAIN=30.0), field


@needs("psfex")
def test_psfex_builds_a_psf(exposure, tmp_path):
    CGODetector().detect(read(exposure[0])).write(tmp_path, formats="ldac", preview=False)
    header, psf = astromatic.psfex(tmp_path / "catalog.ldac", tmp_path)
    assert header["ACCEPTED"] > 50
    assert header["PSF_FWHM"] == pytest.approx(3.5, rel=0.3)
    assert 2 * np.sqrt(np.count_nonzero(psf > psf.max() / 2) / np.pi) * header["PSF_SAMP"] == pytest.approx(
        3.5, rel=0.15
    )


@needs("scamp")
def test_scamp_loads_the_catalogue(exposure, tmp_path):
    result = CGODetector().detect(read(exposure[0]))
    result.write(tmp_path, formats="ldac", preview=False)
    loaded = int(astromatic.scamp(tmp_path / "catalog.ldac", tmp_path).split(" detections loaded")[0].split()[-1])
    assert 0.3 * len(result) < loaded <= len(result)


@needs("sex")
def test_agreement_with_sextractor(exposure, tmp_path):
    CGODetector().detect(read(exposure[0])).write(tmp_path, formats="ldac", preview=False)
    ours, theirs = (
        fits.getdata(tmp_path / "catalog.ldac", "LDAC_OBJECTS", memmap=False),
        astromatic.sextractor(exposure[0], tmp_path),
    )
    theirs = theirs[(theirs["FLAGS"] == 0) & (theirs["FLUX_AUTO"] > 10 * theirs["FLUXERR_AUTO"])]
    places = [np.column_stack([table["X_IMAGE"], table["Y_IMAGE"]]) for table in (ours, theirs)]
    ours = ours[KDTree(places[0]).query(places[1])[1]]
    isolated = ours["FLAGS"] == 0
    assert isolated.sum() > 100
    for name in ("X_IMAGE", "Y_IMAGE", "XWIN_IMAGE", "YWIN_IMAGE"):
        assert np.median(np.abs(ours[name] - theirs[name])[isolated]) < 0.05
    assert np.median((ours["FLUX_AUTO"] / theirs["FLUX_AUTO"])[isolated]) == pytest.approx(1, abs=0.02)
