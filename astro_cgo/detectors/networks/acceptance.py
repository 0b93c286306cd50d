"""Which of the network's sources to keep. The network judges, and a test of significance holds it to ``alpha``."""

import numpy as np
from numpy.typing import NDArray

from ...filtering.channels import DEFAULT_ALPHA, Channels
from ...filtering.significance import gaussian_level
from ...image.filters import FWHM_PER_SIGMA, smooth_at
from .inference import Instances
from .masks import seeds_of

LEAST_LOGIT = 0.05  # at the default alpha, and at any for a source that cannot be noise...
BEYOND_DOUBT = 1.0  # ...because its S/N is this far above the significant level
LOGIT_SLOPE = 1.1  # how much lower a doubtful source may score for each factor of e in alpha
# The heads are timid about a diffuse source, so one of this radius, in FWHMs, that the tree found too gets a bonus.
DIFFUSE_RADIUS, DIFFUSE_BONUS = 2.0, 1.0
SLACK = 0.12  # how far below the significant level a compact source may be, as the network drops some noise itself
TUNED_SLACK = 0.6  # the same for a fine-tuned model, which knows a PSF that the round filter does not match
WIDE_SHARE = 1.0  # of alpha, for the test at a source's own scale


def _doubtful_logit(alpha: float) -> float:
    return LEAST_LOGIT - LOGIT_SLOPE * max(float(np.log(alpha / DEFAULT_ALPHA)), 0)


def least_logit(alpha: float) -> float:
    """Return the lowest logit that `accept` may pass."""
    return _doubtful_logit(alpha) - DIFFUSE_BONUS


def accept(found: Instances, channels: Channels, alpha: float, *, tuned: bool = False) -> NDArray:
    """Return which sources score high enough, and are significant as compact ones or at their own scale."""
    matched, radius = channels.matched, found.boxes[:, 4]
    seeds, steps = seeds_of(found, matched.shape), np.array([-1, 0, 1])
    height = matched.take(seeds[:, None] + (steps[:, None] * matched.shape[1] + steps).ravel(), mode="clip").max(1)
    faint = height < 3 * channels.snr_threshold
    logits = found.logits + DIFFUSE_BONUS * faint * (
        found.from_tree & (radius > DIFFUSE_RADIUS * FWHM_PER_SIGMA * channels.psf_sigma)
    )
    likely = logits > np.where(height > channels.snr_threshold + BEYOND_DOUBT, LEAST_LOGIT, _doubtful_logit(alpha))
    significant = height > channels.snr_threshold - (TUNED_SLACK if tuned else SLACK)

    # A Gaussian's squared half-light radius is 1.39 times its variance.
    extra = np.sqrt(np.maximum(radius**2 / 1.39 - channels.filter_sigma**2, 1e-9))
    scale = np.where(likely & ~significant & (extra > 0.6 * channels.filter_sigma), np.rint(2 * np.log2(extra)), np.nan)
    for step in np.unique(scale[np.isfinite(scale)]):
        sigma, rows = float(2 ** (step / 2)), np.flatnonzero(scale == step)
        left = 1 / (1 + 2 * channels.roughness * sigma**2)  # of the noise's variance, and of its roughness
        level = gaussian_level(alpha * WIDE_SHARE / (channels.roughness * left))
        level += (
            max(channels.snr_threshold - gaussian_level(alpha / 2 / channels.roughness), 0) * left**0.5
        )  # for any skew
        significant[rows] = smooth_at(matched, sigma, seeds[rows]) > level * left**0.5
    return likely & significant
