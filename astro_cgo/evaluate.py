"""Score a segmentation against the truth: precision, recall, F1 and overlap."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from .errors import InputError

__all__ = ["Score", "evaluate"]


@dataclass(frozen=True)
class Score:
    """How well a segmentation matches the truth.

    Attributes
    ----------
    precision, recall, f1 : float
        Equation 3.18 of Nguyen (2021).
    iou : float
        The mean over the targets of the intersection over union of the found and the true
        segment, taken as 0 for a missed target.
    matches : ndarray
        For each row of the truth, the label of the segment matched to it, or 0.
    overlaps : ndarray
        For each row of the truth, its intersection over union.
    false : ndarray
        The labels of the false segments.
    """

    precision: float
    recall: float
    f1: float
    iou: float
    matches: NDArray = field(repr=False)
    overlaps: NDArray = field(repr=False)
    false: NDArray = field(repr=False)

    def __str__(self) -> str:
        return f"F1 {self.f1:.3f}, precision {self.precision:.3f}, recall {self.recall:.3f}, IoU {self.iou:.3f}"


def evaluate(segmentation: Any, segments: NDArray, truth: Table) -> Score:
    """Score a segmentation.

    Each true source stands for one pixel. A segment matches the strongest source whose pixel it
    holds, and is false if it holds none.

    Parameters
    ----------
    segmentation : `~photutils.segmentation.SegmentationImage`, ndarray or None
        The labels to score; None if nothing was found.
    segments : ndarray
        The true labels.
    truth : `~astropy.table.Table`
        The true sources, with the columns ``label``, ``px``, ``py`` and ``snr``. If there is a
        boolean column ``target``, a match to another source counts neither way. If there is one
        named ``visible``, those sources are matched first. If ``truth.meta["EDGE"]`` is set, no
        segment centred within that many pixels of the edge is false.
    """
    labels = np.zeros_like(segments) if segmentation is None else np.asarray(segmentation)
    if labels.shape != segments.shape:
        raise InputError(f"the segmentation has shape {labels.shape} but the true segments have {segments.shape}")
    target, visible = (
        np.asarray(truth[name], bool) if name in truth.colnames else np.ones(len(truth), bool)
        for name in ("target", "visible")
    )
    area = np.bincount(labels.ravel())
    held = labels[truth["py"], truth["px"]]
    weakest_first = np.lexsort((truth["snr"], visible))
    rank_of = np.full(len(area), -1)
    np.maximum.at(rank_of, held[weakest_first], np.arange(len(truth)))
    matched = np.flatnonzero(rank_of[1:] >= 0) + 1
    rows = weakest_first[rank_of[matched]]
    matches = np.zeros(len(truth), int)
    matches[rows] = matched

    counted = (rank_of < 0) & (area > 0)
    counted[0] = False
    edge = truth.meta.get("EDGE", 0)
    for size, coordinate in zip(labels.shape, np.indices(labels.shape), strict=True):
        centre = np.bincount(labels.ravel(), coordinate.ravel()) / np.maximum(area, 1)
        counted &= (centre >= edge) & (centre < size - edge)

    true_label = np.full(len(area), -1)
    true_label[matched] = truth["label"][rows]
    common = np.bincount(labels[true_label[labels] == segments], minlength=len(area))[matched]
    true_area = np.bincount(segments.ravel(), minlength=true_label.max() + 1)[true_label[matched]]
    overlaps = np.zeros(len(truth))
    overlaps[rows] = common / (area[matched] + true_area - common)

    hits, false, targets = np.count_nonzero(matches[target]), np.flatnonzero(counted), int(target.sum())
    return Score(
        precision=hits / max(hits + len(false), 1),
        recall=hits / max(targets, 1),
        f1=2 * hits / max(hits + len(false) + targets, 1),
        iou=float(overlaps[target].sum()) / max(targets, 1),
        matches=matches,
        overlaps=overlaps,
        false=false,
    )
