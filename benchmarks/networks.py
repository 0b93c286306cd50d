"""The networks' precision-recall curves, the tree's proposal recall, and the ablations that need no training.

It writes the manual's two pictures.
"""

from unittest import mock

import common
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

import astro_cgo
from astro_cgo._threads import SERIAL
from astro_cgo.calibration.calibrate import calibrate
from astro_cgo.detectors.networks import inference
from astro_cgo.detectors.networks.inputs import make_inputs
from astro_cgo.detectors.networks.proposals import Tree
from astro_cgo.filtering.channels import DEFAULT_ALPHA, make_channels
from astro_cgo.registration import observe
from astro_cgo.simulate import simulate_field

NAMES = ("CGODetector", "RCNNDetector", "HybridDetector")


def mean_score(find, fields):
    score = common.shared("score")
    return score.mean(
        [score.score(find(name, cube, truth), segments, truth) for name, (cube, segments, truth) in fields.items()]
    )


def curves(fields):
    peers, figure = common.shared("peers"), Figure(figsize=(6, 4), layout="constrained")
    ax = figure.add_subplot(xlabel="Recall", ylabel="Precision", xlim=(0.55, 1), ylim=(0.8, 1))

    def draw(label, finders, style):
        scores = [mean_score(find, fields) for find in finders]
        ax.plot([one["recall"] for one in scores], [one["precision"] for one in scores], style, label=label)

    def tuned(scale):
        def find(name, cube, truth):
            box, width, sigmas, *rest = peers.TUNED[name]
            return peers.run_sep_tuned(cube, truth.meta["FWHM"], box, width, scale * sigmas, *rest)

        return find

    for name in NAMES:
        detectors = [getattr(astro_cgo, name)(alpha=alpha) for alpha in (1e-16, 1e-10, 2e-6, 2e-5, 1e-4, 3e-4)]
        draw(name, [lambda _, cube, __, one=one: one(cube).data for one in detectors], ".-")
    draw("SEP, tuned for each field", map(tuned, (1.7, 1.3, 1, 0.85, 0.7)), ".--")
    draw("SEP, defaults", [lambda _, cube, __: peers.run_sep(cube)], "s")
    draw("photutils", [lambda _, cube, __: peers.run_photutils(cube)], "^")
    ax.legend(loc="lower left")
    figure.savefig(common.ROOT / "docs" / "precision_recall.png", dpi=110)


def picture():
    cube, figure = simulate_field("nearby", (420, 420), seed=14).data, Figure(figsize=(10.5, 3.8), layout="constrained")
    for ax, name in zip(figure.subplots(1, 3), NAMES, strict=True):
        getattr(astro_cgo, name)().detect(cube).plot(ax).set(title=name, xticks=[], yticks=[])
    figure.savefig(common.ROOT / "docs" / "detectors.png", dpi=100)


def proposal_recall(fields):
    shares = []
    for cube, _, truth in fields.values():
        channels = make_channels(calibrate(observe(cube)), DEFAULT_ALPHA, SERIAL, coadd=True)
        inputs, targets = make_inputs(channels), truth[truth["target"]]
        boxes = inputs.to_image(Tree.build(channels, inputs, SERIAL).nodes.boxes)
        distance, nearest = KDTree(boxes[:, :2]).query(np.column_stack([targets["px"], targets["py"]]))
        shares.append(np.mean(distance < np.maximum(0.7 * truth.meta["FWHM"], 0.7 * boxes[nearest, 4])))
    print(f"targets with a node of the tree at their centre: {np.mean(shares):.3f}")


def overlap_nms(boxes, scores, _):
    """Plain NMS, at an IoU of 0.5."""
    low, high, area, kept = (
        boxes[:, :2] - boxes[:, 2:4],
        boxes[:, :2] + boxes[:, 2:4],
        4 * boxes[:, 2] * boxes[:, 3],
        [],
    )
    for row in np.argsort(-scores):
        shared = (np.minimum(high[kept], high[row]) - np.maximum(low[kept], low[row])).clip(0).prod(1)
        if (shared < 0.5 * (area[kept] + area[row] - shared)).all():
            kept.append(row)
    return np.array(sorted(kept), int)


def ablations(fields):
    score, detector = common.shared("score"), astro_cgo.RCNNDetector()
    print(f"{'':24}" + "".join(f"{column:>10}" for column in score.COLUMNS))
    for count in (None, 2, 1):
        found = mean_score(lambda _, cube, __, count=count: detector(cube[:count]).data, fields)
        print(score.row(f"first {count} bands" if count else "all bands", found))
    with mock.patch.object(inference, "suppress", overlap_nms):
        print(score.row("plain NMS", mean_score(lambda _, cube, __: detector(cube).data, fields)))


if __name__ == "__main__":
    reference = common.reference_fields()
    proposal_recall(reference)
    ablations(reference)
    curves(reference)
    picture()
