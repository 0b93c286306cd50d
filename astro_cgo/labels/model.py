"""What is known of an image's sources, whatever file it is kept in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy import ndimage

from ..detectors.networks.layout import CLASSES
from ..errors import InputError
from ..image.limits import check_size
from ..io.request import Request
from ..result import Result
from .shapes import Ellipse, Polygon, Shape, shape_from_json

UNCLASSIFIED, CHECKED = "unclassified", "checked"
KINDS = (*CLASSES, UNCLASSIFIED)
ORIGINS = ("detector", "imported", "edited", "added")
LONGEST_NOTE = 10_000
MOST_ELONGATED = 8.0  # of an ellipse that is fitted to a source


@dataclass(frozen=True)
class Item:
    """A source, or a checked area.

    Attributes
    ----------
    shape : `Ellipse` or `Polygon`
    kind : {'star', 'galaxy', 'artefact', 'unclassified', 'checked'}
    origin : {'detector', 'imported', 'edited', 'added'}
        Whether it is as a detector or another file gave it, was changed since, or was drawn anew.
    note : str
    """

    shape: Shape
    kind: str = UNCLASSIFIED
    origin: str = "imported"
    note: str = ""

    def __post_init__(self) -> None:
        if self.kind not in (*KINDS, CHECKED) or self.origin not in ORIGINS:
            raise InputError(f"the class {self.kind!r} or the origin {self.origin!r} is unknown")
        if not isinstance(self.note, str) or len(self.note) > LONGEST_NOTE:
            raise InputError(f"a note must be text of at most {LONGEST_NOTE:,} characters")

    def as_json(self) -> dict[str, Any]:
        return {"shape": self.shape.as_json(), "kind": self.kind, "origin": self.origin, "note": self.note}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Item":
        return cls(shape_from_json(value["shape"]), value["kind"], value["origin"], value["note"])


def numbered(items: Iterable[Item]) -> dict[int, Item]:
    return dict(enumerate(items, 1))


@dataclass(frozen=True)
class Labels:
    """The labels of one image.

    Attributes
    ----------
    shape : (int, int)
        The image's height and width.
    items : dict of int to `Item`
    wcs : WCS or None
    request
        How to read the image, if that is known.
    digests : tuple of str
        By which its bands are recognised.
    """

    shape: tuple[int, ...]
    items: dict[int, Item] = field(default_factory=dict, repr=False)
    wcs: Any = field(default=None, repr=False)
    request: Request | None = field(default=None, repr=False)
    digests: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def from_result(cls, result: Result) -> "Labels":
        """Fit each source with an ellipse: of its light's centre and shape, and its segment's area."""
        table = result.to_table()
        x, y, major, minor, angle, area = (
            np.asarray(table[name], float)
            for name in ("x_centroid", "y_centroid", "semimajor_axis", "semiminor_axis", "orientation", "area")
        )
        stretch, radius = np.sqrt(np.nan_to_num(major / minor, nan=1).clip(1, MOST_ELONGATED)), np.sqrt(area / np.pi)
        kinds = table["class"] if "class" in table.colnames else [""] * len(table)
        rows = zip(x, y, radius * stretch, radius / stretch, np.nan_to_num(angle), kinds, strict=True)
        items = numbered(Item(Ellipse(*row[:5]), str(row[5]) or UNCLASSIFIED, "detector") for row in rows)
        return cls(result.detection_image.shape, items, result.wcs)

    @classmethod
    def from_segmentation(cls, segmentation: Any, wcs: Any = None) -> "Labels":
        """Outline each segment with a polygon, which keeps its label."""
        values, labels = compact(np.asarray(segmentation))
        items = {
            int(values[index]): Item(Polygon.trace(labels[box] == index, box[1].start, box[0].start))
            for index, box in enumerate(ndimage.find_objects(labels), 1)
        }
        return cls(labels.shape, items, wcs)

    @property
    def sources(self) -> dict[int, Item]:
        """The items that are not checked areas."""
        return {key: item for key, item in self.items.items() if item.kind != CHECKED}

    @property
    def areas(self) -> dict[int, Item]:
        """The checked areas."""
        return {key: item for key, item in self.items.items() if item.kind == CHECKED}

    def segmentation(self) -> NDArray:
        """Return labels from 1 on, in the order of `sources`. Where shapes overlap, the smaller is on top."""
        return self._paint([item.shape for item in self.sources.values()])

    def checked(self) -> NDArray:
        """Return the pixels in which the labels are complete: all of them, if no area is marked."""
        shapes = [item.shape for item in self.areas.values()]
        return self._paint(shapes) > 0 if shapes else np.ones(self.shape, bool)

    def _paint(self, shapes: list[Shape]) -> NDArray:
        check_size("the labelled image", 1, self.shape[0] * self.shape[1])
        labels = np.zeros(self.shape, np.int32)
        for index in np.argsort([-shape.area for shape in shapes], kind="stable"):
            box, inside = shapes[index].pixels(self.shape)
            labels[box][inside] = index + 1
        return labels

    def truth(self) -> tuple[NDArray, Table]:
        """Return the true segments and sources as `~astro_cgo.evaluate.evaluate` takes them.

        A source stands for its own pixel that is nearest its centre, and the larger is the stronger.
        The targets are those in the checked areas, but for artefacts.
        """
        segments, sources, rows = self.segmentation(), list(self.sources.values()), []
        for label, box in enumerate(ndimage.find_objects(segments), 1):
            if box is not None:
                item = sources[label - 1]
                own = np.argwhere(segments[box] == label)[:, ::-1] + (box[1].start, box[0].start)
                px, py = own[np.hypot(*(own - item.shape.centre).T).argmin()]
                rows.append((label, px, py, item.shape.area, item.kind))
        truth = Table(rows=rows or None, names=("label", "px", "py", "snr", "kind"), dtype=(int, int, int, float, str))
        truth["target"] = self.checked()[truth["py"], truth["px"]] & (truth["kind"] != "artefact")
        return segments, truth


def compact(labels: NDArray, name: str = "the segmentation") -> tuple[NDArray, NDArray]:
    """Return the values in a user's label image, from 0 up, and the image with their ranks in their place.

    NaN and negative values, which some programs give to blank pixels, are sky.
    """
    if labels.ndim != 2 or labels.dtype.kind not in "biuf":
        raise InputError(f"{name} is not an image of labels: it has the shape {labels.shape}")
    inside = labels > 0
    values, ranks = np.unique(labels[inside], return_inverse=True)
    if labels.dtype.kind == "f" and (np.isinf(values).any() or (values != np.rint(values)).any()):
        raise InputError(f"{name} is not an image of labels: its values are not whole numbers")
    result = np.zeros(labels.shape, np.int32)
    result[inside] = ranks + 1
    return np.pad(values, (1, 0)).astype(np.int64), result
