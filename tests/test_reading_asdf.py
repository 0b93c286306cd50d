"""Roman's ASDF files, and the gwcs in JWST's FITS files."""

import io
import subprocess
import sys

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import ICRS, SkyCoord
from astropy.io import fits
from astropy.modeling import models
from numpy.testing import assert_allclose

from astro_cgo import CGODetector, Result, read
from astro_cgo.errors import InputError, MissingExtraError

asdf = pytest.importorskip("asdf")
gwcs = pytest.importorskip("gwcs")

PLACES = [(30, 30), (96, 40), (60, 100)]
SCALE = 0.11 * u.arcsec
AREA = (SCALE**2).to_value(u.sr)
SUM = 2 * np.pi * 1.5**2 * 500  # of each star's pixels


@pytest.fixture(scope="module")
def image(blobs):
    return blobs([(x, y, 500, 1.5) for x, y in PLACES]).astype("f4")


@pytest.fixture
def wcs():
    step = SCALE.to_value(u.deg)
    transform = (models.Shift(-64) & models.Shift(-64)) | (models.Scale(-step) & models.Scale(step))
    transform = transform | models.Pix2Sky_TAN() | models.RotateNative2Celestial(270, 66, 180)
    sky = gwcs.CelestialFrame(reference_frame=ICRS(), name="world")
    wcs = gwcs.WCS([(gwcs.Frame2D(name="detector"), transform), (sky, None)])
    wcs.bounding_box = ((-0.5, 127.5), (-0.5, 127.5))
    return wcs


@pytest.fixture
def roman(image, wcs, tmp_path):
    """Write an exposure in DN/s, one in MJy/sr, or a mosaic, each of the same sky."""
    datamodels = pytest.importorskip("roman_datamodels.datamodels")

    def roman(kind):
        if kind == "mosaic":
            model = datamodels.MosaicModel.create_fake_data(shape=image.shape)
            model.weight = np.ones_like(image)
            model.weight[0, 1] = 0
        else:
            model = datamodels.ImageModel.create_fake_data({"meta": {"cal_step": {}}}, shape=image.shape)
            model.dq = np.zeros(image.shape, "u4")
            model.dq[0, 1:4] = 1, 2, 4
            model.meta.photometry.conversion_megajanskys = 0.5
            model.meta.photometry.pixel_area = AREA
            steps = ("dq_init", "saturation", "refpix", "linearity", "dark", "ramp_fit", "assign_wcs", "flat_field")
            steps += ("photom", "source_catalog", "tweakreg", "skymatch", "outlier_detection", "wfi18_transient")
            model.meta.cal_step = dict.fromkeys((*steps, "dark_decay"), "COMPLETE")
            model.meta.cal_step["flux"] = "INCOMPLETE" if kind == "counts" else "COMPLETE"
        factor = 2 if kind == "counts" else 1
        model.data = factor * image
        model.err = np.full(image.shape, factor, model.err.dtype)
        model.meta.instrument.optical_element = "F158"
        model.meta.wcs = wcs
        return model.save(tmp_path / f"{kind}.asdf")

    return roman


def check_positions(table, wcs):
    assert len(table) == len(PLACES)
    truth = wcs.pixel_to_world(*np.transpose(PLACES))
    assert SkyCoord(table["ra"], table["dec"]).match_to_catalog_sky(truth)[1].max() < 0.01 * u.arcsec


@pytest.mark.parametrize("kind", ["counts", "calibrated", "mosaic"])
def test_roman(roman, wcs, kind, tmp_path):
    observation = read(roman(kind))
    (band,) = observation.bands
    assert (band.name, band.wavelength, band.magnitude_system) == ("F158", 1.58, "AB")
    assert np.flatnonzero(band.mask).tolist() == [1]
    result = CGODetector(alpha=1e-8).detect(observation)
    table = result.to_table()
    check_positions(table, wcs)
    assert_allclose(table["total_mag_F158"], (SUM * AREA * u.MJy).to_value(u.ABmag), atol=0.05)
    result.write(tmp_path / "out")
    assert_allclose(Result.read(tmp_path / "out").wcs.pixel_to_world_values(10, 20), wcs(10, 20), atol=1e-6, rtol=0)


def test_roman_files_need_none_of_romans_packages(roman):
    code = (
        "import sys, asdf, astro_cgo\n"
        "asdf.get_config().remove_extension(package='roman_datamodels')\n"
        "observation = astro_cgo.read(sys.argv[1])\n"
        "print(observation.shape, observation.bands[0].unit, round(observation.wcs(64, 64)[1]))"
    )
    output = subprocess.run([sys.executable, "-c", code, roman("counts")], capture_output=True, text=True)
    assert (output.stdout, output.stderr) == ("(128, 128) DN / s 66\n", "")


def test_a_missing_extra_is_named(roman, monkeypatch):
    path = roman("mosaic")
    monkeypatch.setitem(sys.modules, "asdf", None)
    with pytest.raises(MissingExtraError, match='"asdf"'):
        read(path)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.8])
def test_a_truncated_file(roman, share):
    path = roman("mosaic")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size * 0.3)])
    with pytest.raises(InputError, match="truncated"):
        read(path)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ("other: 1", "no Roman image"),
        ("roman: {data: !core/ndarray-1.0.0 {source: b.asdf, datatype: float32, shape: [9, 9]}}", "outside itself"),
        ("roman: {data: {$ref: 'b.asdf#/data'}}", "outside itself"),
        ("roman: {meta: {}, data: !!python/object/apply:os.mkdir ['FOLDER']}", "cannot read"),
    ],
)
def test_a_file_neither_runs_code_nor_names_another(tmp_path, tree, message):
    start = "#ASDF 1.0.0\n#ASDF_STANDARD 1.5.0\n%YAML 1.1\n%TAG ! tag:stsci.edu:asdf/\n--- !core/asdf-1.1.0\n"
    (tmp_path / "a.asdf").write_text(f"{start}{tree.replace('FOLDER', str(tmp_path / 'made'))}\n...\n")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.asdf")
    assert not (tmp_path / "made").exists()


@pytest.fixture
def webb(wcs, make_wcs, tmp_path):
    """Write an exposure whose header has a rough WCS, and whose ASDF names the HDU as the source of its pixels."""

    def webb(data):
        stream = io.BytesIO()
        asdf.AsdfFile({"meta": {"wcs": wcs}}).write_to(stream)
        pixels = (
            b"data: !core/ndarray-1.1.0 {source: 'fits:SCI,1', datatype: float32, byteorder: big, shape: [128, 128]}"
        )
        content = stream.getvalue().replace(b"\nmeta:", b"\n" + pixels + b"\nmeta:")
        column = fits.Column("ASDF_METADATA", f"{len(content)}B", array=np.frombuffer(content, "u1")[None])
        hdus = [
            fits.PrimaryHDU(header=fits.Header({"TELESCOP": "JWST"})),
            fits.ImageHDU(data, make_wcs(0.11, (60, 60), sky=(270, 66)).to_header(), "SCI"),
            fits.BinTableHDU.from_columns([column], name="ASDF"),
        ]
        fits.HDUList(hdus).writeto(tmp_path / "jw_cal.fits")
        return tmp_path / "jw_cal.fits"

    return webb


def test_jwsts_gwcs_is_used(webb, image, wcs):
    check_positions(CGODetector(alpha=1e-8).detect(read(webb(image))).to_table(), wcs)


@pytest.mark.parametrize("cause", ["cutout", "extra"])
def test_a_gwcs_that_is_not_used_gets_a_note(webb, image, monkeypatch, cause):
    path = webb(image[:100] if cause == "cutout" else image)
    if cause == "extra":
        monkeypatch.setitem(sys.modules, "gwcs", None)
    observation = read(path)
    assert "gwcs is not used" in observation.notes[-1]
    assert observation.wcs.has_celestial
