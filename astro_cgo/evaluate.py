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
    """How well a segmentation matches the truth.

    Attributes
    ----------
    matches : ndarray
        For each row of the truth, the label of the segment matched to it, or 0.
    overlaps : ndarray
        For each row of the truth, the intersection over union of the found and the true segment:
        0 if it is missed, and NaN if there are no true segments.
    false : ndarray
        The labels of the false segments.
    target : bool ndarray
        Which rows of the truth count.
    """

    matches: NDArray = field(repr=False)
    overlaps: NDArray = field(repr=False)
    false: NDArray = field(repr=False)
    target: NDArray = field(repr=False)

    @classmethod
    def pooled(cls, scores: Sequence["Score"]) -> "Score":
        """Return the score of several images taken together."""
        return cls(*(np.concatenate([getattr(score, part.name) for score in scores]) for part in fields(cls)))

    @property
    def missed(self) -> int:
        """The number of targets with no segment of their own."""
        return int(np.count_nonzero(self.matches[self.target] == 0))

    @property
    def found(self) -> int:
        """The number of the other targets."""
        return int(np.count_nonzero(self.matches[self.target]))

    @property
    def precision(self) -> float:
        """Equation 3.18 of Nguyen (2021), as are `recall` and `f1`."""
        return self.found / max(self.found + len(self.false), 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.found + self.missed, 1)

    @property
    def f1(self) -> float:
        return 2 * self.found / max(2 * self.found + self.missed + len(self.false), 1)

    @property
    def iou(self) -> float:
        """The mean of the targets' `overlaps`."""
        return float(self.overlaps[self.target].sum()) / max(self.found + self.missed, 1)

    def __str__(self) -> str:
        overlap = f", IoU {self.iou:.3f}" * (not math.isnan(self.iou))
        return f"F1 {self.f1:.3f}, precision {self.precision:.3f}, recall {self.recall:.3f}{overlap}"

    def __repr__(self) -> str:
        return f"<Score {self}>"


def evaluate(segmentation: Any, segments: NDArray | None, truth: Table, *, within: NDArray | None = None) -> Score:
    """Score a segmentation.

    Each true source stands for one pixel. A segment matches the strongest source whose pixel it
    holds, and is false if it holds none.

    Parameters
    ----------
    segmentation : `~photutils.segmentation.SegmentationImage`, ndarray or None
        The labels to score; None if nothing was found.
    segments : ndarray or None
        The true labels, if they are known.
    truth : `~astropy.table.Table`
        The true sources, with the columns ``label``, ``px``, ``py`` and ``snr``. If there is a
        boolean column ``target``, a match to another source counts neither way. If there is one
        named ``visible``, those sources are matched first. If ``truth.meta["EDGE"]`` is set, no
        segment centred within that many pixels of the edge is false.
    within : bool ndarray, optional
        The pixels in which the truth is complete. Sources and segments centred elsewhere count neither way.
    """
    labels = np.zeros_like(segments) if segmentation is None else np.asarray(segmentation)
    if labels.ndim != 2 or (segments is not None and labels.shape != segments.shape):
        raise InputError(f"the segmentation has shape {labels.shape} but the true segments have {np.shape(segments)}")
    target, visible = (
        np.asarray(truth[name], bool) if name in truth.colnames else np.ones(len(truth), bool)
        for name in ("target", "visible")
    )
    y, x = np.nonzero(labels)
    own = labels[y, x]
    area = np.bincount(own, minlength=1)
    weakest_first = np.lexsort((truth["snr"], visible))
    rank_of = np.full(len(area), -1)
    np.maximum.at(rank_of, labels[truth["py"], truth["px"]][weakest_first], np.arange(len(truth)))
    matched = np.flatnonzero(rank_of[1:] >= 0) + 1
    rows = weakest_first[rank_of[matched]]
    matches = np.zeros(len(truth), int)
    matches[rows] = matched

    centres = np.array([np.bincount(own, part, len(area)) for part in (y, x)]) / np.maximum(area, 1)
    edge = truth.meta.get("EDGE", 0)
    counted = (rank_of < 0) & (area > 0) & ((edge <= centres.T) & (np.array(labels.shape) - edge > centres.T)).all(1)
    if within is not None:
        counted &= within[*np.rint(centres).astype(int)]
        target = target & within[truth["py"], truth["px"]]

    overlaps = np.full(len(truth), np.nan if segments is None else 0.0)
    if segments is not None:
        true_label = np.full(len(area), -1)
        true_label[matched] = truth["label"][rows]
        common = np.bincount(own[true_label[own] == segments[y, x]], minlength=len(area))[matched]
        true_area = np.bincount(segments[segments > 0], minlength=true_label.max() + 1)[true_label[matched]]
        overlaps[rows] = common / (area[matched] + true_area - common)
    return Score(matches, overlaps, np.flatnonzero(counted), target)


def precision_recall(score: Score, ranks: NDArray) -> Table:
    """Return the ``precision`` and the ``recall`` of the segments whose rank is at least each ``threshold``.

    ``ranks[label - 1]`` says how sure a segment is, as its score or its S/N does.
    """
    hits = score.matches[score.target & (score.matches > 0)]
    values = np.nan_to_num(np.asarray(ranks, float)[np.concatenate([hits, score.false]) - 1], nan=-np.inf)
    thresholds, step = np.unique(-values, return_inverse=True)
    found, kept = (np.bincount(part, minlength=len(thresholds)).cumsum() for part in (step[: len(hits)], step))
    return Table({"threshold": -thresholds, "precision": found / kept, "recall": found / max(score.target.sum(), 1)})
