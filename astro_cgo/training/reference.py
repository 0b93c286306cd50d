"""Labels for an image, from the sources of a deeper or sharper one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..astrometry.grid import on_image
from ..astrometry.link import Link
from ..calibration.image import CalibratedImage
from ..detectors.cgo.detector import CGODetector
from ..detectors.networks.detector import HybridDetector
from ..errors import InputError
from ..filtering.channels import Channels
from ..labels import Ellipse, Labels
from ..labels.model import numbered
from ..simulate.field import gaps
from .examples import LEAST_GAP, LEAST_SNR

CELL = 4  # pixels: how finely the reference's footprint is mapped
SURE_SNR = 8.0  # the sources above this set the ratio of the two depths


def label_by_reference(
    calibrated: CalibratedImage, channels: Channels, deeper: CalibratedImage, link: Link, n_threads: int
) -> tuple[Labels, NDArray]:
    """Return the reference's sources with their outlines in the image, and the S/N that each should have there."""
    found = HybridDetector(n_threads=n_threads).detect(deeper.cube)
    items = list(Labels.from_result(found).items.values())
    places = link.to_image(np.reshape([item.shape.centre for item in items], (-1, 2)))
    rows = np.flatnonzero(on_image(places, calibrated.shape))
    if not len(rows):
        raise InputError("the reference has no source on the image")
    places, snr = places[rows], found.segments.significance[rows]
    x, y = np.rint(places.T).astype(int)
    seen, fwhm = channels.matched[y, x], float(np.median(calibrated.fwhm))
    sure = (seen > SURE_SNR) & (KDTree(places).query(places, 2)[0][:, 1] > 2 * fwhm)
    sure = sure if sure.any() else snr == snr.max()
    snr = snr * np.median(seen[sure] / snr[sure])

    # The image's own segments, divided at those places, show how far each source reaches with its PSF and depth.
    distinct = (snr >= LEAST_SNR) & (gaps(places, snr) >= LEAST_GAP * fwhm)
    own = CGODetector(n_threads=n_threads).detect(calibrated.cube)
    own = own.deblend(places[distinct]) if distinct.any() and len(own) else own
    shapes, held = Labels.from_result(own).items, own.segments.labels[y, x]
    result = []
    for index in np.argsort(-snr):
        item, (px, py) = items[rows[index]], places[index]
        radius = max(min((item.shape.area / np.pi) ** 0.5 / link.scale, 3 * fwhm) * 0.6, 0.75 * fwhm)
        fitted = shapes.pop(held[index], None) if distinct[index] else None
        shape = Ellipse(px, py, radius, radius) if fitted is None else replace(fitted.shape, x=px, y=py)
        result.append(replace(item, shape=shape))
    return Labels(calibrated.shape, numbered(result)), -np.sort(-snr)


def footprint(link: Link, deeper: CalibratedImage) -> NDArray:
    """Return the image's pixels at which the reference has data."""
    height, width = link.image.shape
    y, x = np.mgrid[: -(-height // CELL), : -(-width // CELL)] * CELL + (CELL - 1) / 2
    places = link.to_reference(np.column_stack([x.ravel().clip(0, width - 1), y.ravel().clip(0, height - 1)]))
    covered = on_image(places, link.reference.shape)
    covered[covered] = deeper.covered[*np.rint(places[covered].T[::-1]).astype(int)]
    return covered.reshape(x.shape).repeat(CELL, 0).repeat(CELL, 1)[:height, :width]
