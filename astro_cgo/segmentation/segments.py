"""From who owns each pixel to connected segments, labelled 1..N."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._kernels import regions
from .._threads import SERIAL, Threads
from ..errors import InputError
from .forest import roots

MASK = 20  # samples along each side of a network's soft mask; part of the formats of models and results
MAX_COORDINATE = 2**31  # pixels; no image is this large


@dataclass(frozen=True)
class Segments:
    """A label image and, for each label from 1 on, what detection knows of it.

    ``seed`` is the flat index of a pixel near its centre, ``parent`` the label that it lies on (or
    0), and ``significance`` its S/N in the channel that found it. ``columns`` holds whatever else
    the detector has to say of each source; the table leaves out those with more than one axis.
    """

    labels: NDArray
    seed: NDArray
    parent: NDArray
    significance: NDArray
    columns: dict[str, NDArray] = field(default_factory=dict)

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Segments":
        """Return an image of sky alone."""
        return cls(np.zeros(shape, np.int32), np.zeros(0, np.intp), np.zeros(0, np.int32), np.zeros(0))

    def check(self, origin: str) -> None:
        """Raise an `InputError` that names ``origin``, unless these segments are safe to index by.

        Kernels use labels, seeds and parents as indices without checking them, so call this on any
        segments that come from a file. It reads the label image once.
        """
        if problem := self._column_problem() or self._index_problem() or self._soft_mask_problem():
            raise InputError(f"{origin} is damaged or was edited: {problem}")

    def _column_problem(self) -> str | None:
        """Say what is wrong with the arrays' types and lengths, if anything."""
        if self.labels.ndim != 2 or self.labels.dtype.kind not in "iu":
            return "its labels are not a 2-D image of integers"
        for name, column in (("seed", self.seed), ("parent", self.parent)):
            if column.ndim != 1 or column.dtype.kind not in "iu":
                return f"its column {name!r} does not hold one integer for each source"
        if self.significance.ndim != 1 or self.significance.dtype.kind not in "iuf":
            return "its column 'significance' does not hold one number for each source"
        for name, column in ({"parent": self.parent, "significance": self.significance} | self.columns).items():
            if column.shape[:1] != self.seed.shape:
                return f"its column {name!r} does not have a row for each of the {len(self.seed)} sources"
        return None

    def _index_problem(self) -> str | None:
        """Say which label, seed or parent points outside its range, if any."""
        count = len(self.seed)
        if (label := first_outside(self.labels, count)) is not None:
            return f"it holds the label {label}, but lists {count} sources"
        if (seed := first_outside(self.seed, self.labels.size - 1)) is not None:
            return f"a source's seed, pixel {seed}, is off the image"
        if (parent := first_outside(self.parent, count)) is not None:
            return f"a source's parent is {parent}, but it lists {count} sources"
        return None

    def _soft_mask_problem(self) -> str | None:
        """Say why the networks' soft masks cannot be drawn, if there are any and they cannot."""
        if "window" not in self.columns and "mask" not in self.columns:
            return None
        for name, shape in (("window", (4,)), ("mask", (MASK, MASK))):
            column = self.columns.get(name)
            if column is None or column.dtype.kind != "f" or column.shape[1:] != shape:
                return f"its column {name!r} does not hold floats of shape {shape} for each source"
        windows = self.columns["window"]
        half_sides = windows[:, 2:]
        if not (np.abs(windows) < MAX_COORDINATE).all() or (half_sides < 0).any():
            return "its column 'window' holds a box that is not finite, or has a negative size"
        return None

    def areas(self) -> NDArray:
        """Return the number of pixels of each label from 1 on."""
        return np.bincount(self.labels[self.labels > 0], minlength=len(self.seed) + 1)[1:]

    def keep(self, kept: NDArray, threads: Threads = SERIAL, rank: NDArray | None = None) -> "Segments":
        """Erase the other labels, in place, and number the rest by ``rank``, or in raster order of their seeds.

        A source whose parent is erased takes that parent's parent.
        """
        sort_key = self.seed if rank is None else rank
        rows = np.flatnonzero(kept)
        rows = rows[np.argsort(sort_key[rows], kind="stable")]
        new_label = np.zeros(len(kept) + 1, np.int32)
        new_label[rows + 1] = np.arange(1, len(rows) + 1)
        relabel(self.labels, new_label, threads)

        # For each old label, the first of itself and its ancestors that is kept. If none is, it is one that is erased.
        first_kept = np.concatenate([[0], roots(np.where(kept, -1, self.parent - 1)) + 1])
        parent = new_label[first_kept[self.parent[rows]]]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Segments(self.labels, self.seed[rows], parent, self.significance[rows], columns)

    def extended(self, more: "Segments") -> "Segments":
        """Return these sources and then some ``more``, whose label image holds both; their columns are blank."""
        columns = {}
        for name, column in self.columns.items():
            blank = np.zeros((len(more.seed), *column.shape[1:]), column.dtype)
            columns[name] = np.concatenate([column, blank])
        return Segments(
            labels=more.labels,
            seed=np.concatenate([self.seed, more.seed]),
            parent=np.concatenate([self.parent, more.parent]),
            significance=np.concatenate([self.significance, more.significance]),
            columns=columns,
        )

    def merge(self, into: NDArray) -> "Segments":
        """Return new segments, in which each source has joined the label ``into``, unless that is 0."""
        final_label = np.pad(roots(into - 1) + 1, (1, 0)).astype(np.int32)
        parent = final_label[self.parent]
        parent[into[into > 0] - 1] = 0  # a source that takes others in may have lain on one of them, or on its child
        return replace(self, labels=final_label[self.labels], parent=parent).keep(into == 0)


def first_outside(indices: NDArray, highest: int) -> int | None:
    """Return one of the integer ``indices`` that is not within 0..highest, or None if all are."""
    if not indices.size:
        return None
    # Read as unsigned, a negative number exceeds every positive one, so one pass tests both ends.
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    if int(unsigned.max()) <= min(highest, np.iinfo(indices.dtype).max):
        return None
    return int(indices.flat[unsigned.argmax()])


def relabel(labels: NDArray, table: NDArray, threads: Threads = SERIAL) -> None:
    """Replace each label by table[label], in place. The table must have an entry for every label."""
    threads.strips(lambda y0, y1: regions.relabel(labels[y0:y1].reshape(-1), table), labels.shape)


def connect(labels: NDArray, seeds: NDArray, connectivity: int) -> NDArray:
    """Return, of each label, only the connected piece that holds its seed."""
    connected = np.zeros_like(labels)
    stack = np.empty(np.count_nonzero(labels), np.int32)
    regions.keep_seeded(labels, seeds, connectivity == 8, connected, stack)
    return connected


def spread(labels: NDArray, allowed: NDArray, connectivity: int) -> None:
    """Grow the labels, in place, over every ``allowed`` pixel that they can reach."""
    free = allowed & (labels == 0)
    regions.spread(labels, free.view(np.uint8), np.flatnonzero(free), connectivity == 8)


def connected_segments(
    owners: NDArray, label_of_owner: NDArray, seeds: NDArray, extra: NDArray | None, connectivity: int, threads: Threads
) -> NDArray:
    """Return one connected segment about each seed, from an image of each pixel's owner, which is used up.

    A piece that is cut off from its seed goes to the segments that it touches, and so do the ``extra`` pixels.
    """
    relabel(owners, label_of_owner, threads)
    labels = connect(owners, seeds, connectivity)
    spread(labels, owners > 0 if extra is None else (owners > 0) | extra, connectivity)
    return labels


def label_islands(footprint: NDArray, connectivity: int) -> tuple[NDArray, int]:
    """Label the connected regions of a footprint, in raster order of their first pixels."""
    neighbourhood = ndimage.generate_binary_structure(2, 2 if connectivity == 8 else 1)
    return ndimage.label(footprint, neighbourhood, np.int32)
