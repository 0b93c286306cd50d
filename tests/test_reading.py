"""Files as archives and users save them."""

import bz2
import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, VarianceUncertainty
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from astro_cgo import CGODetector, Flag, read
from astro_cgo.errors import InputError, TooLargeError


@pytest.fixture(scope="module")
def image(field):
    return field.data[0, :120, :150].copy()


@pytest.mark.parametrize("form", ["gz", "bz2", "fz", "degenerate", "étoile d'été [1]"])
def test_forms_of_one_image(save, image, form, tmp_path):
    path = save("a.fits", image[None, None] if form == "degenerate" else image)
    if form == "fz":
        path = tmp_path / "a.fits.fz"
        fits.CompImageHDU(image, compression_type="GZIP_2", quantize_level=0).writeto(path)
    elif form != "degenerate":
        content, path = path.read_bytes(), tmp_path / f"a.fits.{form}"
        path.write_bytes({"gz": gzip.compress, "bz2": bz2.compress}.get(form, bytes)(content))
    (band,) = read(path).bands
    assert_array_equal(band.data, image)


@pytest.mark.parametrize("scale", [{"BSCALE": 0.5, "BZERO": 100}, {}, {"BZERO": 32768}])
def test_scaled_integers_and_blank(tmp_path, scale):
    hdu = fits.PrimaryHDU(np.array([[4, -99], [6, 8]], np.int16))
    hdu.header.update(scale, BLANK=-99)
    hdu.writeto(tmp_path / "a.fits")
    (band,) = read(tmp_path / "a.fits").bands
    assert band.data[1, 0] == 6 * scale.get("BSCALE", 1) + scale.get("BZERO", 0)
    assert np.isnan(band.data[0, 1]) or band.mask[0, 1]


def test_cubes_and_hdus_as_bands(save, field):
    assert read(save("cube.fits", field.data, BAND0="g", BAND1="r", BAND2="z")).names == ["g", "r", "z"]
    assert read(save("hdus.fits", list(zip("GRI", field.data, strict=True)))).names == ["G", "R", "I"]
    paths = [save(f"tile_{name}_sci.fits", band, FILTER="g") for name, band in zip("gri", field.data, strict=True)]
    assert read(paths).names == read(*paths, paths[0]).names == ["g", "r", "i"]


def test_jwst(save, image, make_wcs):
    dq, ones = np.zeros(image.shape, np.uint32), np.ones_like(image)
    dq[0, :3] = 1, 2, 4
    weight = ones.copy()
    weight[1, 0] = 0
    planes = [("SCI", image), ("ERR", 1.1 * ones), ("DQ", dq), ("WHT", weight), ("CON", dq), ("VAR_POISSON", ones)]
    (band,) = read(save("jw_cal.fits", planes, make_wcs(0.03), TELESCOP="JWST", BUNIT="MJy/sr", FILTER="F200W")).bands
    assert band.name == "F200W"
    assert (band.error == np.float32(1.1)).all()
    assert np.argwhere(band.mask).tolist() == [[0, 0], [1, 0]]
    assert np.argwhere(band.saturated).tolist() == [[0, 1]]
    assert band.zero_point == pytest.approx(28.086, abs=0.002)


def test_hst_chips(save, image):
    dq = np.zeros(image.shape, np.int16)
    dq[0, :2] = 64, 4096
    planes = [
        ((name, chip), plane * chip)
        for chip in (2, 1)
        for name, plane in (("SCI", image), ("ERR", 0 * image + 1), ("DQ", dq))
    ]
    path = save("x_flt.fits", planes, TELESCOP="HST", FILTER1="CLEAR1L", FILTER2="F814W")
    assert {name: chip.bands[0].error.max() for name, chip in read(path)} == {"2": 2, "1": 1}
    (band,) = read(f"{path}[SCI,1]").bands
    assert (band.name, band.error.max(), np.argwhere(band.mask).tolist()) == ("F814W", 1, [[0, 1]])
    assert read(f"{path}[sci, 2]").bands[0].error.max() == 2


def test_ccddata(tmp_path, image):
    CCDData(image, VarianceUncertainty(0 * image + 4), image < -2, unit="adu").write(tmp_path / "a.fits")
    (band,) = read(tmp_path / "a.fits").bands
    assert (band.error == 2).all()
    assert_array_equal(band.mask, image < -2)


@pytest.mark.parametrize("pattern", ["{}.weight.fits", "{}_wht.fits", "weight_{}.fits", "{}-WT.FITS"])
def test_a_glob_with_weights_and_psfs(save, field, pattern, tmp_path):
    for index, name in enumerate("gr"):
        save(f"{name}.fits", field.data[index])
        save(pattern.format(name), np.full(field.data.shape[1:], 100.0 ** (index + 1)))
        save(f"{name}_psf.fits", np.ones((5, 5)))
    observation = read(sorted(tmp_path.iterdir()))
    assert observation.names == ["g", "r"]
    assert [band.error[0, 0] for band in observation.bands] == pytest.approx([0.1, 0.01])
    assert np.median(CGODetector().detect(observation).noise, axis=(1, 2)) == pytest.approx([1, 1.1], rel=0.05)


def test_planes_named_by_options(save, image):
    science, other = save("a_psf_matched.fits", image), save("b.fits", 0 * image + 4)
    assert read(science, other, variance=other).bands[0].error[0, 0] == 2
    assert read(science, error=other).bands[0].error[0, 0] == 4
    flags = save("c.fits", np.where(image > 2, 9, 8).astype(np.int16))
    with pytest.raises(InputError, match="--bad-bits"):
        read(science, mask=flags)
    assert_array_equal(read(science, mask=flags, bad_bits=1).bands[0].mask, image > 2)


def test_ambiguous_files(save, image):
    bands, weight = [save(f"{name}.fits", image) for name in "gr"], save("x_weight.fits", 0 * image + 1)
    with pytest.raises(InputError, match="--weight"):
        read(bands, weight)
    with pytest.raises(InputError, match=r"x_weight.fits\[0\]"):
        read(weight)


def test_saturation_is_flagged(save, blobs, kind):
    image = blobs([(40, 40, 9000, 2), (90, 90, 200, 2)]).clip(max=1000)
    for data in (image, read(save("a.fits", image + blobs([]), SATURATE=990))):
        assert sorted(kind().detect(data).to_table()["flags"]) == [0, Flag.SATURATED]


@pytest.mark.parametrize(
    "form", ["truncated", "truncated gz", "cut header", "text", "empty", "table", "nan", "missing", "hdu"]
)
def test_bad_files(save, image, tmp_path, form):
    path = save("a.fits", [("SCI", image * (np.nan if form == "nan" else 1)), ("ERR", 0 * image + 1)])
    content = path.read_bytes()
    damaged = {"truncated": content[:-5000], "truncated gz": gzip.compress(content)[:-60], "text": b"x,y\n" * 900}
    damaged |= {"empty": b"", "cut header": content[: content.rindex(b"XTENSION") + 800]}
    path.write_bytes(damaged.get(form, content))
    if form == "table":
        Table({"x": [1]}).write(path, overwrite=True)
    message = {"table": "a table", "nan": "NaN", "missing": "No such file", "hdu": "no HDU"}.get(form, "truncated")
    with pytest.raises(InputError, match=message):
        read(f"{path}{ {'missing': 'x', 'hdu': '[7]'}.get(form, '') }")


def test_an_image_too_large_for_memory_is_refused_unread(tmp_path, monkeypatch):
    header = fits.Header({"SIMPLE": True, "BITPIX": 8, "NAXIS": 2, "NAXIS1": 28800, "NAXIS2": 28800})
    with open(tmp_path / "a.fits", "wb") as file:
        file.write(header.tostring().encode())
        file.truncate(2880 + 28800**2)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 8e9}))
    with pytest.raises(TooLargeError, match="too large for memory"):
        read(tmp_path / "a.fits")


def test_zero_points(save, image):
    cases = [({"BUNIT": "nanomaggy"}, 22.5), ({"BUNIT": "uJy"}, 23.9), ({"FLUXMAG0": 1e10}, 25), ({"MAGZERO": 30}, 30)]
    cases.append(({"PHOTFLAM": 3.0386574e-20, "PHOTPLAM": 10551.047, "BUNIT": "ELECTRONS/S"}, 26.269))
    for index, (cards, expected) in enumerate(cases):
        assert_allclose(read(save(f"{index}.fits", image, **cards)).bands[0].zero_point, expected, atol=1e-3)


@pytest.mark.parametrize("form", ["RICE_1", "GZIP_2", "HCOMPRESS_1", "zeroed HDUs", "negative size", "unparsable name"])
@pytest.mark.parametrize("by_section", [False, True])
def test_damage_inside_a_file(save, image, form, by_section):
    path = save("a.fits", [("SCI", image), ("ERR", 0 * image + 1), ("DQ", 0 * image)])
    if form.isupper():
        fits.CompImageHDU(image, compression_type=form).writeto(path, overwrite=True)
    content = path.read_bytes()
    half = len(content) // 2
    damaged = {
        "negative size": content.replace(b"NAXIS2  =                  120", b"NAXIS2  =                   -7"),
        "unparsable name": content.replace(b"'ERR     '", b"1.2.3 x   "),
    }
    path.write_bytes(damaged.get(form, content[:half] + bytes(len(content) - half)))

    def read_section(path):
        pytest.importorskip("dask")
        from astro_cgo.io.request import Request
        from astro_cgo.survey.boxes import Box
        from astro_cgo.survey.sources import FileSource

        FileSource(Request([path])).section(Box(20, 120, 0, 90)).compute(scheduler="sync")

    with pytest.raises(InputError, match=r"^cannot read .*a.fits: it is truncated, damaged or not FITS \([^\n]*\)$"):
        (read_section if by_section else read)(path)


def test_a_value_for_each_band_is_never_given_to_the_wrong_one(save, field):
    paths = [save(f"{name}.fits", band) for name, band in zip("igr", field.data, strict=True)]
    reordered = read(paths)
    assert reordered.names == ["g", "r", "i"]
    for options in ({"zero_point": [25, 26, 27]}, {"bands": ["i", "g", "r"]}, {"error": np.ones(field.data.shape)}):
        with pytest.raises(InputError, match="order of wavelength"):
            CGODetector().detect(reordered, **options)
    with pytest.raises(InputError, match="order of wavelength"):
        CGODetector(fwhm=[3, 4, 5])(reordered)
    assert CGODetector(fwhm=4).detect(reordered, zero_point=25, error=np.ones(reordered.shape)).fwhm["i"] == 4
    assert CGODetector(fwhm=[3, 4, 5]).detect(read(paths, bands="igr")).fwhm == {"i": 3, "g": 4, "r": 5}
