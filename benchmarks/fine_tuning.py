"""Fine-tune on an instrument with a double or a trailed PSF and a ghost, and count the errors on other fields of it."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import common  # noqa: F401
import numpy as np
from scipy import ndimage

import astro_cgo
from astro_cgo.evaluate import Score, evaluate
from astro_cgo.labels import Ellipse, Item, Labels
from astro_cgo.simulate import ImagePSF, Survey, simulate_field
from astro_cgo.simulate.exposure import expose
from astro_cgo.simulate.field import render_sky

TEST_SEEDS = (901, 902, 903)


def odd_survey(kind):
    """A star has a ghost with 6% of its light. It is trailed by 14 pixels, or by 4 with a copy 8 pixels off at 45%."""
    (y, x), (length, copy) = np.mgrid[-45:46, -45:46], {"double": (4, 0.45), "trailed": (14, 0)}[kind]

    def trail(fwhm, dx, dy):
        steps = np.linspace(-0.5, 0.5, 29)[:, None, None] * length
        image = ((1 + 1.04 * ((x - dx - 0.5 * steps) ** 2 + (y - dy + 0.87 * steps) ** 2) / fwhm**2) ** -3).sum(0)
        return image / image.sum()

    ghost = ndimage.gaussian_filter(1.0 * (np.hypot(x + 24, y - 17) < 4), 1)
    psf = [trail(fwhm, 0, 0) + copy * trail(fwhm, 7, 4) + 0.06 * ghost / ghost.sum() for fwhm in (3.4, 3.0, 2.8)]
    return Survey(fwhm=(4.0, 3.7, 3.5), noise=(1, 1.1, 1.5), psf=ImagePSF(psf), stars=250, galaxies=600)


def draw_labels(field):
    """Return an ellipse for each source above S/N 4, about as large as its true segment."""
    items, boxes = {}, ndimage.find_objects(field.segments)
    for source in field.truth[field.truth["visible"] & (field.truth["snr"] > 4)]:
        rows, columns = box = boxes[source["label"] - 1]
        pieces = ndimage.label(field.segments[box] == source["label"])[0]
        y, x = np.nonzero(pieces == pieces[source["py"] - rows.start, source["px"] - columns.start])
        offsets = np.array([x + columns.start - source["x"], y + rows.start - source["y"]])
        variances, axes = np.linalg.eigh(offsets @ offsets.T / len(x) + np.eye(2) / 12)
        b, a = 2 * np.sqrt(variances)
        shape = Ellipse(source["x"], source["y"], a, b, np.degrees(np.arctan2(axes[1, 1], axes[0, 1])))
        items[int(source["label"])] = Item(shape, "star" if source["kind"] == "star" else "galaxy")
    return Labels(field.segments.shape, items)


def make_lesson(way, survey, side):
    from astro_cgo import training

    field = simulate_field(survey, (side, side), seed=900)
    if way == "labels":
        return training.Labelled(field.data, draw_labels(field))
    if way == "inject":
        return training.Injected(field.data)
    rng = np.random.default_rng(900)  # the same sources, with a plain PSF and 2.2 times the S/N
    plain = replace(survey, psf=None)
    return training.Referenced(field.data, expose(2.2 * render_sky(plain, (side, side), rng).light, plain, rng))


def report(name, model, fields):
    for kind in (astro_cgo.RCNNDetector, astro_cgo.HybridDetector):
        score = Score.pooled([evaluate(kind(model=model)(one.data), one.segments, one.truth) for one in fields])
        print(f"{name:10}{kind.__name__:16}{score}; {score.missed} missed, {len(score.false)} false", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=["labels", "inject", "reference"])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--psf", choices=("double", "trailed"), default="double")
    parser.add_argument("--side", type=int, default=2048, help="of the field that is trained on")
    options = parser.parse_args()
    survey = odd_survey(options.psf)
    fields = [simulate_field(survey, seed=seed) for seed in TEST_SEEDS]
    report("shipped", None, fields)
    for way in options.ways:
        lesson, start = make_lesson(way, survey, options.side), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            astro_cgo.training.fine_tune(
                model := Path(folder, "m.onnx"), [lesson], minutes=options.minutes, n_threads=2
            )
            print(f"{time.perf_counter() - start:.0f} s")
            report(way, model, fields)


if __name__ == "__main__":
    main()
