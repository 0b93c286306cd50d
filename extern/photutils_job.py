"""The job of ``astro-cgo detect`` as a photutils user would script it: photutils_job.py FOLDER FILE..."""

import sys
from pathlib import Path

import numpy as np
from astropy.convolution import convolve
from astropy.io import fits
from photutils.background import Background2D
from photutils.segmentation import SourceCatalog, SourceFinder, make_2dgaussian_kernel

COLUMNS = ["label", "x_centroid", "y_centroid", "area", "semimajor_axis", "semiminor_axis", "orientation"]


def main(folder, *paths):
    bands = []
    for path in paths:
        data = fits.getdata(path)
        sky = Background2D(data, 64, filter_size=3)
        bands.append((data - sky.background, sky.background_rms))
    coadd = sum(data / noise for data, noise in bands) / np.sqrt(len(bands))
    smooth = convolve(coadd, make_2dgaussian_kernel(3.0, size=5))
    segments = SourceFinder(10)(smooth, 1.0)
    detection = SourceCatalog(coadd, segments, convolved_data=smooth)
    table = detection.to_table(COLUMNS)
    for path, (data, noise) in zip(paths, bands, strict=True):
        catalog, name = SourceCatalog(data, segments, error=noise, detection_catalog=detection), Path(path).stem
        for column in ("segment_flux", "segment_flux_err", "kron_flux", "kron_flux_err"):
            table[f"{column}_{name}"] = getattr(catalog, column)
        table[f"aperture_flux_{name}"], table[f"aperture_flux_err_{name}"] = catalog.circular_photometry(6.0)
    table.meta.clear()
    table.write(Path(folder, "catalog.fits"), overwrite=True)
    fits.writeto(Path(folder, "segmentation.fits"), segments.data, overwrite=True)
    print(len(table), "sources")


if __name__ == "__main__":
    main(*sys.argv[1:])
