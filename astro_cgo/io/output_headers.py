"""The FITS headers that we write."""

import json
from typing import Any

from astropy.io import fits
from astropy.wcs import WCS


def wcs_hdus(wcs: Any, shape: tuple[int, ...]) -> fits.HDUList:
    """Return HDUs that hold a WCS: a primary one with its cards, and any distortion tables.

    A gwcs is fitted with SIP polynomials.
    """
    if wcs is None:
        return fits.HDUList([fits.PrimaryHDU()])
    if isinstance(wcs, WCS):
        return wcs.to_fits(relax=True)
    header = wcs.to_fits_sip([(-0.5, size - 0.5) for size in shape[::-1]], max_pix_error=0.01, max_inv_pix_error=0.01)
    return fits.HDUList([fits.PrimaryHDU(header=header)])


def provenance(meta: dict[str, Any]) -> fits.Header:
    """Return the cards that record a result's format, settings and versions."""
    header = fits.Header()
    header["CGOFMT"] = meta["format"], "version of astro_cgo's result format"
    for key, package in (("CGOVERS", "astro_cgo"), ("PHOTVERS", "photutils"), ("APYVERS", "astropy")):
        header[key] = meta["versions"][package], f"version of {package}"
    for key, value in meta["settings"].items():
        header[key.upper()[:8]] = ascii(value).strip("'") if isinstance(value, list | str | None) else value
    header["CGOMETA"] = (
        json.dumps(meta, separators=(",", ":")).replace("'", r"\u0027").replace("&", r"\u0026").replace(" ", r"\u0020")
    )
    return header
