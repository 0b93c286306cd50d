"""What is known from elsewhere of where the sources are, checked and put on an image's pixels."""

import math
from dataclasses import dataclass
from typing import Any

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from numpy.typing import NDArray
from scipy import ndimage

from ..astrometry.grid import Grid, on_image
from ..errors import InputError, InputTypeError
from ..tables.positions import pixel_positions


@dataclass(frozen=True)
class MapPrior:
    """A prior that is an image, from 0 to 1."""

    image: NDArray

    def points(self, peak_share: float) -> NDArray:
        """Return the (x, y) of its peaks above a share of the highest. A flat-topped peak gives its middle."""
        is_peak = (self.image == ndimage.maximum_filter(self.image, 3)) & (self.image > peak_share * self.image.max())
        plateaus, count = ndimage.label(is_peak, np.ones((3, 3)))
        y, x = np.nonzero(plateaus)
        plateau = plateaus[y, x] - 1
        sums = np.column_stack([np.bincount(plateau, x, count), np.bincount(plateau, y, count)])
        return sums / np.bincount(plateau, minlength=count)[:, None]

    def map(self, shape: tuple[int, ...], fade: float) -> NDArray:
        """Return the image."""
        return self.image


@dataclass(frozen=True)
class BoxPrior:
    """A prior that is a list of boxes, whose centres all lie on the image. A point is a box of no size."""

    centres: NDArray
    half_sides: NDArray

    def points(self, peak_share: float) -> NDArray:
        """Return the (x, y) of the centres."""
        return self.centres

    def map(self, shape: tuple[int, ...], fade: float) -> NDArray:
        """Return an image that is 1 in the boxes, and falls linearly to 0 over ``fade`` pixels outside them."""
        image = np.zeros(shape, np.float32)
        has_size = self.half_sides.any(1)
        for centre, half_sides in zip(self.centres[has_size], self.half_sides[has_size], strict=True):
            _draw_box(image, centre, half_sides, fade)
        _draw_points(image, self.centres[~has_size], fade)
        return image


Prior = MapPrior | BoxPrior


def _draw_box(image: NDArray, centre: NDArray, half_sides: NDArray, fade: float) -> None:
    """Raise an image to 1 in a box, and to less within ``fade`` pixels of it."""
    height, width = image.shape
    x, y = centre
    half_width, half_height = half_sides
    columns = np.arange(max(int(x - half_width - fade), 0), min(int(x + half_width + fade) + 1, width))
    rows = np.arange(max(int(y - half_height - fade), 0), min(int(y + half_height + fade) + 1, height))
    outside_x = (np.abs(columns - x) - half_width).clip(0)
    outside_y = (np.abs(rows - y) - half_height).clip(0)
    near = np.ix_(rows, columns)
    image[near] = np.maximum(image[near], 1 - np.hypot(outside_x, outside_y[:, None]) / fade)


def _draw_points(image: NDArray, points: NDArray, fade: float) -> None:
    """Raise an image to a cone, of height 1 and radius ``fade``, about each point."""
    x, y = points.T[:, :, None]
    columns, rows = pixels_around(points, fade, image.shape)
    values = (1 - np.hypot(columns - x, rows - y) / fade).astype(np.float32)
    np.maximum.at(image.reshape(-1), (rows * image.shape[1] + columns).ravel(), values.ravel())


def pixels_around(points: NDArray, radius: float, shape: tuple[int, ...]) -> tuple[NDArray, NDArray]:
    """Return the columns and the rows, each (point, n), of a square about each point that holds a circle.

    Pixels that would be off the image are replaced by the nearest on it.
    """
    height, width = shape
    half_side = int(radius) + 1
    dy, dx = np.indices((2 * half_side + 1,) * 2).reshape(2, -1) - half_side
    x, y = np.rint(points).astype(int).T[:, :, None]
    return (x + dx).clip(0, width - 1), (y + dy).clip(0, height - 1)


def read_priors(prior: Any, grid: Grid) -> list[Prior]:
    """Check a prior, or a list of several, and put each on an image's grid."""
    several = isinstance(prior, list | tuple) and any(_is_whole_prior(one) for one in prior)
    return [_read_prior(one, grid) for one in (prior if several else [prior])]


def _is_whole_prior(item: Any) -> bool:
    """Return whether an item of a list is a prior, and not just one row of a prior."""
    if isinstance(item, list | tuple):
        return any(isinstance(value, list | tuple) or np.ndim(value) for value in item)
    return isinstance(item, SkyCoord | Table) or hasattr(item, "to_table") or np.ndim(item) == 2


def _read_prior(prior: Any, grid: Grid) -> Prior:
    if hasattr(prior, "segmentation"):
        if (prior.wcs is None or grid.wcs is None) and prior.detection_image.shape != grid.shape:
            raise InputError("the prior is a result on another grid: it and the image both need a WCS")
        prior = prior.to_table()
    elif hasattr(prior, "itertuples") and all(isinstance(name, str) for name in prior.columns):
        prior = Table.from_pandas(prior)  # as a plain array, a DataFrame's ra and dec would be taken for pixels
    is_catalogue = isinstance(prior, Table | SkyCoord)
    array, unit = _numbers_and_unit(pixel_positions(prior, grid, "the prior") if is_catalogue else prior)
    if array.size == 0:
        raise InputError("the prior is empty: it has no sources")
    if array.shape == grid.shape and not is_catalogue:
        return _read_map(array)
    if array.ndim != 2 or array.shape[1] not in (2, 4):
        raise InputError(
            f"the prior has shape {array.shape}: give a map of {grid.shape}, (N, 2) positions or (N, 4) boxes"
        )
    if unit not in (u.one, u.pix):
        raise InputError(f"the prior's positions are in {unit}: give them in pixels, or as a SkyCoord")
    return _read_boxes(array, grid.shape)


def _numbers_and_unit(prior: Any) -> tuple[NDArray, u.UnitBase]:
    """Return a prior's numbers, with NaN where they are masked, and their unit."""
    try:
        if isinstance(prior, list | tuple) and any(isinstance(row, u.Quantity) for row in prior):
            prior = u.Quantity(prior)
        unit = getattr(prior, "unit", None) or u.one
        values = prior.value if isinstance(prior, u.Quantity) else prior
        return np.ma.filled(np.ma.array(values, float), np.nan), unit
    except (TypeError, ValueError):
        raise InputTypeError(
            "a prior must be a map, positions or boxes in pixels, a SkyCoord, a table or a result, "
            f"and this {type(prior).__name__} is none of those"
        ) from None


def _read_map(array: NDArray) -> MapPrior:
    image = np.where(np.isfinite(array), array, 0)
    if (image < 0).any():
        raise InputError("the prior map is negative in places: it must hold probabilities")
    if not image.any():
        raise InputError("the prior map is empty: it must hold probabilities")
    return MapPrior((image / image.max()).astype(np.float32))


def _read_boxes(array: NDArray, shape: tuple[int, ...]) -> BoxPrior:
    """Keep the rows of (x, y), or of (xmin, ymin, xmax, ymax), that are finite and centred on the image."""
    # A catalogue may well list sources with no position, or beyond the image, so those are no error.
    finite = array[np.isfinite(array).all(1)]
    half_low = finite[:, :2] / 2  # halved first, so that no sum overflows
    half_high = finite[:, -2:] / 2
    centres = half_low + half_high
    inside = on_image(centres, shape)
    if not inside.any():
        raise InputError(f"the prior is off the image: none of its {len(array)} sources has a position on it")
    half_sides = np.minimum(np.abs(half_high - half_low), math.prod(shape))  # a larger box covers no more
    return BoxPrior(centres[inside], half_sides[inside])
