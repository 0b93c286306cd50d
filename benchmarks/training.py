"""The ablations that need training: short runs from random weights, scored on the reference fields."""

import tempfile
from pathlib import Path

import common

from astro_cgo import RCNNDetector
from astro_cgo.training import Recipe, train

SHORT = {"steps": 300, "pool": 40, "bfloat16": True}
CHANGES = {
    "as shipped": {},
    "fixed normalisation": {"train_normalisation": False},
    "no smoothness": {"smoothness": 0.0},
}


def main():
    score, fields = common.shared("score"), common.reference_fields()
    print(f"{'':24}" + "".join(f"{column:>10}" for column in score.COLUMNS))
    for name, change in CHANGES.items():
        with tempfile.TemporaryDirectory() as folder:
            train(Path(folder, "model.onnx"), Recipe(**SHORT, **change), progress=False)
            detector = RCNNDetector(model=Path(folder, "model.onnx"))
        scores = [score.score(detector(cube).data, segments, truth) for cube, segments, truth in fields.values()]
        print(score.row(name, score.mean(scores)), flush=True)


if __name__ == "__main__":
    main()
