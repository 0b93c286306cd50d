"""The interface that all detectors share."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._numbers import check_connectivity, number_within, whole_number
from .._threads import Threads
from ..astrometry import sizes
from ..astrometry.grid import Grid
from ..calibration.calibrate import calibrate
from ..catalog.measurements import Measurements, choose_apertures
from ..errors import InputError, InputTypeError
from ..filtering.channels import DEFAULT_ALPHA, Channels
from ..filtering.coadd import detection_image
from ..image.band import Chips, Observation
from ..image.inputs import check_band_order, numbers_per_band
from ..interop import warn_of_nothing
from ..registration import observe
from ..result import ChipResults, Result
from ..segmentation.lineage import deblended_image
from ..segmentation.segments import Segments
from . import arguments
from .run import NO_DEBLENDING, Job, find_labels, find_sources
from .signatures import spell_out_shared

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage

ALPHA_RANGE = (1e-30, 0.01)  # at the top, most of an empty image is already taken for sources
# The defaults with a threshold; without one there is no such limit.
THRESHOLD_PIXELS = 5  # SExtractor's DETECT_MINAREA
THRESHOLD_CONTRAST = 0.001  # photutils' contrast
UNUSED_LEVELS = 32  # photutils' n_levels


class Detector(ABC):
    """The base class of the detectors. It takes the arguments of `~photutils.segmentation.SourceFinder`.

    A size is in pixels, or is a `~astropy.units.Quantity` on the sky, which each image's WCS turns into pixels.

    Parameters
    ----------
    n_pixels : int, `~astropy.units.Quantity`, or a pair of those, optional
        The least area of a source, or of a detection and of a part split from one. The default is 5
        pixels with a threshold, and no limit without.
    alpha : float
        The sensitivity: how many false sources to allow for each pixel of empty sky.
    fwhm : float, `~astropy.units.Quantity`, or a sequence of those, optional
        The PSF's width, for all bands or for each. The default is to measure it.
    n_threads : int, optional
        The default is all cores. The result does not depend on it.
    connectivity : {8, 4}
        Whether pixels that meet at a corner touch.
    deblend : bool
        If false, sources that touch share a label.
    contrast : float, optional
        The least share of the light of a group of touching sources that one needs to keep its own
        label. The default is 0.001 with a threshold, and 0 without.
    n_levels, contrast_method, mode, relabel, n_processes, progress_bar : optional
        Taken for photutils' sake, with no effect: every level is tested, labels always run from 1,
        and the work is threaded and quick.
    npixels, nlevels, nproc : optional
        The older spellings of ``n_pixels``, ``n_levels`` and ``n_processes``.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If an argument is out of its range.

    Examples
    --------
    >>> import astropy.units as u
    >>> from astro_cgo import CGODetector
    >>> CGODetector(alpha=1e-7, fwhm=0.7 * u.arcsec)
    CGODetector(alpha=1e-07, fwhm=<Quantity 0.7 arcsec>)
    """

    _needs_coadd = False
    _blank: Callable[[tuple[int, ...]], Segments] = staticmethod(Segments.none)

    def __init__(
        self,
        n_pixels: Any = None,
        *,
        alpha: float = DEFAULT_ALPHA,
        fwhm: Any = None,
        n_threads: int | None = None,
        connectivity: int = 8,
        deblend: bool = True,
        contrast: float | None = None,
        n_levels: int = UNUSED_LEVELS,
        contrast_method: str | None = None,
        mode: str = "exponential",
        relabel: bool = True,
        n_processes: int | None = 1,
        progress_bar: bool = True,
        npixels: Any = None,
        nlevels: int | None = None,
        nproc: int | None = None,
    ) -> None:
        self.n_pixels = sizes.least_areas(arguments.either_spelling("n_pixels", n_pixels, "npixels", npixels))
        self.alpha = number_within("alpha", alpha, *ALPHA_RANGE)
        self.fwhm = sizes.psf_widths(fwhm)
        self.n_threads = None if n_threads is None else whole_number("n_threads", n_threads)
        self.connectivity = check_connectivity(connectivity)
        self.deblend = bool(deblend)
        self.contrast = None if contrast is None else number_within("contrast", contrast, 0, 1)

        # Pipelines read these back.
        self.n_levels = arguments.either_spelling("n_levels", n_levels, "nlevels", nlevels, UNUSED_LEVELS)
        self.n_processes = arguments.either_spelling("n_processes", n_processes, "nproc", nproc, 1)
        self.contrast_method = contrast_method
        self.mode = mode
        self.relabel = relabel
        self.progress_bar = progress_bar

    def __init_subclass__(cls) -> None:
        spell_out_shared(cls, next(base for base in cls.__mro__[1:] if issubclass(base, Detector)))

    @abstractmethod
    def _segment(self, channels: Channels, connectivity: int, threads: Threads) -> Segments:
        """Find the sources in the filtered bands."""

    @property
    def settings(self) -> dict[str, Any]:
        """What decides the result, in types that JSON holds."""
        names = ("n_pixels", "alpha", "fwhm", "connectivity", "deblend", "contrast")
        return {"detector": type(self).__name__} | {name: sizes.as_json(getattr(self, name)) for name in names}

    def __repr__(self) -> str:
        changed = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name, parameter.default)
            if value is not parameter.default and (parameter.default is None or value != parameter.default):
                changed.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(changed)})"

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

        Raises
        ------
        ~astro_cgo.errors.InputError
            If the arguments' shapes or units do not agree.
        ~astro_cgo.errors.TooLargeError
            If the image does not fit in memory; see `~astro_cgo.survey.detect_mosaic`.
        """
        return self._label(data, threshold, mask)

    def detect_sources(
        self,
        data: Any,
        threshold: Any = None,
        n_pixels: Any = None,
        connectivity: int | None = None,
        mask: Any = None,
        *,
        npixels: Any = None,
    ) -> "SegmentationImage | None":
        """Segment an image, with the arguments of `photutils.segmentation.detect_sources`.

        Parameters
        ----------
        data, threshold : array-like
            As in a call of the detector.
        n_pixels, connectivity : int, optional
            These take the place of the detector's own.
        mask : bool array-like, optional
            True for the pixels to ignore.
        npixels : int, optional
            The older spelling of ``n_pixels``.

        Returns
        -------
        `~photutils.segmentation.SegmentationImage` or None
            As from a call of the detector.
        """
        detector = copy.copy(self)
        n_pixels = arguments.either_spelling("n_pixels", n_pixels, "npixels", npixels)
        if n_pixels is not None:
            detector.n_pixels = sizes.least_areas(n_pixels)
        if connectivity is not None:
            detector.connectivity = check_connectivity(connectivity)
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
        aperture_radius: Any = None,
    ) -> Any:
        """Segment an image, and keep what is needed to measure its sources.

        Parameters
        ----------
        data : array-like, `~astropy.nddata.NDData`, list of those, `~astro_cgo.Observation` or `~astro_cgo.Chips`
            An image, (y, x), or several bands, (band, y, x). Chips are searched one by one.
        error : float or array-like, optional
            The standard deviation of each pixel, for all bands or for each. The default is to measure it. One
            that is off by a factor of 2 or more is scaled to the measured noise, and the result's ``notes`` say so.
        mask : bool array-like, optional
            True for the pixels to ignore: one image for all bands, or one for each.
        wcs : WCS, optional
            An astropy or gwcs WCS, for sky positions.
        bands : sequence of str, optional
            The bands' names.
        threshold : float or array-like, optional
            As in a call of the detector.
        background : float or array-like, optional
            The sky of each pixel, for all bands or for each. The default is to measure it.
        zero_point : float or sequence of float, optional
            The magnitude of a flux of 1, for all bands or for each.
        aperture_radius : float or `~astropy.units.Quantity`, optional
            Of the circular apertures, in pixels or as an angle. The default is 1.5 times the widest PSF's FWHM.

        Returns
        -------
        `~astro_cgo.Result` or `~astro_cgo.ChipResults`
            The second for `~astro_cgo.Chips`.

        Raises
        ------
        ~astro_cgo.errors.InputError
            If the arguments' shapes or units do not agree, or a size is an angle and there is no WCS.
        ~astro_cgo.errors.TooLargeError
            If the image does not fit in memory; see `~astro_cgo.survey.detect_mosaic`.
        """
        aperture_radius = sizes.aperture(aperture_radius)
        given = {"error": error, "mask": mask, "background": background, "bands": bands, "zero_point": zero_point}
        if not isinstance(data, Chips):
            return self._detect_image(_observe(data, wcs=wcs, **given), threshold, aperture_radius)
        if wcs is not None:
            raise InputError("each chip has a WCS of its own, so wcs cannot be given for all of them")
        return ChipResults(
            {chip: self._detect_image(_observe(image, **given), threshold, aperture_radius) for chip, image in data}
        )

    def _detect_image(self, observation: Observation, threshold: Any, aperture_radius: Any) -> Result:
        job = self._job(observation, threshold)
        aperture_radius = sizes.aperture(aperture_radius, Grid(observation.shape, observation.wcs))
        with Threads(self.n_threads, observation.bands[0].data.size) as threads:
            image = calibrate(observation, job.fwhm, threads)
            found = find_sources(image, job, threads)
            image = image.with_photometry(threads)
            detection = detection_image(image, found.weights, threads)
        bands = list(image.bands)
        measurements = Measurements(
            found.segments,
            detection,
            bands,
            observation.wcs,
            choose_apertures(bands, aperture_radius),
            combined=len(bands) > 1,
            connectivity=self.connectivity,
            n_threads=self.n_threads,
        )
        settings = self.settings | {"thresholded": threshold is not None}
        return Result(measurements, settings, list(image.notes), image, observation.files)

    def _label(self, data: Any, threshold: Any, mask: Any) -> "SegmentationImage | None":
        if isinstance(data, Chips):
            raise InputTypeError(
                "a segmentation is of one image: pass several chips to detect, or read file.fits[CHIP]"
            )
        observation = _observe(data, mask=mask)
        job = self._job(observation, threshold)
        with Threads(self.n_threads, observation.bands[0].data.size) as threads:
            labels, count = find_labels(observation, job, threads)
        if not count:
            advice = "a larger alpha" if threshold is None else "a lower threshold or n_pixels"
            warn_of_nothing(f"No sources were found. Try {advice}.")
            return None
        return deblended_image(labels, count, self.connectivity)

    def _in_pixels(self, grid: Grid) -> "Detector":
        """Return a copy whose sizes are in the pixels of a grid, for parts of it that are searched on their own."""
        detector = copy.copy(self)
        detector.fwhm = sizes.psf_widths(self.fwhm, grid)
        detector.n_pixels = sizes.least_areas(self.n_pixels, grid)
        return detector

    def _job(self, observation: Observation, threshold: Any) -> Job:
        """Return the settings as they apply to one image."""
        check_band_order(observation, fwhm=self.fwhm, threshold=threshold)
        grid = Grid(observation.shape, observation.wcs)
        fwhm = sizes.psf_widths(self.fwhm, grid)
        default_area = 1 if threshold is None else THRESHOLD_PIXELS
        if not self.deblend:
            contrast = NO_DEBLENDING
        elif self.contrast is not None:
            contrast = self.contrast
        else:
            contrast = 0.0 if threshold is None else THRESHOLD_CONTRAST
        least_detection, least_part = sizes.least_areas(self.n_pixels, grid) or (default_area, default_area)
        return Job(
            segment=self._segment,
            blank=self._blank,
            needs_coadd=self._needs_coadd,
            alpha=self.alpha,
            fwhm=None if fwhm is None else numbers_per_band("fwhm", fwhm, len(observation.bands)),
            footprint=None if threshold is None else arguments.find_footprint(observation, threshold),
            least_detection=least_detection,
            least_part=least_part,
            contrast=contrast,
            connectivity=self.connectivity,
        )


def _observe(data: Any, **given: Any) -> Observation:
    """Return a call's arguments as bands on one grid."""
    arguments.check_lazy_size(data)
    observation = observe(data, **given)
    arguments.check_mask(given["mask"])
    return observation
