"""The detector's tunable numbers: each must reach the code, or the kernel, that it is meant for."""

import json
import pickle
from dataclasses import fields, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from astro_cgo import Band, CGODetector, Observation
from astro_cgo._threads import SERIAL
from astro_cgo.calibration.calibrate import calibrate
from astro_cgo.detectors.cgo.parameters import DEFAULT_PARAMETERS
from astro_cgo.errors import InputError
from astro_cgo.filtering.channels import DEFAULT_ALPHA, make_channels
from astro_cgo.priors.deblending import split_segments
from astro_cgo.priors.parameters import DeblendParameters
from astro_cgo.registration import observe
from astro_cgo.scene.candidates import Candidates
from astro_cgo.scene.fitting import Scene
from astro_cgo.scene.parameters import ProfileParameters


def changed(group, **values):
    return replace(DEFAULT_PARAMETERS, **{group: replace(getattr(DEFAULT_PARAMETERS, group), **values)})


@pytest.fixture(scope="module")
def data(simulate):
    return simulate("nearby", (384, 416), 2).data


@pytest.fixture(scope="module")
def usual(data):
    return CGODetector()(data).data


@pytest.mark.parametrize(
    ("group", "name", "value"),
    [
        ("filtering", "source_width", 1.5),
        ("filtering", "sharp_blur", 2.0),
        ("nodes", "blend_threshold_offset", -5.0),
        ("residuals", "hidden_contrast", 100.0),
        ("parts", "arm_min_size", 0.1),
        # Kernels read these.
        ("profiles", "ring_quantile", 0.1),
        ("profiles", "edge_share", 0.1),
        ("residuals", "clip_snr", 0.01),
    ],
)
def test_a_changed_field_changes_the_labels(data, usual, group, name, value):
    labels = CGODetector()._with_parameters(changed(group, **{name: value}))(data).data
    assert not np.array_equal(labels, usual)


def test_the_kernel_reads_every_profile_parameter(data):
    channels = make_channels(calibrate(observe(data)), DEFAULT_ALPHA, SERIAL)
    table = CGODetector().detect(data).to_table()
    centres = np.column_stack([table["x_centroid"], table["y_centroid"]])[np.argsort(-table["significance"])]
    scale = channels.filtered_psf_sigma * np.where(np.arange(len(centres)) % 10 == 9, 2, 1)

    def fit(parameters):
        scene = Scene(channels, parameters)
        scene.fit(Candidates(centres, scale, 1.0, 0.1, np.where(np.arange(len(centres)) % 2, 3.0, 0.0)))
        return scene.residual.tobytes() + scene.owners.tobytes()

    def others(name, value):
        """Return a far lower and a higher value that are allowed."""
        if name in ("shape_step", "plateau_span"):
            return 1.1, 2.0
        return 0.05 * value, (1.2 if value < 1 else 9) * value

    default = ProfileParameters()
    expected = fit(default)
    idle = [
        field.name
        for field in fields(default)
        if all(fit(replace(default, **{field.name: value})) == expected for value in others(field.name, field.default))
    ]
    assert idle == ["unowned_snr"]  # it is used after the fit


def test_the_rules_for_saturated_stars_are_passed_down(blobs):
    image = blobs([(58, 64, 3000, 2), (70, 64, 2500, 2)])
    mask = np.zeros(image.shape, bool)
    mask[60:69, 60:69] = True
    detector = CGODetector(fwhm=4.7)
    apart = detector._with_parameters(changed("saturation", min_star_snr=1e9))
    assert len(set(detector(image, mask=mask).data[64, [57, 71]])) == 1
    assert len(set(apart(image, mask=mask).data[64, [57, 71]])) == 2


def test_other_values_are_recorded_and_leave_the_detector_alone(data, usual):
    detector = CGODetector()
    other = pickle.loads(pickle.dumps(detector._with_parameters(changed("nodes", floor=1.0))))
    assert json.loads(json.dumps(other.settings))["parameters"]["nodes"]["floor"] == 1.0
    assert "parameters" not in detector.settings
    assert_array_equal(detector(data).data, usual)


def test_deblending_takes_its_parameters(blobs):
    image = calibrate(observe(blobs([(60, 60, 100, 2), (64, 61, 70, 2)])), [4.7])

    def count_new(parameters):
        labels = np.ones(image.shape, np.int32)
        return len(split_segments(image, labels, 1, [[60, 60], [64, 61]], 8, SERIAL, parameters).seed)

    assert count_new(DeblendParameters()) == 1
    assert count_new(DeblendParameters(duplicate_radius=2)) == 0


@pytest.mark.parametrize(
    ("name", "value"), [("ring_quantile", 1.0), ("shape_step", 1.0), ("isophote", -1.0), ("depth", np.nan)]
)
def test_values_that_the_kernel_cannot_take_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        ProfileParameters(**{name: value})


@pytest.mark.parametrize("fwhm", [-3.0, 1e12])
def test_a_bands_own_width_is_checked_before_a_filter_is_made(blobs, fwhm):
    with pytest.raises(InputError, match="fwhm"):
        CGODetector()(Observation((Band("", blobs([(60, 60, 100, 2)]), fwhm=fwhm),)))


@pytest.mark.parametrize("name", ["scatter", "correlation", "skewness"])
def test_noise_that_overflowed_reaches_no_kernel(blobs, name):
    image = calibrate(observe(blobs([(60, 60, 100, 2)])))
    band = replace(image.bands[0], noise_stats=image.bands[0].noise_stats._replace(**{name: np.nan}))
    with pytest.raises(InputError, match="cannot be measured"):
        make_channels(replace(image, bands=(band,)), DEFAULT_ALPHA, SERIAL)


def test_a_candidate_off_the_image_is_rejected(blobs):
    channels = make_channels(calibrate(observe(blobs([(60, 60, 100, 2)]))), DEFAULT_ALPHA, SERIAL)
    scene = Scene(channels)
    centres = np.array([[np.nan, 60], [60, np.inf], [-1, 60], [60, 127.5], [60, 60]])
    scene.fit(Candidates(centres, channels.filtered_psf_sigma, 3.0, 0.1, 0.0))
    assert scene.profiles.fitted.tolist() == [False, False, False, False, True]
