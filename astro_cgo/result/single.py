"""The result of one image."""

import html
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from .._threads import Threads
from ..astrometry.grid import Grid
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedBand, CalibratedImage, read_only
from ..catalog.measurements import Measurements
from ..errors import InputError
from ..io.fits_writing import Strips
from ..io.locking import claimed
from ..io.results import reader, writer
from ..io.results.destination import Destination
from ..io.results.layout import make_record, segments_table
from ..registration import observe
from ..segmentation.lineage import deblended_image
from ..segmentation.segments import Segments
from ..segmentation.soft_masks import SoftMasks

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage, SourceCatalog

GRID_SOURCES = 2000  # the brightest of them check the registration of a band that is added; more would only cost time
NOTEBOOK_ROWS = 12


class Result:
    """The sources of an image, as `Detector.detect` and `Result.read` return them.

    Parameters
    ----------
    measurements : Measurements
        The segments, and what measures them. Results are made by the detectors, not by their users.
    settings : dict
        The detector and its settings.
    notes : list of str
        What was taken as what, and what was corrected.
    image : CalibratedImage, optional
        The bands that were searched. A stored result has none.
    inputs : sequence of path-like, optional
        The files that the bands were read from, which `write` never replaces.

    Attributes
    ----------
    wcs : WCS or None
        That of the segmentation.
    bands : list of str
        The bands' names.
    settings : dict
        As given.
    notes : list of str
        As given.

    Examples
    --------
    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.simulate import simulate_field
    >>> result = CGODetector().detect(simulate_field(shape=(256, 256)).data, bands=["g", "r", "i"])
    >>> len(result) == result.segmentation.n_labels == len(result.to_table())
    True
    """

    def __init__(
        self,
        measurements: Measurements,
        settings: dict[str, Any],
        notes: list[str],
        image: CalibratedImage | None = None,
        inputs: Sequence[str | os.PathLike] = (),
    ) -> None:
        self._measurements = measurements
        self._image = image
        self._inputs = tuple(inputs)
        self.wcs = measurements.wcs
        self.bands = measurements.names
        self.settings = settings
        self.notes = notes

    @cached_property
    def segmentation(self) -> "SegmentationImage":
        """The labels, from 1 to N. This is a copy: changing it leaves the catalogues as they are."""
        return deblended_image(self.segments.labels.copy(), len(self), self._measurements.connectivity)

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
        return read_only(self._measurements.detection)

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
        """The pixel grid, for the ``grid`` of `astro_cgo.read`."""
        table = self._measurements.table
        brightest = np.argsort(-self.segments.significance)[:GRID_SOURCES]
        sources = np.column_stack([table["x_centroid"], table["y_centroid"]])[brightest]
        return Grid(self.detection_image.shape, self.wcs, np.asarray(sources))

    @property
    def masks(self) -> SoftMasks | None:
        """A network detector's soft, overlapping mask of each label, as ``slices`` and ``data``; else None."""
        return SoftMasks(self.segments) if "mask" in self.segments.columns else None

    def __len__(self) -> int:
        return len(self.segments.seed)

    def __repr__(self) -> str:
        height, width = self.detection_image.shape
        bands = f" in {', '.join(self.bands)}" if all(self.bands) else ""
        return f"<Result of {self.settings['detector']}: {len(self)} sources on {width} x {height} pixels{bands}>"

    def _repr_html_(self) -> str:
        title = html.escape(repr(self)[1:-1])
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        rows = "".join(self.to_table().pformat(max_lines=NOTEBOOK_ROWS, max_width=-1, html=True))
        return f"<div><b>{title}</b><ul>{notes}</ul>{rows}</div>"

    def to_table(self) -> Table:
        """Return the joined table, with one row for each label.

        Returns
        -------
        `~astropy.table.Table`
            A new table. See :doc:`/catalogue` for its columns. Its ``meta`` holds the settings and the notes.
        """
        table = self._measurements.table.copy()
        table.meta = make_record(self._measurements, self.settings, self.notes)
        return table

    def plot(self, ax: Any = None, *, outlines: bool = True) -> Any:
        """Draw a colour composite of the bands.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes`, optional
            The default is a new figure, with sky axes if there is a WCS.
        outlines : bool
            Whether to draw each segment's outline.

        Returns
        -------
        `~matplotlib.axes.Axes`
            The axes that were drawn on.
        """
        from .. import plot

        return plot.draw(self._measurements, ax, outlines=outlines)

    def merge_children(self) -> "Result":
        """Give each source the pixels of all that lie on it too, for the photometry of whole galaxies.

        Returns
        -------
        `Result`
            A new result, of the sources that had no ``parent``.

        Raises
        ------
        ~astro_cgo.errors.InputError
            If the result was read from a folder, and so lacks the bands' pixels.
        """
        self._searched_image()
        return self._with_segments(self.segments.merge(self.segments.parent), merged=True)

    def deblend(self, prior: Any) -> "Result":
        """Divide the segments among the sources of a prior, with this result's sky, noise and PSF.

        Parameters
        ----------
        prior : array-like, `~astropy.coordinates.SkyCoord`, `~astropy.table.Table`, `Result`, or list of those
            As for `deblend_with_prior`.

        Returns
        -------
        `Result`
            A new result. The old sources keep their labels, and the new ones follow them.

        Raises
        ------
        ~astro_cgo.errors.InputError
            If the result was read from a folder, and so lacks the bands' pixels.
        """
        from ..priors.deblending import split_segments  # most commands have no prior, and start sooner without

        image = self._searched_image()
        labels = self.segments.labels.copy()
        with Threads(self._measurements.n_threads) as threads:
            added = split_segments(image, labels, len(self), prior, self._measurements.connectivity, threads)
        return self._with_segments(self.segments.extended(added), prior=True)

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
        """Measure more bands in these segments and apertures.

        Parameters
        ----------
        data : array-like, `~astropy.nddata.NDData`, list of those, or `Observation`
            The new bands. Those on another grid are registered by WCS.
        error, mask, wcs, bands, background, zero_point : optional
            As in `Detector.detect`.

        Returns
        -------
        `Result`
            A new result, with the old bands' columns and then the new ones'.

        Raises
        ------
        ~astro_cgo.errors.InputError
            If a band's name is taken, or the band cannot be put on this grid.
        """
        given = {"error": error, "mask": mask, "background": background, "wcs": wcs, "zero_point": zero_point}
        observation = observe(data, bands=bands, grid=self.grid, taken=self.bands, **given)
        if repeated := set(observation.names) & set(self.bands):
            raise InputError(f"the result already has a band named {min(repeated)!r}: give another name (--bands)")
        old = self._measurements
        with Threads(old.n_threads) as threads:
            added = calibrate(observation, None, threads).with_photometry(threads)
        measurements = replace(old, bands=[*old.bands, *added.bands], earlier=old.table)
        notes = [*self.notes, *added.notes]
        return Result(measurements, self.settings, notes, self._image, (*self._inputs, *observation.files))

    def write(
        self,
        directory: str | os.PathLike,
        *,
        formats: str | Iterable[str] = (),
        check_images: bool = False,
        preview: bool = True,
        overwrite: bool = False,
    ) -> list[str]:
        """Write ``segmentation.fits``, ``catalog.fits`` and ``preview.png``.

        Parameters
        ----------
        directory : path-like
            It is made if need be. The files appear whole or not at all.
        formats : str or iterable of str
            More forms of the catalogue: ``ecsv``, ``votable``, ``parquet``, ``ds9``, ``ldac``, ``sextractor``.
        check_images : bool
            Whether to add ``sky.fits``, ``noise.fits`` and ``detection.fits``.
        preview : bool
            Whether to write ``preview.png``.
        overwrite : bool
            Whether to replace an earlier result. Inputs, and files that astro_cgo did not write, are never replaced.

        Returns
        -------
        list of str
            The files' paths.

        Raises
        ------
        ~astro_cgo.errors.OutputError
            If a file is in the way, another run is writing to the folder, or the disk is full.
        """
        options: dict[str, Any] = {"check_images": check_images, "preview": preview, "overwrite": overwrite}
        destination = Destination.make(directory, formats=formats, inputs=self._inputs, **options)
        with claimed(destination.directory):
            return writer.write(destination, [self._contents(check_images)])

    @classmethod
    def read(cls, directory: str | os.PathLike) -> Any:
        """Read what `write`, a command or `~astro_cgo.survey.detect_mosaic` wrote.

        The bands' pixels are not stored, so `catalogs` is empty, and `sky` and `noise` are None
        unless the check images were written.

        Parameters
        ----------
        directory : path-like
            The folder that holds ``segmentation.fits`` and ``catalog.fits``.

        Returns
        -------
        `Result` or `ChipResults`
            The second if the result is of several chips.

        Raises
        ------
        ~astro_cgo.errors.InputError
            If the files are missing, damaged, from different runs, or from a newer release.
        """
        from .chips import ChipResults

        results: dict[Any, Result] = {}
        for chip, stored in reader.read(Path(directory)).items():
            results[chip] = cls(stored.measurements, stored.record["settings"], stored.record["notes"])
            vars(results[chip]).update(stored.check_images)  # in place of the cached properties
        return results[None] if None in results else ChipResults(results)

    def _searched_image(self) -> CalibratedImage:
        if self._image is None:
            raise InputError("changing the segments needs the bands' pixels, which a saved result does not hold")
        return self._image

    def _with_segments(self, segments: Segments, **settings: Any) -> "Result":
        measurements = replace(self._measurements, segments=segments, earlier=None, band_facts={})
        return Result(measurements, self.settings | settings, self.notes, self._image, self._inputs)

    def _stack(self, image_of: Callable[[CalibratedBand], NDArray]) -> NDArray | None:
        images = [image_of(band) for band in self._measurements.bands]
        if not images:
            return None
        return images[0] if len(images) == 1 else np.array(images)

    def _contents(self, check_images: bool, chip: str | None = None) -> writer.Contents:
        """Return what the writer stores of this result."""
        measurements = self._measurements
        record = make_record(measurements, self.settings, self.notes)
        if chip is not None:
            record["chip"] = chip
        images = {"sky": self.sky, "noise": self.noise, "detection": measurements.detection} if check_images else {}
        return writer.Contents(
            record,
            self.wcs,
            labels=Strips.of(self.segments.labels),
            detection=Strips.of(measurements.detection),
            combined=measurements.combined,
            check_images={name: Strips.of(image) for name, image in images.items() if image is not None},
            segments=lambda: [segments_table(self.segments)],
            sources=lambda: [Table(measurements.table, copy=False)],
            save_preview=partial(_save_preview, measurements) if measurements.detection.size else None,
            measurements=measurements,
        )


def _save_preview(measurements: Measurements, path: Path) -> None:
    from ..plot import save_preview  # matplotlib is slow to import

    save_preview(measurements, path)
