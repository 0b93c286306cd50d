"""The width of the PSF, from the most compact bright sources.

``parameters`` is a `CalibrationParameters`, where each field is described.
"""

from libc.math cimport NAN, exp, fabs, sqrt
from libc.stdint cimport uint8_t
from libc.stdlib cimport free

from .planes cimport SIDE, allocate, wide
from .robust cimport select

cdef enum:
    MAX_SIGMA = 7  # pixels: a wider fit is given up. This sizes the arrays on the stack.
    MAX_SIDE = 2 * (3 * MAX_SIGMA + 2) + 1  # of the square that is fitted
    MIN_LOCUS = 3  # stars: fewer show no stellar locus

cdef enum:  # the columns of a fit
    X, Y, SIGMA, ELLIPTICITY, SNR, KIND

cdef enum:  # the values of the last column
    OTHER, COMPACT, STAR

cdef double MEAN_OF_LESSER = -0.56  # of two unit normal values: -1 / sqrt(pi)
cdef double PI = 3.14159265

cdef struct StarParameters:
    int star_fit_steps
    double star_first_sigma, star_fit_tolerance, compact_min_snr, compact_min_sigma, star_min_snr, star_max_ellipticity
    double star_width_error, star_width_quantile, star_width_tolerance, lone_star_max_fwhm, fwhm_per_fitted_sigma


def measure_stars(const float[:, ::1] image, const Py_ssize_t[:, ::1] blocks, const uint8_t[:, :] bad, parameters,
                  double[:, ::1] out):
    """Fit a round Gaussian to the brightest spot of each (row, column) block, and return the stars' FWHM, or NaN.

    A row of ``out``, which is zero, gets x, y, sigma, the ellipticity, the S/N for white noise of unit variance,
    and 1 for a compact source or 2 for a star. Those with ``bad`` centres are neither. O(1) a block.
    """
    cdef StarParameters p = vars(parameters)
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], i, x, y
    cdef float brightest
    cdef double* widths = <double*>allocate(2 * blocks.shape[0])
    cdef double fwhm
    with nogil:
        for i in range(blocks.shape[0]):
            brightest = -1e30
            for y in range(max(blocks[i, 0] * SIDE, 0), min((blocks[i, 0] + 1) * SIDE, height)):
                for x in range(max(blocks[i, 1] * SIDE, 0), min((blocks[i, 1] + 1) * SIDE, width)):
                    if image[y, x] > brightest:
                        brightest = image[y, x]
                        out[i, X], out[i, Y] = x, y
            out[i, SIGMA] = p.star_first_sigma
            out[i, SNR] = _fit_gaussian(image, &out[i, 0], &p)
            if out[i, SNR] > p.compact_min_snr and out[i, SIGMA] > p.compact_min_sigma:
                x = min(max(<Py_ssize_t>(out[i, X] + 0.5), 0), width - 1)
                y = min(max(<Py_ssize_t>(out[i, Y] + 0.5), 0), height - 1)
                if bad is None or not bad[y, x]:
                    out[i, KIND] = COMPACT
        fwhm = _choose_stars(out, widths, &p)
    free(widths)
    return fwhm


cdef inline bint _may_be_a_star(const double* fit, const StarParameters* p) noexcept nogil:
    return fit[KIND] > 0 and fit[SNR] > p.star_min_snr and fit[ELLIPTICITY] < p.star_max_ellipticity


cdef double _choose_stars(double[:, ::1] fits, double* widths, const StarParameters* p) noexcept nogil:
    """Mark the narrowest bright, round sources as stars, and return their median FWHM."""
    cdef Py_ssize_t i, candidates = 0, stars = 0
    cdef double narrowest = p.lone_star_max_fwhm
    for i in range(fits.shape[0]):
        if _may_be_a_star(&fits[i, 0], p):
            # An upper bound of each width keeps noise from choosing the locus.
            widths[candidates] = fits[i, SIGMA] * (1 + p.star_width_error / fits[i, SNR])
            candidates += 1
            narrowest = min(narrowest, p.fwhm_per_fitted_sigma * fits[i, SIGMA])
    if candidates < MIN_LOCUS:
        return narrowest if candidates else NAN

    cdef double second_narrowest = 1.01 / candidates  # as a quantile: the narrowest alone never sets the locus
    cdef double locus = select[double](widths, candidates, max(p.star_width_quantile, second_narrowest))
    for i in range(fits.shape[0]):
        if _may_be_a_star(&fits[i, 0], p) and fits[i, SIGMA] <= p.star_width_tolerance * locus:
            fits[i, KIND] = STAR
            widths[stars] = fits[i, SIGMA]
            stars += 1
    return p.fwhm_per_fitted_sigma * select[double](widths, stars, 0.5)


cdef inline void _gaussian(double start, double variance, Py_ssize_t n, double* out) noexcept nogil:
    """Write exp(-d ** 2 / 2 / variance) for d from ``start`` on, by a recurrence."""
    cdef double ratio = exp(-(start + 0.5) / variance)
    cdef double change = exp(-1 / variance)
    cdef Py_ssize_t i
    out[0] = exp(-0.5 * start * start / variance)
    for i in range(1, n):
        out[i] = out[i - 1] * ratio
        ratio *= change


cdef wide _column_moments(const float* corner, Py_ssize_t stride, Py_ssize_t n, double level, const double* weights,
                          double start, double* out) noexcept nogil:
    """Write three rows: the weighted sums down the columns of a square, times the distance to the powers 0 to 2."""
    cdef Py_ssize_t x, y
    cdef double value, distance, weight
    for x in range(n):
        out[x] = out[MAX_SIDE + x] = out[2 * MAX_SIDE + x] = 0
    for y in range(n):
        distance = start + y
        weight = weights[y]
        for x in range(n):
            value = weight * (corner[y * stride + x] - level)
            out[x] += value
            out[MAX_SIDE + x] += value * distance
            out[2 * MAX_SIDE + x] += value * distance * distance


cdef struct WeightedMoments:  # the light under a Gaussian window, its mean offset from the centre, and its variances
    double flux, x, y, xx, xy, yy


cdef inline double _local_level(const float[:, ::1] image, Py_ssize_t cx, Py_ssize_t cy,
                                Py_ssize_t reach) noexcept nogil:
    """Return the light under a source: from the fainter of each two opposite pixels on a square, to shun neighbours."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(-reach, reach + 1):
        total += min(image[cy - reach, cx + i], image[cy + reach, cx - i])
        total += min(image[cy + i, cx - reach], image[cy - i, cx + reach])
    return total / (4 * reach + 2) - MEAN_OF_LESSER


cdef inline WeightedMoments _weighted_moments(const float[:, ::1] image, const double* fit, Py_ssize_t cx,
                                              Py_ssize_t cy, Py_ssize_t reach) noexcept nogil:
    """Measure the square around a pixel under the window of a fit, which is separable: first along y, then along x."""
    cdef Py_ssize_t side = 2 * reach + 1, i
    cdef double variance = fit[SIGMA] * fit[SIGMA], dx
    cdef double[MAX_SIDE] weights
    cdef double[3 * MAX_SIDE] sums
    cdef double level = _local_level(image, cx, cy, reach)
    _gaussian(cy - reach - fit[Y], variance, side, weights)
    _column_moments(&image[cy - reach, cx - reach], image.shape[1], side, level, weights, cy - reach - fit[Y], sums)
    _gaussian(cx - reach - fit[X], variance, side, weights)

    cdef WeightedMoments m = WeightedMoments(0, 0, 0, 0, 0, 0)
    for i in range(side):
        dx = cx - reach + i - fit[X]
        m.flux += weights[i] * sums[i]
        m.x += weights[i] * sums[i] * dx
        m.y += weights[i] * sums[MAX_SIDE + i]
        m.xx += weights[i] * sums[i] * dx * dx
        m.yy += weights[i] * sums[2 * MAX_SIDE + i]
        m.xy += weights[i] * sums[MAX_SIDE + i] * dx
    m.x, m.y = m.x / m.flux, m.y / m.flux
    m.xx = m.xx / m.flux - m.x * m.x
    m.yy = m.yy / m.flux - m.y * m.y
    m.xy = m.xy / m.flux - m.x * m.y
    return m


cdef double _fit_gaussian(const float[:, ::1] image, double* fit, const StarParameters* p) noexcept nogil:
    """Refine x, y, sigma and the ellipticity in ``fit`` by adaptive moments; return the S/N, or 0 if that fails."""
    cdef Py_ssize_t cx, cy, reach, _
    cdef double window_variance, variance, sigma, change
    cdef WeightedMoments m
    if not 0 < fit[SIGMA] <= MAX_SIGMA:
        return 0
    for _ in range(p.star_fit_steps):
        cx, cy = <Py_ssize_t>(fit[X] + 0.5), <Py_ssize_t>(fit[Y] + 0.5)
        reach = <Py_ssize_t>(3 * fit[SIGMA] + 2)
        if min(cx, cy) < reach or cx + reach >= image.shape[1] or cy + reach >= image.shape[0]:
            return 0
        m = _weighted_moments(image, fit, cx, cy, reach)
        if not m.flux > 0:
            return 0

        # The cap keeps a step from more than tripling the variance. A spike, or a centre 2 sigmas off, ends the fit.
        window_variance = fit[SIGMA] * fit[SIGMA]
        variance = min(0.5 * (m.xx + m.yy), 0.75 * window_variance)
        if not (variance > 0.02 and m.x * m.x + m.y * m.y <= 4 * window_variance):
            return 0
        # Take the window's own width out of the moments. This is exact for a Gaussian source.
        sigma = sqrt(variance * window_variance / (window_variance - variance))
        change = fabs(sigma - fit[SIGMA]) + fabs(m.x) + fabs(m.y)
        fit[X] += m.x * window_variance / (window_variance - variance)
        fit[Y] += m.y * window_variance / (window_variance - variance)
        fit[SIGMA] = sigma
        fit[ELLIPTICITY] = sqrt((m.xx - m.yy) ** 2 + 4 * m.xy * m.xy) / (m.xx + m.yy)
        if not sigma <= MAX_SIGMA:
            return 0
        if change < p.star_fit_tolerance * sigma:
            return m.flux / sqrt(PI * window_variance)
    return 0
