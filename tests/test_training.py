"""Training, and the export to ONNX."""

from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("torch")
pytest.importorskip("astro_cgo.training")  # which switches the runtime's telemetry off
pytest.importorskip("onnxruntime")

import onnx
import torch

from astro_cgo import RCNNDetector
from astro_cgo.detectors.networks.layout import ATTRIBUTES, head_inputs
from astro_cgo.detectors.networks.model import SHIPPED, Model
from astro_cgo.errors import InputError, OutputError
from astro_cgo.training import Recipe
from astro_cgo.training.examples import SimulatedScene, make_example, turn_image
from astro_cgo.training.export import from_onnx, to_onnx
from astro_cgo.training.losses import losses
from astro_cgo.training.modules import Network
from astro_cgo.training.trainer import Trainer

SMALL = Recipe(steps=8, side=96, pool=3, reuse=1)


def fresh():
    network = Network()
    network.init(torch.Generator().manual_seed(0))
    return network


@pytest.fixture(scope="module")
def example():
    rng = np.random.default_rng(3)
    return make_example(SimulatedScene.make(150, rng), rng, 1.0)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_onnx_agrees_with_pytorch(example, count):
    network, _ = from_onnx(SHIPPED)
    model, feed = Model(to_onnx(network, {}), "test", "cpu", 1), example.inputs.tile(slice(0, 100), slice(0, None))
    rng = np.random.default_rng(count)
    boxes = rng.uniform(2, 60, (count, 5))
    more = head_inputs(boxes, rng.random((count, ATTRIBUTES)), example.inputs.conditions, feed["planes"].shape[2:])
    features, centres = model.backbone(feed)
    with torch.no_grad():
        expected = network.backbone(*map(torch.from_numpy, feed.values()))
        expected += network.heads(expected[0], *map(torch.from_numpy, more.values()))
    for ours, theirs in zip((features.numpy(), centres, *model.heads(features, more)), expected, strict=True):
        assert_allclose(ours, theirs.numpy(), atol=2e-3, rtol=1e-3)


def test_the_shipped_model_records_its_two_runs():
    record = from_onnx(SHIPPED)[1]
    assert record["earlier"]["recipe"] == asdict(Recipe(bfloat16=True))
    assert record["recipe"] == asdict(Recipe(steps=12000, rate=0.003, seed=1, bfloat16=True))
    assert (record["data"], record["tuned"]) == ("simulated", False)


@pytest.mark.parametrize("turn", range(8))
def test_truth_turns_with_the_image(turn):
    truth, image = SimulatedScene.make(96, np.random.default_rng(1)).truth, np.arange(96 * 96).reshape(96, 96)
    before, after = (np.rint(one.boxes[:, :2]).astype(int) for one in (truth, truth.turned(turn, image.shape)))
    assert (turn_image(image, turn)[after[:, 1], after[:, 0]] == image[before[:, 1], before[:, 0]]).all()


def test_training_learns(example):
    network = fresh()

    def loss():
        return losses(network, example, 0.5, np.random.default_rng(0))["centre"].item()

    before = loss()
    Trainer(network, Recipe(steps=60, side=128, pool=12)).run(progress=False)
    assert loss() < 0.75 * before


def test_a_resumed_run_is_the_same_run(tmp_path):
    whole, first, second = fresh(), fresh(), Network()
    Trainer(whole, SMALL).run(n_threads=1, progress=False)
    Trainer(first, SMALL).run(tmp_path / "state", progress=False, until=3)
    Trainer(second, SMALL).run(tmp_path / "state", progress=False)
    assert all(torch.equal(*pair) for pair in zip(whole.parameters(), second.parameters(), strict=True))
    with pytest.raises(InputError, match="other settings"):
        Trainer(second, Recipe(seed=1)).resume(tmp_path / "state")


def test_a_checkpoint_cannot_run_code(tmp_path):
    torch.save({"step": Recipe()}, tmp_path / "state")
    with pytest.raises(OutputError, match="not a checkpoint"):
        Trainer(Network(), SMALL).resume(tmp_path / "state")


def test_the_command_trains_the_shipped_model_further(command, tmp_path, field):
    assert command("train", "--from", "shipped", "--steps", 2, "--rate", 1e-5, "-o", tmp_path / "m.onnx", "-q")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    counts = [RCNNDetector(model=model)(field.data).n_labels for model in (None, tmp_path / "m.onnx")]
    assert counts[1] == pytest.approx(counts[0], rel=0.1)


@pytest.mark.parametrize("fault", ["no graph", "a weight is missing", "not finite"])
def test_a_damaged_model_is_not_trained_further(tmp_path, fault):
    model = onnx.load(SHIPPED)
    weights = model.graph.node[0].attribute[0].g.initializer
    if fault == "no graph":
        model.ClearField("graph")
    elif fault == "a weight is missing":
        del weights[0]
    else:
        weights[0].raw_data = np.full(weights[0].dims, np.nan, np.float32).tobytes()
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="damaged"):
        from_onnx(tmp_path / "m.onnx")
