"""The detectors that run a trained network."""

import os
from typing import Any

from ..._threads import Threads, all_cores
from ...errors import InputError
from ...filtering.channels import Channels
from ...segmentation.segments import Segments
from ..base import Detector
from .acceptance import accept, least_logit
from .inference import find_instances
from .inputs import make_inputs
from .masks import add_unclaimed, flatten, no_sources
from .model import DEVICES, SHIPPED, Model, is_tuned, open_model, read_model
from .proposals import Tree


class NetworkDetector(Detector):
    """The base class of `RCNNDetector` and `HybridDetector`.

    Parameters
    ----------
    model : path-like, optional
        An ONNX file from ``astro-cgo train``. The default is the one that comes with the package.
    device : {'auto', 'cpu', 'cuda'}
        ``auto`` uses CUDA if a trial run works there. ``cuda`` raises rather than run on the CPU.

    The other arguments are those of `Detector`.
    """

    _needs_coadd = True
    _uses_tree = False
    _blank = staticmethod(no_sources)

    def __init__(
        self,
        n_pixels: int | tuple[int, int] | None = None,
        *,
        model: str | os.PathLike | None = None,
        device: str = "auto",
        **shared: Any,
    ) -> None:
        super().__init__(n_pixels, **shared)
        if device not in DEVICES:
            raise InputError(f"device={device!r} is unknown: choose from {', '.join(DEVICES)}")
        self.model, self.device = model, device
        self._content = read_model(SHIPPED if model is None else model)
        self._open()

    def _open(self) -> Model:
        return open_model(
            self._content, str(self.model or "the shipped model"), self.device, self.n_threads or all_cores()
        )

    @property
    def settings(self) -> dict[str, Any]:
        model = self._open()
        name = "shipped" if self.model is None else os.path.basename(self.model)
        return super().settings | {"model": name, "digest": model.digest, "provider": model.provider}

    def _segment(self, channels: Channels, connectivity: int, threads: Threads) -> Segments:
        model, inputs = self._open(), make_inputs(channels, threads)
        tree = Tree.build(channels, inputs, threads) if self._uses_tree else None
        found = find_instances(model, inputs, tree, least_logit(self.alpha))
        tuned = is_tuned(model.record)
        found = found[accept(found, channels, self.alpha, tuned=tuned)]
        segments = flatten(found, channels, tree, inputs, connectivity, threads)
        # A fine-tuned model has been taught which bright peaks, such as ghosts, are no sources.
        return segments if tuned else add_unclaimed(segments, channels.matched, connectivity)


class RCNNDetector(NetworkDetector):
    """Find sources with a Mask R-CNN (Nguyen 2021, section 5.3) that takes any bands.

    The arguments are those of `NetworkDetector`, and all are optional. It needs the extra ``cpu`` or ``gpu``.
    """


class HybridDetector(NetworkDetector):
    """Find sources as nodes of the component-graph, scored and drawn by the network's heads (Nguyen 2021, section 5.4).

    The arguments are those of `NetworkDetector`, and all are optional. It needs the extra ``cpu`` or ``gpu``.
    """

    _uses_tree = True
