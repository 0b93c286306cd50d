"""Scores, curves, and completeness by injection."""

import astropy.units as u
import numpy as np
import pytest
from astropy.nddata import NDData
from astropy.table import Table
from scipy import ndimage

from astro_cgo import CGODetector, read
from astro_cgo.errors import InputError
from astro_cgo.evaluate import evaluate, precision_recall
from astro_cgo.injection import completeness, measure_psf
from astro_cgo.labels import Item, Labels, Polygon, write_labels
from astro_cgo.simulate import ImagePSF, Survey, simulate_field


def test_the_curve_is_the_score_of_each_cut(field):
    result = CGODetector(alpha=1e-3).detect(field.data)
    labels, ranks = result.segments.labels, result.segments.significance
    curve = precision_recall(evaluate(labels, None, field.truth), ranks)
    for row in curve[::17]:
        cut = evaluate(labels * np.pad(ranks >= row["threshold"], (1, 0))[labels], None, field.truth)
        assert (cut.precision, cut.recall) == pytest.approx((row["precision"], row["recall"]))


def test_evaluate_takes_any_segmentation_and_any_truth(command, save, field, make_wcs, tmp_path):
    wcs, image = make_wcs(), save("image.fits", field.data)
    result = CGODetector().detect(field.data, wcs=wcs)
    result.write(tmp_path / "result", preview=False)
    labels = result.segments.labels
    foreign = save("$a_{$.fits", np.where(labels > 0, labels * 1e6, np.nan), wcs)
    catalog = field.truth["snr", "target", "visible"]
    catalog["RA"], catalog["DEC"] = wcs.pixel_to_world_values(field.truth["px"], field.truth["py"])
    catalog.write(tmp_path / "truth.ecsv")

    def scores(truth, *more):
        arguments = ("evaluate", tmp_path / "result", foreign, "--truth", truth, "-o", tmp_path / "out", "--overwrite")
        assert command(*arguments, *more)[0] == 0
        return Table.read(tmp_path / "out" / "scores.ecsv")

    table = scores(tmp_path / "truth.ecsv", "--image", image)
    assert list(table["f1"]) == [evaluate(labels, field.segments, field.truth).f1] * 2
    assert list(table["ranked_by"]) == ["significance", "S/N"]
    assert (tmp_path / "out" / "precision_recall.png").read_bytes()[1:4] == b"PNG"
    assert (scores(foreign)["iou"] > 0.99).all()
    assert (scores(tmp_path / "result" / "segmentation.fits")["iou"] > 0.99).all()

    # Sources are left out on the right, which counts against the detector only if that side is checked.
    items = {k: item for k, item in Labels.from_segmentation(labels).items.items() if item.shape.centre[0] < 230}
    left = {10**6: Item(Polygon(((0, 0, 200, 0, 200, 400, 0, 400),)), "checked")}
    for name, more, exact in (
        ("a.json", left, True),
        ("b.reg", left, True),
        ("c.json", {}, False),
        ("d.fits", left, True),
    ):
        write_labels(Labels(labels.shape, items | more), tmp_path / name)
        assert (scores(tmp_path / name)["f1"] == 1).all() == exact
    assert "pixels" in command("evaluate", save("s.fits", labels[1:]), "--truth", foreign, "-o", tmp_path / "o")[2]


def test_the_stack_of_stars_holds_a_second_peak_and_a_ghost_and_nothing_else():
    points = np.zeros((81, 81))
    points[[40, 44, 60], [40, 47, 20]] = 1, 0.5, 0.1
    true = ImagePSF(ndimage.gaussian_filter(points, 1.4))
    found = measure_psf(simulate_field(Survey(fwhm=(3.3,), psf=true, stars=400), seed=3).data).images[0]
    half = len(found) // 2
    middle = found[half - 40 : half + 41, half - 40 : half + 41]
    assert middle.sum() > 0.99
    assert np.abs(middle - true.images[0]).sum() < 0.15
    assert middle[54:67, 14:27].sum() == pytest.approx(0.1 / 1.6, rel=0.15)


def test_stars_are_half_recovered_at_the_significant_level(blobs):
    psf, image = blobs([(15, 15, 1, 1.5)], (31, 31), 0), 3 * blobs([], (400, 400))
    five_sigma = -2.5 * np.log10(5 * 3 * np.sqrt(4 * np.pi) * 1.5)
    before, magnitudes = image.copy(), five_sigma + np.array([-0.7, 0.15, 1.3])
    table = completeness(image, CGODetector(fwhm=3.5), magnitudes=magnitudes, radii=[0, 6], count=150, psf=psf)
    assert list(table["completeness"][:3]) == pytest.approx([1, 0.5, 0], abs=0.15)
    assert (table["completeness"][3:5] < table["low"][:2]).all()
    assert (image == before).all()


def test_the_completeness_command_uses_the_zero_point(command, save, field, tmp_path):
    path = save("r.fits", field.data[1], MAGZERO=30.0)
    status, out, _ = command("completeness", path, "--count", 10, "--radii", 0, 4, "-o", tmp_path / "out")
    stars = (table := Table.read(tmp_path / "out" / "completeness.ecsv"))[table["radius"] == 0]
    assert (status, table.meta["zero_point"], "half-light radius" in out) == (0, 30, True)
    assert (stars["completeness"][0] > 0.7, stars["completeness"][-1] < 0.2) == (True, True)
    faintest = np.nanpercentile(CGODetector().detect(read(path)).to_table()["total_mag_r"], 90)
    assert stars["magnitude"][stars["completeness"] > 0.4].max() == pytest.approx(faintest, abs=0.8)
    assert (tmp_path / "out" / "completeness.png").exists()


def test_radii_may_be_angles(blobs, make_wcs):
    image = blobs([], (160, 160))
    settings = {"magnitudes": [-5, -3], "count": 4, "psf": blobs([(15, 15, 1, 1.5)], (31, 31), 0)}
    expected = completeness(image, radii=[0, 4.5], **settings)
    for radii in ([0, 0.9] * u.arcsec, [0, 0.015 * u.arcmin], [0, 4.5] * u.pix):
        table = completeness(NDData(image, wcs=make_wcs(0.2)), radii=radii, **settings)
        assert list(table["radius"]) == pytest.approx([0, 0, 4.5, 4.5], rel=1e-6)
        assert list(table["recovered"]) == list(expected["recovered"])
    with pytest.raises(InputError, match="no WCS"):
        completeness(image, radii=1 * u.arcsec)
    with pytest.raises(InputError, match="be an angle"):
        completeness(NDData(image, wcs=make_wcs()), radii=[1 * u.arcsec**2])


def test_the_completeness_command_takes_angles(command, save, blobs, make_wcs, tmp_path):
    path = save("r.fits", blobs([], (160, 160)), make_wcs(0.2))
    arguments = ("--fwhm", "0.7arcsec", "--radii", 0, "0.9arcsec", "--magnitudes", -7, "--count", 4)
    assert command("completeness", path, *arguments, "-o", tmp_path / "out")[0] == 0
    table = Table.read(tmp_path / "out" / "completeness.ecsv")
    assert list(table["radius"]) == pytest.approx([0, 4.5], rel=1e-6)
    assert list(table["recovered"]) == [4, 4]


def test_labels_may_be_any_whole_numbers(field):
    labels = CGODetector()(field.data).data
    truth = field.truth.copy()
    truth["label"] = truth["label"] * 10**12
    plain = evaluate(labels, field.segments, field.truth)
    huge = evaluate(labels * np.int64(10**12), field.segments * np.int64(10**12), truth)
    assert (huge.matches == plain.matches * 10**12).all()
    assert (huge.f1, huge.iou) == (plain.f1, plain.iou)
    assert evaluate(None, None, truth).missed == truth["target"].sum()


def test_what_cannot_be_scored_is_named(field):
    labels, truth = field.segments, field.truth
    shifted = truth.copy()
    shifted["px"] -= 100
    for arguments, message in (
        ((labels - 1, None, truth), "whole numbers"),
        ((labels / 2, None, truth), "whole numbers"),
        ((labels, labels[1:], truth), "true segments"),
        ((labels, None, shifted), "lie off"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(*arguments)
    with pytest.raises(InputError, match="within"):
        evaluate(labels, None, truth, within=labels[1:] > 0)
    with pytest.raises(InputError, match="ranks has 3"):
        precision_recall(evaluate(labels, None, truth), np.ones(3))
