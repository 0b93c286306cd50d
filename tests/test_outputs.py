"""No command loses a file, and what is stored opens whole."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits, votable
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from astro_cgo import CGODetector, Result, read
from astro_cgo.errors import InputError, MissingExtraError, OutputError
from astro_cgo.io.locking import claimed
from astro_cgo.io.overwriting import is_ours

RESULT_1 = Path(__file__).parent / "data" / "result-1"
FORMATS = ["ecsv", "votable", "parquet", "ds9", "ldac", "sextractor"]
STARS = [(20, 20, 80, 1.6), (44, 25, 50, 1.6), (30, 46, 120, 1.6)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def image(blobs):
    return blobs(STARS, (64, 64)).astype(np.float32)


@pytest.fixture(scope="module")
def result(image, make_wcs):
    return CGODetector().detect(image * u.nanomaggy, wcs=make_wcs(), zero_point=22.5)


def test_every_file_is_known_as_ours(result, tmp_path):
    paths = result.write(tmp_path, formats=FORMATS, check_images=True)
    assert len(paths) == 12
    assert [path for path in paths if not is_ours(Path(path))] == []
    assert result.write(tmp_path, formats=FORMATS, check_images=True, overwrite=True) == paths


@pytest.mark.parametrize("name", ["catalog.fits", "segmentation.fits", "preview.png", "noise.fits", "catalog.reg"])
@pytest.mark.parametrize("beside_a_result", [False, True])
def test_a_users_file_is_never_replaced(result, tmp_path, name, beside_a_result):
    options = {"formats": "ds9", "check_images": True, "overwrite": True}
    if beside_a_result:
        result.write(tmp_path, **options)
    (tmp_path / name).write_text("made in /home/me/astro_cgo-0.2.0")
    before = contents(tmp_path)
    with pytest.raises(OutputError, match=f"{name} exists already and was not written by astro_cgo"):
        result.write(tmp_path, **options)
    assert contents(tmp_path) == before


def test_only_our_stale_files_are_removed(result, tmp_path):
    result.write(tmp_path, formats=["ds9", "ecsv"], check_images=True)
    (tmp_path / "catalog.reg").write_text("circle(1,1,1)")
    fits.writeto(tmp_path / "sky.fits", np.ones((2, 2)), overwrite=True)
    assert Result.read(tmp_path).sky is None
    result.write(tmp_path, preview=False, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {
        "catalog.fits",
        "segmentation.fits",
        "catalog.reg",
        "sky.fits",
    }


def test_inputs_are_not_removed_as_stale(command, save, image, tmp_path):
    path, out = save("g.fits", image), tmp_path / "o"
    assert command("detect", path, "-o", out, "--check-images", "--format", "ecsv")[0] == 0
    before = contents(out)
    again = ["detect", path, "--error", out / "noise.fits", "--prior", out / "catalog.ecsv", "-o", out, "--overwrite"]
    for more in (["--check-images"], ["--format", "ecsv"]):
        assert "is an input" in command(*again, *more)[2]
    assert contents(out) == before
    assert command(*again)[0] == 0
    for name in ("noise.fits", "catalog.ecsv"):
        assert (out / name).read_bytes() == before[out / name]
    assert not (out / "sky.fits").exists()


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_known_under_any_name(result, tmp_path, link):
    result.write(tmp_path / "o", check_images=True)
    link(tmp_path / "other.fits", tmp_path / "o" / "detection.fits")
    second = CGODetector().detect(read(f"{tmp_path}/other.fits[0]"))
    with pytest.raises(OutputError, match="is an input"):
        second.write(tmp_path / "o", check_images=True, overwrite=True)


def test_a_saved_result_is_an_input_too(command, save, image, result, tmp_path):
    result.write(tmp_path / "o")
    path = save("z.fits", image)
    for arguments in (["measure", tmp_path / "o", path], ["detect", path, "--prior", tmp_path / "o"]):
        assert "is an input" in command(*arguments, "-o", tmp_path / "o", "--overwrite")[2]


def test_two_writers_never_share_a_folder(result, tmp_path):
    with claimed(tmp_path), pytest.raises(OutputError, match="another run"):
        result.write(tmp_path)
    assert not list(tmp_path.iterdir())

    def write(_):
        try:
            return bool(result.write(tmp_path, preview=False))
        except OutputError:
            return False

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(write, range(4))) == 1
    assert len(Result.read(tmp_path)) == len(STARS)


def test_parquet_names_its_extra(result, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingExtraError, match='extra "parquet"'):
        result.write(tmp_path / "o", formats="parquet")
    assert not (tmp_path / "o").exists()


def test_a_hundred_bands(blobs, tmp_path):
    cube = np.array([blobs(STARS, (64, 64), seed=seed) for seed in range(100)]) * u.Jy
    result = CGODetector().detect(cube, zero_point=8.9)
    result.write(tmp_path, formats="ecsv", preview=False)
    table, back = result.to_table(), Result.read(tmp_path).to_table()
    assert len(table.colnames) > 1400
    assert back.colnames == table.colnames
    assert back.as_array().tobytes() == table.as_array().tobytes()
    assert back["total_flux_band100"].unit == u.Jy
    assert_array_equal(Table.read(tmp_path / "catalog.fits", 2)["label"], table["label"])
    assert is_ours(tmp_path / "catalog.ecsv")


@pytest.mark.filterwarnings("ignore::astropy.units.UnitsWarning")
def test_columns_are_described_in_every_format(result, tmp_path):
    result.write(tmp_path, formats=["ecsv", "votable", "parquet"], preview=False)
    table = result.to_table()
    for ending in ("fits", "ecsv", "vot", "parquet"):
        back = Table.read(tmp_path / f"catalog.{ending}")
        for name in table.colnames:
            assert " ".join(back[name].description.split()) == table[name].description
    header = fits.getheader(tmp_path / "catalog.fits", 1)
    assert (header["TTYPE4"], header["TUCD4"], header["TUNIT4"]) == ("ra", "pos.eq.ra;meta.main", "deg")
    document = votable.parse(tmp_path / "catalog.vot")
    fields = {field.name: field for field in document.get_first_table().fields}
    assert all(field.ucd for field in fields.values())
    assert document.get_coosys_by_id(fields["dec"].ref).system == "ICRS"


def edit_labels(value, dtype=np.int32):
    def edit(hdus):
        hdus[0].data = hdus[0].data.astype(dtype)
        hdus[0].data[3, 3] = value

    return edit


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("segmentation", edit_labels(99999999), "label 99999999"),
        ("segmentation", edit_labels(-1), "label -1"),
        ("segmentation", edit_labels(2**32 + 1, np.int64), "label 4294967297"),
        ("segmentation", edit_labels(np.nan, float), "integers"),
        ("segmentation", lambda hdus: setattr(hdus["DETECTION"], "data", np.zeros((9, 9))), "do not match"),
        ("segmentation", lambda hdus: hdus["SEGMENTS"].data["seed"].fill(10**9), "seed"),
        ("segmentation", lambda hdus: hdus.pop("SEGMENTS"), "damaged"),
        ("catalog", lambda hdus: setattr(hdus[1], "data", hdus[1].data[::-1].copy()), "not labels 1 to 3"),
        ("catalog", lambda hdus: setattr(hdus[1], "data", hdus[1].data[1:].copy()), "not labels 1 to 3"),
        ("catalog", lambda hdus: hdus[1].columns.del_col("kron_radius"), "kron_radius"),
    ],
)
def test_an_edited_result_is_refused_in_one_line(command, save, image, result, tmp_path, file, edit, message):
    result.write(tmp_path / "o", preview=False)
    with fits.open(tmp_path / "o" / f"{file}.fits", memmap=False) as hdus:
        edit(hdus)
        hdus.writeto(tmp_path / "edited.fits")
    (tmp_path / "edited.fits").replace(tmp_path / "o" / f"{file}.fits")
    status, _, error = command("measure", tmp_path / "o", save("z.fits", image), "-o", tmp_path / "p")
    assert (status, len(error.splitlines())) == (1, 1)
    assert message in error


def test_labels_saved_as_another_integer_type(result, image, tmp_path):
    result.write(tmp_path, preview=False)
    with fits.open(tmp_path / "segmentation.fits", "update") as hdus:
        hdus[0].data = hdus[0].data.astype(np.int16)
    table = Result.read(tmp_path).measure(image, bands=["z"]).to_table()
    assert_allclose(table["segment_flux_z"], result.to_table()["segment_flux"].value)


def test_format_1_opens_whole(tmp_path):
    saved = Result.read(RESULT_1)
    table = saved.to_table()
    assert (saved.bands, len(table.colnames), saved.settings["detector"]) == (["g", "H\u03b1"], 48, "RCNNDetector")
    assert_allclose(table["total_flux_g"], [1380.9912041812397, 883.854317604052, 2071.7893359026048], rtol=1e-15)
    assert_allclose(table["total_mag_H"], [13.912647059073958, 14.429889814835146, 13.464969716374526], rtol=1e-15)
    assert table["total_flux_g"].unit == u.nanomaggy
    assert_allclose(saved.catalog.sky_centroid.ra.deg, table["ra"], rtol=1e-12)
    assert_array_equal(saved.segmentation.areas, table["area"])
    assert saved.masks[1].data.max() > 0.9

    # Its regions have no mark, and are still ours to replace.
    shutil.copytree(RESULT_1, tmp_path / "o")
    more = saved.measure(np.array(saved.detection_image), bands=["z"])
    more.write(tmp_path / "o", formats="ds9", overwrite=True)
    assert Result.read(tmp_path / "o").to_table().colnames[:48] == table.colnames


def test_files_of_two_runs_are_not_mixed(result, image, tmp_path):
    result.write(tmp_path / "a", preview=False)
    CGODetector(alpha=1e-9).detect(image).write(tmp_path / "b", preview=False)
    (tmp_path / "b" / "catalog.fits").replace(tmp_path / "a" / "catalog.fits")
    with pytest.raises(InputError, match="same run"):
        Result.read(tmp_path / "a")
