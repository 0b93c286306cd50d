"""The sky of each band, and which blocks are empty of sources. Time and scratch are O(blocks).

``parameters`` is a `CalibrationParameters`, where each field is described.
"""

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .filters cimport noise_gain, smooth_plane
from .grids cimport dilate_plane, flat_surface, running_median, surface
from .planes cimport COVERAGE, CURVATURE, MEAN, NOISE, SIDE, SKY, Plane, allocate, clip, like, plane
from .robust cimport MOST, Moments, gather, moments, quantile, select

cdef enum:
    MAX_POINTS = 1021  # blocks to which a quadratic sky is fitted
    TERMS = 9  # of that sky: 1, x and x * x, each times 1, y and y * y

cdef double MINUS_ONE_SIGMA = 0.16  # the quantile of a Gaussian that lies 1 sigma below its median

cdef struct FirstSkyParameters:
    double[2] plane_quantiles
    double first_sky_scale
    int first_sky_rounds
    double[2] residual_quantiles
    int quadratic_min_blocks
    double quadratic_min_spread, quadratic_max_spread, quadratic_max_ratio
    double[3] quadratic_quantiles
    int structure_rounds
    float structure_clip
    double structure_min_scatter, structure_min_height, structure_summit, structure_max_core

cdef struct FinalSkyParameters:
    int sky_rounds
    double sky_scale, source_blur, min_sky_fraction
    float source_snr, source_neighbour_snr, source_blurred_snr
    float[2] source_blur_clip


cdef inline void _subtract(const float* a, const float* b, float* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = a[i] - b[i]


def first_sky(float[:, :, ::1] grids, float noise, parameters):
    """Write a sky that knows nothing of the sources, and the curvature that later fits should keep.

    It is a plane, pulled down onto the fainter blocks, so that a galaxy that fills the frame stays
    above it. A sky that is plainly a bowl or a dome is fitted as a quadratic. Where the plane leaves structure
    far above the noise, the sky follows that, unless its summit has a bright core and so is a galaxy.
    """
    cdef FirstSkyParameters p = vars(parameters)
    cdef Plane mean = plane(grids[MEAN])
    cdef Py_ssize_t n = mean.height * mean.width
    cdef float* coverage = &grids[COVERAGE, 0, 0]
    cdef float* sky = &grids[SKY, 0, 0]
    cdef float* curvature = &grids[CURVATURE, 0, 0]
    cdef float* scratch = allocate(n)
    try:
        with nogil:
            _fit_faint_plane(mean, coverage, sky, scratch, &p)
            if _add_quadratic(mean, coverage, sky, noise, &p):
                memcpy(curvature, sky, n * sizeof(float))
                _bend(mean, coverage, sky, p.first_sky_rounds, 0, scratch, &p)
            else:
                _bend(mean, coverage, sky, p.first_sky_rounds, 0, scratch, &p)
                if _follow_structure(mean, coverage, sky, noise, curvature, scratch, &p):
                    memcpy(sky, curvature, n * sizeof(float))
                else:
                    memset(curvature, 0, n * sizeof(float))
    finally:
        free(scratch)


cdef void _fit_faint_plane(Plane mean, const float* coverage, float* sky, float* weights,
                           const FirstSkyParameters* p) noexcept nogil:
    """Fit a plane to all blocks, and then twice to those that lie lowest about the last one."""
    cdef Py_ssize_t n = mean.height * mean.width, i, refit
    cdef float limit
    flat_surface(mean, coverage, sky)
    for refit in range(2):
        _subtract(mean.pixels, sky, weights, n)
        limit = quantile(weights, coverage, n, p.plane_quantiles[refit])
        for i in range(n):
            weights[i] = coverage[i] if weights[i] <= limit else 0
        flat_surface(mean, weights, sky)


cdef int _bend(Plane mean, const float* coverage, float* sky, int rounds, float extra_clip, float* residuals,
               const FirstSkyParameters* p) except -1 nogil:
    """Add smoothed, clipped residuals to a sky. The upper clip is raised by ``extra_clip`` times their scatter."""
    cdef Py_ssize_t n = mean.height * mean.width, i, count, _
    cdef float[MOST] sample
    cdef float low, high
    for _ in range(rounds):
        _subtract(mean.pixels, sky, residuals, n)
        count = gather(residuals, coverage, n, sample)
        high = select[float](sample, count, p.residual_quantiles[1])
        if extra_clip:
            high += extra_clip * (high - select[float](sample, count, MINUS_ONE_SIGMA))
        low = select[float](sample, count, p.residual_quantiles[0])
        for i in range(n):
            residuals[i] = clip(residuals[i], low, high)
        surface(like(mean, residuals), coverage, p.first_sky_scale, residuals)
        for i in range(n):
            sky[i] += residuals[i]
    return 0


cdef int _follow_structure(Plane mean, const float* coverage, const float* stiff, float noise, float* flexible,
                           float* residuals, const FirstSkyParameters* p) except -1 nogil:
    """Return whether the sky has structure that the ``stiff`` one misses, and if so write one that follows it."""
    cdef Py_ssize_t n = mean.height * mean.width, i
    cdef float[MOST] sample
    _subtract(mean.pixels, stiff, residuals, n)
    cdef Py_ssize_t count = gather(residuals, coverage, n, sample)
    cdef float median = select[float](sample, count, 0.5)
    cdef float scatter_below = median - select[float](sample, count, MINUS_ONE_SIGMA)
    cdef float quartile_above = select[float](sample, count, 0.75) - median
    # Sources raise the upper side too, so it counts for less.
    if max(scatter_below, quartile_above / 3) <= p.structure_min_scatter * noise / SIDE:
        return False

    memcpy(flexible, stiff, n * sizeof(float))
    _bend(mean, coverage, flexible, p.structure_rounds, p.structure_clip, residuals, p)
    cdef float rise = 0
    for i in range(n):
        rise = max(rise, (flexible[i] - stiff[i]) * (coverage[i] > 0))
        residuals[i] = (mean.pixels[i] - flexible[i]) * (coverage[i] > 0)
    if rise <= p.structure_min_height * noise:
        return False

    # The median removes stars, and the dilations let a core count that lies a little off the summit.
    running_median(like(mean, residuals))
    dilate_plane(like(mean, residuals))
    dilate_plane(like(mean, residuals))
    cdef float core = -INFINITY
    for i in range(n):
        if coverage[i] > 0 and flexible[i] - stiff[i] > p.structure_summit * rise:
            core = max(core, residuals[i])
    return core < p.structure_max_core * rise


cdef inline float _faint_spread(const float* values, Py_ssize_t n) noexcept nogil:
    return quantile(values, NULL, n, 0.5) - quantile(values, NULL, n, 0.05)


cdef inline float _coordinate(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    """Return a block's place along an axis, from -1 to 1."""
    return 2.0 * index / max(size - 1, 1) - 1


cdef inline double _quadratic(const double* fit, double x, double y) noexcept nogil:
    return (fit[0] + x * (fit[1] + x * fit[2])
            + y * (fit[3] + x * (fit[4] + x * fit[5]) + y * (fit[6] + x * (fit[7] + x * fit[8]))))


cdef bint _add_quadratic(Plane mean, const float* coverage, float* sky, float noise,
                         const FirstSkyParameters* p) noexcept nogil:
    """Add a quadratic surface to a plane, if it brings the fainter blocks down to their noise and that does not."""
    cdef float[MAX_POINTS] x, y, excess, residuals
    cdef double[TERMS] fit
    cdef Py_ssize_t n = mean.height * mean.width, i, row, column, refit

    # Take evenly spaced blocks from those that have data.
    cdef Py_ssize_t covered = 0, count = 0, to_skip = 0
    for i in range(n):
        covered += coverage[i] > 0.5
    for i in range(n):
        if coverage[i] > 0.5:
            if not to_skip:
                x[count], y[count] = _coordinate(i % mean.width, mean.width), _coordinate(i // mean.width, mean.height)
                excess[count] = residuals[count] = mean.pixels[i] - sky[i]
                count += 1
                to_skip = covered // MAX_POINTS + 1
            to_skip -= 1

    cdef float plane_spread = _faint_spread(excess, count) if count >= p.quadratic_min_blocks else 0
    if plane_spread < p.quadratic_min_spread * noise / SIDE:
        return False
    cdef float limit
    for refit in range(3):
        limit = quantile(residuals, NULL, count, p.quadratic_quantiles[refit])
        _fit_quadratic(x, y, excess, residuals, limit, count, fit)
        for i in range(count):
            residuals[i] = excess[i] - _quadratic(fit, x[i], y[i])
    cdef double max_spread = min(p.quadratic_max_ratio * plane_spread, p.quadratic_max_spread * noise / SIDE)
    if not _faint_spread(residuals, count) <= max_spread:
        return False
    for row in range(mean.height):
        for column in range(mean.width):
            i = row * mean.width + column
            sky[i] += _quadratic(fit, _coordinate(column, mean.width), _coordinate(row, mean.height))
    return True


cdef void _fit_quadratic(const float* x, const float* y, const float* values, const float* residuals, float limit,
                         Py_ssize_t n, double* fit) noexcept nogil:
    """Fit the points whose residuals are within a limit, by Gauss-Jordan elimination of the normal equations."""
    cdef double[TERMS][TERMS + 1] system
    cdef double[TERMS + 1] terms  # of one point, and then its value
    cdef Py_ssize_t i, j, k
    cdef double ratio
    memset(system, 0, sizeof(system))
    for i in range(n):
        if residuals[i] <= limit:
            terms[0] = 1
            terms[1] = x[i]
            terms[2] = x[i] * x[i]
            for j in range(3, TERMS):
                terms[j] = terms[j - 3] * y[i]
            terms[TERMS] = values[i]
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


def separate_sky(float[:, :, :, ::1] grids, const uint8_t[::1] given, parameters, float[:, ::1] empty,
                 float[:, ::1] snr):
    """Write 1 where no band has a source, and each block's S/N; fit the skies that are not ``given`` to the former."""
    cdef FinalSkyParameters p = vars(parameters)
    cdef Plane mask = plane(empty)
    cdef Py_ssize_t n = mask.height * mask.width, band, i, _
    cdef float* scratch = allocate(4 * n)
    try:
        with nogil:
            for i in range(n):
                mask.pixels[i] = 1
            for _ in range(p.sky_rounds):
                _find_empty(&grids[0, 0, 0, 0], grids.shape[0], grids.shape[1] * n, mask, &snr[0, 0], scratch, &p)
                for band in range(grids.shape[0]):
                    if not given[band]:
                        _fit_sky(&grids[band, 0, 0, 0], mask, p.sky_scale, scratch)
    finally:
        free(scratch)


cdef int _fit_sky(float* band, Plane empty, double scale, float* scratch) except -1 nogil:
    """Fit the sky to the empty blocks, or to all of them if the band has no data there.

    It is the sum of the first sky's curvature, a plane, and the smoothed residuals.
    """
    cdef Py_ssize_t n = empty.height * empty.width, i, count = 0
    cdef float* sky = band + SKY * n
    cdef float* residuals = scratch
    cdef float* weights = scratch + n
    for i in range(n):
        weights[i] = band[COVERAGE * n + i] * empty.pixels[i]
        count += weights[i] > 0
    if not count:
        weights = band + COVERAGE * n
    _subtract(band + MEAN * n, band + CURVATURE * n, residuals, n)
    flat_surface(like(empty, residuals), weights, sky)
    _subtract(residuals, sky, residuals, n)
    surface(like(empty, residuals), weights, scale, residuals)
    for i in range(n):
        sky[i] += band[CURVATURE * n + i] + residuals[i]
    return 0


cdef void _standardise(float* values, const float* covered, const float* empty, Py_ssize_t n, float min_scatter,
                       float* scratch) noexcept nogil:
    """Shift and scale some values so that those of the empty blocks have a level of 0 and a scatter of 1."""
    cdef float[MOST] sample
    cdef Py_ssize_t i
    for i in range(n):
        scratch[i] = covered[i] * empty[i]
    cdef Moments found = moments(sample, gather(values, scratch, n, sample))
    cdef float level = found.level
    cdef float scale = 1 / max(found.scatter, min_scatter)
    cdef float zero = 0
    for i in range(n):
        values[i] = (values[i] - level) * (scale if covered[i] > 0 else zero)


cdef int _find_empty(const float* grids, Py_ssize_t bands, Py_ssize_t stride, Plane empty, float* snr,
                     float* scratch, const FinalSkyParameters* p) except -1 nogil:
    """Improve a guess at which blocks hold no source in any band."""
    cdef Py_ssize_t n = empty.height * empty.width, index, i
    cdef float* total = scratch
    cdef float* covered = scratch + n
    cdef float* work = scratch + 2 * n
    cdef float* spare = scratch + 3 * n
    cdef const float* band
    cdef float one = 1, half = 0.5

    # A block's S/N is that of the bands' sum or, if it is more than 1 higher, that of the best band less 1.
    memset(total, 0, 2 * n * sizeof(float))
    memset(snr, 0, n * sizeof(float))
    for index in range(bands):
        band = grids + index * stride
        for i in range(n):
            work[i] = (band[MEAN * n + i] - band[SKY * n + i]) * sqrtf(band[COVERAGE * n + i]) / band[NOISE * n + i]
        _standardise(work, band + COVERAGE * n, empty.pixels, n, 0.5 / SIDE, spare)  # at least half of white noise
        for i in range(n):
            total[i] += work[i]
            covered[i] += band[COVERAGE * n + i] > 0
            snr[i] = max(snr[i], work[i])
    for i in range(n):
        total[i] /= sqrtf(max(covered[i], one))
        covered[i] = min(covered[i], one)
    _standardise(total, covered, empty.pixels, n, 1, spare)
    cdef float low = p.source_blur_clip[0], high = p.source_blur_clip[1]
    for i in range(n):
        snr[i] = max(total[i], snr[i] - one)
        total[i] = clip(total[i], low, high)

    # From here on, ``work`` holds the highest of the three tests of a source, each over its threshold.
    cdef float blurred_limit = p.source_blurred_snr * noise_gain(p.source_blur)
    cdef float neighbour_limit = p.source_neighbour_snr
    cdef float own_limit = p.source_snr
    smooth_plane(like(empty, total), p.source_blur, work)
    smooth_plane(like(empty, covered), p.source_blur, spare)
    for i in range(n):
        work[i] = max(work[i] / max(spare[i], half) / blurred_limit, snr[i] / neighbour_limit)
    dilate_plane(like(empty, work))
    for i in range(n):
        work[i] = max(work[i], snr[i] / own_limit)
    cdef float limit = max(one, quantile(work, covered, n, p.min_sky_fraction))
    for i in range(n):
        empty.pixels[i] = covered[i] * (work[i] <= limit)
    return 0
