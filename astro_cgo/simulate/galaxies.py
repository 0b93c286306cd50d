"""The light of a galaxy before the PSF, centred on pixel (0, 0) of a periodic stamp."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .survey import Survey


def offsets(size: int) -> NDArray:
    """Return each pixel's distance from pixel 0 on a periodic axis."""
    return fft.fftfreq(size, 1 / size).astype(np.float32)


def draw_galaxy(
    kind: str, radius: float, survey: Survey, size: int, rng: np.random.Generator
) -> list[tuple[NDArray, float]]:
    """Return a galaxy's components, each with how much redder than the whole it is."""
    diffuse = kind == "diffuse"
    ratio, angle = rng.uniform(0.55 if diffuse else 0.22, 1), rng.uniform(0, np.pi)
    sky = (offsets(size) + 1j * offsets(size)[:, None]) * complex(np.exp(-1j * angle)) / radius
    plane = sky.real * ratio**0.5 + 1j * sky.imag / ratio**0.5
    r = np.hypot(np.abs(plane), 0.25 / radius)
    if diffuse:
        return [(_sersic(r, rng.uniform(0.6, 1.2)), 0.0)]

    resolved = radius > 1.2 * min(survey.fwhm)
    structured = resolved and rng.random() < survey.structure
    if rng.random() < (0.15 if structured else 0.3):
        parts = [(_sersic(r, rng.uniform(2, 4.5)), 0.0)]
    else:
        disc, parts = _sersic(r, rng.uniform(0.7, 1.4)), []
        if structured or (resolved and rng.random() < survey.knotty):
            pattern = _arms(plane, r, rng) * _mottle(size, radius, rng) if structured else _faint_arms(plane, r, rng)
            disc = disc * pattern / (disc * pattern).sum()
            parts.append((_knots(r, pattern, radius if structured else 0, rng), -rng.uniform(0.1, 0.7)))
        parts.append((disc, 0.0))
        if rng.random() < 0.55:
            bulge = np.hypot(np.abs(plane + rng.random() * structured * (sky - plane)), 0.25 / radius)
            redder = rng.uniform(0, 0.5) * (survey.structure > 0)
            parts.append((rng.uniform(0.03, 0.45) * _sersic(bulge * rng.uniform(3, 8), rng.uniform(1, 4)), redder))
    if structured and rng.random() < 0.25:
        parts.append((_tails(sky, rng), -rng.uniform(0, 0.5)))
    return parts


def _sersic(r: NDArray, index: float) -> NDArray:
    """Return a unit-flux Sersic profile of the radius r, in half-light radii, tapered beyond 5."""
    profile = np.exp(np.maximum(-(2 * index - 1 / 3) * r ** (1 / index) - (r / 5.5) ** 6, -60))
    return profile / profile.sum()


def _faint_arms(plane: NDArray, r: NDArray, rng: np.random.Generator) -> NDArray:
    return 1 + rng.uniform(0, 0.6) * np.tanh(r) * np.cos(2 * np.angle(plane) - rng.uniform(2, 6) * np.log(r))


def _arms(plane: NDArray, r: NDArray, rng: np.random.Generator) -> NDArray:
    """Return a factor with logarithmic arms, a lopsided term and a ring."""
    winding, theta = rng.uniform(1, 4) * rng.choice([-1, 1]).item(), np.angle(plane)
    waves = sum(
        strength * np.cos(arms * (theta - winding * np.log(r + 0.1)) + rng.uniform(0, 2 * np.pi))
        for arms, strength in (
            (1, rng.uniform(0, 0.3)),
            (2, rng.uniform(0, 0.9)),
            (rng.integers(3, 6).item(), rng.uniform(0, 0.4)),
        )
    )
    ring = rng.uniform(0, 0.9) ** 2 * np.exp(-(((r - rng.uniform(0.7, 2)) / 0.25) ** 2))
    return np.exp(np.tanh(2 * r) * waves + ring)


def _mottle(size: int, radius: float, rng: np.random.Generator) -> NDArray:
    """Return a log-normal factor with structure on all scales below the galaxy's: dust and star clouds."""
    k = np.hypot(offsets(size)[:, None], offsets(size)[: size // 2 + 1]) / size
    white = fft.rfft2(rng.standard_normal((size, size), np.float32))
    field = fft.irfft2(white * np.hypot(k, 0.4 / radius) ** -rng.uniform(1.1, 1.6), (size, size))
    return np.exp(rng.uniform(0.1, 0.6) * field / field.std())


def _knots(r: NDArray, pattern: NDArray, radius: float, rng: np.random.Generator) -> NDArray:
    """Return star-forming knots, on the bright parts of the pattern; a larger galaxy shows more of them."""
    sites = np.exp(-0.5 * (r / rng.uniform(0.7, 1.4 if radius else 1.0)) ** 2) * pattern ** (2 if radius else 0)
    count = rng.integers(8, 70) + int(radius**1.5 * rng.uniform(0, 1.5))
    running = sites.cumsum(dtype=float)
    knots = np.zeros_like(r)
    places = np.searchsorted(running, rng.random(count) * running[-1])
    np.add.at(knots.ravel(), places, rng.lognormal(0, rng.uniform(0.4, 1.0) if radius else 0.4, count))
    return knots * (rng.uniform(0.02, 0.14 if radius else 0.25) / knots.sum())


def _tails(sky: NDArray, rng: np.random.Generator) -> NDArray:
    """Return one or two tidal arms that wind outwards."""
    r, light = np.abs(sky) + 0.05, np.zeros(sky.shape, np.float32)
    for _ in range(rng.integers(1, 3)):
        turn = np.angle(sky * np.exp(-1j * (rng.uniform(0, 2 * np.pi) + rng.uniform(-2, 2) * np.log(r))))
        light += np.exp(-np.minimum((turn * r / rng.uniform(0.2, 0.5)) ** 2 + (r / rng.uniform(2.5, 4)) ** 4, 60))
    return light * (rng.uniform(0.03, 0.2) / light.sum())
