"""The tunable constants of the calibration. The kernels copy the fields that they need, by name."""

from dataclasses import dataclass

from ..image.filters import FWHM_PER_SIGMA


@dataclass(frozen=True)
class CalibrationParameters:
    """How the sky, the noise and the PSF's width are measured.

    Unless its comment names another origin, a value was chosen by trial on simulated fields and real images.
    A block is 8 x 8 pixels, and a cell is 4 x 4 blocks. "Sigmas" are those of one pixel's noise, and
    "block sigmas" those of a block's mean. A quantile is from 0 to 1.
    """

    # Images that have no noise
    #: An image has noise if this fraction of its pixels are local minima, or lone counts, along the rows.
    noisy_min_fraction: float = 0.02
    #: Pixels: if a sample of the rows has fewer with data, all rows are counted.
    noisy_min_pixels: int = 2000
    #: Fraction of the brightest block: the noise that an image with none is given.
    model_noise: float = 1e-3
    #: In units of the working copy: the floor of any noise, about the precision of float32.
    min_noise: float = 1e-7

    # The first sky, before the sources are known
    #: The quantiles of the blocks below which a plane is fitted again, in a first and a second round.
    plane_quantiles: tuple[float, float] = (0.7, 0.5)
    #: Cells: the smoothing scale of the first sky.
    first_sky_scale: float = 2.5
    #: Rounds in which it is bent towards the blocks.
    first_sky_rounds: int = 3
    #: The quantiles at which the blocks' residuals are clipped in each round.
    residual_quantiles: tuple[float, float] = (0.02, 0.6)
    #: Blocks with data that a quadratic sky needs.
    quadratic_min_blocks: int = 200
    #: Block sigmas: the spread of the fainter blocks about the plane, from which a quadratic sky is tried.
    quadratic_min_spread: float = 2.0
    #: The quantiles of the blocks below which it is fitted, in three rounds.
    quadratic_quantiles: tuple[float, float, float] = (0.95, 0.8, 0.7)
    #: Block sigmas: it is kept only if it brings the spread down to this.
    quadratic_max_spread: float = 5.0
    #: And only if it brings the spread down to this fraction of the plane's.
    quadratic_max_ratio: float = 0.75
    #: Block sigmas: the scatter about the first sky, from which a flexible sky is tried.
    structure_min_scatter: float = 1.5
    #: Rounds in which the flexible sky is bent towards the blocks.
    structure_rounds: int = 8
    #: In scatters of the residuals: how much further up they are clipped for it.
    structure_clip: float = 2.5
    #: Sigmas: it is kept only if it rises this far above the first sky.
    structure_min_height: float = 0.4
    #: Fraction of that rise: the blocks above it are the summit.
    structure_summit: float = 0.8
    #: Fraction of that rise: a summit with more light left on it is a galaxy, and is not followed.
    structure_max_core: float = 0.5

    # The blocks of empty sky, and the final sky
    #: Rounds of masking the sources and fitting the sky.
    sky_rounds: int = 2
    #: Cells: the smoothing scale of the final sky.
    sky_scale: float = 1.5
    #: Block sigmas: a block above this is not empty.
    source_snr: float = 2.8
    #: Block sigmas: nor are the neighbours of a block above this.
    source_neighbour_snr: float = 5.0
    #: Sigmas of the blurred blocks: nor are the neighbours of a block above this after a blur.
    source_blurred_snr: float = 4.0
    #: Blocks: the sigma of that blur.
    source_blur: float = 1.5
    #: Block sigmas: the range to which blocks are clipped before it, so that a bright star does not spread.
    source_blur_clip: tuple[float, float] = (-3.0, 5.0)
    #: Fraction of the blocks that is taken for sky, however full the image.
    min_sky_fraction: float = 0.15

    # Stripes
    #: Segments of 16 blocks: any shorter offset may be a galaxy.
    stripe_min_segments: int = 4
    #: Blocks: an offset is taken against the median of this many columns.
    stripe_baseline_width: int = 17
    #: In scatters of the segments' offsets: the least offset of a stripe.
    stripe_min_snr: float = 2.2
    #: Sigmas: anything brighter along a whole segment is a source.
    stripe_max_brightness: float = 3.0

    # The noise
    #: The quantile of the blocks' variances that is taken as typical; below the median, as sources raise some.
    variance_quantile: float = 0.4
    #: The factor by which a local variance must differ from the typical one to count in the first pattern.
    rough_variance_ratio: float = 2.0
    #: The typical variance over the lowest that the first pattern may have.
    rough_variance_range: float = 20.0
    #: Cells: the smoothing scale of the noise's pattern.
    noise_scale: float = 2.0
    #: In scatters of the log variance between blocks: a departure from the smooth pattern that is a step.
    noise_step: float = 0.9
    #: In the same unit: how far a line of blocks must stand out to count as a noisy stripe.
    noise_line: float = 0.4
    #: Pixels of empty sky on which the noise's level is measured, at least.
    noise_samples: int = 16384
    #: In a large image, one pixel in so many is used.
    noise_sample_step: int = 64
    #: Fraction of the noise from pixel to pixel: the floor of the measured noise.
    min_scatter: float = 0.9
    #: Pairs of neighbouring pixels that a correlation or a skewness needs.
    min_pairs: int = 30
    #: Pixels may be photon counts if this fraction of the pairs are equal.
    counts_min_ties: float = 0.04
    #: They are taken as such above this skewness.
    counts_min_skewness: float = 0.1

    # A given error
    #: Sigmas: fainter light adds next to no shot noise to it.
    shot_noise_min_light: float = 1.5
    #: The factor by which it must be off to be rescaled.
    error_disagreement: float = 2.0
    #: Local sigmas: in a pixel that is noisier than its block, only light up to this is weighed down.
    downweighted_light: float = 5.0

    # Missing and saturated pixels
    #: Minus the natural log of the chance that a region of zeros which is called padding is sky.
    padding_improbability: float = 25.0
    #: Above this chance of a zero, the zeros of a photon-counting image join up, and only squares of them count.
    padding_max_zero_chance: float = 0.3
    #: Sigmas: no fainter band is searched for saturation.
    saturation_min_snr: float = 100.0
    #: Pairs of neighbours at a band's highest value that show saturation.
    saturation_min_pairs: int = 2
    #: Block sigmas: a gap beside such light is bridged, and any other is filled with sky.
    gap_min_block_snr: float = 10.0
    #: Sigmas: only the light above this is carried into a gap.
    gap_min_light: float = 3.0
    #: Pixels beside a gap over which the light's slope is measured.
    gap_slope_pixels: int = 3
    #: Natural log of the light, per pixel: a smaller slope counts as flat.
    gap_min_slope: float = 0.03
    #: Natural log of the most that the light may rise inside a gap.
    gap_max_rise: float = 2.0

    # The noisy rim of a mosaic
    #: Blocks: a band with fewer missing has no rim.
    rim_min_missing_blocks: int = 20
    #: Pixels: the sigma of the blur of the coverage that defines the rim.
    rim_width: float = 4.0
    #: The blurred coverages that divide the rim into rings.
    rim_rings: tuple[float, ...] = (0.65, 0.78, 0.9, 0.97)
    #: Pixels that a ring needs for its noise to be measured.
    rim_min_pixels: int = 200
    #: The quantile of the downward fluctuations that measures it.
    rim_quantile: float = 0.93
    #: A ring's noise over the interior's: from the first value it is weighed down, by at most the second.
    rim_excess_range: tuple[float, float] = (1.15, 3.0)

    # The PSF's width
    #: Pixels: the FWHM that is assumed where no source is bright enough to measure.
    default_fwhm: float = 3.0
    #: Block sigmas: the least peak at which a source is fitted.
    star_min_block_snr: float = 5.0
    #: Sources: about the most that are fitted.
    max_fitted_sources: int = 400
    #: In a large image, one source in so many blocks is fitted.
    blocks_per_fitted_source: int = 128
    #: Pixels: the sigma that a fit starts from.
    star_first_sigma: float = 1.5
    #: Steps that a fit may take.
    star_fit_steps: int = 8
    #: Fraction of its sigma: a fit that moves less has converged.
    star_fit_tolerance: float = 0.08
    #: S/N of a compact source.
    compact_min_snr: float = 5.0
    #: Pixels: a source of a smaller sigma is a hot pixel or a cosmic ray.
    compact_min_sigma: float = 0.5
    #: S/N of a star.
    star_min_snr: float = 12.0
    #: Ellipticity of a star's second moments.
    star_max_ellipticity: float = 0.2
    #: A star's S/N times the relative error of its width.
    star_width_error: float = 2.0
    #: The quantile of the sources' widths that is taken for the stellar locus.
    star_width_quantile: float = 0.04
    #: The most that a star's width may be, over that of the stellar locus.
    star_width_tolerance: float = 1.1
    #: Pixels: the greatest FWHM that is believed of one or two sources, which may be galaxies.
    lone_star_max_fwhm: float = 5.0
    #: The FWHM over the fitted sigma. The Gaussian that fits a real PSF is about 6% wider than its core.
    fwhm_per_fitted_sigma: float = FWHM_PER_SIGMA / 1.06


DEFAULTS = CalibrationParameters()
