"""The bands made ready for photometry. They are copies, so the caller may go on to change the inputs."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._kernels.pixels import DARKEST
from .._threads import Threads
from ..calibration.blocks import BLOCK
from ..calibration.calibrate import Calibration
from ..calibration.psf import DEFAULT_FWHM
from ..image.band import Band, Observation
from ..image.filters import expand


@dataclass(frozen=True)
class Prepared:
    """A band whose ``data`` is sky-subtracted, with NaN where missing. A blank one has no calibration."""

    band: Band
    calibration: Calibration | None

    @property
    def fwhm(self) -> float:
        return self.band.fwhm or DEFAULT_FWHM if self.calibration is None else self.calibration.fwhm

    @property
    def gain(self) -> float | None:
        """The band's gain, unless a sky noise of less than one electron shows that it is for other units."""
        gain, found = self.band.gain, self.calibration
        return gain if gain and found is not None and gain * np.median(found.noise) > 1 else None

    def sky(self) -> NDArray:
        """Return the sky that was taken out."""
        data = self.band.data
        if self.calibration is None:
            return np.full_like(data, np.nan)
        if self.band.background is not None:
            return self.band.background
        return self.calibration.sky_image(data.shape, data.dtype)

    def noise(self) -> NDArray:
        """Return the standard deviation of each pixel of sky."""
        data = self.band.data
        if self.calibration is None:
            return np.full_like(data, np.nan)
        return self.calibration.noise_image(data.shape, data.dtype)

    def error(self) -> NDArray:
        """Return the errors to add in quadrature for a flux: raised for correlated noise, and for shot noise."""
        band, found = self.band, self.calibration
        error = self.noise() if band.error is None else band.error
        if found is None:
            return error
        if found.texture.boost > 1:
            error = error * max(found.texture.scatter * found.texture.boost, 1)
        if self.gain and (band.error is None or band.relative):
            error = np.sqrt(error**2 + np.fmax(band.data, 0) / self.gain)
        return error


def prepare_bands(
    observation: Observation, calibrations: list[Calibration], threads: Threads
) -> tuple[list[Prepared], list[str]]:
    """Return the prepared bands, and the observation's notes with what calibration has to add."""
    found = {calibration.index: calibration for calibration in calibrations}
    bands = threads.map(lambda item: _prepare(item[1], found.get(item[0])), enumerate(observation.bands))
    notes = list(observation.notes)
    for index, band in enumerate(observation.bands):
        if index not in found:
            notes.append(f"{band.name or 'data'}: blank, so not used")
        elif (scale := found[index].error_scale) != 1 and not band.relative:
            notes.append(f"{band.name or 'data'}: the error disagrees with the measured noise; scaled by {scale:.3g}")
    return bands, notes


def _prepare(band: Band, found: Calibration | None) -> Prepared:
    if found is None:
        blank = np.full(band.data.shape, np.nan, np.float32)
        return Prepared(replace(band, data=blank, mask=None, saturated=None, error=None, background=None), None)
    dtype = np.result_type(band.data.dtype, np.float32 if 1e-15 < found.noise.max() < 1e15 else np.float64)
    dtype = np.dtype(np.float32 if dtype.itemsize == 4 else np.float64)
    background = None if band.background is None else band.background.astype(dtype, order="C")
    data = found.sky_image(band.data.shape, dtype) if background is None else background.copy()
    with np.errstate(invalid="ignore"):
        np.subtract(band.data, data, out=data, casting="unsafe")
    error = None if band.error is None else (band.error * np.float64(found.error_scale)).astype(dtype, order="C")
    if found.missing is not None:
        data[found.missing] = np.nan
        if error is not None:
            error[found.missing] = 0
    saturated = None if found.saturated is None else found.saturated.copy()
    missing = None if found.missing is None else found.missing.copy()
    return Prepared(
        replace(band, data=data, mask=missing, saturated=saturated, error=error, background=background), found
    )


def combine_bands(bands: list[Prepared], weights: NDArray, threads: Threads) -> NDArray:
    """Return the detection image: a lone band as it is, or else the weighted sum in units of its noise."""
    if len(bands) == 1:
        return bands[0].band.data
    total = np.zeros(bands[0].band.data.shape, np.float32)
    used = [(one.band, one.calibration.noise) for one in bands if one.calibration is not None]
    inverses = [(noise.max() / noise).astype(np.float32) for _, noise in used]

    def add(y0: int, y1: int) -> None:
        rows = total[y0:y1]
        covered = np.zeros(rows.shape, bool)
        for (band, noise), inverse, weight in zip(used, inverses, weights, strict=True):
            snr = expand(inverse, BLOCK, rows.shape, y0)
            snr *= band.data[y0:y1] * float(1 / noise.max())
            good = True if band.mask is None else ~band.mask[y0:y1]
            np.add(rows, np.maximum(snr, DARKEST) * expand(weight, BLOCK, rows.shape, y0), out=rows, where=good)
            covered |= good
        rows[~covered] = np.nan

    threads.strips(add, total.shape)
    return total
