"""How often smooth Gaussian noise peaks above a level, and so the level that a false rate allows.

The rates are the expected Euler characteristic of the region above the level, per pixel. Each is
proportional to the noise's roughness, the variance of its gradient over its own variance, and is
given here for a roughness of 1.
"""

import math
from collections.abc import Callable
from functools import cache

# The shares of alpha that the tests get. They add up to more than 1 because a peak of noise often
# passes several tests, and so makes one false source.
LINEAR_SHARE, CHI_SHARE, WIDE_SHARE = 0.65, 0.45, 0.1


def gaussian_rate(level: float) -> float:
    """Return the density of peaks above ``level`` in a Gaussian field."""
    return level * math.exp(-0.5 * level**2) / (2 * math.pi) ** 1.5


def chi_rate(level: float, bands: int) -> float:
    """Return the same for the root of the summed squares of the positive parts of several fields."""
    square, log = level * level, math.log(level / math.sqrt(2))
    terms = enumerate(_chi_weights(bands))
    return sum([math.exp(weight + (k - 1) * log - 0.5 * square) * max(square - k, 1) for k, weight in terms])


@cache
def _chi_weights(bands: int) -> list[float]:
    """Return the log of the constant factor of the term in which 1, 2 and so on of the fields are positive."""
    chances = (math.comb(bands, k) / 2**bands for k in range(1, bands + 1))
    return [math.log(chance / (2 * math.pi)) - math.lgamma(k / 2) for k, chance in enumerate(chances, 1)]


def gaussian_level(rate: float) -> float:
    """Return the level at which `gaussian_rate` has fallen to ``rate``."""
    return _solve(gaussian_rate, rate, 2.0)


def chi_level(rate: float, bands: int) -> float:
    """Return the level at which `chi_rate` has fallen to ``rate``."""
    return _solve(lambda level: chi_rate(level, bands), rate, 1 + math.sqrt(bands / 2))


def with_skew(level: float, skewness: float) -> float:
    """Return the level that skewed noise passes as often as Gaussian noise passes ``level`` (Cornish-Fisher)."""
    return level + skewness * (level**2 - 1) / 6


def _solve(density: Callable[[float], float], rate: float, lowest: float) -> float:
    """Find the square of the level by secants, as the log of the density falls nearly in proportion to it."""
    square, excess, slope = lowest**2, math.log(density(lowest) / rate), 0.5
    while excess > 1e-3 or (excess < -1e-3 and square > lowest**2):
        step = excess / slope
        square, before = square + step, excess
        excess = math.log(density(math.sqrt(square)) / rate)
        slope = max((before - excess) / step, 0.25)
    return math.sqrt(square)
