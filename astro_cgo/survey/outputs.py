"""A mosaic's result, in the same files as any other, put together without holding an image or the catalogue whole."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from ..io import catalogs
from ..io.headers import parse_unit
from ..io.output_headers import provenance, wcs_hdus
from ..io.store import CATALOG, CHECK_IMAGES, PREVIEW, SEGMENTATION
from .boxes import STEP
from .files import RECORD, ImageFile, append_table, padded
from .stitching import Numbering, X, Y
from .windows import Window, load

OVERVIEW = 1300  # about the most pixels along a side of the preview


class Outputs:
    """The files of one run, in its working folder."""

    def __init__(self, folder: Path, shape: tuple[int, ...], wcs: Any, bands: int, check_images: bool) -> None:
        self.folder, self.shape, self.wcs = folder, shape, wcs
        self.binning = min(2 ** max(int(np.ceil(np.log2(max(shape) / OVERVIEW))), 0), STEP)
        self._wcs_hdus = wcs_hdus(wcs, shape)
        room = padded(len(self._wcs_hdus[0].header.tostring()) + RECORD * (4 + bands))
        self.labels = ImageFile(folder / SEGMENTATION, room, shape, ">i4")
        self.images = {"detection, stored": ImageFile(self.labels.path, self.labels.end + RECORD, shape, ">f4")}
        for name in CHECK_IMAGES if check_images else ():
            layers = (bands,) * (bands > 1 and name != "detection")
            self.images[name] = ImageFile(folder / f"{name}.fits", room, (*layers, *shape), ">f4")

    def reserve(self) -> None:
        """Make the image files, or cut them back to their pixels."""
        for file in self.images.values():
            with file.path.open("ab") as stream:
                stream.truncate(file.end)

    def finish(
        self,
        windows: list[Window],
        numbering: Numbering,
        areas: NDArray,
        notes: list[str],
        formats: list[str],
        preview: bool,
    ) -> list[str]:
        """Write the tables, the headers and the preview. Return the files' names, the segmentation's last."""
        record = json.loads(str(load(windows[0], self.folder, "record")))
        empty = Table(load(windows[0], self.folder, "table")[:0], units=[*map(parse_unit, record["units"])])
        empty.meta = record["meta"] | {"notes": notes}
        hdus = catalogs.table_hdus(empty)
        with (self.folder / CATALOG).open("wb") as file:
            file.write(hdus[0].header.tostring().encode("ascii"))
            append_table(file, hdus[1].header, numbering.count, self._pieces(windows, numbering, "table", areas))

        names = [CATALOG, *(file.path.name for file in self.images.values() if file.path != self.labels.path)]
        if more := [form for form in formats if form != "fits"]:
            table = catalogs.read_table(
                fits.BinTableHDU(*fits.getdata(self.folder / CATALOG, header=True, memmap=False))
            )
            table.meta = empty.meta
            for name, write in catalogs.writers(more, table, self.wcs).items():
                (self.folder / name).unlink(missing_ok=True)
                write(self.folder / name)
                names.append(name)
        if preview:
            self._write_preview(windows, numbering.count)
            names.append(PREVIEW)
        self._finish_images(windows, numbering, empty.meta, names)
        return [*names, SEGMENTATION]

    def _pieces(
        self, windows: list[Window], numbering: Numbering, name: str, areas: NDArray | None = None
    ) -> Iterator[NDArray]:
        for window, labels, parents in zip(windows, numbering.labels, numbering.parents, strict=True):
            if (kept := labels > 0).any():
                rows = load(window, self.folder, name)[kept]
                rows["parent"] = parents[kept]
                if areas is None:
                    sources = load(window, self.folder, "sources")[kept]
                    rows["seed"] = sources[:, Y] * self.shape[1] + sources[:, X]
                else:
                    rows["label"], rows["area"] = labels[kept], areas[labels[kept]]
                yield rows

    def _finish_images(
        self, windows: list[Window], numbering: Numbering, meta: dict[str, Any], names: list[str]
    ) -> None:
        header = self._wcs_hdus[0].header + provenance(meta)
        self.labels.write_header(header + fits.Header({"CGOFILES": ",".join(names)}), 0)
        for file in self.images.values():
            if file.path == self.labels.path:
                file.write_header(
                    fits.Header({"EXTNAME": "DETECTION", "COMBINED": len(meta["bands"]) > 1}), self.labels.end
                )
            else:
                file.write_header(header, 0)
        layout = fits.BinTableHDU(Table(load(windows[0], self.folder, "segments")[:0]), name="SEGMENTS").header
        with self.labels.path.open("ab") as stream:
            append_table(stream, layout, numbering.count, self._pieces(windows, numbering, "segments"))
        for hdu in self._wcs_hdus[1:]:  # distortion tables
            for path in {file.path for file in self.images.values()}:
                fits.append(path, hdu.data, hdu.header, verify=False)

    def _write_preview(self, windows: list[Window], count: int) -> None:
        from ..plot import save_overview

        image = np.zeros([-(-size // self.binning) for size in self.shape], np.float32)
        for window in windows:
            if window.is_tile:
                part = load(window, self.folder, "overview")
                image[window.core.y0 // self.binning :, window.core.x0 // self.binning :][
                    : len(part), : part.shape[1]
                ] = part
        save_overview(image, self.binning, self.shape, self.wcs, f"{count} sources", self.folder / PREVIEW)
