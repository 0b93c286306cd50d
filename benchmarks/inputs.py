"""The inputs of the speed benchmark. Each is a list of (band, y, x) cubes, made when it is asked for."""

from dataclasses import replace
from functools import cache, partial

import common
import numpy as np

import astro_cgo
from astro_cgo.simulate import SURVEYS, simulate_field, simulate_noise

NINE = SURVEYS["nine-band"]
SKIES = {
    "usual": NINE,
    "crowded": replace(NINE, stars=5000, galaxies=100, diffuse=0, giants=0),
    "galaxies": replace(NINE, giants=14, giant_radius=(30, 80), structure=0.8, galaxies=1200),
}
REAL = ("kids_viking", "hsc_group", "hsc_spiral", "sdss_hcg88", "twomass_galactic_centre", "decam_single_epoch")


@cache
def _field(sky):
    return simulate_noise((9, 1024, 1024)) if sky == "empty" else simulate_field(SKIES[sky], seed=77).data


def simulated(sky, bands, side):
    """A field of 1024 pixels is cut into stamps, or mirrored out to a larger size."""
    cube = _field(sky)[{1: slice(2, 3), 3: slice(1, 4), 9: slice(None)}[bands]]
    if side < 1024:
        return [cube[:, y : y + side, x : x + side].copy() for y, x in 2 * side * np.indices((6, 6)).reshape(2, -1).T]
    return [np.pad(cube, ((0, 0), (0, side - 1024), (0, side - 1024)), "symmetric")]


def real_files(name):
    return sorted((common.SHARED / "real" / name).glob("*.fits*"))


def real(name):
    """The peers take no NaN, and no values as small as those of KiDS."""
    cube = np.nan_to_num([band.data for band in astro_cgo.read(real_files(name)).bands])
    return [(cube / cube.std((1, 2), keepdims=True, dtype=float)).astype("f4")]


def reference():
    return [cube for cube, _, _ in common.reference_fields().values()]


def _cases(side, skies, counts):
    return {f"{side} px, {n} b, {sky}": partial(simulated, sky, n, side) for sky in skies for n in counts}


ALL_SKIES = ("empty", *SKIES)
SETS = {
    "reference": {"reference fields": reference},
    "stamps": _cases(64, ALL_SKIES, (1, 3, 9)),
    "1": _cases(1024, ALL_SKIES, (1, 3, 9)),
    "16": _cases(4096, ("usual",), (1, 3, 9)) | _cases(4096, ("empty", "crowded", "galaxies"), (3,)),
    "100": _cases(10240, ("usual",), (1, 3)),
    "real": {name: partial(real, name) for name in REAL},
}
