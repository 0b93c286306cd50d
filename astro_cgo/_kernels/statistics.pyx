# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Statistics of small regions: blocks of sky, and bright compact sources."""

from libc.math cimport exp, fabs, sqrt
from libc.string cimport memset

from .wide cimport wide

import numpy as np

cdef enum:
    SIDE = 8  # of a block
    LAG = 2  # of the differences that measure the noise

BLOCK = SIDE


def block_statistics(const float[:, ::1] image, float[:, :, ::1] out, Py_ssize_t y0, Py_ssize_t y1):
    """Sum over each block of 8 x 8 pixels, passing over NaN; ``y0`` is a multiple of 8. O(pixels).

    The four planes of ``out`` get the sum and the number of the pixels, and of the squares of the
    mixed differences (a - b - c + d) / 2 over squares of side 2. Those are blind to a slope, and
    have the variance of the pixels if the noise is white.
    """
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], x, y, j, plane, block
    cdef float[:, ::1] sums = np.zeros((4, out.shape[2] * SIDE), np.float32)
    cdef double total
    with nogil:
        for block in range(y0 // SIDE, (y1 + SIDE - 1) // SIDE):
            memset(&sums[0, 0], 0, 4 * sums.shape[1] * sizeof(float))
            for y in range(block * SIDE, min((block + 1) * SIDE, height)):
                _add_values(&image[y, 0], &sums[0, 0], &sums[1, 0], width)
                if 1 <= y < height - 1:
                    _add_differences(&image[y - 1, 0], &image[y + 1, 0], &sums[2, 0] + 1, &sums[3, 0] + 1, width - LAG)
            for plane in range(4):
                for x in range(out.shape[2]):
                    total = 0
                    for j in range(SIDE):
                        total += sums[plane, x * SIDE + j]
                    out[plane, block, x] = total


cdef wide _add_values(const float* row, float* total, float* count, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float value, zero = 0, one = 1
    for x in range(n):
        value = row[x]
        total[x] += value if value == value else zero
        count[x] += one if value == value else zero


cdef wide _add_differences(const float* above, const float* below, float* total, float* count,
                           Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float value, zero = 0, one = 1, quarter = 0.25
    for x in range(n):
        value = (above[x] - above[x + LAG]) - (below[x] - below[x + LAG])
        value = quarter * value * value
        total[x] += value if value == value else zero
        count[x] += one if value == value else zero


def fit_plane(const float[:, ::1] values, const float[:, ::1] weights, float[:, ::1] out):
    """Write the weighted least-squares plane; it is level along a direction that the weights leave open."""
    cdef Py_ssize_t x, y
    cdef double w, n = 1e-30, sx = 0, sy = 0, sv = 0, xx = 0, xy = 0, yy = 0, xv = 0, yv = 0, across, down
    with nogil:
        for y in range(values.shape[0]):
            for x in range(values.shape[1]):
                w = weights[y, x]
                n, sx, sy, sv = n + w, sx + w * x, sy + w * y, sv + w * values[y, x]
                xx, xy, yy = xx + w * x * x, xy + w * x * y, yy + w * y * y
                xv, yv = xv + w * x * values[y, x], yv + w * y * values[y, x]
        xx, xy, yy = xx - sx * sx / n + 1, xy - sx * sy / n, yy - sy * sy / n + 1
        xv, yv = xv - sx * sv / n, yv - sy * sv / n
        across, down = (xv * yy - yv * xy) / (xx * yy - xy * xy), (yv * xx - xv * xy) / (xx * yy - xy * xy)
        for y in range(values.shape[0]):
            w = (sv - across * sx - down * sy) / n + down * y
            for x in range(values.shape[1]):
                out[y, x] = w + across * <int>x


def clipped_moments(const float[::1] ordered):
    """Return the mean and sigma of a Gaussian fitted to sorted values from -4.5 to 2 of its sigmas. O(values)."""
    cdef Py_ssize_t n = ordered.shape[0], low = n // 2, high = n // 2, _
    cdef double middle = ordered[n // 2], level = 0, scatter = middle - ordered[n * 16 // 100]
    cdef double total = 0, squares = 0, value, mean
    with nogil:
        for _ in range(6):
            while low > 0 and ordered[low - 1] - middle >= level - 4.5 * scatter:
                low -= 1
                value = ordered[low] - middle
                total, squares = total + value, squares + value * value
            while high < n and ordered[high] - middle <= level + 2 * scatter:
                value = ordered[high] - middle
                total, squares, high = total + value, squares + value * value, high + 1
            while high > low and ordered[high - 1] - middle > level + 2 * scatter:
                high -= 1
                value = ordered[high] - middle
                total, squares = total - value, squares - value * value
            if high - low < 4:
                break
            # A unit normal value, cut off above 2, has a mean of -0.05525 and a sigma of 0.94152.
            mean = total / (high - low)
            scatter = sqrt(max(squares / (high - low) - mean * mean, 0.0)) / 0.94152
            level = mean + 0.05525 * scatter
    return level + middle, scatter


def measure_widths(const float[:, ::1] image, const Py_ssize_t[:, ::1] blocks, double widest, double[:, ::1] out):
    """Fit a round Gaussian, by adaptive moments, to the brightest spot of each (row, column) block.

    A row of ``out`` gets x, y, sigma, the ellipticity and the S/N for white noise of unit
    variance; the S/N is 0 where the fit fails or sigma passes ``widest``. O(widest ** 2) a block.
    """
    cdef Py_ssize_t i, x, y
    cdef double best
    cdef double[::1] weights = np.empty(2 * <Py_ssize_t>(3 * widest + 2) + 1)
    with nogil:
        for i in range(blocks.shape[0]):
            best = -1e300
            for y in range(blocks[i, 0] * SIDE, min((blocks[i, 0] + 1) * SIDE, image.shape[0])):
                for x in range(blocks[i, 1] * SIDE, min((blocks[i, 1] + 1) * SIDE, image.shape[1])):
                    if image[y, x] > best:
                        best, out[i, 0], out[i, 1] = image[y, x], x, y
            out[i, 2] = 1.5
            out[i, 4] = _adapt(image, widest, &weights[0], &out[i, 0])


cdef double _adapt(const float[:, ::1] image, double widest, double* weights, double* fit) noexcept nogil:
    """Refine x, y, sigma and the ellipticity in ``fit``; return the S/N, or 0."""
    cdef Py_ssize_t x, y, cx, cy, reach, _
    cdef double w2, level, dx, dy, value, weight, r0, r1, r2, m0, mx, my, mxx, myy, mxy, spread, sigma, settled
    for _ in range(8):
        cx, cy, reach = <Py_ssize_t>(fit[0] + 0.5), <Py_ssize_t>(fit[1] + 0.5), <Py_ssize_t>(3 * fit[2] + 2)
        if min(cx, cy) < reach or cx + reach >= image.shape[1] or cy + reach >= image.shape[0]:
            return 0
        w2 = fit[2] * fit[2]
        level = 0  # the light underneath, from the fainter of each two opposite sides
        for x in range(-reach, reach + 1):
            weights[x + reach] = exp(-0.5 * (cx + x - fit[0]) ** 2 / w2)
            level += min(image[cy - reach, cx + x], image[cy + reach, cx - x])
            level += min(image[cy + x, cx - reach], image[cy - x, cx + reach])
        level = level / (4 * reach + 2) + 0.56  # the mean of the lesser of two unit normal values is -0.56
        m0 = mx = my = mxx = myy = mxy = 0
        for y in range(cy - reach, cy + reach + 1):
            r0 = r1 = r2 = 0
            for x in range(-reach, reach + 1):
                dx = cx + x - fit[0]
                value = weights[x + reach] * (image[y, cx + x] - level)
                r0 += value
                r1 += value * dx
                r2 += value * dx * dx
            dy = y - fit[1]
            weight = exp(-0.5 * dy * dy / w2)
            m0 += weight * r0
            mx += weight * r1
            my += weight * r0 * dy
            mxx += weight * r2
            myy += weight * r0 * dy * dy
            mxy += weight * r1 * dy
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
        if sigma > widest:
            return 0
        if settled < 0.08 * sigma:
            return m0 / sqrt(3.14159265 * w2)
    return 0
