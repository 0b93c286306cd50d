"""Sums over the pixels of each segment; row i of a result is label i + 1. Each is O(pixels), with no scratch."""

from cython cimport floating
from libc.math cimport isfinite
from libc.stdint cimport int32_t, uint8_t

from .planes cimport other


def dim_outskirts(float[:, ::1] image, const int32_t[:, ::1] labels, float level, float share, float[::1] peaks):
    """Set to 0 the segments' pixels below both a level and a share of their peak; ``peaks`` starts at 0."""
    cdef Py_ssize_t x, y
    with nogil:
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                if labels[y, x]:
                    peaks[labels[y, x] - 1] = max(peaks[labels[y, x] - 1], image[y, x])
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                if labels[y, x]:
                    image[y, x] *= image[y, x] >= min(level, share * peaks[labels[y, x] - 1])


def measure_moments(const floating[:, ::1] image, const int32_t[:, ::1] labels, const Py_ssize_t[:, ::1] origins,
                    int32_t[:, ::1] boxes, double[:, ::1] out):
    """Widen ``boxes`` (least and greatest x, then y, and the area), and add up the moments of the positive light.

    A row of ``out`` has the light times 1, x, y, xx, xy and yy, from the (x, y) of its origin.
    """
    cdef Py_ssize_t i
    cdef int32_t x, y
    cdef double light, dx, dy
    with nogil:
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                i = labels[y, x] - 1
                if i < 0:
                    continue
                boxes[i, 0], boxes[i, 1] = min(boxes[i, 0], x), max(boxes[i, 1], x)
                boxes[i, 2], boxes[i, 3], boxes[i, 4] = min(boxes[i, 2], y), y, boxes[i, 4] + 1
                light, dx, dy = image[y, x], x - origins[i, 0], y - origins[i, 1]
                light = light if light > 0 else 0
                out[i, 0] += light
                out[i, 1] += light * dx
                out[i, 2] += light * dy
                out[i, 3] += light * dx * dx
                out[i, 4] += light * dx * dy
                out[i, 5] += light * dy * dy


def segment_sums(const floating[:, ::1] image, const floating[:, ::1] error, const int32_t[:, ::1] labels,
                 double[:, ::1] out):
    """Add up the pixels that have data, their variances, and their number."""
    cdef Py_ssize_t x, y, i
    with nogil:
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                i = labels[y, x] - 1
                if i >= 0 and isfinite(image[y, x]):
                    out[i, 0] += image[y, x]
                    out[i, 1] += <double>error[y, x] * error[y, x]
                    out[i, 2] += 1


def find_touching(const int32_t[:, ::1] labels, const uint8_t[:, :] mask, uint8_t[::1] out):
    """Mark the segments that hold or share a side with a pixel of a mask or, if that is None, of another segment."""
    cdef Py_ssize_t height = labels.shape[0], width = labels.shape[1], x, y, left, right, below, above
    cdef int32_t own
    with nogil:
        for y in range(height):
            below, above = max(y - 1, 0), min(y + 1, height - 1)
            for x in range(width):
                own = labels[y, x]
                if not own or out[own - 1]:
                    continue
                left, right = max(x - 1, 0), min(x + 1, width - 1)
                if mask is None:
                    out[own - 1] = (other(own, labels[y, left]) | other(own, labels[y, right])
                                    | other(own, labels[below, x]) | other(own, labels[above, x]))
                else:
                    out[own - 1] = mask[y, x] | mask[y, left] | mask[y, right] | mask[below, x] | mask[above, x]
