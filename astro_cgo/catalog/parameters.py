"""The tunable constants of the catalogue."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CatalogParameters:
    """How sources are measured and flagged.

    Unless its comment names another origin, a value was chosen by trial on simulated fields.
    "Sigmas of the PSF" are its FWHM over 2.3548. Values with no unit are ratios.
    """

    # Centroids and shapes
    #: Pixels: the sigma of the blur under which they are measured.
    shape_smoothing: float = 0.7
    #: Sigmas of the noise: light below both this and the next limit is left out of them.
    shape_min_snr: float = 1.5
    #: Fraction of the source's peak.
    shape_min_peak_fraction: float = 0.2

    # Apertures
    #: FWHMs of the widest PSF: the default radius of the circular aperture.
    aperture_radius: float = 1.5
    #: Sigmas of the widest PSF: the sigma of the Gaussian aperture of the PSF-matched flux.
    matched_sigma: float = 1.4
    #: Sigmas of that aperture: where its weight is cut off.
    matched_reach: float = 5.0
    #: Fraction of that weight which may lack data before the flux is NaN.
    matched_max_missing: float = 0.05
    #: The least fraction of the PSF that a Kron ellipse is taken to hold, so the correction is at most 2.
    min_enclosed_fraction: float = 0.5

    # The stars that the PSF is fitted to
    #: S/N that a star must pass.
    star_min_snr: float = 20.0
    #: S/N above which a star weighs no more, as real PSFs vary across the field, and are not round.
    star_max_snr: float = 300.0
    #: Ellipticity of the second moments.
    star_max_ellipticity: float = 0.2
    #: A star's S/N times the relative error of its width; a generous bound.
    star_width_error: float = 5.0
    #: The quantile of the sources' widths that is taken for the stellar locus.
    star_width_quantile: float = 0.04
    #: The most that a star's width may be, over that of the stellar locus.
    star_width_tolerance: float = 1.1
    #: The most that a star's width may be, over that of the band's PSF.
    star_max_width: float = 1.5
    #: The relative error of a star's concentration: a floor, and a term that is divided by its S/N.
    star_concentration_error: tuple[float, float] = (0.015, 2.0)
    #: Fraction of the core's light: the error that a round model leaves in each pixel.
    star_model_error: float = 0.03
    #: Stars: with fewer, none is used.
    min_stars: int = 2
    #: Stars: only the brightest are fitted.
    max_stars: int = 40
    #: Stars: so many of the brightest give the FWHM.
    fwhm_stars: int = 3

    # The fit of the PSF
    #: Sigmas of the PSF: the widths of its Gaussians, each about 1.4 times the one before.
    psf_gaussian_sigmas: tuple[float, ...] = (0.8, 1.1, 1.5, 2.2, 3.2, 4.6)
    #: FWHMs: the radius that is fitted.
    psf_fit_radius: float = 4.0
    #: The index of the Moffat profile that serves as a prior, typical of ground-based seeing.
    moffat_beta: float = 3.0
    #: The relative error that the prior is given.
    moffat_error: float = 0.15
    #: Fraction of the peak that is added to the prior before that error is taken, so that it is not 0 in the wings.
    moffat_error_floor: float = 2e-3
    #: Rounds of fitting and clipping.
    psf_fit_rounds: int = 3
    #: Errors: a pixel is clipped if its residual passes both this and the next limit.
    psf_clip_sigmas: float = 4.0
    #: Median residuals.
    psf_clip_medians: float = 6.0

    # Artefacts
    #: Sigmas of a pixel: the least peak that can be called a hot pixel.
    hot_min_snr: float = 5.0
    #: A hot pixel's neighbours have less than this fraction of the light that the PSF would give them.
    hot_max_neighbour_light: float = 0.5
    #: A trail's major axis over its minor one.
    trail_min_elongation: float = 6.0
    #: Sigmas of the PSF: a trail's minor axis.
    trail_max_width: float = 1.6
    #: FWHMs: a trail's major axis.
    trail_min_length: float = 2.0
    #: S/N of a star that may have diffraction spikes.
    spiked_star_min_snr: float = 1000.0
    #: That star's major axis over its minor one.
    spiked_star_max_elongation: float = 1.3
    #: Its squared major axis over its segment's area: a star's light is concentrated in a wide segment.
    spiked_star_max_spread: float = 0.02
    #: Radii of the star's segment: how far from it a spike may lie.
    spike_reach: float = 2.5
    #: A spike's S/N over its star's.
    spike_max_brightness: float = 0.01
    #: A spike's major axis over its minor one.
    spike_min_elongation: float = 1.7
    #: Degrees between a spike's major axis and the direction of its star.
    spike_max_angle: float = 12.0

    # The export in SExtractor's form
    #: A neighbour in the Kron aperture raises a flag if its S/N passes this fraction of the source's.
    neighbour_min_brightness: float = 0.05
    #: FWHMs: half the side of a vignette.
    vignette_reach: float = 4.0
    #: Pixels: the limits of that half side, which give vignettes of 35 to 101 pixels.
    vignette_reach_limits: tuple[int, int] = (17, 50)


DEFAULTS = CatalogParameters()
