"""The detectors that run a trained network."""

import os
from typing import Any

from ..._threads import Threads, all_cores
from ...errors import InputError
from ...filtering.channels import Channels
from ...segmentation.segments import Segments
from ..base import Detector
from .acceptance import accept, lowest_accepted_logit
from .inference import find_instances
from .inputs import make_inputs
from .masks import add_unclaimed, flatten, no_sources
from .model import DEVICES, SHIPPED, Model, is_tuned, open_model, read_model
from .parameters import InferenceParameters
from .proposals import Tree


class NetworkDetector(Detector):
    """The base class of `RCNNDetector` and `HybridDetector`.

    Both run one model with ONNX Runtime, and need the extra ``cpu`` or ``gpu``. Their tables also have
    a ``score`` and a ``class``, and their results hold soft masks. See :doc:`/networks`.

    Parameters
    ----------
    n_pixels : int, `~astropy.units.Quantity`, or a pair of those, optional
        The least area of a source, as in `Detector`.
    model : path-like, optional
        An ONNX file from ``astro-cgo train``. The default is the one that comes with the package.
    device : {'auto', 'cpu', 'cuda'}, optional
        With ``auto``, CUDA is used if a trial run works there. With ``cuda``, the CPU is never used instead.
    **shared
        The other arguments of `Detector`. All are optional.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the model cannot be read, or is not one of ours.
    ~astro_cgo.errors.DeviceError
        If ``device`` is ``cuda``, and that does not work.
    ~astro_cgo.errors.MissingExtraError
        If ONNX Runtime is not installed.

    Examples
    --------
    >>> from astro_cgo import NetworkDetector, RCNNDetector
    >>> detector = RCNNDetector(device="cpu")
    >>> isinstance(detector, NetworkDetector)
    True
    >>> detector.settings["model"], detector.settings["provider"]
    ('shipped', 'CPUExecutionProvider')
    """

    _needs_coadd = True
    _uses_tree = False
    _blank = staticmethod(no_sources)
    _parameters = InferenceParameters()

    def __init__(
        self,
        n_pixels: Any = None,
        *,
        model: str | os.PathLike | None = None,
        device: str = "auto",
        **shared: Any,
    ) -> None:
        super().__init__(n_pixels, **shared)
        if device not in DEVICES:
            raise InputError(f"device={device!r} is unknown: choose from {', '.join(DEVICES)}")
        self.model = model
        self.device = device
        # The detector holds the file's bytes and no session, so it can be pickled for a worker that lacks the file.
        self._content = read_model(SHIPPED if model is None else model)
        self._open_model()  # so that a bad model or device fails now

    def _open_model(self) -> Model:
        origin = str(self.model or "the shipped model")
        return open_model(self._content, origin, self.device, self.n_threads or all_cores())

    @property
    def settings(self) -> dict[str, Any]:
        """What decides the result, with the model's name and digest, and the execution provider that runs it."""
        model = self._open_model()
        name = "shipped" if self.model is None else os.path.basename(self.model)
        return super().settings | {"model": name, "digest": model.digest, "provider": model.provider}

    def _segment(self, channels: Channels, connectivity: int, threads: Threads) -> Segments:
        model = self._open_model()
        tuned = is_tuned(model.record)
        parameters = self._parameters
        inputs = make_inputs(channels, threads)
        tree = Tree.build(channels, inputs, threads) if self._uses_tree else None

        found = find_instances(model, inputs, tree, parameters, lowest_accepted_logit(self.alpha, parameters))
        found = found[accept(found, channels, self.alpha, parameters, tuned=tuned)]
        segments = flatten(found, channels, tree, inputs, parameters, connectivity, threads)
        if tuned:  # it has learned which bright peaks, such as ghosts, are no sources
            return segments
        return add_unclaimed(segments, channels.matched, parameters, connectivity)


class RCNNDetector(NetworkDetector):
    """Find sources with a Mask R-CNN that takes any bands.

    A feature pyramid proposes centres, and dense heads score, classify and outline each. It needs the
    extra ``cpu`` or ``gpu``. See :doc:`/networks`.

    Parameters
    ----------
    n_pixels : int, `~astropy.units.Quantity`, or a pair of those, optional
        The least area of a source, as in `Detector`.
    model : path-like, optional
        An ONNX file from ``astro-cgo train``. The default is the one that comes with the package.
    device : {'auto', 'cpu', 'cuda'}, optional
        With ``auto``, CUDA is used if a trial run works there. With ``cuda``, the CPU is never used instead.
    **shared
        The other arguments of `Detector`. All are optional.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the model cannot be read, or is not one of ours.
    ~astro_cgo.errors.DeviceError
        If ``device`` is ``cuda``, and that does not work.
    ~astro_cgo.errors.MissingExtraError
        If ONNX Runtime is not installed.

    Notes
    -----
    Unlike the thesis's network, this one sees the bands' sum and colours rather than the bands, and a
    source must also pass a test of significance, so that ``alpha`` holds.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, section 5.3. PhD thesis, Université Gustave Eiffel.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> from astro_cgo import RCNNDetector
    >>> from astro_cgo.simulate import simulate_field
    >>> segmentation = RCNNDetector()(simulate_field(shape=(256, 256)).data)
    >>> segmentation.data.shape
    (256, 256)
    """


class HybridDetector(NetworkDetector):
    """Find sources as nodes of the component-graph, scored and outlined by the network's heads.

    The search of `CGODetector`, at a lax significance, proposes the boxes. It needs the extra ``cpu``
    or ``gpu``. See :doc:`/networks`.

    Parameters
    ----------
    n_pixels : int, `~astropy.units.Quantity`, or a pair of those, optional
        The least area of a source, as in `Detector`.
    model : path-like, optional
        An ONNX file from ``astro-cgo train``. The default is the one that comes with the package.
    device : {'auto', 'cpu', 'cuda'}, optional
        With ``auto``, CUDA is used if a trial run works there. With ``cuda``, the CPU is never used instead.
    **shared
        The other arguments of `Detector`. All are optional.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the model cannot be read, or is not one of ours.
    ~astro_cgo.errors.DeviceError
        If ``device`` is ``cuda``, and that does not work.
    ~astro_cgo.errors.MissingExtraError
        If ONNX Runtime is not installed.

    Notes
    -----
    Unlike the thesis's hybrid, this one also takes the network's own proposals, which find the members
    of a blend that have no node.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, section 5.4. PhD thesis, Université Gustave Eiffel.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> from astro_cgo import HybridDetector
    >>> from astro_cgo.simulate import simulate_field
    >>> table = HybridDetector().detect(simulate_field(shape=(256, 256)).data).to_table()
    >>> {"score", "class"} < set(table.colnames)
    True
    """

    _uses_tree = True
