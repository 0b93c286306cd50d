"""How well the detectors do on simulations, on the reference fields and on pure noise."""

import importlib.util

import astropy.units as u
import numpy as np
import pytest

from astro_cgo import CGODetector
from astro_cgo.errors import InputError
from astro_cgo.evaluate import evaluate
from astro_cgo.simulate import SURVEYS, Survey, random_survey, simulate_field, simulate_noise

TUNED_SEP = {"cluster": 0.842, "deep": 0.821, "wide": 0.900, "space": 0.844, "crowded": 0.893}
FLOORS = {  # of the mean F1, IoU, blended recall and diffuse recall
    "CGODetector": (0.92, 0.64, 0.55, 0.5),
    "RCNNDetector": (0.945, 0.68, 0.65, 0.6),
    "HybridDetector": (0.95, 0.70, 0.70, 0.6),
}


@pytest.fixture(scope="module")
def score(shared):
    spec = importlib.util.spec_from_file_location("score", shared / "score.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.filterwarnings("ignore:np.append:FutureWarning")
def test_reference_fields(kind, score, shared):
    results = []
    for name, peer in TUNED_SEP.items():
        cube, segments, truth = score.load(shared / "fields" / f"{name}.fits")
        labels = kind()(cube).data
        results.append(score.score(labels, segments, truth))
        assert results[-1]["f1"] > peer
        truth.meta["EDGE"] = score.EDGE
        ours = evaluate(labels, segments, truth)
        assert (ours.f1, ours.iou) == pytest.approx((results[-1]["f1"], results[-1]["iou"]), abs=1e-3)
    mean = score.mean(results)
    for name, floor in zip(("f1", "iou", "blended", "diffuse"), FLOORS[kind.__name__], strict=True):
        assert mean[name] >= floor, name


@pytest.mark.parametrize("survey", SURVEYS)
def test_simulated_surveys(kind, simulate, survey):
    field = simulate(survey, (640, 640), 7)
    result = evaluate(kind()(field.data), field.segments, field.truth)
    assert result.f1 > 0.87
    assert result.iou > 0.56


def noise_cases():
    y, x = np.mgrid[:1500, :1500].astype(np.float32) / 1500

    def noise(bands, correlation=0.0):
        return simulate_noise((bands, *x.shape), correlation=correlation, seed=bands)

    return {
        "white": lambda: noise(1),
        "nine bands": lambda: noise(9),
        "correlated": lambda: noise(3, 1.5),
        "steps in depth": lambda: noise(2) * np.where((x * 4).astype(int) % 2, 3, 1),
        "tilted": lambda: noise(2) + 10 * x,
        "bowl": lambda: noise(3) + 8 * ((x - 0.5) ** 2 + (y - 0.5) ** 2),
        "padded": lambda: (noise(2) + 50) * (x + y > 0.4),
        "photons": lambda: np.random.default_rng(0).poisson(1.0, x.shape),
    }


@pytest.mark.parametrize("case", noise_cases())
def test_pure_noise(kind, case):
    assert len(kind().detect(noise_cases()[case]())) <= 5 * 1.5**2


@pytest.mark.parametrize("alpha", [1e-5, 1e-4])
@pytest.mark.parametrize("case", ["white", "correlated"])
def test_alpha_is_the_false_rate(kind, alpha, case):
    least = 1 / 3 if kind is CGODetector else 1 / 8  # the networks reject some white noise that alpha allows
    assert least < kind(alpha=alpha)(noise_cases()[case]()).n_labels / (alpha * 1500**2) < 3


def test_a_star_on_a_galaxy_is_its_child(kind, blobs):
    stars = [(20 + 30 * i, 15, 80, 1.5) for i in range(7)]
    image = blobs([(128, 128, 30, 20), (128, 128, 100, 5), (150, 140, 150, 1.5), *stars], (256, 256))
    result = kind().detect(image)
    galaxy, star = result.segmentation.data[[128, 140], [128, 150]]
    assert len(result) == 9
    assert result.to_table()["parent"][[galaxy - 1, star - 1]].tolist() == [0, galaxy]


def test_a_diffuse_dwarf_is_found_whole(kind, blobs):
    stars = [(20 + 30 * i, 15, 80, 1.5) for i in range(7)]
    labels = kind()(blobs([(128, 150, 0.7, 14), *stars], (256, 256))).data
    assert labels[150, 128] > 0
    assert 400 < np.count_nonzero(labels == labels[150, 128]) < 4000


def test_the_truth_scores_one(field):
    result = evaluate(field.segments, field.segments, field.truth)
    assert (result.recall, result.iou) == (1, 1)
    assert evaluate(None, field.segments, field.truth).f1 == 0


def test_simulations_are_seeded():
    one, same, other = (simulate_field("ground", (64, 80), seed=seed).data for seed in (1, 1, 2))
    assert (one == same).all()
    assert (one != other).any()
    assert simulate_noise((400, 400), correlation=1.2).std() == pytest.approx(1, rel=0.03)
    with pytest.raises(ValueError, match="noise"):
        Survey(fwhm=(2, 3), noise=(1,))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Survey(fwhm=(0.7 * u.arcsec,)),
        lambda: Survey(fwhm=[0.7, 0.8] * u.arcsec),
        lambda: Survey(correlation=0.1 * u.arcsec),
        lambda: Survey(giant_radius=(4 * u.arcsec, 8 * u.arcsec)),
        lambda: simulate_noise((8, 8), correlation=0.1 * u.arcsec),
        lambda: simulate_field(shape=(1, 1) * u.arcmin),
    ],
)
def test_a_simulation_never_takes_an_angle_for_pixels(make):
    with pytest.raises(InputError, match="no WCS"):
        make()


@pytest.mark.parametrize("seed", range(12))
def test_any_instrument_can_be_measured(seed):
    rng = np.random.default_rng(seed)
    table = CGODetector().detect(simulate_field(random_survey(rng), (160, 200), seed=rng).data).to_table()
    assert np.isfinite(table["x_centroid"] + table["y_centroid"]).all()
