"""A PSF that is given as an image, of any shape: trailed, double, or with ghosts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from ..errors import InputError

FAINTEST = 0.03  # in sigmas: a source's wings are drawn as far as they are brighter


class ImagePSF:
    """The PSF of each band.

    Parameters
    ----------
    images : array-like
        (band, y, x), on the survey's pixels. A source lies at the pixel ``[height // 2, width // 2]``.
    """

    def __init__(self, images: ArrayLike) -> None:
        cube = np.nan_to_num(np.array(images, np.float32, ndmin=3), posinf=0, neginf=0)
        if cube.ndim != 3 or not (cube.sum((1, 2)) > 0).all():
            raise InputError("a PSF must be an image, or one for each band, with a positive sum")
        half = max(cube.shape[1:]) // 2
        cube = np.pad(cube, [(0, 0), *((half - size // 2, half - (size - 1) // 2) for size in cube.shape[1:])])
        self.images = cube / cube.sum((1, 2), keepdims=True)
        steps, highest = np.abs(np.arange(-half, half + 1)), np.zeros(half + 1)
        np.maximum.at(highest, np.maximum(steps, steps[:, None]), self.images.max(0) / np.linalg.norm(self.images))
        self._beyond = np.maximum.accumulate(highest[::-1])[::-1]
        self._spectra: dict[int, NDArray] = {}

    def reach(self, snr: float) -> int:
        """Return how many pixels from a star of some S/N its light matters."""
        return int(np.count_nonzero(max(snr, 30) * self._beyond > FAINTEST))

    def spectrum(self, size: int, x: float, y: float) -> NDArray:
        """Return the Fourier transform of a square stamp with the PSF at (x, y)."""
        if size not in self._spectra:
            half = self.images.shape[1] // 2
            steps = np.arange(-min(half, (size - 1) // 2), min(half, (size - 1) // 2) + 1)
            stamp = np.zeros((len(self.images), size, size), np.float32)
            stamp[:, steps[:, None], steps] = self.images[:, half + steps[:, None], half + steps]
            self._spectra[size] = fft.rfft2(stamp)
        down, across = np.exp(-2j * np.pi * y * fft.fftfreq(size)), np.exp(-2j * np.pi * x * fft.rfftfreq(size))
        return self._spectra[size] * np.outer(down, across).astype(np.complex64)
