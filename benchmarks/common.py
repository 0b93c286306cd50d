"""What the benchmarks share: their arguments, the reference material, and a timer."""

import argparse
import importlib
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import astro_cgo

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"  # the reference fields, their scorer and peers, and the real images
sys.path += [str(ROOT / "extern"), str(SHARED)]
warnings.simplefilter("ignore")


def detectors(description, **settings):
    """Return the detectors named on the command line, on 2 threads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("detectors", nargs="*", default=["CGODetector"], help="class names")
    return {name: getattr(astro_cgo, name)(n_threads=2, **settings) for name in parser.parse_args().detectors}


def shared(module):
    """Import a module of the reference material, or stop."""
    if not SHARED.is_dir():
        sys.exit(f"this benchmark needs the reference material in {SHARED}")
    return importlib.import_module(module)


def reference_fields():
    return {path.stem: shared("score").load(path) for path in sorted((SHARED / "fields").glob("*.fits"))}


def race(runs, repeats=7):
    """Return the median seconds of each of some functions, which take turns so that all meet the same load.

    The first turn is a warm-up, unless there are no repeats. A peer that gives up has NaN.
    """
    times = {name: [] for name in runs}
    for _ in range(repeats + 1):
        for name, run in runs.items():
            start = time.perf_counter()
            try:
                run()
            except Exception as error:  # SEP raises this very class
                if type(error) is not Exception:
                    raise
                start = np.nan
            times[name].append(time.perf_counter() - start)
    return {name: float(np.median(values[1:] or values)) for name, values in times.items()}
