"""Passes over a band's own pixels: a first look, the working copy, its blocks, and its scaling by the noise.

Each is O(pixels), with a few rows of scratch. A band's rows are contiguous, but may lie apart.
"""

from cython cimport floating
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from .filters cimport Rows, add_bins, expand_row, start_rows
from .planes cimport COVERAGE, LANES, MEAN, SIDE, VARIANCE, allocate, clip, own, plane, wide
from .robust cimport select

cdef enum:
    LAG = 2  # of the differences that measure the noise

cdef float LARGEST = 1e15  # of the working copy, and in sigmas: keeps squares within float32
cdef float LOWEST = -6  # in sigmas: lower pixels are defects

BLOCK, DARKEST = SIDE, LOWEST


def survey(const floating[:, :] data):
    """Return how many pixels are zero and how many are not finite, and the greatest."""
    cdef Py_ssize_t y
    cdef Py_ssize_t[2] counts = [0, 0]
    cdef floating[4 * LANES] greatest
    with nogil:
        for y in range(4 * LANES):
            greatest[y] = -INFINITY
        for y in range(data.shape[0]):
            _survey_row(&data[y, 0], data.shape[1], counts, &greatest[0])
        for y in range(4 * LANES):
            greatest[0] = max(greatest[0], greatest[y])
    return counts[0], counts[1], greatest[0]


cdef wide _survey_row(const floating* row, Py_ssize_t n, Py_ssize_t* counts, floating* greatest) noexcept nogil:
    cdef Py_ssize_t x, start = 0
    cdef int zeros = 0, unknown = 0
    for x in range(n):
        zeros += row[x] == 0
        unknown += row[x] - row[x] != 0
    while start < n:
        for x in range(min(n - start, 4 * LANES)):
            greatest[x] = row[start + x] if row[start + x] > greatest[x] else greatest[x]
        start += 4 * LANES
    counts[0], counts[1] = counts[0] + zeros, counts[1] + unknown


def count_dips(const floating[:, :] data, Py_ssize_t step):
    """Return how many pixels of each step-th row are finite and not zero, and how many are dips or lone counts."""
    cdef Py_ssize_t row
    cdef Py_ssize_t[2] counts = [0, 0]
    with nogil:
        for row in range((data.shape[0] + step - 1) // step):
            _count_dips(&data[row * step, 0], data.shape[1], counts)
    return counts[0], counts[1]


cdef wide _count_dips(const floating* row, Py_ssize_t n, Py_ssize_t* counts) noexcept nogil:
    cdef Py_ssize_t x
    cdef int exposed = 0, dips = 0, good
    for x in range(1, n - 1):
        good = (row[x] - row[x] == 0) & (row[x] != 0)
        exposed += good
        dips += good * (((row[x] < row[x - 1]) & (row[x] <= row[x + 1])) + ((row[x - 1] == 0) & (row[x + 1] == 0)))
    counts[0], counts[1] = counts[0] + exposed, counts[1] + dips


def typical_values(const floating[:, :] data, const uint8_t[:, :] missing, Py_ssize_t step):
    """Return the median of a lattice of pixels, and the median and the greatest of their departures from it but 0."""
    cdef Py_ssize_t rows = (data.shape[0] + step - 1) // step, columns = (data.shape[1] + step - 1) // step
    cdef Py_ssize_t x, y, count = 0, kept = 0
    cdef double* values = <double*>allocate(2 * rows * columns)
    cdef double middle, greatest = 0, usual
    with nogil:
        for y in range(rows):
            for x in range(columns):
                values[count] = data[y * step, x * step]
                count += missing is None or not missing[y * step, x * step]
        middle = select[double](values, count, 0.5)
        for x in range(count):
            values[kept] = fabs(values[x] - middle)
            greatest = max(greatest, values[kept])
            kept += values[kept] > 0
        usual = select[double](values, kept, 0.5)
    free(values)
    return middle, usual, greatest


def rescale(const floating[:, :] data, double offset, double scale, double summit, float[:, ::1] out):
    """Write (data - offset) / scale, which may be done in place. Return how many pixels were at ``summit``."""
    cdef Py_ssize_t y, count = 0
    with nogil:
        for y in range(data.shape[0]):
            _rescale_row(&data[y, 0], offset, 1 / scale, <floating>summit, &out[y, 0], data.shape[1], &count)
    return count


cdef wide _rescale_row(const floating* row, double offset, double factor, floating summit, float* out, Py_ssize_t n,
                       Py_ssize_t* count) noexcept nogil:
    cdef Py_ssize_t x
    cdef int found = 0
    cdef float largest = LARGEST
    for x in range(n):
        found += row[x] == summit
    for x in range(n):
        out[x] = clip(<float>((row[x] - offset) * factor), -largest, largest)
    count[0] += found


def measure_blocks(const float[:, ::1] image, float[:, :, ::1] grids):
    """Write the mean, the variance and the coverage of each block of 8 x 8 pixels, passing over NaN.

    The variance is that of the mixed differences (a - b - c + d) / 2 over squares of side 2. Those are
    blind to a slope, and have the variance of the pixels if the noise is white. It is NaN where they are few.
    """
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], columns = grids.shape[2], x, y, row
    cdef float* sums = allocate(4 * width + 2 + grids.shape[1] * columns)
    cdef float* differences = sums + 4 * width + 2
    cdef float most = 0, count
    with nogil:
        for row in range(grids.shape[1]):
            memset(sums, 0, 4 * width * sizeof(float))
            for y in range(row * SIDE, min((row + 1) * SIDE, height)):
                _add_values(&image[y, 0], sums, sums + width, width)
                if 1 <= y < height - 1:
                    _add_differences(&image[y - 1, 0], &image[y + 1, 0], sums + 2 * width + 1, sums + 3 * width + 1,
                                     width - LAG)
            add_bins(sums, width, SIDE, &grids[MEAN, row, 0])
            add_bins(sums + width, width, SIDE, &grids[COVERAGE, row, 0])
            add_bins(sums + 2 * width, width, SIDE, &grids[VARIANCE, row, 0])
            add_bins(sums + 3 * width, width, SIDE, differences + row * columns)
        for x in range(grids.shape[1] * columns):
            most = max(most, differences[x])
        for y in range(grids.shape[1]):
            for x in range(columns):
                grids[MEAN, y, x] /= max(grids[COVERAGE, y, x], <float>1)
                grids[COVERAGE, y, x] /= SIDE * SIDE
                count = differences[y * columns + x]
                grids[VARIANCE, y, x] /= count if 8 * count > most else NAN
    free(sums)


cdef wide _add_values(const float* row, own total, own count, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float value, zero = 0, one = 1
    for x in range(n):
        value = row[x]
        total[x] += value if value == value else zero
        count[x] += one if value == value else zero


cdef wide _add_differences(const float* above, const float* below, own total, own count, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float value, zero = 0, one = 1, quarter = 0.25
    for x in range(n):
        value = (above[x] - above[x + LAG]) - (below[x] - below[x + LAG])
        value = quarter * value * value
        total[x] += value if value == value else zero
        count[x] += one if value == value else zero


def add_stripes(floating[:, ::1] image, bint transposed, const Py_ssize_t[::1] lines, const float[:, ::1] offsets,
                double length, double scale):
    """Add to some columns, or rows, their offsets in two or more segments of a ``length``, interpolated."""
    cdef Py_ssize_t x, y, i, segment
    cdef double place
    with nogil:
        for y in range(lines.shape[0] if transposed else image.shape[0]):
            for x in range(image.shape[1] if transposed else lines.shape[0]):
                place = min(max(((x if transposed else y) + 0.5) / length - 0.5, 0.0), offsets.shape[0] - 1.001)
                segment, i = <Py_ssize_t>place, y if transposed else x
                image[lines[y] if transposed else y, x if transposed else lines[x]] += scale * (
                    offsets[segment, i] + (place - segment) * (offsets[segment + 1, i] - offsets[segment, i]))


def normalise(float[:, ::1] image, const float[:, ::1] sky, const float[:, ::1] inverse, const float[:, ::1] error,
              float error_factor):
    """Take a grid of the sky from an image, and multiply it by a grid of the inverse of the noise.

    A pixel whose ``error``, if there is one, is above its block's is weighed down; a bright source keeps its shape.
    """
    cdef Py_ssize_t width = image.shape[1], y
    cdef float* room = allocate(8 * width)
    cdef Rows skies = start_rows(plane(sky), SIDE, width, True, room + 2 * width)
    cdef Rows weights = start_rows(plane(inverse), SIDE, width, False, room + 5 * width)
    with nogil:
        for y in range(image.shape[0]):
            expand_row(&skies, y, room)
            expand_row(&weights, y, room + width)
            _normalise_row(&image[y, 0], room, room + width, NULL if error is None else &error[y, 0], error_factor,
                           width)
    free(room)


cdef wide _normalise_row(own row, const float* sky, const float* weight, const float* error, float factor,
                         Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float value, excess, lowest = LOWEST, largest = LARGEST, one = 1, five = 5
    if error == NULL:
        for x in range(n):
            row[x] = clip((row[x] - sky[x]) * weight[x], lowest, largest)
        return
    for x in range(n):
        value, excess = (row[x] - sky[x]) * weight[x], max(error[x] * weight[x] * factor, one)
        row[x] = clip(value - clip(value, -five * excess, five * excess) * (one - one / excess), lowest, largest)
