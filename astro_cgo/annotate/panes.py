"""The pixels that the page shows: tiles on the image's grid, at any zoom, of the image or of the reference."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..astrometry.link import Link
from ..calibration.image import CalibratedImage
from ..image.filters import expand, shrink
from ..plot import blue_to_red, hue_shares

TILE = 256  # pixels along a tile
KNOT_SPACING = 16  # a tile's pixels between the places at which the WCS is evaluated

# A pixel of v sigmas is sent as the 16-bit code ZERO + STEPS * asinh(v), which spans -7 to 6e7 sigmas.
# A missing one is sent as 0.
ZERO = 8192
STEPS = 3072


class Pane:
    """One side of the page. A tile of level n has 2 ** n of the image's pixels along each of its own."""

    def __init__(self, title: str, calibrated: CalibratedImage, link: Link | None = None) -> None:
        self._title = title
        self._link = link
        self._scale = 1.0 if link is None else link.scale  # this side's pixels along one of the image's
        self._views = _make_views([band.name or "image" for band in calibrated.usable])
        self._pyramid = [calibrated.cube]
        while max(self._pyramid[-1].shape[1:]) > TILE // 2:
            self._pyramid.append(np.array([_halve(plane) for plane in self._pyramid[-1]]))

    def describe(self) -> dict[str, Any]:
        """Return the title, the views' names, and the finest level that shows more than the one above it."""
        finest = min(math.floor(0.01 - math.log2(self._scale)), 0)  # a scale of nearly 1 needs no further level
        return {"title": self._title, "views": [name for name, _ in self._views], "finest": finest}

    def tile(self, view: int, level: int, column: int, row: int) -> bytes:
        """Return the one or three planes of a view, as 16-bit codes."""
        pixel_size = 2.0**level
        depth = min(max(round(math.log2(pixel_size * self._scale)), 0), len(self._pyramid) - 1)
        cube = self._pyramid[depth]
        x, y = self._positions(pixel_size, column, row, depth)
        inside = (x >= 0) & (y >= 0) & (x < cube.shape[2]) & (y < cube.shape[1])

        weights = self._views[view][1]
        bands = np.flatnonzero(weights.any(0))
        values = cube[bands[:, None], y[inside].astype(int), x[inside].astype(int)]
        stretched = np.arcsinh(weights[:, bands] @ np.nan_to_num(values))
        has_data = np.isfinite(values).any(0)
        codes = np.zeros((len(weights), TILE, TILE), "<u2")
        codes[:, inside] = (ZERO + STEPS * stretched).clip(1, 2**16 - 1) * has_data
        return codes.tobytes()

    def _positions(self, pixel_size: float, column: int, row: int, depth: int) -> tuple[NDArray, NDArray]:
        """Return the x and y of a tile's pixels in a layer of the pyramid, measured from that layer's corner."""
        knots = (np.arange(TILE // KNOT_SPACING) + 0.5) * KNOT_SPACING
        x, y = np.meshgrid((column * TILE + knots) * pixel_size - 0.5, (row * TILE + knots) * pixel_size - 0.5)
        places = np.column_stack([x.ravel(), y.ravel()])
        if self._link is not None:
            places = self._link.to_reference(places)
        at_knots = ((places.T + 0.5) / 2**depth).reshape(2, *x.shape).astype(np.float32, order="C")
        x, y = (expand(plane, KNOT_SPACING, (TILE, TILE), extrapolate=True) for plane in at_knots)
        return x, y


def _make_views(names: list[str]) -> list[tuple[str, NDArray]]:
    """Return each view's name, and the weights of the bands in its one or three planes, which keep a noise of 1."""
    count = len(names)
    single_bands = [(name, row[None]) for name, row in zip(names, np.eye(count, dtype=np.float32), strict=True)]
    if count == 1:
        return single_bands
    hues = np.empty((3, count), np.float32)
    hues[:, blue_to_red(names)] = hue_shares(count)
    colour = hues / np.linalg.norm(hues, axis=1, keepdims=True)
    total = np.full((1, count), count**-0.5, np.float32)
    return [("colour", colour), ("all bands", total), *single_bands]


def _halve(plane: NDArray) -> NDArray:
    """Average squares of four pixels, passing over NaN."""
    with np.errstate(invalid="ignore"):
        return shrink(np.nan_to_num(plane), 2) / shrink(np.isfinite(plane).astype(np.float32), 2)
