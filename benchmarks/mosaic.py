"""Mosaics on Dask: mosaic.py seams | large | workers | huge. The last three need some GB of scratch disk."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common  # noqa: F401
import numpy as np
import psutil
from astropy.io import fits

import astro_cgo
from astro_cgo.io.fits_writing import Strips, append_image
from astro_cgo.simulate import Survey, simulate_field
from astro_cgo.survey import detect_mosaic


def seams(folder):
    """Four tiles against the whole image, with giant galaxies on the seams."""
    cube, (y, x) = simulate_field(Survey(), (4096, 4096), seed=3).data, np.indices((4096, 4096), np.float32)
    for cx, cy, size in ((2000, 2090, 70), (2100, 700, 45), (3300, 1950, 55)):
        radius = np.hypot(x - cx, (y - cy) / 0.75)
        cube += 25 * np.exp(-radius / size) + 80 * np.exp(-6 * radius / size)
    for name in ("CGODetector", "RCNNDetector", "HybridDetector"):
        detector = getattr(astro_cgo, name)()
        detect_mosaic(detector, cube, folder / name, tile=2048, preview=False)
        whole, tiled = detector.detect(cube), astro_cgo.Result.read(folder / name)
        rows = tiled.segments.labels.take(whole.segments.seed) - 1
        same = (rows >= 0) & (whole.segments.labels.take(tiled.segments.seed[rows]) == np.arange(1, len(whole) + 1))
        near = [
            (np.abs(np.array(np.divmod(one.segments.seed, 4096)) - 2048).min(0) < 32).sum() for one in (whole, tiled)
        ]
        strong = whole.segments.significance > 6
        print(
            f"{name}: {len(whole)} whole, {len(tiled)} tiled, {same.sum() / max(len(whole), len(tiled)):.2%} the same "
            f"({same[strong].mean():.2%} above S/N 6); {near[0]} and {near[1]} within 32 pixels of a seam"
        )


def write(path, shape, strips):
    with path.open("wb") as file:
        append_image(file, Strips(shape, np.float32, strips), fits.Header(), primary=True)
    return path


def tiled_field(folder, count):
    """Write a mosaic of copies of one field."""
    patch, side = simulate_field(Survey(gradient=0), (2000, 2000), seed=5).data, 2000 * count
    strips = (np.tile(band, count) for band in patch for _ in range(count))
    return write(folder / f"{side}.fits", (3, side, side), strips)


def command(path, *options):
    """Return the seconds that the command takes, and the most memory that its processes hold together."""
    line = [sys.executable, "-m", "astro_cgo", "detect", path, "-o", path.parent / "out", "--overwrite", "-q", *options]
    start, process, peak = time.perf_counter(), psutil.Popen(line), 0
    while process.poll() is None:
        try:
            peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return time.perf_counter() - start, peak / 1e9


def large(folder):
    seconds, _ = command(tiled_field(folder, 4), "--threads", "2")
    print(f"in memory, 8000 x 8000 x 3: {1e9 * seconds / 8000**2:.0f} ns a pixel")
    seconds, peak = command(tiled_field(folder, 10), "--workers", "2")
    print(f"2 workers, 20000 x 20000 x 3: {seconds:.0f} s, {1e9 * seconds / 20000**2:.0f} ns a pixel, {peak:.2f} GB")


def workers(folder):
    path = tiled_field(folder, 5)
    one, two = (command(path, "--workers", count)[0] for count in "12")
    print(f"10000 x 10000 x 3: 1 worker {one:.1f} s, 2 workers {two:.1f} s: {one / two:.2f}x")


def huge(folder):
    field, side = simulate_field("single", (600, 600), seed=2), 46400
    padding = np.broadcast_to(np.float32(0), (side - 600, side))  # which takes no room on the disk
    path = write(folder / "huge.fits", (side, side), [padding, np.pad(field.data[0], [(0, 0), (side - 600, 0)])])
    seconds, peak = command(path, "--workers", "2")
    table, bright = fits.getdata(folder / "out" / "catalog.fits"), field.truth[field.truth["snr"] > 100]
    offsets = np.hypot(*(table[f"{axis}_centroid"] - (side - 600) - np.array(bright[axis])[:, None] for axis in "xy"))
    print(
        f"{side**2:,} pixels: {seconds:.0f} s, {peak:.2f} GB, {len(table)} sources, "
        f"bright ones off by {np.median(offsets.min(1)):.3f} px"
    )


if __name__ == "__main__":
    for chosen in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            {"seams": seams, "large": large, "workers": workers, "huge": huge}[chosen](Path(scratch))
