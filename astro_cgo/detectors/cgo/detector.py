"""The component-graph detector."""

import copy
from dataclasses import asdict, replace
from typing import Any

from ..._threads import Threads
from ...errors import InputError
from ...filtering.channels import Channels
from ...image.band import Observation
from ...segmentation.segments import Segments
from ..base import Detector
from ..run import Job
from .exact import check_exact_size
from .objects import find_objects
from .parameters import DEFAULT_PARAMETERS, CGOParameters


class CGODetector(Detector):
    """Find sources as the significant nodes of a multi-band component-graph.

    The bands are filtered and combined, and the significant peaks of the resulting max-trees are linked
    into one graph and cleared of duplicates. Each is fitted with a light profile, and a pixel goes to the
    profile that is brightest there. It needs no training and no threshold. See :doc:`/method`.

    Parameters
    ----------
    n_pixels : int, `~astropy.units.Quantity`, or a pair of those, optional
        The least area of a source, as in `Detector`.
    graph : {'chains', 'exact'}, optional
        The default builds the graph along a few chains of thresholds. With ``exact``, the objects of the
        whole graph are added to those. That is far slower, and takes at most 2 ** (26 - bands) pixels.
    **shared
        The other arguments of `Detector`, such as ``alpha`` and ``fwhm``. All are optional.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If an argument is out of its range.

    See Also
    --------
    HybridDetector : Lets a network judge this detector's candidates.

    References
    ----------
    T. X. Nguyen (2021), *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, thesis, Université Gustave Eiffel, chapter 3.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    A call gives a segmentation, and ``detect`` a result with a catalogue:

    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.simulate import simulate_field
    >>> data = simulate_field(shape=(256, 256)).data
    >>> detector = CGODetector(alpha=1e-6)
    >>> segmentation = detector(data)
    >>> segmentation.shape
    (256, 256)
    >>> len(detector.detect(data).to_table()) == segmentation.n_labels
    True
    """

    _parameters = DEFAULT_PARAMETERS

    def __init__(self, n_pixels: Any = None, *, graph: str = "chains", **shared: Any) -> None:
        super().__init__(n_pixels, **shared)
        if graph not in ("chains", "exact"):
            raise InputError(f"graph={graph!r} is unknown: choose 'chains' or 'exact'")
        self.graph = graph

    def _with_parameters(self, parameters: CGOParameters) -> "CGODetector":
        """Return a copy that runs with other values of the method's own numbers, as a script that fits them needs."""
        detector = copy.copy(self)
        detector._parameters = parameters
        return detector

    @property
    def settings(self) -> dict[str, Any]:
        """What decides the result, in types that JSON holds."""
        settings = super().settings | {"graph": self.graph}
        if self._parameters != DEFAULT_PARAMETERS:
            settings["parameters"] = asdict(self._parameters)
        return settings

    def _job(self, observation: Observation, *arguments: Any) -> Job:
        if self.graph == "exact":
            check_exact_size(len(observation.bands), observation.bands[0].data.size)
        job = super()._job(observation, *arguments)
        return replace(job, filtering=self._parameters.filtering, saturation=self._parameters.saturation)

    def _segment(self, channels: Channels, connectivity: int, threads: Threads) -> Segments:
        return find_objects(channels, self.alpha, connectivity, self._parameters, threads, exact=self.graph == "exact")
