"""The commands that say how well sources are found."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from numpy.typing import NDArray

from .. import charts, injection
from .. import evaluate as scoring
from .._signature import SIGNATURE
from ..astrometry.grid import Grid
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..io.reader import read, read_request
from ..io.staging import staged
from ..labels.matching import check_grid
from ..labels.model import compact
from ..labels.segmentation import read_label_image
from ..labels.truth import read_truth
from ..result import Result
from .options import check_outputs, given, make_detector, make_request, read_psf, say

SCORES, CURVES, CHART = "scores.ecsv", "precision_recall.ecsv", "precision_recall.png"
FIGURES = ("f1", "precision", "recall", "iou", "found", "missed")


def evaluate(options: Namespace) -> None:
    folder, rows, curves = Path(options.output), [], {}
    check_outputs(options, folder, (SCORES, CURVES, CHART), options.overwrite)
    calibrated = options.image and calibrate(read(options.image)).require_data()
    for spec in dict.fromkeys(options.files):
        labels, grid, ranks, ranked_by = _read_found(spec, calibrated)
        segments, truth, within = read_truth(options.truth, grid, spec)
        score = scoring.evaluate(labels, segments, truth, within=within)
        curves[spec] = scoring.precision_recall(score, ranks)
        curves[spec]["name"] = np.full(len(curves[spec]), spec)
        figures = {name: getattr(score, name) for name in FIGURES}
        rows.append({"name": spec, **figures, "false": len(score.false), "ranked_by": ranked_by})
        say(options, [f"{spec}: {score}; {score.missed} missed and {len(score.false)} false; ranked by {ranked_by}"])
    with staged(folder) as scratch:
        _write_table(Table(rows), scratch / SCORES)
        _write_table(vstack(list(curves.values())), scratch / CURVES)
        charts.save_precision_recall(curves, scratch / CHART)
    say(options, [f"wrote {', '.join(str(folder / name) for name in (SCORES, CURVES, CHART))}"])


def _write_table(table: Table, path: Path) -> None:
    table.meta["creator"] = SIGNATURE
    table.write(path)


def _read_found(spec: str, calibrated: CalibratedImage | None) -> tuple[NDArray, Grid, NDArray, str]:
    """Return labels from 1 on, their grid, how sure each is, and what says so."""
    if Path(spec).is_dir():
        result = Result.read(spec)
        found, grid = result.segments, Grid(result.detection_image.shape, result.wcs)
        name = "score" if "score" in found.columns else "significance"
        return found.labels, grid, found.columns.get("score", found.significance), name
    image, grid = read_label_image(spec)
    labels = compact(image, spec)[1]
    area = np.bincount(labels.ravel())[1:]
    if calibrated is None:
        return labels, grid, area, "area"
    check_grid(grid, calibrated.grid, spec, "the image")
    flux = np.bincount(labels.ravel(), calibrated.coadd().ravel())[1:]
    return labels, grid._replace(wcs=grid.wcs or calibrated.grid.wcs), flux / np.sqrt(area), "S/N"


def completeness(options: Namespace) -> None:
    folder, names = Path(options.output), ("completeness.ecsv", "completeness.png")
    check_outputs(options, folder, names, options.overwrite)
    settings = given(**{name: getattr(options, name) for name in ("magnitudes", "radii", "band", "count", "seed")})
    detector, psf = make_detector(options), read_psf(options.psf)
    observation = read_request(make_request(options, options.grid), options.threads)
    table = injection.completeness(observation, detector, psf=psf, progress=not options.quiet, **settings)
    with staged(folder) as scratch:
        _write_table(table, scratch / names[0])
        charts.save_completeness(table, scratch / names[1])
    radii, magnitudes = (list(dict.fromkeys(table[name])) for name in ("radius", "magnitude"))
    shares = {(row["radius"], row["magnitude"]): row["completeness"] for row in table}
    unit = f" in {table.meta['band']}" * bool(table.meta["band"]) + ", zero point 0" * (
        table.meta["zero_point"] is None
    )
    lines = [f"The recovered share, by magnitude{unit} (down) and half-light radius in pixels (across):"]
    lines += [" " * 8 + "".join(f"{radius:8g}" for radius in radii)]
    lines += [f"{m:8.2f}" + "".join(f"{shares[radius, m]:8.2f}" for radius in radii) for m in magnitudes]
    say(options, [*table.meta["notes"], *lines, f"wrote {', '.join(str(folder / name) for name in names)}"])
