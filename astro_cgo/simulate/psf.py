"""A PSF that is given as an image, of any shape: trailed, double, or with ghosts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from ..errors import InputError

FAINTEST_WING = 0.03  # sigmas: a source's wings are drawn as far as they are brighter
MIN_REACH_SNR = 30  # a fainter star is drawn as far out as one of this S/N


class ImagePSF:
    """The PSF of each band, as an image of any shape.

    Parameters
    ----------
    images : array-like
        One image, or a (band, y, x) cube, on the survey's pixels. A source lies at the pixel
        ``[height // 2, width // 2]``. Pixels that are not finite count as 0.

    Attributes
    ----------
    images : ndarray of float32
        The (band, y, x) cube, padded to a square of odd side. Each band has a sum of 1.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If an image's sum is not positive.

    Examples
    --------
    >>> import numpy as np
    >>> from astro_cgo.simulate import ImagePSF, Survey, simulate_field
    >>> y, x = np.mgrid[-10:11, -15:16]
    >>> trailed = ImagePSF(np.exp(-0.5 * ((x / 4) ** 2 + (y / 1.5) ** 2)))
    >>> trailed.images.shape
    (1, 31, 31)
    >>> field = simulate_field(Survey(fwhm=(3.5,), psf=trailed), (128, 128))
    """

    def __init__(self, images: ArrayLike) -> None:
        cube = np.nan_to_num(np.array(images, np.float32, ndmin=3), posinf=0, neginf=0)
        if cube.ndim != 3 or not (cube.sum((1, 2)) > 0).all():
            raise InputError("a PSF must be an image, or one for each band, with a positive sum")
        half = max(cube.shape[1:]) // 2
        padding = [(half - size // 2, half - (size - 1) // 2) for size in cube.shape[1:]]
        cube = np.pad(cube, [(0, 0), *padding])
        self.images = cube / cube.sum((1, 2), keepdims=True)

        # For a star of S/N 1: the brightest pixel, in sigmas, on each square ring about the centre or beyond it.
        steps = np.abs(np.arange(-half, half + 1))
        ring = np.maximum(steps, steps[:, None])
        brightest_on_ring = np.zeros(half + 1)
        np.maximum.at(brightest_on_ring, ring, self.images.max(0) / np.linalg.norm(self.images))
        self._brightest_beyond = np.maximum.accumulate(brightest_on_ring[::-1])[::-1]
        self._spectra: dict[int, NDArray] = {}  # by the stamp's size

    def reach(self, snr: float) -> int:
        """Say how far from a star its light matters.

        Parameters
        ----------
        snr : float
            The star's S/N in all bands.

        Returns
        -------
        int
            The distance in pixels beyond which it is fainter than 0.03 sigma.
        """
        return int(np.count_nonzero(max(snr, MIN_REACH_SNR) * self._brightest_beyond > FAINTEST_WING))

    def spectrum(self, size: int, x: float, y: float) -> NDArray:
        """Give the Fourier transform of a square stamp with the PSF in it.

        Parameters
        ----------
        size : int
            The stamp's side in pixels.
        x, y : float
            Where in the stamp the PSF is centred.

        Returns
        -------
        ndarray of complex64
            For each band, what `scipy.fft.rfft2` gives.
        """
        if size not in self._spectra:
            centre = self.images.shape[1] // 2
            half = min(centre, (size - 1) // 2)
            steps = np.arange(-half, half + 1)
            stamp = np.zeros((len(self.images), size, size), np.float32)
            # Negative indices wrap around, so the PSF is centred on pixel (0, 0).
            stamp[:, steps[:, None], steps] = self.images[:, centre + steps[:, None], centre + steps]
            self._spectra[size] = fft.rfft2(stamp)
        shift_y = np.exp(-2j * np.pi * y * fft.fftfreq(size))
        shift_x = np.exp(-2j * np.pi * x * fft.rfftfreq(size))
        return self._spectra[size] * np.outer(shift_y, shift_x).astype(np.complex64)
