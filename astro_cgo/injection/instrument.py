"""What a simulation needs to know of a user's image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..calibration.image import CalibratedImage
from ..errors import InputError
from ..image.filters import smooth_at
from ..simulate.psf import ImagePSF
from ..simulate.survey import Survey
from .psf import stack_stars

MIN_BAND_SHARE = 0.05  # the least share of the best band's flux, in sigmas, that sources get in another


@dataclass(frozen=True)
class Instrument:
    """A survey with the image's PSF, the typical source's flux in each band's sigmas, and a note on the PSF."""

    survey: Survey
    colour: NDArray
    note: str

    @classmethod
    def measure(cls, image: CalibratedImage, psf: Any = None) -> "Instrument":
        """Describe an image. ``psf`` is one image of its PSF, or one for each band; by default, its stars' stack."""
        note = "PSF: as given"
        if psf is None:
            psf = stack_stars(image)
            note = "PSF: a stack of the image's stars" if psf else "PSF: too few stars to stack, so a Moffat profile"
        elif not isinstance(psf, ImagePSF):
            psf = ImagePSF(psf)
        n_bands = len(image.cube)
        if psf is not None and len(psf.images) not in (1, n_bands):
            raise InputError(f"the PSF has {len(psf.images)} images: give one, or one for each of {n_bands}")
        return cls(Survey(fwhm=tuple(image.fwhm.tolist()), psf=psf), _typical_colour(image), note)


def _typical_colour(image: CalibratedImage) -> NDArray:
    """Return the bright sources' median flux in each band, over that in the best. Fluxes are in the bands' sigmas."""
    x, y = np.rint(np.asarray(image.grid.sources)).astype(np.intp).T
    if not len(x):
        return np.ones(len(image.cube))
    pixels = y * image.cube.shape[2] + x
    sigma = float(image.fwhm.max())  # wider than any PSF, so that their differences do not pass for colour
    flux = np.array([smooth_at(np.nan_to_num(plane), sigma, pixels) for plane in image.cube]).clip(1e-9)
    colour = np.median(flux / np.linalg.norm(flux, axis=0), axis=1)
    return np.maximum(colour / colour.max(), MIN_BAND_SHARE)
