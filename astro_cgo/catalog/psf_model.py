"""A band's PSF as a sum of round Gaussians, for aperture corrections and PSF-matched fluxes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from ..calibration.image import CalibratedBand
from ..calibration.parameters import DEFAULTS as CALIBRATION
from ..image.filters import FWHM_PER_SIGMA
from ..image.robust import quantile
from .apertures import WEIGHT_STEPS
from .parameters import CatalogParameters

PRIOR_SAMPLES = 64  # radii at which the Moffat prior enters the fit
FREQUENCIES = 96  # at which the Hankel transform of a matched weight is sampled
MAX_FREQUENCY = 12  # radians per sigma of the matched aperture, where its transform has fallen to exp(-72)
MAX_TAIL = 1e-3  # a transform that is still above this there does not converge
RIDGE = 1e-12  # keeps the fit's matrix positive definite, and its solution above 0


class ProfileSamples(NamedTuple):
    """Points on the radial profiles of some stars, each of which is scaled to a height of 1."""

    star: NDArray  # the number of the star that each point is from
    squared_radius: NDArray
    value: NDArray
    error: NDArray


@dataclass(frozen=True)
class PSFModel:
    """Gaussians of some ``sigmas``, in pixels, whose ``fractions`` of the light add up to 1."""

    sigmas: NDArray
    fractions: NDArray

    @classmethod
    def fit(cls, band: CalibratedBand, labels: NDArray, parameters: CatalogParameters) -> "PSFModel":
        """Fit the band's brightest clean stars, leaving out the pixels of their neighbours."""
        samples, fwhm = _star_samples(band, labels, parameters)
        sigmas = np.array(parameters.psf_gaussian_sigmas) * fwhm / FWHM_PER_SIGMA
        heights = _fit_heights(_with_moffat_prior(samples, fwhm, parameters), sigmas, parameters)
        fluxes = heights * sigmas**2
        return cls(sigmas, fluxes / fluxes.sum())

    def enclosed(self, radius: NDArray) -> NDArray:
        """Return the fraction of the light within each radius."""
        return 1 - np.exp(-0.5 * (radius[:, None] / self.sigmas) ** 2) @ self.fractions

    def matched_weights(self, sigma: float, reach: float) -> NDArray | None:
        """Return the weight that this PSF blurs into a Gaussian of height 1, or None if the PSF is too wide.

        It is tabulated for `weighted_sums`, out to ``reach`` times the Gaussian's ``sigma``.
        """
        # Deconvolve in Fourier space; for round functions, the way back is a Hankel transform.
        k = (np.arange(FREQUENCIES) + 0.5) * MAX_FREQUENCY / sigma / FREQUENCIES
        psf_transform = np.exp(-0.5 * (k[:, None] * self.sigmas) ** 2) @ self.fractions
        transform = np.exp(-0.5 * (k * sigma) ** 2) / psf_transform
        if not transform[-1] < MAX_TAIL:
            return None
        radii = reach * sigma * np.linspace(0, 1, WEIGHT_STEPS) ** 0.5
        return special.j0(radii[:, None] * k) @ (transform * k) * (k[1] - k[0]) * sigma**2


def _with_moffat_prior(samples: ProfileSamples, fwhm: float, parameters: CatalogParameters) -> ProfileSamples:
    """Add a Moffat profile as star 0. It holds the wings where the real stars are too faint to."""
    radii = np.linspace(0, parameters.psf_fit_radius * fwhm, PRIOR_SAMPLES)
    beta = parameters.moffat_beta
    moffat = (1 + 4 * (2 ** (1 / beta) - 1) * (radii / fwhm) ** 2) ** -beta
    return ProfileSamples(
        np.append(samples.star + 1, np.zeros(PRIOR_SAMPLES, int)),
        np.append(samples.squared_radius, radii**2),
        np.append(samples.value, moffat),
        np.append(samples.error, parameters.moffat_error * (moffat + parameters.moffat_error_floor)),
    )


def _fit_heights(samples: ProfileSamples, sigmas: NDArray, parameters: CatalogParameters) -> NDArray:
    """Return the Gaussians' heights, by non-negative least squares with outliers clipped."""
    star = samples.star
    is_prior = star == 0
    errors = samples.error.copy()
    # A row for each Gaussian's values at the samples, and a last one for the data.
    design = np.vstack([np.exp(-0.5 * samples.squared_radius / sigmas[:, None] ** 2), samples.value])
    kept = np.ones(len(star), bool)
    for _ in range(parameters.psf_fit_rounds):
        # Each star stands on a background of its own, which drops out once its weighted mean is taken off.
        weights = kept / errors**2
        weighted_totals = np.array([np.bincount(star, weights * row) for row in design])
        means = weighted_totals / (np.bincount(star, weights) + 1e-30)
        whitened = (design - means[:, star]) / errors

        # The normal equations are small. They are formed by einsum, as BLAS would leave threads spinning.
        products = np.einsum("ip,jp->ij", whitened[:, kept], whitened[:, kept])
        lower = np.linalg.cholesky(products[:-1, :-1] + RIDGE * (products.trace() + 1) * np.eye(len(sigmas)))
        heights = optimize.nnls(lower.T, np.linalg.solve(lower, products[:-1, -1]))[0] + RIDGE

        residuals = np.abs(whitened[-1] - np.einsum("i,ip->p", heights, whitened[:-1]))
        errors[is_prior] *= max(np.mean(residuals[is_prior] ** 2), 1)  # stars that disagree overrule the prior
        limit = max(parameters.psf_clip_sigmas, parameters.psf_clip_medians * np.median(residuals))
        kept = (residuals <= limit) | is_prior
    return heights


def _select_stars(band: CalibratedBand, parameters: CatalogParameters) -> NDArray:
    """Return the x, y, S/N and FWHM of the round sources that are about as narrow as any, allowing for their noise."""
    x, y, sigma, ellipticity, snr, compact = band.star_fits.T
    snr = snr / band.noise_stats.correlated_noise_factor
    is_round = ellipticity < parameters.star_max_ellipticity
    rows = np.flatnonzero((compact > 0) & (snr > parameters.star_min_snr) & is_round)

    # Upper bounds of the widths keep noise from choosing the locus, and the narrowest source alone never does.
    upper_bounds = sigma[rows] * (1 + parameters.star_width_error / snr[rows])
    second_narrowest = 1.01 / max(len(rows), 1)
    locus = quantile(upper_bounds, max(parameters.star_width_quantile, second_narrowest))
    widest = min(parameters.star_width_tolerance * locus, parameters.star_max_width * band.fwhm / FWHM_PER_SIGMA)
    return np.column_stack([x, y, snr, CALIBRATION.fwhm_per_fitted_sigma * sigma])[rows[sigma[rows] <= widest]]


def _star_samples(band: CalibratedBand, labels: NDArray, parameters: CatalogParameters) -> tuple[ProfileSamples, float]:
    """Return the usable pixels of the band's brightest clean stars, and their FWHM."""
    reach = int(parameters.psf_fit_radius * band.fwhm) + 1
    stars = _select_stars(band, parameters)
    far_corner = np.array(labels.shape[::-1]) - reach - 1
    stars = stars[((stars[:, :2] >= reach) & (stars[:, :2] < far_corner)).all(1)]
    stars = stars[np.argsort(-stars[:, 2])[: parameters.max_stars]]

    # From here on, every array broadcasts to a stack of stamps, (star, y, x).
    x, y, snr, widths = stars.T[:, :, None, None]
    offsets = np.arange(-reach, reach + 1)
    rows = np.rint(y).astype(int) + offsets[:, None]
    columns = np.rint(x).astype(int) + offsets
    squared_radius = (rows - y) ** 2 + (columns - x) ** 2
    stamps = band.data[rows, columns]
    owner = labels[rows, columns]
    own_label = owner[:, reach, reach, None, None]
    usable = np.isfinite(stamps) & ((owner == 0) | (owner == own_label))
    if band.saturated is not None:
        usable &= ~band.saturated[rows, columns]

    # The least-squares height of a Gaussian core is projection / norm.
    core = np.exp(-0.5 * squared_radius * (FWHM_PER_SIGMA / band.fwhm) ** 2)
    light = np.where(usable, stamps, 0)
    projection = _stamp_sums(light * core)
    norm = _stamp_sums(np.where(usable, core, 0) * core)

    has_whole_core = (usable | (squared_radius > band.fwhm**2)).all((1, 2), keepdims=True)
    clean = has_whole_core & (projection > 0)
    clean &= _most_concentrated(light, core, snr, clean, parameters)
    usable &= clean & (squared_radius < reach**2) & (np.count_nonzero(clean) >= parameters.min_stars)

    values = stamps * norm / np.where(clean, projection, 1)
    errors = np.hypot(np.sqrt(norm) / np.minimum(snr, parameters.star_max_snr), parameters.star_model_error * core)
    fwhm = float(np.median(widths[clean][: parameters.fwhm_stars])) if usable.any() else band.fwhm
    return ProfileSamples(np.nonzero(usable)[0], squared_radius[usable], values[usable], errors[usable]), fwhm


def _stamp_sums(stamps: NDArray) -> NDArray:
    return stamps.sum((1, 2), keepdims=True)


def _most_concentrated(
    light: NDArray, core: NDArray, snr: NDArray, clean: NDArray, parameters: CatalogParameters
) -> NDArray:
    """Return which stars have no more light around their cores than the second sharpest. Compact galaxies have more."""
    if np.count_nonzero(clean) < parameters.min_stars:
        return clean
    wide_flux = _stamp_sums(light * core**0.25)  # under a Gaussian twice as wide
    core_flux = _stamp_sums(light * core)
    spread = wide_flux / np.where(clean, core_flux, 1)
    error_floor, error_times_snr = parameters.star_concentration_error
    error = error_floor + error_times_snr / snr
    return spread * (1 - error) <= np.sort((spread * (1 + error))[clean])[1]
