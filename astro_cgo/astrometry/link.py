"""From an image's pixels to those of a deeper or sharper reference, which keeps its own grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .alignment import checked_grid
from .grid import Grid, convert, on_image, pixel_area


@dataclass(frozen=True)
class Link:
    """Two grids. Without a WCS on both, they are one. ``note`` says how they were matched."""

    image: Grid
    reference: Grid
    note: str = ""

    @classmethod
    def make(cls, image: Grid, reference: Grid) -> "Link":
        """Link two grids, checking their WCSs against their sources."""
        if image.wcs is None or reference.wcs is None:
            if image.shape != reference.shape:
                raise InputError(
                    f"the image and the reference have different shapes, {image.shape} and {reference.shape}, and "
                    "not both have a WCS to register them by"
                )
            return cls(Grid(image.shape, None), Grid(image.shape, None), "reference: no WCS, so taken to be aligned")
        image, remark = checked_grid(image, reference)
        link = cls(image, reference, f"reference: registered by WCS{remark}")
        # Either may be so small that it falls between the other's lattice points.
        image_on_reference = on_image(link.to_reference(_lattice(image.shape)), reference.shape).any()
        if not (image_on_reference or on_image(link.to_image(_lattice(reference.shape)), image.shape).any()):
            raise InputError("the reference does not overlap the image on the sky")
        return link

    @property
    def scale(self) -> float:
        """How many of the reference's pixels lie along one of the image's."""
        return 1.0 if self.image.wcs is None else (pixel_area(self.image) / pixel_area(self.reference)) ** 0.5

    def to_reference(self, places: NDArray) -> NDArray:
        """Take rows of (x, y) from the image's pixels to the reference's."""
        return places if self.image.wcs is None else convert(places, self.image.wcs, self.reference.wcs)

    def to_image(self, places: NDArray) -> NDArray:
        """Take rows of (x, y) from the reference's pixels to the image's."""
        return places if self.image.wcs is None else convert(places, self.reference.wcs, self.image.wcs)


def _lattice(shape: tuple[int, ...], side: int = 16) -> NDArray:
    """Return rows of (x, y) that cover an image evenly, from corner to corner."""
    shares = np.indices((side, side)).reshape(2, -1).T / (side - 1)
    return shares * (np.array(shape[::-1]) - 1)
