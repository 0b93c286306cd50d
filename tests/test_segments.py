"""Segments, and the checks that guard the kernels from a damaged copy of them."""

from dataclasses import replace

import numpy as np
import pytest

from astro_cgo.errors import InputError
from astro_cgo.segmentation.segments import MASK, Segments

LABELS = np.array([[1, 1, 0, 2], [0, 3, 0, 2]], np.int32)
SOFT = {"window": np.ones((3, 4)), "mask": np.zeros((3, MASK, MASK), np.float32)}
SOUND = Segments(LABELS, np.array([0, 3, 5]), np.array([0, 1, 2], np.int32), np.ones(3), SOFT)


@pytest.mark.parametrize("dtype", ["i4", ">i4", "i8", "u1", ">i2"])
def test_sound_segments_pass(dtype):
    assert replace(SOUND, labels=LABELS.astype(dtype)).check("file") is None
    assert Segments.none((0, 5)).check("file") is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": LABELS * 99999999}, "label 299999997"),
        ({"labels": np.where(LABELS == 2, -1, LABELS)}, "label -1"),
        ({"labels": LABELS.astype(float)}, "2-D image of integers"),
        ({"labels": LABELS[None]}, "2-D image of integers"),
        ({"seed": np.array([0, 3, 8])}, "off the image"),
        ({"seed": np.array([0, -3, 5])}, "off the image"),
        ({"seed": np.array([0, np.nan, 5])}, "'seed'"),
        ({"parent": np.array([0, 4, 0])}, "parent is 4"),
        ({"parent": np.array([0, -1, 0])}, "parent is -1"),
        ({"significance": np.ones(2)}, "'significance'"),
        ({"columns": {"score": np.ones(4)}}, "'score'"),
        ({"columns": {"mask": SOFT["mask"]}}, "'window'"),
        ({"columns": SOFT | {"mask": np.zeros((3, 5, 5))}}, "'mask'"),
        ({"columns": SOFT | {"window": np.full((3, 4), np.nan)}}, "'window'"),
        ({"columns": SOFT | {"window": np.full((3, 4), -1.0)}}, "'window'"),
    ],
)
def test_damaged_segments_are_refused(change, message):
    with pytest.raises(InputError, match=f"segmentation.fits .*{message}"):
        replace(SOUND, **change).check("segmentation.fits")
