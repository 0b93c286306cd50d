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

FAINTEST_BAND = 0.05  # the least share of the best band's flux, in sigmas, that sources get in another


@dataclass(frozen=True)
class Instrument:
    """A survey with the image's PSF, the typical source's flux in each band's sigmas, and a note on the PSF."""

    survey: Survey
    colour: NDArray
    note: str

    @classmethod
    def measure(cls, calibrated: CalibratedImage, psf: Any = None) -> "Instrument":
        note = "PSF: as given"
        if psf is None:
            psf = stack_stars(calibrated)
            note = "PSF: a stack of the image's stars" if psf else "PSF: too few stars to stack, so a Moffat profile"
        elif not isinstance(psf, ImagePSF):
            psf = ImagePSF(psf)
        if psf is not None and len(psf.images) not in (1, len(calibrated.cube)):
            raise InputError(
                f"the PSF has {len(psf.images)} images: give one, or one for each of {len(calibrated.cube)}"
            )
        return cls(Survey(fwhm=tuple(calibrated.fwhm.tolist()), psf=psf), _typical_colour(calibrated), note)


def _typical_colour(calibrated: CalibratedImage) -> NDArray:
    x, y = np.rint(np.asarray(calibrated.grid.sources)).astype(np.intp).T
    if not len(x):
        return np.ones(len(calibrated.cube))
    pixels = y * calibrated.cube.shape[2] + x
    flux = np.array(
        [smooth_at(np.nan_to_num(plane), float(calibrated.fwhm.max()), pixels) for plane in calibrated.cube]
    ).clip(1e-9)
    colour = np.median(flux / np.linalg.norm(flux, axis=0), axis=1)
    return np.maximum(colour / colour.max(), FAINTEST_BAND)
