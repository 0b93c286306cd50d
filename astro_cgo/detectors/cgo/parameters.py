"""The tunable numbers of the component-graph detector.

Light is in sigmas of the matched channel. A size is a half-light radius in sigmas of a point source in
that channel. A peak ratio is a peak's height over its saddle's. Each default was chosen by trial on
simulated fields, and checked by eye on real images.
"""

from dataclasses import dataclass, field

from ...filtering.parameters import DEFAULT_FILTERING, FilterParameters
from ...scene.parameters import DEFAULT_PROFILES, ProfileParameters
from ..saturation import DEFAULT_SATURATION, SaturationParameters


@dataclass(frozen=True)
class NodeParameters:
    """Which branches of the max-trees become candidates."""

    #: Pixels with less light belong to the root.
    floor: float = 1.5
    #: How much light a significant peak must have above its saddle.
    min_prominence: float = 2.2
    #: The same in the sharp channel, in its own sigmas.
    sharp_min_prominence: float = 1.85
    #: The sharp channel only divides what is significant already, so its threshold is lower by this many sigmas.
    sharp_threshold_offset: float = 0.85
    #: The same for the light that is left of a candidate, once those with more flux are subtracted.
    blend_threshold_offset: float = 0.7
    #: Nodes whose centres are closer than this many FWHMs of the PSF are one object.
    duplicate_radius: float = 0.8
    #: Above this S/N in the sharp channel, that channel gives the better centre.
    sharp_centre_snr: float = 10.0
    #: The least ratio of a candidate's light to its neighbours', if it has a peak in the matched channel...
    peak_contrast: float = 0.1
    #: ...if it lies on a slope, and has a peak in the sharp channel only...
    slope_contrast: float = 0.675
    #: ...and if only the exact graph has it.
    exact_contrast: float = 0.45
    #: The step between the exact graph's levels, in sigmas of each filtered band...
    exact_step: float = 1.0
    #: ...and as a share of the level, in bright sources.
    exact_growth: float = 0.25


@dataclass(frozen=True)
class ResidualParameters:
    """Which peaks become candidates once the trees' sources are subtracted."""

    #: A compact peak that no tree has must have this ratio to its neighbours' light...
    hidden_contrast: float = 0.9
    #: ...and this S/N in the sharp channel.
    hidden_sharp_snr: float = 2.4

    # A companion in the wings of a compact source needs less, if it stands clear of its surroundings.
    #: The wings are where the profiles add up to more light than this.
    wing_snr: float = 2.0
    #: The greatest size of the source that they belong to.
    companion_max_host_size: float = 2.5
    #: The companion's least distance from any source, in FWHMs of the PSF.
    companion_min_distance: float = 1.25
    #: The radius of a ring about it, in sigmas of a point source.
    companion_ring_radius: float = 2.0
    #: How much light it must have above the ring's highest point...
    companion_rise_over_max: float = 2.7
    #: ...and above the ring's mean.
    companion_rise_over_mean: float = 3.7
    #: Its threshold is lower by this much light...
    companion_threshold_offset: float = 1.0
    #: ...and this is its least ratio to its neighbours' light.
    companion_contrast: float = 0.42

    # The wide channels, for diffuse light.
    #: The residual is binned by 2, and by 2 again for each of these that a faint source's sigma, in pixels, reaches.
    wide_binning_sigmas: tuple[float, float] = (2.6, 5.2)
    #: A channel is searched if each side of the image is at least this many of its sigmas.
    wide_min_image_size: float = 4.0
    #: The residual counts half where the profiles add up to this much light, and less under more.
    half_weight_snr: float = 2.0
    #: The residual is clipped at this much light, so that no compact leftover makes a wide peak.
    clip_snr: float = 5.4
    #: A smoothed weight, from 0 to 1, counts as no less than this in a pixel's noise.
    wide_min_weight: float = 0.3
    #: The noise is measured where that weight is above this.
    wide_sky_weight: float = 0.6
    #: The least noise, as a share of what the matched channel's roughness predicts.
    wide_min_noise: float = 0.95
    #: Pixels of a lower S/N in a wide channel belong to its tree's root.
    wide_floor: float = 1.0
    #: How far a significant peak must stand above its saddle, in that S/N.
    wide_min_prominence: float = 3.4
    #: The share of its light that a wide candidate must keep, once the more significant ones are subtracted.
    wide_kept_share: float = 0.4


@dataclass(frozen=True)
class PartParameters:
    """Which candidates are parts of a larger source. Colours differ by the angle between vectors of S/N, in radians."""

    #: Colours agree within a tolerance, added in quadrature to this many sigmas of their noise.
    colour_noise_sigmas: float = 1.5

    # An arm is extended, rises little above its saddle, and has the colour of a much brighter, extended neighbour.
    #: Its least size.
    arm_min_size: float = 2.6
    #: Its host's least size.
    arm_min_host_size: float = 3.0
    #: Its greatest peak ratio.
    arm_max_peak_ratio: float = 2.5
    #: Its greatest peak, as a share of its host's.
    arm_max_peak_share: float = 0.5
    #: The tolerance of its colour.
    arm_colour_tolerance: float = 0.15
    #: A compact source below this peak ratio may link an arm to its host...
    link_max_peak_ratio: float = 10.0
    #: ...in a chain of at most this many.
    max_links: int = 6
    #: An arm of this size may have any colour, as tidal tails do...
    tail_min_size: float = 4.0
    #: ...if its peak ratio is below this.
    tail_max_peak_ratio: float = 1.8

    # A wing fragment is an extended piece of a far brighter star or galaxy, with next to no peak of its own.
    #: Its least size.
    fragment_min_size: float = 1.7
    #: Its greatest peak ratio.
    fragment_max_peak_ratio: float = 1.2
    #: Its greatest peak, as a share of its neighbour's.
    fragment_max_peak_share: float = 0.04
    #: A tail or a fragment with a lower peak may be a dwarf galaxy, and stays a source...
    dwarf_max_snr: float = 10.0
    #: ...but a fragment does not beside a source with this peak...
    glare_snr: float = 2000.0
    #: ...where this is its least size.
    glare_min_size: float = 1.25

    # A knot holds a small share of its host's light, lies within its disc, and is one of a crowd of its colour.
    #: Its host's least size.
    knot_min_host_size: float = 2.0
    #: Its greatest flux, as a share of its host's.
    knot_max_flux_share: float = 0.1
    #: How many times a host that is itself that small gives way to its own host.
    max_host_steps: int = 3
    #: The disc, in which the crowd is counted, in half-light radii of the host.
    disc_radius: float = 2.2
    #: Where knots end, in the same unit.
    outskirts_radius: float = 3.0
    #: The least number in a crowd.
    crowd_min_count: int = 5
    #: Its least ratio to the number of sources expected in the disc by chance.
    crowd_min_excess: float = 2.5
    #: A rejected candidate counts for the crowd above this S/N in the sharp channel.
    crowd_sharp_snr: float = 8.5
    #: The radius of the ring on which the host's local colour is read, in sigmas of a point source.
    host_ring_radius: float = 2.2
    #: The tolerance of a knot's colour against the crowd's mean...
    crowd_colour_tolerance: float = 0.25
    #: ...and against the host's.
    host_colour_tolerance: float = 0.15
    #: A candidate with this many times the crowd's typical S/N is a star...
    star_crowd_ratio: float = 5.0
    #: ...if it also has this ratio to its neighbours' light.
    star_contrast: float = 2.0
    #: One in the disc with the host's colour, and a lower ratio than this, is a knot even without a crowd.
    lone_knot_contrast: float = 1.0
    #: The least neighbours' light in those ratios.
    min_neighbour_light: float = 0.1


@dataclass(frozen=True)
class CGOParameters:
    """All the numbers on which the detector's sources depend, once the image is calibrated."""

    filtering: FilterParameters = DEFAULT_FILTERING
    nodes: NodeParameters = field(default_factory=NodeParameters)
    profiles: ProfileParameters = DEFAULT_PROFILES
    residuals: ResidualParameters = field(default_factory=ResidualParameters)
    parts: PartParameters = field(default_factory=PartParameters)
    saturation: SaturationParameters = DEFAULT_SATURATION


DEFAULT_PARAMETERS = CGOParameters()
