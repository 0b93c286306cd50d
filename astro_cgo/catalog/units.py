"""From sums of pixels to fluxes: beams, surface brightnesses, and the pixel areas of distorted frames."""

from typing import Any, NamedTuple

import astropy.units as u
import numpy as np
from numpy.typing import NDArray

from ..astrometry.grid import Grid, pixel_area
from ..image.band import Band

STEP = 0.25  # pixels to either side of a position, over which the WCS is differenced; it stays on the image


class FluxScale(NamedTuple):
    """What the sum of a source's pixels is multiplied by. A factor is one number, or one for each source."""

    #: That of the fluxes.
    unit: u.UnitBase | None
    #: Gives the flux, in that unit.
    factor: NDArray | float = 1.0
    #: Gives the sum that the zero point applies to: the source's pixel area over that of the zero point.
    area_ratio: NDArray | float = 1.0


class PixelAreas:
    """The solid angles, in steradians, of the pixels at some positions. They are worked out when first needed."""

    def __init__(self, grid: Grid, x: NDArray, y: NDArray) -> None:
        self.grid = grid
        self._x, self._y = x, y
        self._areas: tuple[NDArray, float] | None = None

    def local_and_central(self) -> tuple[NDArray, float]:
        """Return the areas at the positions, and that of the grid's central pixel."""
        if self._areas is None:
            self._areas = (_local_areas(self.grid.wcs, self._x, self._y), pixel_area(self.grid))
        return self._areas


def _local_areas(wcs: Any, x: NDArray, y: NDArray) -> NDArray:
    if not len(x):
        return np.zeros(0)
    sky = wcs.pixel_to_world(np.concatenate([x - STEP, x + STEP, x, x]), np.concatenate([y, y, y - STEP, y + STEP]))
    directions = sky.represent_as("unitspherical").to_cartesian().xyz.value.T
    left, right, below, above = np.split(directions, 4)
    return np.linalg.norm(np.cross(right - left, above - below), axis=1) / (2 * STEP) ** 2


def flux_scale(band: Band, areas: PixelAreas) -> FluxScale:
    """Return how a band's sums of pixels become fluxes, for sources on pixels of those areas.

    Data per beam, per solid angle or per pixel give fluxes without that divisor, in Jy if they are flux densities.
    If the WCS or the beam is lacking, the sums stay as they are, and their unit is the data's times pixels.
    """
    has_wcs = areas.grid.wcs is not None
    unit, divisor = _split_unit(band.unit)
    factor = 1.0
    if unit is not None and divisor is not None and unit.is_equivalent(u.Jy):
        factor = unit.to(u.Jy)
        unit = u.Jy

    if divisor is None or divisor.is_equivalent((u.pix, u.pix**2)):
        if band.nominal_pixel_area is None or not has_wcs:
            return FluxScale(unit, factor)
        # Flat-fielding evens out the sky, so a source on large pixels is left too faint.
        area_ratio = areas.local_and_central()[0] / band.nominal_pixel_area
        return FluxScale(unit, factor * area_ratio, area_ratio)

    divisor_area = band.beam_area if divisor == u.beam else divisor.to(u.sr)
    if not divisor_area or not (has_wcs or band.nominal_pixel_area):
        return FluxScale(band.unit * u.pix)
    if not has_wcs:
        return FluxScale(unit, factor * band.nominal_pixel_area / divisor_area)  # type: ignore[operator]
    local, central = areas.local_and_central()
    return FluxScale(unit, factor * local / divisor_area, local / (band.nominal_pixel_area or central))


def _split_unit(unit: u.UnitBase | None) -> tuple[u.UnitBase | None, u.UnitBase | None]:
    """Split a unit into that of a flux and the beam, solid angle or pixel that it is divided by, if there is one."""
    if not isinstance(unit, u.CompositeUnit):
        return unit, None
    divisor = u.dimensionless_unscaled
    for base, power in zip(unit.bases, unit.powers, strict=True):
        if power < 0 and base.is_equivalent((u.sr, u.rad, u.beam, u.pix)):
            divisor = divisor * base**-power
    if not divisor.is_equivalent((u.sr, u.beam, u.pix, u.pix**2)):
        return unit, None
    return unit * divisor, divisor
