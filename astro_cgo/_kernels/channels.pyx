"""The filtered bands combined, and the wide channels of what is left once the profiles are subtracted.

Images are not empty, and hold no NaN. Flat indices and blocks come from calibration, and lie on the image.
"""

from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .filters cimport Rows, add_bins, expand_row, start_rows
from .planes cimport SIDE, Plane, allocate, clip, own, wide
from .robust cimport MOST, Moments, moments

cdef double MIN_SNR = 1e-6  # stands for a negative S/N in a colour, so that the vector has a length


def sample_scatter(const float[:, ::1] image, const Py_ssize_t[::1] sample):
    """Return the robust scatter of the pixels at some flat indices. O(sample), with 4 bytes of scratch for each."""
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
    """Add to ``total`` the unit vector of the bands' S/N at the brightest pixel of each (row, column) block.

    O(bands x the blocks' pixels), with no scratch.
    """
    cdef Py_ssize_t i, band, x, y, top, left
    cdef Py_ssize_t best_x = 0, best_y = 0
    cdef double snr, best_snr, squared_length
    with nogil:
        for i in range(blocks.shape[0]):
            top, left = blocks[i, 0] * SIDE, blocks[i, 1] * SIDE
            best_snr = -INFINITY
            for y in range(top, min(top + SIDE, bands.shape[1])):
                for x in range(left, min(left + SIDE, bands.shape[2])):
                    snr = 0
                    for band in range(bands.shape[0]):
                        snr += bands[band, y, x] / noise[band]
                    if snr > best_snr:
                        best_snr = snr
                        best_x, best_y = x, y
            squared_length = 0
            for band in range(bands.shape[0]):
                squared_length += max(bands[band, best_y, best_x] / noise[band], MIN_SNR) ** 2
            for band in range(bands.shape[0]):
                total[band] += max(bands[band, best_y, best_x] / noise[band], MIN_SNR) / sqrt(squared_length)


def combined_noise(const float[:, :, ::1] bands, const double[::1] noise, const float[:, :, ::1] weights,
                   const Py_ssize_t[::1] sample, const Py_ssize_t[::1] blocks):
    """Return the scatter of the weighted sum at some pixels, and of its steps to the next column and the next row.

    ``blocks`` holds the flat index of each pixel's block. O(bands x sample), with 12 bytes of scratch for each pixel.
    """
    cdef Py_ssize_t n = sample.shape[0]
    cdef Py_ssize_t width = bands.shape[2]
    cdef Py_ssize_t last = bands.shape[1] * width - 1
    cdef Py_ssize_t band, i
    cdef float* sums = allocate(3 * n)
    cdef float* x_steps = sums + n
    cdef float* y_steps = sums + 2 * n
    cdef const float* pixels
    cdef const float* block_weights
    cdef float weight, value, inverse_noise
    cdef double scatter, x_scatter, y_scatter
    with nogil:
        memset(sums, 0, 3 * n * sizeof(float))
        for band in range(bands.shape[0]):
            pixels = &bands[band, 0, 0]
            block_weights = &weights[band, 0, 0]
            inverse_noise = 1 / noise[band]
            for i in range(n):
                weight = block_weights[blocks[i]] * inverse_noise
                value = pixels[sample[i]]
                sums[i] += weight * value
                x_steps[i] += weight * (value - pixels[min(sample[i] + 1, last)])
                y_steps[i] += weight * (value - pixels[min(sample[i] + width, last)])
        scatter = moments(sums, n).scatter
        x_scatter = moments(x_steps, n).scatter
        y_scatter = moments(y_steps, n).scatter
    free(sums)
    return scatter, x_scatter, y_scatter


def combine(const float[:, :, ::1] bands, const double[::1] noise, const float[:, :, ::1] weights, float scale,
            float chi_offset, float snr_threshold, float[:, ::1] out, Py_ssize_t y0, Py_ssize_t y1):
    """Write rows y0 to y1 of the bands' weighted sum or, where that is greater, of their chi less an offset.

    With v = band / noise, the sum is scale * sum(weight * v), and chi is norm(max(v, 0)). The weights
    are grids of blocks. Below ``snr_threshold`` the second falls twice as fast, so that it leaves the
    sky's statistics alone. An infinite offset leaves the sum. O(pixels x bands), with three rows of scratch a band.
    """
    cdef Py_ssize_t n_bands = bands.shape[0]
    cdef Py_ssize_t width = bands.shape[2]
    cdef Py_ssize_t band, y
    cdef float* scratch = allocate((3 * n_bands + 2) * width)
    cdef float* chi_squared = scratch
    cdef float* row_weights = scratch + width
    cdef Plane grid
    cdef Rows* interpolators = <Rows*>malloc(n_bands * sizeof(Rows))
    if interpolators == NULL:
        free(scratch)
        raise MemoryError()
    with nogil:
        for band in range(n_bands):
            grid = Plane(<float*>&weights[band, 0, 0], weights.shape[1], weights.shape[2])
            interpolators[band] = start_rows(grid, SIDE, width, False, scratch + (3 * band + 2) * width)
        for y in range(y0, y1):
            memset(&out[y, 0], 0, width * sizeof(float))
            memset(chi_squared, 0, width * sizeof(float))
            for band in range(n_bands):
                expand_row(&interpolators[band], y, row_weights)
                _add_band(&bands[band, y, 0], row_weights, 1 / noise[band], &out[y, 0], chi_squared, width)
            _take_greater(&out[y, 0], chi_squared, scale, chi_offset, snr_threshold, width)
    free(interpolators)
    free(scratch)


cdef wide _add_band(const float* band, const float* weight, float inverse_noise, own total, own chi_squared,
                    Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float snr
    cdef float zero = 0  # a literal would be a double
    for x in range(n):
        snr = band[x] * inverse_noise
        total[x] += weight[x] * snr
        snr = max(snr, zero)
        chi_squared[x] += snr * snr


cdef wide _take_greater(own total, const float* chi_squared, float scale, float chi_offset, float snr_threshold,
                        Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float chi
    for x in range(n):
        chi = sqrtf(chi_squared[x]) - chi_offset
        total[x] = max(total[x] * scale, min(chi, chi + chi - snr_threshold))


def weigh_residual(const float[:, ::1] image, const float[:, ::1] residual, float half_weight_snr, float clip_snr,
                   Py_ssize_t factor, float[:, :, ::1] out, Py_ssize_t y0, Py_ssize_t y1):
    """Write, binned by ``factor``: the clipped residual times a weight, the weight, and the model times it.

    The model is the image less the residual. The weight is a half where the model is ``half_weight_snr``,
    and less under brighter light, where the residual is mostly misfit. ``y0`` is a multiple of the factor.
    O(pixels), with three rows of scratch.
    """
    cdef Py_ssize_t width = image.shape[1]
    cdef Py_ssize_t row, y, part
    cdef float* sums = allocate(3 * width)
    with nogil:
        for row in range(y0 // factor, (y1 + factor - 1) // factor):
            memset(sums, 0, 3 * width * sizeof(float))
            for y in range(row * factor, min((row + 1) * factor, y1)):
                _weigh_row(&image[y, 0], &residual[y, 0], half_weight_snr * half_weight_snr, clip_snr,
                           1.0 / (factor * factor), sums, sums + width, sums + 2 * width, width)
            for part in range(3):
                add_bins(sums + part * width, width, factor, &out[part, row, 0])
    free(sums)


cdef wide _weigh_row(const float* image, const float* residual, float half_weight_squared, float clip_snr,
                     float pixel_share, own light, own weights, own models, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t x
    cdef float model, weight
    for x in range(n):
        model = image[x] - residual[x]
        weight = pixel_share * half_weight_squared / (model * model + half_weight_squared)
        light[x] += clip(residual[x], -clip_snr, clip_snr) * weight
        weights[x] += weight
        models[x] += model * weight


def standardise_wide(const float[:, ::1] light, float[:, ::1] weight, const uint8_t[:, ::1] covered, Py_ssize_t binning,
                     double min_noise, float min_weight, double sky_weight):
    """Replace the smoothed weight of a wide channel by the channel's S/N, and return the greatest.

    Its pixels are ``binning`` of the image's wide, and their noise goes as the root of the weight, down to
    ``min_weight``. The noise is measured where the weight is above ``sky_weight``, in the ``covered``
    blocks. O(pixels), with 32 kB of scratch.
    """
    cdef Py_ssize_t width = light.shape[1]
    cdef Py_ssize_t n = light.shape[0] * width
    cdef Py_ssize_t step = n // (2 * MOST) + 1
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t count = 0
    cdef float[2 * MOST] sample
    cdef const float* values = &light[0, 0]
    cdef float* out = &weight[0, 0]
    cdef float sky_level, inverse_noise
    cdef float greatest = -INFINITY
    cdef bint has_data
    cdef Moments sky
    with nogil:
        while i < n:
            has_data = covered[i // width * binning // SIDE, i % width * binning // SIDE] != 0
            sample[count] = values[i] / sqrtf(max(out[i], min_weight))
            count += (out[i] > sky_weight) & has_data
            i += step
        sky = moments(sample, count)
        sky_level = max(sky.level, 0.0)
        inverse_noise = 1 / max(sky.scatter, min_noise)
        for i in range(n):
            out[i] = (values[i] / sqrtf(max(out[i], min_weight)) - sky_level) * inverse_noise
        for i in range(n):
            greatest = max(greatest, out[i])
    return greatest
