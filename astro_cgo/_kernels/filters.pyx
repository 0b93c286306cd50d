"""Linear filters and resampling of float32 images.

Smoothing is O(pixels x sigma), and resampling O(pixels). Each has at most three rows of scratch. A factor
is positive. An output has the shape that its function implies, and shares no memory with the input.
"""

from libc.math cimport exp, floor
from libc.stdlib cimport free
from libc.string cimport memset

from .planes cimport Plane, allocate, own, plane, wide

cdef double MAX_SIGMA = 1e6  # pixels; it sizes the scratch memory, so it is checked, and NaN is refused too


cdef inline Py_ssize_t _reach(double sigma) noexcept nogil:
    """Return the radius, in pixels, at which a Gaussian is cut off."""
    return <Py_ssize_t>(3 * sigma + 0.7)


cdef float* _half_gaussian(double sigma) except NULL nogil:
    """Return a unit-sum Gaussian kernel from its centre outwards, which the caller frees."""
    if not 0 <= sigma <= MAX_SIGMA:
        with gil:
            raise ValueError(f"a Gaussian's sigma must be from 0 to {MAX_SIGMA:g} pixels, not {sigma}")
    cdef float* half = allocate(_reach(sigma) + 1)
    cdef double total = -1  # the loop counts the centre twice
    cdef Py_ssize_t j
    for j in range(_reach(sigma) + 1):
        half[j] = exp(-0.5 * (j / max(sigma, 0.1)) ** 2)
        total += 2 * half[j]
    for j in range(_reach(sigma) + 1):
        half[j] /= total
    return half


cdef double noise_gain(double sigma) except -1 nogil:
    """Return the sum of the squares of the 1-D kernel, which is the root of that of the 2-D one."""
    cdef float* half = _half_gaussian(sigma)
    cdef double total = -half[0] * half[0]
    cdef Py_ssize_t j
    for j in range(_reach(sigma) + 1):
        total += 2 * half[j] * half[j]
    free(half)
    return total


def white_noise_gain(double sigma):
    """Return the standard deviation that smoothing leaves of white noise of unit variance."""
    return noise_gain(sigma)


def smooth(const float[:, ::1] image, double sigma, float[:, ::1] out, Py_ssize_t y0, Py_ssize_t y1):
    """Write rows y0 to y1 of the convolution with a Gaussian that ends at about 3 sigma. Outside is zero."""
    with nogil:
        _smooth_rows(plane(image), sigma, plane(out).pixels, y0, y1)


cdef int smooth_plane(Plane image, double sigma, float* out) except -1 nogil:
    return _smooth_rows(image, sigma, out, 0, image.height)


cdef int _smooth_rows(Plane image, double sigma, float* out, Py_ssize_t y0, Py_ssize_t y1) except -1 nogil:
    """Filter down the columns into one line, and then along that line. Both passes add up weighted lines."""
    cdef Py_ssize_t width = image.width
    cdef Py_ssize_t reach = _reach(sigma)
    cdef Py_ssize_t taps = 2 * reach + 1
    cdef Py_ssize_t y, j
    cdef float* half = _half_gaussian(sigma)
    cdef float* scratch = NULL
    cdef const float** rows  # these two are indexed from -reach to reach
    cdef const float** shifted_lines
    cdef float* line  # with `reach` zeros at each end
    cdef float* zeros  # stands for the rows that are off the image
    try:
        scratch = allocate(4 * taps + 2 * width + 2 * reach)  # a pointer takes the room of two floats
        rows = <const float**>scratch + reach
        shifted_lines = rows + taps
        line = scratch + 4 * taps + reach
        zeros = line + width + reach
        memset(line - reach, 0, (2 * width + 2 * reach) * sizeof(float))
        for j in range(-reach, reach + 1):
            shifted_lines[j] = line + j
        for y in range(y0, y1):
            for j in range(-reach, reach + 1):
                rows[j] = image.pixels + (y + j) * width if 0 <= y + j < image.height else zeros
            _add_lines(rows, half, reach, line, width)
            _add_lines(shifted_lines, half, reach, out + y * width, width)
    finally:
        free(scratch)
        free(half)
    return 0


cdef wide _add_lines(const float** lines, const float* half, Py_ssize_t reach, float* out, Py_ssize_t n) noexcept nogil:
    """Write the sum of half[abs(j)] * lines[j], for j from -reach to reach, taking three pairs of lines a pass."""
    # The first pass takes the middle line and the 0, 1 or 2 pairs that are left over; a missing pair has no weight.
    cdef Py_ssize_t j = reach % 3
    cdef Py_ssize_t x
    cdef const float* a = lines[0]
    cdef const float* b = lines[-(j > 0)]
    cdef const float* c = lines[j > 0]
    cdef const float* d = lines[-j]
    cdef const float* e = lines[j]
    cdef const float* f
    cdef float first = half[0]
    cdef float second = half[1] if j else 0
    cdef float third = half[2] if j == 2 else 0
    for x in range(n):
        out[x] = first * a[x] + second * (b[x] + c[x]) + third * (d[x] + e[x])
    while j < reach:
        a, b = lines[-j - 1], lines[j + 1]
        c, d = lines[-j - 2], lines[j + 2]
        e, f = lines[-j - 3], lines[j + 3]
        first = half[j + 1]
        second = half[j + 2]
        third = half[j + 3]
        for x in range(n):
            out[x] += first * (a[x] + b[x]) + second * (c[x] + d[x]) + third * (e[x] + f[x])
        j += 3


def smooth_at(const float[:, ::1] image, double sigma, const Py_ssize_t[::1] pixels, float[::1] out):
    """Write what `smooth` gives at some flat indices on the image. O(sigma ** 2) each."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1]
    cdef Py_ssize_t reach = _reach(sigma)
    cdef Py_ssize_t i, x, y, cx, cy
    cdef float* half = _half_gaussian(sigma)
    cdef double total
    with nogil:
        for i in range(pixels.shape[0]):
            cy, cx = pixels[i] // width, pixels[i] % width
            total = 0
            for y in range(max(cy - reach, 0), min(cy + reach + 1, height)):
                for x in range(max(cx - reach, 0), min(cx + reach + 1, width)):
                    total += half[max(y - cy, cy - y)] * half[max(x - cx, cx - x)] * image[y, x]
            out[i] = total
    free(half)


def shrink(const float[:, ::1] image, Py_ssize_t factor, float[:, ::1] out):
    """Average squares of ``factor`` pixels a side. Outside is zero."""
    with nogil:
        shrink_plane(plane(image), factor, plane(out).pixels)


cdef int shrink_plane(Plane image, Py_ssize_t factor, float* out) except -1 nogil:
    cdef Py_ssize_t cells = (image.width + factor - 1) // factor
    cdef Py_ssize_t y, row
    cdef float* line = allocate(image.width)
    for row in range((image.height + factor - 1) // factor):
        memset(line, 0, image.width * sizeof(float))
        for y in range(row * factor, min((row + 1) * factor, image.height)):
            _add_scaled(image.pixels + y * image.width, 1.0 / (factor * factor), line, image.width)
        add_bins(line, image.width, factor, out + row * cells)
    free(line)
    return 0


cdef wide _add_scaled(const float* row, float scale, own line, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(n):
        line[x] += scale * row[x]


cdef void add_bins(const float* line, Py_ssize_t width, Py_ssize_t factor, float* out) noexcept nogil:
    """Write the sum of each run of ``factor`` values; the last may be shorter."""
    _add_whole_bins(line, width // factor, factor, out)
    if width % factor:
        _add_runs(line + width - width % factor, 1, width % factor, out + width // factor)


cdef wide _add_whole_bins(const float* line, Py_ssize_t count, Py_ssize_t factor, own out) noexcept nogil:
    if factor == 2:  # a length that is known when compiling is vectorised
        _add_runs(line, count, 2, out)
    elif factor == 4:
        _add_runs(line, count, 4, out)
    elif factor == 8:
        _add_runs(line, count, 8, out)
    else:
        _add_runs(line, count, factor, out)


cdef inline void _add_runs(const float* line, Py_ssize_t count, Py_ssize_t length, own out) noexcept nogil:
    cdef Py_ssize_t x, j
    cdef float total
    for x in range(count):
        total = 0
        for j in range(length):
            total += line[x * length + j]
        out[x] = total


def expand(const float[:, ::1] grid, Py_ssize_t factor, float[:, ::1] out, Py_ssize_t top, bint extrapolate):
    """Interpolate a grid of cells ``factor`` pixels wide, bilinearly; ``out`` starts at row ``top``.

    Beyond the outer cells' centres the surface goes on straight if ``extrapolate``, else level.
    """
    with nogil:
        expand_plane(plane(grid), factor, plane(out), top, extrapolate)


cdef int expand_plane(Plane grid, Py_ssize_t factor, Plane out, Py_ssize_t top, bint extrapolate) except -1 nogil:
    cdef float* room = allocate(3 * out.width)
    cdef Rows rows = start_rows(grid, factor, out.width, extrapolate, room)
    cdef Py_ssize_t y
    for y in range(out.height):
        expand_row(&rows, top + y, out.pixels + y * out.width)
    free(room)
    return 0


cdef Rows start_rows(Plane grid, Py_ssize_t factor, Py_ssize_t width, bint extrapolate, float* room) noexcept nogil:
    """Prepare to interpolate a grid onto rows ``width`` pixels long. ``room`` holds three such rows."""
    cdef Py_ssize_t no_row = -2  # neither a row of the grid, nor the one before its first
    cdef Rows rows = Rows(grid, factor, width, no_row, extrapolate, room, room + width, room + 2 * width)
    cdef Py_ssize_t x
    for x in range(width):
        if 2 * factor <= x < (grid.width - 1) * factor:  # away from the ends, the shares repeat
            rows.shares[x] = rows.shares[x - factor]
        else:
            _locate(x, factor, grid.width, extrapolate, &rows.shares[x])
    return rows


cdef void expand_row(Rows* rows, Py_ssize_t y, float* out) noexcept nogil:
    """Write row y of the image. Rows that are asked for in rising order share most of the work."""
    cdef float share
    cdef Py_ssize_t cell = _locate(y, rows.factor, rows.grid.height, rows.extrapolate, &share)
    if cell == rows.lower_row + 1:
        rows.lower, rows.upper = rows.upper, rows.lower
    elif cell != rows.lower_row:
        _stretch(rows, cell, rows.lower)
    if cell != rows.lower_row:
        _stretch(rows, cell + (rows.grid.height > 1), rows.upper)
    rows.lower_row = cell
    _blend(rows.lower, rows.upper, share, out, rows.width)


cdef wide _blend(const float* lower, const float* upper, float share, own out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(n):
        out[x] = lower[x] + share * (upper[x] - lower[x])


cdef inline Py_ssize_t _locate(Py_ssize_t pixel, Py_ssize_t factor, Py_ssize_t cells, bint extrapolate,
                               float* share) noexcept nogil:
    """Return the first of the two cells between which a pixel lies, and write the second one's share."""
    cdef double place = (pixel + 0.5) / factor - 0.5
    cdef Py_ssize_t cell = max(min(<Py_ssize_t>floor(place), cells - 2), 0)
    share[0] = place - cell if extrapolate else min(max(place - cell, 0.0), 1.0)
    return cell


cdef wide _stretch(const Rows* rows, Py_ssize_t row, own out) noexcept nogil:
    """Interpolate one row of the grid along its length."""
    cdef Py_ssize_t last = max(rows.grid.width - 2, 0)
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t cell, x, stop
    cdef const float* values = rows.grid.pixels + row * rows.grid.width
    cdef const float* shares = rows.shares
    cdef float value, rise
    for cell in range(last + 1):
        stop = rows.width if cell == last else min((cell + 1) * rows.factor + rows.factor // 2, rows.width)
        value = values[cell]
        rise = values[cell + (rows.grid.width > 1)] - value
        if stop - start == 8:  # the usual length, which is vectorised if it is known when compiling
            for x in range(8):
                out[start + x] = value + shares[start + x] * rise
        else:
            for x in range(start, stop):
                out[x] = value + shares[x] * rise
        start = stop
