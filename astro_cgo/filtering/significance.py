"""How often smooth Gaussian noise peaks above a threshold, and so the threshold that a false rate allows.

The rates are the expected Euler characteristic of the region above the threshold, per pixel. Each is
proportional to the noise's roughness, the variance of its gradient over its own variance, and is
given here for a roughness of 1. Thresholds are in sigmas of the noise.
"""

import math
from collections.abc import Callable
from functools import cache

RATE_TOLERANCE = 1e-3  # a threshold is solved for until its rate is right to this share


def gaussian_rate(threshold: float) -> float:
    """Return the density of peaks above a threshold in a Gaussian field."""
    return threshold * math.exp(-0.5 * threshold**2) / (2 * math.pi) ** 1.5


def chi_rate(threshold: float, bands: int) -> float:
    """Return the same for the root of the summed squares of the positive parts of several fields."""
    square = threshold * threshold
    log_threshold = math.log(threshold / math.sqrt(2))
    # Where k + 1 of the fields are positive, the statistic is a chi field with that many degrees of freedom.
    terms = [
        math.exp(log_weight + (k - 1) * log_threshold - 0.5 * square) * max(square - k, 1)
        for k, log_weight in enumerate(_chi_log_weights(bands))
    ]
    return sum(terms)


@cache
def _chi_log_weights(bands: int) -> list[float]:
    """Return the log of the constant factor of the term in which 1, 2 and so on of the fields are positive."""
    chances = (math.comb(bands, k) / 2**bands for k in range(1, bands + 1))
    return [math.log(chance / (2 * math.pi)) - math.lgamma(k / 2) for k, chance in enumerate(chances, 1)]


def gaussian_threshold(rate: float) -> float:
    """Return the threshold, of at least 2, at which `gaussian_rate` has fallen to ``rate``."""
    return _solve(gaussian_rate, rate, 2.0)


def chi_threshold(rate: float, bands: int) -> float:
    """Return the threshold at which `chi_rate` has fallen to ``rate``, but at least 1 above the typical chi."""
    return _solve(lambda threshold: chi_rate(threshold, bands), rate, 1 + math.sqrt(bands / 2))


def with_skew(threshold: float, skewness: float) -> float:
    """Return the threshold that skewed noise passes as often as Gaussian noise passes this one (Cornish-Fisher)."""
    return threshold + skewness * (threshold**2 - 1) / 6


def _solve(density: Callable[[float], float], rate: float, lowest: float) -> float:
    """Find the threshold by secants in its square, as the log of the density falls nearly in proportion to that."""
    square = lowest**2
    excess = math.log(density(lowest) / rate)
    slope = 0.5  # that of a Gaussian's tail
    while excess > RATE_TOLERANCE or (excess < -RATE_TOLERANCE and square > lowest**2):
        step = excess / slope
        square += step
        previous_excess = excess
        excess = math.log(density(math.sqrt(square)) / rate)
        slope = max((previous_excess - excess) / step, 0.25)  # a flatter secant would overshoot
    return math.sqrt(square)
