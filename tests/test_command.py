"""The command line."""

import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from astro_cgo import CGODetector, Result


def test_help_imports_no_science():
    code = (
        "import sys, astro_cgo.cli as c; c.make_parser().format_help(); print({'numpy', 'astropy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_demo(kind, command, tmp_path):
    status, out, _ = command("demo", "-o", tmp_path, "--detector", kind.__name__.removesuffix("Detector").lower())
    assert status == 0
    assert float(out.split("F1 ")[1][:5]) > 0.9
    assert sorted(path.name for path in tmp_path.iterdir()) == ["catalog.fits", "preview.png", "segmentation.fits"]


def test_detect_then_measure(command, save, field, tmp_path):
    paths = [save(f"{name}.fits", band) for name, band in zip("gri", field.data, strict=True)]
    status, out, _ = command("detect", *paths[:2], "-o", tmp_path / "a", "--check-images", "--zero-point", 25)
    assert (status, out.splitlines()[0]) == (0, "g: g.fits, zero point 25.000 (system unknown)")
    assert (fits.getdata(tmp_path / "a" / "segmentation.fits") == CGODetector()(field.data[:2]).data).all()
    assert fits.getdata(tmp_path / "a" / "noise.fits").shape == field.data[:2].shape
    assert command("measure", tmp_path / "a", paths[2], "-o", tmp_path / "b", "-q") == (0, "", "")
    assert {"total_mag_g", "total_flux_i"} < set(Table.read(tmp_path / "b" / "catalog.fits").colnames)
    assert Result.read(tmp_path / "b").bands == ["g", "r", "i"]


@pytest.mark.parametrize("fault", ["text", "mask", "folder", "exists", "input", "alpha", "threads", "result"])
def test_errors_are_one_line(command, save, field, tmp_path, fault):
    image, out = save("catalog.fits" if fault in ("exists", "input") else "a.fits", field.data[0]), tmp_path / "out"
    before = image.read_bytes()
    arguments, message = {
        "text": (["detect", __file__, "-o", out], "not FITS"),
        "mask": (["detect", image, "-o", out, "--mask", save("m.fits", np.zeros((5, 5)))], "shape"),
        "folder": (["detect", image, "-o", image / "out"], "cannot write"),
        "exists": (["detect", image, "-o", tmp_path], "--overwrite"),
        "input": (["detect", image, "-o", tmp_path, "--overwrite"], "is an input"),
        "alpha": (["detect", image, "-o", out, "--alpha", 5], "alpha"),
        "threads": (["detect", image, "-o", out, "--threads", 0], "threads"),
        "result": (["measure", tmp_path, image, "-o", out], "segmentation.fits"),
    }[fault]
    status, _, error = command(*arguments)
    assert (status, len(error.splitlines())) == (1, 1)
    assert message in error
    assert not out.exists()
    assert image.read_bytes() == before
