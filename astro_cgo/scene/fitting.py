"""The objects found so far, as light profiles, with what is left of the image and who owns each pixel."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from .._kernels import profiles
from ..filtering.channels import Channels
from .candidates import Nodes

ISOPHOTE = 0.42  # where a profile's segment ends, in sigmas a pixel of the combined bands


@dataclass(frozen=True)
class Profiles:
    """One row for each node that was tried.

    Attributes
    ----------
    x, y : ndarray
    peak, under : ndarray
        Its own light at its centre, and that of the earlier nodes.
    owner : ndarray
        The row that owned its centre before it, or -1.
    flux, radius : ndarray
        Its total light and its half-light radius; 0 if it was turned down.
    xx, xy, yy : ndarray
        The symmetric matrix, of determinant 1, that takes a circle to its isophotes.
    extent : ndarray
        The radius of the circle that it takes to the segment's edge.
    """

    x: NDArray
    y: NDArray
    peak: NDArray
    under: NDArray
    owner: NDArray
    flux: NDArray
    radius: NDArray
    xx: NDArray
    xy: NDArray
    yy: NDArray
    extent: NDArray

    @classmethod
    def from_rows(cls, rows: NDArray) -> "Profiles":
        x, y, peak, under, owner, *shape = np.ascontiguousarray(rows.T)
        return cls(x, y, peak, under, owner.astype(np.intp) - 1, *shape)

    @property
    def centres(self) -> NDArray:
        return np.array([self.x, self.y]).T

    @property
    def fitted(self) -> NDArray:
        return self.flux > 0


COLUMNS = len(fields(Profiles))


class Scene:
    """Fits nodes one after another. ``owners`` holds 1 + the row of the brightest profile at each pixel."""

    def __init__(self, channels: Channels) -> None:
        self.image = channels.matched
        self.grain = channels.filtered_psf_sigma
        self.isophote = ISOPHOTE * channels.pixel_noise
        self.residual = self.image.copy()
        self.owners = np.zeros(self.image.shape, np.int32)
        self._brightest = np.zeros(self.image.shape, np.float32)
        self._rows = np.zeros((0, COLUMNS))

    def __len__(self) -> int:
        return len(self._rows)

    def fit(self, nodes: Nodes) -> None:
        """Fit the nodes that pass their tests, and take them out of the residual. Each node gets a row."""
        if not (count := len(nodes.centres)):
            return
        table, rows = np.empty((count, 6)), np.zeros((count, COLUMNS))
        table[:, :2], table[:, 2], table[:, 3] = nodes.centres, nodes.scale, nodes.least
        table[:, 4], table[:, 5] = nodes.contrast, nodes.saddle
        images = self.image, self.residual, self._brightest, self.owners
        profiles.fit_nodes(*images, table, len(self) + 1, self.grain, self.isophote, rows)
        self._rows = np.concatenate([self._rows, rows])

    @property
    def profiles(self) -> Profiles:
        return Profiles.from_rows(self._rows)
