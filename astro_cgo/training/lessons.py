"""The three ways to teach the networks an instrument. An image is anything that a detector takes."""

from dataclasses import dataclass, replace
from typing import Any

from scipy.spatial import KDTree

from .._threads import Threads
from ..astrometry.link import Link
from ..calibration.calibrate import calibrate
from ..detectors.cgo.detector import CGODetector
from ..filtering.channels import DEFAULT_ALPHA, make_channels
from ..injection.instrument import Instrument
from ..labels import Labels
from ..labels.matching import check_image
from ..registration import observe
from .examples import LEAST_SNR
from .material import Material, from_injection, from_labels
from .outlining import outline_labels
from .reference import footprint, label_by_reference

LEAST_SEEN = 3.0  # a labelled source of a lower S/N in the image is neither wanted nor false


@dataclass(frozen=True)
class Labelled:
    """An image with its `~astro_cgo.labels.Labels`. Only the checked areas count, or all if none is marked."""

    image: Any
    labels: Labels

    def prepare(self, held_out: float, threads: Threads) -> Material:
        """:meta private:"""
        observation = observe(self.image)
        check_image(self.labels, observation, "the labels' file")
        calibrated = calibrate(observation, threads=threads).require_data()
        truth, snr = outline_labels(
            self.labels,
            make_channels(calibrate(observe(calibrated.cube), None, threads), DEFAULT_ALPHA, threads, coadd=True),
        )
        notes = [*observation.notes] + ["no area is marked as checked, so the whole image counts"] * (
            not self.labels.areas
        )
        return from_labels(
            calibrated, replace(truth, wanted=snr >= LEAST_SEEN), snr, self.labels.checked(), held_out, notes
        )


@dataclass(frozen=True)
class Injected:
    """An image to put simulated sources into. ``psf`` is one image, or one for each band; by default, its stars'."""

    image: Any
    psf: Any = None

    def prepare(self, held_out: float, threads: Threads) -> Material:
        """:meta private:"""
        observation = observe(self.image)
        calibrated = calibrate(observation, threads=threads).require_data()
        real = CGODetector(n_threads=threads.count).detect(calibrated.cube).segments.labels > 0
        return from_injection(
            calibrated, Instrument.measure(calibrated, self.psf), real, held_out, [*observation.notes]
        )


@dataclass(frozen=True)
class Referenced:
    """An image whose labels are the sources that `~astro_cgo.HybridDetector` finds in a deeper ``reference``."""

    image: Any
    reference: Any

    def prepare(self, held_out: float, threads: Threads) -> Material:
        """:meta private:"""
        observation = observe(self.image)
        calibrated, deeper = (
            calibrate(one, threads=threads).require_data() for one in (observation, observe(self.reference))
        )
        link = Link.make(calibrated.grid, deeper.grid)
        channels = make_channels(calibrate(observe(calibrated.cube), None, threads), DEFAULT_ALPHA, threads, coadd=True)
        labels, expected = label_by_reference(calibrated, channels, deeper, link, threads.count)
        truth = outline_labels(labels, channels)[0]
        snr = expected[KDTree([item.shape.centre for item in labels.items.values()]).query(truth.boxes[:, :2])[1]]
        truth, notes = replace(truth, wanted=snr >= LEAST_SNR), [*observation.notes, link.note]
        return from_labels(calibrated, truth, snr, footprint(link, deeper), held_out, notes)


Lesson = Labelled | Injected | Referenced
