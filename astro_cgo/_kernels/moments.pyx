"""Sums over the pixels of each segment. Each is O(pixels), with no scratch.

Row i of a result belongs to label i + 1. A label that has no row is passed over, like the sky.
"""

from cython cimport floating
from libc.math cimport isfinite
from libc.stdint cimport int32_t, uint8_t

from .planes cimport other

cdef enum:  # the columns of a bounding box
    X_MIN, X_MAX, Y_MIN, Y_MAX, AREA


cdef inline bint _has_row(int32_t label, Py_ssize_t rows) noexcept nogil:
    return 0 < label <= rows


cdef int _check_shape(const int32_t[:, ::1] labels, Py_ssize_t height, Py_ssize_t width) except -1:
    if labels.shape[0] != height or labels.shape[1] != width:
        raise ValueError("the shapes of the labels and the image do not agree")
    return 0


def dim_outskirts(float[:, ::1] image, const int32_t[:, ::1] labels, float level, float fraction, float[::1] peaks):
    """Set to 0 the segments' pixels below both a level and a fraction of their peak; ``peaks`` starts at 0."""
    cdef Py_ssize_t x, y, rows = peaks.shape[0]
    cdef int32_t label
    _check_shape(labels, image.shape[0], image.shape[1])
    with nogil:
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                label = labels[y, x]
                if _has_row(label, rows):
                    peaks[label - 1] = max(peaks[label - 1], image[y, x])
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                label = labels[y, x]
                if _has_row(label, rows):
                    image[y, x] *= image[y, x] >= min(level, fraction * peaks[label - 1])


def measure_moments(const floating[:, ::1] image, const int32_t[:, ::1] labels, const Py_ssize_t[:, ::1] origins,
                    int32_t[:, ::1] boxes, double[:, ::1] out):
    """Widen ``boxes`` (least and greatest x, then y, and the area), and add up the moments of the positive light.

    A row of ``out`` has the light times 1, x, y, xx, xy and yy, from the (x, y) of its origin.
    """
    cdef Py_ssize_t i, rows = min(origins.shape[0], boxes.shape[0], out.shape[0])
    cdef int32_t x, y
    cdef double light, dx, dy
    _check_shape(labels, image.shape[0], image.shape[1])
    with nogil:
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                if not _has_row(labels[y, x], rows):
                    continue
                i = labels[y, x] - 1
                boxes[i, X_MIN] = min(boxes[i, X_MIN], x)
                boxes[i, X_MAX] = max(boxes[i, X_MAX], x)
                boxes[i, Y_MIN] = min(boxes[i, Y_MIN], y)
                boxes[i, Y_MAX] = y
                boxes[i, AREA] += 1
                light = image[y, x] if image[y, x] > 0 else 0
                dx, dy = x - origins[i, 0], y - origins[i, 1]
                out[i, 0] += light
                out[i, 1] += light * dx
                out[i, 2] += light * dy
                out[i, 3] += light * dx * dx
                out[i, 4] += light * dx * dy
                out[i, 5] += light * dy * dy


def segment_sums(const floating[:, ::1] image, const floating[:, ::1] error, const int32_t[:, ::1] labels,
                 double[:, ::1] out):
    """Add up the pixels that have data, their variances, and their number."""
    cdef Py_ssize_t x, y, i, rows = out.shape[0]
    _check_shape(labels, image.shape[0], image.shape[1])
    _check_shape(labels, error.shape[0], error.shape[1])
    with nogil:
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                if _has_row(labels[y, x], rows) and isfinite(image[y, x]):
                    i = labels[y, x] - 1
                    out[i, 0] += image[y, x]
                    out[i, 1] += <double>error[y, x] * error[y, x]
                    out[i, 2] += 1


def find_touching(const int32_t[:, ::1] labels, const uint8_t[:, :] mask, uint8_t[::1] out):
    """Mark the segments that hold or share a side with a pixel of a mask or, if that is None, of another segment."""
    cdef Py_ssize_t height = labels.shape[0], width = labels.shape[1]
    cdef Py_ssize_t x, y, left, right, below, above, rows = out.shape[0]
    cdef int32_t label
    if mask is not None:
        _check_shape(labels, mask.shape[0], mask.shape[1])
    with nogil:
        for y in range(height):
            below, above = max(y - 1, 0), min(y + 1, height - 1)
            for x in range(width):
                label = labels[y, x]
                if not _has_row(label, rows) or out[label - 1]:
                    continue
                left, right = max(x - 1, 0), min(x + 1, width - 1)
                if mask is None:
                    out[label - 1] = (other(label, labels[y, left]) | other(label, labels[y, right])
                                      | other(label, labels[below, x]) | other(label, labels[above, x]))
                else:
                    out[label - 1] = mask[y, x] | mask[y, left] | mask[y, right] | mask[below, x] | mask[above, x]
