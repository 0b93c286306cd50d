"""Put bands on one pixel grid by their WCS, conserving flux."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import astropy.units as u
import numpy as np

from .astrometry.alignment import checked_grid
from .astrometry.grid import Grid, aligned, convert, finest, pixel_area
from .calibration.calibrate import calibrate
from .calibration.image import CalibratedBand
from .errors import InputError
from .image.band import Band, Observation
from .image.inputs import gather_bands
from .image.limits import check_size

COARSER = 1.2  # past this ratio of pixel areas, interpolation would skip over light


def observe(data: Any, *, grid: Grid | None = None, partial: bool = False, **given: Any) -> Observation:
    """Return whatever a detector takes as bands on one grid; ``given`` holds the options of `gather_bands`.

    A ``partial`` grid is a section of a mosaic, which a band may miss.
    """
    bands = gather_bands(data, **given)
    if not isinstance(data, Observation):
        return register(bands, grid, partial=partial)
    return replace(register(bands, grid, data.notes, partial=partial), files=data.files)


def register(
    bands: Sequence[Band], grid: Grid | None = None, notes: Sequence[str] = (), *, partial: bool = False
) -> Observation:
    """Put the bands on ``grid``, by default the finest of theirs. A band with no WCS must have its shape."""
    grids = [Grid(band.data.shape, band.wcs) for band in bands]
    grid = grid or finest(grids)
    apart = []
    for index, (band, own) in enumerate(zip(bands, grids, strict=True)):
        if own.wcs is None or grid.wcs is None or own.wcs is grid.wcs:
            if own.shape != grid.shape:
                raise InputError(
                    f"the bands have different shapes, {grid.shape} and {own.shape} (band {band.name!r}), and no WCS "
                    "to register them by: put them on one pixel grid first"
                )
        elif own.shape != grid.shape or not aligned(own, grid):
            apart.append(index)

    result, notes, reference = list(bands), list(notes), grid.sources
    if apart:
        check_size("the common grid", len(bands), int(np.prod(grid.shape)), 50 * int(np.prod(grid.shape)))
        if reference is None and (anchors := [band for index, band in enumerate(bands) if index not in apart]):
            reference = _calibrate(anchors[0]).peaks
    for index in apart:
        band, found, target = bands[index], _calibrate(bands[index]), grid
        note = f"{band.name}: registered onto the common grid of {grid.shape[1]} x {grid.shape[0]} pixels"
        if len(found.peaks):
            if reference is None:
                reference = convert(found.peaks, band.wcs, grid.wcs)
            target, remark = checked_grid(grid._replace(sources=reference), grids[index]._replace(sources=found.peaks))
            note += remark
        result[index] = _resample(band, found, target, partial)
        notes.append(note)
    return Observation(tuple(replace(band, wcs=grid.wcs) for band in result), grid.wcs, tuple(notes))


def _calibrate(band: Band) -> CalibratedBand:
    return calibrate(Observation((band,))).bands[0]


def _resample(band: Band, found: CalibratedBand, grid: Grid, partial: bool) -> Band:
    """Resample a band. Its noise and PSF were measured before, as interpolation leaves a ripple in the noise."""
    from reproject import reproject_adaptive, reproject_interp

    shape = band.data.shape
    ratio = pixel_area(grid) / pixel_area(Grid(shape, band.wcs))
    planes, fwhm = {"data": np.full(shape, np.nan)}, None
    if not found.blank:
        fwhm = found.fwhm / ratio**0.5 if len(found.stars) else None
        planes["data"] = band.data if found.missing is None else np.where(found.missing, np.nan, band.data)
        planes["error"] = found.noise(float) if band.error is None else band.error
    planes |= {name: getattr(band, name) for name in ("background", "saturated") if getattr(band, name) is not None}

    stack = np.array([np.ones(shape), *planes.values()], float)
    stack[np.isinf(stack)] = np.nan
    options = {"shape_out": (len(stack), *grid.shape), "return_footprint": False, "roundtrip_coords": False}
    if ratio > COARSER:
        stack = reproject_adaptive((stack, band.wcs), grid.wcs, boundary_mode="ignore", **options)
    else:
        stack = reproject_interp((stack, band.wcs), grid.wcs, **options)
    if not (partial or np.isfinite(stack[0]).any()):
        raise InputError(
            f"band {band.name!r} does not overlap the other bands on the sky: run each field or chip on its own, "
            "naming a chip as in file.fits[SCI,1]"
        )

    # A surface brightness keeps its values; anything else keeps its sum.
    scale = 1.0 if _is_surface_brightness(band.unit) else ratio
    new: dict[str, Any] = {name: plane * scale for name, plane in zip(planes, stack[1:], strict=True)}
    new.setdefault("error", None)
    if "saturated" in new:
        new["saturated"] = new["saturated"] > 0.05 * scale
    if band.zero_point is not None:
        new["zero_point"] = band.zero_point + 2.5 * float(np.log10(scale / ratio))
    if band.gain is not None:
        new["gain"] = band.gain * ratio / scale
    return replace(band, **new, mask=None, relative=True, fwhm=fwhm)


def _is_surface_brightness(unit: u.UnitBase | None) -> bool:
    parts = zip(getattr(unit, "bases", ()), getattr(unit, "powers", ()), strict=True)
    return any(power < 0 and base.is_equivalent((u.sr, u.rad, u.beam)) for base, power in parts)
