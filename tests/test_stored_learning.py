"""Labels, models and checkpoints in each released format open whole. Release 0.2.0 wrote the files."""

import lzma
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from astro_cgo import RCNNDetector, read
from astro_cgo.detectors.networks.runtime import disable_telemetry
from astro_cgo.io.overwriting import is_ours
from astro_cgo.io.reader import read_one
from astro_cgo.labels import Ellipse, Item, Labels, Polygon, read_labels
from astro_cgo.labels.matching import check_image, digests

DATA = Path(__file__).parent / "data"
LABELS = DATA / "labels-1"
ITEMS = {
    1: Item(Ellipse(15.25, 10.5, 6, 2.5, 30), "galaxy", "edited", 'two arms; 5% {é} "x"'),
    2: Item(Ellipse(16, 11, 1.2, 1.2), "star", "detector"),
    3: Item(Polygon(((30.3, 20.2, 37.4, 21.1, 33.2, 27.7), (2.2, 25.3, 6.7, 25.3, 6.7, 29.4))), origin="added"),
    4: Item(Polygon(((-0.5, -0.5, 25.5, -0.5, 25.5, 31.5, -0.5, 31.5),)), "checked"),
}


def unpacked(name, path):
    """The weights in these files are constants, one for each layer, so that they compress."""
    path.write_bytes(lzma.decompress((DATA / name).read_bytes()))
    return path


def constant_of(position):
    return 2.0**-12 * (position % 7 - 3)


@pytest.mark.parametrize("suffix", ["json", "reg", "fits"])
def test_labels_1(suffix):
    image = read(LABELS / "r.fits") if suffix == "reg" else None
    labels, expected = read_labels(LABELS / f"labels.{suffix}", image), Labels((32, 40), ITEMS)
    if suffix == "fits":  # which holds pixels, not shapes
        assert [replace(item, shape=None) for item in labels.items.values()] == [
            replace(item, shape=None) for item in ITEMS.values()
        ]
    else:
        assert labels.items == ITEMS
    assert (labels.segmentation() == expected.segmentation()).all()
    assert (labels.checked() == expected.checked()).all()
    assert labels.wcs.pixel_to_world_values(20, 16) == pytest.approx((150, 2))


def test_labels_1_find_and_recognise_their_image():
    labels = read_labels(LABELS / "labels.json")
    image = read_one(labels.request)
    assert sorted(image.names) == ["g", "r"]
    assert sorted(digests(image)) == sorted(labels.digests)
    check_image(replace(labels, wcs=None), image, "the labels")


def test_the_formats_with_a_record_are_known_as_ours(tmp_path):
    for path in (LABELS / "labels.json", LABELS / "labels.fits", unpacked("model-1.onnx.xz", tmp_path / "m.onnx")):
        assert is_ours(path)
    assert not is_ours(LABELS / "r.fits")


def test_labels_1_are_converted_in_another_folder(command, tmp_path):
    folder = shutil.copytree(LABELS, tmp_path / "moved")
    assert command("convert", folder / "labels.json", "-o", tmp_path / "new.json")[0] == 0
    labels = read_labels(tmp_path / "new.json")
    assert labels.items == ITEMS
    assert labels.request.paths == [folder / "r.fits", folder / "g.fits"]


def test_model_1_runs(tmp_path, field):
    disable_telemetry()
    pytest.importorskip("onnxruntime")
    detector = RCNNDetector(model=unpacked("model-1.onnx.xz", tmp_path / "m.onnx"))
    assert detector._open_model().record["data"] == ["0123456789abcdef"]
    # Its centre map says "no" everywhere, and as a fine-tuned model it is believed even about bright stars.
    assert len(detector.detect(field.data)) == 0


def test_model_1_is_trained_further(tmp_path):
    pytest.importorskip("torch")
    from astro_cgo.training import Recipe, train
    from astro_cgo.training.export import from_onnx

    start = unpacked("model-1.onnx.xz", tmp_path / "m.onnx")
    network, record = from_onnx(start)
    for position, (name, weight) in enumerate(network.named_parameters()):
        if "normalisation" not in name:
            assert (weight == (-4 if "centres" in name and "bias" in name else constant_of(position))).all()
    train(tmp_path / "new.onnx", Recipe(steps=1, side=64), start=start, progress=False)
    new_record = from_onnx(tmp_path / "new.onnx")[1]
    assert (new_record["earlier"], new_record["tuned"]) == (record, True)


def test_checkpoint_1_resumes(tmp_path):
    pytest.importorskip("torch")
    from astro_cgo.training import Recipe, train
    from astro_cgo.training.export import from_onnx
    from astro_cgo.training.modules import Network
    from astro_cgo.training.trainer import Trainer

    checkpoint = unpacked("checkpoint-1.xz", tmp_path / "m.onnx.checkpoint")
    recipe = Recipe(steps=3, side=64, pool=2, reuse=1)
    trainer = Trainer(Network(), recipe, origin={"start": None, "data": "simulated"})
    trainer.resume(checkpoint)
    assert (trainer.step, trainer.seconds_spent) == (2, 1.5)
    assert all((velocity == 2.0**-10).all() for velocity in trainer.optimiser.velocities)
    assert {float(state["exp_avg_sq"].max()) for state in trainer.optimiser.adam.state.values()} == {2.0**-8}

    # One step is left, which moves the constant weights far less than random ones would be scattered.
    train(tmp_path / "m.onnx", recipe, progress=False)
    network, record = from_onnx(tmp_path / "m.onnx")
    assert (record["steps"], checkpoint.exists()) == (3, False)
    saved, trained = (one.backbone.stem.weight.detach().numpy() for one in (trainer.network, network))
    assert 0 < np.abs(trained - saved).max() < 0.01
