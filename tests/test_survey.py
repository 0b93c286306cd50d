"""Mosaics and batches on Dask."""

import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from astro_cgo import CGODetector, Result, read
from astro_cgo.errors import InputError, OutputError
from astro_cgo.simulate import Survey, simulate_field

pytest.importorskip("distributed")

import dask.array

from astro_cgo.io.manifest import read_manifest
from astro_cgo.survey import assembly, cluster, detect_batch, detect_mosaic, tile_images, windows
from astro_cgo.survey.boxes import Box
from astro_cgo.survey.stitching import Numbering

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
QUICK = {"tile": 512, "preview": False}


@pytest.fixture(scope="module")
def cube():
    """A field with a galaxy on the corner of four tiles, far larger than their overlap."""
    y, x = np.indices((1000, 1400), np.float32)
    radius = np.hypot(x - 470, (y - 530) / 0.8)
    return (
        simulate_field(Survey(fwhm=(3.6, 3.2)), x.shape, seed=4).data
        + 25 * np.exp(-radius / 55)
        + 80 * np.exp(-radius / 8)
    )


@pytest.fixture(scope="module")
def files(cube, make_wcs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mosaic")
    fits.writeto(folder / "g.fits", cube[0], make_wcs().to_header())
    fits.CompImageHDU(
        cube[1], make_wcs().to_header(), compression_type="GZIP_2", quantize_level=0, tile_shape=(256, 256)
    ).writeto(folder / "r.fits.fz")
    return [folder / "g.fits", folder / "r.fits.fz"]


@pytest.fixture(scope="module")
def clean(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    detect_mosaic(CGODetector(), files, folder, **QUICK)
    return folder


def assert_same_result(one, other):
    one, other = Result.read(one), Result.read(other)
    assert_array_equal(one.segmentation.data, other.segmentation.data)
    assert_array_equal(one.detection_image, other.detection_image)
    assert one.to_table().as_array().tobytes() == other.to_table().as_array().tobytes()


def matched(one, other):
    """Return the rows of ``other`` that hold each of ``one``'s sources, and the share that are one to one."""
    rows = other.segmentation.data.take(one.segments.seed) - 1
    same = (rows >= 0) & (one.segmentation.data.take(other.segments.seed[rows]) == np.arange(1, len(one) + 1))
    return rows, same


def test_tiles_give_the_whole_images_result(kind, files, tmp_path):
    count = detect_mosaic(kind(), files, tmp_path, tile=512, check_images=True, formats="ecsv")
    whole, tiled = kind().detect(read(files)), Result.read(tmp_path)
    table, labels = tiled.to_table(), tiled.segmentation
    assert table.colnames == whole.to_table().colnames == Table.read(tmp_path / "catalog.ecsv").colnames
    assert_array_equal(labels.labels, np.arange(1, count + 1))
    assert_array_equal([table["label"], table["area"]], [labels.labels, labels.areas])
    rows, same = matched(whole, tiled)
    assert same.mean() > 0.97
    assert count == pytest.approx(len(whole), rel=0.02)
    for name in ("x_centroid", "ra", "total_flux_r"):
        assert np.median(table[name][rows[same]] / whole.to_table()[name][same]) == pytest.approx(
            1, abs=0.005 if "flux" in name else 1e-6
        )

    y, x = np.indices(labels.shape)
    giant = labels.data[530, 470]
    assert np.mean(labels.data[np.hypot(x - 470, (y - 530) / 0.8) < 190] == giant) > 0.88
    assert np.count_nonzero(table["parent"] == giant) > 15
    assert_allclose(tiled.noise, whole.noise, rtol=0.1)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "catalog.ecsv",
        "catalog.fits",
        "detection.fits",
        "noise.fits",
        "preview.png",
        "segmentation.fits",
        "sky.fits",
    ]
    with fits.open(tmp_path / "segmentation.fits") as hdus:
        hdus.verify("exception")


def test_workers_register_and_weigh_their_sections(cube, save, make_wcs, tmp_path):
    weight = np.ones(cube[0].shape, np.float32)
    weight[:, 700:] = 0
    paths = [
        save("g.fits", cube[0], make_wcs()),
        save("g.weight.fits", weight),
        save("r.fits", cube[1, 30:, 20:800], make_wcs(centre=(80, 70))),
    ]
    detect_mosaic(CGODetector(), paths, tmp_path / "out", **QUICK)
    tiled = Result.read(tmp_path / "out")
    assert not tiled.segmentation.data[:, 805:].any()
    assert matched(CGODetector().detect(read(paths)), tiled)[1].mean() > 0.93


def test_dask_arrays_and_zarr(cube, clean, tmp_path):
    lazy = dask.array.from_array(cube, (1, 300, 400))
    assert_array_equal(CGODetector()(lazy).data, CGODetector()(cube).data)
    lazy.to_zarr(tmp_path / "cube.zarr")
    detect_mosaic(CGODetector(), tmp_path / "cube.zarr", tmp_path / "out", **QUICK)
    assert_array_equal(Result.read(tmp_path / "out").segmentation.data, Result.read(clean).segmentation.data)
    mask = np.indices(cube.shape[1:])[0] < 100
    detect_mosaic(CGODetector(), lazy, tmp_path / "masked", mask=mask, bands=["g", "r"], **QUICK)
    result = Result.read(tmp_path / "masked")
    assert "tiles" in result.notes[-1]
    assert result.to_table()["y_centroid"].min() > 99


def test_a_client_does_the_same_on_loopback_only(cube, files, clean, tmp_path):
    with cluster(2):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"]
        detect_mosaic(CGODetector(), files, tmp_path, **QUICK)
        assert CGODetector().detect(cube).sky.shape == cube.shape  # an array in memory is searched whole
    assert set(sockets) == {"127.0.0.1"}
    assert_same_result(tmp_path, clean)


def start(files, folder, finished):
    """Start the command, and return it once some tiles are finished."""
    line = [
        sys.executable,
        "-m",
        "astro_cgo",
        "detect",
        *files,
        "-o",
        folder,
        "--workers",
        "2",
        "--tile",
        "512",
        "--no-preview",
    ]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, start_new_session=True)
    while len(list(folder.glob(".astro-cgo-work/*/*.npz"))) < finished:
        assert process.poll() is None
        time.sleep(0.005)
    return process


def test_a_killed_worker_costs_only_its_task(files, clean, tmp_path):
    process = start(files, tmp_path, 1)
    max(process.children(recursive=True), key=lambda child: child.memory_info().rss).kill()
    assert process.wait() == 0
    assert_same_result(tmp_path, clean)


def test_a_killed_run_resumes(files, clean, tmp_path, monkeypatch):
    process = start(files, tmp_path, 2)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert [path.name for path in tmp_path.iterdir()] == [".astro-cgo-work"]
    finished, searched, search = (
        {path.name for path in tmp_path.rglob("*/*.npz") if "astro-cgo-" not in path.parent.name},
        [],
        windows.Search.__call__,
    )
    monkeypatch.setattr(
        windows.Search, "__call__", lambda *a, window: (searched.append(window.path(tmp_path).name), search(*a, window))
    )
    detect_mosaic(CGODetector(), files, tmp_path, **QUICK)
    assert len(finished) >= 2
    assert not finished & set(searched)
    assert_same_result(tmp_path, clean)


@pytest.mark.parametrize("change", ["settings", "pixels"])
def test_a_full_disk_and_then_another_job(cube, save, tmp_path, monkeypatch, change):
    path, out = save("a.fits", cube[0, :600, 700:]), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr("astro_cgo.io.results.images.append_table", lambda *_: open("/dev/full", "wb", 0).write(b"x"))  # noqa: SIM115
        with pytest.raises(OutputError, match="No space"):
            detect_mosaic(CGODetector(alpha=1e-4 if change == "settings" else 2e-6), path, out, **QUICK)
    assert [one.name for one in out.iterdir()] == [".astro-cgo-work"]
    if change == "pixels":
        fits.writeto(path, cube[1, :600, 700:], overwrite=True)
    for folder in (out, tmp_path / "fresh"):
        detect_mosaic(CGODetector(), path, folder, **QUICK)
    assert_same_result(out, tmp_path / "fresh")


def test_a_second_run_into_the_folder_is_refused(files, clean, tmp_path):
    process = start(files, tmp_path, 1)
    process.suspend()
    try:
        for detector in (CGODetector(), CGODetector(alpha=1e-5)):
            with pytest.raises(OutputError, match="another run"):
                detect_mosaic(detector, files, tmp_path, overwrite=True, **QUICK)
    finally:
        process.resume()
    assert process.wait() == 0
    assert_same_result(tmp_path, clean)


def test_no_file_is_written_twice(files, clean, tmp_path, monkeypatch):
    """Each task makes files of its own, so workers on different NFS clients share no page."""
    written, real_open = [], io.open

    def recording_open(file, mode="r", *more, **options):
        if set(mode) & set("wa+") and not isinstance(file, int):
            written.append(Path(file).name)
        return real_open(file, mode, *more, **options)

    monkeypatch.setattr(io, "open", recording_open)
    monkeypatch.setattr(assembly, "PIECE_BYTES", 10_000)
    monkeypatch.setattr(tile_images, "STRIP_BYTES", 100_000)
    detect_mosaic(CGODetector(), files, tmp_path, check_images=True, **QUICK)
    monkeypatch.undo()
    assert len(written) == len(set(written)) > 30
    assert_same_result(tmp_path, clean)


def test_a_mosaic_keeps_its_inputs(cube, save, tmp_path):
    path = save("a.fits", cube[0, :600, :600])
    detect_mosaic(CGODetector(), path, tmp_path, check_images=True, **QUICK)
    noise = (tmp_path / "noise.fits").read_bytes()
    again = {"error": tmp_path / "noise.fits", "overwrite": True} | QUICK
    with pytest.raises(OutputError, match="is an input"):
        detect_mosaic(CGODetector(), path, tmp_path, check_images=True, **again)
    detect_mosaic(CGODetector(), path, tmp_path, **again)
    assert (tmp_path / "noise.fits").read_bytes() == noise
    assert not (tmp_path / "sky.fits").exists()


def test_an_empty_part_of_a_mosaic(cube, tmp_path):
    image = np.full((2600, 600), np.nan, np.float32)
    image[:300] = cube[0, :300, :600]
    count = detect_mosaic(CGODetector(), image, tmp_path, check_images=True, **QUICK)
    saved = Result.read(tmp_path)
    assert saved.sky.shape == saved.segmentation.shape == image.shape
    assert saved.segmentation.n_labels == count > 50
    assert not saved.segmentation.data[300:].any()


def test_two_windows_cannot_make_a_cycle_of_parents():
    tiles = [windows.Window(Box(0, 100, x, x + 100), Box(0, 100, 0, 200), True) for x in (0, 100)]
    rows = np.zeros((2, 2), windows.SOURCE)
    rows["y"], rows["x"], rows["area"] = 50, (90, 110), (300, 200)
    rows["parent"] = [2, 0], [0, 1]
    assert np.concatenate(Numbering.make(tiles, list(rows)).parents).tolist() == [0, 0, 0, 1]


def test_a_dask_array_too_large_to_search_whole():
    with pytest.raises(MemoryError, match="detect_mosaic"):
        CGODetector().detect(dask.array.zeros((3, 200_000, 200_000)))


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_batch_loses_no_file(save, field, tmp_path, overwrite):
    for name in ("north", "south", "east"):
        (tmp_path / name).mkdir()
    image = save("g.fits", field.data[0])
    save("north/noise.fits", np.ones(field.data[0].shape))
    Table({"mine": [1]}).write(tmp_path / "south" / "catalog.fits")
    CGODetector().detect(read(image)).write(tmp_path / "east", check_images=True)
    manifest = tmp_path / "m.csv"
    manifest.write_text(
        "name,files,error\nnorth,g.fits,north/noise.fits\nsouth,g.fits,\neast,g.fits,\nwest,g.fits,east/noise.fits\n"
    )
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    options = {"check_images": True, "preview": False, "overwrite": overwrite}

    (tmp_path / "report.ecsv").write_text("mine")
    with pytest.raises(OutputError, match="not written by astro_cgo"):
        detect_batch(CGODetector(), manifest, tmp_path, **options)
    (tmp_path / "report.ecsv").unlink()

    report = detect_batch(CGODetector(), manifest, tmp_path, **options)
    assert list(report["status"]) == ["failed", "failed", "failed", "done"]
    for row, cause in zip(report, ["is an input", "not written by astro_cgo", "is an input"], strict=False):
        assert cause in row["message"]
    assert {path: path.read_bytes() for path in before} == before


def test_a_batch_finishes_only_what_it_began(save, field, tmp_path):
    save("g.fits", field.data[0])
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"name,files\n{name},g.fits\n")
        detect_batch(CGODetector(), tmp_path / f"{name}.csv", tmp_path, preview=False)
    assert list(Table.read(tmp_path / "report.ecsv")["name"]) == ["a", "b"]
    (tmp_path / "a" / "segmentation.fits").unlink()
    assert "overwrite" in detect_batch(CGODetector(alpha=1e-5), tmp_path / "a.csv", tmp_path)["message"][0]
    assert detect_batch(CGODetector(), tmp_path / "a.csv", tmp_path, preview=False)["status"][0] == "done"


def test_batch(command, save, field, tmp_path):
    for index, name in enumerate(("a g", "a r", "b")):
        save(f"{name}.fits", field.data[index])
    manifest, out = tmp_path / "fields.csv", tmp_path / "out"
    manifest.write_bytes(
        "Name;Files;Notes\r\né;a *.fits;\r\n007;b.fits;x\r\nbad;c.fits;\r\n../up;b.fits;\r\n;;\r\n".encode("cp1252")
    )
    status, _, errors = command("batch", manifest, "-o", out, "--workers", 1, "--no-preview")
    assert status == 1
    assert "bad: cannot read" in errors
    assert sorted(path.name for path in out.iterdir()) == ["007", "report.ecsv", "é"]
    assert_array_equal(Result.read(out / "é").segmentation.data, CGODetector()(field.data[:2]).data)

    again = {"formats": [], "check_images": False, "preview": False}
    assert list(detect_batch(CGODetector(), manifest, out, **again)["status"]) == [
        "skipped",
        "skipped",
        "failed",
        "failed",
    ]
    assert "overwrite" in detect_batch(CGODetector(alpha=1e-5), manifest, out, **again)["message"][0]
    assert detect_batch(CGODetector(alpha=1e-5), manifest, out, overwrite=True, **again)["status"][0] == "done"


@pytest.mark.parametrize(
    "content",
    [
        b"name,files\nf,a.fits b.fits\n",
        b'\xef\xbb\xbfsep=,\r\n"field" , "file"\r\nf,a.fits\r\n\r\nf,b.fits\r\n',
        "name\tg\tr\rf\ta.fits\tb.fits".encode("utf-16"),
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content)
    assert read_manifest(tmp_path / "m.csv")["f"].paths == [tmp_path / "a.fits", tmp_path / "b.fits"]


def test_a_manifest_without_files(tmp_path):
    (tmp_path / "m.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="names no files"):
        read_manifest(tmp_path / "m.csv")
