"""False sources a million pixels of pure noise, at the default alpha and at both ends of its range."""

import common
import numpy as np

from astro_cgo.simulate import simulate_noise

SIDE, SEEDS = 2048, 2
ALPHAS = (None, 1e-6, 1e-4)


def cases(seed):
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32) / SIDE

    def noise(bands=3, correlation=0.0):
        return simulate_noise((bands, SIDE, SIDE), correlation=correlation, seed=seed)

    yield "white, 1 band", noise(1)
    yield "white, 3 bands", noise()
    yield "white, 9 bands", noise(9)
    yield "correlated, 0.7 px", noise(3, 0.7)
    yield "correlated, 1.5 px", noise(3, 1.5)
    yield "correlated, 1.5 px, 1 band", noise(1, 1.5)
    yield "depth ramp, 3x", noise() * (1 + 2 * x)
    yield "depth steps, 3x", noise() * (1 + 2 * ((x * 5).astype(int) + (y * 3).astype(int)) % 4).clip(1, 3)
    yield "noisy stripes, 3x", noise() * np.where(x * SIDE % 410 < 30, 3, 1).astype(np.float32)
    yield "tilted sky", noise() + 10 * x - 5 * y
    yield "bowl-shaped sky", noise() + 8 * ((x - 0.5) ** 2 + (y - 0.5) ** 2)
    yield "vignetted sky", noise() - 8 * ((x - 0.5) ** 2 + (y - 0.5) ** 2)
    yield "zero padding", (noise() + 100) * (x + 0.3 * y > 0.35)
    yield "photon counts, mean 1", np.random.default_rng(seed).poisson(1, (1, SIDE, SIDE))


def main():
    for name, default in common.detectors(__doc__).items():
        print(f"{name:30}{'default':>10}{'1e-6':>10}{'1e-4':>10}")
        rates = {}
        for seed in range(SEEDS):
            for case, data in cases(seed):
                area = (np.count_nonzero(data[0]) if data.dtype.kind == "f" else data[0].size) / 1e6
                for alpha in ALPHAS:
                    found = (default if alpha is None else type(default)(alpha=alpha))(data)
                    rates.setdefault(case, []).append(0 if found is None else found.n_labels / area)
        for case, values in rates.items():
            print(f"{case:30}" + "".join(f"{rate:10.1f}" for rate in np.reshape(values, (SEEDS, -1)).mean(0)))


if __name__ == "__main__":
    main()
