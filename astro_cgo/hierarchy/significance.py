"""How often smooth Gaussian noise peaks above a level, and so the level that a false rate allows.

The rates are the expected Euler characteristic of the region above the level, per pixel. Each is
proportional to the noise's roughness, the variance of its gradient over its own variance, and is
given here for a roughness of 1.
"""

import math
from collections.abc import Callable

# The shares of alpha that the tests get. They add up to more than 1 because a peak of noise often
# passes several tests, and so makes one false source.
LINEAR_SHARE, CHI_SHARE, WIDE_SHARE = 0.65, 0.45, 0.1


def gaussian_rate(level: float) -> float:
    """Return the density of peaks above ``level`` in a Gaussian field."""
    return level * math.exp(-0.5 * level**2) / (2 * math.pi) ** 1.5


def chi_rate(level: float, bands: int) -> float:
    """Return the same for the root of the summed squares of the positive parts of several fields."""
    total = 0.0
    for k in range(1, bands + 1):  # k of the fields are positive
        chance = math.lgamma(bands + 1) - math.lgamma(k + 1) - math.lgamma(bands - k + 1) - bands * math.log(2)
        density = (k - 2) * math.log(level / math.sqrt(2)) - 0.5 * level**2 - math.lgamma(k / 2)
        total += math.exp(chance + density) * max(level**2 - k + 1, 1)
    return total / (2 * math.pi)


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
    low, high = lowest, lowest + 32
    for _ in range(15):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if density(middle) > rate else (low, middle)
    return high
