"""The description of a simulated instrument and of the sky that it looks at."""

import math
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from ..errors import InputError
from .psf import ImagePSF
from .units import check_unitless


@dataclass(frozen=True, kw_only=True)
class Survey:
    """An instrument and a population of sources.

    Sizes are plain numbers of pixels, as a simulation has no WCS. `SURVEYS` holds some ready-made ones.

    Parameters
    ----------
    fwhm : tuple of float, optional
        The PSF width of each band in pixels, blue to red. Its length is the number of bands.
    noise : tuple of float, optional
        The sky noise of each band, per pixel. The default is 1.
    correlation : float, optional
        The sigma, in pixels, of the Gaussian that correlates the noise; 0 for white noise.
    gradient : float, optional
        How much the sky level changes across the image, in units of the noise.
    gain : float, optional
        The electrons that a signal of one sigma stands for, which sets the sources' shot noise.
    beta : float, optional
        The Moffat index of the PSF.
    stars, galaxies, diffuse, giants : float, optional
        How many of each kind lie in a million pixels.
    size : float, optional
        The half-light radius of the faintest galaxies, in PSF widths.
    knotty : float, optional
        The share of the large discs that have arms and star-forming knots.
    colour_scatter : float, optional
        The spread of the logarithm of the ratio of a source's reddest band to its middle one.
    giant_radius : (float, float), optional
        The range of the giants' half-light radii, in pixels.
    brightness : float, optional
        How many times brighter than usual the giants and the brightest stars may be.
    structure : float, optional
        The share of the galaxies that have strong arms, dust, colour gradients, tails or clumps.
    clustering : float, optional
        The share of the sources that gather in one cluster.
    ellipticity : float, optional
        The PSF's, at a random angle.
    halo, spikes : float, optional
        The shares of a bright star's light in a wide halo, and in diffraction spikes.
    saturation : float, optional
        The level, in units of the noise, above which pixels are clipped.
    artefacts, trails : float, optional
        How many hot pixels and cosmic rays, and how many trails, lie in a million pixels.
    confusion : float, optional
        The scatter, in units of the noise, that sources too faint to list add to a pixel.
    flaws : float, optional
        The chance that an image has each of: gaps, a step in depth, ripples in the sky.
    psf : ImagePSF, optional
        It takes the place of the Moffat profile. ``fwhm`` then only sets the galaxies' sizes and what is a blend.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If a value has a unit, or ``noise`` or ``psf`` does not fit the number of bands.

    Examples
    --------
    >>> from astro_cgo.simulate import Survey, simulate_field
    >>> crowded = Survey(fwhm=(3.0, 2.6), stars=5000, galaxies=0, diffuse=0, giants=0)
    >>> set(simulate_field(crowded, (128, 128)).truth["kind"].tolist())
    {'star'}
    """

    fwhm: tuple[float, ...] = (4.4, 3.9, 3.5)
    noise: tuple[float, ...] | None = None
    correlation: float = 0.0
    gradient: float = 0.5
    gain: float = 30.0
    beta: float = 3.0
    stars: float = 150
    galaxies: float = 800
    diffuse: float = 8
    giants: float = 1
    size: float = 0.4
    knotty: float = 0.4
    colour_scatter: float = 0.7
    giant_radius: tuple[float, float] = (18, 40)
    brightness: float = 1.0
    structure: float = 0.0
    clustering: float = 0.0
    ellipticity: float = 0.0
    halo: float = 0.0
    spikes: float = 0.0
    saturation: float = math.inf
    artefacts: float = 0
    trails: float = 0
    confusion: float = 0.0
    flaws: float = 0.0
    psf: ImagePSF | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_unitless(name, value)
        if not self.fwhm or min(self.fwhm) <= 0:
            raise InputError(f"fwhm={self.fwhm} must hold one positive width for each band")
        if self.noise is not None and (len(self.noise) != len(self.fwhm) or min(self.noise) <= 0):
            raise InputError(f"noise={self.noise} must hold one positive value for each of {len(self.fwhm)} bands")
        if self.psf is not None and len(self.psf.images) not in (1, len(self.fwhm)):
            raise InputError(f"psf has {len(self.psf.images)} images: give one, or one for each of {len(self.fwhm)}")


def random_survey(rng: np.random.Generator) -> Survey:
    """Draw an instrument and a sky from a range wider than any one survey's.

    The shipped model was trained on these. They have 1 to 7 bands, and PSFs of about 1.4 to 9 pixels.

    Parameters
    ----------
    rng : `~numpy.random.Generator`
        The source of the random numbers.

    Returns
    -------
    Survey
        It may be crowded or nearly empty, and have giant galaxies, glare, artefacts and other flaws.

    Examples
    --------
    >>> import numpy as np
    >>> from astro_cgo.simulate import random_survey, simulate_field
    >>> rng = np.random.default_rng(1)
    >>> survey = random_survey(rng)
    >>> len(simulate_field(survey, (128, 128), seed=rng).data) == len(survey.fwhm)
    True
    """
    # The ranges are broad guesses, fitted to no survey. A change in the order of the draws changes what a seed gives.

    def between(low: float, high: float) -> float:
        """Draw evenly in the log."""
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, low: float, high: float) -> float:
        return between(low, high) if rng.random() < chance else 0.0

    n_bands = int(rng.choice([1, 1, 2, 2, 3, 3, 3, 4, 5, 7]))
    fwhm_ranges = ((2.6, 5.8), (1.5, 2.8), (5.8, 9.0))  # pixels: well sampled, undersampled and oversampled
    fwhm = between(*fwhm_ranges[rng.choice(3, p=[0.68, 0.24, 0.08])])
    crowded = rng.random() < 0.18
    has_large_giants = rng.random() < 0.22
    density = 1e3 * min(4 / fwhm, 1.3) ** 1.5  # sources in a million pixels: a wide PSF leaves room for fewer
    if rng.random() < 0.06:  # a nearly empty field
        density *= 0.04

    widths = np.maximum(fwhm * rng.lognormal(0, between(0.04, 0.22), n_bands), 1.35)
    widening = sometimes(0.06, 0.4, 2)  # of a band from another telescope
    if n_bands > 2:
        widths[1] *= 1 + widening
    return Survey(
        fwhm=tuple(widths.tolist()),
        noise=tuple(rng.lognormal(0, 0.45, n_bands).tolist()),
        correlation=sometimes(0.55, 0.4, min(1.5, 0.42 * fwhm)),
        gradient=sometimes(0.7, 0.2, 4),
        gain=between(3, 300),
        beta=between(2.3, 5),
        stars=density * (between(1.2, 7) if crowded else between(0.04, 0.5)),
        galaxies=density * (between(0.05, 0.5) if crowded else between(0.4, 2.6)),
        diffuse=between(6, 45) * min(density / 200, 1),
        giants=7 if has_large_giants else sometimes(0.5, 3, 14),
        size=between(0.25, 0.6) * max(3.5 / fwhm, 1) ** rng.uniform(0.5, 1.6),
        knotty=rng.uniform(0.2, 0.9),
        colour_scatter=between(0.25, 1.1),
        giant_radius=(20, 85) if has_large_giants else (9, 36),
        brightness=1 + (sometimes(0.9, 1, 80) if has_large_giants else sometimes(0.5, 1, 30)),
        structure=rng.uniform(0.7, 1) if has_large_giants else sometimes(0.7, 0.1, 0.9),
        clustering=sometimes(0.25, 0.05, 0.3),
        ellipticity=sometimes(0.5, 0.02, 0.15),
        halo=sometimes(0.4, 0.005, 0.06),
        spikes=sometimes(0.4, 0.002, 0.03),
        saturation=sometimes(0.3, 300, 5000) or math.inf,
        artefacts=sometimes(0.25, 20, 1500),
        trails=sometimes(0.06, 5, 10),
        confusion=sometimes(0.5, 0.01, 0.12),
        flaws=sometimes(0.5, 0.1, 0.6),
    )


#: Ready-made surveys, from 1 to 9 bands and with PSFs of 1.5 to 8 pixels.
SURVEYS = MappingProxyType(
    {
        "ground": Survey(noise=(1.0, 1.1, 1.6)),
        "single": Survey(fwhm=(3.0,), stars=300, galaxies=700),
        "resampled": Survey(fwhm=(4.5, 3.6, 3.4, 4.0), noise=(2.0, 1.0, 1.1, 2.5), correlation=0.55, gradient=3.0),
        "confused": Survey(fwhm=(4.2, 4.0, 3.6, 3.8, 4.5), noise=(1, 1.2, 1.7, 3, 5), galaxies=1900, stars=100),
        "drizzled": Survey(fwhm=(2.0, 2.3, 2.9), correlation=0.75, galaxies=1200, stars=50, size=0.9, knotty=0.8),
        "stellar": Survey(fwhm=(3.4, 3.0), stars=4000, galaxies=150, diffuse=0, giants=0),
        "nearby": Survey(fwhm=(5.6, 5.1, 4.8), noise=(1, 1.2, 2), galaxies=550, diffuse=22, giants=2),
        "undersampled": Survey(fwhm=(1.5, 1.6), stars=800, galaxies=900, size=0.7),
        "oversampled": Survey(fwhm=(8.0, 7.5, 7.0), stars=70, galaxies=250, diffuse=3, size=0.3),
        "nine-band": Survey(fwhm=(4.8, 4.2, 3.5, 3.8, 4.4, 4.6, 4.2, 4.0, 3.9), noise=(2, 1, 1, 2, 3, 4, 4, 6, 7)),
    }
)
