"""The stochastic watershed hierarchy with regionalised fineness of Fehri, Velasco-Forero and Meyer (2017)."""

import numbers
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import interop
from .._kernels import graphs
from .._threads import Threads
from ..astrometry.grid import Grid
from ..calibration.calibrate import calibrate
from ..errors import InputError
from ..filtering.channels import DEFAULT_ALPHA, make_channels
from ..hierarchy.branches import Basins, find_basins
from ..image.filters import FWHM_PER_SIGMA
from ..registration import observe
from ..segmentation.forest import roots
from ..segmentation.segments import first_outside
from .reading import read_priors

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage

FORMS = ("area", "volume", "pair")
DEFAULT_MARKERS = 100
# These three were chosen by trial.
PRIOR_HEIGHT = 2.5  # how far a certain source raises the asinh of the S/N, so that it has a basin without a saddle
MIN_DENSITY = 1e-3  # of markers where a prior is 0, so that those regions too are ordered
VARIANCE_SOFTENING = 0.01  # added to the product of the prior's variances in the pair form, which may be 0


class _Merges(NamedTuple):
    """What Kruskal's algorithm did with a list of pairs of regions.

    Attributes
    ----------
    leader : ndarray
        For each region, the one that it was joined to, or itself.
    merge_time : ndarray
        The number of the pair that joined it, or else the number of pairs.
    sides : (join, 2, n) ndarray
        For each pair that joined anything, the sums over the two groups of regions that it joined.
    """

    leader: NDArray
    merge_time: NDArray
    sides: NDArray


class PriorHierarchy:
    """
    Nested partitions of an image, finest where a prior expects sources.

    The fine partition is the watershed of the bands' combined, filtered light. Each edge of its
    minimum spanning tree gets the chance that random markers, drawn from the prior, fall on both
    of its sides (equations 3 to 7 of Fehri et al. 2017). Cutting the likeliest edges gives a partition.

    Parameters
    ----------
    data : array-like, `~astropy.nddata.NDData`, list of those, or `~astro_cgo.Observation`
        An image, (y, x), or several bands, (band, y, x).
    prior : array-like, `~astropy.coordinates.SkyCoord`, `~astropy.table.Table`, `~astro_cgo.Result`, or list, optional
        A probability map; (N, 2) pixel positions, x and y; (N, 4) boxes, xmin, ymin, xmax and ymax; sky
        positions; a table of either kind of position; a result on any grid; or a list of those, which
        are averaged. The default is uniform.
    form : {'area', 'volume', 'pair'}, optional
        Whether a region draws markers by its area, by its light above the edge, or by its area and
        how much the prior differs across the edge (equation 8).
    n_markers : float, optional
        How many markers the whole image is expected to get.
    mask : bool array-like, optional
        True for the pixels to ignore: one image for all bands, or one for each.
    wcs : WCS, optional
        The image's, if the data has none. Sky positions need one.
    n_threads : int, optional
        The default is all cores. The result does not depend on it.

    Attributes
    ----------
    partition : (y, x) ndarray
        The fine regions, labelled from 1.
    tree : (n, 2) ndarray
        The labels of the two regions of each edge of the minimum spanning tree. It runs from the
        highest pass, which is the weakest edge, down.
    weights : (n,) ndarray
        The value of each edge of the tree, from 0 to 1.
    density : (y, x) ndarray
        The prior as a map, from 0 to 1.

    Raises
    ------
    InputError
        If the image is blank, the prior has no source on it, or an option is out of its range.
    InputTypeError
        If the prior is of another kind.

    See Also
    --------
    astro_cgo.deblend_with_prior : Divide a detector's segments by a prior.

    References
    ----------
    A. Fehri, S. Velasco-Forero and F. Meyer (2017), *Prior-Based Hierarchical Segmentation Highlighting
    Structures of Interest*, 13th International Symposium on Mathematical Morphology.

    Examples
    --------
    >>> from astro_cgo.hierarchy import PriorHierarchy
    >>> from astro_cgo.simulate import simulate_field
    >>> field = simulate_field("stellar", (128, 128))
    >>> hierarchy = PriorHierarchy(field.data, field.truth["x", "y"], form="volume")
    >>> hierarchy.cut(n_regions=20).n_labels
    20
    """

    partition: NDArray
    tree: NDArray
    weights: NDArray
    density: NDArray
    _pairs: NDArray
    _missing: NDArray | None

    def __init__(
        self,
        data: Any,
        prior: Any = None,
        *,
        form: str = "area",
        n_markers: float = DEFAULT_MARKERS,
        mask: Any = None,
        wcs: Any = None,
        n_threads: int | None = None,
    ) -> None:
        if form not in FORMS:
            raise InputError(f"form must be one of {', '.join(FORMS)}, not {form!r}")
        if not isinstance(n_markers, numbers.Real) or not 0 < float(n_markers) < np.inf:
            raise InputError(f"n_markers must be a positive number, not {n_markers!r}")
        observation = observe(data, mask=mask, wcs=wcs)
        priors = [] if prior is None else read_priors(prior, Grid(observation.shape, observation.wcs))
        with Threads(n_threads) as threads:
            image = calibrate(observation, None, threads).require_data()
            channels = make_channels(image, DEFAULT_ALPHA, threads)
            height = np.arcsinh(channels.matched)
            if priors:
                maps = [one.map(observation.shape, FWHM_PER_SIGMA * channels.psf_sigma) for one in priors]
                self.density = sum(maps[1:], maps[0]) / len(maps)
                marker_density = self.density + MIN_DENSITY
                height += PRIOR_HEIGHT * np.maximum.reduce(maps)
            else:
                self.density = marker_density = np.ones(observation.shape, np.float32)
            basins = find_basins(height, -np.inf, threads)

        self._missing = image.missing
        self._pairs = basins.pairs
        self.partition = basins.labels
        self.tree, mass, total_mass = _marker_mass(form, basins, marker_density, self.density, height)
        # Markers fall as a Poisson process, so a side gets none with the chance exp(-its expected number).
        has_marker = -np.expm1(-n_markers * mass / max(total_mass, 1e-30))
        self.weights = has_marker.prod(1)

    @cached_property
    def adjacency(self) -> NDArray:
        """The labels of each two fine regions that touch, shaped (n, 2), from the highest pass down."""
        _, first_listed = np.unique(self._pairs.view(np.int64), return_index=True)  # a pair, read as one number
        return self._pairs[np.sort(first_listed)]

    @cached_property
    def _merges(self) -> tuple[_Merges, NDArray]:
        """The fine regions joined along the tree from its lowest weight up, and the weights in that order."""
        tree = np.asarray(self.tree)
        weights = np.asarray(self.weights)
        n_regions = weights.size + 1
        is_pairs = weights.ndim == 1 and tree.shape == (len(weights), 2) and tree.dtype.kind in "iu"
        if not is_pairs or first_outside(tree, n_regions) is not None:
            raise InputError(f"the hierarchy's tree must hold two labels, from 1 to {n_regions}, for each weight")
        order = np.argsort(weights, kind="stable")
        return _merge(tree[order].astype(np.int32), np.zeros((n_regions + 1, 1))), weights[order]

    def _checked_partition(self) -> NDArray:
        """Return the partition, which the user may have changed, if it is still safe to index by."""
        partition = np.asarray(self.partition)
        _, weights = self._merges
        n_regions = len(weights) + 1
        is_labels = partition.shape == self.density.shape and partition.dtype.kind in "iu"
        if not is_labels or first_outside(partition, n_regions) is not None:
            raise InputError(f"the hierarchy's partition must hold a label from 1 to {n_regions} for each pixel")
        return partition.astype(np.int32, copy=False)

    @cached_property
    def saliency(self) -> NDArray:
        """The ultrametric contour map: the highest level at which each pixel still borders another region."""
        partition = self._checked_partition()
        merges, weights = self._merges
        weights = np.pad(weights, (0, 1))  # for regions that never join
        saliency = np.zeros(partition.shape)
        # The borders between rows, and then, through the transposes, those between columns.
        for labels, out in ((partition, saliency), (partition.T, saliency.T)):
            border = labels[:-1] != labels[1:]
            times = np.empty(np.count_nonzero(border), np.int32)
            graphs.meeting_times(merges.leader, merges.merge_time, labels[:-1][border], labels[1:][border], times)
            for side in (out[:-1], out[1:]):
                side[border] = np.maximum(side[border], weights[times])
        return saliency

    def cut(self, n_regions: int | None = None, level: float | None = None) -> "SegmentationImage":
        """
        Return one partition of the hierarchy, by its number of regions or by a level.

        Parameters
        ----------
        n_regions : int, optional
            How many regions to make, from 1 to the number of fine ones.
        level : float, optional
            In place of ``n_regions``: the edges whose weights are above this, from 0 to 1, are borders.

        Returns
        -------
        `~photutils.segmentation.SegmentationImage`
            Every pixel that has data is in a region, sky included.

        Raises
        ------
        InputError
            Unless exactly one of the two is given, and is in its range.
        """
        partition = self._checked_partition()
        merges, weights = self._merges
        n_fine_regions = len(weights) + 1
        if n_regions is None and level is not None and not np.isnan(level):
            n_joins = int(np.searchsorted(weights, level, "right"))
        elif level is None and n_regions is not None and n_regions in range(1, n_fine_regions + 1):
            n_joins = n_fine_regions - int(n_regions)
        else:
            raise InputError(f"give either a level, or n_regions from 1 to {n_fine_regions}")
        group = roots(np.where(merges.merge_time < n_joins, merges.leader, -1))
        _, label_of_region = np.unique(group, return_inverse=True)
        labels = label_of_region.astype(np.int32)[partition]
        if self._missing is not None:
            labels[self._missing] = 0
        return interop.segmentation_image(labels)


def _merge(pairs: NDArray, sums: NDArray) -> _Merges:
    """Join pairs of regions in turn. ``sums`` has a row for each label from 0 on, and is used up."""
    n_labels, n_columns = sums.shape
    leader = np.arange(n_labels, dtype=np.int32)
    merge_time = np.full(n_labels, len(pairs), np.int32)
    sides = np.empty((n_labels, 2, n_columns))
    n_joins = graphs.merge_regions(pairs, sums, leader, merge_time, sides)
    return _Merges(leader, merge_time, sides[:n_joins])


def _marker_mass(
    form: str, basins: Basins, marker_density: NDArray, prior: NDArray, height: NDArray
) -> tuple[NDArray, NDArray, float]:
    """Return the minimum spanning tree, the measure of the two sides of each edge, and that of the whole image.

    A side is the group of regions that the higher passes have joined. Markers fall on it in proportion to its measure.
    """
    images: list[NDArray | None] = [marker_density.ravel()]
    if form == "volume":
        images += [(marker_density * height).ravel()]
    elif form == "pair":
        images += [None, prior.ravel(), prior.ravel() ** 2]  # None counts the pixels
    sums = np.column_stack([np.bincount(basins.labels.ravel(), image, len(basins.peaks) + 1) for image in images])
    totals = sums.sum(0)
    merges = _merge(basins.pairs, sums)
    in_tree = np.sort(merges.merge_time[merges.merge_time < len(basins.pairs)])
    tree = basins.pairs[in_tree]
    sides = np.moveaxis(merges.sides, -1, 0)

    if form == "volume":
        area, volume = sides
        total_area, total_volume = totals
        above_pass = (volume - basins.pass_levels[in_tree, None] * area).clip(0)
        return tree, above_pass, total_volume - height.min() * total_area
    if form == "pair":
        # An edge counts for more if the prior is high on one side, low on the other, and even on both.
        area, n_pixels, prior_sum, prior_squares = sides
        mean = prior_sum / n_pixels
        variance = (prior_squares / n_pixels - mean**2).clip(0)
        difference = mean.max(1) * (1 - mean.min(1)).clip(MIN_DENSITY)
        return tree, area * (difference / (VARIANCE_SOFTENING + variance.prod(1)))[:, None], totals[0]
    return tree, sides[0], totals[0]
