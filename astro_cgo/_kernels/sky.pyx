"""The sky of each band, and which blocks are empty of sources. Time and scratch are O(blocks)."""

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .filters cimport noise_gain, smooth_plane
from .grids cimport dilate_plane, flat_surface, running_median, surface
from .planes cimport COVERAGE, CURVATURE, MEAN, NOISE, SIDE, SKY, Plane, allocate, clip, like, plane
from .robust cimport MOST, Moments, gather, moments, quantile, select

cdef enum:
    POINTS = 1021  # of the fit of a bowl
    TERMS = 9
    ROUNDS = 2  # of masking the sources and fitting the sky

cdef double STIFF = 2.5, SUPPLE = 1.5  # the scales, in cells, of the first sky and of the final one
cdef double LEAST_SKY = 0.15  # the share of the blocks that is taken for sky, however full the image
# A block is not empty if it, a neighbour, or the blurred blocks around it pass these S/N.
cdef float OWN_SNR = 2.8, NEIGHBOUR_SNR = 5, WIDE_SNR = 4
cdef double WIDE_SIGMA = 1.5  # in blocks


cdef inline void _subtract(const float* a, const float* b, float* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = a[i] - b[i]


def first_sky(float[:, :, ::1] grids, float noise):
    """Write a sky that knows nothing of the sources, and the curvature that later fits should keep.

    It is a plane, pulled down onto the fainter blocks, so that a galaxy that fills the frame stays
    above it. A sky that is plainly a bowl or a dome is taken as one. Where the plane leaves swells far
    above the noise, the sky follows them, unless the highest has a bright core and so is a galaxy.
    """
    cdef Plane mean = plane(grids[MEAN])
    cdef Py_ssize_t n = mean.height * mean.width, i, turn
    cdef float* coverage = &grids[COVERAGE, 0, 0]
    cdef float* sky = &grids[SKY, 0, 0]
    cdef float* curvature = &grids[CURVATURE, 0, 0]
    cdef float* room = allocate(n)
    cdef float limit
    try:
        with nogil:
            flat_surface(mean, coverage, sky)
            for turn in range(2):
                _subtract(mean.pixels, sky, room, n)
                limit = quantile(room, coverage, n, 0.5 if turn else 0.7)
                for i in range(n):
                    room[i] = coverage[i] if room[i] <= limit else 0
                flat_surface(mean, room, sky)
            if _add_bowl(mean, coverage, sky, noise):
                memcpy(curvature, sky, n * sizeof(float))
                _relax(mean, coverage, sky, 3, 0, room)
            else:
                _relax(mean, coverage, sky, 3, 0, room)
                if _follow_swells(mean, coverage, sky, noise, curvature, room):
                    memcpy(sky, curvature, n * sizeof(float))
                else:
                    memset(curvature, 0, n * sizeof(float))
    finally:
        free(room)


cdef int _relax(Plane mean, const float* coverage, float* sky, int steps, float lift, float* excess) except -1 nogil:
    """Bend a sky towards the blocks; those above it pull by at most ``lift`` times the scatter."""
    cdef Py_ssize_t n = mean.height * mean.width, i, count, _
    cdef float[MOST] some
    cdef float lowest, high
    for _ in range(steps):
        _subtract(mean.pixels, sky, excess, n)
        count = gather(excess, coverage, n, some)
        high = select[float](some, count, 0.6)
        if lift:
            high += lift * (high - select[float](some, count, 0.16))
        lowest = select[float](some, count, 0.02)
        for i in range(n):
            excess[i] = clip(excess[i], lowest, high)
        surface(like(mean, excess), coverage, STIFF, excess)
        for i in range(n):
            sky[i] += excess[i]
    return 0


cdef int _follow_swells(Plane mean, const float* coverage, const float* stiff, float noise, float* supple,
                        float* room) except -1 nogil:
    """Return whether the sky has swells, and if so write one that follows them."""
    cdef Py_ssize_t n = mean.height * mean.width, i
    cdef float[MOST] some
    cdef float swell = 0, core = -INFINITY
    _subtract(mean.pixels, stiff, room, n)
    cdef Py_ssize_t count = gather(room, coverage, n, some)
    cdef float middle = select[float](some, count, 0.5)
    cdef float below = middle - select[float](some, count, 0.16), above = select[float](some, count, 0.75) - middle
    if max(below, above / 3) <= 1.5 * noise / SIDE:
        return False
    memcpy(supple, stiff, n * sizeof(float))
    _relax(mean, coverage, supple, 8, 2.5, room)
    for i in range(n):
        swell = max(swell, (supple[i] - stiff[i]) * (coverage[i] > 0))
        room[i] = (mean.pixels[i] - supple[i]) * (coverage[i] > 0)
    if swell <= 0.4 * noise:
        return False
    running_median(like(mean, room))
    dilate_plane(like(mean, room))
    dilate_plane(like(mean, room))
    for i in range(n):
        if coverage[i] > 0 and supple[i] - stiff[i] > 0.8 * swell:
            core = max(core, room[i])
    return core < 0.5 * swell


cdef inline float _spread(const float* values, Py_ssize_t n) noexcept nogil:
    return quantile(values, NULL, n, 0.5) - quantile(values, NULL, n, 0.05)


cdef inline float _place(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    return 2.0 * index / max(size - 1, 1) - 1


cdef inline double _bowl(const double* fit, double x, double y) noexcept nogil:
    return (fit[0] + x * (fit[1] + x * fit[2])
            + y * (fit[3] + x * (fit[4] + x * fit[5]) + y * (fit[6] + x * (fit[7] + x * fit[8]))))


cdef bint _add_bowl(Plane mean, const float* coverage, float* sky, float noise) noexcept nogil:
    """Add a quadratic surface to a plane, if it brings the fainter blocks down to their noise and that does not."""
    cdef float[POINTS] x, y, excess, left
    cdef double[TERMS] fit
    cdef Py_ssize_t n = mean.height * mean.width, i, j, count = 0, wait = 0, step
    for i in range(n):
        count += coverage[i] > 0.5
    step, count = count // POINTS + 1, 0
    for i in range(n):
        if coverage[i] > 0.5:
            if not wait:
                x[count], y[count] = _place(i % mean.width, mean.width), _place(i // mean.width, mean.height)
                excess[count] = left[count] = mean.pixels[i] - sky[i]
                count, wait = count + 1, step
            wait -= 1
    cdef float before = _spread(excess, count) if count >= 200 else 0
    if before < 2 * noise / SIDE:
        return False
    for j in range(3):
        _fit_bowl(x, y, excess, left, quantile(left, NULL, count, 0.95 if j == 0 else 0.9 - 0.1 * j), count, fit)
        for i in range(count):
            left[i] = excess[i] - _bowl(fit, x[i], y[i])
    if not _spread(left, count) <= min(0.75 * before, 5 * noise / SIDE):
        return False
    for j in range(mean.height):
        for i in range(mean.width):
            sky[j * mean.width + i] += _bowl(fit, _place(i, mean.width), _place(j, mean.height))
    return True


cdef void _fit_bowl(const float* x, const float* y, const float* values, const float* left, float limit, Py_ssize_t n,
                    double* fit) noexcept nogil:
    """Fit the points whose ``left`` is within a limit, by Gauss-Jordan elimination of the normal equations."""
    cdef double[TERMS][TERMS + 1] system
    cdef double[TERMS + 1] terms
    cdef Py_ssize_t i, j, k
    cdef double ratio
    memset(system, 0, sizeof(system))
    for i in range(n):
        if left[i] <= limit:
            terms[0], terms[1], terms[2], terms[TERMS] = 1, x[i], x[i] * x[i], values[i]
            for j in range(3, TERMS):
                terms[j] = terms[j - 3] * y[i]
            for j in range(TERMS):
                for k in range(TERMS + 1):
                    system[j][k] += terms[j] * terms[k]
    for j in range(TERMS):
        system[j][j] += 1e-6  # so that a term that the points leave open is 0
    for j in range(TERMS):
        for i in range(TERMS):
            ratio = system[i][j] / system[j][j] if i != j else 0
            for k in range(TERMS + 1):
                system[i][k] -= ratio * system[j][k]
    for j in range(TERMS):
        fit[j] = system[j][TERMS] / system[j][j]


def separate_sky(float[:, :, :, ::1] grids, const uint8_t[::1] given, float[:, ::1] empty, float[:, ::1] snr):
    """Write 1 where no band has a source, and each block's S/N; fit the skies that are not ``given`` to the former."""
    cdef Plane shape = plane(empty)
    cdef Py_ssize_t n = shape.height * shape.width, band, i, _
    cdef float* room = allocate(4 * n)
    try:
        with nogil:
            for i in range(n):
                shape.pixels[i] = 1
            for _ in range(ROUNDS):
                _find_empty(&grids[0, 0, 0, 0], grids.shape[0], grids.shape[1] * n, shape, &snr[0, 0], room)
                for band in range(grids.shape[0]):
                    if not given[band]:
                        _fit_sky(&grids[band, 0, 0, 0], shape, room)
    finally:
        free(room)


cdef int _fit_sky(float* band, Plane empty, float* room) except -1 nogil:
    """Fit the sky to the empty blocks, or to all of them if the band has no data there."""
    cdef Py_ssize_t n = empty.height * empty.width, i, count = 0
    cdef float* sky = band + SKY * n
    cdef float* weights = room + n
    for i in range(n):
        weights[i] = band[COVERAGE * n + i] * empty.pixels[i]
        count += weights[i] > 0
    weights = weights if count else band + COVERAGE * n
    _subtract(band + MEAN * n, band + CURVATURE * n, room, n)
    flat_surface(like(empty, room), weights, sky)
    _subtract(room, sky, room, n)
    surface(like(empty, room), weights, SUPPLE, room)
    for i in range(n):
        sky[i] += band[CURVATURE * n + i] + room[i]
    return 0


cdef void _standardise(float* values, const float* covered, const float* empty, Py_ssize_t n, float least,
                       float* room) noexcept nogil:
    cdef float[MOST] some
    cdef Py_ssize_t i
    for i in range(n):
        room[i] = covered[i] * empty[i]
    cdef Moments found = moments(some, gather(values, room, n, some))
    cdef float level = found.level, scale = 1 / max(found.scatter, least), zero = 0
    for i in range(n):
        values[i] = (values[i] - level) * (scale if covered[i] > 0 else zero)


cdef int _find_empty(const float* grids, Py_ssize_t bands, Py_ssize_t stride, Plane empty, float* snr,
                     float* room) except -1 nogil:
    """Improve a guess at which blocks hold no source in any band."""
    cdef Py_ssize_t n = empty.height * empty.width, index, i
    cdef float* total = room
    cdef float* covered = room + n
    cdef float* busy = room + 2 * n
    cdef float* spare = room + 3 * n
    cdef const float* band
    cdef float one = 1, half = 0.5, limit, wide_snr = WIDE_SNR * noise_gain(WIDE_SIGMA)
    memset(total, 0, 2 * n * sizeof(float))
    memset(snr, 0, n * sizeof(float))
    for index in range(bands):
        band = grids + index * stride
        for i in range(n):
            busy[i] = (band[MEAN * n + i] - band[SKY * n + i]) * sqrtf(band[COVERAGE * n + i]) / band[NOISE * n + i]
        _standardise(busy, band + COVERAGE * n, empty.pixels, n, 0.5 / SIDE, spare)
        for i in range(n):
            total[i] += busy[i]
            covered[i] += band[COVERAGE * n + i] > 0
            snr[i] = max(snr[i], busy[i])
    for i in range(n):
        total[i] /= sqrtf(max(covered[i], one))
        covered[i] = min(covered[i], one)
    _standardise(total, covered, empty.pixels, n, 1, spare)
    for i in range(n):
        snr[i] = max(total[i], snr[i] - one)
        total[i] = clip(total[i], -3, 5)
    smooth_plane(like(empty, total), WIDE_SIGMA, busy)
    smooth_plane(like(empty, covered), WIDE_SIGMA, spare)
    for i in range(n):
        busy[i] = max(busy[i] / max(spare[i], half) / wide_snr, snr[i] / NEIGHBOUR_SNR)
    dilate_plane(like(empty, busy))
    for i in range(n):
        busy[i] = max(busy[i], snr[i] / OWN_SNR)
    limit = max(one, quantile(busy, covered, n, LEAST_SKY))
    for i in range(n):
        empty.pixels[i] = covered[i] * (busy[i] <= limit)
    return 0
