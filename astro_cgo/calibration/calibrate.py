"""Measure the sky, the noise and the PSF of each band."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import noise, sky
from .._kernels import pixels as kernels
from .._threads import SERIAL, Threads
from ..image.band import Band, Observation, union
from ..image.filters import dilate
from . import psf
from .blocks import COVERAGE, NOISE, SKY, empty_grids
from .image import CalibratedBand, CalibratedImage, read_only
from .loading import Scaling, load
from .missing import fill_gaps, find_plateau, weigh_rim
from .noise import SkySample, error_scale, measure_noise
from .parameters import DEFAULTS, CalibrationParameters


class SourceMap(NamedTuple):
    """What the bands together show of where the sources are."""

    empty: NDArray  # 1 in the blocks that hold no source, else 0
    block_snr: NDArray
    sky_sample: SkySample
    bright_blocks: NDArray  # the (row, column) of the peaks of bright sources


def calibrate(
    observation: Observation,
    fwhm: Sequence[float] | None = None,
    threads: Threads = SERIAL,
    parameters: CalibrationParameters = DEFAULTS,
) -> CalibratedImage:
    """Measure the sky, the noise and, unless ``fwhm`` gives it, each band's PSF width."""
    given = observation.bands
    bands = [CalibratedBand(band, band.fwhm or parameters.default_fwhm) for band in given]
    workspace = np.empty((1 + len(given), *observation.shape), np.float32)
    used, scalings, planes, grids = _load_bands(observation, workspace[1:], threads, parameters)
    if not used:
        return CalibratedImage(tuple(bands), observation.wcs, _notes(observation, bands))

    has_given_sky = bytes(given[index].background is not None for index in used)
    sources = _separate_sky(grids, has_given_sky, observation.shape, parameters)
    depth = np.empty_like(grids[:, 0])

    def measure(row: int) -> CalibratedBand:
        band = _measure_band(given[used[row]], scalings[row], planes[row], grids[row], sources, parameters)
        noise.find_depth(grids[row], depth[row])
        return band

    measured = threads.map(measure, range(len(used)))
    if fwhm is None:
        widths = psf.complete((band.fwhm for band in measured), parameters)
    else:
        widths = [fwhm[index] for index in used]
    for index, band, width in zip(used, measured, widths, strict=True):
        bands[index] = band if band.fwhm == width else replace(band, fwhm=width)
    colour = np.array([given[index].colour for index in used], float)
    return CalibratedImage(
        tuple(bands),
        observation.wcs,
        _notes(observation, bands),
        snr=read_only(planes),
        workspace=workspace[: 1 + len(used)],
        depth=read_only(depth),
        sky_sample=sources.sky_sample,
        bright_blocks=read_only(sources.bright_blocks),
        colour=None if np.isnan(colour).any() else read_only(colour / np.linalg.norm(colour)),
    )


def _load_bands(
    observation: Observation, planes: NDArray, threads: Threads, parameters: CalibrationParameters
) -> tuple[list[int], list[Scaling], NDArray, NDArray]:
    """Return the indices of the bands that are not blank, with their scalings, working copies and grids."""
    given = observation.bands
    grids = empty_grids(len(given), observation.shape)
    scalings = threads.map(lambda index: load(given[index], planes[index], grids[index], parameters), range(len(given)))
    used = [index for index, scaling in enumerate(scalings) if scaling is not None]
    for row, index in enumerate(used):
        if row < index:  # close the gap that a blank band has left
            planes[row] = planes[index]
            grids[row] = grids[index]
    return used, [scaling for scaling in scalings if scaling is not None], planes[: len(used)], grids[: len(used)]


def _separate_sky(
    grids: NDArray, has_given_sky: bytes, shape: tuple[int, ...], parameters: CalibrationParameters
) -> SourceMap:
    """Find the sources on the blocks, and put in the grids the sky that is fitted between them."""
    empty, block_snr = np.empty((2, *grids.shape[2:]), np.float32)
    sky.separate_sky(grids, has_given_sky, parameters, empty, block_snr)
    sample = SkySample.spread(empty, shape, parameters)
    return SourceMap(empty, block_snr, sample, psf.bright_blocks(block_snr, parameters))


def _measure_band(
    given: Band,
    scaling: Scaling,
    pixels: NDArray,
    grids: NDArray,
    sources: SourceMap,
    parameters: CalibrationParameters,
) -> CalibratedBand:
    """Turn a working copy into S/N, and measure its PSF. The width is NaN if the band has no star."""
    stats = measure_noise(scaling, pixels, grids, sources.empty, sources.sky_sample, parameters)
    correction = error_scale(scaling, grids, stats, given.relative, parameters)
    noise_level = stats.scatter if scaling.error is None else correction * scaling.error_unit
    grids[NOISE] *= noise_level
    kernels.normalise(pixels, grids[SKY], 1 / grids[NOISE], scaling.error, noise_level, parameters.downweighted_light)

    missing = scaling.missing
    if missing is not None:
        weigh_rim(pixels, missing, grids[COVERAGE], parameters)
        beside_bright_light = dilate(sources.block_snr > parameters.gap_min_block_snr)
        fill_gaps(pixels, missing, beside_bright_light & (grids[COVERAGE] < 1), parameters)
    saturated = given.saturated
    may_be_saturated = saturated is None and scaling.noisy and scaling.may_be_clipped
    if may_be_saturated and pixels[::2, ::2].max() > parameters.saturation_min_snr:
        saturated = find_plateau(given.data, missing, parameters)
    width, star_fits = psf.measure_fwhm(pixels, sources.bright_blocks, union(missing, saturated), parameters)
    return CalibratedBand(
        given,
        given.fwhm or width,
        snr=read_only(pixels),
        block_sky=read_only(scaling.offset + scaling.scale * grids[SKY].astype(float)),
        block_noise=read_only(scaling.scale * grids[NOISE].astype(float)),
        stripes=tuple(scaling.stripes),
        stripe_unit=scaling.scale,
        noise_stats=stats._replace(scatter=stats.scatter / noise_level),
        error_scale=correction,
        star_fits=read_only(star_fits),
        missing=None if missing is None else read_only(missing.copy()),
        saturated=None if saturated is None else read_only(saturated.copy()),
    )


def _notes(observation: Observation, bands: list[CalibratedBand]) -> tuple[str, ...]:
    """Return the observation's notes, with what calibration has to add."""
    notes = list(observation.notes)
    for band in bands:
        name = band.name or "data"
        if band.blank:
            notes.append(f"{name}: blank, so not used")
        elif band.error_scale != 1 and not band.given.relative:
            notes.append(f"{name}: the error disagrees with the measured noise; scaled by {band.error_scale:.3g}")
    return tuple(notes)
