"""The commands that say how well sources are found."""

from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Table, vstack
from numpy.typing import NDArray

from .. import charts, injection
from .. import evaluate as scoring
from .._signature import SIGNATURE
from ..astrometry.grid import Grid
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..io.overwriting import check_writable
from ..io.reader import read_one
from ..io.request import Request
from ..io.staging import staged
from ..labels.files import files_named_in
from ..labels.matching import check_grid
from ..labels.model import compact
from ..labels.segmentation import read_label_image
from ..labels.truth import read_truth
from ..result import Result
from .options import check_outputs, given, input_files, make_detector, make_request, read_psf, say

SCORES = "scores.ecsv"
CURVES = "precision_recall.ecsv"
CURVES_CHART = "precision_recall.png"
COMPLETENESS = "completeness.ecsv"
COMPLETENESS_CHART = "completeness.png"
FIGURES = ("f1", "precision", "recall", "iou", "found", "missed")  # the attributes of a score that are tabulated


class _Segmentation(NamedTuple):
    """Labels from 1 on, their grid, how sure each is, and the name of that measure."""

    labels: NDArray
    grid: Grid
    ranks: NDArray
    ranked_by: str


def evaluate(options: Namespace) -> None:
    folder = Path(options.output)
    names = (SCORES, CURVES, CURVES_CHART)
    check_writable(
        folder, names, options.overwrite, [*_evaluated_files(options, names), *files_named_in(options.truth)]
    )
    image = calibrate(read_one(Request(options.image))).require_data() if options.image else None

    rows = []
    curves = {}
    for spec in dict.fromkeys(options.files):
        found = _read_segmentation(spec, image)
        segments, truth, within = read_truth(options.truth, found.grid, spec)
        score = scoring.evaluate(found.labels, segments, truth, within=within)
        curves[spec] = scoring.precision_recall(score, found.ranks)
        curves[spec]["name"] = np.full(len(curves[spec]), spec)
        figures = {name: getattr(score, name) for name in FIGURES}
        rows.append({"name": spec, **figures, "false": len(score.false), "ranked_by": found.ranked_by})
        errors = f"{score.missed} missed and {len(score.false)} false"
        say(options, [f"{spec}: {score}; {errors}; ranked by {found.ranked_by}"])

    with staged(folder) as scratch:
        _write_table(Table(rows), scratch / SCORES)
        _write_table(vstack(list(curves.values())), scratch / CURVES)
        charts.save_precision_recall(curves, scratch / CURVES_CHART)
    say(options, [_wrote(folder, names)])


def _evaluated_files(options: Namespace, outputs: tuple[str, ...]) -> list[Path]:
    """Return the input files. Earlier scores that were written into a result's folder are no part of that result."""
    folders = [Path(spec) for spec in (*options.files, options.truth) if Path(spec).is_dir()]
    earlier_scores = [folder / name for folder in folders for name in outputs]
    files = input_files(options)
    for path in earlier_scores:
        if path in files:
            files.remove(path)  # once, so that one which an option also names stays
    return files


def _write_table(table: Table, path: Path) -> None:
    table.meta["creator"] = SIGNATURE
    table.write(path)


def _wrote(folder: Path, names: tuple[str, ...]) -> str:
    return f"wrote {', '.join(str(folder / name) for name in names)}"


def _read_segmentation(spec: str, image: CalibratedImage | None) -> _Segmentation:
    """Read a saved result or any image of labels, and rank its segments by the best measure at hand."""
    if Path(spec).is_dir():
        result = Result.read(spec)
        segments = result.segments
        grid = Grid(result.detection_image.shape, result.wcs)
        if "score" in segments.columns:
            return _Segmentation(segments.labels, grid, segments.columns["score"], "score")
        return _Segmentation(segments.labels, grid, segments.significance, "significance")

    values, grid = read_label_image(spec)
    labels = compact(values, spec)[1]
    area = np.bincount(labels.ravel())[1:]
    if image is None:
        return _Segmentation(labels, grid, area, "area")
    check_grid(grid, image.grid, spec, "the image")
    flux = np.bincount(labels.ravel(), image.coadd().ravel())[1:]
    return _Segmentation(labels, grid._replace(wcs=grid.wcs or image.grid.wcs), flux / np.sqrt(area), "S/N")


def completeness(options: Namespace) -> None:
    folder = Path(options.output)
    names = (COMPLETENESS, COMPLETENESS_CHART)
    check_outputs(options, folder, names, options.overwrite)
    settings = given(**{name: getattr(options, name) for name in ("magnitudes", "radii", "band", "count", "seed")})
    detector = make_detector(options)
    psf = read_psf(options.psf)
    observation = read_one(make_request(options, options.grid), options.threads)

    table = injection.completeness(observation, detector, psf=psf, progress=not options.quiet, **settings)
    with staged(folder) as scratch:
        _write_table(table, scratch / COMPLETENESS)
        charts.save_completeness(table, scratch / COMPLETENESS_CHART)
    say(options, [*table.meta["notes"], *_completeness_lines(table), _wrote(folder, names)])


def _completeness_lines(table: Table) -> list[str]:
    """Lay a table of completeness out with a row for each magnitude, and a column for each radius."""
    radii = list(dict.fromkeys(table["radius"]))
    magnitudes = list(dict.fromkeys(table["magnitude"]))
    shares = {(row["radius"], row["magnitude"]): row["completeness"] for row in table}

    quantity = f"magnitude in {table.meta['band']}" if table.meta["band"] else "magnitude"
    if table.meta["zero_point"] is None:
        quantity += ", zero point 0"
    lines = [f"The recovered share, by {quantity} (down) and half-light radius in pixels (across):"]
    lines.append(" " * 8 + "".join(f"{radius:8.4g}" for radius in radii))
    for magnitude in magnitudes:
        lines.append(f"{magnitude:8.2f}" + "".join(f"{shares[radius, magnitude]:8.2f}" for radius in radii))
    return lines
