"""Median ratios of measured to true fluxes and colours, for simulated sources above S/N 20."""

import itertools

import common
import numpy as np

from astro_cgo.evaluate import evaluate
from astro_cgo.simulate import SURVEYS, Survey, simulate_field

CASES = {"equal PSFs": Survey(fwhm=(3.5, 3.5, 3.5)), "PSFs of 2.5 to 6": Survey(fwhm=(6.0, 4.0, 2.5), beta=2.5)}
CASES |= {name: SURVEYS[name] for name in ("ground", "resampled", "drizzled", "stellar", "undersampled", "oversampled")}


def main():
    for name, detector in common.detectors(__doc__).items():
        print(f"{name:20}{'Kron':>10}{'total':>10}{'Kron colour':>14}{'matched colour':>16}")
        for (case, survey), seed in itertools.product(CASES.items(), (11, 12, 13)):
            field = simulate_field(survey, seed=seed)
            result = detector.detect(field.data)
            matches = evaluate(result.segmentation, field.segments, field.truth).matches
            bright = (matches > 0) & (field.truth["snr"] > 20) & (field.truth["flux"].min(1) > 0)
            table, true = result.to_table()[matches[bright] - 1], field.truth["flux"][bright]
            kron, total, matched = (
                np.column_stack([table[f"{kind}_flux_{band}"] for band in result.bands]) / true
                for kind in ("kron", "total", "matched")
            )
            figures = [np.nanmedian(x) for x in (kron, total, kron[:, 0] / kron[:, -1], matched[:, 0] / matched[:, -1])]
            print("{:20}{:10.3f}{:10.3f}{:14.3f}{:16.3f}".format(case, *figures))


if __name__ == "__main__":
    main()
