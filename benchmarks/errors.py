"""The misses and false sources of each detector, sorted by cause: on fresh simulations, and injected into real sky."""

from collections import Counter
from dataclasses import replace

import common
import inputs
import numpy as np
from astropy.table import Table, vstack
from scipy import ndimage

from astro_cgo import read
from astro_cgo.calibration.calibrate import calibrate
from astro_cgo.evaluate import evaluate
from astro_cgo.injection.instrument import Instrument
from astro_cgo.simulate import SURVEYS, simulate_field
from astro_cgo.simulate.field import render_sky

SEED = 4100
LARGE = 1.5  # a half-light radius, in FWHMs


def sort_misses(labels, truth, matches):
    """Name the cause of each missed target."""
    holder = dict(zip(matches, truth, strict=True))
    for source in truth[truth["target"] & (matches == 0)]:
        if label := labels[source["py"], source["px"]]:
            large = holder[label]["radius"] > LARGE * truth.meta["FWHM"]
            yield f"missed: merged into a {'large galaxy' if large else 'compact neighbour'}"
        elif source["kind"] == "diffuse":
            yield "missed: diffuse"
        else:
            yield f"missed: {'under S/N 6' if source['snr'] < 6 else 'brighter'}, with no segment"


def sort_false(labels, segments, truth, score):
    """Name the cause of each false segment, by the true one that most of it lies in."""
    boxes = ndimage.find_objects(labels)
    for label in score.false:
        under = np.bincount(segments[boxes[label - 1]][labels[boxes[label - 1]] == label])
        under[0] //= 3
        if not under.argmax():
            yield "false: on no true segment"
        else:
            yield f"false: {'a piece of a found source' if score.matches[under.argmax() - 1] else 'off a faint centre'}"


def sort_errors(detector, fields):
    causes = Counter()
    for cube, segments, truth in fields:
        labels = detector(cube).data
        score = evaluate(labels, segments, truth)
        causes.update([*sort_misses(labels, truth, score.matches), *sort_false(labels, segments, truth, score)])
        causes["targets"] += int(truth["target"].sum())
    return causes


def injected(detector, name):
    """Return a real image with sources put in. Its own, as the detector finds them, are true but are not targets."""
    calibrated = calibrate(read(inputs.real_files(name))).require_data()
    survey = replace(Instrument.measure(calibrated).survey, stars=60, galaxies=240, diffuse=3, giants=0)
    sky, own = render_sky(survey, calibrated.shape, np.random.default_rng(SEED)), detector.detect(calibrated.cube)
    py, px = np.divmod(own.segments.seed, calibrated.shape[1])
    real = Table(
        {"px": px, "py": py, "snr": own.segments.significance, "radius": 1.2 * own.to_table()["semimajor_axis"]}
    )
    real["label"], real["target"], real["visible"] = len(sky.truth) + 1 + np.arange(len(own)), False, True
    segments = np.where(sky.segments | (own.segments.labels == 0), sky.segments, own.segments.labels + len(sky.truth))
    return calibrated.cube + sky.light, segments, vstack([sky.truth, real])


def show(columns):
    print(f"{'':44}" + "".join(f"{name:>16}" for name in columns))
    for cause in sorted(set().union(*columns.values())):
        print(f"{cause:44}" + "".join(f"{column[cause]:16}" for column in columns.values()))


if __name__ == "__main__":
    chosen = common.detectors(__doc__)
    simulated = [simulate_field(name, seed=SEED + index) for index, name in enumerate(SURVEYS)]
    show({name: sort_errors(one, [(f.data, f.segments, f.truth) for f in simulated]) for name, one in chosen.items()})
    real = ("kids_viking", "sdss_hcg88")
    show({name: sort_errors(one, [injected(one, image) for image in real]) for name, one in chosen.items()})
