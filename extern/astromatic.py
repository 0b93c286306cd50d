"""Run SExtractor, PSFEx and SCAMP on files that the caller has written. None of them is given a network to use."""

import shutil
import subprocess
from pathlib import Path

from astropy.io import fits
from astropy.table import Table

NAMES = {"sex": ("sex", "source-extractor"), "psfex": ("psfex",), "scamp": ("scamp",)}
KERNEL = "CONV NORM\n1 2 1\n2 4 2\n1 2 1\n"  # SExtractor's usual filter
COLUMNS = ("NUMBER", "X_IMAGE", "Y_IMAGE", "XWIN_IMAGE", "YWIN_IMAGE", "FLUX_ISO", "FLUX_AUTO", "FLUXERR_AUTO")
COLUMNS += ("FLUX_APER", "A_IMAGE", "B_IMAGE", "THETA_IMAGE", "FLAGS")


def find(program):
    """Return the path of a program, or None."""
    return next(filter(None, map(shutil.which, NAMES[program])), None)


def run(program, argument, folder, **settings):
    """Run a program with its built-in defaults and some settings; return the finished process."""
    options = [text for name, value in settings.items() for text in (f"-{name}", str(value))]
    Path(folder, "empty.conf").write_text("")
    command = [find(program), str(argument), "-c", "empty.conf", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600, check=False)


def sextractor(image, folder, detection=None, **settings):
    """Return SExtractor's catalogue of an image, in dual-image mode if a detection image is given."""
    Path(folder, "default.param").write_text("\n".join(COLUMNS) + "\n")
    Path(folder, "default.conv").write_text(KERNEL)
    argument = image if detection is None else f"{detection},{image}"
    run("sex", argument, folder, CATALOG_NAME="sex.fits", CATALOG_TYPE="FITS_1.0", **settings).check_returncode()
    return Table(fits.getdata(Path(folder, "sex.fits"), 1, memmap=False))


def psfex(catalog, folder):
    """Build a constant PSF from an LDAC catalogue; return its header and its image."""
    settings = {"PSFVAR_DEGREES": 0, "CHECKIMAGE_TYPE": "NONE", "CHECKPLOT_TYPE": "NONE", "WRITE_XML": "N"}
    run("psfex", catalog, folder, PSF_DIR=folder, **settings).check_returncode()
    data, header = fits.getdata(Path(folder, Path(catalog).stem + ".psf"), 1, header=True, memmap=False)
    return header, data["PSF_MASK"].squeeze()


def scamp(catalog, folder):
    """Have SCAMP load an LDAC catalogue, with no reference catalogue; return what it printed."""
    settings = {"ASTREF_CATALOG": "NONE", "MATCH": "N", "SOLVE_ASTROM": "N", "SOLVE_PHOTOM": "N", "WRITE_XML": "N"}
    return run("scamp", catalog, folder, CHECKPLOT_TYPE="NONE", VERBOSE_TYPE="FULL", **settings).stderr
