"""The component-graph detector."""

from .._threads import Threads
from ..hierarchy.channels import Channels
from ..hierarchy.objects import find_objects
from ..hierarchy.segments import Segments
from .base import Detector


class CGODetector(Detector):
    """Find sources as the significant nodes of a multi-band component-graph (Nguyen 2021, chapter 3).

    The arguments are those of `Detector`, and all are optional.

    Examples
    --------
    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.simulate import simulate_field
    >>> segm = CGODetector()(simulate_field(shape=(256, 256)).data)
    >>> segm.data.shape
    (256, 256)
    """

    def _segment(self, channels: Channels, connectivity: int, threads: Threads) -> Segments:
        return find_objects(channels, self.alpha, connectivity, threads)
