"""The pixels that the page shows: tiles on the image's grid, at any zoom, of the image or of the reference."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..astrometry.link import Link
from ..calibration.image import CalibratedImage
from ..image.filters import expand, shrink
from ..plot import blue_to_red, hue_shares

TILE, KNOT = 256, 16  # pixels along a tile, and between the places at which the WCS is evaluated
ZERO, STEPS = 8192, 3072  # a pixel of v sigmas is sent as ZERO + STEPS * asinh(v), and a missing one as 0


class Pane:
    """One side of the page. A tile of level n has 2 ** n of the image's pixels along each of its own."""

    def __init__(self, title: str, calibrated: CalibratedImage, link: Link | None = None) -> None:
        self._title, self._link = title, link
        self._scale = 1.0 if link is None else link.scale
        self._pyramid = [calibrated.cube]
        while max(self._pyramid[-1].shape[1:]) > TILE // 2:
            self._pyramid.append(np.array([_halve(plane) for plane in self._pyramid[-1]]))
        names, count = [band.name or "image" for band in calibrated.usable], len(calibrated.usable)
        self._views = [(name, row[None]) for name, row in zip(names, np.eye(count, dtype=np.float32), strict=True)]
        if count > 1:
            hues = np.empty((3, count), np.float32)
            hues[:, blue_to_red(names)] = hue_shares(count)
            total = np.full((1, count), count**-0.5, np.float32)
            self._views[:0] = ("colour", hues / np.linalg.norm(hues, axis=1, keepdims=True)), ("all bands", total)

    def describe(self) -> dict[str, Any]:
        finest = 0 if self._link is None else min(math.floor(0.01 - math.log2(self._scale)), 0)
        return {"title": self._title, "views": [name for name, _ in self._views], "finest": finest}

    def tile(self, view: int, level: int, column: int, row: int) -> bytes:
        """Return the one or three planes of a view, as 16-bit codes."""
        size = 2.0**level
        knots = (np.arange(TILE // KNOT) + 0.5) * KNOT
        x, y = np.meshgrid((column * TILE + knots) * size - 0.5, (row * TILE + knots) * size - 0.5)
        places = np.column_stack([x.ravel(), y.ravel()])
        places = places if self._link is None else self._link.to_reference(places)
        depth = min(max(round(math.log2(size * self._scale)), 0), len(self._pyramid) - 1)
        cube, weights = self._pyramid[depth], self._views[view][1]
        x, y = (
            expand(np.ascontiguousarray(part.reshape(x.shape), np.float32), KNOT, (TILE, TILE), extrapolate=True)
            for part in (places.T + 0.5) / 2**depth
        )
        inside = (x >= 0) & (y >= 0) & (x < cube.shape[2]) & (y < cube.shape[1])
        used = np.flatnonzero(weights.any(0))
        values = cube[used[:, None], y[inside].astype(int), x[inside].astype(int)]
        codes = np.zeros((len(weights), TILE, TILE), "<u2")
        light = np.arcsinh(weights[:, used] @ np.nan_to_num(values))
        codes[:, inside] = (ZERO + STEPS * light).clip(1, 65535) * np.isfinite(values).any(0)
        return codes.tobytes()


def _halve(plane: NDArray) -> NDArray:
    """Average squares of four pixels, passing over NaN."""
    with np.errstate(invalid="ignore"):
        return shrink(np.nan_to_num(plane), 2) / shrink(np.isfinite(plane).astype(np.float32), 2)
