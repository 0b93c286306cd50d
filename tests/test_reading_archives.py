"""Files laid out as each archive delivers them, and what their headers say of photometry and of the sky."""

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal

from astro_cgo import CGODetector, Result, read
from astro_cgo.errors import InputError
from astro_cgo.image.wavelengths import wavelength_of
from astro_cgo.io.cards import parse_unit
from astro_cgo.io.reader import read_one
from astro_cgo.io.request import Request

SHAPE = (128, 128)
ONES = np.ones(SHAPE, "f4")
SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 2e-4, "B_0_2": 2e-4}


@pytest.fixture(scope="module")
def image(blobs):
    return blobs([(x, y, 80, 1.7) for x in (30, 64, 98) for y in (30, 64, 98)]).astype("f4")


def flags(*values, dtype="i4"):
    """Return a quality plane whose first row starts with some values."""
    plane = np.zeros(SHAPE, dtype)
    plane[0, : len(values)] = values
    return plane


def flagged(band):
    """Return which pixels of the first row are masked, and which are saturated."""
    return tuple([] if plane is None else np.flatnonzero(plane).tolist() for plane in (band.mask, band.saturated))


def test_euclid(save, image):
    files = []
    for band, tag in (("NIR-J", "A"), ("VIS", "B")):
        cards = {"FILTER": band.replace("-", "_")}
        files += [
            save(f"EUC_MER_BGSUB-MOSAIC-{band}_TILE7-{tag}1.fits", image, MAGZERO=29.8, **cards),
            save(f"EUC_MER_MOSAIC-{band}-RMS_TILE7-{tag}2.fits", ONES * len(band), **cards),
            save(f"EUC_MER_MOSAIC-{band}-FLAG_TILE7-{tag}3.fits", flags(3, 8, 1 << 18, 1 << 24), **cards),
            save(f"EUC_MER_BGMOD-{band}_TILE7-{tag}4.fits", ONES, **cards),
        ]
    visible, infrared = read(files).bands
    assert (visible.name, visible.error[0, 0], flagged(visible)) == ("VIS", 3, ([0], [1]))
    assert (infrared.name, infrared.error[0, 0], flagged(infrared)) == ("NIR_J", 5, ([0], []))
    assert (visible.zero_point, visible.magnitude_system) == (29.8, "AB")


def test_rubin(save, image, blobs):
    bits = {}
    for index, name in enumerate(["SATURATED", "DETECTED", "NO_DATA", "INTERPOLATED"]):
        bits |= {f"MSKN{index:04}": name, f"MSKM{index:04}": 1 << index}
    planes = [("IMAGE", image), ("MASK", flags(1, 2, 4, 8)), ("VARIANCE", 4 * ONES)]
    planes += [("MASK_FRACTIONS/REJECTED", 0.1 * ONES), ("NOISE_REALIZATIONS/0", blobs([], seed=1))]
    (band,) = read(save("coadd.fits", planes, BUNIT="nJy", **bits)).bands
    assert (band.error == 2).all()
    assert flagged(band) == ([2], [0])
    assert band.zero_point == pytest.approx(31.4)


def test_spherex(save, image):
    bits = {"TRANSIENT": 0, "OVERFLOW": 1, "NONFUNC": 6, "FULLSAMPLE": 12, "SOURCE": 21}
    planes = [("IMAGE", image), ("FLAGS", flags(*(1 << bit for bit in bits.values()))), ("ZODI", ONES)]
    (band,) = read(save("l2.fits", planes, **{f"HIERARCH MP_{name}": bit for name, bit in bits.items()})).bands
    assert flagged(band) == ([0, 2], [1])
    assert band.error is None


def test_ztf(save, image):
    stem = "ztf_20190102030405_000600_zg_c01_o_q1"
    files = save(f"{stem}_sciimg.fits", image + 200, MAGZP=26), save(f"{stem}_mskimg.fits", flags(1, 2, 256, 512, 2048))
    (band,) = read(files).bands
    assert (band.name, flagged(band), band.magnitude_system) == ("g", ([0, 3], [2]), "AB")


def test_panstarrs(save, image):
    def stored(values, softening, offset):
        return np.arcsinh((values - offset) / (2 * softening)) * 2.5 * np.log10(np.e)

    stem = "rings.v3.skycell.0900.001.stk.i.unconv"
    quality = np.where(flags(2, 0x20, 0x1000), flags(2, 0x20, 0x1000), np.nan)
    files = [
        save(f"{stem}.fits", stored(image, 5, 0.5), BSOFTEN=5.0, BOFFSET=0.5, EXPTIME=100.0),
        save(f"{stem}.wt.fits", stored(4 * ONES, 2, 3), BSOFTEN=2.0, BOFFSET=3.0),
        save(f"{stem}.mask.fits", quality),
        save(f"{stem}.num.fits", 12 * ONES),
    ]
    (band,) = read(files).bands
    assert_allclose(band.data, image, atol=1e-3)
    assert_allclose(band.error, 2, rtol=1e-5)
    assert (band.name, band.relative, band.zero_point, flagged(band)) == ("i", False, 30, ([0], [1]))


def test_legacy_surveys(save, image):
    files = [save("legacysurvey-1p2-maskbits.fits", [("MASKBITS", flags(4, 8, 32, 64, 2)), ("WISEM1", flags(1))])]
    for band in "rg":
        files += [
            save(f"legacysurvey-1p2-image-{band}.fits", image),
            save(f"legacysurvey-1p2-invvar-{band}.fits", ONES),
        ]
    assert {band.name: flagged(band) for band in read(files).bands} == {"g": ([2], [0]), "r": ([3], [1])}
    assert flagged(read(files, bands=["red", "green"]).bands[0]) == ([3], [1])


def test_kids(save, image):
    stem = "KiDS_DR4.0_10.0_-30.2_u"
    planes = {"sci": image * 1e-12, "wei": 4 * ONES, "msk": flags(1, 2, 8, 64)}
    (band,) = read([save(f"{stem}_{kind}.fits", plane, FILTER="u_SDSS") for kind, plane in planes.items()]).bands
    assert (band.name, band.zero_point, band.magnitude_system) == ("u", 0, "AB")
    assert (band.error[0, 0], band.relative, flagged(band)) == (0.5, True, ([0, 3], [1]))


def test_spitzer(save, image):
    cards = {"BUNIT": "MJy/sr", "GAIN": 3.7, "EXPTIME": 10.0, "FLUXCONV": 0.148}
    files = []
    for channel in (2, 1):
        files += [
            save(f"SPITZER_I{channel}_55_0000_2_E80{channel}_maic.fits", image, **cards),
            save(f"SPITZER_I{channel}_55_0000_2_A81{channel}_munc.fits", channel * ONES),
            save(f"SPITZER_I{channel}_55_0000_2_A82{channel}_mcov.fits", 1 - flags(0, 1)),
        ]
    for channel, band in enumerate(read(files).bands, 1):
        assert (band.name, band.error[5, 5], flagged(band)[0]) == (f"IRAC{channel}", channel, [1])
        assert band.gain == pytest.approx(250)


@pytest.mark.parametrize(
    ("detector", "expected"), [("IR", ([0, 3], [2])), ("UVIS", ([3], [2, 4])), ("WFC", ([0, 3], [2, 4]))]
)
def test_hst_bits(save, image, detector, expected):
    planes = [("SCI", image), ("DQ", flags(32, 64, 256, 1024, 2048, dtype="i2"))]
    assert flagged(read(save("a_flt.fits", planes, TELESCOP="HST", DETECTOR=detector)).bands[0]) == expected


def test_an_archives_bits_are_not_put_on_a_users_own_mask(save, image):
    files = [save(name, plane, TELESCOP="JWST") for name, plane in (("a.fits", image), ("a_mask.fits", flags(2, 4)))]
    assert flagged(read(files).bands[0]) == ([0, 1], [])


def test_only_undrizzled_frames_have_a_nominal_pixel_area(save, image, make_wcs):
    distorted = make_wcs(0.05, kinds=("RA---TAN-SIP", "DEC--TAN-SIP")).to_header(relax=True)
    (frame,) = read(
        save(
            "a_flc.fits",
            image,
            TELESCOP="HST",
            IDCSCALE=0.04,
            **dict(distorted) | SIP | {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP"},
        )
    ).bands
    assert frame.nominal_pixel_area == pytest.approx((0.04 * u.arcsec).to_value(u.rad) ** 2, rel=1e-9, abs=0)
    (drizzled,) = read(save("a_drc.fits", image, make_wcs(0.05), TELESCOP="HST", IDCSCALE=0.04, **SIP)).bands
    assert drizzled.nominal_pixel_area is None


@pytest.mark.parametrize(
    ("cards", "distorted"), [({"NDRIZIM": 8}, False), ({"RESAMPT1": "LANCZOS3"}, False), ({}, True)]
)
def test_sip_cards_under_a_plain_projection(save, image, make_wcs, cards, distorted, capsys):
    observation = read(save("a.fits", image, make_wcs(), **SIP, **cards))
    offset = observation.wcs.pixel_to_world(0, 0).separation(make_wcs().pixel_to_world(0, 0))
    assert (offset > 0.1 * u.arcsec) == distorted
    assert "SIP cards" in observation.notes[-1]
    assert not capsys.readouterr().out


@pytest.mark.parametrize("cards", [{"CTYPE1": "LINEAR", "CTYPE2": "LINEAR"}, {"CRVAL1": 10.0}, {"PLTRAH": 8}])
def test_a_wcs_that_is_dropped_gets_a_note(save, image, cards):
    observation = read(save("a.fits", image, **cards))
    assert observation.wcs is None
    assert "WCS is not used" in observation.notes[-1]


def test_a_plate_solution_survives_writing(shared, tmp_path):
    path = shared / "real/other_skies/M6707HH.fits"
    result = CGODetector().detect(read(path))
    table = result.to_table()
    assert np.median(table["ra"]) == pytest.approx(132.83, abs=0.05)  # the cluster M67
    assert np.median(table["dec"]) == pytest.approx(11.81, abs=0.05)
    result.write(tmp_path)
    corners = [0, 1058], [1058, 0]
    saved = Result.read(tmp_path).wcs.pixel_to_world(*corners)
    assert saved.separation(result.wcs.pixel_to_world(*corners)).max() < 0.001 * u.arcsec


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("MJy/beam", u.MJy / u.beam),
        ("MJy/BEAM", u.MJy / u.beam),
        ("mJy/beam", u.mJy / u.beam),
        ("MJY/BEAM", u.mJy / u.beam),
        ("MJY/SR", u.MJy / u.sr),
        ("JY/PIXEL", u.Jy / u.pix),
        ("ELECTRONS/S", u.electron / u.s),
        ("DN/S", u.DN / u.s),
        ("COUNTS/S", u.count / u.s),
        ("nanomaggies", u.nmgy),
    ],
)
def test_units(text, unit):
    assert parse_unit(text) == unit


@pytest.mark.parametrize(
    "cards",
    [{"BMAJ": 4 / 3600, "BMIN": 2 / 3600}, {"HISTORY": "AIPS   CLEAN BMAJ=  1.1111E-03 BMIN=  5.5556E-04 BPA=  10.00"}],
)
def test_beams(save, image, make_wcs, cards):
    (band,) = read(save("a.fits", image, make_wcs(0.5), BUNIT="JY/BEAM", **cards)).bands
    pixels_per_beam = 1.1331 * 8 * 4
    assert band.beam_area / (0.5 * u.arcsec).to_value(u.rad) ** 2 == pytest.approx(pixels_per_beam, rel=1e-3)
    assert band.zero_point == pytest.approx(8.9 + 2.5 * np.log10(pixels_per_beam), abs=1e-3)


@pytest.mark.parametrize(
    ("cards", "zero_point", "system"),
    [
        ({"MAGZPT": 24.0}, 24, None),
        ({"MAGZPT": 24.0, "EXPTIME": 100, "EXTINCT": 0.1, "AIRMASS": 1.5, "PHOTSYS": "VEGA"}, 28.95, "Vega"),
        ({"MAGZPT": 24.0, "EXPTIME": 100, "BUNIT": "adu/s"}, 24, None),
        ({"PHOTZP": 0.0}, 0, None),
        ({"ZPAB": 25.0}, 25, "AB"),
        ({"MAGZP": 20.5, "TELESCOP": "WISE"}, 20.5, "Vega"),
        ({"MAGZERO": 0.0}, None, None),
    ],
)
def test_zero_points_and_their_systems(save, image, cards, zero_point, system):
    observation = read(save("a.fits", image, **cards))
    assert (observation.bands[0].zero_point, observation.bands[0].magnitude_system) == (zero_point, system)
    assert ("no zero point" in observation.notes[0]) == (zero_point is None)


@pytest.mark.parametrize(("unit", "gain"), [("adu", 2), ("electron", 1), ("ELECTRONS/S", 300), ("nanomaggy", None)])
def test_the_gain_is_for_the_unit_of_the_pixels(save, image, unit, gain):
    assert read(save("a.fits", image, BUNIT=unit, GAIN=2.0, EXPTIME=300)).bands[0].gain == gain


@pytest.mark.parametrize(
    ("cards", "name"),
    [
        ({"TELESCOP": "WISE", "BAND": 1}, "W1"),
        ({"FILTER": "H alpha"}, "Halpha"),
        ({"FILTER": "Bessell V"}, "V"),
        ({"TELESCOP": "JWST", "FILTER": "F444W", "PUPIL": "F470N"}, "F470N"),
        ({"TELESCOP": "JWST", "FILTER": "F444W", "PUPIL": "CLEAR"}, "F444W"),
    ],
)
def test_band_names(save, image, cards, name):
    assert read(save("a.fits", image, **cards)).names == [name]


def test_wavelengths():
    names = [
        "NUV",
        "F275W",
        "HSC-g",
        "r_SDSS",
        "H-alpha",
        "F814W",
        "F090W",
        "NIR_H",
        "F213",
        "F277W",
        "W1",
        "F770W",
        "F1000W",
    ]
    wavelengths = [wavelength_of(name) for name in names]
    assert wavelengths == sorted(set(wavelengths))
    assert wavelength_of("band1") is None


def test_bands_are_sorted_and_options_follow_the_files(save, image):
    alpha = "H\N{GREEK SMALL LETTER ALPHA}"
    files = [save(f"m33_{name}.fits", image + index) for index, name in enumerate(("z", alpha, "g"))]
    errors = [save(f"{index}.fits", index * ONES) for index in (1, 2, 3)]
    options = {"zero_point": [21, 22, 23], "gain": [1, 2, 3], "background": [10, 20, 30], "saturation": [999, 999, 50]}
    observation = read(files, error=errors, **options)
    assert observation.names == ["g", alpha, "z"]
    for number, band in zip((3, 2, 1), observation.bands, strict=True):
        assert_array_equal(band.data, image + (number - 1))
        assert (band.error[0, 0], band.zero_point, band.gain) == (number, 20 + number, number)
        assert band.background[0, 0] == 10 * number
        assert (band.saturated is not None) == (number == 3)
    assert read(files, bands=["z", "Ha", "g"]).names == ["z", "Ha", "g"]
    assert read_one(Request(files, keep_order=True)).names == ["z", alpha, "g"]
    with pytest.raises(InputError, match="gain"):
        read(files, gain=0)


def test_the_commands_widths_follow_the_files(save, image, command, tmp_path):
    files = [save(f"{name}.fits", image) for name in "zg"]
    assert command("detect", *files, "--fwhm", 5, 3, "--no-preview", "-o", tmp_path / "out")[0] == 0
    result = Result.read(tmp_path / "out")
    assert result.fwhm == {"z": 5, "g": 3}


def test_the_first_file_gives_the_grid_whatever_its_wavelength(save, image, make_wcs):
    red, blue = (save(f"{name}.fits", image, make_wcs(centre=(x, 100))) for name, x in (("z", 100), ("g", 100.4)))
    assert_array_equal(read(red, blue).bands[1].data, image)


def test_a_background_file(save, image):
    science, sky = save("a.fits", image + 7), save("b.fits", 7 * ONES)
    observation = read(science, sky, background=sky)
    assert observation.files == (science, sky, sky)
    assert (CGODetector().detect(observation).sky == 7).all()


def test_a_folder_for_each_band(save, image, tmp_path):
    for noise, band in enumerate(("F444W", "F115W"), 1):
        (tmp_path / band).mkdir()
        for name, plane in (("data", image), ("noise_map", noise * ONES), ("psf", ONES[:9, :9])):
            save(f"{band}/{name}.fits", plane)
    observation = read(tmp_path.glob("*/*.fits"))
    assert [(band.name, band.error[0, 0]) for band in observation.bands] == [("F115W", 2), ("F444W", 1)]


@pytest.mark.parametrize("flat_fielded", [True, False])
@pytest.mark.parametrize("onto_it", [True, False])
def test_fluxes_outlast_resampling_to_or_from_a_distorted_frame(save, make_wcs, blobs, flat_fielded, onto_it):
    header = make_wcs(0.05, (64, 64)).to_header()
    header.update(CTYPE1="RA---TAN-SIP", CTYPE2="DEC--TAN-SIP", A_ORDER=2, B_ORDER=2, A_2_0=1e-3, B_0_2=1e-3)
    if flat_fielded:
        header.update(TELESCOP="HST", IDCSCALE=0.05)
    places = np.array([[25.0, 25.0], [100.0, 100.0]])
    areas = np.prod(1 + 2e-3 * (places - 64), axis=1) if flat_fielded else (1, 1)
    height = 20000 / (2 * np.pi * 2.0**2)
    frame = save(
        "a.fits", blobs([(x, y, height / area, 2) for (x, y), area in zip(places, areas, strict=True)]), **dict(header)
    )
    plain = make_wcs(0.045, (64, 64))
    on_plain = np.transpose(plain.world_to_pixel(WCS(header).pixel_to_world(*places.T)))
    other = save("b.fits", blobs([(x, y, height, 2) for x, y in on_plain], seed=1), plain)
    table = CGODetector(alpha=1e-8).detect(read(frame, other, grid=frame if onto_it else other)).to_table()
    for band in "ab":
        assert_allclose(table[f"segment_flux_{band}"], [20000, 20000], rtol=0.01)


def test_real_calibrations(shared):
    real = shared / "real"
    host = read(real.glob("ps1_host/*"))
    assert host.names == ["g", "r", "i", "z"]
    galaxy = max(CGODetector().detect(host).to_table(), key=lambda row: row["area"])
    assert galaxy["matched_mag_g"] - galaxy["matched_mag_r"] == pytest.approx(0.9, abs=0.1)
    assert galaxy["matched_mag_r"] - galaxy["matched_mag_i"] == pytest.approx(0.42, abs=0.1)
    webb = read(real.glob("jwst_cosmos_web/*/*.fits"))
    assert webb.names == ["F115W", "F150W", "F277W", "F444W"]
    assert all("noise_map" in note for note in webb.notes[:4])
    radio = CGODetector().detect(read(real / "other_skies/epoch01.fits")).to_table()
    assert np.abs(radio["kron_flux_epoch01"].quantity - 2 * u.Jy).min() < 0.01 * u.Jy


def test_a_header_without_its_distortion_tables(tmp_path, image, make_wcs):
    header = make_wcs().to_header()
    header.update({"CPDIS1": "Lookup", "DP1.EXTVER": 1, "DP1.NAXES": 2, "DP1.AXIS.1": 1, "DP1.AXIS.2": 2})
    fits.writeto(tmp_path / "a.fits", image, header)
    observation = read(tmp_path / "a.fits")
    assert observation.wcs.has_celestial
    assert "distortion tables" in observation.notes[-1]
