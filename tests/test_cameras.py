"""Files of several chips give one catalogue, and a segmentation for each chip."""

import astromatic
import numpy as np
import pytest
import regions
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS, DistortionLookupTable
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from astro_cgo import CGODetector, ChipResults, Chips, Result, read
from astro_cgo.errors import InputError, InputTypeError
from astro_cgo.registration import observe
from astro_cgo.simulate import Survey

NAMES = ("S1", "S2", "N29")


@pytest.fixture(scope="module")
def pixels(simulate):
    survey = Survey(fwhm=(3.5,), stars=900, galaxies=200, diffuse=0, giants=0)
    return [simulate(survey, (300, 400), seed).data[0] + 100 for seed in range(3)]


@pytest.fixture
def camera(pixels, make_wcs, tmp_path):
    def camera(name="r"):
        hdus = [fits.PrimaryHDU(header=fits.Header({"FILTER": name, "EXPTIME": 30.0, "MAGZERO": 25.0}))]
        for index, (chip, image) in enumerate(zip(NAMES, pixels, strict=True)):
            hdus.append(fits.ImageHDU(image, make_wcs(centre=(200 + 450 * index, 150)).to_header(), chip))
        fits.HDUList(hdus).writeto(tmp_path / f"{name}.fits")
        return tmp_path / f"{name}.fits"

    return camera


def test_the_command_searches_chip_by_chip(command, camera, pixels, tmp_path):
    path, out = camera(), tmp_path / "out"
    formats = [word for form in ("ecsv", "votable", "ds9", "sextractor") for word in ("--format", form)]
    status, printed, _ = command("detect", path, "-o", out, "--check-images", *formats)
    table = Table.read(out / "catalog.fits")
    assert status == 0
    assert f"{len(table)} sources" in printed
    assert table.colnames[:2] == ["chip", "label"]
    for number, (chip, image) in enumerate(zip(NAMES, pixels, strict=True), 1):
        alone = CGODetector().detect(read(f"{path}[{chip}]"))
        rows = table[table["chip"] == chip]
        for name in ("label", "x_centroid", "ra", "total_flux_r"):
            assert_array_equal(rows[name], alone.to_table()[name])
        labels, header = fits.getdata(out / "segmentation.fits", number, header=True)
        assert header["EXTNAME"] == chip
        assert_array_equal(labels, CGODetector()(image).data)
        assert_allclose(WCS(header).pixel_to_world_values(5, 5), alone.wcs.pixel_to_world_values(5, 5), rtol=1e-12)
        assert_array_equal(fits.getdata(out / "sky.fits", chip), alone.sky)
    for name in ("catalog.ecsv", "catalog.vot"):
        assert list(Table.read(out / name)["chip"]) == list(table["chip"])
    assert len(regions.Regions.read(out / "catalog.reg")) == len(table)
    numbers = Table.read(out / "catalog.cat", format="ascii.sextractor")["EXT_NUMBER"]
    assert [NAMES[number - 1] for number in numbers] == list(table["chip"])
    with Image.open(out / "preview.png") as preview:
        assert min(preview.size) > 600
    for name in ("segmentation.fits", "catalog.fits", "noise.fits"):
        with fits.open(out / name) as hdus:
            hdus.verify("exception")


def test_round_trip(kind, camera, tmp_path):
    results = kind().detect(read(camera()))
    results.write(tmp_path / "a", check_images=True, preview=False)
    back = Result.read(tmp_path / "a")
    assert isinstance(back, ChipResults)
    assert (list(back.chips), back.notes, back.settings) == (list(NAMES), results.notes, results.settings)
    assert back.to_table().as_array().tobytes() == results.to_table().as_array().tobytes()
    assert_array_equal(back["S2"].segmentation.data, results["S2"].segmentation.data)
    assert_array_equal(back["N29"].noise, results["N29"].noise)
    back.write(tmp_path / "b")
    assert len(Result.read(tmp_path / "b")) == len(results)


def test_measure_another_band(command, camera, save, pixels, tmp_path):
    assert command("detect", camera("r"), "-o", tmp_path / "a", "--no-preview")[0] == 0
    assert command("measure", tmp_path / "a", camera("z"), "-o", tmp_path / "b", "--no-preview")[0] == 0
    table = Result.read(tmp_path / "b").to_table()
    assert_allclose(table["segment_flux_z"], table["segment_flux_r"], rtol=1e-5)
    error = command("measure", tmp_path / "a", save("one.fits", pixels[0]), "-o", tmp_path / "c")[2]
    assert "chips S1, S2, N29" in error
    assert not (tmp_path / "c").exists()


def test_chips_that_are_empty_or_lack_a_wcs(pixels, make_wcs, tmp_path):
    images = {
        "dead": observe(np.zeros((40, 50))),
        "placed": observe(pixels[0], wcs=make_wcs()),
        "lost": observe(pixels[1]),
    }
    results = CGODetector().detect(Chips(tuple(images), images.get))
    results.write(tmp_path, formats=["ldac", "ecsv"])
    back = Result.read(tmp_path)
    table = back.to_table()
    assert (len(back["dead"]), back["lost"].wcs) == (0, None)
    assert_array_equal(np.isnan(table["ra"]), table["chip"] == "lost")
    with pytest.raises(InputError, match="has no WCS"):
        results.write(tmp_path / "regions", formats="ds9")


def test_each_chip_keeps_its_own_table_of_distortion(pixels, make_wcs, tmp_path):
    def chip(name):
        wcs = make_wcs()
        table = DistortionLookupTable(np.full((4, 4), int(name), np.float32), (1, 1), (1, 1), (200, 200))
        wcs.cpdis1 = wcs.cpdis2 = table
        return observe(pixels[0], wcs=wcs)

    results = CGODetector().detect(Chips(("1", "2"), chip))
    results.write(tmp_path, preview=False)
    back = Result.read(tmp_path)
    for name in ("1", "2"):
        places = [one[name].wcs.pixel_to_world_values(50, 50) for one in (results, back)]
        assert_allclose(*places, rtol=1e-11)


def test_a_segmentation_is_of_one_image(camera):
    with pytest.raises(InputTypeError, match="detect"):
        CGODetector()(read(camera()))


@pytest.mark.skipif(not astromatic.find("scamp"), reason="needs SCAMP")
def test_scamp_loads_every_chip(command, camera, tmp_path):
    assert command("detect", camera(), "-o", tmp_path / "out", "--format", "ldac", "--no-preview")[0] == 0
    printed = astromatic.scamp(tmp_path / "out" / "catalog.ldac", tmp_path)
    assert "3 extensions" in printed
    loaded = int(printed.split(" detections loaded")[0].split()[-1])
    assert 0.4 * len(Result.read(tmp_path / "out")) < loaded
