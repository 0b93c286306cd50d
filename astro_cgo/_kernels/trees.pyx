# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The branches of a max-tree, found without sorting the pixels.

Every pixel above a floor climbs to a peak, which cuts the image into basins. Two components of a
threshold set can join only at the highest pass between two basins, so Kruskal's algorithm on the
passes gives the level at which each peak's component joins a higher one's. Pixels are 8-connected,
and of two equal pixels the earlier counts as the higher. Time is O(pixels) plus a sort of the
passes; memory is 4 bytes a pixel. Images hold fewer than 2 ** 31 - 1 pixels, and no NaN.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from .wide cimport wide

import numpy as np

cdef enum:
    SUMMIT = -2147483647
    MEMORY = 1024  # how many recent passes find_passes remembers; it forgets at the cost of a repeat

PEAK = SUMMIT


def point_uphill(const float[:, ::1] image, float floor, int32_t[:, ::1] rows, Py_ssize_t y0, Py_ssize_t y1):
    """For a strip, write 0 at or below the floor, PEAK at a peak, else -1 - the index of the highest neighbour."""
    cdef int32_t height = image.shape[0], width = image.shape[1], x, y
    cdef float[:, ::1] lines = np.full((3, width + 2), -INFINITY, np.float32)
    cdef float* above = &lines[0, 1]
    cdef float* level = &lines[1, 1]
    cdef float* below = &lines[2, 1]
    with nogil:
        for y in range(y0 - 2, y1):
            above, level, below = level, below, above
            if 0 <= y + 1 < height:
                for x in range(width):
                    below[x] = image[y + 1, x]
            else:
                for x in range(width):
                    below[x] = -INFINITY
            if y < y0:
                continue
            _point_row(above, level, below, floor, width, -1 - y * width, &rows[y - y0, 0])


cdef wide _point_row(const float* above, const float* level, const float* below, float floor, int32_t width,
                     int32_t here, int32_t* out) noexcept nogil:
    cdef int32_t x, step
    cdef float best
    for x in range(width):
        best, step = above[x - 1], -width - 1
        step = _keep(above[x], -width, &best, step)
        step = _keep(above[x + 1], 1 - width, &best, step)
        step = _keep(level[x - 1], -1, &best, step)
        step = _keep(level[x], 0, &best, step)
        step = _keep(level[x + 1], 1, &best, step)
        step = _keep(below[x - 1], width - 1, &best, step)
        step = _keep(below[x], width, &best, step)
        step = _keep(below[x + 1], width + 1, &best, step)
        step = here - x - step if step else <int32_t>SUMMIT
        out[x] = step if level[x] > floor else 0


cdef inline int32_t _keep(float value, int32_t offset, float* best, int32_t step) noexcept nogil:
    step = offset if value > best[0] else step
    best[0] = value if value > best[0] else best[0]
    return step


def climb(int32_t[::1] basins, Py_ssize_t start, Py_ssize_t stop):
    """Replace the pointers of pixels ``start`` to ``stop`` by their peaks' (positive) labels.

    Paths leave the range, so threads may write one pixel at once; they always write the same value.
    """
    cdef Py_ssize_t pixel, at
    cdef int32_t label, link
    with nogil:
        for pixel in range(start, stop):
            link = basins[pixel]
            if link >= 0:
                continue
            label = link
            while label < 0:
                label = basins[-1 - label]
            at = pixel
            while link < 0:
                basins[at] = label
                at = -1 - link
                link = basins[at]


def find_passes(const float[:, ::1] image, const int32_t[:, ::1] basins, Py_ssize_t y0, Py_ssize_t y1,
                int32_t[:, ::1] pairs, float[::1] levels):
    """List the pairs of touching basins with the level of a pass, the highest among them; return how many.

    The outputs need 4 rows for each pixel of the strip that lies in a basin.
    """
    cdef Py_ssize_t width = image.shape[1], x, y, k, nx, ny, count = 0, slot
    cdef Py_ssize_t[::1] recent = np.zeros(MEMORY, np.intp)
    cdef int32_t a, b, low, high
    cdef int32_t[::1] border = np.ones(width, np.int32)
    cdef float level
    with nogil:
        for y in range(y0, y1):
            if y:
                _mark_borders(&basins[y - 1, 0], &basins[y, 0], &border[0], width)
            for x in range(width):
                if not border[x] or basins[y, x] == 0:
                    continue
                a = basins[y, x]
                for k in range(4):
                    nx, ny = x + k % 3 - 1, y + k // 3 - 1
                    if ny < 0 or nx < 0 or nx >= width or not _other(a, basins[ny, nx]):
                        continue
                    b = basins[ny, nx]
                    low, high, level = min(a, b), max(a, b), min(image[y, x], image[ny, nx])
                    slot = (<uint32_t>low * 31u + <uint32_t>high) % MEMORY
                    if count and pairs[recent[slot], 0] == low and pairs[recent[slot], 1] == high:
                        levels[recent[slot]] = max(levels[recent[slot]], level)
                    else:
                        pairs[count, 0], pairs[count, 1], levels[count] = low, high, level
                        recent[slot] = count
                        count += 1
    return count


cdef wide _mark_borders(const int32_t* above, const int32_t* row, int32_t* border, Py_ssize_t n) noexcept nogil:
    """Mark the inner pixels of a row that have an earlier neighbour in another basin."""
    cdef Py_ssize_t x
    for x in range(1, n - 1):
        border[x] = (row[x] != 0) & (
            _other(row[x], row[x - 1]) | _other(row[x], above[x - 1])
            | _other(row[x], above[x]) | _other(row[x], above[x + 1])
        )


cdef inline bint _other(int32_t a, int32_t b) noexcept nogil:
    return (b != a) & (b != 0)


def join_basins(const int32_t[:, ::1] pairs, const float[::1] levels, double[::1] ranks, bint accumulate,
                float[::1] saddles, int32_t[::1] neighbours):
    """Take passes from the highest down. Branches are numbered from 0, one less than their labels.

    Where two components join, the branch of the lower rank ends: it gets the level in ``saddles``
    and the basin across the pass in ``neighbours``. If ``accumulate``, its rank is added to the other's.
    """
    cdef int32_t[::1] leader = np.arange(ranks.shape[0], dtype=np.int32)
    cdef Py_ssize_t i
    cdef int32_t a, b, across
    with nogil:
        for i in range(pairs.shape[0]):
            a, b, across = _find(&leader[0], pairs[i, 0] - 1), _find(&leader[0], pairs[i, 1] - 1), pairs[i, 0] - 1
            if a == b:
                continue
            if ranks[b] > ranks[a] or (ranks[b] == ranks[a] and b < a):
                a, b, across = b, a, pairs[i, 1] - 1
            leader[b], saddles[b], neighbours[b] = a, levels[i], across
            if accumulate:
                ranks[a] += ranks[b]


cdef inline int32_t _find(int32_t* parent, int32_t node) noexcept nogil:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def weigh_basins(const float[::1] image, const int32_t[::1] basins, double[::1] weights):
    """Add each pixel to weights[label]."""
    cdef Py_ssize_t pixel
    with nogil:
        for pixel in range(image.shape[0]):
            if basins[pixel]:
                weights[basins[pixel]] += image[pixel]
