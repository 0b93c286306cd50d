"""The width of the PSF, from the most compact bright sources."""

from libc.math cimport NAN, exp, fabs, sqrt
from libc.stdint cimport uint8_t
from libc.stdlib cimport free

from .planes cimport SIDE, allocate, wide
from .robust cimport select

cdef enum:
    WIDEST = 7  # sigma, in pixels
    SPAN = 2 * (3 * WIDEST + 2) + 1

cdef enum:  # the columns of a fit
    X, Y, SIGMA, ELLIPTICITY, SNR, KIND

cdef double NARROWEST = 0.5  # sigma; anything narrower is a hot pixel or a cosmic ray
cdef double FWHM = 2.3548 / 1.06  # over sigma: the Gaussian that fits a real PSF is a little wider than its core
cdef double DOUBTFUL = 5  # the greatest FWHM that is believed of one or two sources, which may be galaxies

FITTED_FWHM = FWHM


def measure_stars(const float[:, ::1] image, const Py_ssize_t[:, ::1] blocks, const uint8_t[:, :] unknown,
                  double[:, ::1] out):
    """Fit a round Gaussian to the brightest spot of each (row, column) block, and return the stars' FWHM, or NaN.

    A row of ``out``, which is zero, gets x, y, sigma, the ellipticity, the S/N for white noise of unit variance,
    and 1 for a compact source or 2 for a star. Those with ``unknown`` centres are neither. O(1) a block.
    """
    cdef Py_ssize_t i, x, y
    cdef float best
    cdef double* room = <double*>allocate(2 * blocks.shape[0])
    cdef double fwhm
    with nogil:
        for i in range(blocks.shape[0]):
            best = -1e30
            for y in range(blocks[i, 0] * SIDE, min((blocks[i, 0] + 1) * SIDE, image.shape[0])):
                for x in range(blocks[i, 1] * SIDE, min((blocks[i, 1] + 1) * SIDE, image.shape[1])):
                    if image[y, x] > best:
                        best, out[i, X], out[i, Y] = image[y, x], x, y
            out[i, SIGMA] = 1.5
            out[i, SNR] = _adapt(image, &out[i, 0])
            if out[i, SNR] > 5 and out[i, SIGMA] > NARROWEST:
                x, y = <Py_ssize_t>(out[i, X] + 0.5), <Py_ssize_t>(out[i, Y] + 0.5)
                x, y = min(max(x, 0), image.shape[1] - 1), min(max(y, 0), image.shape[0] - 1)
                out[i, KIND] = unknown is None or not unknown[y, x]
        fwhm = _choose_stars(out, room)
    free(room)
    return fwhm


cdef inline bint _usable(const double* fit) noexcept nogil:
    return fit[KIND] > 0 and fit[SNR] > 12 and fit[ELLIPTICITY] < 0.2


cdef double _choose_stars(double[:, ::1] fits, double* room) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    cdef double least = DOUBTFUL, limit
    for i in range(fits.shape[0]):
        if _usable(&fits[i, 0]):
            room[count] = fits[i, SIGMA] * (1 + 2 / fits[i, SNR])  # so that noise does not choose the narrowest
            count, least = count + 1, min(least, FWHM * fits[i, SIGMA])
    if count < 3:
        return least if count else NAN
    limit, count = 1.1 * select[double](room, count, max(0.04, 1.01 / count)), 0
    for i in range(fits.shape[0]):
        if _usable(&fits[i, 0]) and fits[i, SIGMA] <= limit:
            fits[i, KIND], room[count] = 2, fits[i, SIGMA]
            count += 1
    return FWHM * select[double](room, count, 0.5)


cdef inline void _gaussian(double start, double variance, Py_ssize_t n, double* out) noexcept nogil:
    """Write exp(-d ** 2 / 2 / variance) for d from ``start`` on, by a recurrence."""
    cdef double ratio = exp(-(start + 0.5) / variance), change = exp(-1 / variance)
    cdef Py_ssize_t i
    out[0] = exp(-0.5 * start * start / variance)
    for i in range(1, n):
        out[i], ratio = out[i - 1] * ratio, ratio * change


cdef wide _column_moments(const float* corner, Py_ssize_t stride, Py_ssize_t n, double level, const double* weights,
                          double start, double* out) noexcept nogil:
    """Write three rows: the weighted sums down the columns of a square, times the distance to the powers 0 to 2."""
    cdef Py_ssize_t x, y
    cdef double value, distance, weight
    for x in range(n):
        out[x] = out[SPAN + x] = out[2 * SPAN + x] = 0
    for y in range(n):
        distance, weight = start + y, weights[y]
        for x in range(n):
            value = weight * (corner[y * stride + x] - level)
            out[x] += value
            out[SPAN + x] += value * distance
            out[2 * SPAN + x] += value * distance * distance


cdef double _adapt(const float[:, ::1] image, double* fit) noexcept nogil:
    """Refine x, y, sigma and the ellipticity in ``fit`` by adaptive moments; return the S/N, or 0."""
    cdef Py_ssize_t x, cx, cy, reach, _
    cdef double w2, level, dx, m0, mx, my, mxx, myy, mxy, spread, sigma, settled
    cdef double[SPAN] weights
    cdef double[3 * SPAN] sums
    for _ in range(8):
        cx, cy, reach = <Py_ssize_t>(fit[0] + 0.5), <Py_ssize_t>(fit[1] + 0.5), <Py_ssize_t>(3 * fit[2] + 2)
        if min(cx, cy) < reach or cx + reach >= image.shape[1] or cy + reach >= image.shape[0]:
            return 0
        w2 = fit[2] * fit[2]
        level = 0  # the light underneath, from the fainter of each two opposite sides
        for x in range(-reach, reach + 1):
            level += min(image[cy - reach, cx + x], image[cy + reach, cx - x])
            level += min(image[cy + x, cx - reach], image[cy - x, cx + reach])
        level = level / (4 * reach + 2) + 0.56  # the mean of the lesser of two unit normal values is -0.56
        _gaussian(cy - reach - fit[1], w2, 2 * reach + 1, weights)
        _column_moments(&image[cy - reach, cx - reach], image.shape[1], 2 * reach + 1, level, weights,
                        cy - reach - fit[1], sums)
        _gaussian(cx - reach - fit[0], w2, 2 * reach + 1, weights)
        m0 = mx = my = mxx = myy = mxy = 0
        for x in range(2 * reach + 1):
            dx = cx - reach + x - fit[0]
            m0 += weights[x] * sums[x]
            mx += weights[x] * sums[x] * dx
            my += weights[x] * sums[SPAN + x]
            mxx += weights[x] * sums[x] * dx * dx
            myy += weights[x] * sums[2 * SPAN + x]
            mxy += weights[x] * sums[SPAN + x] * dx
        if not m0 > 0:
            return 0
        mx, my = mx / m0, my / m0
        mxx, myy, mxy = mxx / m0 - mx * mx, myy / m0 - my * my, mxy / m0 - mx * my
        spread = min(0.5 * (mxx + myy), 0.75 * w2)
        if not spread > 0.02 or mx * mx + my * my > 4 * w2:
            return 0
        sigma = sqrt(spread * w2 / (w2 - spread))  # exact for a Gaussian source
        settled = fabs(sigma - fit[2]) + fabs(mx) + fabs(my)
        fit[0] += mx * w2 / (w2 - spread)
        fit[1] += my * w2 / (w2 - spread)
        fit[2] = sigma
        fit[3] = sqrt((mxx - myy) ** 2 + 4 * mxy * mxy) / (mxx + myy)
        if not sigma <= WIDEST:
            return 0
        if settled < 0.08 * sigma:
            return m0 / sqrt(3.14159265 * w2)
    return 0
