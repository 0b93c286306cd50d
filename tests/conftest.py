import importlib.util
import os
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import astro_cgo
from astro_cgo.cli import main
from astro_cgo.simulate import simulate_field

matplotlib.use("agg")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # some tests import ONNX Runtime themselves

SHARED = Path(__file__).resolve().parents[2] / "shared"
NETWORKS = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="needs ONNX Runtime")


@pytest.fixture(
    params=["CGODetector", *(pytest.param(name, marks=NETWORKS) for name in ("RCNNDetector", "HybridDetector"))]
)
def kind(request):
    """Each detector class in turn."""
    return getattr(astro_cgo, request.param)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference material")
    return SHARED


@pytest.fixture(scope="session")
def simulate():
    """Return cached, read-only fields."""

    @cache
    def simulate(survey="ground", shape=(384, 416), seed=1):
        field = simulate_field(survey, shape, seed=seed)
        field.data.flags.writeable = False
        return field

    return simulate


@pytest.fixture(scope="session")
def field(simulate):
    return simulate()


@pytest.fixture(scope="session")
def blobs():
    """Return an image of round Gaussians, given as rows of x, y, height and sigma, with noise of sigma 1."""

    def blobs(rows, shape=(128, 128), noise=1.0, seed=0):
        y, x = np.indices(shape)
        image = noise * np.random.default_rng(seed).standard_normal(shape)
        for cx, cy, height, sigma in rows:
            image += height * np.exp(-0.5 * ((x - cx) ** 2 + (y - cy) ** 2) / sigma**2)
        return image

    return blobs


@pytest.fixture(scope="session")
def make_wcs():
    def make_wcs(scale=0.2, centre=(100, 100), angle=0.0, sky=(150.0, 2.0), kinds=("RA---TAN", "DEC--TAN")):
        wcs, cos, sin = WCS(naxis=2), np.cos(np.radians(angle)), np.sin(np.radians(angle))
        wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = kinds, sky, np.add(centre, 1)
        wcs.wcs.cd = np.array([[-cos, sin], [sin, cos]]) * scale / 3600
        return wcs

    return make_wcs


@pytest.fixture
def save(tmp_path):
    """Write an image, or a list of (name, image) extensions, and return the path."""

    def save(name, data, wcs=None, **cards):
        header = fits.Header() if wcs is None else wcs.to_header(relax=True)
        header.update(cards)
        if isinstance(data, list):
            keys = [key if isinstance(key, tuple) else (key, 1) for key, _ in data]
            hdus = [
                fits.ImageHDU(image, header, key[0], ver=key[1]) for key, (_, image) in zip(keys, data, strict=True)
            ]
            fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / name)
        else:
            fits.writeto(tmp_path / name, data, header)
        return tmp_path / name

    return save


@pytest.fixture
def command(capsys):
    """Run the command line, and return its status with what it printed and its errors."""

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return command
