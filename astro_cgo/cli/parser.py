"""The command line's arguments."""

import argparse
from typing import Any

from .. import __version__

DETECTORS = {"cgo": "CGODetector", "rcnn": "RCNNDetector", "hybrid": "HybridDetector"}
DEVICES = ("auto", "cpu", "cuda")
FORMATS = ("fits", "ecsv", "votable", "parquet", "ds9", "ldac", "sextractor")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="astro-cgo", description="Find and segment the sources in single- and multi-band astronomical images."
    )
    parser.add_argument("--version", action="version", version=f"astro-cgo {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    detect = add("detect", "find and measure the sources in FITS images")
    _add_inputs(detect).add_argument("--grid", metavar="FILE", help="put the bands on this image's pixel grid")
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
    _add_inputs(measure)
    _add_outputs(measure)

    demo = add("demo", "simulate a field, detect its sources and print the score")
    demo.add_argument("--survey", default="ground", help="the kind of field (default: %(default)s)")
    demo.add_argument("--seed", type=int, default=0, help="of the simulation (default: %(default)s)")
    _add_detection(demo)
    _add_outputs(demo)

    _add_training(add("train", "train the network detectors' model; the same command resumes a run"))
    return parser


def _add_cluster(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("Dask", "After an interruption the same command goes on from the finished work.")
    group.add_argument("--workers", type=int, metavar="N", help="start this many local workers")
    group.add_argument("--scheduler", metavar="ADDRESS", help="use an existing cluster, which sees the same files")
    return group


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default="model.onnx", metavar="FILE", help="(default: %(default)s)")
    parser.add_argument("--from", dest="start", metavar="MODEL", help="a model to train further, or 'shipped'")
    parser.add_argument("--steps", type=int, metavar="N", help="(default: the shipped model's)")
    parser.add_argument("--batch", type=int, metavar="N", help="examples in a step (default: 2)")
    parser.add_argument("--rate", type=float, help="the highest learning rate")
    parser.add_argument("--seed", type=int, help="(default: 0)")
    parser.add_argument("--bfloat16", action="store_true", help="half precision: faster where the hardware has it")
    parser.add_argument("--device", choices=DEVICES, default="auto", help="(default: %(default)s)")
    parser.add_argument("--threads", type=int, metavar="N", help="(default: all cores)")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier model")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only errors")


def _add_inputs(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument("files", nargs="+", metavar="FILE", help="FITS files; file.fits[SCI,2] picks one HDU")
    group = parser.add_argument_group("input", "Planes and numbers are given once for all bands, or once for each.")
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    group.add_argument("--error", metavar="FILE", help="standard deviations", **several)
    group.add_argument("--variance", metavar="FILE", help="variances", **several)
    group.add_argument("--weight", metavar="FILE", help="inverse variances, up to a factor", **several)
    group.add_argument("--mask", metavar="FILE", help="bad pixels, or quality flags", **several)
    group.add_argument("--bad-bits", type=_bits, metavar="N", help="the sum of the mask bits that mean bad")
    group.add_argument("--bands", metavar="NAME", help="the bands' names", **several)
    group.add_argument("--zero-point", type=float, metavar="MAG", help="the magnitude of a flux of 1", **several)
    return group


def _bits(text: str) -> int:
    return int(text, 0)


def _add_detection(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detection")
    group.add_argument("--detector", choices=DETECTORS, default="cgo", help="(default: %(default)s)")
    group.add_argument("--model", metavar="FILE", help="for rcnn and hybrid: an ONNX file (default: the shipped one)")
    group.add_argument("--device", choices=DEVICES, help="for rcnn and hybrid (default: auto)")
    group.add_argument("--alpha", type=float, help="false sources to allow a pixel of empty sky (default: 2e-6)")
    group.add_argument("--fwhm", type=float, nargs="+", metavar="PIXELS", help="the PSF's width (default: measured)")
    group.add_argument("--aperture", type=float, metavar="PIXELS", help="the aperture radius (default: 1.5 FWHM)")
    group.add_argument("--threads", type=int, metavar="N", help="(default: all cores)")


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output", default="out", metavar="DIR", help="the folder (default: %(default)s)")
    group.add_argument(
        "--format", choices=FORMATS, action="append", default=[], help="add this form of the catalogue; may be repeated"
    )
    group.add_argument("--check-images", action="store_true", help="add the sky, noise and detection images")
    group.add_argument("--no-preview", action="store_true", help="leave out preview.png")
    group.add_argument("--overwrite", action="store_true", help="replace an earlier result")
    group.add_argument("-q", "--quiet", action="store_true", help="print only errors")
