"""The tunable numbers of filtering, which all detectors share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FilterParameters:
    """How the bands are filtered and combined, and how the false rate is shared among the tests.

    Each default was chosen by trial on simulated fields, unless its comment gives another origin.
    """

    #: The width of a typical faint source, to which the filter is matched, over that of the PSF.
    source_width: float = 1.1
    #: The narrowest filter, over the PSF's width. Correlated noise calls for a narrower filter than white noise.
    min_filter_width: float = 0.9
    #: The same for data that the caller has probably smoothed already.
    min_filter_width_smoothed: float = 0.3
    #: The correlation of adjacent pixels from which noise counts in full as smoothed by a Gaussian.
    full_correlation: float = 0.4
    #: How many bright sources the assumption of equal S/N in all bands is worth, in the field's typical colour.
    flat_colour_weight: float = 2.0

    # The shares of alpha that the tests get. They add up to more than 1 because a peak of noise often
    # passes several tests, and so makes one false source.
    #: For the bands' sum in the typical colour.
    linear_share: float = 0.65
    #: The factor on that share if there is one band, and so no test of other colours.
    single_band_factor: float = 1.5
    #: For the chi of the bands, which finds any colour.
    chi_share: float = 0.45
    #: For each wide channel.
    wide_share: float = 0.1

    #: The sigma of the blurred copy that the sharp channel subtracts, over the PSF's.
    sharp_blur: float = 0.7
    #: The least such sigma, in pixels.
    min_sharp_sigma: float = 0.6
    #: The least noise of that difference, in sigmas of the matched channel. It guards images with no noise.
    min_sharp_noise: float = 0.03


DEFAULT_FILTERING = FilterParameters()
