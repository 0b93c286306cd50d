"""The interface that all detectors share."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._threads import Threads
from ..calibration.calibrate import calibrate
from ..catalog.measurements import Measurements, choose_apertures
from ..filtering.channels import DEFAULT_ALPHA, Channels
from ..filtering.coadd import detection_image
from ..image.band import Observation
from ..image.inputs import numbers_per_band
from ..interop import segmentation_image, warn_of_nothing
from ..registration import observe
from ..result import Result
from ..segmentation.segments import Segments
from . import arguments
from .run import DEFAULT_CONTRAST, DEFAULT_PIXELS, Job, label, run

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage


class Detector(ABC):
    """The base class of the detectors. It takes the arguments of `~photutils.segmentation.SourceFinder`.

    Parameters
    ----------
    n_pixels : int or (int, int), optional
        The least area of a source, or of a detection and of a part split from one. The default is 5
        with a threshold, and no limit without. ``npixels`` is another spelling.
    alpha : float
        The sensitivity: how many false sources to allow for each pixel of empty sky.
    fwhm : float or sequence of float, optional
        The PSF's width in pixels, for all bands or for each. The default is to measure it.
    n_threads : int, optional
        The default is all cores. The result does not depend on it.
    connectivity : {8, 4}
        Whether pixels that meet at a corner touch.
    deblend : bool
        If false, sources that touch share a label.
    contrast : float, optional
        The least share of the light of a group of touching sources that one needs to keep its own
        label. The default is 0.001 with a threshold, and 0 without.
    progress_bar : bool
        Whether work on Dask shows its progress in a terminal.
    n_levels, contrast_method, mode, relabel, n_processes
        These have no effect: every level is tested, labels always run from 1, and work is threaded.
    """

    _needs_coadd = False
    _blank: Callable[[tuple[int, ...]], Segments] = staticmethod(Segments.none)

    def __init__(
        self,
        n_pixels: int | tuple[int, int] | None = None,
        *,
        alpha: float = DEFAULT_ALPHA,
        fwhm: float | Sequence[float] | None = None,
        n_threads: int | None = None,
        connectivity: int = 8,
        deblend: bool = True,
        contrast: float | None = None,
        npixels: int | tuple[int, int] | None = None,
        n_levels: int = 32,
        contrast_method: str | None = None,
        mode: str = "exponential",
        relabel: bool = True,
        n_processes: int | None = 1,
        progress_bar: bool = True,
    ) -> None:
        self.n_pixels = arguments.pixel_counts(n_pixels, npixels)
        self.alpha = arguments.number_within("alpha", alpha, 1e-30, 0.01)
        self.fwhm: Any = None
        if fwhm is not None:
            widths = [arguments.number_within("fwhm", width, 0.5, 100) for width in np.array(fwhm, object).flat]
            self.fwhm = widths if np.ndim(fwhm) else widths[0]
        self.n_threads = None if n_threads is None else arguments.whole_number("n_threads", n_threads)
        self.connectivity = arguments.check_connectivity(connectivity)
        self.deblend = bool(deblend)
        self.contrast = None if contrast is None else arguments.number_within("contrast", contrast, 0, 1)
        self.n_levels, self.contrast_method, self.mode = n_levels, contrast_method, mode
        self.relabel, self.n_processes, self.progress_bar = relabel, n_processes, progress_bar

    def __init_subclass__(cls) -> None:
        """Spell out a subclass's ``**shared`` arguments, since pipelines choose what to pass by the signature."""
        own = inspect.signature(cls.__init__).parameters
        if "shared" in own:
            merged = {name: value for name, value in own.items() if name != "shared"}
            merged |= {
                name: value
                for name, value in inspect.signature(Detector.__init__).parameters.items()
                if name not in own
            }
            cls.__init__.__signature__ = inspect.Signature(list(merged.values()))  # type: ignore[attr-defined]

    @abstractmethod
    def _segment(self, channels: Channels, connectivity: int, threads: Threads) -> Segments:
        """Find the sources in the filtered bands."""

    @property
    def settings(self) -> dict[str, Any]:
        """What decides the result, in types that JSON holds."""
        names = ("alpha", "fwhm", "connectivity", "deblend", "contrast")
        n_pixels = None if self.n_pixels is None else list(self.n_pixels)
        return {"detector": type(self).__name__, "n_pixels": n_pixels} | {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        defaults = {name: value.default for name, value in inspect.signature(type(self)).parameters.items()}
        changed = (name for name, default in defaults.items() if getattr(self, name, default) != default)
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def __call__(self, data: Any, threshold: Any = None, mask: Any = None) -> "SegmentationImage | None":
        """Segment an image.

        Parameters
        ----------
        data : array-like, `~astropy.nddata.NDData`, list of those, or `~astro_cgo.Observation`
            An image, (y, x), or several bands, (band, y, x).
        threshold : float or array-like, optional
            In the data's units: for all bands or for each, one number or an image. It fixes the
            footprint, which is then only divided into sources. Without it detection is statistical.
        mask : bool array-like, optional
            True for the pixels to ignore: one image for all bands, or one for each.

        Returns
        -------
        `~photutils.segmentation.SegmentationImage` or None
            None, with a `~photutils.utils.NoDetectionsWarning`, if nothing is found.
        """
        return self._label(data, threshold, mask)

    def detect_sources(
        self,
        data: Any,
        threshold: Any = None,
        n_pixels: int | None = None,
        connectivity: int | None = None,
        mask: Any = None,
        *,
        npixels: int | None = None,
    ) -> "SegmentationImage | None":
        """Segment an image, with the arguments of `photutils.segmentation.detect_sources`.

        This is the same as calling the detector, but ``n_pixels`` and ``connectivity``, if given,
        take the place of its own.
        """
        detector = copy.copy(self)
        detector.n_pixels = arguments.pixel_counts(n_pixels, npixels) or self.n_pixels
        detector.connectivity = (
            self.connectivity if connectivity is None else arguments.check_connectivity(connectivity)
        )
        return detector._label(data, threshold, mask)

    def detect(
        self,
        data: Any,
        error: Any = None,
        mask: Any = None,
        wcs: Any = None,
        bands: Sequence[str] | None = None,
        *,
        threshold: Any = None,
        background: Any = None,
        zero_point: float | Sequence[float] | None = None,
        aperture_radius: float | None = None,
    ) -> Result:
        """Segment an image, and keep what is needed to measure its sources.

        Parameters
        ----------
        data, mask, threshold
            As in a call of the detector.
        error, background : float or array-like, optional
            The standard deviation and the sky of each pixel, for all bands or for each. The default
            is to measure them. An error that is off by a factor of 2 or more is scaled to the
            measured noise, and the result's ``notes`` say so.
        wcs : WCS, optional
            An astropy or gwcs WCS, for sky positions.
        bands : sequence of str, optional
            The bands' names.
        zero_point : float or sequence of float, optional
            The magnitude of a flux of 1, for all bands or for each.
        aperture_radius : float, optional
            Of the circular apertures, in pixels. The default is 1.5 times the widest PSF's FWHM.

        Returns
        -------
        `~astro_cgo.Result`
        """
        if aperture_radius is not None:
            aperture_radius = arguments.number_within("aperture_radius", aperture_radius, 0.1, 500)
        given = {
            "error": error,
            "mask": mask,
            "background": background,
            "wcs": wcs,
            "bands": bands,
            "zero_point": zero_point,
        }
        observation = observe(data, **given)
        job = self._job(observation, threshold, mask)
        with Threads(self.n_threads, observation.bands[0].data.size) as threads:
            image = calibrate(observation, job.fwhm, threads)
            found = run(image, job, threads)
            image = image.with_photometry(threads)
            detection = detection_image(image, found.weights, threads)
        prepared = list(image.bands)
        apertures, combined = choose_apertures(prepared, aperture_radius), len(prepared) > 1
        measurements = Measurements(
            found.segments, detection, prepared, observation.wcs, apertures, combined, self.n_threads
        )
        return Result(measurements, self.settings | {"thresholded": threshold is not None}, list(image.notes), image)

    def _label(self, data: Any, threshold: Any, mask: Any) -> "SegmentationImage | None":
        observation = observe(data, mask=mask)
        job = self._job(observation, threshold, mask)
        with Threads(self.n_threads, observation.bands[0].data.size) as threads:
            labels, count = label(observation, job, threads)
        if not count:
            advice = "a larger alpha" if threshold is None else "a lower threshold or n_pixels"
            warn_of_nothing(f"No sources were found. Try {advice}.")
            return None
        return segmentation_image(labels)

    def _job(self, observation: Observation, threshold: Any, mask: Any) -> Job:
        arguments.check_mask(mask)
        least, contrast = (1, 0.0) if threshold is None else (DEFAULT_PIXELS, DEFAULT_CONTRAST)
        return Job(
            self._segment,
            self._blank,
            self._needs_coadd,
            self.alpha,
            None if self.fwhm is None else numbers_per_band("fwhm", self.fwhm, len(observation.bands)),
            None if threshold is None else arguments.find_footprint(observation, threshold),
            self.n_pixels or (least, least),
            1.0 if not self.deblend else contrast if self.contrast is None else self.contrast,
            self.connectivity,
        )
