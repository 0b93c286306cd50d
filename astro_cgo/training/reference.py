"""Labels for an image, from the sources of a deeper or sharper one.

The constants here were chosen by trial on simulated instruments.
"""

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
from .examples import MIN_GAP, MIN_SNR

FOOTPRINT_CELL = 4  # pixels: how finely the reference's footprint is mapped

# The sources that set the ratio of the two depths.
CALIBRATOR_SNR = 8.0  # the least, in the image
CALIBRATOR_ISOLATION = 2  # FWHMs to the nearest neighbour

# The circle of a source that has no segment of its own in the image.
CIRCLE_SHRINKAGE = 0.6  # its radius over that in the reference, which is deeper
MAX_REFERENCE_RADIUS = 3  # FWHMs
MIN_CIRCLE_RADIUS = 0.75  # FWHMs


def label_by_reference(
    image: CalibratedImage, channels: Channels, reference: CalibratedImage, link: Link, n_threads: int
) -> tuple[Labels, NDArray]:
    """Return the reference's sources with their outlines in the image, and the S/N that each should have there."""
    found = HybridDetector(n_threads=n_threads).detect(reference.cube)
    items = list(Labels.from_result(found).items.values())
    places = link.to_image(np.reshape([item.shape.centre for item in items], (-1, 2)))
    rows = np.flatnonzero(on_image(places, image.shape))
    if not len(rows):
        raise InputError("the reference has no source on the image")
    items = [items[row] for row in rows]
    places = places[rows]
    x, y = np.rint(places.T).astype(int)
    fwhm = float(np.median(image.fwhm))
    snr = _expected_snr(found.segments.significance[rows], channels.matched[y, x], places, fwhm)

    # The image's own segments, divided at those places, show how far each source reaches with its PSF and depth.
    distinct = (snr >= MIN_SNR) & (gaps(places, snr) >= MIN_GAP * fwhm)
    own = CGODetector(n_threads=n_threads).detect(image.cube)
    if distinct.any() and len(own):
        own = own.deblend(places[distinct])
    free_segments = Labels.from_result(own).items
    segment_of = own.segments.labels[y, x]

    strongest_first = np.argsort(-snr)
    labelled = []
    for index in strongest_first:
        centre_x, centre_y = places[index]
        segment = free_segments.pop(segment_of[index], None) if distinct[index] else None
        if segment is not None:
            shape = replace(segment.shape, x=centre_x, y=centre_y)
        else:
            reference_radius = (items[index].shape.area / np.pi) ** 0.5 / link.scale
            radius = min(reference_radius, MAX_REFERENCE_RADIUS * fwhm) * CIRCLE_SHRINKAGE
            radius = max(radius, MIN_CIRCLE_RADIUS * fwhm)
            shape = Ellipse(centre_x, centre_y, radius, radius)
        labelled.append(replace(items[index], shape=shape))
    return Labels(image.shape, numbered(labelled)), snr[strongest_first]


def _expected_snr(reference_snr: NDArray, image_snr: NDArray, places: NDArray, fwhm: float) -> NDArray:
    """Scale the S/N in the reference to the image's depth, by the bright and isolated sources."""
    neighbour_distance = KDTree(places).query(places, 2)[0][:, 1]
    calibrators = (image_snr > CALIBRATOR_SNR) & (neighbour_distance > CALIBRATOR_ISOLATION * fwhm)
    if not calibrators.any():
        calibrators = reference_snr == reference_snr.max()
    return reference_snr * np.median(image_snr[calibrators] / reference_snr[calibrators])


def footprint(link: Link, reference: CalibratedImage) -> NDArray:
    """Return the image's pixels at which the reference has data."""
    height, width = link.image.shape
    cell = FOOTPRINT_CELL
    y, x = np.mgrid[:height:cell, :width:cell] + (cell - 1) / 2
    cell_centres = np.column_stack([x.ravel().clip(0, width - 1), y.ravel().clip(0, height - 1)])
    places = link.to_reference(cell_centres)

    covered = on_image(places, link.reference.shape)
    columns, rows = np.rint(places[covered].T).astype(int)
    covered[covered] = reference.covered[rows, columns]
    return covered.reshape(x.shape).repeat(cell, 0).repeat(cell, 1)[:height, :width]
