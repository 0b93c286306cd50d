"""The stochastic watershed hierarchy with regionalised fineness of Fehri, Velasco-Forero and Meyer (2017)."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import interop
from .._kernels import graphs
from .._threads import Threads
from ..astrometry.grid import Grid
from ..calibration.calibrate import calibrate
from ..errors import InputError
from ..filtering.channels import DEFAULT_ALPHA, make_channels
from ..hierarchy.branches import find_basins
from ..image.filters import FWHM_PER_SIGMA
from ..registration import observe
from ..segmentation.forest import roots
from .reading import read_priors

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage

FORMS = ("area", "volume", "pair")
BUMP = 2.5  # how far a certain source raises the log of the light, so that it has a basin without a saddle
ELSEWHERE = 1e-3  # the density of markers where a prior is 0, so that those regions too are ordered
MARKERS = 100  # by default


class PriorHierarchy:
    """Nested partitions of an image, finest where a prior expects sources.

    The fine partition is the watershed of the bands' combined, filtered light. Each edge of its
    minimum spanning tree gets the chance that random markers, drawn from the prior, fall on both
    of its sides (equations 3 to 7).

    Parameters
    ----------
    data : array-like, `~astropy.nddata.NDData`, list of those, or `~astro_cgo.Observation`
        One or more bands.
    prior : optional
        A probability map; (N, 2) pixel positions, x and y; (N, 4) boxes, xmin, ymin, xmax and ymax; a
        `~astropy.coordinates.SkyCoord`; a table; a `~astro_cgo.Result`; or a list of those, which
        are averaged. The default is uniform.
    form : {'area', 'volume', 'pair'}
        Whether a region draws markers by its area, by its light above the edge, or by its area and
        how much the prior differs across the edge (equation 8).
    n_markers : float
        How many markers the whole image is expected to get.
    mask, wcs, n_threads
        As for a detector.

    Attributes
    ----------
    partition : ndarray
        The fine regions, labelled from 1.
    adjacency, tree : (n, 2) ndarray
        The labels of the regions that touch, and of the edges of the minimum spanning tree. Both run
        from the highest pass, which is the weakest edge, down.
    weights : ndarray
        The value of each edge of the tree, from 0 to 1.
    density : ndarray
        The prior as a map.
    """

    def __init__(
        self,
        data: Any,
        prior: Any = None,
        *,
        form: str = "area",
        n_markers: float = MARKERS,
        mask: Any = None,
        wcs: Any = None,
        n_threads: int | None = None,
    ) -> None:
        if form not in FORMS or not n_markers > 0:
            raise InputError(
                f"form must be one of {', '.join(FORMS)}, and n_markers positive, not {form!r} and {n_markers!r}"
            )
        observation = observe(data, mask=mask, wcs=wcs)
        priors = [] if prior is None else read_priors(prior, Grid(observation.shape, observation.wcs))
        with Threads(n_threads) as threads:
            image = calibrate(observation, None, threads).require_data()
            channels, self._missing = make_channels(image, DEFAULT_ALPHA, threads), image.missing
            relief, self.density = np.arcsinh(channels.matched), np.ones(observation.shape, np.float32)
            if priors:
                maps = [one.map(observation.shape, FWHM_PER_SIGMA * channels.psf_sigma) for one in priors]
                self.density = sum(maps[1:], maps[0]) / len(maps)
                relief += BUMP * np.maximum.reduce(maps)
            peaks, self.partition, _, self._pairs, levels = find_basins(relief, -np.inf, threads)

        theta, regions = self.density.ravel() + ELSEWHERE * bool(priors), self.partition.ravel()
        planes = {
            "area": [],
            "volume": [theta * relief.ravel()],
            "pair": [None, self.density.ravel(), self.density.ravel() ** 2],
        }
        sums = np.column_stack([np.bincount(regions, plane, len(peaks) + 1) for plane in (theta, *planes[form])])
        whole = sums.sum(0)
        _, when, sides = _merge(self._pairs, sums)
        joins = np.sort(when[when < len(self._pairs)])
        self.tree, mass = self._pairs[joins], sides[..., 0]
        if form == "volume":
            mass, whole = (sides[..., 1] - levels[joins, None] * mass).clip(0), whole[1:] - relief.min() * whole[0]
        elif form == "pair":
            mean = sides[..., 2] / sides[..., 1]
            variance = (sides[..., 3] / sides[..., 1] - mean**2).clip(0)
            mass = mass * (mean.max(1) * (1 - mean.min(1)).clip(ELSEWHERE) / (0.01 + variance.prod(1)))[:, None]
        self.weights = (-np.expm1(-n_markers * mass / max(whole[0], 1e-30))).prod(1)

    @cached_property
    def adjacency(self) -> NDArray:
        return self._pairs[np.sort(np.unique(self._pairs.view(np.int64), return_index=True)[1])]

    @cached_property
    def _ultrametric(self) -> tuple[NDArray, NDArray, NDArray]:
        order = np.argsort(self.weights, kind="stable")
        leader, when, _ = _merge(self.tree[order], np.zeros((len(self.tree) + 2, 1)))
        return leader, when, self.weights[order]

    @cached_property
    def saliency(self) -> NDArray:
        """The ultrametric contour map: the highest level at which each pixel still borders another region."""
        leader, when, weights = self._ultrametric
        saliency, weights = np.zeros(self.partition.shape), np.pad(weights, (0, 1))
        for image, out in ((self.partition, saliency), (self.partition.T, saliency.T)):
            border = image[:-1] != image[1:]
            times = np.empty(np.count_nonzero(border), np.int32)
            graphs.meeting_times(leader, when, image[:-1][border], image[1:][border], times)
            for side in (out[:-1], out[1:]):
                side[border] = np.maximum(side[border], weights[times])
        return saliency

    def cut(self, n_regions: int | None = None, level: float | None = None) -> "SegmentationImage":
        """Return the partition into ``n_regions``, or the one that the edges above ``level`` make.

        Every pixel that has data is in a region, sky included.
        """
        leader, when, weights = self._ultrametric
        if level is not None and n_regions is None:
            joins = int(np.searchsorted(weights, level, "right"))
        elif level is None and n_regions is not None and n_regions in range(1, len(weights) + 2):
            joins = len(weights) + 1 - int(n_regions)
        else:
            raise InputError(f"give either a level, or n_regions from 1 to {len(weights) + 1}")
        table = np.unique(roots(np.where(when < joins, leader, -1)), return_inverse=True)[1].astype(np.int32)
        labels = table[self.partition]
        if self._missing is not None:
            labels[self._missing] = 0
        return interop.segmentation_image(labels)


def _merge(pairs: NDArray, sums: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Run `graphs.merge_regions`, and return the leaders, the times and the sums on both sides of each join."""
    leader, when = np.arange(len(sums), dtype=np.int32), np.full(len(sums), len(pairs), np.int32)
    sides = np.empty((len(sums), 2, sums.shape[1]))
    return leader, when, sides[: graphs.merge_regions(pairs, sums, leader, when, sides)]
