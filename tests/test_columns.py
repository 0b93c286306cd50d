"""The columns' names, descriptions and UCDs."""
# ruff: noqa: RUF001

import pytest
from astropy.io import fits
from astropy.io.votable.ucd import check_ucd
from astropy.table import Table

from astro_cgo import CGODetector, RCNNDetector, Result
from astro_cgo.catalog.columns import choose_suffixes, describe_columns
from astro_cgo.simulate import simulate_field


@pytest.fixture(scope="module")
def image():
    return simulate_field("single", (128, 128)).data.reshape(128, 128)


@pytest.mark.parametrize("detector", [CGODetector, RCNNDetector])
def test_every_column_has_a_description_and_a_valid_ucd(detector, image):
    from astropy.wcs import WCS

    wcs = WCS({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -1e-4, "CDELT2": 1e-4})
    result = detector().detect([image, image[::-1]], wcs=wcs, bands=["error", "Hα"], zero_point=25)
    table = result.to_table()
    table["chip"] = "S29"
    assert table["total_mag_err_Halpha"].description == "1-sigma error of total_mag (band Halpha)"
    assert table["segment_flux_error"].meta["ucd"] == "phot.flux"
    describe_columns(table, result.bands)
    for column in table.itercols():
        assert column.description.isascii()
        assert check_ucd(column.meta["ucd"], check_controlled_vocabulary=True), column.name


def test_columns_of_others_are_left_alone():
    table = Table({"label": [1], "redshift": [0.1], "kron_flux_g": [1.0]})
    describe_columns(table, ["g", "r"])
    assert table["redshift"].description is None
    assert table["kron_flux_g"].description == "Flux in the Kron ellipse (band g)"


@pytest.mark.parametrize(
    ("names", "suffixes"),
    [
        ([""], [""]),
        (["Hα", "Hβ", "H", "Lyα", "λ5007", "Δ"], ["_Halpha", "_Hbeta", "_H", "_Lyalpha", "_lambda5007", "_Delta"]),
        (["24µm", "é", "[O III]", "赤"], ["_24um", "_e", "_O_III", "_band4"]),
        (["g'", "g", "err"], ["_g", "_band2_g", "_band3_err"]),
    ],
)
def test_suffixes(names, suffixes):
    assert choose_suffixes(names) == suffixes


def test_a_stored_table_keeps_the_suffixes_that_it_was_written_with(image, tmp_path):
    CGODetector().detect(image, bands=["Hα"]).write(tmp_path, preview=False)
    with fits.open(tmp_path / "catalog.fits", mode="update") as hdus:  # as release 0.2.0 names them
        for column in hdus["SOURCES"].columns:
            column.name = column.name.replace("Halpha", "H")
    table = Result.read(tmp_path).measure(image, bands=["H"]).to_table()
    assert table["kron_flux_H"].description.endswith("(band Halpha)")
    assert table["kron_flux_band2_H"].description.endswith("(band H)")
