"""The component-graph detector."""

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


class CGODetector(Detector):
    """Find sources as the significant nodes of a multi-band component-graph (Nguyen 2021, chapter 3).

    Parameters
    ----------
    graph : {'chains', 'exact'}
        The default builds the graph along a few chains of thresholds. The exact one is far slower,
        and takes at most 2 ** (26 - bands) pixels.
    **shared
        The arguments of `Detector`. All are optional.

    Examples
    --------
    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.simulate import simulate_field
    >>> segm = CGODetector()(simulate_field(shape=(256, 256)).data)
    >>> segm.data.shape
    (256, 256)
    """

    def __init__(self, n_pixels: int | tuple[int, int] | None = None, *, graph: str = "chains", **shared: Any) -> None:
        super().__init__(n_pixels, **shared)
        if graph not in ("chains", "exact"):
            raise InputError(f"graph={graph!r} is unknown: choose 'chains' or 'exact'")
        self.graph = graph

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"graph": self.graph}

    def _job(self, observation: Observation, *arguments: Any) -> Job:
        if self.graph == "exact":
            check_exact_size(len(observation.bands), observation.bands[0].data.size)
        return super()._job(observation, *arguments)

    def _segment(self, channels: Channels, connectivity: int, threads: Threads) -> Segments:
        return find_objects(channels, self.alpha, connectivity, threads, exact=self.graph == "exact")
