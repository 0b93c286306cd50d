# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Linear filters and resampling of float32 images. Each is O(pixels), with a few rows of scratch."""

from libc.math cimport floor, sqrtf
from libc.string cimport memset

from .wide cimport wide

import numpy as np


def convolve(const float[:, ::1] image, const float[::1] half, float[:, ::1] out, Py_ssize_t y0, Py_ssize_t y1):
    """Convolve both axes with a symmetric kernel, given from its centre outwards. Outside is zero."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], reach = half.shape[0] - 1, y, j
    cdef float[:, ::1] scratch = np.zeros((2, width + 2 * reach), np.float32)
    cdef size_t[:, ::1] addresses = np.empty((2, 2 * reach + 1), np.uintp)
    cdef const float** rows = <const float**>&addresses[0, reach]
    cdef const float** shifts = <const float**>&addresses[1, reach]
    with nogil:
        for j in range(-reach, reach + 1):
            shifts[j] = &scratch[0, reach + j]
        for y in range(y0, y1):
            for j in range(-reach, reach + 1):
                rows[j] = &image[y + j, 0] if 0 <= y + j < height else &scratch[1, 0]
            _add_lines(rows, &half[0], reach, &scratch[0, reach], width)
            _add_lines(shifts, &half[0], reach, &out[y, 0], width)


cdef wide _add_lines(const float** lines, const float* half, Py_ssize_t reach, float* out, Py_ssize_t n) noexcept nogil:
    """Write the sum of half[abs(j)] * lines[j], for j from -reach to reach, taking four lines a pass."""
    cdef Py_ssize_t x, j = reach % 2
    cdef const float* a = lines[0]
    cdef const float* b = lines[-j]
    cdef const float* c = lines[j]
    cdef const float* d
    cdef float first = half[0], second = half[j] * j
    for x in range(n):
        out[x] = first * a[x] + second * (b[x] + c[x])
    while j < reach:
        a, b, c, d, first, second = lines[-j - 1], lines[j + 1], lines[-j - 2], lines[j + 2], half[j + 1], half[j + 2]
        for x in range(n):
            out[x] += first * (a[x] + b[x]) + second * (c[x] + d[x])
        j += 2


def convolve_at(const float[:, ::1] image, const float[::1] half, const Py_ssize_t[::1] pixels, float[::1] out):
    """Write what `convolve` gives at some flat indices. O(kernel ** 2) each."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], reach = half.shape[0] - 1, i, x, y, cx, cy
    cdef double total
    with nogil:
        for i in range(pixels.shape[0]):
            cy, cx, total = pixels[i] // width, pixels[i] % width, 0
            for y in range(max(cy - reach, 0), min(cy + reach + 1, height)):
                for x in range(max(cx - reach, 0), min(cx + reach + 1, width)):
                    total += half[max(y - cy, cy - y)] * half[max(x - cx, cx - x)] * image[y, x]
            out[i] = total


def shrink(const float[:, ::1] image, Py_ssize_t factor, float[:, ::1] out):
    """Average squares of ``factor`` pixels a side. Outside is zero."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], x, y, j, row
    cdef float[::1] scratch = np.zeros(out.shape[1] * factor, np.float32)
    cdef float* line = &scratch[0]
    cdef const float* source
    cdef float* target
    cdef float share = 1.0 / (factor * factor)
    with nogil:
        for row in range(out.shape[0]):
            memset(line, 0, width * sizeof(float))
            for y in range(row * factor, min((row + 1) * factor, height)):
                source = &image[y, 0]
                for x in range(width):
                    line[x] += source[x]
            target = &out[row, 0]
            for x in range(out.shape[1]):
                target[x] = share * line[x * factor]
            for j in range(1, factor):
                for x in range(out.shape[1]):
                    target[x] += share * line[x * factor + j]


def expand(const float[:, ::1] grid, Py_ssize_t factor, float[:, ::1] out, Py_ssize_t top, bint extrapolate):
    """Interpolate a grid of cells ``factor`` pixels wide, bilinearly; ``out`` starts at row ``top``.

    Beyond the outer cells' centres the surface goes on straight if ``extrapolate``, else level.
    """
    cdef Py_ssize_t width = out.shape[1], x, y, cell, held = -2
    cdef Py_ssize_t next_x = grid.shape[1] > 1, next_y = grid.shape[0] > 1
    cdef float[:, ::1] scratch = np.empty((3, width), np.float32)
    cdef Py_ssize_t[::1] cells = np.empty(width, np.intp)
    cdef float* lower = &scratch[0, 0]
    cdef float* upper = &scratch[1, 0]
    cdef float* shares = &scratch[2, 0]
    cdef float* target
    cdef float share
    with nogil:
        for x in range(width):
            cells[x] = _locate(x, factor, grid.shape[1], extrapolate, &shares[x])
        for y in range(out.shape[0]):
            cell = _locate(y + top, factor, grid.shape[0], extrapolate, &share)
            if cell == held + 1:
                lower, upper = upper, lower
            elif cell != held:
                _expand_row(&grid[cell, 0], &cells[0], shares, next_x, lower, width)
            if cell != held:
                _expand_row(&grid[cell + next_y, 0], &cells[0], shares, next_x, upper, width)
            held = cell
            target = &out[y, 0]
            for x in range(width):
                target[x] = lower[x] + share * (upper[x] - lower[x])


cdef inline Py_ssize_t _locate(Py_ssize_t pixel, Py_ssize_t factor, Py_ssize_t cells, bint extrapolate,
                               float* share) noexcept nogil:
    cdef double place = (pixel + 0.5) / factor - 0.5
    cdef Py_ssize_t cell = max(min(<Py_ssize_t>floor(place), cells - 2), 0)
    share[0] = place - cell if extrapolate else min(max(place - cell, 0.0), 1.0)
    return cell


cdef inline void _expand_row(const float* row, const Py_ssize_t* cells, const float* shares, Py_ssize_t step,
                             float* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(n):
        out[x] = row[cells[x]] + shares[x] * (row[cells[x] + step] - row[cells[x]])


def add_band(const float[::1] band, const float[::1] weight, float scale, float[::1] total, float[::1] power):
    """With v = band * scale, add weight * v to ``total`` and max(v, 0) ** 2 to ``power``."""
    cdef Py_ssize_t i
    cdef float value
    with nogil:
        for i in range(band.shape[0]):
            value = band[i] * scale
            total[i] += weight[i] * value
            value = value if value > 0 else 0
            power[i] += value * value


def join_channels(float[::1] total, const float[::1] power, float scale, float penalty, float knee):
    """Set ``total`` to the greater of total * scale and sqrt(power) - penalty.

    Below ``knee`` the second falls twice as fast, so that it leaves the sky's statistics alone.
    """
    cdef Py_ssize_t i
    cdef float chi, steep, linear
    with nogil:
        for i in range(total.shape[0]):
            chi = sqrtf(power[i]) - penalty
            steep = chi + chi - knee
            chi = chi if chi < steep else steep
            linear = total[i] * scale
            total[i] = linear if linear > chi else chi
