"""What only the network detectors do."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from astro_cgo import HybridDetector, RCNNDetector
from astro_cgo.detectors.networks import inference, layout
from astro_cgo.detectors.networks.model import SHIPPED, open_model
from astro_cgo.errors import DeviceError, InputError, MissingExtraError
from astro_cgo.evaluate import evaluate
from astro_cgo.simulate import Survey

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(params=[RCNNDetector, HybridDetector])
def kind(request):
    return request.param


def test_samples_are_bilinear_on_their_level():
    shape, rng = (64, 96), np.random.default_rng(0)
    heights, widths, starts = layout.level_sizes(shape)
    table = rng.random(starts[-1])
    box = np.array([[50.3, 7.6, 10.0, 9.0, 3.0]])
    feed = layout.head_inputs(box, np.zeros((1, layout.ATTRIBUTES)), np.zeros(layout.CONDITIONS), shape)
    steps = ((np.arange(layout.GRID) + 0.5) * 2 / layout.GRID - 1) * layout.WINDOW
    places = (np.array(np.meshgrid(7.6 + 9 * steps, 50.3 + 10 * steps, indexing="ij")) + 0.5) / 4 - 0.5
    level = table[starts[1] : starts[2]].reshape(heights[1], widths[1])
    expected = ndimage.map_coordinates(level, places, order=1, mode="grid-constant")
    assert_allclose((table[feed["rows"]] * feed["weights"]).sum(0)[0, : layout.GRID**2], expected.ravel(), atol=1e-5)


def test_scores_classes_and_soft_masks(kind, simulate):
    field = simulate("ground", (640, 640), 7)
    result = kind().detect(field.data)
    table, labels = result.to_table(), result.segmentation.data
    assert ((table["score"] > 0) & (table["score"] <= 1)).all()
    matches = evaluate(labels, field.segments, field.truth).matches
    bright = (matches > 0) & field.truth["target"] & (field.truth["snr"] > 20)
    expected = np.where(field.truth["kind"][bright] == "star", "star", "galaxy")
    assert np.mean(table["class"][matches[bright] - 1] == expected) > 0.93

    assert list(result.masks) == list(table["label"])
    cover = np.zeros(labels.shape)
    for label, (slices, chance) in result.masks.items():
        cover[slices] += chance > 0.5
        assert chance[labels[slices] == label].mean() > 0.3
    assert cover.max() >= 2
    assert result.settings["provider"] in onnxruntime.get_available_providers()


def test_tiles_leave_no_seams(kind, simulate, monkeypatch):
    field = simulate("ground", (640, 640), 7)
    whole = kind()(field.data)
    monkeypatch.setattr(inference, "TILE", 224)
    tiled = kind()(field.data)
    assert abs(tiled.n_labels - whole.n_labels) <= 2
    assert np.mean((tiled.data > 0) != (whole.data > 0)) < 0.005


def test_a_galaxy_larger_than_a_tile_stays_whole(kind, simulate, monkeypatch):
    field = simulate(Survey(giants=0, diffuse=0, galaxies=100), (1400, 1400))
    y, x = np.indices((1400, 1400))
    radius = np.hypot(x - 690, (y - 720) / 0.7)
    monkeypatch.setattr(inference, "TILE", 352)
    labels = kind()(field.data + 40 * np.exp(-radius / 85) + 200 * np.exp(-radius / 10)).data
    assert np.mean(labels[radius < 330] == labels[720, 690]) > 0.9


def test_the_shipped_model_is_small():
    assert SHIPPED.stat().st_size < 8e6


def test_bad_models(tmp_path):
    content = SHIPPED.read_bytes()
    cases = {"damaged": content[:100_000], "not a model of": content.replace(b'"format"', b'"formal"')}
    cases["newer"] = content.replace(b'"format": 1', b'"format": 9')
    for message, changed in cases.items():
        (tmp_path / "m.onnx").write_bytes(changed)
        with pytest.raises(InputError, match=message):
            RCNNDetector(model=tmp_path / "m.onnx")
    with pytest.raises(InputError, match="cannot read"):
        RCNNDetector(model=tmp_path / "absent.onnx")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("claims_cuda", [False, True])
def test_cuda_is_never_faked(monkeypatch, claims_cuda, field):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("needs a runtime without CUDA")
    open_model.cache_clear()
    if claims_cuda:
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(DeviceError, match="cuda"):
        RCNNDetector(device="cuda")
    assert RCNNDetector().detect(field.data).settings["provider"] == "CPUExecutionProvider"


def test_a_missing_runtime_names_the_extra(monkeypatch):
    open_model.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingExtraError, match=r"\[cpu\]"):
        RCNNDetector()
