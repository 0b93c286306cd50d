"""Sizes are taken in pixels, or as angles through the WCS."""

import json

import astropy.units as u
import pytest
from astropy.nddata import NDData
from numpy.testing import assert_array_equal

from astro_cgo import CGODetector, Result
from astro_cgo.errors import InputError


@pytest.fixture(scope="module")
def located(field, make_wcs):
    """Three bands with pixels of 0.2 arcseconds."""
    return NDData(field.data, wcs=make_wcs())


@pytest.mark.parametrize(
    ("fwhm", "pixels"),
    [
        (0.7 * u.arcsec, [3.5] * 3),
        ([600, 700, 800] * u.mas, [3, 3.5, 4]),
        ([0.6 * u.arcsec, 3.5, 4 * u.pix], [3, 3.5, 4]),
    ],
)
def test_psf_widths(kind, located, fwhm, pixels):
    detector = kind(fwhm=fwhm)
    result = detector.detect(located, aperture_radius=1 * u.arcsec)
    assert list(result.fwhm.values()) == pytest.approx(pixels)
    assert result.to_table().meta["apertures"]["aperture_radius"] == pytest.approx(5)
    assert_array_equal(detector(located).data, result.segmentation.data)
    assert json.loads(json.dumps(result.settings)) == result.settings
    assert "fwhm=" in repr(detector)


def test_least_area(located):
    assert_array_equal(CGODetector(2 * u.arcsec**2)(located).data, CGODetector(50)(located).data)


def test_an_angle_is_never_taken_for_pixels(field, located):
    with pytest.raises(InputError, match="no WCS"):
        CGODetector(fwhm=0.7 * u.arcsec)(field.data)
    with pytest.raises(InputError, match="no WCS"):
        CGODetector().detect(field.data, aperture_radius=2 * u.arcsec)
    with pytest.raises(InputError, match=r"0\.7 deg, in pixels, must be"):
        CGODetector(fwhm=0.7 * u.deg)(located)
    for options in ({"fwhm": 3 * u.m}, {"fwhm": 3 * u.arcsec**2}, {"fwhm": -1 * u.arcsec}, {"n_pixels": 5 * u.arcsec}):
        with pytest.raises(InputError, match="must be in pixels"):
            CGODetector(**options)


@pytest.mark.parametrize("tiles", [[], ["--tile", 256, "--workers", 1]])
def test_angles_on_the_command_line(command, save, field, make_wcs, tmp_path, tiles):
    if tiles:
        pytest.importorskip("distributed")
    path = save("a.fits", field.data[0], make_wcs())
    assert command("detect", path, "-o", tmp_path, "--fwhm", "0.7arcsec", "--aperture", '1"', *tiles)[0] == 0
    saved = Result.read(tmp_path)
    assert list(saved.fwhm.values()) == pytest.approx([3.5])
    assert saved.to_table().meta["apertures"]["aperture_radius"] == pytest.approx(5)
