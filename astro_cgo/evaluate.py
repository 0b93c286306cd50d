"""Score a segmentation against the truth: precision, recall, F1 and overlap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from .errors import InputError

__all__ = ["Score", "evaluate", "precision_recall"]


@dataclass(frozen=True)
class Score:
    """How well a segmentation matches the truth, as `evaluate` returns it.

    Parameters
    ----------
    matches : ndarray of int
        For each row of the truth, the label of the segment matched to it, or 0.
    overlaps : ndarray of float
        For each row of the truth, the intersection over union of the found and the true segment:
        0 if it is missed, and NaN if there are no true segments.
    false : ndarray of int
        The labels of the false segments.
    target : ndarray of bool
        Which rows of the truth count.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, equation 3.18. PhD thesis, Université Gustave Eiffel.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> from astro_cgo.evaluate import evaluate
    >>> from astro_cgo.simulate import simulate_field
    >>> field = simulate_field(shape=(128, 128))
    >>> score = evaluate(field.segments, field.segments, field.truth)
    >>> score.recall, score.missed, score.iou
    (1.0, 0, 1.0)
    """

    matches: NDArray = field(repr=False)
    overlaps: NDArray = field(repr=False)
    false: NDArray = field(repr=False)
    target: NDArray = field(repr=False)

    @classmethod
    def pooled(cls, scores: Sequence["Score"]) -> "Score":
        """Take the scores of several images together.

        Parameters
        ----------
        scores : sequence of Score
            One or more.

        Returns
        -------
        Score
            Its arrays are theirs, joined end to end, so its counts are their sums.
        """
        return cls(*(np.concatenate([getattr(score, part.name) for score in scores]) for part in fields(cls)))

    @property
    def missed(self) -> int:
        """The number of targets with no segment of their own."""
        return int(np.count_nonzero(self.matches[self.target] == 0))

    @property
    def found(self) -> int:
        """The number of targets with a segment of their own."""
        return int(np.count_nonzero(self.matches[self.target]))

    @property
    def precision(self) -> float:
        """The found targets, over those and the false segments."""
        return self.found / max(self.found + len(self.false), 1)

    @property
    def recall(self) -> float:
        """The found targets, over all targets."""
        return self.found / max(self.found + self.missed, 1)

    @property
    def f1(self) -> float:
        """The harmonic mean of `precision` and `recall`."""
        return 2 * self.found / max(2 * self.found + self.missed + len(self.false), 1)

    @property
    def iou(self) -> float:
        """The mean of the targets' ``overlaps``."""
        return float(self.overlaps[self.target].sum()) / max(self.found + self.missed, 1)

    def __str__(self) -> str:
        text = f"F1 {self.f1:.3f}, precision {self.precision:.3f}, recall {self.recall:.3f}"
        return text if math.isnan(self.iou) else f"{text}, IoU {self.iou:.3f}"

    def __repr__(self) -> str:
        return f"<Score {self}>"


def evaluate(segmentation: Any, segments: NDArray | None, truth: Table, *, within: NDArray | None = None) -> Score:
    """Score a segmentation against the true sources.

    Each true source stands for one pixel. A segment matches the strongest source whose pixel it
    holds, and is false if it holds none.

    Parameters
    ----------
    segmentation : `~photutils.segmentation.SegmentationImage`, ndarray of int or None
        The labels to score; None if nothing was found.
    segments : ndarray of int or None
        The true labels, if they are known.
    truth : `~astropy.table.Table`
        The true sources, with the columns ``label``, ``px``, ``py`` and ``snr``. If there is a
        boolean column ``target``, a match to another source counts neither way. If there is one
        named ``visible``, those sources are matched first. If ``truth.meta["EDGE"]`` is set, no
        segment centred within that many pixels of the edge is false.
    within : ndarray of bool, optional
        The pixels in which the truth is complete. Sources and segments centred elsewhere count neither way.

    Returns
    -------
    Score
        The matches, with the figures that follow from them.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the images differ in shape or do not hold labels, or a source lies off them.

    References
    ----------
    Nguyen, T. X. (2021). *Object Detection using Component-Graphs and ConvNets with Application to
    Astronomical Images*, equation 3.18. PhD thesis, Université Gustave Eiffel.
    https://theses.hal.science/tel-03622555v1

    Examples
    --------
    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.evaluate import evaluate
    >>> from astro_cgo.simulate import simulate_field
    >>> field = simulate_field(shape=(256, 256))
    >>> evaluate(CGODetector()(field.data), field.segments, field.truth).f1 > 0.8
    True
    """
    labels = _checked_labels(segmentation, segments, truth, within)
    px, py = np.asarray(truth["px"]), np.asarray(truth["py"])

    # Segments are counted by their rank among the labels, so that no array is as long as the greatest label.
    y, x = np.nonzero(labels)
    found_labels, segment_of_pixel, area = np.unique(labels[y, x], return_inverse=True, return_counts=True)
    source_of_segment = _strongest_sources(found_labels, labels[py, px], truth)
    matched = source_of_segment >= 0
    matched_sources = source_of_segment[matched]
    matches = np.zeros(len(truth), int)
    matches[matched_sources] = found_labels[matched]

    centre_y, centre_x = (np.bincount(segment_of_pixel, part) / area for part in (y, x))
    edge = truth.meta.get("EDGE", 0)
    height, width = labels.shape
    is_false = (
        ~matched & (centre_x >= edge) & (centre_x < width - edge) & (centre_y >= edge) & (centre_y < height - edge)
    )
    target = _flag(truth, "target")
    if within is not None:
        is_false &= within[np.rint(centre_y).astype(int), np.rint(centre_x).astype(int)]
        target = target & within[py, px]

    overlaps = np.full(len(truth), np.nan if segments is None else 0.0)
    if segments is not None:
        true_label = np.full(len(found_labels), -1)
        true_label[matched] = truth["label"][matched_sources]
        agrees = true_label[segment_of_pixel] == segments[y, x]
        common = np.bincount(segment_of_pixel[agrees], minlength=len(area))[matched]
        union = area[matched] + _areas(segments, true_label[matched]) - common
        overlaps[matched_sources] = common / union
    return Score(matches, overlaps, found_labels[is_false].astype(int), target)


def _checked_labels(segmentation: Any, segments: NDArray | None, truth: Table, within: NDArray | None) -> NDArray:
    """Return the labels to score as an array, if the other arguments fit it."""
    px, py = np.asarray(truth["px"]), np.asarray(truth["py"])
    shapes = {"the true segments": segments, "within": within}
    shapes = {name: np.shape(image) for name, image in shapes.items() if image is not None}
    if segmentation is None:
        holding_the_sources = py.max(initial=0) + 1, px.max(initial=0) + 1
        segmentation = np.zeros(next(iter(shapes.values()), holding_the_sources), np.int8)

    labels = np.asarray(segmentation)
    if labels.ndim != 2 or labels.dtype.kind not in "biu" or labels.min(initial=0) < 0:
        raise InputError("the segmentation must be an image of whole numbers, with 0 for sky and none below")
    for name, shape in shapes.items():
        if shape != labels.shape:
            raise InputError(f"the segmentation has shape {labels.shape}, but that of {name} is {shape}")
    height, width = labels.shape
    if off_image := np.count_nonzero((px < 0) | (px >= width) | (py < 0) | (py >= height)):
        raise InputError(f"{off_image} of the true sources lie off the {width} x {height} pixels: leave them out")
    return labels


def _flag(truth: Table, name: str) -> NDArray:
    """Return a boolean column, which is all true if it is absent."""
    return np.asarray(truth[name], bool) if name in truth.colnames else np.ones(len(truth), bool)


def _strongest_sources(found_labels: NDArray, label_of_source: NDArray, truth: Table) -> NDArray:
    """Return the row of the strongest true source in each segment, or -1. Any visible one beats a hidden one."""
    weakest_first = np.lexsort((truth["snr"], _flag(truth, "visible")))
    weakest_first = weakest_first[label_of_source[weakest_first] > 0]
    segment_of_source = np.searchsorted(found_labels, label_of_source[weakest_first])
    best_rank = np.full(len(found_labels), -1)
    np.maximum.at(best_rank, segment_of_source, np.arange(len(weakest_first)))
    return np.append(weakest_first, -1)[best_rank]


def _areas(segments: NDArray, labels: NDArray) -> NDArray:
    """Return the number of pixels that each of some labels has, which may be 0."""
    ordered = np.sort(segments[segments > 0])
    return np.searchsorted(ordered, labels, "right") - np.searchsorted(ordered, labels, "left")


def precision_recall(score: Score, ranks: NDArray) -> Table:
    """Trace the curve of precision against recall, as ever less sure segments are kept.

    Parameters
    ----------
    score : Score
        That of one image.
    ranks : array-like
        How sure each segment is, as its score or its S/N says: ``ranks[label - 1]``. NaN is the least sure.

    Returns
    -------
    `~astropy.table.Table`
        The ``precision`` and the ``recall`` of the segments whose rank is at least each ``threshold``,
        from the highest down.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If a segment has no rank.

    Examples
    --------
    >>> from astro_cgo import CGODetector
    >>> from astro_cgo.evaluate import evaluate, precision_recall
    >>> from astro_cgo.simulate import simulate_field
    >>> field = simulate_field(shape=(256, 256))
    >>> segmentation = CGODetector()(field.data)
    >>> score = evaluate(segmentation, field.segments, field.truth)
    >>> curve = precision_recall(score, segmentation.areas)
    >>> print(curve["recall"][-1] == score.recall)
    True
    """
    true_labels = score.matches[score.target & (score.matches > 0)]
    counted_labels = np.concatenate([true_labels, score.false])
    if counted_labels.max(initial=0) > len(ranks):
        raise InputError(f"ranks has {len(ranks)} values, but the labels reach {counted_labels.max()}")
    counted_ranks = np.nan_to_num(np.asarray(ranks, float)[counted_labels - 1], nan=-np.inf)

    negated_thresholds, step_of_segment = np.unique(-counted_ranks, return_inverse=True)
    n_steps = len(negated_thresholds)
    n_kept = np.bincount(step_of_segment, minlength=n_steps).cumsum()
    n_true = np.bincount(step_of_segment[: len(true_labels)], minlength=n_steps).cumsum()
    n_targets = max(score.target.sum(), 1)
    return Table({"threshold": -negated_thresholds, "precision": n_true / n_kept, "recall": n_true / n_targets})
