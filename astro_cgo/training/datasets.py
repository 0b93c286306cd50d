"""The three kinds of data on which the networks are adapted to an instrument."""

from dataclasses import dataclass, replace
from typing import Any

from scipy.spatial import KDTree

from .._threads import Threads
from ..astrometry.link import Link
from ..calibration.calibrate import calibrate
from ..calibration.image import CalibratedImage
from ..detectors.cgo.detector import CGODetector
from ..filtering.channels import DEFAULT_ALPHA, Channels, make_channels
from ..image.band import Observation
from ..image.inputs import check_band_order
from ..injection.images import one_image
from ..injection.instrument import Instrument
from ..labels import Labels
from ..labels.files import image_files
from ..labels.matching import check_image
from ..registration import observe
from .examples import MIN_SNR
from .outlining import outline_labels
from .reference import footprint, label_by_reference
from .splitting import TrainingSet, from_injection, from_labels

MIN_LABELLED_SNR = 3.0  # a labelled source that is fainter in the image is neither wanted nor false


@dataclass(frozen=True)
class Labelled:
    """An image with its labels, for `fine_tune`.

    Only the checked areas count, or the whole image if none is marked. A source under S/N 3 in the
    image counts neither way.

    Parameters
    ----------
    image : array-like, `~astropy.nddata.NDData` or `~astro_cgo.Observation`
        One image, in any form that a detector takes.
    labels : `~astro_cgo.labels.Labels`
        Its sources and checked areas.

    Examples
    --------
    >>> from astro_cgo.labels import Labels
    >>> from astro_cgo.simulate import simulate_field
    >>> from astro_cgo.training import Labelled
    >>> field = simulate_field(shape=(128, 128))
    >>> Labelled(field.data, Labels.from_segmentation(field.segments)).labels.shape
    (128, 128)
    """

    image: Any
    labels: Labels

    def _input_files(self) -> list[Any]:
        return [*_files_of(self.image), *image_files(self.labels)]

    def _prepare(self, held_out: float, threads: Threads) -> TrainingSet:
        observation = one_image(self.image)
        check_image(self.labels, observation, "the labels' file")
        image = calibrate(observation, threads=threads).require_data()
        truth, snr = outline_labels(self.labels, _channels_of(image, threads))
        truth = replace(truth, wanted=snr >= MIN_LABELLED_SNR)

        notes = list(observation.notes)
        if not self.labels.areas:
            notes.append("no area is marked as checked, so the whole image counts")
        return from_labels(image, truth, snr, self.labels.checked(), held_out, notes)


@dataclass(frozen=True)
class Injected:
    """An image to put simulated sources into, for `fine_tune`.

    Its empty sky counts too, and its real sources count neither way. It needs no labels.

    Parameters
    ----------
    image : array-like, `~astropy.nddata.NDData` or `~astro_cgo.Observation`
        One image, in any form that a detector takes.
    psf : array-like or `~astro_cgo.simulate.ImagePSF`, optional
        One image, or one for each band. The default is a stack of the image's stars.

    Examples
    --------
    >>> from astro_cgo.simulate import simulate_field
    >>> from astro_cgo.training import Injected
    >>> Injected(simulate_field(shape=(128, 128)).data).psf is None
    True
    """

    image: Any
    psf: Any = None

    def _input_files(self) -> list[Any]:
        return _files_of(self.image)

    def _prepare(self, held_out: float, threads: Threads) -> TrainingSet:
        observation = one_image(self.image)
        check_band_order(observation, psf=self.psf)
        image = calibrate(observation, threads=threads).require_data()
        real_sources = CGODetector(n_threads=threads.count).detect(image.cube).segments.labels > 0
        instrument = Instrument.measure(image, self.psf)
        return from_injection(image, instrument, real_sources, held_out, list(observation.notes))


@dataclass(frozen=True)
class Referenced:
    """An image that is labelled by a deeper one, for `fine_tune`.

    The labels are the sources that `~astro_cgo.HybridDetector` finds in the reference. Those that
    are too faint or too close for the image count neither way.

    Parameters
    ----------
    image : array-like, `~astropy.nddata.NDData` or `~astro_cgo.Observation`
        One image, in any form that a detector takes.
    reference : array-like, `~astropy.nddata.NDData` or `~astro_cgo.Observation`
        A deeper or sharper image of the same sky, with a plain PSF. Unless both have a WCS, it must
        be on the same pixels.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, section 5.2.2, where labels are corrected by eye against a deeper image.
    PhD thesis, Université Gustave Eiffel. https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> from astro_cgo.simulate import simulate_field, simulate_noise
    >>> from astro_cgo.training import Referenced
    >>> deep = simulate_field(shape=(128, 128)).data
    >>> Referenced(deep + 2 * simulate_noise(deep.shape, seed=1), deep).reference.shape
    (3, 128, 128)
    """

    image: Any
    reference: Any

    def _input_files(self) -> list[Any]:
        return [*_files_of(self.image), *_files_of(self.reference)]

    def _prepare(self, held_out: float, threads: Threads) -> TrainingSet:
        observation = one_image(self.image)
        image = calibrate(observation, threads=threads).require_data()
        reference = calibrate(one_image(self.reference, "reference"), threads=threads).require_data()
        link = Link.make(image.grid, reference.grid)
        channels = _channels_of(image, threads)
        labels, expected_snr = label_by_reference(image, channels, reference, link, threads.count)

        # Outlining drops the labels that others hide, so each one that is left is traced back by its centre.
        truth = outline_labels(labels, channels)[0]
        centres = [item.shape.centre for item in labels.items.values()]
        snr = expected_snr[KDTree(centres).query(truth.boxes[:, :2])[1]]
        truth = replace(truth, wanted=snr >= MIN_SNR)
        return from_labels(image, truth, snr, footprint(link, reference), held_out, [*observation.notes, link.note])


Dataset = Labelled | Injected | Referenced


def _files_of(image: Any) -> list[Any]:
    """Return the files that an image was read from, if it knows them."""
    if isinstance(image, list | tuple):
        return [file for part in image for file in _files_of(part)]
    return list(image.files) if isinstance(image, Observation) else []


def _channels_of(image: CalibratedImage, threads: Threads) -> Channels:
    """Filter an image's cube, which is in units of its noise, as each crop of it will be filtered."""
    return make_channels(calibrate(observe(image.cube), threads=threads), DEFAULT_ALPHA, threads, coadd=True)
