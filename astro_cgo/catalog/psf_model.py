"""A band's PSF as a sum of round Gaussians, for aperture corrections and PSF-matched fluxes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from .._kernels import apertures
from .._kernels.stars import FITTED_FWHM
from ..calibration.image import CalibratedBand
from ..image.filters import FWHM_PER_SIGMA
from ..image.robust import quantile

WIDTHS = np.array([0.8, 1.1, 1.5, 2.2, 3.2, 4.6])  # of the Gaussians, in sigmas of the PSF's core
MOST_STARS, LEAST_STARS = 40, 2
BRIGHTEST = 3  # so many of them give the FWHM
REACH = 4.0  # of the fit, in FWHMs
BETA, DOUBT = 3.0, 0.15  # of the usual Moffat profile, and its relative error
LEAST_SNR, WIDTH_NOISE = 20.0, 5.0  # of a star; and its S/N times the relative error of its width, amply
MATCHED_WIDTH = 1.4  # the sigma of the matched aperture, in sigmas of the widest PSF
MATCHED_REACH = 5.0  # in sigmas of that aperture
STEPS = 256  # in a table of weights


@dataclass(frozen=True)
class PSFModel:
    """Gaussians of some ``sigmas``, whose ``shares`` of the light add up to 1."""

    sigmas: NDArray
    shares: NDArray

    @classmethod
    def fit(cls, band: CalibratedBand, labels: NDArray) -> "PSFModel":
        """Fit the band's brightest clean stars, leaving out the pixels of their neighbours."""
        star, squares, values, errors, fwhm = _star_pixels(band, labels)
        sigmas = WIDTHS * fwhm / FWHM_PER_SIGMA
        # A Moffat profile counts as one more star. It holds the wings where the real ones are too faint to.
        radii = np.linspace(0, REACH * fwhm, 64)
        usual = (1 + 4 * (2 ** (1 / BETA) - 1) * (radii / fwhm) ** 2) ** -BETA
        star, squares = np.append(star + 1, np.zeros(len(radii), int)), np.append(squares, radii**2)
        values, errors = np.append(values, usual), np.append(errors, DOUBT * (usual + 2e-3))
        columns, good = np.vstack([np.exp(-0.5 * squares / sigmas[:, None] ** 2), values]), np.ones(len(values), bool)
        for _ in range(3):
            # Each star stands on a level of its own, which is not part of its wings.
            weights = good / errors**2
            levels = np.array([np.bincount(star, weights * row) for row in columns]) / (
                np.bincount(star, weights) + 1e-30
            )
            scaled = (columns - levels[:, star]) / errors
            products = np.einsum("ip,jp->ij", scaled[:, good], scaled[:, good])  # BLAS would leave threads spinning
            lower = np.linalg.cholesky(products[:-1, :-1] + 1e-12 * (products.trace() + 1) * np.eye(len(sigmas)))
            heights = optimize.nnls(lower.T, np.linalg.solve(lower, products[:-1, -1]))[0] + 1e-12
            misfit = np.abs(scaled[-1] - np.einsum("i,ip->p", heights, scaled[:-1]))
            errors[star == 0] *= max(np.mean(misfit[star == 0] ** 2), 1)  # stars that disagree overrule it
            good = (misfit <= max(4, 6 * np.median(misfit))) | (star == 0)
        return cls(sigmas, heights * sigmas**2 / (heights * sigmas**2).sum())

    def enclosed(self, radius: NDArray) -> NDArray:
        """Return the share of the light within each radius."""
        return 1 - np.exp(-0.5 * (radius[:, None] / self.sigmas) ** 2) @ self.shares

    def matched_weights(self, sigma: float) -> NDArray | None:
        """Return the table of the weight that this PSF blurs into a Gaussian of height 1, or None if it is too wide."""
        k = (np.arange(96) + 0.5) * 12 / sigma / 96
        spectrum = np.exp(-0.5 * (k * sigma) ** 2) / (np.exp(-0.5 * (k[:, None] * self.sigmas) ** 2) @ self.shares)
        if not spectrum[-1] < 1e-3:
            return None
        radii = MATCHED_REACH * sigma * np.linspace(0, 1, STEPS) ** 0.5
        return special.j0(radii[:, None] * k) @ (spectrum * k) * (k[1] - k[0]) * sigma**2


def _narrowest(found: CalibratedBand) -> NDArray:
    """Return the x, y, S/N and FWHM of the round sources that are about as narrow as any, allowing for their noise."""
    x, y, sigma, ellipticity, snr, compact = found.star_fits.T
    snr = snr / found.noise_stats.correlated_noise_factor
    rows = np.flatnonzero((compact > 0) & (snr > LEAST_SNR) & (ellipticity < 0.2))
    bound = quantile(sigma[rows] * (1 + WIDTH_NOISE / snr[rows]), max(0.04, 1.01 / max(len(rows), 1)))
    return np.column_stack([x, y, snr, FITTED_FWHM * sigma])[
        rows[sigma[rows] <= min(1.1 * bound, 1.5 * found.fwhm / FWHM_PER_SIGMA)]
    ]


def _star_pixels(band: CalibratedBand, labels: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray, float]:
    """Return the star, squared radius, value and error of each pixel of stars scaled to one height; and their FWHM."""
    reach = int(REACH * band.fwhm) + 1
    stars = _narrowest(band)
    stars = stars[((stars[:, :2] >= reach) & (stars[:, :2] < np.array(labels.shape[::-1]) - reach - 1)).all(1)]
    x, y, snr, widths = stars[np.argsort(-stars[:, 2])[:MOST_STARS]].T[:, :, None, None]
    offsets = np.arange(-reach, reach + 1)
    rows, columns = np.rint(y).astype(int) + offsets[:, None], np.rint(x).astype(int) + offsets
    squares, values, owner = (rows - y) ** 2 + (columns - x) ** 2, band.data[rows, columns], labels[rows, columns]
    good = np.isfinite(values) & ((owner == 0) | (owner == owner[:, reach, reach, None, None]))
    if band.saturated is not None:
        good &= ~band.saturated[rows, columns]
    core = np.exp(-0.5 * squares * (FWHM_PER_SIGMA / band.fwhm) ** 2)
    height, power = ((np.where(good, plane, 0) * core).sum((1, 2), keepdims=True) for plane in (values, core))
    clean = (good | (squares > band.fwhm**2)).all((1, 2), keepdims=True) & (height > 0)
    clean &= _sharpest(np.where(good, values, 0), core, snr, clean)
    good &= clean & (squares < reach**2) & (np.count_nonzero(clean) >= LEAST_STARS)
    values = values * power / np.where(clean, height, 1)
    # No star counts for more than an S/N of 300, as real PSFs vary, and are not round.
    errors = np.hypot(np.sqrt(power) / np.minimum(snr, 300), 0.03 * core)
    fwhm = float(np.median(widths[clean][:BRIGHTEST])) if good.any() else band.fwhm
    return np.nonzero(good)[0], squares[good], values[good], errors[good], fwhm


def _sharpest(values: NDArray, core: NDArray, snr: NDArray, clean: NDArray) -> NDArray:
    """Return which stars have no more light about their cores than the sharpest, as compact galaxies do."""
    if np.count_nonzero(clean) < LEAST_STARS:
        return clean
    wide, narrow = ((values * weight).sum((1, 2), keepdims=True) for weight in (core**0.25, core))
    spread, doubt = wide / np.where(clean, narrow, 1), 0.015 + 2 / snr
    return spread * (1 - doubt) <= np.sort((spread * (1 + doubt))[clean])[1]


def weighted_sums(
    image: NDArray, error: NDArray, x: NDArray, y: NDArray, radius: NDArray | float, table: NDArray
) -> NDArray:
    """Return, as three rows, the sums under a table of weights, their errors, and the share of the weight with data."""
    circles = np.column_stack(np.broadcast_arrays(x, y, radius)).astype(float)
    sums = np.empty((len(circles), 3))
    apertures.weighted_sums(image, error, circles, table, sums)
    whole = np.pi * circles[:, 2] ** 2 * np.trapezoid(table) / (len(table) - 1)
    return np.array([sums[:, 0], np.sqrt(sums[:, 1]), sums[:, 2] / whole])
