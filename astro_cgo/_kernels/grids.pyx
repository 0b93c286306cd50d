"""Surfaces and rank filters on coarse grids.

Each is O(cells), with at most 16 bytes of scratch a cell. The grids of one call have one shape, and are not empty.
"""

from libc.stdlib cimport free
from libc.string cimport memcpy

from .filters cimport expand_plane, shrink_plane, smooth_plane
from .planes cimport Plane, allocate, like, own, plane, wide

cdef enum:
    CELL = 4  # blocks to a side of the cells on which smooth surfaces are fitted

cdef float COARSE_WEIGHT = 0.02  # of the mean at twice the scale, where full data has 1; chosen by trial


def dilate(float[:, ::1] grid):
    """Replace each value by the greatest of its 3 x 3 neighbourhood."""
    with nogil:
        dilate_plane(plane(grid))


cdef int dilate_plane(Plane grid) except -1 nogil:
    """Take the greatest of three along each row, and then down each column."""
    cdef Py_ssize_t width = grid.width
    cdef Py_ssize_t y
    cdef float* across = allocate(grid.height * width)
    cdef float* row
    for y in range(grid.height):
        row = grid.pixels + y * width
        across[y * width] = max(row[0], row[min(1, width - 1)])
        across[(y + 1) * width - 1] = max(row[width - 1], row[max(width - 2, 0)])
        _greatest(row, row + 1, row + 2, across + y * width + 1, width - 2)
    for y in range(grid.height):
        row = across + y * width
        _greatest(row - width * (y > 0), row, row + width * (y < grid.height - 1), grid.pixels + y * width, width)
    free(across)
    return 0


cdef wide _greatest(const float* a, const float* b, const float* c, own out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(n):
        out[x] = max(a[x], b[x], c[x])


cdef inline Py_ssize_t _mirror(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    """Reflect an index, at most 2 beyond either end, about the outer elements."""
    index = max(index, -index)
    return min(index, max(2 * size - 2 - index, index + 2 - 2 * size), size - 1)


cdef int median_of_five(Plane grid, bint down, float* out) except -1 nogil:
    """Write the running median of 5 down each column, or along each row, mirrored at the ends."""
    cdef Py_ssize_t width = grid.width
    cdef Py_ssize_t y, j
    cdef float* line = allocate(width + 4)
    cdef const float* lines[5]
    for y in range(grid.height):
        for j in range(5):
            lines[j] = grid.pixels + _mirror(y + j - 2, grid.height) * width if down else line + j
        if not down:
            memcpy(line + 2, grid.pixels + y * width, width * sizeof(float))
            for j in range(2):
                line[j] = line[2 + _mirror(j - 2, width)]
                line[width + 2 + j] = line[2 + _mirror(width + j, width)]
        _middle(lines[0], lines[1], lines[2], lines[3], lines[4], out + y * width, width)
    free(line)
    return 0


cdef wide _middle(const float* a, const float* b, const float* c, const float* d, const float* e, own out,
                  Py_ssize_t n) noexcept nogil:
    """Write the median of five lines: that of the fifth and the middle two of the others."""
    cdef Py_ssize_t x
    cdef float low, high
    for x in range(n):
        low = max(min(a[x], b[x]), min(c[x], d[x]))
        high = min(max(a[x], b[x]), max(c[x], d[x]))
        out[x] = max(min(low, high), min(max(low, high), e[x]))


cdef int running_median(Plane grid) except -1 nogil:
    """Take the median of 5 along each axis in turn, in place: it keeps steps and stripes, and drops spots."""
    cdef float* across = allocate(grid.height * grid.width)
    try:
        median_of_five(grid, False, across)
        median_of_five(like(grid, across), True, grid.pixels)
    finally:
        free(across)
    return 0


def sort_rows(float[:, ::1] rows):
    """Sort each column of a few long rows, by odd-even transposition. O(rows ** 2) a column."""
    cdef Py_ssize_t count = rows.shape[0]
    cdef Py_ssize_t turn, y
    with nogil:
        for turn in range(count if rows.shape[1] else 0):
            for y in range(turn % 2, count - 1, 2):
                _order(&rows[y, 0], &rows[y + 1, 0], rows.shape[1])


cdef wide _order(own low, own high, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float a, b
    for x in range(n):
        a, b = low[x], high[x]
        low[x], high[x] = min(a, b), max(a, b)


def smooth_across_gaps(const float[:, ::1] weighted, const float[:, ::1] weights, double sigma, float[:, ::1] out):
    """Write the local weighted mean of some values, given values x weights and the weights (0 to 1).

    Where the local weight falls to a few hundredths, the mean at twice the scale takes over, and so
    on, which carries the surface smoothly across gaps of any size.
    """
    with nogil:
        _mean_across_gaps(plane(weighted), plane(weights).pixels, sigma, COARSE_WEIGHT, plane(out).pixels)


cdef int _mean_across_gaps(Plane weighted, float* weights, double sigma, float coarse_weight,
                           float* out) except -1 nogil:
    """Blend the smoothed grid with the same result on a grid of half the size. It recurses once for each halving."""
    cdef Py_ssize_t n = weighted.height * weighted.width
    cdef Py_ssize_t i
    cdef double total = 0
    cdef double total_weight = 0
    if max(weighted.height, weighted.width) <= 2 * sigma + 1:  # the Gaussian covers the whole grid
        for i in range(n):
            total += weighted.pixels[i]
            total_weight += weights[i]
        for i in range(n):
            out[i] = total / max(total_weight, 1e-20)
        return 0
    cdef Plane half = Plane(NULL, (weighted.height + 1) // 2, (weighted.width + 1) // 2)
    cdef float* sums = allocate(3 * n)
    cdef float* sum_weights = sums + n
    cdef float* coarse = sums + 2 * n
    try:
        shrink_plane(weighted, 2, sums)
        shrink_plane(like(weighted, weights), 2, sum_weights)
        _mean_across_gaps(like(half, sums), sum_weights, sigma, coarse_weight / 2, coarse)
        expand_plane(like(half, coarse), 2, like(weighted, out), 0, False)
        smooth_plane(weighted, sigma, sums)
        smooth_plane(like(weighted, weights), sigma, sum_weights)
        for i in range(n):
            out[i] = (sums[i] + coarse_weight * out[i]) / (sum_weights[i] + coarse_weight)
    finally:
        free(sums)
    return 0


def fit_surface(const float[:, ::1] values, const float[:, ::1] weights, double sigma, float[:, ::1] out):
    """Fit a smooth surface, of scale ``sigma`` cells of 4 x 4 blocks, to weighted blocks."""
    with nogil:
        surface(plane(values), plane(weights).pixels, sigma, plane(out).pixels)


cdef int surface(Plane values, const float* weights, double sigma, float* out) except -1 nogil:
    """Do what `fit_surface` does. ``out`` may be the values' own pixels."""
    cdef Plane cells = Plane(NULL, (values.height + CELL - 1) // CELL, (values.width + CELL - 1) // CELL)
    cdef Py_ssize_t n = cells.height * cells.width
    cdef Py_ssize_t i
    cdef float* weighted = allocate(3 * n)
    cdef float* cell_weights = weighted + n
    cdef float* fitted = weighted + 2 * n
    try:
        for i in range(values.height * values.width):
            out[i] = values.pixels[i] * weights[i]
        shrink_plane(like(values, out), CELL, weighted)
        shrink_plane(like(values, <float*>weights), CELL, cell_weights)
        _mean_across_gaps(like(cells, weighted), cell_weights, sigma, COARSE_WEIGHT, fitted)
        expand_plane(like(cells, fitted), CELL, like(values, out), 0, False)
    finally:
        free(weighted)
    return 0


cdef void flat_surface(Plane values, const float* weights, float* out) noexcept nogil:
    """Write the weighted least-squares plane; it is level along a direction that the weights leave open."""
    cdef int x, y
    cdef double weight, value, row_weight, row_x, row_value
    cdef double total = 1e-30, sum_x = 0, sum_y = 0, sum_value = 0  # all sums are weighted
    cdef double xx = 0, xy = 0, yy = 0, x_value = 0, y_value = 0
    for y in range(values.height):
        row_weight = row_x = row_value = 0
        for x in range(values.width):
            weight = weights[y * values.width + x]
            value = values.pixels[y * values.width + x]
            row_weight += weight
            row_x += weight * x
            row_value += weight * value
            xx += weight * x * x
            x_value += weight * x * value
        total += row_weight
        sum_x += row_x
        sum_y += row_weight * y
        sum_value += row_value
        xy += row_x * y
        yy += row_weight * y * y
        y_value += row_value * y

    # The moments about the centroid. The 1 that is added to each variance keeps the equations solvable.
    xx = xx - sum_x * sum_x / total + 1
    yy = yy - sum_y * sum_y / total + 1
    xy -= sum_x * sum_y / total
    x_value -= sum_x * sum_value / total
    y_value -= sum_y * sum_value / total
    cdef double determinant = xx * yy - xy * xy
    cdef double x_slope = (x_value * yy - y_value * xy) / determinant
    cdef double y_slope = (y_value * xx - x_value * xy) / determinant
    cdef double intercept = (sum_value - x_slope * sum_x - y_slope * sum_y) / total
    cdef double row_start
    for y in range(values.height):
        row_start = intercept + y_slope * y
        for x in range(values.width):
            out[y * values.width + x] = row_start + x_slope * x
