"""From a science plane and the planes that belong to it, to bands."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..astrometry.grid import Grid
from ..image.band import Band, union
from . import headers, quality
from .files import Plane
from .roles import Bundle, Role

NOISE_ROLES = (Role.ERROR, Role.VARIANCE, Role.INVERSE_VARIANCE, Role.WEIGHT)
POWERS = dict(zip(NOISE_ROLES, (1, 0.5, -0.5, -0.5), strict=True))  # that turn each into a standard deviation
HUGE = 1e29  # a variance, or squared error, above this marks missing data


def make_bands(
    bundle: Bundle,
    names: Iterator[str],
    bad_bits: int | None,
    section: tuple[slice, slice] | None = None,
    *,
    whole: bool = True,
) -> Iterable[tuple[Band, str]]:
    """Yield each band of a bundle, with a note of where it came from.

    A ``section`` keeps the WCS of the whole image. Unless it may stand for the ``whole``, its being
    all masked or of no weight says nothing against those planes.
    """
    science, header = bundle.science, bundle.science.header
    unit, wcs = headers.parse_unit(header.get("BUNIT")), headers.read_wcs(header, science.hdus, str(science))
    zero_point = headers.zero_point(header, unit, Grid(science.shape[-2:], wcs))
    cube = science.load(section)
    cubes = {role: np.broadcast_to(plane.load(section), cube.shape) for role, plane in bundle.extras.items()}
    for layer, data in enumerate(cube):
        name = next(names)
        extras = {role: planes[layer] for role, planes in cubes.items()}
        band = Band(
            name, data, unit, wcs=wcs, zero_point=zero_point, gain=headers.number(header, "GAIN"), header=header
        )
        said = [f"{name}: {science}" + f" layer {layer + 1}" * (len(cube) > 1)]
        bad, saturated = _outside_data_section(science, section), _saturated(data, header)
        if Role.MASK in extras:
            flagged_bad, flagged, rule = quality.decode(
                bundle.extras[Role.MASK], extras[Role.MASK], name, bad_bits, whole=whole
            )
            saturated = union(saturated, flagged)
            said.append(f"mask {bundle.extras[Role.MASK]} ({rule}: {np.count_nonzero(flagged_bad)} pixels)")
            bad = union(bad, flagged_bad)
        for role in (role for role in NOISE_ROLES if role in extras):
            sigma = _to_sigma(extras[role], POWERS[role])
            if whole and np.isnan(sigma).all() and np.isfinite(data).any():
                said.append(f"{role} {bundle.extras[role]} is empty, so not used")
            elif band.error is None:
                band = replace(band, error=sigma, relative=role == Role.WEIGHT)
                said.append(f"{role} {bundle.extras[role]}")
            else:
                bad = union(bad, np.isnan(sigma))
        if zero_point is not None:
            said.append(f"zero point {zero_point:.3f}")
        yield replace(band, mask=union(bad), saturated=saturated), ", ".join(said)


def _outside_data_section(plane: Plane, section: tuple[slice, slice] | None) -> NDArray | None:
    """Return the overscan: the pixels outside DATASEC, unless that card is left over from another size of image."""
    match = re.fullmatch(r"\[(\d+):(\d+),(\d+):(\d+)\]", str(plane.get("DATASEC")).replace(" ", ""))
    if match is None:
        return None
    height, width = plane.shape[-2:]
    left, right = sorted(map(int, match.group(1, 2)))
    bottom, top = sorted(map(int, match.group(3, 4)))
    if right > width or top > height or 2 * (right - left + 1) * (top - bottom + 1) < height * width:
        return None
    rows, columns = section or (slice(None), slice(None))
    y, x = np.arange(1, height + 1)[rows], np.arange(1, width + 1)[columns]
    return union(((y < bottom) | (y > top))[:, None] | (x < left) | (x > right))


def _saturated(data: NDArray, header: Any) -> NDArray | None:
    level = headers.number(header, "SATURATE", "SATLEVEL")
    if level is None and data.dtype.kind in "iu":
        level = np.iinfo(data.dtype).max
    return None if level is None else union(data >= level)


def _to_sigma(values: NDArray, power: float) -> NDArray:
    """Return standard deviations, with NaN where the plane says that there are no data."""
    values = values.astype(np.result_type(values.dtype, np.float32))
    values[~((values > 0) & (values < (HUGE ** (0.5 / power) if power > 0 else np.inf)))] = np.nan
    return values**power
