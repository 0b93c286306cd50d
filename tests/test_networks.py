"""What only the network detectors do."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from astro_cgo import HybridDetector, RCNNDetector
from astro_cgo.detectors.networks import layout
from astro_cgo.detectors.networks.model import SHIPPED, open_model
from astro_cgo.detectors.networks.parameters import InferenceParameters
from astro_cgo.detectors.networks.runtime import disable_telemetry
from astro_cgo.errors import DeviceError, InputError, MissingExtraError
from astro_cgo.evaluate import evaluate
from astro_cgo.simulate import Survey

disable_telemetry()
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
    monkeypatch.setattr(kind, "_parameters", InferenceParameters(tile_size=224))
    tiled = kind()(field.data)
    assert abs(tiled.n_labels - whole.n_labels) <= 2
    assert np.mean((tiled.data > 0) != (whole.data > 0)) < 0.005


def test_a_galaxy_larger_than_a_tile_stays_whole(kind, simulate, monkeypatch):
    field = simulate(Survey(giants=0, diffuse=0, galaxies=100), (1400, 1400))
    y, x = np.indices((1400, 1400))
    radius = np.hypot(x - 690, (y - 720) / 0.7)
    monkeypatch.setattr(kind, "_parameters", InferenceParameters(tile_size=352))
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


def edited_model(path, change):
    """Write the shipped model, after a change to its two branches, which are given by name."""
    onnx = pytest.importorskip("onnx")
    model = onnx.load(SHIPPED)
    change({branch.name: branch.g for branch in model.graph.node[0].attribute})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, -1e30])
@pytest.mark.parametrize("weight", ["backbone.centres.0.bias", "heads.values.bias", "heads.mask.bias"])
def test_a_models_wild_outputs_are_refused(kind, field, tmp_path, weight, value):
    def spoil(branches):
        (bias,) = (one for graph in branches.values() for one in graph.initializer if one.name == weight)
        bias.raw_data = np.full(bias.dims, value, np.float32).tobytes()

    with pytest.raises(InputError, match="NaN or huge"):
        kind(model=edited_model(tmp_path / "m.onnx", spoil))(field.data[:, :96, :96])


@pytest.mark.parametrize("sign", [-1, 1])
def test_boxes_far_off_the_image_do_no_harm(kind, field, tmp_path, sign):
    def spoil(branches):
        for bias in (one for graph in branches.values() for one in graph.initializer):
            if bias.name in ("backbone.centres.2.bias", "heads.values.bias"):
                values = np.full(bias.dims, sign * 9e5, np.float32)
                values[0] = 1.0  # a logit that is accepted, after a second pass
                bias.raw_data = values.tobytes()

    result = kind(model=edited_model(tmp_path / "m.onnx", spoil)).detect(field.data[:, :128, :128])
    assert result.segments.labels.max() == len(result) == len(result.to_table())
    assert all(chance.size <= 128**2 for _, chance in result.masks.values())


@pytest.mark.parametrize("branch", ["then_branch", "else_branch"])
def test_a_models_outputs_must_have_our_shapes(field, tmp_path, branch):
    def swap(branches):
        first, second = branches[branch].output
        first.name, second.name = second.name, first.name

    with pytest.raises(InputError, match="another type or shape"):
        RCNNDetector(model=edited_model(tmp_path / "m.onnx", swap))(field.data[:, :96, :96])


FORKING = """
import multiprocessing, os, sys
from astro_cgo import RCNNDetector
from astro_cgo.simulate import simulate_field

data = simulate_field(shape=(128, 128)).data
detector = RCNNDetector(n_threads=2, device="cpu")

def count(_=None):
    return detector(data).n_labels

expected = count()
for child_detects in (False, True):
    if (child := os.fork()) == 0:
        sys.exit(child_detects and count() != expected)
    assert os.waitpid(child, 0)[1] == 0
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(count, range(2)) == [expected] * 2
assert count() == expected
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe on Linux alone")
def test_a_forked_child_detects_and_exits():
    with subprocess.Popen([sys.executable, "-c", FORKING], start_new_session=True) as process:
        try:
            assert process.wait(120) == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # its own group, which holds the child that hangs
            raise
