"""Candidates that show only once the others are subtracted: close companions and diffuse light."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._kernels import channels as kernels
from ..._threads import Threads
from ...filtering.channels import Channels
from ...filtering.sharp import SharpChannel
from ...filtering.significance import gaussian_threshold
from ...hierarchy.branches import find_branches, find_peaks
from ...image.filters import FWHM_PER_SIGMA, shrink, smooth, smooth_at
from ...image.pixels import nearest_pixels
from ...scene.candidates import Candidates, peak_positions
from ...scene.fitting import Scene
from .parameters import ResidualParameters

_ANGLES = np.arange(8) * np.pi / 4
UNIT_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # the (x, y) of eight points about a place
# The wide channels' sigmas, in those of a typical faint source. Each is twice the last, as is its binning.
WIDE_SCALES = (2, 4, 8)
MIN_WIDE_SCALE = 1.01  # in sigmas of a point source: the fit takes a candidate for wide if its scale is above 1
X, Y, SCALE, SNR, LIGHT, NEIGHBOUR_LIGHT = WIDE_COLUMNS = range(6)  # of a table of the wide channels' peaks


class WideCandidates(NamedTuple):
    """The wide channels' candidates, their S/N there, and whether each outshines the profiles at its own scale."""

    candidates: Candidates
    snr: NDArray
    outshines_neighbours: NDArray


class _BinnedResidual(NamedTuple):
    """The clipped residual times a weight, that weight, and the profiles times it, in bins of ``binning`` pixels."""

    light: NDArray
    weight: NDArray
    profiles: NDArray
    binning: int

    def halved(self) -> "_BinnedResidual":
        return _BinnedResidual(
            shrink(self.light, 2), shrink(self.weight, 2), shrink(self.profiles, 2), 2 * self.binning
        )


def hidden_candidates(
    scene: Scene, channels: Channels, sharp: SharpChannel, parameters: ResidualParameters, threads: Threads
) -> Candidates:
    """Return the significant peaks of the residual, and fainter companions in the wings of compact sources."""
    threshold = channels.snr_threshold
    peaks = find_peaks(scene.residual, threshold - parameters.companion_threshold_offset, threads)
    height = scene.residual.take(peaks)
    highest_first = (-height).argsort(kind="stable")
    peaks = peaks[highest_first]
    height = height[highest_first]
    centres = peak_positions(scene.residual, peaks)
    total_light = scene.image.take(peaks)

    in_wings = np.flatnonzero(total_light - height > parameters.wing_snr)
    companion = np.zeros(len(peaks), bool)
    if len(in_wings):
        companion[in_wings] = _are_companions(scene, centres[in_wings], height[in_wings], channels, parameters)

    # Any other peak must show in the sharp channel too, or it is likely the misfit of a profile.
    kept = (height > threshold) & ~companion
    kept[kept] = sharp.at(peaks[kept]) > parameters.hidden_sharp_snr
    kept |= companion
    return Candidates(
        centres=centres[kept],
        scale=scene.filtered_psf_sigma,
        min_peak_snr=threshold - parameters.companion_threshold_offset * companion[kept],
        min_contrast=np.where(companion[kept], parameters.companion_contrast, parameters.hidden_contrast),
        saddle=total_light[kept],
    )


def _are_companions(
    scene: Scene, centres: NDArray, height: NDArray, channels: Channels, parameters: ResidualParameters
) -> NDArray:
    """Return which peaks of the residual are sources beside a compact one.

    Such a peak rises above the whole of a ring about it, as the misfit of a profile does not.
    """
    width = scene.image.shape[1]
    ring = centres[:, None] + scene.filtered_psf_sigma * (parameters.companion_ring_radius * UNIT_RING)
    on_ring = scene.residual.take(nearest_pixels(ring.reshape(-1, 2), width), mode="clip").reshape(-1, len(UNIT_RING))
    companion = height - on_ring.max(1) > parameters.companion_rise_over_max
    companion &= height - on_ring.mean(1) > parameters.companion_rise_over_mean
    if not companion.any():
        return companion

    # Its host is the profile that owns its pixel, or else the nearest.
    places = centres[companion]
    profiles = scene.profiles
    fitted = np.flatnonzero(profiles.fitted)
    distance, nearest = KDTree(profiles.centres[fitted], balanced_tree=False).query(places)
    owner = scene.owners.take(nearest_pixels(places, width)) - 1
    host = np.where(owner < 0, fitted[nearest], owner)
    compact_host = profiles.half_light_radius[host] < parameters.companion_max_host_size * scene.filtered_psf_sigma
    apart = distance > parameters.companion_min_distance * FWHM_PER_SIGMA * channels.psf_sigma
    companion[companion] = compact_host & apart
    return companion


def wide_candidates(
    scene: Scene, channels: Channels, alpha: float, parameters: ResidualParameters, threads: Threads
) -> WideCandidates:
    """Return the significant peaks of the residual, smoothed to several wider scales; the most significant first."""
    source_sigma = channels.parameters.source_width * channels.psf_sigma
    sigmas = [
        scale * source_sigma
        for scale in WIDE_SCALES
        if min(scene.image.shape) >= parameters.wide_min_image_size * scale * source_sigma
    ]
    binning = 2 << sum(source_sigma >= limit for limit in parameters.wide_binning_sigmas)
    pyramid = [_bin_residual(scene, binning, parameters, threads)]
    while len(pyramid) < len(sigmas):
        pyramid.append(pyramid[-1].halved())
    covered = channels.weights.any(0).view(np.uint8)

    def search(index: int) -> NDArray:
        return _wide_peaks(pyramid[index], sigmas[index], covered, channels, alpha, parameters)

    found = np.concatenate([np.zeros((0, len(WIDE_COLUMNS))), *threads.map(search, range(len(sigmas)))])
    found = found[np.argsort(-found[:, SNR], kind="stable")]
    candidates = Candidates(
        centres=found[:, X : Y + 1],
        scale=found[:, SCALE],
        min_peak_snr=parameters.wide_kept_share * found[:, LIGHT],
        min_contrast=0.0,
        saddle=0.0,
    )
    return WideCandidates(candidates, found[:, SNR], found[:, LIGHT] > found[:, NEIGHBOUR_LIGHT])


def _bin_residual(scene: Scene, binning: int, parameters: ResidualParameters, threads: Threads) -> _BinnedResidual:
    """Bin the residual, with less weight under bright profiles, where it is mostly their misfit."""
    height, width = scene.image.shape
    planes = np.empty((3, -(-height // binning), -(-width // binning)), np.float32)
    weigh = partial(
        kernels.weigh_residual,
        scene.image,
        scene.residual,
        parameters.half_weight_snr,
        parameters.clip_snr,
        binning,
        planes,
    )
    threads.strips(weigh, scene.image.shape)
    light, weight, profiles = planes
    return _BinnedResidual(light, weight, profiles, binning)


def _wide_peaks(
    binned: _BinnedResidual,
    sigma: float,
    covered: NDArray,
    channels: Channels,
    alpha: float,
    parameters: ResidualParameters,
) -> NDArray:
    """Return rows of `WIDE_COLUMNS` for the significant peaks of the channel that is matched to ``sigma`` pixels."""
    # The matched filter and the bins, whose top-hat has a variance of 1/12, have done some of the smoothing.
    binning = binned.binning
    blur = max(sigma**2 - channels.filter_sigma**2 - binning**2 / 12, 0) ** 0.5 / binning
    light = smooth(binned.light, blur)
    snr = smooth(binned.weight, blur)  # the kernel turns this weight into S/N, in place

    # Noise that is smoothed to this sigma has a roughness of 1 / (2 sigma**2), and its variance falls with that.
    expected_noise = min((2 * sigma**2 * channels.roughness) ** -0.5, 1)
    threshold = gaussian_threshold(alpha * channels.parameters.wide_share * 2 * sigma**2)
    min_noise = parameters.wide_min_noise * expected_noise
    highest = kernels.standardise_wide(
        light, snr, covered, binning, min_noise, parameters.wide_min_weight, parameters.wide_sky_weight
    )
    if highest <= threshold:
        return np.zeros((0, len(WIDE_COLUMNS)))

    tree = find_branches(snr, parameters.wide_floor)
    stands_out = (tree.prominence > parameters.wide_min_prominence) | (tree.neighbour < 0)
    significant = (tree.height > threshold) & stands_out
    peaks = tree.peaks[significant]
    last_pixel = np.array(channels.matched.shape[::-1]) - 1
    rows = np.empty((len(peaks), len(WIDE_COLUMNS)))
    rows[:, X : Y + 1] = np.minimum((peak_positions(snr, peaks) + 0.5) * binning - 0.5, last_pixel)
    rows[:, SCALE] = max(sigma, MIN_WIDE_SCALE * channels.filtered_psf_sigma)
    rows[:, SNR] = tree.height[significant]
    rows[:, LIGHT] = light.take(peaks)
    rows[:, NEIGHBOUR_LIGHT] = smooth_at(binned.profiles, blur, peaks)
    return rows
