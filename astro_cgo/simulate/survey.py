"""The description of a simulated instrument and of the sky that it looks at."""

from dataclasses import dataclass
from types import MappingProxyType

from ..errors import InputError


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

    def __post_init__(self) -> None:
        if not self.fwhm or min(self.fwhm) <= 0:
            raise InputError(f"fwhm={self.fwhm} must hold one positive width for each band")
        if self.noise is not None and (len(self.noise) != len(self.fwhm) or min(self.noise) <= 0):
            raise InputError(f"noise={self.noise} must hold one positive value for each of {len(self.fwhm)} bands")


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
