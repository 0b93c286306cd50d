"""Which of the network's sources to keep: the classifier decides, and a test of significance holds it to ``alpha``."""

import numpy as np
from numpy.typing import NDArray

from ...filtering.channels import DEFAULT_ALPHA, Channels
from ...filtering.significance import gaussian_threshold
from ...image.filters import FWHM_PER_SIGMA, smooth_at
from .inference import Instances
from .masks import seeds_of
from .parameters import InferenceParameters

HALF_LIGHT_PER_VARIANCE = 1.39  # a Gaussian's squared half-light radius over its variance: 2 ln 2


def _marginal_logit(alpha: float, parameters: InferenceParameters) -> float:
    """Return the logit that a source needs if it is faint enough to be noise."""
    laxness = max(float(np.log(alpha / DEFAULT_ALPHA)), 0)
    return parameters.min_logit - parameters.logit_per_log_alpha * laxness


def lowest_accepted_logit(alpha: float, parameters: InferenceParameters) -> float:
    """Return the lowest logit that `accept` may pass."""
    return _marginal_logit(alpha, parameters) - parameters.diffuse_logit_bonus


def accept(
    found: Instances, channels: Channels, alpha: float, parameters: InferenceParameters, *, tuned: bool = False
) -> NDArray:
    """Return which sources score high enough, and are significant as compact ones or at their own scale."""
    threshold = channels.snr_threshold
    radius = found.boxes[:, 4]
    seeds = seeds_of(found, channels.matched.shape)
    peak_snr = _highest_nearby(channels.matched, seeds)

    faint = peak_snr < parameters.diffuse_max_snr * threshold
    diffuse = radius > parameters.diffuse_min_radius * FWHM_PER_SIGMA * channels.psf_sigma
    logits = found.logits + parameters.diffuse_logit_bonus * (faint & diffuse & found.from_tree)
    certain = peak_snr > threshold + parameters.certain_snr_excess
    likely = logits > np.where(certain, parameters.min_logit, _marginal_logit(alpha, parameters))

    slack = parameters.tuned_snr_slack if tuned else parameters.snr_slack
    significant = peak_snr > threshold - slack

    # An extended source that fails gets a second test, with the matched filter widened to its own size.
    extra_sigma = np.sqrt(np.maximum(radius**2 / HALF_LIGHT_PER_VARIANCE - channels.filter_sigma**2, 1e-9))
    extended = extra_sigma > parameters.min_extra_smoothing * channels.filter_sigma
    retested = likely & ~significant & extended
    half_octaves = np.rint(2 * np.log2(extra_sigma))  # sources of a like size share a filter
    for step in np.unique(half_octaves[retested]):
        sigma = float(2 ** (step / 2))
        rows = np.flatnonzero(retested & (half_octaves == step))
        significant[rows] = smooth_at(channels.matched, sigma, seeds[rows]) > _smoothed_threshold(
            channels, alpha, sigma
        )
    return likely & significant


def _highest_nearby(image: NDArray, pixels: NDArray) -> NDArray:
    """Return the highest value among the 3 x 3 pixels about each flat index."""
    steps = np.array([-1, 0, 1])
    offsets = (steps[:, None] * image.shape[1] + steps).ravel()
    return image.take(pixels[:, None] + offsets, mode="clip").max(1)


def _smoothed_threshold(channels: Channels, alpha: float, sigma: float) -> float:
    """Return the level that noise passes at the rate ``alpha``, once the matched channel is smoothed further."""
    variance_left = 1 / (1 + 2 * channels.roughness * sigma**2)  # the roughness falls by the same factor
    level = gaussian_threshold(alpha / (channels.roughness * variance_left))

    # Skewed noise has raised the threshold above the Gaussian one. Smoothing removes only a part of the skew.
    skew_allowance = max(channels.snr_threshold - gaussian_threshold(alpha / 2 / channels.roughness), 0)
    level += skew_allowance * variance_left**0.5
    return level * variance_left**0.5
