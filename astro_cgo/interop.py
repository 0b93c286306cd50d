"""photutils' own objects for a result. It is imported on first use, as the command does not need it."""

import warnings
from typing import TYPE_CHECKING, Any

import astropy.units as u
from numpy.typing import NDArray

if TYPE_CHECKING:
    from photutils.segmentation import SegmentationImage, SourceCatalog


def segmentation_image(labels: NDArray) -> "SegmentationImage":
    from photutils.segmentation import SegmentationImage

    return SegmentationImage(labels)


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
