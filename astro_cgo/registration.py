"""Put bands on one pixel grid by their WCS, conserving flux."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .astrometry.alignment import checked_grid
from .astrometry.grid import Grid, aligned, convert, finest, is_distorted, pixel_area, relative_pixel_areas
from .calibration.calibrate import calibrate
from .calibration.image import CalibratedBand
from .errors import InputError
from .image.band import Band, Observation, is_surface_brightness
from .image.inputs import check_band_order, gather_bands
from .image.limits import check_size

MAX_AREA_RATIO_TO_INTERPOLATE = 1.2  # onto pixels that are larger than this, interpolation would skip over light
MIN_SATURATED_SHARE = 0.05  # a new pixel is saturated if this much of it comes from saturated ones
RESAMPLING_BYTES = 50  # for each pixel of the new grid: coordinates and planes, all in float64


def observe(data: Any, *, grid: Grid | None = None, partial: bool = False, **given: Any) -> Observation:
    """Return whatever a detector takes as bands on one grid; ``given`` holds the options of `gather_bands`.

    A ``partial`` grid is a section of a mosaic, which a band may miss.
    """
    check_band_order(data, **{name: value for name, value in given.items() if name != "taken"})
    bands = gather_bands(data, **given)
    if not isinstance(data, Observation):
        return register(bands, grid, partial=partial)
    return replace(register(bands, grid, data.notes, partial=partial), files=data.files, reordered=data.reordered)


def register(
    bands: Sequence[Band], grid: Grid | None = None, notes: Sequence[str] = (), *, partial: bool = False
) -> Observation:
    """Put the bands on ``grid``, by default the finest of theirs. A band with no WCS must have its shape."""
    own_grids = [Grid(band.data.shape, band.wcs) for band in bands]
    grid = grid or finest(own_grids)
    to_resample = [index for index, band in enumerate(bands) if _needs_resampling(band, grid)]
    result = list(bands)
    notes = list(notes)

    # Each WCS is checked against the bright sources of a band that is on the grid, or else of the first that is not.
    reference = grid.sources
    if to_resample:
        pixels = math.prod(grid.shape)
        check_size("the common grid", len(bands), pixels, RESAMPLING_BYTES * pixels)
        on_grid = [band for index, band in enumerate(bands) if index not in to_resample]
        if reference is None and on_grid:
            reference = _calibrate(on_grid[0]).peaks
    for index in to_resample:
        band = bands[index]
        measured = _calibrate(band)
        target = grid
        remark = ""
        if len(measured.peaks):
            if reference is None:
                reference = convert(measured.peaks, band.wcs, grid.wcs)
            own_grid = own_grids[index]._replace(sources=measured.peaks)
            target, remark = checked_grid(grid._replace(sources=reference), own_grid)
        result[index] = _resample(band, measured, target, partial)
        height, width = grid.shape
        notes.append(f"{band.name}: registered onto the common grid of {width} x {height} pixels{remark}")
    placed = tuple(band if band.wcs is grid.wcs else replace(band, wcs=grid.wcs) for band in result)
    return Observation(placed, grid.wcs, tuple(notes))


def _needs_resampling(band: Band, grid: Grid) -> bool:
    shape = band.data.shape
    if band.wcs is not None and grid.wcs is not None and band.wcs is not grid.wcs:
        return shape != grid.shape or not aligned(Grid(shape, band.wcs), grid)
    if shape != grid.shape:
        raise InputError(
            f"the bands have different shapes, {grid.shape} and {shape} (band {band.name!r}), and no WCS "
            "to register them by: put them on one pixel grid first"
        )
    return False


def _calibrate(band: Band) -> CalibratedBand:
    return calibrate(Observation((band,))).bands[0]


def _resample(band: Band, measured: CalibratedBand, grid: Grid, partial: bool) -> Band:
    """Resample a band. Its noise and PSF were measured before, as interpolation leaves a ripple in the noise."""
    own_grid = Grid(band.data.shape, band.wcs)
    old_area = pixel_area(own_grid)
    new_area = pixel_area(grid)
    per_solid_angle = is_surface_brightness(band.unit)

    # What is interpolated must be a surface brightness, as a flat-fielded frame's values already are.
    images = _images_to_resample(band, measured)
    if not per_solid_angle and band.nominal_pixel_area is None and is_distorted(own_grid):
        areas = relative_pixel_areas(own_grid)
        images = {name: image / areas for name, image in images.items()}
    if band.saturated is not None:
        images["saturated"] = band.saturated
    images, overlaps = _reproject(images, band.wcs, grid, new_area / old_area)
    if not (overlaps or partial):
        raise InputError(
            f"band {band.name!r} does not overlap the other bands on the sky: run each field or chip on its own"
        )
    saturated = images.pop("saturated") > MIN_SATURATED_SHARE if "saturated" in images else None

    # A surface brightness keeps its values, so a sum of 1 is now another flux. Anything else keeps its sums.
    area_ratio = new_area / (band.nominal_pixel_area or old_area)
    scale = 1.0 if per_solid_angle else area_ratio
    flux_of_sum = area_ratio / scale
    images = {name: image * scale for name, image in images.items()}
    has_stars = not measured.blank and len(measured.stars) > 0
    return replace(
        band,
        data=images["data"],
        error=images.get("error"),
        background=images.get("background"),
        saturated=saturated,
        mask=None,
        relative=True,
        fwhm=measured.fwhm / (new_area / old_area) ** 0.5 if has_stars else None,
        zero_point=None if band.zero_point is None else band.zero_point - 2.5 * math.log10(flux_of_sum),
        gain=None if band.gain is None else band.gain * flux_of_sum,
        # On a grid that is itself distorted, the values are those of a flat-fielded frame.
        nominal_pixel_area=new_area if not per_solid_angle and is_distorted(grid) else None,
    )


def _images_to_resample(band: Band, measured: CalibratedBand) -> dict[str, NDArray]:
    """Return a band's images that are in its unit, with NaN in the data where they are missing."""
    if measured.blank:
        images = {"data": np.full(band.data.shape, np.nan)}
    else:
        images = {
            "data": band.data if measured.missing is None else np.where(measured.missing, np.nan, band.data),
            "error": measured.noise(float) if band.error is None else band.error,
        }
    if band.background is not None:
        images["background"] = band.background
    return images


def _reproject(images: dict[str, NDArray], wcs: Any, grid: Grid, area_ratio: float) -> tuple[dict[str, NDArray], bool]:
    """Return some images on another grid, and whether any of its pixels lies on them."""
    from reproject import reproject_adaptive, reproject_interp

    footprint = np.ones(images["data"].shape)
    stack = np.array([footprint, *images.values()], float)
    stack[np.isinf(stack)] = np.nan
    options = {"shape_out": (len(stack), *grid.shape), "return_footprint": False, "roundtrip_coords": False}
    if area_ratio > MAX_AREA_RATIO_TO_INTERPOLATE:
        stack = reproject_adaptive((stack, wcs), grid.wcs, boundary_mode="ignore", **options)
    else:
        stack = reproject_interp((stack, wcs), grid.wcs, **options)
    return dict(zip(images, stack[1:], strict=True)), bool(np.isfinite(stack[0]).any())
