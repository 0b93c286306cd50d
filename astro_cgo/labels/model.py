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

FORMAT = 1  # of label files
UNCLASSIFIED = "unclassified"
CHECKED = "checked"
KINDS = (*CLASSES, UNCLASSIFIED)
ORIGINS = ("detector", "imported", "edited", "added")
MAX_NOTE_LENGTH = 10_000  # characters
MAX_KEY = 2**53  # of an item: the annotator's JavaScript holds no greater whole number exactly
MAX_AXIS_RATIO = 8.0  # of an ellipse that is fitted to a source: a segment one pixel wide has no minor axis


@dataclass(frozen=True)
class Item:
    """A labelled source, or a checked area.

    Parameters
    ----------
    shape : Ellipse or Polygon
        Its outline.
    kind : {'star', 'galaxy', 'artefact', 'unclassified', 'checked'}, optional
        A source's class, or ``checked`` for an area in which every source has a label.
    origin : {'detector', 'imported', 'edited', 'added'}, optional
        Whether it is as a detector or another file gave it, was changed since, or was drawn anew.
    note : str, optional
        Any text of up to 10,000 characters.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the class or the origin is unknown, or the note is too long.

    Examples
    --------
    >>> from astro_cgo.labels import Ellipse, Item
    >>> item = Item(Ellipse(20, 10, 4, 2), "galaxy", note="edge-on")
    >>> Item.from_json(item.as_json()) == item
    True
    """

    shape: Shape
    kind: str = UNCLASSIFIED
    origin: str = "imported"
    note: str = ""

    def __post_init__(self) -> None:
        if self.kind not in (*KINDS, CHECKED) or self.origin not in ORIGINS:
            raise InputError(f"the class {self.kind!r} or the origin {self.origin!r} is unknown")
        if not isinstance(self.note, str) or len(self.note) > MAX_NOTE_LENGTH:
            raise InputError(f"a note must be text of at most {MAX_NOTE_LENGTH:,} characters")

    def as_json(self) -> dict[str, Any]:
        """Describe the item in types that JSON holds.

        Returns
        -------
        dict
            Its ``shape``, ``kind``, ``origin`` and ``note``.
        """
        return {"shape": self.shape.as_json(), "kind": self.kind, "origin": self.origin, "note": self.note}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Item":
        """Make an item from its description.

        Parameters
        ----------
        value : dict
            What `as_json` returned.

        Returns
        -------
        Item
            Equal to the one that was described.
        """
        return cls(shape_from_json(value["shape"]), value["kind"], value["origin"], value["note"])


def numbered(items: Iterable[Item]) -> dict[int, Item]:
    """Return some items under the keys 1, 2 and so on."""
    return dict(enumerate(items, 1))


def is_key(value: Any) -> bool:
    """Return whether a value from a file or from the annotator's page can be an item's key."""
    return type(value) is int and 0 < value < MAX_KEY


@dataclass(frozen=True)
class Labels:
    """The labels of one image.

    Parameters
    ----------
    shape : (int, int)
        The image's height and width.
    items : dict of int to Item, optional
        The sources and the checked areas, under positive keys.
    wcs : WCS, optional
        The image's.
    request : object, optional
        The files and options by which the image is read. `read_labels` takes it from a COCO file.
    digests : tuple of str, optional
        Short hashes by which the image's bands are recognised. They too come from a COCO file.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the shape is not that of an image.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, section 5.2.2. PhD thesis, Université Gustave Eiffel.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> from astro_cgo.labels import Ellipse, Item, Labels
    >>> labels = Labels((3, 7), {1: Item(Ellipse(3, 1, 2, 1), "galaxy")})
    >>> print(labels.segmentation())
    [[0 0 0 1 0 0 0]
     [0 1 1 1 1 1 0]
     [0 0 0 1 0 0 0]]
    """

    shape: tuple[int, ...]
    items: dict[int, Item] = field(default_factory=dict, repr=False)
    wcs: Any = field(default=None, repr=False)
    request: Request | None = field(default=None, repr=False)
    digests: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if len(self.shape) != 2 or min(self.shape) < 1:
            raise InputError(f"the labelled image must have a positive height and width, not the shape {self.shape}")

    @classmethod
    def from_result(cls, result: Result) -> "Labels":
        """Fit each source of a result with an ellipse.

        The ellipse has the centre, axis ratio and angle of the source's light, and its segment's area.

        Parameters
        ----------
        result : `~astro_cgo.Result`
            What any detector found.

        Returns
        -------
        Labels
            An item for each row of the result's table, with a network's class if there is one.
        """
        table = result.to_table()

        def column(name: str) -> NDArray:
            return np.asarray(table[name], float)

        axis_ratio = np.nan_to_num(column("semimajor_axis") / column("semiminor_axis"), nan=1)
        stretch = np.sqrt(axis_ratio.clip(1, MAX_AXIS_RATIO))
        radius = np.sqrt(column("area") / np.pi)
        angle = np.nan_to_num(column("orientation"))
        ellipses = map(Ellipse, column("x_centroid"), column("y_centroid"), radius * stretch, radius / stretch, angle)

        kinds = table["class"] if "class" in table.colnames else [""] * len(table)
        items = numbered(
            Item(ellipse, str(kind) or UNCLASSIFIED, "detector") for ellipse, kind in zip(ellipses, kinds, strict=True)
        )
        return cls(result.detection_image.shape, items, result.wcs)

    @classmethod
    def from_segmentation(cls, segmentation: Any, wcs: Any = None) -> "Labels":
        """Outline each segment of an image of labels with a polygon.

        Parameters
        ----------
        segmentation : array-like or `~photutils.segmentation.SegmentationImage`
            Whole numbers. Zero, negative values and NaN are sky.
        wcs : WCS, optional
            The image's.

        Returns
        -------
        Labels
            Each item's key is its segment's label.

        Raises
        ------
        ~astro_cgo.errors.InputError
            If it is not an image of whole numbers.
        """
        values, ranks = compact(np.asarray(segmentation))
        items = {}
        for rank, (rows, columns) in enumerate(ndimage.find_objects(ranks), 1):
            outline = Polygon.trace(ranks[rows, columns] == rank, columns.start, rows.start)
            items[int(values[rank])] = Item(outline)
        return cls(ranks.shape, items, wcs)

    @property
    def sources(self) -> dict[int, Item]:
        """The items that are not checked areas."""
        return {key: item for key, item in self.items.items() if item.kind != CHECKED}

    @property
    def areas(self) -> dict[int, Item]:
        """The checked areas."""
        return {key: item for key, item in self.items.items() if item.kind == CHECKED}

    def segmentation(self) -> NDArray:
        """Draw the sources as an image of labels. Where shapes overlap, the smaller is on top.

        Returns
        -------
        ndarray of int32
            Labels from 1 on, in the order of `sources`, and 0 for sky.
        """
        return self._paint([item.shape for item in self.sources.values()])

    def checked(self) -> NDArray:
        """Find the pixels in which every source has a label.

        Returns
        -------
        ndarray of bool
            True in the checked areas, or everywhere if there is none.
        """
        shapes = [item.shape for item in self.areas.values()]
        return self._paint(shapes) > 0 if shapes else self._blank(bool) == 0

    def _blank(self, dtype: type) -> NDArray:
        check_size("the labelled image", 1, self.shape[0] * self.shape[1])
        return np.zeros(self.shape, dtype)

    def _paint(self, shapes: list[Shape]) -> NDArray:
        labels = self._blank(np.int32)
        largest_first = np.argsort([-shape.area for shape in shapes], kind="stable")
        for index in largest_first:
            box, inside = shapes[index].pixels(self.shape)
            labels[box][inside] = index + 1
        return labels

    def truth(self) -> tuple[NDArray, Table]:
        """Give the labels in the form that `~astro_cgo.evaluate.evaluate` takes.

        Returns
        -------
        segments : ndarray of int32
            As `segmentation` gives them.
        truth : `~astropy.table.Table`
            A row for each source that shows there. Its ``px`` and ``py`` are its own pixel that is nearest
            its centre. Its ``snr`` is its area, so the larger is the stronger. It is a ``target`` if it
            lies in a checked area, and is no artefact.
        """
        segments = self.segmentation()
        sources = list(self.sources.values())
        rows = []
        for label, box in enumerate(ndimage.find_objects(segments), 1):
            if box is None:  # off the image, or hidden by others
                continue
            item = sources[label - 1]
            own_pixels = np.argwhere(segments[box] == label)[:, ::-1] + (box[1].start, box[0].start)
            distance = np.hypot(*(own_pixels - item.shape.centre).T)
            px, py = own_pixels[distance.argmin()]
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
    in_sources = labels > 0
    values, ranks = np.unique(labels[in_sources], return_inverse=True)
    if labels.dtype.kind == "f" and not ((values == np.rint(values)) & (values.astype(float) < 2.0**63)).all():
        raise InputError(f"{name} is not an image of labels: its values are not whole numbers that 64 bits hold")
    ranked = np.zeros(labels.shape, np.int32)
    ranked[in_sources] = ranks + 1
    return np.pad(values, (1, 0)).astype(np.int64), ranked
