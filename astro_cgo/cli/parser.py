"""The command line's arguments."""

import argparse
from typing import Any

from .. import __version__

DETECTORS = {"cgo": "CGODetector", "rcnn": "RCNNDetector", "hybrid": "HybridDetector"}
DEVICES = ("auto", "cpu", "cuda")
FORMATS = ("fits", "ecsv", "votable", "parquet", "ds9", "ldac", "sextractor")
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
SIZE_HELP = "A SIZE is a number of pixels, or an angle such as 0.7arcsec."
PSF_HELP = "one image, or one for each band (default: a stack of the stars)"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="astro-cgo", description="Find and segment the sources in single- and multi-band astronomical images."
    )
    parser.add_argument("--version", action="version", version=f"astro-cgo {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, module: str = "detecting") -> argparse.ArgumentParser:
        """Add a command, which the function of its name in ``module`` runs."""
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(module=module)
        return command

    detect = add("detect", "find and measure the sources in FITS images")
    _add_inputs(detect)
    detect.add_argument("--prior", metavar="FILE", help="deblend by a table of positions, a map, or a saved result")
    _add_detection(detect)
    _add_outputs(detect)
    _add_cluster(detect).add_argument("--tile", type=int, metavar="PIXELS", help="the side of a tile (default: 2560)")

    batch = add("batch", "search each field of a table, and write a folder for each")
    batch.add_argument("manifest", metavar="MANIFEST", help="a CSV file with the columns name and files")
    _add_detection(batch)
    _add_outputs(batch)
    _add_cluster(batch)

    measure = add("measure", "measure new bands in the segments and apertures of a saved result")
    measure.add_argument("result", metavar="RESULT", help="a folder that detect wrote")
    _add_inputs(measure, grid=False)
    _add_outputs(measure)

    demo = add("demo", "simulate a field, detect its sources and print the score")
    demo.add_argument("--survey", default="ground", help="the kind of field (default: %(default)s)")
    demo.add_argument("--seed", type=int, default=0, help="of the simulation (default: %(default)s)")
    _add_detection(demo)
    _add_outputs(demo)

    _add_annotation(add("annotate", "correct an image's labels in the browser; the same command goes on", "labelling"))
    _add_conversion(add("convert", "change labels between COCO JSON, DS9 regions and a segmentation", "labelling"))
    _add_training(
        add("train", "train the networks, or adapt them to your images; the same command resumes", "training")
    )
    _add_evaluation(add("evaluate", "score segmentations against labels or a catalogue", "scoring"))
    _add_completeness(add("completeness", "find the share of injected sources that is recovered", "scoring"))
    return parser


def _add_cluster(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("Dask", "After an interruption the same command goes on from the finished work.")
    group.add_argument("--workers", type=int, metavar="N", help="start this many local workers")
    group.add_argument("--scheduler", metavar="ADDRESS", help="use an existing cluster, which sees the same files")
    return group


def _add_annotation(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    parser.add_argument("--reference", metavar="FILE", help="a deeper or sharper image to show beside it", **SEVERAL)
    parser.add_argument(
        "--from", dest="start", metavar="FILE", help="begin with a saved result or with labels, not with a detector"
    )
    parser.add_argument("-o", "--output", default="labels.json", metavar="FILE", help="(default: %(default)s)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    parser.add_argument("--port", type=int, help="on 127.0.0.1 (default: a free one)")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only the address, and errors")
    _add_detection(parser, aperture=False)


def _add_conversion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="LABELS", help="a .json, .reg or FITS file, or a saved result")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="ends in .json, .reg or .fits")
    parser.add_argument("--image", metavar="FILE", help="the image; needed to read regions, and to train", **SEVERAL)
    _add_manners(parser)


def _add_evaluation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="SEGMENTATION", help="a saved result, or any FITS image of labels")
    parser.add_argument(
        "--truth", "--labels", "--catalog", required=True, metavar="FILE", help="labels, or a table of positions"
    )
    parser.add_argument("--image", metavar="FILE", help="ranks a bare segmentation by S/N, not by area", **SEVERAL)
    _add_folder(parser)


def _add_completeness(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    group = parser.add_argument_group("injection")
    group.add_argument("--magnitudes", type=float, metavar="MAG", help="(default: around the limit)", **SEVERAL)
    group.add_argument("--radii", type=_size, metavar="SIZE", help="half-light radii; 0 is a star", **SEVERAL)
    group.add_argument("--band", metavar="NAME", help="that the magnitudes are in (default: the deepest)")
    group.add_argument("--count", type=int, metavar="N", help="of each magnitude and radius (default: 100)")
    group.add_argument("--psf", metavar="FILE", help=PSF_HELP, **SEVERAL)
    group.add_argument("--seed", type=int, help="(default: 0)")
    _add_detection(parser, aperture=False)
    _add_folder(parser)


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default="model.onnx", metavar="FILE", help="(default: %(default)s)")
    parser.add_argument("--from", dest="start", metavar="MODEL", help="a model to train further, or 'shipped'")
    parser.add_argument("--steps", type=int, metavar="N", help="(default: 10000, or as many as suit --data)")
    parser.add_argument("--batch", type=int, metavar="N", help="examples in a step (default: 2)")
    parser.add_argument("--rate", type=float, help="the highest learning rate")
    parser.add_argument("--seed", type=int, help="(default: 0)")
    parser.add_argument("--bfloat16", action="store_true", help="half precision: faster where the hardware has it")
    parser.add_argument("--device", choices=DEVICES, default="auto", help="(default: %(default)s)")
    parser.add_argument("--threads", type=int, metavar="N", help="(default: all cores)")
    _add_manners(parser)
    group = parser.add_argument_group("fine-tuning", "Repeat --data, and --reference with it, for each field.")
    fields: dict[str, Any] = {"nargs": "+", "action": "append", "metavar": "FILE"}
    group.add_argument("--data", help="files of labels (.json), or the bands of one field", **fields)
    group.add_argument("--inject", nargs="*", metavar="FILE", help="train on simulated sources put into the images")
    group.add_argument("--reference", help="take the labels from the sources of this deeper image", **fields)
    group.add_argument("--psf", metavar="FILE", help=PSF_HELP, **SEVERAL)
    group.add_argument("--minutes", type=float, help="the longest to take (default: 10, unless --steps is given)")
    group.add_argument("--held-out", type=float, metavar="SHARE", help="of each field, to score on (default: 0.2)")
    group.add_argument("--detector", choices=("rcnn", "hybrid"), help="train for this one alone (default: both)")
    _add_planes(parser)


def _add_inputs(parser: argparse.ArgumentParser, *, grid: bool = True) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="FITS or ASDF; file.fits[SCI,2] picks one HDU or chip")
    group = _add_planes(parser)
    if grid:
        group.add_argument("--grid", metavar="FILE", help="put the bands on this image's pixel grid")


def _add_planes(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("input", "Planes and numbers are given once for all bands, or once for each.")
    group.add_argument("--error", metavar="FILE", help="standard deviations", **SEVERAL)
    group.add_argument("--variance", metavar="FILE", help="variances", **SEVERAL)
    group.add_argument("--weight", metavar="FILE", help="inverse variances, up to a factor", **SEVERAL)
    group.add_argument("--mask", metavar="FILE", help="bad pixels, or quality flags", **SEVERAL)
    group.add_argument("--bad-bits", type=_bits, metavar="N", help="the sum of the mask bits that mean bad")
    group.add_argument("--bands", metavar="NAME", help="the bands' names", **SEVERAL)
    group.add_argument("--zero-point", type=float, metavar="MAG", help="the magnitude of a flux of 1", **SEVERAL)
    group.add_argument("--gain", type=float, metavar="E", help="electrons for each unit of the pixels", **SEVERAL)
    group.add_argument("--saturation", type=float, metavar="LEVEL", help="the lowest saturated value", **SEVERAL)
    group.add_argument(
        "--background", type=_number_or_file, metavar="SKY", help="a number or a file (default: measured)", **SEVERAL
    )
    return group


def _number_or_file(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _size(text: str) -> Any:
    """Return a number of pixels, or an angle such as 0.7arcsec."""
    try:
        return float(text)
    except ValueError:
        from astropy.coordinates import Angle

    try:
        angle = Angle(text)
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of pixels, or an angle such as 0.7arcsec") from None
    return angle.value * angle.unit


def _bits(text: str) -> int:
    return int(text, 0)


def _add_detection(parser: argparse.ArgumentParser, *, aperture: bool = True) -> None:
    group = parser.add_argument_group("detection", SIZE_HELP)
    group.add_argument("--detector", choices=DETECTORS, default="cgo", help="(default: %(default)s)")
    group.add_argument("--model", metavar="FILE", help="for rcnn and hybrid: an ONNX file (default: the shipped one)")
    group.add_argument("--device", choices=DEVICES, help="for rcnn and hybrid (default: auto)")
    group.add_argument("--alpha", type=float, help="false sources to allow a pixel of empty sky (default: 2e-6)")
    group.add_argument("--fwhm", type=_size, nargs="+", metavar="SIZE", help="the PSF's width (default: measured)")
    if aperture:
        group.add_argument("--aperture", type=_size, metavar="SIZE", help="the aperture radius (default: 1.5 FWHM)")
    group.add_argument("--threads", type=int, metavar="N", help="(default: all cores)")


def _add_manners(group: Any) -> None:
    group.add_argument("--overwrite", action="store_true", help="replace our earlier output, but no other file")
    group.add_argument("-q", "--quiet", action="store_true", help="print only errors")


def _add_folder(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output", default="out", metavar="DIR", help="the folder (default: %(default)s)")
    _add_manners(group)
    return group


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    group = _add_folder(parser)
    group.add_argument(
        "--format", choices=FORMATS, action="append", default=[], help="add this form of the catalogue; may be repeated"
    )
    group.add_argument("--check-images", action="store_true", help="add the sky, noise and detection images")
    group.add_argument("--no-preview", action="store_true", help="leave out preview.png")
