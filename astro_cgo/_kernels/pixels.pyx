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
    LAG = 2  # pixels: the lag of the differences that measure the noise

cdef float LARGEST = 1e15  # of the working copy, and in sigmas: keeps squares within float32
cdef float LOWEST = -6  # sigmas: Gaussian noise goes lower once in 10 ** 9 pixels, so lower ones are defects

BLOCK = SIDE
DARKEST = LOWEST


def count_values(const floating[:, :] data):
    """Return how many pixels are zero and how many are not finite, and the greatest."""
    cdef Py_ssize_t y
    cdef Py_ssize_t[2] counts = [0, 0]
    cdef floating[4 * LANES] greatest
    with nogil:
        for y in range(4 * LANES):
            greatest[y] = -INFINITY
        for y in range(data.shape[0]):
            _count_values(&data[y, 0], data.shape[1], counts, &greatest[0])
        for y in range(4 * LANES):
            greatest[0] = max(greatest[0], greatest[y])
    return counts[0], counts[1], greatest[0]


cdef wide _count_values(const floating* row, Py_ssize_t n, Py_ssize_t* counts, floating* greatest) noexcept nogil:
    cdef Py_ssize_t x, start = 0
    cdef int zeros = 0, not_finite = 0
    for x in range(n):
        zeros += row[x] == 0
        not_finite += row[x] - row[x] != 0  # infinity less itself is NaN
    while start < n:
        for x in range(min(n - start, 4 * LANES)):
            greatest[x] = row[start + x] if row[start + x] > greatest[x] else greatest[x]
        start += 4 * LANES
    counts[0] += zeros
    counts[1] += not_finite


def count_minima(const floating[:, :] data, Py_ssize_t step):
    """Count the pixels of each step-th row that are finite and not zero, and those that are minima or lone counts."""
    cdef Py_ssize_t row
    cdef Py_ssize_t[2] counts = [0, 0]
    with nogil:
        for row in range((data.shape[0] + step - 1) // step):
            _count_minima(&data[row * step, 0], data.shape[1], counts)
    return counts[0], counts[1]


cdef wide _count_minima(const floating* row, Py_ssize_t n, Py_ssize_t* counts) noexcept nogil:
    cdef Py_ssize_t x
    cdef int exposed = 0, minima = 0, good, is_minimum, is_lone
    for x in range(1, n - 1):
        good = (row[x] - row[x] == 0) & (row[x] != 0)
        exposed += good
        is_minimum = (row[x] < row[x - 1]) & (row[x] <= row[x + 1])
        is_lone = (row[x - 1] == 0) & (row[x + 1] == 0)
        minima += good * (is_minimum + is_lone)
    counts[0] += exposed
    counts[1] += minima


def typical_values(const floating[:, :] data, const uint8_t[:, :] missing, Py_ssize_t step):
    """Return the median of a lattice of pixels, and the median and the greatest of their non-zero deviations."""
    cdef Py_ssize_t rows = (data.shape[0] + step - 1) // step, columns = (data.shape[1] + step - 1) // step
    cdef Py_ssize_t x, y, count = 0, kept = 0
    cdef double* values = <double*>allocate(2 * rows * columns)
    cdef double median, greatest = 0, median_deviation
    with nogil:
        for y in range(rows):
            for x in range(columns):
                values[count] = data[y * step, x * step]
                count += missing is None or not missing[y * step, x * step]
        median = select[double](values, count, 0.5)
        for x in range(count):
            values[kept] = fabs(values[x] - median)
            greatest = max(greatest, values[kept])
            kept += values[kept] > 0
        median_deviation = select[double](values, kept, 0.5)
    free(values)
    return median, median_deviation, greatest


def rescale(const floating[:, :] data, double offset, double scale, double maximum, float[:, ::1] out):
    """Write (data - offset) / scale, which may be done in place. Return how many pixels were at ``maximum``."""
    cdef Py_ssize_t y, count = 0
    with nogil:
        for y in range(data.shape[0]):
            _rescale_row(&data[y, 0], offset, 1 / scale, <floating>maximum, &out[y, 0], data.shape[1], &count)
    return count


cdef wide _rescale_row(const floating* row, double offset, double factor, floating maximum, float* out, Py_ssize_t n,
                       Py_ssize_t* count) noexcept nogil:
    cdef Py_ssize_t x
    cdef int found = 0
    cdef float largest = LARGEST
    for x in range(n):
        found += row[x] == maximum
    for x in range(n):
        out[x] = clip(<float>((row[x] - offset) * factor), -largest, largest)
    count[0] += found


def measure_blocks(const float[:, ::1] image, float[:, :, ::1] grids):
    """Write the mean, the variance and the coverage of each block of 8 x 8 pixels, passing over NaN.

    The variance is that of the mixed differences (a - b - c + d) / 2 over squares of side 2. Those are
    blind to a slope, and have the variance of the pixels if the noise is white. It is NaN where they are few.
    """
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], columns = grids.shape[2], x, y, row
    # Four rows of sums down each pixel column of one row of blocks, and then a grid of counts.
    cdef float* sums = allocate(4 * width + 2 + grids.shape[1] * columns)
    cdef float* pixel_counts = sums + width
    cdef float* squares = sums + 2 * width
    cdef float* square_counts = sums + 3 * width
    cdef float* differences = sums + 4 * width + 2
    cdef float most = 0, count
    with nogil:
        for row in range(grids.shape[1]):
            memset(sums, 0, 4 * width * sizeof(float))
            for y in range(row * SIDE, min((row + 1) * SIDE, height)):
                _add_values(&image[y, 0], sums, pixel_counts, width)
                if 1 <= y < height - 1:
                    # A difference is counted at the centre of its square, one pixel in.
                    _add_differences(&image[y - 1, 0], &image[y + 1, 0], squares + 1, square_counts + 1, width - LAG)
            add_bins(sums, width, SIDE, &grids[MEAN, row, 0])
            add_bins(pixel_counts, width, SIDE, &grids[COVERAGE, row, 0])
            add_bins(squares, width, SIDE, &grids[VARIANCE, row, 0])
            add_bins(square_counts, width, SIDE, differences + row * columns)
        for x in range(grids.shape[1] * columns):
            most = max(most, differences[x])
        for y in range(grids.shape[1]):
            for x in range(columns):
                grids[MEAN, y, x] /= max(grids[COVERAGE, y, x], <float>1)
                grids[COVERAGE, y, x] /= SIDE * SIDE
                count = differences[y * columns + x]
                grids[VARIANCE, y, x] /= count if 8 * count > most else NAN  # an eighth of the fullest block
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
    cdef Py_ssize_t x, y, i
    if offsets.shape[0] < 2 or offsets.shape[1] != lines.shape[0] or not length > 0:
        raise ValueError("each line needs offsets in two or more segments")
    for i in range(lines.shape[0]):
        if not 0 <= lines[i] < image.shape[0 if transposed else 1]:
            raise ValueError("a line is off the image")
    with nogil:
        if transposed:
            for i in range(lines.shape[0]):
                for x in range(image.shape[1]):
                    image[lines[i], x] += scale * _offset_at(offsets, i, x, length)
        else:
            for y in range(image.shape[0]):
                for i in range(lines.shape[0]):
                    image[y, lines[i]] += scale * _offset_at(offsets, i, y, length)


cdef inline double _offset_at(const float[:, ::1] offsets, Py_ssize_t line, Py_ssize_t pixel,
                              double length) noexcept nogil:
    """Interpolate between the centres of a line's segments; beyond the outer ones the offset is constant."""
    cdef double place = min(max((pixel + 0.5) / length - 0.5, 0.0), offsets.shape[0] - 1.001)
    cdef Py_ssize_t segment = <Py_ssize_t>place
    return offsets[segment, line] + (place - segment) * (offsets[segment + 1, line] - offsets[segment, line])


def normalise(float[:, ::1] image, const float[:, ::1] sky, const float[:, ::1] inverse, const float[:, ::1] error,
              float error_factor, float max_light):
    """Take a grid of the sky from an image, and multiply it by a grid of the inverse of the noise.

    A pixel whose ``error``, if there is one, is above its block's is weighed down. Only its light up to
    ``max_light`` of its own sigmas is, so a bright source keeps its shape.
    """
    cdef Py_ssize_t width = image.shape[1], y
    cdef float* sky_row = allocate(8 * width)  # the rest is for the other row, and for the two interpolations
    cdef float* weight_row = sky_row + width
    cdef const float* error_row = NULL
    cdef Rows skies = start_rows(plane(sky), SIDE, width, True, sky_row + 2 * width)
    cdef Rows weights = start_rows(plane(inverse), SIDE, width, False, sky_row + 5 * width)
    with nogil:
        for y in range(image.shape[0]):
            expand_row(&skies, y, sky_row)
            expand_row(&weights, y, weight_row)
            if error is not None:
                error_row = &error[y, 0]
            _normalise_row(&image[y, 0], sky_row, weight_row, error_row, error_factor, max_light, width)
    free(sky_row)


cdef wide _normalise_row(own row, const float* sky, const float* weight, const float* error, float factor,
                         float max_light, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float value, excess, faint_light, lowest = LOWEST, largest = LARGEST, one = 1
    if error == NULL:
        for x in range(n):
            row[x] = clip((row[x] - sky[x]) * weight[x], lowest, largest)
        return
    for x in range(n):
        value = (row[x] - sky[x]) * weight[x]
        excess = max(error[x] * weight[x] * factor, one)  # the pixel's error over its block's
        faint_light = clip(value, -max_light * excess, max_light * excess)
        row[x] = clip(value - faint_light * (one - one / excess), lowest, largest)
