"""An image as a plain cube in units of its noise: the form in which it is shown, trained on, and given more sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._threads import SERIAL, Threads
from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.band import Band, Observation
from .calibrate import calibrate


@dataclass(frozen=True)
class Plate:
    """The bands that are not blank.

    Attributes
    ----------
    cube : ndarray
        The (band, y, x) pixels, less the sky and over the local noise, with NaN where they are missing.
    bands : list of `Band`
        The bands as they were given.
    noise, fwhm : ndarray
        Each band's typical noise, in its unit, and its PSF's width.
    grid : `Grid`
        With the bright compact sources of the band that has the most.
    """

    cube: NDArray
    bands: list[Band]
    noise: NDArray
    fwhm: NDArray
    grid: Grid

    @classmethod
    def make(cls, observation: Observation, fwhm: Sequence[float] | None = None, threads: Threads = SERIAL) -> "Plate":
        if (image := calibrate(observation, fwhm, threads)) is None:
            raise InputError("the image is blank: it has no pixels, or one value only")
        cube = image.planes[1:]
        for plane, band in zip(cube, image.bands, strict=True):
            if band.missing is not None:
                plane[band.missing] = np.nan
        noise, widths = np.array([(np.median(band.noise), band.fwhm) for band in image.bands]).T
        peaks: Any = max((band.peaks for band in image.bands), key=len)
        bands = [observation.bands[band.index] for band in image.bands]
        return cls(cube, bands, noise, widths, Grid(observation.shape, observation.wcs, peaks))

    @property
    def covered(self) -> NDArray:
        """Where some band has data."""
        return np.isfinite(self.cube).any(0)

    def coadd(self) -> NDArray:
        """Return the sum of the bands in units of its noise, with 0 where they are missing."""
        return np.nansum(self.cube, 0) / np.float32(len(self.cube) ** 0.5)
