"""Milliseconds from a cube to its labels beside the peers, and how time and memory grow with the image."""

import tracemalloc
from functools import partial

import common
import numpy as np

from astro_cgo.simulate import simulate_field


def peak_bytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    detectors, peers = common.detectors(__doc__), common.shared("peers")

    def contenders(cube, fwhm, settings):
        runs = {name: partial(detector, cube) for name, detector in detectors.items()}
        runs |= {f"{name}, 1 thread": partial(type(one)(n_threads=1), cube) for name, one in detectors.items()}
        runs["SEP tuned"] = partial(peers.run_sep_tuned, cube, fwhm, *settings)
        return runs | {"SEP": partial(peers.run_sep, cube), "photutils": partial(peers.run_photutils, cube)}

    rows = {
        name: common.race(contenders(cube, truth.meta["FWHM"], peers.TUNED[name]))
        for name, (cube, _, truth) in common.reference_fields().items()
    }
    rows["mean"] = {name: np.mean([row[name] for row in rows.values()]) for name in rows["wide"]}
    small = simulate_field("ground", seed=5).data
    for side in (64, 256):
        rows[f"{side} x {side}"] = common.race(
            contenders(small[:, 300:, 300:][:, :side, :side].copy(), 3.9, peers.TUNED["wide"])
        )
    print(f"{'':28}" + "".join(f"{name:>10}" for name in rows))
    for name in rows["mean"]:
        print(f"{name:28}" + "".join(f"{1e3 * row[name]:10.1f}" for row in rows.values()))

    large = np.tile(small, (1, 4, 4))
    for name, detector in detectors.items():
        times = common.race({"small": partial(detector, small), "large": partial(detector, large)}, 3)
        memory = peak_bytes(partial(detector, large)) / large[0].size
        print(
            f"{name}: 16x the pixels take {times['large'] / times['small']:.1f}x the time, and {memory:.1f} bytes each"
        )


if __name__ == "__main__":
    main()
