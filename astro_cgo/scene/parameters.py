"""The tunable numbers of profile fitting. The kernel reads them from a struct with the same fields."""

import math
from dataclasses import dataclass

from ..errors import InputError


@dataclass(frozen=True)
class ProfileParameters:
    """How an elliptical profile is measured about a source, and where its segment ends.

    Light is in sigmas of the matched channel. A share is of the source's peak, and a size is in sigmas
    of a point source in that channel, unless its comment says otherwise. Each default was chosen by
    trial on simulated fields, and checked by eye on real images.
    """

    #: Opposite points agree if their mean is within this much light of the fainter.
    pair_tolerance: float = 0.6

    # The shape is that of one isophote, which is sought outwards along several diameters.
    #: That isophote is at this much light...
    shape_snr: float = 10.0
    #: ...or at this share, if that is higher...
    shape_share: float = 0.055
    #: ...but never above this share.
    max_shape_share: float = 0.5
    #: The search starts at this share of the radius that a point source's isophote has.
    shape_start: float = 0.8
    #: Each step multiplies the radius by this.
    shape_step: float = 1.25
    #: The search has met a neighbour if a step multiplies the light by this...
    neighbour_rise: float = 1.3
    #: ...and adds this much more.
    neighbour_rise_snr: float = 1.0
    #: The squared peak at which a measured elongation is halved, as noise may have made it.
    shape_damping: float = 40.0
    #: The natural log of the most by which one pass stretches the major axis.
    max_log_stretch: float = 0.6
    #: A second pass is made if the two axes, over their geometric mean, add up to more: an axis ratio of 1.33.
    elongated_axis_sum: float = 2.02
    #: That pass starts at this share of the first one's radius.
    elongated_restart: float = 0.7

    # Noise pulls the peak of a faint, extended source away from its centre, so that is found anew.
    #: The greatest peak of such a source.
    recentre_max_snr: float = 15.0
    #: Its least size.
    recentre_min_size: float = 1.7
    #: The factor on each step to the centroid, which the weight about the old centre holds back.
    recentre_gain: float = 1.5
    #: The shape is then measured again, from this share of the first pass's radius.
    recentred_restart: float = 0.6

    # The light is averaged on rings of that shape.
    #: The least step between rings, in sigmas of the source that the candidate's channel is matched to.
    min_ring_step: float = 0.6
    #: The step as a share of the radius, where that is more.
    ring_growth: float = 0.2
    #: The greatest size of the gaps between a ring's points, until it has all that it can have.
    ring_point_spacing: float = 1.5
    #: A ring's points are clipped at this quantile of them...
    ring_quantile: float = 0.3
    #: ...plus this share of that quantile...
    ring_slack: float = 0.2
    #: ...plus this much light.
    ring_clip_snr: float = 3.7
    #: Below this share the light is in the wings...
    wing_share: float = 0.1
    #: ...and must fall at least as the radius to minus this power.
    wing_slope: float = 1.5
    #: The rings end at this share of the isophote...
    depth: float = 0.1
    #: ...or of this share of the peak, if that is lower.
    depth_share: float = 0.3
    #: A wide candidate's peak over the mean of its inner rings, which noise has raised.
    wide_peak_share: float = 0.8

    # The rings also end on a plateau, where the light levels off onto that of something else.
    #: Its least radius, in the unit of ``min_ring_step``.
    plateau_min_radius: float = 2.5
    #: Over this ratio in radius...
    plateau_span: float = 1.4
    #: ...the profile keeps this share of its light.
    plateau_flatness: float = 0.9
    #: A plateau lies below this share...
    plateau_max_share: float = 0.4
    #: ...and below this much light...
    plateau_max_snr: float = 2.0
    #: ...or below this multiple of the candidate's saddle.
    plateau_saddle_ratio: float = 1.5
    #: The share of the plateau's light that is not the source's own.
    pedestal_share: float = 0.7

    # The segment.
    #: It ends at this surface brightness, in sigmas a pixel of the combined bands...
    isophote: float = 0.42
    #: ...or at this share, if that is lower.
    edge_share: float = 0.33
    #: Noise raises the peak of a diffuse source, whose half-light radius is above this size...
    diffuse_radius: float = 3.5
    #: ...so its segment ends no higher than this share of the light just outside that radius.
    diffuse_edge_share: float = 0.8
    #: A source keeps the pixels within this factor of its peak, whatever it lies on.
    core_ratio: float = 3.0
    #: Pixels above this much light, and above the isophote, join the nearest segment if no profile owns them.
    unowned_snr: float = 4.0

    def __post_init__(self) -> None:
        """Refuse the values with which the kernel would leave its arrays, or never finish."""
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value!r}")
        for name in ("max_shape_share", "ring_quantile", "pedestal_share", "edge_share", "depth", "depth_share"):
            if getattr(self, name) >= 1:
                raise InputError(f"{name} must be below 1, not {getattr(self, name)!r}")
        for name in ("shape_step", "plateau_span"):
            if getattr(self, name) <= 1:
                raise InputError(f"{name} must be above 1, not {getattr(self, name)!r}")


DEFAULT_PROFILES = ProfileParameters()
