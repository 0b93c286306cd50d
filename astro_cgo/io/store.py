"""A result as a folder of files."""

import json
import os
from copy import deepcopy
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import astropy
import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from .. import __version__
from ..catalog.measurements import Measurements
from ..errors import InputError
from ..image.limits import check_size
from ..segmentation.segments import Segments
from . import catalogs
from .files import open_fits, reporting_damage
from .headers import read_wcs
from .output_headers import provenance, wcs_hdus
from .overwriting import check_writable
from .staging import staged

FORMAT = 1
SEGMENTATION, CATALOG, PREVIEW = "segmentation.fits", "catalog.fits", "preview.png"
CHECK_IMAGES = ("sky", "noise", "detection")
_version = cache(version)  # each look-up reads the disk


def describe(measurements: Measurements, settings: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """Return what is recorded with a result, in types that JSON holds."""
    return deepcopy(
        {
            "format": FORMAT,
            "versions": {"astro_cgo": __version__, "photutils": _version("photutils"), "astropy": astropy.__version__},
            "settings": settings,
            "bands": [{"name": name} | facts for name, facts in measurements.band_facts.items()],
            "apertures": measurements.apertures,
            "notes": notes,
        }
    )


def write(
    directory: str | os.PathLike,
    measurements: Measurements,
    table: Table,
    formats: list[str],
    images: dict[str, NDArray | None],
    preview: bool,
    overwrite: bool,
) -> list[str]:
    """Write a result, and remove what an earlier one wrote there that would now be out of date."""
    directory = Path(directory)
    writers: dict[str, catalogs.Writer] = {}
    if preview and measurements.detection.size:
        writers[PREVIEW] = partial(_write_preview, measurements)
    writers |= catalogs.writers(["fits", *formats], table, measurements.wcs, measurements)
    for name, image in images.items():
        if image is not None:
            writers[f"{name}.fits"] = partial(_write_image, image, measurements, table.meta)
    writers[SEGMENTATION] = partial(_write_segmentation, measurements, table.meta, [*writers])
    check_writable(directory, writers, overwrite)
    stale = files_of(directory) - set(writers)
    with staged(directory) as scratch:
        for name, writer in writers.items():
            writer(scratch / name)
    for name in stale:
        (directory / name).unlink()
    return [str(directory / name) for name in sorted(writers)]


def _write_preview(measurements: Measurements, path: Path) -> None:
    from ..plot import save_preview

    save_preview(measurements, path)


def _image_hdus(image: NDArray, measurements: Measurements, meta: dict[str, Any]) -> fits.HDUList:
    hdus = wcs_hdus(measurements.wcs, measurements.detection.shape)
    hdus[0].data = image
    hdus[0].header.extend(provenance(meta))
    return hdus


def _write_image(image: NDArray, measurements: Measurements, meta: dict[str, Any], path: Path) -> None:
    _image_hdus(image, measurements, meta).writeto(path)


def segments_table(segments: Segments) -> Table:
    columns = {"seed": segments.seed, "parent": segments.parent, "significance": segments.significance}
    return Table(columns | segments.columns)


def _write_segmentation(measurements: Measurements, meta: dict[str, Any], files: list[str], path: Path) -> None:
    segments = measurements.segments
    hdus = _image_hdus(segments.labels, measurements, meta)
    hdus[0].header["CGOFILES"] = ",".join(files)
    hdus.append(fits.ImageHDU(measurements.detection, fits.Header({"COMBINED": measurements.combined}), "DETECTION"))
    hdus.append(fits.BinTableHDU(segments_table(segments), name="SEGMENTS"))
    hdus.writeto(path)


def files_of(directory: Path) -> set[str]:
    """Return the other files that the result in a folder wrote, and that are still there."""
    try:
        with open_fits(directory / SEGMENTATION) as hdus:
            names = str(hdus[0].header.get("CGOFILES", "")).split(",")
    except InputError:
        return set()
    ours = (PREVIEW, "catalog.", "catalog_", *(f"{name}.fits" for name in CHECK_IMAGES))
    return {path.name for path in directory.iterdir() if path.name in names and path.name.startswith(ours)}


def stored_run(directory: Path) -> tuple[str | None, int]:
    """Return the name of the batch run that wrote the result in a folder, if it is all there, and its sources."""
    try:
        with open_fits(directory / SEGMENTATION) as hdus:
            header, whole = hdus[0].header, files_of(directory)
            return header["RUN"] if whole == set(header["CGOFILES"].split(",")) else None, hdus["SEGMENTS"].header[
                "NAXIS2"
            ]
    except (InputError, KeyError):
        return None, 0


def stored_notes(directory: Path) -> list[str]:
    return json.loads(fits.getval(directory / CATALOG, "CGOMETA"))["notes"]


def _native(hdu: Any) -> NDArray:
    return hdu.data.astype(hdu.data.dtype.newbyteorder("="))


def read(directory: str | os.PathLike) -> tuple[Measurements, dict[str, Any], dict[str, NDArray]]:
    """Return a stored result's measurements, its record, and its sky and noise if they were written."""
    directory = Path(directory)
    with (
        open_fits(directory / SEGMENTATION) as hdus,
        open_fits(directory / CATALOG) as others,
        reporting_damage(directory),
    ):
        header = hdus[0].header
        if "CGOMETA" not in header:
            raise InputError(f"{directory / SEGMENTATION} was not written by astro_cgo")
        if header["CGOFMT"] > FORMAT:
            raise InputError(f"{directory} is in result format {header['CGOFMT']}, from a newer astro_cgo: upgrade")
        check_size(str(directory), 1, int(np.prod(hdus[0].shape)))
        meta, table = json.loads(header["CGOMETA"]), catalogs.read_table(others["SOURCES"])
        columns = {name: np.array(column) for name, column in catalogs.read_table(hdus["SEGMENTS"]).items()}
        if others[0].header.get("CGOMETA") != header["CGOMETA"] or len(table) != len(columns["seed"]):
            raise InputError(f"{CATALOG} and {SEGMENTATION} in {directory} are not from the same run")
        seed, parent, significance = (columns.pop(name) for name in ("seed", "parent", "significance"))
        measurements = Measurements(
            Segments(_native(hdus[0]), seed, parent, significance, columns),
            _native(hdus["DETECTION"]),
            [],
            read_wcs(header, hdus, SEGMENTATION),
            meta["apertures"],
            hdus["DETECTION"].header["COMBINED"],
            earlier=table,
            band_facts={facts.pop("name"): facts for facts in meta["bands"]},
        )
    images, written = {}, files_of(directory)
    for name in ("sky", "noise"):
        if f"{name}.fits" in written:
            with open_fits(directory / f"{name}.fits") as hdus:
                images[name] = _native(hdus[0])
    return measurements, meta, images
