"""The tunable numbers of segmentation with a prior. Each default was chosen by trial on simulated fields."""

from dataclasses import dataclass

from ..scene.parameters import DEFAULT_PROFILES, ProfileParameters


@dataclass(frozen=True)
class DeblendParameters:
    """How a prior's points become sources. Light is in sigmas of the matched channel, and a FWHM is the PSF's."""

    #: A peak of a prior map marks a source above this share of the highest.
    map_peak_share: float = 0.3
    #: A point this many FWHMs from a peak of the sharp channel is moved onto it...
    snap_radius: float = 0.6
    #: ...if the peak has this S/N in that channel.
    snap_min_snr: float = 4.0
    #: Points within this many FWHMs are one source.
    duplicate_radius: float = 0.5
    #: The least of those two radii, in pixels.
    min_radius: float = 1.5

    # A segment's own peak is a source too if the prior seems to lack it.
    #: It is this many FWHMs from all points...
    unlisted_distance: float = 2.0
    #: ...where the FWHM counts as at least this many pixels...
    unlisted_min_fwhm: float = 3.0
    #: ...and it has this many times the light of the segment's brightest point...
    unlisted_ratio: float = 1.3
    #: ...plus this much.
    unlisted_margin: float = 5.0

    #: A point needs this much light of its own...
    min_peak_snr: float = 1.5
    #: ...and this ratio to its neighbours' light.
    min_contrast: float = 0.1
    #: A source holds the pixels within this many FWHMs of the place given for it...
    core_radius: float = 0.7
    #: ...or within this many pixels, if that is more.
    min_core_radius: float = 2.6
    #: A point this many pixels from the sky may belong to a source outside the segment, and is passed over.
    edge_margin: int = 1

    profiles: ProfileParameters = DEFAULT_PROFILES


DEFAULT_DEBLENDING = DeblendParameters()
