"""The calibrated image: all that is known of the pixels before any source is looked for."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._threads import SERIAL, Threads
from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.band import Band, union
from ..image.filters import expand
from . import psf
from .blocks import BLOCK
from .noise import NoiseStats
from .stripes import Stripes

# Noise outside this range would overflow or vanish when it is squared in float32, so such bands are held in float64.
FLOAT32_NOISE = (1e-15, 1e15)


def read_only(array: Any) -> Any:
    """Return a view of an array that cannot be written to; None stays None."""
    if array is None:
        return None
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedBand:
    """One band with its sky, noise, PSF and masks. Its arrays are read-only.

    A blank band, with no data or one value only, has only ``given`` and ``fwhm``.

    Attributes
    ----------
    given : `~astro_cgo.Band`
        The band as the caller gave it. Its arrays are still the caller's.
    fwhm : float
        The PSF's width in pixels.
    snr : ndarray or None
        The pixels less the sky, over the local noise, with their gaps filled. Detection works on these.
    data, given_error, given_sky : ndarray or None
        For photometry, from `CalibratedImage.with_photometry`: the pixels less the sky, in the band's unit
        and NaN where missing; and copies of the error, times ``error_scale``, and of the sky, if they were given.
    block_sky, block_noise : ndarray or None
        The sky and the noise of each block of 8 x 8 pixels, in the band's unit.
    stripes : tuple of `Stripes`
        The offsets of the sky along columns and rows, in units of ``stripe_unit``.
    noise_stats : `NoiseStats`
        Of the sky's pixels in ``snr``.
    error_scale : float
        The factor that a given error needed to describe the noise.
    star_fits : ndarray
        A row for each bright source: x, y, sigma, ellipticity, S/N, and 0, 1 if it is compact, or 2 for a star.
    missing, saturated : bool ndarray or None
        None if there are no such pixels.
    """

    given: Band
    fwhm: float
    snr: Any = None
    data: Any = None
    given_error: NDArray | None = None
    given_sky: NDArray | None = None
    block_sky: Any = None
    block_noise: Any = None
    stripes: tuple[Stripes, ...] = ()
    stripe_unit: float = 1.0
    noise_stats: NoiseStats = field(default_factory=lambda: NoiseStats(1.0, 0.0, 0.0))
    error_scale: float = 1.0
    star_fits: NDArray = field(default_factory=lambda: np.zeros((0, 6)))
    missing: NDArray | None = None
    saturated: NDArray | None = None

    @property
    def name(self) -> str:
        return self.given.name

    @property
    def blank(self) -> bool:
        return self.snr is None

    @property
    def stars(self) -> NDArray:
        """The x, y and S/N of the bright stars."""
        return self.star_fits[self.star_fits[:, psf.KIND] == psf.STAR][:, [psf.X, psf.Y, psf.SNR]]

    @property
    def peaks(self) -> NDArray:
        """The x and y of all bright compact sources."""
        return self.star_fits[self.star_fits[:, psf.KIND] != psf.OTHER, : psf.Y + 1]

    @property
    def gain(self) -> float | None:
        """The band's gain, unless a sky noise of less than one electron shows that it is for other units."""
        gain = self.given.gain
        if not gain or self.blank or gain * np.median(self.block_noise) <= 1:
            return None
        return gain

    @property
    def dtype(self) -> np.dtype:
        """The type of its images in the band's unit: float32, where that loses nothing."""
        if self.blank:
            return np.dtype(np.float32)
        exact = np.result_type(self.given.data.dtype, np.float32).itemsize == 4
        in_range = FLOAT32_NOISE[0] < self.block_noise.max() < FLOAT32_NOISE[1]
        return np.dtype(np.float32 if exact and in_range else np.float64)

    def sky(self) -> NDArray:
        """Return the sky of each pixel, as a new image."""
        shape = self.given.data.shape
        if self.blank:
            return np.full(shape, np.nan, self.dtype)
        if self.given.background is not None:
            given = self.given.background if self.given_sky is None else self.given_sky
            return given.astype(self.dtype, order="C")
        # The mean level is added last, so that float32 interpolation keeps the structure of a bright sky.
        level = float(self.block_sky.mean())
        sky = _expand_blocks(self.block_sky - level, shape, self.dtype, extrapolate=True)
        for stripes in self.stripes:
            stripes.add_to(sky, self.stripe_unit)
        sky += level
        return sky

    def noise(self, dtype: Any = None) -> NDArray:
        """Return the standard deviation of each pixel of sky, as a new image."""
        shape = self.given.data.shape
        if self.blank:
            return np.full(shape, np.nan, self.dtype)
        return _expand_blocks(self.block_noise, shape, dtype or self.dtype, extrapolate=False)

    def flux_error(self) -> NDArray:
        """Return the errors to add in quadrature for a flux: raised for correlated noise, and for shot noise."""
        error = self.noise() if self.given_error is None else self.given_error
        factor = self.noise_stats.correlated_noise_factor
        if factor > 1:
            error = error * max(self.noise_stats.scatter * factor, 1)
        holds_shot_noise = self.given_error is not None and not self.given.relative
        if self.gain and not holds_shot_noise:
            error = np.sqrt(error**2 + np.fmax(self.data, 0) / self.gain)
        return error

    def with_photometry(self) -> "CalibratedBand":
        """Return the band with its ``data``, ``given_error`` and ``given_sky``."""
        data = self.sky()
        if self.blank:
            return replace(self, data=read_only(data))
        given_sky = None if self.given.background is None else data.copy()
        with np.errstate(invalid="ignore"):
            np.subtract(self.given.data, data, out=data, casting="unsafe")
        error = None
        if self.given.error is not None:
            error = (self.given.error * np.float64(self.error_scale)).astype(self.dtype, order="C")
        if self.missing is not None:
            data[self.missing] = np.nan
            if error is not None:
                error[self.missing] = 0
        return replace(self, data=read_only(data), given_error=read_only(error), given_sky=read_only(given_sky))


def _expand_blocks(blocks: NDArray, shape: tuple[int, ...], dtype: np.dtype, *, extrapolate: bool) -> NDArray:
    """Interpolate blocks onto pixels. The kernel works in float32, so it is given values of order 1."""
    unit = float(np.abs(blocks).max()) or 1.0
    image = expand((blocks / unit).astype(np.float32), BLOCK, shape, extrapolate=extrapolate)
    image = image.astype(dtype, copy=False)
    image *= unit
    return image


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedImage:
    """The bands on one grid, as `calibrate` returns them and every later step takes them. Nothing changes it.

    If every band is blank, it has only ``bands``, ``wcs`` and ``notes``.

    Attributes
    ----------
    bands : tuple of `CalibratedBand`
    wcs : WCS or None
    notes : tuple of str
        What was taken as what, and what was corrected.
    snr : ndarray
        The ``snr`` of the `usable` bands, as a (band, y, x) cube.
    workspace : ndarray
        The memory of ``snr``, after one spare plane. Only a caller that is discarding the image may write to it.
    depth : ndarray
        For each usable band and block, the band's typical noise over the local one; 0 where it has no data.
    sky_sample : `SkySample`
        Some pixels of empty sky.
    bright_blocks : ndarray
        The (row, column) of blocks that hold bright sources.
    colour : ndarray or None
        The typical source's S/N in each usable band as a unit vector, if the bands came with it.
    """

    bands: tuple[CalibratedBand, ...]
    wcs: Any
    notes: tuple[str, ...]
    snr: Any = None
    workspace: Any = None
    depth: Any = None
    sky_sample: Any = None
    bright_blocks: Any = None
    colour: NDArray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bands[0].given.data.shape

    @property
    def usable(self) -> list[CalibratedBand]:
        """The bands that are not blank."""
        return [band for band in self.bands if not band.blank]

    @property
    def fwhm(self) -> NDArray:
        """The PSF's width in each usable band."""
        return np.array([band.fwhm for band in self.usable])

    @cached_property
    def typical_noise(self) -> NDArray:
        """The median noise of each usable band, in its unit."""
        return read_only(np.array([np.median(band.block_noise) for band in self.usable]))

    @property
    def grid(self) -> Grid:
        """The pixel grid, with the bright compact sources of the band that has the most."""
        return Grid(self.shape, self.wcs, max((band.peaks for band in self.bands), key=len))

    @property
    def missing(self) -> NDArray | None:
        """Where no usable band has data, or None if that is nowhere."""
        gaps = [band.missing for band in self.usable]
        if not gaps or any(gap is None for gap in gaps):
            return None
        return union(np.logical_and.reduce(gaps))

    @property
    def covered(self) -> NDArray:
        """Where some band has data."""
        missing = self.missing
        return np.ones(self.shape, bool) if missing is None else ~missing

    @cached_property
    def cube(self) -> NDArray:
        """``snr`` with NaN in its gaps: the form in which an image is shown, trained on, and given more sources."""
        if all(band.missing is None for band in self.usable):
            return self.snr
        cube = self.snr.copy()
        for plane, band in zip(cube, self.usable, strict=True):
            if band.missing is not None:
                plane[band.missing] = np.nan
        return read_only(cube)

    def coadd(self) -> NDArray:
        """Return the plain sum of `cube` in units of its noise, with 0 where it has no data."""
        return np.nansum(self.cube, 0) / np.float32(len(self.cube) ** 0.5)

    def require_data(self) -> "CalibratedImage":
        """Return the image itself, or raise if it is blank."""
        if not self.usable:
            raise InputError("the image is blank: it has no pixels, or one value only")
        return self

    def with_photometry(self, threads: Threads = SERIAL) -> "CalibratedImage":
        """Return the image with its sky-subtracted pixels, after which the caller may change the inputs.

        They are not made at once, as a search for labels alone has no use for them.
        """
        return replace(self, bands=tuple(threads.map(CalibratedBand.with_photometry, self.bands)))
