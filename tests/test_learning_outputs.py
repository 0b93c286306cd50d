"""Labels, models and scores never replace an input or a user's file, and are of one image, not of a camera."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

from astro_cgo import read
from astro_cgo.errors import InputError, OutputError
from astro_cgo.injection import completeness, measure_psf
from astro_cgo.io.locking import locked
from astro_cgo.io.request import Request
from astro_cgo.labels import Ellipse, Item, Labels, read_labels, write_labels

STARS = [(20, 30, 60, 1.6), (70, 20, 40, 1.6), (50, 70, 80, 1.6)]
LABELS = Labels((96, 96), {key: Item(Ellipse(x, y, 5, 5), "star") for key, (x, y, *_) in enumerate(STARS, 1)})
QUICK = ("--steps", 1, "--batch", 1, "-q")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def image(save, blobs):
    return save("image.fits", blobs(STARS, LABELS.shape))


@pytest.fixture
def our_image(save, blobs):
    """An image that has our mark, as a check image has, so that only its being an input protects it."""
    return save("ours.fits", blobs(STARS, LABELS.shape), CREATOR="astro_cgo 0.2.0")


@pytest.fixture
def refused(command, tmp_path):
    """Assert that a command stops with a message, and changes no file."""

    def refused(message, *arguments):
        before = contents(tmp_path)
        status, _, error = command(*arguments)
        assert (status, message in error) == (1, True), error
        assert contents(tmp_path) == before

    return refused


@pytest.fixture
def training():
    pytest.importorskip("torch")
    from astro_cgo import training  # which switches the runtime's telemetry off

    pytest.importorskip("onnxruntime")
    return training


@pytest.fixture
def model(training, tmp_path):
    return shutil.copy(training.run.SHIPPED, tmp_path / "m.onnx")


@pytest.mark.parametrize("suffix", ["json", "reg", "fits"])
def test_only_our_own_labels_are_replaced(tmp_path, image, refused, suffix):
    path = tmp_path / f"labels.{suffix}"
    write_labels(Labels(LABELS.shape), path)
    write_labels(LABELS, path, overwrite=True)
    assert len(read_labels(path, read(image)).items) == 3

    path.write_bytes(image.read_bytes() if suffix == "fits" else b"the user's")
    with pytest.raises(OutputError, match="not written by astro_cgo"):
        write_labels(LABELS, path, overwrite=True)
    write_labels(LABELS, source := tmp_path / "source.json")
    refused("not written by astro_cgo", "convert", source, "-o", path, "--overwrite")


def test_labels_replace_neither_their_image_nor_their_source(tmp_path, image, our_image, refused):
    labels = replace(LABELS, request=Request([our_image]))
    with pytest.raises(OutputError, match="is an input"):
        write_labels(labels, our_image, overwrite=True)
    write_labels(labels, source := tmp_path / "labels.json")
    refused("is an input", "convert", source, "-o", our_image, "--overwrite")
    refused("is an input", "convert", source, "--image", image, "-o", our_image, "--overwrite")
    refused("is an input", "convert", source, "-o", source, "--overwrite")


@pytest.mark.parametrize("name", ["labels.json", ".labels.json.lock"])
def test_the_annotator_leaves_a_users_files_alone(tmp_path, image, refused, name):
    pytest.importorskip("aiohttp")
    (tmp_path / name).write_text("the user's")
    message = "another program" if name == "labels.json" else "not written by astro_cgo"
    refused(message, "annotate", image, "-o", tmp_path / "labels.json", "--no-browser")


@pytest.mark.parametrize("name", ["scores.ecsv", "precision_recall.png", "completeness.ecsv", "completeness.png"])
def test_scores_replace_only_earlier_scores(tmp_path, image, command, refused, name):
    write_labels(LABELS, truth := tmp_path / "truth.fits")
    arguments = ["evaluate", truth, "--truth", truth]
    if name.startswith("completeness"):
        arguments = ["completeness", image, "--count", 1, "--radii", 0, "--magnitudes", -6]
    arguments += ["-o", tmp_path / "out"]
    assert command(*arguments)[0] == 0
    refused("--overwrite", *arguments)
    assert command(*arguments, "--overwrite")[0] == 0
    (tmp_path / "out" / name).write_text("the user's")
    refused("not written by astro_cgo", *arguments, "--overwrite")


def test_scores_may_be_rewritten_inside_the_result_but_never_over_the_truth(tmp_path, image, command, refused):
    out = tmp_path / "out"
    write_labels(LABELS, truth := tmp_path / "truth.json")
    assert command("detect", image, "-o", out, "--no-preview")[0] == 0
    for _ in range(2):
        assert command("evaluate", out, "--truth", truth, "-o", out, "--overwrite")[0] == 0
    refused("is an input", "evaluate", out, "--truth", out / "scores.ecsv", "-o", out, "--overwrite")


def test_a_model_replaces_only_an_earlier_one_that_it_does_not_start_from(training, model, tmp_path, command, refused):
    refused("--overwrite", "train", "-o", model, *QUICK)
    refused("is an input", "train", "--from", model, "-o", model, "--overwrite", *QUICK)
    (tmp_path / "link.onnx").symlink_to(model)
    with pytest.raises(OutputError, match="is an input"):
        training.train(tmp_path / "link.onnx", training.Recipe(steps=1), start=model, overwrite=True)
    assert command("train", "-o", model, "--overwrite", *QUICK)[0] == 0
    assert model.read_bytes() != training.run.SHIPPED.read_bytes()
    model.write_text("the user's")
    refused("not written by astro_cgo", "train", "-o", model, "--overwrite", *QUICK)


def test_fine_tuning_replaces_none_of_its_data(training, tmp_path, our_image, refused):
    write_labels(replace(LABELS, request=Request([our_image])), path := tmp_path / "labels.json")
    for output in (path, our_image):
        refused("is an input", "train", "--data", path, "-o", output, "--overwrite", *QUICK)
    ours, array = read(our_image), np.zeros(LABELS.shape)
    for data in (
        training.Injected(ours),
        training.Referenced(array, ours),
        training.Labelled(array, read_labels(path)),
    ):
        with pytest.raises(OutputError, match="is an input"):
            training.fine_tune(our_image, [data], overwrite=True, steps=1)


@pytest.mark.parametrize("kind", ["text", "empty", "of another program", "dangling link"])
def test_a_users_file_with_the_checkpoints_name_stays(training, tmp_path, refused, kind):
    import torch

    path = tmp_path / "m.onnx.checkpoint"
    if kind == "of another program":
        torch.save({"format": 1, "step": 3, "network": {}}, path)
    elif kind == "dangling link":
        path.symlink_to(tmp_path / "unmounted")
    else:
        path.write_text("the user's" if kind == "text" else "")
    refused("not a checkpoint", "train", "-o", tmp_path / "m.onnx", "--overwrite", *QUICK)
    assert list(tmp_path.iterdir()) == [path]


def test_a_second_training_to_one_output_is_refused(training, tmp_path):
    output, recipe = tmp_path / "m.onnx", training.Recipe(steps=1, batch=1, side=64)
    errors = []

    def start_another(side, rng):
        with pytest.raises(OutputError, match="another run is training") as caught:
            training.train(output, recipe, overwrite=True, progress=False)
        errors.append(caught.value)
        return training.examples.SimulatedScene.make(side, rng)

    training.train(output, recipe, make_scene=start_another, progress=False)
    assert (len(errors), list(tmp_path.iterdir())) == (1, [output])
    with locked(output, "the lock was not released"):
        assert training.export.from_onnx(output)[1]["steps"] == 1


def test_a_file_that_appears_during_training_stays_and_so_does_the_work(training, tmp_path):
    output, recipe = tmp_path / "m.onnx", training.Recipe(steps=1, batch=1, side=64)

    def intrude(side, rng):
        output.write_text("the user's")
        return training.examples.SimulatedScene.make(side, rng)

    with pytest.raises(OutputError, match="not written by astro_cgo"):
        training.train(output, recipe, make_scene=intrude, overwrite=True, progress=False)
    assert (output.read_text(), (tmp_path / "m.onnx.checkpoint").exists()) == ("the user's", True)


@pytest.fixture
def camera(tmp_path, blobs, make_wcs):
    hdus = fits.HDUList([fits.PrimaryHDU()])
    for chip in (1, 2):
        header = make_wcs(centre=(110 * chip, 48)).to_header()
        hdus.append(fits.ImageHDU(blobs(STARS, LABELS.shape, seed=chip), header, "SCI", ver=chip))
    hdus.writeto(tmp_path / "camera.fits")
    return tmp_path / "camera.fits"


def test_labels_and_scores_ask_for_one_chip(camera, image, tmp_path, refused, command):
    write_labels(LABELS, labels := tmp_path / "labels.fits")
    refused("2 chips", "convert", labels, "--image", camera, "-o", tmp_path / "l.json")
    refused("2 chips", "evaluate", labels, "--truth", labels, "--image", camera, "-o", tmp_path / "out")
    refused("2 chips", "completeness", camera, "-o", tmp_path / "out")
    for function in (completeness, measure_psf, lambda chips: read_labels(labels, chips)):
        with pytest.raises(InputError, match="2 chips"):
            function(read(camera))
    assert command("convert", labels, "--image", f"{camera}[SCI,2]", "-o", tmp_path / "l.json")[0] == 0

    pytest.importorskip("aiohttp")
    refused("2 chips", "annotate", camera, "-o", tmp_path / "new.json", "--no-browser")
    refused("2 chips", "annotate", image, "--reference", camera, "-o", tmp_path / "new.json", "--no-browser")


def test_training_asks_for_one_chip(training, camera, image, tmp_path, refused):
    output = tmp_path / "m.onnx"
    refused("2 chips", "train", "--inject", camera, "-o", output)
    refused("2 chips", "train", "--data", image, "--reference", camera, "-o", output)
    chips = read(camera)
    for data in (training.Injected(chips), training.Labelled(chips, LABELS), training.Referenced(read(image), chips)):
        with pytest.raises(InputError, match="2 chips"):
            training.fine_tune(output, [data])
