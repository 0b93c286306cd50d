"""The light of a galaxy before the PSF, centred on pixel (0, 0) of a periodic stamp.

Positions are complex numbers, and like radii they are in units of the half-light radius. The ranges of
the random numbers are broad guesses at real galaxies, fitted to none. Every draw takes its turn from one
generator, so a change of their order changes what a seed gives.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .survey import Survey

CORE_SOFTENING = 0.25  # pixels: keeps a cusp from putting all its light into the central pixel
TAPER_RADIUS = 5.5  # half-light radii, beyond which a profile is cut off
RESOLVED_RADIUS = 1.2  # FWHMs: a smaller galaxy is smooth

MIN_AXIS_RATIO = 0.22
MIN_DIFFUSE_AXIS_RATIO = 0.55
ELLIPTICAL_SHARE = 0.3  # of the galaxies
STRUCTURED_ELLIPTICAL_SHARE = 0.15  # and of those that the survey's ``structure`` picks
BULGE_CHANCE = 0.55  # of a disc
TAIL_CHANCE = 0.25  # of a structured galaxy

# Ranges of Sersic indices.
DIFFUSE_INDEX = (0.6, 1.2)
ELLIPTICAL_INDEX = (2, 4.5)
DISC_INDEX = (0.7, 1.4)
BULGE_INDEX = (1, 4)


class Component(NamedTuple):
    """A part of a galaxy. Its light in the reddest band is raised, and in the bluest lowered, by e ** ``redness``."""

    light: NDArray
    redness: float


def offsets(size: int) -> NDArray:
    """Return each pixel's distance from pixel 0 on a periodic axis."""
    return fft.fftfreq(size, 1 / size).astype(np.float32)


def draw_galaxy(kind: str, radius: float, survey: Survey, size: int, rng: np.random.Generator) -> list[Component]:
    """Return the components of a random galaxy, on a stamp of some size. Its half-light radius is in pixels."""
    axis_ratio = rng.uniform(MIN_DIFFUSE_AXIS_RATIO if kind == "diffuse" else MIN_AXIS_RATIO, 1)
    angle = rng.uniform(0, np.pi)
    on_sky = (offsets(size) + 1j * offsets(size)[:, None]) * complex(np.exp(-1j * angle)) / radius
    in_disc = on_sky.real * axis_ratio**0.5 + 1j * on_sky.imag / axis_ratio**0.5
    r = _softened(in_disc, radius)
    if kind == "diffuse":
        return [Component(_sersic(r, rng.uniform(*DIFFUSE_INDEX)), 0.0)]

    resolved = radius > RESOLVED_RADIUS * min(survey.fwhm)
    structured = resolved and rng.random() < survey.structure
    if rng.random() < (STRUCTURED_ELLIPTICAL_SHARE if structured else ELLIPTICAL_SHARE):
        components = [Component(_sersic(r, rng.uniform(*ELLIPTICAL_INDEX)), 0.0)]
    else:
        components = _disc(in_disc, r, radius, survey.knotty, rng, resolved=resolved, structured=structured)
        if rng.random() < BULGE_CHANCE:
            components.append(_bulge(on_sky, in_disc, radius, survey, rng, structured=structured))
    if structured and rng.random() < TAIL_CHANCE:
        components.append(Component(_tails(on_sky, rng), redness=-rng.uniform(0, 0.5)))
    return components


def _softened(positions: NDArray, radius: float) -> NDArray:
    return np.hypot(np.abs(positions), CORE_SOFTENING / radius)


def _sersic(r: NDArray, index: float) -> NDArray:
    """Return a tapered Sersic profile of unit flux."""
    b = 2 * index - 1 / 3  # the usual approximation, which puts half the light within r = 1
    log_profile = -b * r ** (1 / index) - (r / TAPER_RADIUS) ** 6
    profile = np.exp(np.maximum(log_profile, -60))  # fainter values would underflow float32
    return profile / profile.sum()


def _disc(
    in_disc: NDArray,
    r: NDArray,
    radius: float,
    knotty_share: float,
    rng: np.random.Generator,
    *,
    resolved: bool,
    structured: bool,
) -> list[Component]:
    """Return a disc of unit flux, after its star-forming knots if it has arms."""
    disc = _sersic(r, rng.uniform(*DISC_INDEX))
    if structured:
        pattern = _strong_arms(in_disc, r, rng) * _mottling(len(r), radius, rng)
        knots = _knots_on_arms(r, pattern, radius, rng)
    elif resolved and rng.random() < knotty_share:
        pattern = _faint_arms(in_disc, r, rng)
        knots = _scattered_knots(r, rng)
    else:
        return [Component(disc, 0.0)]
    patterned = disc * pattern
    return [Component(knots, redness=-rng.uniform(0.1, 0.7)), Component(patterned / patterned.sum(), 0.0)]


def _bulge(
    on_sky: NDArray, in_disc: NDArray, radius: float, survey: Survey, rng: np.random.Generator, *, structured: bool
) -> Component:
    """Return a bulge. Only a structured galaxy's is rounder than its disc."""
    roundness = rng.random()
    redness = rng.uniform(0, 0.5)
    flux = rng.uniform(0.03, 0.45)  # over the disc's
    compactness = rng.uniform(3, 8)  # the disc's radius over its own
    index = rng.uniform(*BULGE_INDEX)
    positions = in_disc + roundness * (on_sky - in_disc) if structured else in_disc
    light = flux * _sersic(_softened(positions, radius) * compactness, index)
    return Component(light, redness if survey.structure > 0 else 0.0)


def _faint_arms(in_disc: NDArray, r: NDArray, rng: np.random.Generator) -> NDArray:
    """Return a factor with two weak logarithmic arms."""
    strength = rng.uniform(0, 0.6)
    winding = rng.uniform(2, 6)
    return 1 + strength * np.tanh(r) * np.cos(2 * np.angle(in_disc) - winding * np.log(r))


def _strong_arms(in_disc: NDArray, r: NDArray, rng: np.random.Generator) -> NDArray:
    """Return a factor with logarithmic arms, a lopsided term and a ring."""
    winding = rng.uniform(1, 4) * rng.choice([-1, 1]).item()
    spiral_phase = np.angle(in_disc) - winding * np.log(r + 0.1)
    modes = (  # the number of arms, and their strength
        (1, rng.uniform(0, 0.3)),
        (2, rng.uniform(0, 0.9)),
        (rng.integers(3, 6).item(), rng.uniform(0, 0.4)),
    )
    waves = sum(strength * np.cos(arms * spiral_phase + rng.uniform(0, 2 * np.pi)) for arms, strength in modes)
    ring_strength = rng.uniform(0, 0.9) ** 2
    ring_radius = rng.uniform(0.7, 2)
    ring = ring_strength * np.exp(-(((r - ring_radius) / 0.25) ** 2))
    return np.exp(np.tanh(2 * r) * waves + ring)  # the arms fade out towards the centre


def _mottling(size: int, radius: float, rng: np.random.Generator) -> NDArray:
    """Return a log-normal factor with structure on all scales below the galaxy's: dust and star clouds."""
    frequency = np.hypot(offsets(size)[:, None], offsets(size)[: size // 2 + 1]) / size
    white = fft.rfft2(rng.standard_normal((size, size), np.float32))
    slope = rng.uniform(1.1, 1.6)
    clouds = fft.irfft2(white * np.hypot(frequency, 0.4 / radius) ** -slope, (size, size))
    return np.exp(rng.uniform(0.1, 0.6) * clouds / clouds.std())


def _knots_on_arms(r: NDArray, pattern: NDArray, radius: float, rng: np.random.Generator) -> NDArray:
    """Return star-forming knots on the bright parts of a pattern. A larger galaxy shows more of them."""
    density = np.exp(-0.5 * (r / rng.uniform(0.7, 1.4)) ** 2) * pattern**2
    count = rng.integers(8, 70) + int(radius**1.5 * rng.uniform(0, 1.5))
    places = _draw_pixels(density, count, rng)
    fluxes = rng.lognormal(0, rng.uniform(0.4, 1.0), count)
    return _points(r, places, fluxes, total=rng.uniform(0.02, 0.14))


def _scattered_knots(r: NDArray, rng: np.random.Generator) -> NDArray:
    """Return star-forming knots that follow no arms."""
    density = np.exp(-0.5 * (r / rng.uniform(0.7, 1.0)) ** 2)
    count = rng.integers(8, 70)
    rng.random()  # unused, but it is part of the sequence that a seed stands for
    places = _draw_pixels(density, count, rng)
    fluxes = rng.lognormal(0, 0.4, count)
    return _points(r, places, fluxes, total=rng.uniform(0.02, 0.25))


def _draw_pixels(density: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Return random flat indices, each as likely as the density there."""
    cumulative = density.cumsum(dtype=float)
    return np.searchsorted(cumulative, rng.random(count) * cumulative[-1])


def _points(like: NDArray, places: NDArray, fluxes: NDArray, total: float) -> NDArray:
    """Return an image of point sources, scaled to a total flux."""
    image = np.zeros_like(like)
    np.add.at(image.ravel(), places, fluxes)
    return image * (total / image.sum())


def _tails(on_sky: NDArray, rng: np.random.Generator) -> NDArray:
    """Return one or two tidal arms that wind outwards."""
    r = np.abs(on_sky) + 0.05
    light = np.zeros(on_sky.shape, np.float32)
    for _ in range(rng.integers(1, 3)):
        direction = rng.uniform(0, 2 * np.pi)
        winding = rng.uniform(-2, 2)
        width = rng.uniform(0.2, 0.5)
        length = rng.uniform(2.5, 4)
        angle_from_tail = np.angle(on_sky * np.exp(-1j * (direction + winding * np.log(r))))
        light += np.exp(-np.minimum((angle_from_tail * r / width) ** 2 + (r / length) ** 4, 60))
    return light * (rng.uniform(0.03, 0.2) / light.sum())
