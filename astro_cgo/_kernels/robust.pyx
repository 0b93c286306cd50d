"""Quantiles, and the level and scatter of noise that has sources in it. Each is O(values), with no sort."""

from cython cimport floating
from libc.math cimport fabs, sqrt

from .planes cimport LANES, wide

cdef enum:
    FEW = 256  # values that give a first guess
    CHUNK = 1024  # values that are added up in single precision
    MAX_ROUNDS = 7  # of clipping and measuring
    MIN_VALUES = 4  # fewer have no level or scatter

# Values are kept from 4.5 sigmas below the level to 2 above. A unit normal value, cut off above 2, has these moments.
cdef double CLIP_BELOW = 4.5, CLIP_ABOVE = 2
cdef double CLIPPED_MEAN = -0.05525, CLIPPED_SIGMA = 0.94152
cdef double TOLERANCE = 3e-4  # a scatter that changes by less than this fraction has converged


cdef Py_ssize_t _gather(const float* values, const float* mask, Py_ssize_t n, float* out,
                        Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t step = n // most + 1, count, i
    while True:
        count = i = 0
        while i < n and count < most:
            out[count] = values[i]
            count += (values[i] == values[i]) & (mask == NULL or mask[i] > 0)
            i += step
        if step == 1 or 8 * count > most:
            return count
        # Too few were usable, so look four times as densely.
        step = step // 4 + (step < 4)


cdef Py_ssize_t gather(const float* values, const float* mask, Py_ssize_t n, float* out) noexcept nogil:
    """Copy up to MOST evenly spread values that are not NaN, and whose mask, if any, is positive; return how many."""
    return _gather(values, mask, n, out, MOST)


cdef floating select(floating* values, Py_ssize_t n, double fraction) noexcept nogil:
    """Return the value with that fraction of the others below it, or 0 if there is none. They are reordered."""
    cdef Py_ssize_t rank = min(<Py_ssize_t>(fraction * n), n - 1), low = 0, high = n, i, below
    cdef floating pivot, value, a, b
    while high - low > 1:
        # Quickselect, about the median of three values.
        a, b = values[low + (high - low) // 4], values[high - 1 - (high - low) // 4]
        pivot = max(min(a, b), min(max(a, b), values[(low + high) // 2]))
        below = low
        for i in range(low, high):  # with no branch to mispredict
            value = values[i]
            values[i] = values[below]
            values[below] = value
            below += value < pivot
        if below == low:  # the pivot is the least, so set its equals aside
            for i in range(low, high):
                value = values[i]
                values[i] = values[below]
                values[below] = value
                below += not value > pivot
            if rank < below:
                return pivot
        if rank < below:
            high = below
        else:
            low = below
    return values[low] if n else 0


cdef float quantile(const float* values, const float* mask, Py_ssize_t n, double fraction) noexcept nogil:
    cdef float[MOST] sample
    return select[float](sample, gather(values, mask, n, sample), fraction)


cdef Moments moments(const float* values, Py_ssize_t n) noexcept nogil:
    """Fit a Gaussian to the values from -4.5 to 2 of its sigmas, passing over NaN."""
    cdef float[FEW] sample
    cdef Py_ssize_t count = _gather(values, NULL, n, sample, FEW), start, _
    if count < MIN_VALUES:
        return Moments(0, 0)
    cdef float middle = select[float](sample, count, 0.5)
    cdef double scatter = middle - select[float](sample, count, 0.16)  # the quantile 1 sigma below the median
    cdef double level = 0, low = 0, mean, before  # levels are counted from ``middle``
    cdef double[3] sums  # of 1, the values and their squares
    for _ in range(MAX_ROUNDS):
        sums[0] = sums[1] = sums[2] = start = 0
        low = min(low, level - CLIP_BELOW * scatter)
        before = scatter
        while start < n:
            _add_moments(values + start, min(n - start, CHUNK), middle, low, level + CLIP_ABOVE * scatter, sums)
            start += CHUNK
        if sums[0] < MIN_VALUES:
            break
        mean = sums[1] / sums[0]
        scatter = sqrt(max(sums[2] / sums[0] - mean * mean, 0.0)) / CLIPPED_SIGMA
        level = mean - CLIPPED_MEAN * scatter
        if fabs(scatter - before) <= TOLERANCE * scatter:
            break
    return Moments(level + middle, scatter)


cdef wide _add_moments(const float* values, Py_ssize_t n, float middle, float low, float high,
                       double* sums) noexcept nogil:
    """Add the count, sum and sum of squares of the values that, less ``middle``, lie from ``low`` to ``high``."""
    cdef float[4 * LANES] count, total, squares
    cdef Py_ssize_t i, start = 0
    cdef float value, zero = 0, one = 1
    cdef bint inside
    for i in range(4 * LANES):
        count[i] = total[i] = squares[i] = 0
    while start < n:
        for i in range(min(n - start, 4 * LANES)):
            value = values[start + i] - middle
            inside = (value >= low) & (value <= high)
            value = value if inside else zero
            count[i] += one if inside else zero
            total[i] += value
            squares[i] += value * value
        start += 4 * LANES
    for i in range(LANES):
        sums[0] += (count[i] + count[i + LANES]) + (count[i + 2 * LANES] + count[i + 3 * LANES])
        sums[1] += (total[i] + total[i + LANES]) + (total[i + 2 * LANES] + total[i + 3 * LANES])
        sums[2] += (squares[i] + squares[i + LANES]) + (squares[i + 2 * LANES] + squares[i + 3 * LANES])


def level_and_scatter(const float[::1] values):
    """Return the mean and standard deviation of the Gaussian at the faint end of some values."""
    cdef Moments found = Moments(0, 0)
    with nogil:
        if values.shape[0]:
            found = moments(&values[0], values.shape[0])
    return found.level, found.scatter


def select_in_place(floating[::1] values, double fraction):
    """Return the value with that fraction of the others below it, reordering them."""
    return select(&values[0], values.shape[0], fraction) if values.shape[0] else 0.0
