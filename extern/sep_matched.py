"""SEP with a matched filter on the inverse-variance coadd of some bands."""

import numpy as np
import sep
from photutils.segmentation import make_2dgaussian_kernel
from scipy.ndimage import convolve

sep.set_extract_pixstack(3_000_000)
sep.set_sub_object_limit(4096)


def in_sigmas(band):
    """Return a band less its sky, over its noise."""
    band = np.array(band / np.nanstd(band), np.float32, order="C")
    sky = sep.Background(band, bw=64, bh=64)
    return (band - sky.back()) / sky.rms()


class MatchedFilter:
    """Holds the coadd, so that many thresholds can be tried. Bands are weighed by the S/N of their bright pixels."""

    def __init__(self, bands, fwhm):
        bands = [in_sigmas(band) for band in bands]
        bright = sum(bands) > 10
        self.image = in_sigmas(sum(np.median(band[bright]) * band for band in bands))
        self.kernel = make_2dgaussian_kernel(fwhm, size=2 * int(np.ceil(fwhm)) + 1).array
        self.noise = sep.Background(convolve(self.image, self.kernel), bw=64, bh=64).globalrms

    def extract(self, sigmas):
        """Return the objects and their labels, above so many sigmas of the filtered image."""
        options = {"minarea": 3, "deblend_nthresh": 64, "deblend_cont": 1e-4, "clean": False}
        return sep.extract(self.image, sigmas * self.noise, filter_kernel=self.kernel, segmentation_map=True, **options)

    def threshold_for(self, count, counter=len):
        """Return the threshold at which ``counter(objects)`` comes closest to ``count``."""
        low, high = 2.0, 12.0
        for _ in range(9):
            middle = (low * high) ** 0.5
            low, high = (middle, high) if counter(self.extract(middle)[0]) > count else (low, middle)
        return (low * high) ** 0.5
