"""From who owns each pixel to connected segments, labelled 1..N."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._kernels import regions
from .._threads import SERIAL, Threads
from .forest import roots

IRREGULAR = 4.0  # light above this S/N that no source owns goes to the nearest segment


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
        return cls(np.zeros(shape, np.int32), np.zeros(0, np.intp), np.zeros(0, np.int32), np.zeros(0))

    def areas(self) -> NDArray:
        """Return the number of pixels of each label from 1 on."""
        return np.bincount(self.labels[self.labels > 0], minlength=len(self.seed) + 1)[1:]

    def keep(self, kept: NDArray, threads: Threads = SERIAL, rank: NDArray | None = None) -> "Segments":
        """Erase the other labels, in place, and number the rest by ``rank``, or in raster order of their seeds.

        A source whose parent is erased takes that parent's parent.
        """
        order = np.flatnonzero(kept)
        order = order[np.argsort((self.seed if rank is None else rank)[order], kind="stable")]
        table = np.zeros(len(kept) + 1, np.int32)
        table[order + 1] = np.arange(1, len(order) + 1)
        relabel(self.labels, table, threads)
        heir = np.concatenate([[0], roots(np.where(kept, -1, self.parent - 1)) + 1])
        parent, columns = table[heir[self.parent[order]]], {key: value[order] for key, value in self.columns.items()}
        return Segments(self.labels, self.seed[order], parent, self.significance[order], columns)

    def extended(self, more: "Segments") -> "Segments":
        """Return these sources and then some ``more``, whose label image holds both; their columns are blank."""
        count = len(more.seed)
        rows = (
            np.concatenate([getattr(self, name), getattr(more, name)]) for name in ("seed", "parent", "significance")
        )
        seed, parent, significance = rows
        columns = {k: np.concatenate([v, np.zeros((count, *v.shape[1:]), v.dtype)]) for k, v in self.columns.items()}
        return Segments(more.labels, seed, parent, significance, columns)

    def merge(self, into: NDArray) -> "Segments":
        """Return new segments, in which each source has joined the label ``into``, unless that is 0."""
        table = np.pad(roots(into - 1) + 1, (1, 0)).astype(np.int32)
        parent = table[self.parent]
        parent[into[into > 0] - 1] = 0  # a source that takes others in may have lain on one of them, or on its child
        return replace(self, labels=table[self.labels], parent=parent).keep(into == 0)


def relabel(labels: NDArray, table: NDArray, threads: Threads = SERIAL) -> None:
    """Replace each label by table[label], in place."""
    threads.strips(lambda y0, y1: regions.relabel(labels[y0:y1].reshape(-1), table), labels.shape)


def connect(labels: NDArray, seeds: NDArray, connectivity: int) -> NDArray:
    """Return, of each label, only the connected piece that holds its seed."""
    connected = np.zeros_like(labels)
    regions.keep_seeded(labels, seeds, connectivity == 8, connected, np.empty(np.count_nonzero(labels), np.int32))
    return connected


def spread(labels: NDArray, allowed: NDArray, connectivity: int) -> None:
    """Grow the labels, in place, over every ``allowed`` pixel that they can reach."""
    free = allowed & (labels == 0)
    regions.spread(labels, free.view(np.uint8), np.flatnonzero(free), connectivity == 8)


def finish(
    owners: NDArray, table: NDArray, seeds: NDArray, more: NDArray | None, connectivity: int, threads: Threads
) -> NDArray:
    """Make connected segments of table[owners], which is used up, and grow them over the pixels of ``more``."""
    relabel(owners, table, threads)
    labels = connect(owners, seeds, connectivity)
    spread(labels, owners > 0 if more is None else (owners > 0) | more, connectivity)
    return labels


def label_islands(footprint: NDArray, connectivity: int) -> tuple[NDArray, int]:
    """Label the connected regions of a footprint, in raster order of their first pixels."""
    return ndimage.label(footprint, ndimage.generate_binary_structure(2, connectivity // 4), np.int32)
