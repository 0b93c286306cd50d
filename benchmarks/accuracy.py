"""Scores on the reference fields, and on fresh simulations of 1 to 9 bands with PSFs of 1.5 to 8 pixels."""

import common
import numpy as np

from astro_cgo.evaluate import evaluate
from astro_cgo.simulate import SURVEYS, simulate_field

SEED = 2027


def main():
    detectors, score = common.detectors(__doc__), common.shared("score")
    simulated = {name: simulate_field(name, seed=SEED + index) for index, name in enumerate(SURVEYS)}
    sets = {"reference": common.reference_fields()}
    sets["simulated"] = {name: (field.data, field.segments, field.truth) for name, field in simulated.items()}
    for name, detector in detectors.items():
        for title, fields in sets.items():
            print(f"{f'{name}, {title}':24}" + "".join(f"{column:>10}" for column in score.COLUMNS))
            rows, right = [], []
            for field, (cube, segments, truth) in fields.items():
                result = detector.detect(cube)
                rows.append(score.score(result.segmentation.data, segments, truth))
                print(score.row(field, rows[-1]))
                if "class" in (table := result.to_table()).colnames:
                    matches = evaluate(result.segmentation, segments, truth).matches
                    bright = (matches > 0) & truth["target"] & (truth["snr"] > 20)
                    star = np.char.strip(np.asarray(truth["kind"]).astype(str))[bright] == "star"
                    right += list(table["class"][matches[bright] - 1] == np.where(star, "star", "galaxy"))
            print(score.row("mean", score.mean(rows)))
            if right:
                print(f"star or galaxy above S/N 20: {np.mean(right):.1%} of {len(right)} right")


if __name__ == "__main__":
    main()
