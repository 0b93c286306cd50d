"""The one writer of results: of an image in memory, of a camera chip by chip, and of a mosaic piece by piece."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from astropy.io import fits
from astropy.table import Table, vstack

from ...calibration.image import CalibratedBand
from ...catalog.measurements import Measurements
from ...errors import InputError
from ..fits_writing import Strips
from ..output_headers import provenance
from ..staging import staged
from . import astromatic, catalogs
from .destination import Destination
from .images import ImageFile
from .layout import BAND_ENDINGS, CATALOG, PREVIEW, SEGMENTATION, Record, join_chips


@dataclass(frozen=True)
class Contents:
    """What is stored of one image, or of one chip.

    Attributes
    ----------
    record : dict
        From `make_record`. A chip's also has its name, as ``chip``.
    wcs : WCS or None
    labels, detection : Strips
    combined : bool
        Whether the detection image is a sum of bands, in units of its noise.
    check_images : dict of Strips
        Those that are wanted.
    segments, sources : callable
        Each gives a table in one or more pieces: `segments_table`, and the catalogue.
    save_preview : callable or None
        Writes the picture to a path. None if there is nothing to draw.
    measurements : Measurements or None
        Of an image that is in memory.
    """

    record: Record
    wcs: Any
    labels: Strips
    detection: Strips
    combined: bool
    check_images: dict[str, Strips]
    segments: Callable[[], Iterable[Table]]
    sources: Callable[[], Iterable[Table]]
    save_preview: Callable[[Path], None] | None
    measurements: Measurements | None = None

    def table(self) -> Table:
        """Return the catalogue in one piece, with its record."""
        pieces = list(self.sources())
        table = pieces[0] if len(pieces) == 1 else vstack(pieces, metadata_conflicts="silent")
        table.meta = self.record
        return table


def write(destination: Destination, images: Iterable[Contents], chips: Sequence[str] = ()) -> list[str]:
    """Write a result, remove the files of an earlier one that are now out of date, and return the new paths.

    The caller holds the folder, through `claimed`. ``images`` is one image, or one for each of ``chips``.
    Each is written before the next is asked for, so a camera need not fit in memory.
    """
    # The catalogue moves in first and the segmentation last, so that a batch knows a field that was cut short.
    with staged(destination.directory, first=[CATALOG]) as scratch, ExitStack() as open_files:
        writer = _Writer(destination, chips, scratch, open_files)
        for contents in images:
            writer.add(contents)
        writer.finish()
        stale = destination.stale_files(writer.names)
    for path in stale:
        path.unlink(missing_ok=True)
    return [str(destination.directory / name) for name in sorted(writer.names)]


class _Writer:
    """Writes the files of one result into a scratch folder."""

    def __init__(self, destination: Destination, chips: Sequence[str], scratch: Path, open_files: ExitStack) -> None:
        self.names: list[str] = []
        self._destination = destination
        self._chips = chips
        self._scratch = scratch
        self._open_files = open_files
        self._image_files: dict[str, ImageFile] = {}
        self._lone_image: Contents | None = None
        # Of a camera's chips only the small things are kept until the last.
        self._chip_tables: dict[str, Table] = {}
        self._chip_wcs: dict[str, Any] = {}
        self._thumbnails: dict[str, Any] = {}

    def add(self, contents: Contents) -> None:
        """Write what need not wait for the other chips."""
        band_files = self._band_files(contents)
        names = self._file_names(contents, band_files)
        if not self.names:
            self._destination.check(names)
            self.names = names
        elif names != self.names:
            raise InputError(f"chip {contents.record['chip']} has other bands than the first: run it on its own")

        self._add_images(contents)
        chip_number = len(self._chip_tables) + 1 if self._chips else None
        for name, (form, band) in band_files.items():
            assert contents.measurements is not None
            if form == "ldac":
                astromatic.append_ldac(contents.measurements, band, contents.record, self._scratch / name)
            else:
                astromatic.append_ascii_head(contents.measurements, band, chip_number, self._scratch / name)
        if self._chips:
            self._keep_chip(contents)
        else:
            self._lone_image = contents

    def _band_files(self, contents: Contents) -> dict[str, tuple[str, CalibratedBand]]:
        """Return the name of each file that holds one band, with its format and that band."""
        measurements = contents.measurements
        if measurements is None or not measurements.bands:
            self._destination.require_no_pixels()
            return {}
        files = {}
        for form in self._destination.band_formats:
            for band in measurements.bands:
                suffix = measurements.suffixes[band.name] if len(measurements.names) > 1 else ""
                files[f"catalog{suffix}.{BAND_ENDINGS[form]}"] = (form, band)
        return files

    def _file_names(self, contents: Contents, band_files: Iterable[str]) -> list[str]:
        names = [SEGMENTATION, CATALOG, *self._destination.table_files, *band_files]
        names += [f"{name}.fits" for name in contents.check_images]
        if self._destination.preview and contents.save_preview is not None:
            names.append(PREVIEW)
        return names

    def _add_images(self, contents: Contents) -> None:
        cards = provenance(contents.record)
        listing = fits.Header({"CGOFILES": ",".join(name for name in self.names if name != SEGMENTATION)})
        if self._chips:
            cards["EXTNAME"] = contents.record["chip"]
        segmentation = self._image_file(SEGMENTATION, contents.record, listing)
        segmentation.add(contents.labels, contents.wcs, cards if self._chips else cards + listing)
        segmentation.attach_image("DETECTION", contents.detection, fits.Header({"COMBINED": contents.combined}))
        segmentation.attach_table("SEGMENTS", contents.segments())
        for name, image in contents.check_images.items():
            self._image_file(f"{name}.fits", contents.record, fits.Header()).add(image, contents.wcs, cards)

    def _image_file(self, name: str, record: Record, camera_cards: fits.Header) -> ImageFile:
        """Return a file of images, which is begun when it is first asked for."""
        if name not in self._image_files:
            camera_header = None
            if self._chips:
                camera_header = provenance({key: record[key] for key in ("format", "versions", "settings")})
                camera_header["NCHIPS"] = len(self._chips)
                camera_header += camera_cards
            self._image_files[name] = self._open_files.enter_context(ImageFile(self._scratch / name, camera_header))
        return self._image_files[name]

    def _keep_chip(self, contents: Contents) -> None:
        chip = contents.record["chip"]
        if "ds9" in self._destination.formats and contents.wcs is None:
            raise InputError(f"format 'ds9' places a camera's sources on the sky, but chip {chip} has no WCS")
        self._chip_tables[chip] = contents.table()
        self._chip_wcs[chip] = contents.wcs
        if PREVIEW in self.names:
            from ...contact_sheet import thumbnail

            assert contents.measurements is not None
            self._thumbnails[chip] = thumbnail(contents.measurements, len(self._chips))

    def finish(self) -> None:
        """Write the catalogue in its formats, and the preview."""
        if self._lone_image is None:
            self._finish_camera()
        else:
            self._finish_image(self._lone_image)

    def _finish_image(self, contents: Contents) -> None:
        catalogs.write_fits(contents.sources, contents.record, self._scratch / CATALOG)
        if self._destination.table_files:  # only these need a mosaic's table in memory
            table = contents.table()
            self._write_tables(table, [(None, table, contents.wcs)])
        if PREVIEW in self.names and contents.save_preview is not None:
            contents.save_preview(self._scratch / PREVIEW)

    def _finish_camera(self) -> None:
        table = join_chips(self._chip_tables)
        catalogs.write_fits(lambda: [table], table.meta, self._scratch / CATALOG)
        self._write_tables(table, [(chip, rows, self._chip_wcs[chip]) for chip, rows in self._chip_tables.items()])
        if PREVIEW in self.names:
            from ...contact_sheet import save_contact_sheet

            counts = {chip: len(rows) for chip, rows in self._chip_tables.items()}
            save_contact_sheet(self._thumbnails, counts, self._scratch / PREVIEW)

    def _write_tables(self, table: Table, images: list[tuple[str | None, Table, Any]]) -> None:
        for name, form in self._destination.table_files.items():
            if form == "ds9":
                catalogs.write_regions(images, self._scratch / name)
            else:
                catalogs.write_table(table, form, self._scratch / name)
