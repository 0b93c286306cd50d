"""Bands on different grids."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import ICRS, SkyCoord
from astropy.modeling import models
from astropy.nddata import NDData
from astropy.wcs import Sip
from gwcs import WCS, coordinate_frames
from numpy.testing import assert_allclose

from astro_cgo import CGODetector, Result, read
from astro_cgo.errors import InputError

PLACES = np.array([(x, y) for x in (55, 85, 115, 145) for y in (60, 100, 140)]) + np.random.default_rng(0).uniform(
    -8, 8, (12, 2)
)
FLUX = 5000.0


@pytest.fixture(scope="module")
def stars(make_wcs):
    return make_wcs().pixel_to_world(*PLACES.T)


@pytest.fixture(scope="module")
def observe(blobs, stars):
    def observe(wcs, scale=0.2, shape=(200, 200), seed=0):
        sigma = 0.5 / scale
        rows = [(x, y, FLUX / (2 * np.pi * sigma**2), sigma) for x, y in zip(*wcs.world_to_pixel(stars), strict=True)]
        return blobs(rows, shape, seed=seed)

    return observe


def check(result, stars):
    table = result.to_table()
    found = SkyCoord(table["ra"], table["dec"])
    assert len(table) == len(stars)
    assert found.match_to_catalog_sky(stars)[1].max() < 0.03 * u.arcsec
    for band in result.bands:
        assert np.median(table[f"total_flux_{band}"]) == pytest.approx(FLUX, rel=0.025)


@pytest.mark.parametrize("form", ["shifted", "coarse and turned", "galactic", "sip", "tpv"])
def test_bands_are_registered_with_their_flux(save, make_wcs, observe, stars, form):
    scale, other = 0.2, make_wcs(centre=(93.4, 108.7))
    if form == "coarse and turned":
        scale, other = 0.4, make_wcs(0.4, angle=30)
    elif form == "galactic":
        centre = SkyCoord(150, 2, unit="deg").galactic
        other = make_wcs(sky=(centre.l.deg, centre.b.deg), kinds=("GLON-TAN", "GLAT-TAN"))
    elif form == "sip":
        other, terms = make_wcs(kinds=("RA---TAN-SIP", "DEC--TAN-SIP")), np.zeros((3, 3))
        terms[0, 2] = 4e-4
        other.sip = Sip(terms, terms.T.copy(), None, None, other.wcs.crpix)
    elif form == "tpv":
        other = make_wcs(kinds=("RA---TPV", "DEC--TPV"))
        other.wcs.set_pv([(1, 1, 1.0), (2, 1, 1.0), (1, 6, 8.0), (2, 6, -8.0)])
        other = type(other)(other.to_header(relax=True))
    paths = save("b.fits", observe(other, scale, seed=1), other), save("a.fits", observe(make_wcs()), make_wcs())
    observation = read(paths)
    assert "WCS to be off" not in "".join(observation.notes)
    check(CGODetector(alpha=1e-8).detect(observation), stars)


def test_a_coarser_grid(save, make_wcs, observe, stars):
    grid = save("grid.fits", np.zeros((90, 90)), make_wcs(0.45, (45, 45)))
    result = CGODetector(alpha=1e-8).detect(read(save("a.fits", observe(make_wcs()), make_wcs()), grid=grid))
    assert result.segmentation.shape == (90, 90)
    check(result, stars)


def test_a_wcs_that_the_sources_contradict_is_corrected(save, make_wcs, observe, stars):
    paths = [
        save(f"{name}.fits", observe(make_wcs(), seed=dx), make_wcs(centre=(100 + dx, 100)))
        for name, dx in (("a", 0), ("b", 7))
    ]
    observation = read(paths)
    assert "off by (-7.0" in observation.notes[-1]
    check(CGODetector(alpha=1e-8).detect(observation), stars)


def test_gwcs(make_wcs, observe, stars, tmp_path):
    step = 0.2 / 3600
    transform = (models.Shift(-95) & models.Shift(-104)) | (models.Scale(-step) & models.Scale(step))
    transform = transform | models.Pix2Sky_TAN() | models.RotateNative2Celestial(150, 2, 180)
    frames = (
        coordinate_frames.Frame2D(name="detector"),
        coordinate_frames.CelestialFrame(reference_frame=ICRS(), name="sky"),
    )
    wcs = WCS([(frames[0], transform), (frames[1], None)])
    result = CGODetector(alpha=1e-8).detect(
        [NDData(observe(wcs), wcs=wcs), NDData(observe(make_wcs(), seed=1), wcs=make_wcs())]
    )
    check(result, stars)
    result.write(tmp_path)
    assert_allclose(Result.read(tmp_path).wcs.pixel_to_world_values(10, 20), wcs(10, 20), atol=1e-6, rtol=0)


def test_grids_that_cannot_be_joined(save, make_wcs, blobs):
    here = save("a.fits", blobs([]), make_wcs())
    with pytest.raises(InputError, match="does not overlap"):
        read(here, save("b.fits", blobs([]), make_wcs(sky=(151, 2))))
    with pytest.raises(InputError, match="no WCS"):
        read(here, save("c.fits", blobs([], (50, 60))))
