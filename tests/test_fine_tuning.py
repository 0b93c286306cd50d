"""Fine-tuning on users' images."""

import numpy as np
import pytest
from astropy.nddata import NDData
from scipy import ndimage

pytest.importorskip("torch")
pytest.importorskip("astro_cgo.training")  # which switches the runtime's telemetry off
pytest.importorskip("onnxruntime")

from astro_cgo import HybridDetector, RCNNDetector
from astro_cgo._threads import SERIAL
from astro_cgo.errors import InputError
from astro_cgo.evaluate import evaluate
from astro_cgo.labels import Ellipse, Item, Labels, Polygon, write_labels
from astro_cgo.simulate import ImagePSF, Survey, simulate_field
from astro_cgo.training import Injected, Labelled, Referenced, fine_tune
from astro_cgo.training.examples import make_example
from astro_cgo.training.export import from_onnx
from astro_cgo.training.targets import centre_targets


@pytest.fixture(scope="module")
def doubled():
    points = np.zeros((41, 41))
    points[[20, 24], [20, 27]] = 1, 0.5
    return Survey(fwhm=(3.3,), psf=ImagePSF(ndimage.gaussian_filter(points, 1.4)), stars=900, galaxies=300, giants=0)


def test_injection_adapts_to_a_double_psf(doubled, tmp_path):
    image, test = (simulate_field(doubled, (640, 640), seed=seed) for seed in (1, 2))
    scores = fine_tune(tmp_path / "m.onnx", [Injected(image.data)], steps=150, side=160, pool=24, progress=False)
    for kind in (RCNNDetector, HybridDetector):
        before, after = (evaluate(kind(model=m)(test.data), None, test.truth) for m in (None, tmp_path / "m.onnx"))
        assert after.missed + len(after.false) < 0.5 * (before.missed + len(before.false))
        assert scores[kind.__name__][1].f1 > scores[kind.__name__][0].f1 + 0.05


def test_only_checked_pixels_that_are_not_held_out_are_trained_on(blobs):
    places = [(x, y) for x in range(20, 240, 30) for y in (25, 65, 105)]
    items = [Item(Ellipse(x, y, 5, 5), "star") for x, y in places]
    items.append(Item(Polygon(((-1, -1, 199.5, -1, 199.5, 79.5, -1, 79.5),)), "checked"))
    image = blobs([(*place, 40, 1.6) for place in places], (128, 256))
    training_set = Labelled(image, Labels(image.shape, dict(enumerate(items, 1))))._prepare(0.2, SERIAL)
    assert (training_set.area, training_set.sources, training_set.validation[0].score(RCNNDetector()).found) == (
        160 * 80,
        10,
        2,
    )
    rng, shapes = np.random.default_rng(0), set()
    for _ in range(25):
        cube, truth = training_set.make_scene(256, rng).draw(rng)
        wanted = truth[truth.wanted]
        assert (len(wanted.boxes), truth.known.sum()) == (10, 160 * 80)
        assert (cube[0][wanted.pixels] > 20).all()
        assert truth.known[wanted.pixels].all()
        shapes.add(cube.shape)
    assert len(shapes) == 2
    example = make_example(training_set.make_scene(256, rng), rng, 0)
    finest = centre_targets(example, example.truth.known.shape).weights[: 64 * 128] > 0
    assert 0 < np.count_nonzero(finest & example.truth.known[::2, ::2].ravel()) == np.count_nonzero(finest)


def test_a_reference_on_another_grid_labels_what_the_image_can_show(blobs, make_wcs):
    rng, wcs, finer = np.random.default_rng(0), make_wcs(0.2, (128, 128)), make_wcs(0.1, (256, 128), 180)
    places = np.indices((8, 8)).reshape(2, -1).T * 30 + rng.uniform(15, 25, (64, 2))
    heights = np.where(np.arange(64) % 2, 20, 0.5)
    image = blobs(np.column_stack([places, heights, np.full(64, 1.6)]), (256, 256))
    there = np.column_stack(finer.world_to_pixel(wcs.pixel_to_world(*places.T)))
    deep = blobs(np.column_stack([there, 30 * heights, np.full(64, 1.6)]), (256, 512))
    training_set = Referenced(NDData(image, wcs=wcs), NDData(deep, wcs=finer))._prepare(0, SERIAL)
    truth = training_set.make_scene(256, rng).truth
    expected = places[(heights > 1) & (np.abs(places[:, 1] - 128) < 64)]
    assert training_set.area == pytest.approx(128 * 256, rel=0.04)
    assert np.sort(truth.boxes[truth.wanted, :2], 0) == pytest.approx(np.sort(expected, 0), abs=0.3)


def test_the_command_mixes_all_three_ways_within_its_time(command, save, field, tmp_path):
    image, deep = (
        save("a.fits", field.data + np.random.default_rng(0).normal(0, 2, field.data.shape)),
        tmp_path / "b.fits",
    )
    save("b.fits", field.data)
    assert command("convert", save("s.fits", field.segments), "--image", deep, "-o", tmp_path / "l.json")[0] == 0
    arguments = ("--data", tmp_path / "l.json", "--data", image, "--reference", deep, "--inject", "--minutes", 0.02)
    status, out, _ = command("train", *arguments, "--detector", "rcnn", "-o", tmp_path / "m.onnx")
    assert (status, out.count("held-out sources"), "whole image counts" in out) == (0, 4, True)
    record = from_onnx(tmp_path / "m.onnx")[1]
    assert (record["tuned"], len(record["data"]), record["steps"] < record["recipe"]["steps"]) == (True, 4, True)
    assert str(tmp_path) not in str(record)
    assert command("detect", image, "--detector", "rcnn", "--model", tmp_path / "m.onnx", "-o", tmp_path / "o")[0] == 0


def test_what_cannot_be_trained_on_is_named(command, save, field, tmp_path):
    image, out = save("a.fits", field.data), tmp_path / "m.onnx"
    write_labels(Labels(field.segments.shape), tmp_path / "bare.json")
    for arguments, message in (
        (["--data", image], "--inject or --reference"),
        (["--inject"], "--data"),
        (["--data", tmp_path / "bare.json"], "does not name its image"),
        (["--inject", image, "--held-out", 2], "held_out"),
        (["--reference", image], "once for each"),
    ):
        assert message in command("train", *arguments, "-o", out)[2]
    for labels, message in ((Labels(field.segments.shape), "nothing to train on"), (Labels((5, 5)), "5 x 5 pixels")):
        with pytest.raises(InputError, match=message):
            fine_tune(out, [Labelled(field.data, labels)])
    assert not out.exists()


def test_each_psf_goes_with_the_labelled_file_in_its_place(command, save, field, blobs, tmp_path, monkeypatch):
    images = [save(f"{name}.fits", band, FILTER=name) for name, band in zip("ig", field.data, strict=False)]
    psfs = [save(f"psf{sigma}.fits", blobs([(15, 15, 1, sigma)], (31, 31), 0)) for sigma in (1, 2)]
    assert command("convert", save("s.fits", field.segments), "--image", *images, "-o", tmp_path / "l.json")[0] == 0
    given = []
    monkeypatch.setattr("astro_cgo.training.fine_tune", lambda _, datasets, **__: given.extend(datasets))
    assert (
        command("train", "--data", tmp_path / "l.json", "--inject", "--psf", *psfs, "-o", tmp_path / "m.onnx")[0] == 0
    )
    assert given[-1].image.names == ["i", "g"]
    assert given[-1].psf[0].sum() < given[-1].psf[1].sum()
