"""Fluxes of maps per beam and per solid angle, and of distorted frames."""

import json

import astropy.units as u
import numpy as np
import pytest
from astropy.wcs import Sip
from numpy.testing import assert_allclose

from astro_cgo import Band, CGODetector, Observation

PLACES = [(30, 30), (128, 60), (225, 225), (40, 200)]
SHAPE = (256, 256)
PIXEL = (0.2 * u.arcsec) ** 2
PIXEL_SR = PIXEL.to_value(u.sr)
SUM = 2 * np.pi * 2**2 * 1000  # of the pixels of each source


@pytest.fixture(scope="module")
def image(blobs):
    return blobs([(x, y, 1000, 2) for x, y in PLACES], SHAPE)


def detect(data, wcs=None, **fields):
    return CGODetector().detect(Observation((Band("", data, wcs=wcs, **fields),), wcs))


@pytest.mark.parametrize(
    ("unit", "fields", "flux_of_one"),
    [
        ("Jy/beam", {"beam_area": 25 * PIXEL_SR}, 0.04 * u.Jy),
        ("mJy/beam", {"beam_area": 25 * PIXEL_SR}, 4e-5 * u.Jy),
        ("Jy km/(s beam)", {"beam_area": 25 * PIXEL_SR}, 0.04 * u.Jy * u.km / u.s),
        ("MJy/sr", {}, 1e6 * PIXEL_SR * u.Jy),
        ("uJy/arcsec2", {}, 4e-8 * u.Jy),
        ("nanomaggy/arcsec2", {}, 0.04 * u.nanomaggy),
        ("Jy/pix", {}, 1 * u.Jy),
        ("adu/pix", {}, 1 * u.adu),
        ("nJy", {}, 1 * u.nJy),
        ("electron/s", {}, 1 * u.electron / u.s),
        ("Jy/beam", {}, 1 * u.Jy * u.pix / u.beam),
    ],
)
def test_fluxes_are_converted_and_magnitudes_kept(image, make_wcs, unit, fields, flux_of_one):
    plain = detect(image, make_wcs(), zero_point=20).to_table()
    result = detect(image, make_wcs(), unit=u.Unit(unit), zero_point=20, **fields)
    table = result.to_table()
    assert_allclose(table["kron_flux"], SUM * flux_of_one.value, rtol=0.02)
    for name in (name for name in table.colnames if "_flux" in name):
        assert table[name].unit == flux_of_one.unit
        assert_allclose(table[name], plain[name] * flux_of_one.value, rtol=1e-6)
    for name in ("total_mag", "matched_mag", "total_mag_err"):
        assert_allclose(table[name], plain[name], rtol=1e-6)
    assert u.allclose(result.catalog.segment_flux, table["segment_flux"].quantity, rtol=1e-5)
    assert u.allclose(result.catalog.segment_flux_err, table["segment_flux_err"].quantity, rtol=1e-5)


def test_a_quantity_is_converted_only_with_a_wcs(image, make_wcs):
    data = image * u.MJy / u.sr
    converted = CGODetector().detect(data, wcs=make_wcs()).to_table()["kron_flux"].quantity
    summed = CGODetector().detect(data).to_table()["kron_flux"].quantity
    assert (converted.unit, summed.unit) == (u.Jy, u.MJy * u.pix / u.sr)
    assert u.allclose(converted, summed * PIXEL / u.pix, rtol=1e-6)


def test_no_sources_have_the_same_unit(blobs, make_wcs):
    table = CGODetector().detect(blobs([]) * u.MJy / u.sr, wcs=make_wcs()).to_table()
    assert (len(table), table["total_flux"].unit) == (0, u.Jy)


@pytest.mark.parametrize("unit", [u.electron, u.MJy / u.sr])
def test_equal_stars_on_a_distorted_frame_get_equal_fluxes(blobs, make_wcs, unit):
    wcs = make_wcs(centre=(127.5, 127.5), kinds=("RA---TAN-SIP", "DEC--TAN-SIP"))
    stretch = np.zeros((3, 3))
    stretch[2, 0] = 4e-4
    wcs.sip = Sip(stretch, np.zeros((3, 3)), None, None, wcs.wcs.crpix)
    # Pixels record surface brightness, so a star's sum falls as their area, 1 + 2 A_2_0 u, rises.
    image = blobs([(x, y, 1000 / (1 + 8e-4 * (x - 127.5)), 2) for x, y in PLACES], SHAPE)
    nominal = PIXEL_SR if unit == u.electron else None
    result = detect(image, wcs, unit=unit, nominal_pixel_area=nominal, zero_point=20)
    table = result.to_table()
    assert_allclose(table["segment_flux"], SUM * (1 if nominal else 1e6 * PIXEL_SR), rtol=3e-3)
    assert np.ptp(table["total_mag"]) < 5e-3

    # PSFEx needs the fluxes of the export to be sums of its vignettes.
    measurements = result._measurements
    export = measurements.sextractor(measurements.bands[0], vignettes=True)
    assert_allclose(export["FLUX_ISO"], export["VIGNET"].clip(-10).sum((1, 2)), rtol=0.01)
    assert_allclose(export["MAG_ISO"], 20 - 2.5 * np.log10(SUM), atol=4e-3)


def test_a_band_records_its_system_and_wavelength(image):
    def facts(**fields):
        return json.loads(json.dumps(detect(image, **fields).to_table().meta["bands"][0]))

    known = facts(zero_point=20.0, magnitude_system="Vega", wavelength=np.float32(2.25))
    assert (known["magnitude_system"], known["wavelength"]) == ("Vega", 2.25)
    assert (facts()["magnitude_system"], facts()["wavelength"]) == ("unknown", None)
