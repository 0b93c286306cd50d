"""photutils' own objects for a result. It is imported on first use, as the command does not need it."""

import warnings
from typing import TYPE_CHECKING, Any

import astropy.units as u
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage, SourceCatalog


def segmentation_image(labels: NDArray) -> "SegmentationImage":
    from photutils.segmentation import SegmentationImage

    return SegmentationImage(labels)


def deblended_segmentation(labels: NDArray, present: NDArray, deblended: dict[int, NDArray]) -> "SegmentationImage":
    """Wrap a label image as photutils' own finders do, which spares a search for the labels that are ``present``.

    ``deblended`` holds the labels into which each parent was split. photutils has no public way to record those.
    """
    from photutils import segmentation

    kind = segmentation.SegmentationImage
    if not hasattr(kind, "_from_data"):  # photutils 3.0
        image = object.__new__(kind)
        vars(image).update(_data=labels, labels=present, _deblend_label_map=deblended)
        return image
    image = kind._from_data(labels, labels=present, deblend_label_map=deblended)
    if deblended:
        children = np.concatenate(list(deblended.values())).tolist()
        image._flags_map = dict.fromkeys(children, segmentation.SEGMENTATION_FLAGS.DEBLENDED)
    return image


def is_segmentation_image(value: Any) -> bool:
    from photutils.segmentation import SegmentationImage

    return isinstance(value, SegmentationImage)


def warn_of_nothing(message: str) -> None:
    """Warn the caller of a detector."""
    from photutils.utils import NoDetectionsWarning

    warnings.warn(message, NoDetectionsWarning, stacklevel=4)


def source_catalog(
    segments: "SegmentationImage", unit: u.UnitBase | None, images: dict[str, NDArray | None], **options: Any
) -> "SourceCatalog":
    """``images`` are the arguments of `~photutils.segmentation.SourceCatalog` that are in the unit."""
    from photutils.segmentation import SourceCatalog

    given = {name: x if unit is None or x is None else u.Quantity(x, unit, copy=False) for name, x in images.items()}
    return SourceCatalog(given.pop("data"), segments, **given, **options)
