"""What a detector returns: the segmentation, and all that follows from it."""

import html
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from ._threads import Threads
from .astrometry.grid import Grid
from .calibration.calibrate import calibrate
from .calibration.image import CalibratedBand, CalibratedImage
from .catalog.measurements import Measurements
from .errors import InputError
from .interop import segmentation_image
from .io import store
from .priors.deblending import split_segments
from .registration import observe
from .segmentation.segments import Segments
from .segmentation.soft_masks import SoftMasks

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage, SourceCatalog


class Result:
    """The sources of an image, as `Detector.detect` and `Result.read` return them.

    Attributes
    ----------
    wcs : WCS or None
    bands : list of str
        The bands' names.
    settings : dict
        The detector and its settings.
    notes : list of str
        What was taken as what, and what was corrected.
    """

    def __init__(
        self,
        measurements: Measurements,
        settings: dict[str, Any],
        notes: list[str],
        image: CalibratedImage | None = None,
    ) -> None:
        self._image = image
        self._measurements = measurements
        self.wcs, self.bands = measurements.wcs, measurements.names
        self.settings, self.notes = settings, notes

    @cached_property
    def segmentation(self) -> "SegmentationImage":
        """The labels, from 1 to N. This is a copy: changing it leaves the catalogues as they are."""
        return segmentation_image(self._measurements.segments.labels.copy())

    @property
    def segments(self) -> Segments:
        """What detection knows of the sources; it must not be changed.

        :meta private:
        """
        return self._measurements.segments

    @property
    def catalog(self) -> "SourceCatalog | None":
        """The catalogue of the detection image, or None if nothing was found."""
        return self._measurements.catalog

    @property
    def catalogs(self) -> "dict[str, SourceCatalog | None]":
        """The catalogue of each band whose pixels are at hand, with the apertures of `catalog`."""
        names = [band.name for band in self._measurements.bands]
        return dict(zip(names, self._measurements.catalogs, strict=True))

    @property
    def detection_image(self) -> NDArray:
        """The sky-subtracted data for one band; for several, their weighted sum in units of its noise."""
        view = self._measurements.detection.view()
        view.flags.writeable = False
        return view

    @cached_property
    def sky(self) -> NDArray | None:
        """The sky of each band at hand, in its unit: (y, x) for one band, else (band, y, x)."""
        return self._stack(CalibratedBand.sky)

    @cached_property
    def noise(self) -> NDArray | None:
        """The standard deviation of the sky's pixels, shaped like `sky`."""
        return self._stack(CalibratedBand.noise)

    @property
    def fwhm(self) -> dict[str, float]:
        """The width of each band's PSF, in pixels."""
        return {name: band["fwhm"] for name, band in self._measurements.band_facts.items()}

    @property
    def grid(self) -> Grid:
        """The pixel grid, for the ``grid`` of `read`."""
        table = self._measurements.table
        brightest = np.argsort(-table["significance"])[:2000]
        sources = np.column_stack([table["x_centroid"], table["y_centroid"]])[brightest]
        return Grid(self.detection_image.shape, self.wcs, np.asarray(sources))

    @property
    def masks(self) -> SoftMasks | None:
        """A network detector's soft, overlapping mask of each label, as ``slices`` and ``data``; else None."""
        segments = self._measurements.segments
        return SoftMasks(segments) if "mask" in segments.columns else None

    def merge_children(self) -> "Result":
        """Return a result in which each source also has the pixels of all that lie on it, for whole galaxies."""
        segments = self._measurements.segments
        return self._with(segments.merge(segments.parent), merged=True)

    def deblend(self, prior: Any) -> "Result":
        """Return a result whose segments are divided by a prior, as `deblend_with_prior` divides them."""
        old = self._measurements.segments
        self._own_bands()
        assert self._image is not None
        connectivity = self.settings["connectivity"]
        with Threads(self._measurements.n_threads) as threads:
            added = split_segments(self._image, old.labels.copy(), len(self), prior, connectivity, threads)
        return self._with(old.extended(added), prior=True)

    def _own_bands(self) -> list[CalibratedBand]:
        if len(self._measurements.bands) < len(self.bands):
            raise InputError("changing the segments needs the bands' pixels, which a saved result does not hold")
        return self._measurements.bands

    def _with(self, segments: Segments, **settings: Any) -> "Result":
        changed = replace(self._measurements, segments=segments, bands=self._own_bands(), earlier=None, band_facts={})
        return Result(changed, self.settings | settings, self.notes, self._image)

    def _stack(self, image_of: Any) -> NDArray | None:
        images = np.array([image_of(band) for band in self._measurements.bands])
        return None if len(images) == 0 else images[0] if len(images) == 1 else images

    def __len__(self) -> int:
        return len(self._measurements.segments.seed)

    def __repr__(self) -> str:
        height, width = self.detection_image.shape
        bands = f" in {', '.join(self.bands)}" if all(self.bands) else ""
        return f"<Result of {self.settings['detector']}: {len(self)} sources on {width} x {height} pixels{bands}>"

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        rows = "".join(self.to_table().pformat(max_lines=12, max_width=-1, html=True))
        return f"<div><b>{html.escape(repr(self)[1:-1])}</b><ul>{notes}</ul>{rows}</div>"

    def to_table(self) -> Table:
        """Return the joined table, with one row for each label. See :doc:`/catalogue` for its columns."""
        table = self._measurements.table.copy()
        table.meta = store.describe(self._measurements, self.settings, self.notes)
        return table

    def plot(self, ax: Any = None, *, outlines: bool = True) -> Any:
        """Draw a colour composite with the sources' outlines, and return the axes.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes`, optional
            The default is a new figure, with sky axes if there is a WCS.
        outlines : bool
        """
        from . import plot

        return plot.draw(self._measurements, ax, outlines=outlines)

    def measure(
        self,
        data: Any,
        error: Any = None,
        mask: Any = None,
        wcs: Any = None,
        bands: Sequence[str] | None = None,
        *,
        background: Any = None,
        zero_point: float | Sequence[float] | None = None,
    ) -> "Result":
        """Measure more bands in these segments and apertures, and return a result that has them too.

        The arguments are those of `Detector.detect`. Bands on another grid are registered by WCS.
        """
        old = self._measurements
        given = {"error": error, "mask": mask, "background": background, "wcs": wcs, "zero_point": zero_point}
        observation = observe(data, bands=bands, grid=self.grid, taken=self.bands, **given)
        if repeated := set(observation.names) & set(self.bands):
            raise InputError(f"the result already has a band named {min(repeated)!r}: give another name (--bands)")
        with Threads(old.n_threads) as threads:
            image = calibrate(observation, None, threads).with_photometry(threads)
        return Result(
            replace(old, bands=[*old.bands, *image.bands], earlier=old.table),
            self.settings,
            [*self.notes, *image.notes],
            self._image,
        )

    def write(
        self,
        directory: str | os.PathLike,
        *,
        formats: str | Iterable[str] = (),
        check_images: bool = False,
        preview: bool = True,
        overwrite: bool = False,
    ) -> list[str]:
        """Write ``segmentation.fits``, ``catalog.fits`` and ``preview.png``, and return the files' paths.

        Parameters
        ----------
        directory : path-like
            It is made if need be. The files appear whole or not at all.
        formats : str or iterable of str
            More forms of the catalogue: ``ecsv``, ``votable``, ``parquet``, ``ds9``, ``ldac``, ``sextractor``.
        check_images : bool
            Whether to add ``sky.fits``, ``noise.fits`` and ``detection.fits``.
        preview : bool
        overwrite : bool
            Whether to replace an earlier result.
        """
        formats = [formats] if isinstance(formats, str) else list(formats)
        images = {"sky": self.sky, "noise": self.noise, "detection": self.detection_image} if check_images else {}
        return store.write(directory, self._measurements, self.to_table(), formats, images, preview, overwrite)

    @classmethod
    def read(cls, directory: str | os.PathLike) -> "Result":
        """Read what `write` wrote.

        The bands' pixels are not stored, so `catalogs` is empty, and `sky` and `noise` are None
        unless the check images were written.
        """
        measurements, meta, images = store.read(directory)
        result = cls(measurements, meta["settings"], meta["notes"])
        vars(result).update(images)
        return result
