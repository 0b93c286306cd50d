"""The description of a simulated instrument and of the sky that it looks at."""

import math
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from ..errors import InputError
from .psf import ImagePSF


@dataclass(frozen=True, kw_only=True)
class Survey:
    """An instrument and a population of sources.

    Attributes
    ----------
    fwhm : tuple of float
        The PSF width of each band in pixels, blue to red. Its length is the number of bands.
    noise : tuple of float, optional
        The sky noise of each band, per pixel. The default is 1.
    correlation : float
        The sigma, in pixels, of the Gaussian that correlates the noise; 0 for white noise.
    gradient : float
        How much the sky level changes across the image, in units of the noise.
    gain : float
        The electrons that a signal of one sigma stands for, which sets the sources' shot noise.
    beta : float
        The Moffat index of the PSF.
    stars, galaxies, diffuse, giants : float
        How many of each kind lie in a million pixels.
    size : float
        The half-light radius of the faintest galaxies, in PSF widths.
    knotty : float
        The share of the large discs that have arms and star-forming knots.
    colour_scatter : float
        The spread of the logarithm of the ratio of a source's reddest band to its middle one.
    giant_radius : (float, float)
        The range of the giants' half-light radii, in pixels.
    brightness : float
        How many times brighter than usual the giants and the brightest stars may be.
    structure : float
        The share of the galaxies that have strong arms, dust, colour gradients, tails or clumps.
    clustering : float
        The share of the sources that gather in one cluster.
    ellipticity : float
        The PSF's, at a random angle.
    halo, spikes : float
        The shares of a bright star's light in a wide halo, and in diffraction spikes.
    saturation : float
        The level, in units of the noise, above which pixels are clipped.
    artefacts, trails : float
        How many hot pixels and cosmic rays, and how many trails, lie in a million pixels.
    confusion : float
        The scatter, in units of the noise, that sources too faint to list add to a pixel.
    flaws : float
        The chance that an image has each of: gaps, a step in depth, ripples in the sky.
    psf : `ImagePSF`, optional
        It takes the place of the Moffat profile. ``fwhm`` then only sets the galaxies' sizes and what is a blend.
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
        if not self.fwhm or min(self.fwhm) <= 0:
            raise InputError(f"fwhm={self.fwhm} must hold one positive width for each band")
        if self.noise is not None and (len(self.noise) != len(self.fwhm) or min(self.noise) <= 0):
            raise InputError(f"noise={self.noise} must hold one positive value for each of {len(self.fwhm)} bands")
        if self.psf is not None and len(self.psf.images) not in (1, len(self.fwhm)):
            raise InputError(f"psf has {len(self.psf.images)} images: give one, or one for each of {len(self.fwhm)}")


def random_survey(rng: np.random.Generator) -> Survey:
    """Draw an instrument and a sky from a range wider than any one survey's."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, low: float, high: float) -> float:
        return between(low, high) if rng.random() < chance else 0.0

    count = int(rng.choice([1, 1, 2, 2, 3, 3, 3, 4, 5, 7]))
    fwhm = between(*((2.6, 5.8), (1.5, 2.8), (5.8, 9.0))[rng.choice(3, p=[0.68, 0.24, 0.08])])
    crowded, density = rng.random() < 0.18, 1e3 * min(4 / fwhm, 1.3) ** 1.5
    large = rng.random() < 0.22
    density *= 0.04 if rng.random() < 0.06 else 1
    widths = np.maximum(fwhm * rng.lognormal(0, between(0.04, 0.22), count), 1.35)
    widths[1:2] *= 1 + sometimes(0.06, 0.4, 2) * (count > 2)  # a band from another telescope
    return Survey(
        fwhm=tuple(widths.tolist()),
        noise=tuple(rng.lognormal(0, 0.45, count).tolist()),
        correlation=sometimes(0.55, 0.4, min(1.5, 0.42 * fwhm)),
        gradient=sometimes(0.7, 0.2, 4),
        gain=between(3, 300),
        beta=between(2.3, 5),
        stars=density * (between(1.2, 7) if crowded else between(0.04, 0.5)),
        galaxies=density * (between(0.05, 0.5) if crowded else between(0.4, 2.6)),
        diffuse=between(6, 45) * min(density / 200, 1),
        giants=7 if large else sometimes(0.5, 3, 14),
        size=between(0.25, 0.6) * max(3.5 / fwhm, 1) ** rng.uniform(0.5, 1.6),
        knotty=rng.uniform(0.2, 0.9),
        colour_scatter=between(0.25, 1.1),
        giant_radius=(20, 85) if large else (9, 36),
        brightness=1 + sometimes(0.9 if large else 0.5, 1, 80 if large else 30),
        structure=rng.uniform(0.7, 1) if large else sometimes(0.7, 0.1, 0.9),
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
