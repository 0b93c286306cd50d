"""Surfaces and rank filters on coarse grids. Each is O(cells), with at most three grids of scratch."""

from libc.stdlib cimport free
from libc.string cimport memcpy

from .filters cimport expand_plane, shrink_plane, smooth_plane
from .planes cimport Plane, allocate, like, own, plane, wide

cdef enum:
    CELL = 4  # blocks to a side of the cells on which smooth surfaces are fitted

cdef float TRUST = 0.02


def dilate(float[:, ::1] grid):
    """Replace each value by the greatest of its 3 x 3 neighbourhood."""
    with nogil:
        dilate_plane(plane(grid))


cdef int dilate_plane(Plane grid) except -1 nogil:
    cdef Py_ssize_t width = grid.width, y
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
    index = max(index, -index)
    return min(index, max(2 * size - 2 - index, index + 2 - 2 * size), size - 1)


cdef int median_of_five(Plane grid, bint down, float* out) except -1 nogil:
    """Write the running median of 5 down each column, or along each row, mirrored at the ends."""
    cdef Py_ssize_t width = grid.width, y, j
    cdef float* line = allocate(width + 4)
    cdef const float* lines[5]
    for y in range(grid.height):
        for j in range(5):
            lines[j] = grid.pixels + _mirror(y + j - 2, grid.height) * width if down else line + j
        if not down:
            memcpy(line + 2, grid.pixels + y * width, width * sizeof(float))
            for j in range(2):
                line[j], line[width + 2 + j] = line[2 + _mirror(j - 2, width)], line[2 + _mirror(width + j, width)]
        _middle(lines[0], lines[1], lines[2], lines[3], lines[4], out + y * width, width)
    free(line)
    return 0


cdef wide _middle(const float* a, const float* b, const float* c, const float* d, const float* e, own out,
                  Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float low, high
    for x in range(n):
        low, high = max(min(a[x], b[x]), min(c[x], d[x])), min(max(a[x], b[x]), max(c[x], d[x]))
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
    cdef Py_ssize_t count = rows.shape[0], turn, y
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
        _bridge(plane(weighted), plane(weights).pixels, sigma, TRUST, plane(out).pixels)


cdef int _bridge(Plane weighted, float* weights, double sigma, float trust, float* out) except -1 nogil:
    """It calls itself once for each halving of the grid."""
    cdef Py_ssize_t n = weighted.height * weighted.width, i
    cdef double total = 0, weight = 0
    if max(weighted.height, weighted.width) <= 2 * sigma + 1:
        for i in range(n):
            total, weight = total + weighted.pixels[i], weight + weights[i]
        for i in range(n):
            out[i] = total / max(weight, 1e-20)
        return 0
    cdef Plane half = Plane(NULL, (weighted.height + 1) // 2, (weighted.width + 1) // 2)
    cdef float* room = allocate(3 * n)
    try:
        shrink_plane(weighted, 2, room)
        shrink_plane(like(weighted, weights), 2, room + n)
        _bridge(like(half, room), room + n, sigma, trust / 2, room + 2 * n)
        expand_plane(like(half, room + 2 * n), 2, like(weighted, out), 0, False)
        smooth_plane(weighted, sigma, room)
        smooth_plane(like(weighted, weights), sigma, room + n)
        for i in range(n):
            out[i] = (room[i] + trust * out[i]) / (room[n + i] + trust)
    finally:
        free(room)
    return 0


def fit_surface(const float[:, ::1] values, const float[:, ::1] weights, double sigma, float[:, ::1] out):
    """Fit a smooth surface, of scale ``sigma`` cells of 4 x 4 blocks, to weighted blocks."""
    with nogil:
        surface(plane(values), plane(weights).pixels, sigma, plane(out).pixels)


cdef int surface(Plane values, const float* weights, double sigma, float* out) except -1 nogil:
    """``out`` may be the values' own pixels."""
    cdef Plane cells = Plane(NULL, (values.height + CELL - 1) // CELL, (values.width + CELL - 1) // CELL)
    cdef Py_ssize_t n = cells.height * cells.width, i
    cdef float* room = allocate(3 * n)
    try:
        for i in range(values.height * values.width):
            out[i] = values.pixels[i] * weights[i]
        shrink_plane(like(values, out), CELL, room)
        shrink_plane(like(values, <float*>weights), CELL, room + n)
        _bridge(like(cells, room), room + n, sigma, TRUST, room + 2 * n)
        expand_plane(like(cells, room + 2 * n), CELL, like(values, out), 0, False)
    finally:
        free(room)
    return 0


cdef void flat_surface(Plane values, const float* weights, float* out) noexcept nogil:
    """Write the weighted least-squares plane; it is level along a direction that the weights leave open."""
    cdef int x, y
    cdef double w, v, n = 1e-30, sx = 0, sy = 0, sv = 0, xx = 0, xy = 0, yy = 0, xv = 0, yv = 0, across, down
    cdef double row_n, row_x, row_v
    for y in range(values.height):
        row_n = row_x = row_v = 0
        for x in range(values.width):
            w, v = weights[y * values.width + x], values.pixels[y * values.width + x]
            row_n, row_x, row_v, xx, xv = row_n + w, row_x + w * x, row_v + w * v, xx + w * x * x, xv + w * x * v
        n, sx, sy, sv = n + row_n, sx + row_x, sy + row_n * y, sv + row_v
        xy, yy, yv = xy + row_x * y, yy + row_n * y * y, yv + row_v * y
    xx, xy, yy = xx - sx * sx / n + 1, xy - sx * sy / n, yy - sy * sy / n + 1
    xv, yv = xv - sx * sv / n, yv - sy * sv / n
    across, down = (xv * yy - yv * xy) / (xx * yy - xy * xy), (yv * xx - xv * xy) / (xx * yy - xy * xy)
    for y in range(values.height):
        w = (sv - across * sx - down * sy) / n + down * y
        for x in range(values.width):
            out[y * values.width + x] = w + across * x
