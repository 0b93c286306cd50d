"""Take the sky out of each band and put it in units of its noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._kernels import noise, sky
from .._kernels import pixels as kernels
from .._threads import SERIAL, Threads
from ..image.band import Band, Observation, union
from ..image.filters import dilate, expand
from . import psf
from .blocks import BLOCK, COVERAGE, NOISE, SKY, empty_grids
from .loading import Loaded, load
from .missing import fill_gaps, find_plateau, weigh_rim
from .noise import Sample, Texture, error_scale, measure_noise
from .stripes import Stripes

SATURABLE = 100.0  # in sigmas: no fainter band is searched for saturation


@dataclass
class Calibration:
    """What was measured of the band at ``index``.

    Its ``grids`` and ``stripes`` are of (data - offset) / scale. ``error_scale`` is the factor that a given
    error needed, and ``fits`` are those of its bright sources.
    """

    index: int
    grids: NDArray
    stripes: list[Stripes]
    offset: float
    scale: float
    texture: Texture
    error_scale: float
    fwhm: float
    fits: NDArray
    missing: NDArray | None
    saturated: NDArray | None

    @cached_property
    def sky(self) -> NDArray:
        """The sky of each block, in the band's unit."""
        return self.offset + self.scale * self.grids[SKY].astype(float)

    @cached_property
    def noise(self) -> NDArray:
        """The noise of each block, in the band's unit."""
        return self.scale * self.grids[NOISE].astype(float)

    @property
    def stars(self) -> NDArray:
        """The x, y and S/N of the bright stars."""
        return self.fits[self.fits[:, -1] == 2][:, [0, 1, 4]]

    @property
    def peaks(self) -> NDArray:
        """The x and y of all bright compact sources."""
        return self.fits[self.fits[:, -1] > 0, :2]

    def sky_image(self, shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
        """Return the sky of each pixel."""
        level = float(self.sky.mean())
        sky = _expand_precisely(self.sky - level, shape, dtype, extrapolate=True)
        for stripes in self.stripes:
            stripes.add_to(sky, self.scale)
        sky += level
        return sky

    def noise_image(self, shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
        """Return the standard deviation of each pixel of sky."""
        return _expand_precisely(self.noise, shape, dtype, extrapolate=False)


def missing_everywhere(bands: list[Calibration]) -> NDArray | None:
    """Return where no band has data, or None."""
    gaps = [band.missing for band in bands if band.missing is not None]
    return union(np.logical_and.reduce(gaps)) if gaps and len(gaps) == len(bands) else None


def _expand_precisely(grid: NDArray, shape: tuple[int, ...], dtype: np.dtype, *, extrapolate: bool) -> NDArray:
    unit = float(np.abs(grid).max()) or 1.0
    image = expand((grid / unit).astype(np.float32), BLOCK, shape, extrapolate=extrapolate).astype(dtype, copy=False)
    image *= unit
    return image


@dataclass(frozen=True)
class Calibrated:
    """The bands that are not blank, sky-subtracted and in units of their noise.

    Attributes
    ----------
    planes : ndarray
        A spare float32 image, and then the bands. Making the channels uses them up.
    bands : list of `Calibration`
    depth : ndarray
        For each band and block, the band's typical noise over the local one; 0 where it has no data.
    sample : `Sample`
    bright : ndarray
        The (row, column) of blocks that hold bright sources.
    colour : ndarray or None
        The typical colour, if the bands came with it.
    """

    planes: NDArray
    bands: list[Calibration]
    depth: NDArray
    sample: Sample
    bright: NDArray
    colour: NDArray | None


def calibrate(
    observation: Observation, fwhm: Sequence[float] | None = None, threads: Threads = SERIAL
) -> Calibrated | None:
    """Measure the sky, the noise and, unless given, each band's PSF width. Return None if all are blank."""
    given, shape = observation.bands, observation.shape
    planes, grids = np.empty((len(given) + 1, *shape), np.float32), empty_grids(len(given), shape)
    every = threads.map(lambda index: load(given[index], planes[index + 1], grids[index]), range(len(given)))
    loaded = [(index, band) for index, band in enumerate(every) if band is not None]
    if not loaded:
        return None
    for row, (index, _) in enumerate(loaded):
        if row < index:
            planes[row + 1], grids[row] = planes[index + 1], grids[index]
    planes, grids = planes[: len(loaded) + 1], grids[: len(loaded)]
    (empty, snr), depth = np.empty((2, *grids.shape[2:]), np.float32), np.empty_like(grids[:, 0])
    sky.separate_sky(grids, bytes(given[index].background is not None for index, _ in loaded), empty, snr)
    sample, bright = Sample.spread(empty, shape), psf.bright_blocks(snr)

    def finish(row: int) -> Calibration:
        (index, band), pixels, own = loaded[row], planes[row + 1], grids[row]
        texture = measure_noise(band, pixels, own, empty, sample)
        scale = error_scale(band, own, texture, given[index].relative)
        factor = texture.scatter if band.error is None else scale * band.error_unit
        own[NOISE] *= factor
        noise.find_depth(own, depth[row])
        kernels.normalise(pixels, own[SKY], 1 / own[NOISE], band.error, factor)
        saturated = _mend(band, given[index], pixels, own[COVERAGE], snr)
        width, fits = psf.measure_fwhm(pixels, bright, union(band.missing, saturated))
        width = (given[index].fwhm or width) if fwhm is None else fwhm[index]
        texture = Texture(texture.scatter / factor, texture.correlation, texture.skewness)
        return Calibration(
            index, own, band.stripes, band.offset, band.scale, texture, scale, width, fits, band.missing, saturated
        )

    bands, colour = threads.map(finish, range(len(loaded))), [given[index].colour for index, _ in loaded]
    for band, width in zip(bands, psf.complete(band.fwhm for band in bands), strict=True):
        band.fwhm = width
    known = None if None in colour else np.array(colour) / np.linalg.norm(np.array(colour))
    return Calibrated(planes, bands, depth, sample, bright, known)


def _mend(band: Loaded, given: Band, pixels: NDArray, coverage: NDArray, snr: NDArray) -> NDArray | None:
    """Fill the gaps of a band in noise units, and return where it is saturated."""
    if band.missing is not None:
        weigh_rim(pixels, band.missing, coverage)
        fill_gaps(pixels, band.missing, dilate(snr > 10) & (coverage < 1), BLOCK)
    if given.saturated is None and band.noisy and band.clipped and pixels[::2, ::2].max() > SATURABLE:
        return find_plateau(given.data, band.missing)
    return given.saturated
