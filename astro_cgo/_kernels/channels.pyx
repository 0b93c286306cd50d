"""The filtered bands combined, and what is left once the profiles are taken out. Scratch is a few rows."""

from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .filters cimport Rows, add_bins, expand_row, start_rows
from .planes cimport SIDE, Plane, allocate, clip, own, wide
from .robust cimport MOST, Moments, moments


def sample_scatter(const float[:, ::1] image, const Py_ssize_t[::1] sample):
    """Return the scatter of the noise at some flat indices."""
    cdef float* values = allocate(sample.shape[0])
    cdef const float* pixels = &image[0, 0]
    cdef Py_ssize_t i
    cdef double scatter
    with nogil:
        for i in range(sample.shape[0]):
            values[i] = pixels[sample[i]]
        scatter = moments(values, sample.shape[0]).scatter
    free(values)
    return scatter


def add_colours(const float[:, :, ::1] bands, const double[::1] noise, const Py_ssize_t[:, ::1] blocks,
                double[::1] total):
    """Add up the unit vectors of the bands' S/N, at the brightest pixel of each (row, column) block."""
    cdef Py_ssize_t i, band, x, y, best_x = 0, best_y = 0
    cdef double value, best
    with nogil:
        for i in range(blocks.shape[0]):
            best = -INFINITY
            for y in range(blocks[i, 0] * SIDE, min((blocks[i, 0] + 1) * SIDE, bands.shape[1])):
                for x in range(blocks[i, 1] * SIDE, min((blocks[i, 1] + 1) * SIDE, bands.shape[2])):
                    value = 0
                    for band in range(bands.shape[0]):
                        value += bands[band, y, x] / noise[band]
                    if value > best:
                        best, best_x, best_y = value, x, y
            value = 0
            for band in range(bands.shape[0]):
                value += max(bands[band, best_y, best_x] / noise[band], 1e-6) ** 2
            for band in range(bands.shape[0]):
                total[band] += max(bands[band, best_y, best_x] / noise[band], 1e-6) / sqrt(value)


def combined_noise(const float[:, :, ::1] bands, const double[::1] noise, const float[:, :, ::1] weights,
                   const Py_ssize_t[::1] sample, const Py_ssize_t[::1] blocks):
    """Return the scatter of the weighted sum at some pixels, and of its steps to the next column and row."""
    cdef Py_ssize_t n = sample.shape[0], width = bands.shape[2], last = bands.shape[1] * width - 1, band, i
    cdef float* sums = allocate(3 * n)
    cdef const float* pixels
    cdef const float* shares
    cdef float weight, value, scale
    cdef double[3] scatters
    with nogil:
        memset(sums, 0, 3 * n * sizeof(float))
        for band in range(bands.shape[0]):
            pixels, shares, scale = &bands[band, 0, 0], &weights[band, 0, 0], 1 / noise[band]
            for i in range(n):
                weight, value = shares[blocks[i]] * scale, pixels[sample[i]]
                sums[i] += weight * value
                sums[n + i] += weight * (value - pixels[min(sample[i] + 1, last)])
                sums[2 * n + i] += weight * (value - pixels[min(sample[i] + width, last)])
        for i in range(3):
            scatters[i] = moments(sums + i * n, n).scatter
    free(sums)
    return scatters[0], scatters[1], scatters[2]


def combine(const float[:, :, ::1] bands, const double[::1] noise, const float[:, :, ::1] weights, float scale,
            float penalty, float knee, float[:, ::1] out, Py_ssize_t y0, Py_ssize_t y1):
    """With v = band / noise, write the greater of scale * sum(weight * v) and norm(max(v, 0)) - penalty.

    The weights are grids of blocks. Below ``knee`` the second falls twice as fast, so that it leaves the
    sky's statistics alone. An infinite penalty leaves the first. O(pixels x bands).
    """
    cdef Py_ssize_t count = bands.shape[0], width = bands.shape[2], band, y
    cdef float* room = allocate((3 * count + 2) * width)
    cdef Rows* rows = <Rows*>malloc(count * sizeof(Rows))
    if rows == NULL:
        free(room)
        raise MemoryError()
    with nogil:
        for band in range(count):
            rows[band] = start_rows(Plane(<float*>&weights[band, 0, 0], weights.shape[1], weights.shape[2]), SIDE,
                                    width, False, room + (3 * band + 2) * width)
        for y in range(y0, y1):
            memset(&out[y, 0], 0, width * sizeof(float))
            memset(room, 0, width * sizeof(float))
            for band in range(count):
                expand_row(&rows[band], y, room + width)
                _add_band(&bands[band, y, 0], room + width, 1 / noise[band], &out[y, 0], room, width)
            _join(&out[y, 0], room, scale, penalty, knee, width)
    free(rows)
    free(room)


cdef wide _add_band(const float* band, const float* weight, float scale, own total, own power,
                    Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float value, zero = 0
    for x in range(n):
        value = band[x] * scale
        total[x] += weight[x] * value
        value = max(value, zero)
        power[x] += value * value


cdef wide _join(own total, const float* power, float scale, float penalty, float knee, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float chi
    for x in range(n):
        chi = sqrtf(power[x]) - penalty
        total[x] = max(total[x] * scale, min(chi, chi + chi - knee))


def weigh_residual(const float[:, ::1] image, const float[:, ::1] residual, float trusted, float limit,
                   Py_ssize_t factor, float[:, :, ::1] out, Py_ssize_t y0, Py_ssize_t y1):
    """Write, binned by ``factor``: the weighted residual, clipped at a limit, the weight, and the weighted profiles.

    The weight is a half where the profiles add up to ``trusted``. ``y0`` is a multiple of the factor. O(pixels).
    """
    cdef Py_ssize_t width = image.shape[1], row, y, part
    cdef float* sums = allocate(3 * width)
    with nogil:
        for row in range(y0 // factor, (y1 + factor - 1) // factor):
            memset(sums, 0, 3 * width * sizeof(float))
            for y in range(row * factor, min((row + 1) * factor, y1)):
                _weigh_row(&image[y, 0], &residual[y, 0], trusted * trusted, limit, 1.0 / (factor * factor), sums,
                           sums + width, sums + 2 * width, width)
            for part in range(3):
                add_bins(sums + part * width, width, factor, &out[part, row, 0])
    free(sums)


cdef wide _weigh_row(const float* image, const float* residual, float trusted, float limit, float share, own light,
                     own weights, own models, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float model, weight
    for x in range(n):
        model = image[x] - residual[x]
        weight = share * trusted / (model * model + trusted)
        light[x] += clip(residual[x], -limit, limit) * weight
        weights[x] += weight
        models[x] += model * weight


def standardise_wide(const float[:, ::1] light, float[:, ::1] weight, const uint8_t[:, ::1] covered, Py_ssize_t cell,
                     double least):
    """Replace the weight of a wide channel by its S/N, and return the greatest. O(pixels).

    Its pixels are ``cell`` of the image's wide. The noise, at least ``least``, is measured on the ``covered`` blocks.
    """
    cdef Py_ssize_t width = light.shape[1], n = light.shape[0] * width, step = n // (2 * MOST) + 1, i = 0, count = 0
    cdef float[2 * MOST] some
    cdef const float* values = &light[0, 0]
    cdef float* out = &weight[0, 0]
    cdef float floor = 0.3, offset, scale, greatest = -INFINITY
    cdef Moments found
    with nogil:
        while i < n:
            some[count] = values[i] / sqrtf(max(out[i], floor))
            count += (out[i] > 0.6) & (covered[i // width * cell // SIDE, i % width * cell // SIDE] != 0)
            i += step
        found = moments(some, count)
        offset, scale = max(found.level, 0.0), 1 / max(found.scatter, least)
        for i in range(n):
            out[i] = (values[i] / sqrtf(max(out[i], floor)) - offset) * scale
        for i in range(n):
            greatest = max(greatest, out[i])
    return greatest
