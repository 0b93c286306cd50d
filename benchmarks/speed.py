"""Time each detector through each interface, beside SEP, photutils and SExtractor, on 2 threads.

Each line gives milliseconds an image. "floor" is the time to read the input once and write the labels once.
"""

import argparse
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import common  # isort: skip
import astromatic
import inputs
import numpy as np
from astropy.io import fits

import astro_cgo
from astro_cgo.cli.parser import DETECTORS

FWHM = 3.8  # that tuned SEP is told
LARGE = 1 << 22  # pixels, above which each run is made once


def show(name, runs, count=1, repeats=5):
    times = {key: 1e3 * value / count for key, value in common.race(runs, repeats).items()}
    print(
        f"{name:28}" + "  ".join(f"{key} {value:.{2 if value < 10 else 0}f}" for key, value in times.items()),
        flush=True,
    )


def floor(cube):
    cube.max()
    np.ones(cube.shape[1:], np.int32)


def in_memory(name, cubes, detectors, peers):
    """The class, and detect with its table. The slower peers and tables are left out of the largest inputs."""
    sep, pixels = common.shared("peers"), cubes[0][0].size
    runs = dict(detectors) | {
        f"{key}+table": lambda cube, one=one: one.detect(cube).to_table() for key, one in detectors.items()
    }
    if name == "reference fields":
        runs |= {f"{key}/1": type(one)(n_threads=1) for key, one in detectors.items()}
    runs |= {"tuned SEP": lambda cube: sep.run_sep_tuned(cube, FWHM, *sep.TUNED["wide"]), "floor": floor}
    if peers:
        runs |= {"SEP": sep.run_sep} | (
            {"photutils": sep.run_photutils} if 64**2 < pixels < 1e8 and "empty" not in name else {}
        )
    looped = {key: lambda run=run: [run(cube) for cube in cubes] for key, run in runs.items()}
    show(name, looped, len(cubes), 0 if pixels > LARGE else 5 if name == "reference fields" else 1)


def sextractor(paths, folder):
    """Measure each band in dual-image mode, and write the segmentation once. The middle band stands in for a coadd."""
    for index, path in enumerate(paths):
        more = {} if index else {"CHECKIMAGE_TYPE": "SEGMENTATION", "CHECKIMAGE_NAME": "segments.fits"}
        astromatic.sextractor(path, folder, paths[len(paths) // 2], VERBOSE_TYPE="QUIET", **more)


def copy_through(paths, folder):
    (shape,) = {fits.getdata(path, memmap=False).shape for path in paths}
    fits.writeto(folder / "floor.fits", np.ones(shape, np.int32), overwrite=True)


def from_files(name, paths, detectors, peers, folder):
    """The command and, for an image of several tiles, the command on two Dask workers."""
    pixels, lines = fits.getdata(paths[0]).size, {}
    line = [sys.executable, "-m", "astro_cgo", "detect", *paths, "-o", folder / "out", "--overwrite"]
    for key in detectors:
        lines[f"{key} command"] = [*line, "--detector", key, "--threads", "2"] + ["--tile", "20000"] * (pixels > 1e8)
        if pixels > 1e7:
            lines[f"{key} Dask"] = [*line, "--detector", key, "--workers", "2", "--tile", "2560"]
    if peers and pixels < 1e7:
        lines["photutils"] = [sys.executable, common.ROOT / "extern" / "photutils_job.py", folder, *paths]
    runs = {key: partial(subprocess.run, line, check=True, capture_output=True) for key, line in lines.items()}
    if astromatic.find("sex"):
        runs["SExtractor"] = partial(sextractor, paths, folder)
    show(name, runs | {"floor": partial(copy_through, paths, folder)}, repeats=0 if pixels > 1e7 else 2)


def commands(names, detectors, peers, folder):
    if "real" in names:
        paths = inputs.real_files("kids_viking")
        from_files("kids_viking", paths, detectors, peers, folder)
        for path in paths:
            fits.writeto(folder / path.name, fits.getdata(path))
        from_files("kids_viking, uncompressed", [folder / path.name for path in paths], detectors, peers, folder)
    for side in (side for key, side in (("1", 1024), ("16", 4096), ("100", 10240)) if key in names):
        paths = [folder / f"{band}.fits" for band in "gri"]
        for path, band in zip(paths, inputs.simulated("usual", 3, side)[0], strict=True):
            fits.writeto(path, band, overwrite=True)
        from_files(f"{side} px, 3 b, usual", paths, detectors, peers, folder)


def memory(detectors):
    (cube,) = inputs.simulated("usual", 3, 4096)
    for name, detector in detectors.items():
        tracemalloc.start()
        detector(cube)
        print(f"{name}: {tracemalloc.get_traced_memory()[1] / cube[0].size:.1f} bytes a pixel of 3 bands")
        tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=inputs.SETS, default=[*inputs.SETS], help="numbers are Mpixels")
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=[*DETECTORS])
    parser.add_argument("--only", choices=("memory", "files"), help="the inputs in memory, or the commands on files")
    parser.add_argument("--few-peers", action="store_true", help="only tuned SEP and SExtractor")
    options = parser.parse_args()
    detectors = {name: getattr(astro_cgo, DETECTORS[name])(n_threads=2) for name in options.detectors}
    for key in options.sets if options.only != "files" else ():
        for name, make in inputs.SETS[key].items():
            in_memory(name, make(), detectors, not options.few_peers)
        if key == "16":
            memory(detectors)
    if options.only != "memory":
        with tempfile.TemporaryDirectory() as folder:
            commands(options.sets, detectors, not options.few_peers, Path(folder))


if __name__ == "__main__":
    main()
