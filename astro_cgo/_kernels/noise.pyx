"""The noise of a band: its pattern over the blocks, and the texture of its pixels. Time and scratch are O(blocks)."""

from libc.math cimport expf, fabsf, logf, sqrt, sqrtf
from libc.stdlib cimport free

from .grids cimport dilate_plane, median_of_five, running_median, surface
from .planes cimport COVERAGE, MEAN, NOISE, SIDE, SKY, VARIANCE, Plane, allocate, clip, like, plane
from .robust cimport MOST, gather, moments, quantile, select

cdef double SCALE = 2  # of the smooth pattern, in cells
cdef float STEP = 0.9  # a departure from it is a step if it passes this share of the scatter between blocks


def rough_pattern(float[:, :, ::1] grids, float least):
    """Write a quick first noise, for before the sources are known, and return its median."""
    cdef Plane noise = plane(grids[NOISE])
    cdef Py_ssize_t n = noise.height * noise.width, i
    cdef const float* variance = &grids[VARIANCE, 0, 0]
    cdef float typical, local
    with nogil:
        typical = max(quantile(variance, NULL, n, 0.4), least * least)
        for i in range(n):
            noise.pixels[i] = variance[i] if variance[i] == variance[i] else typical
        running_median(noise)
        for i in range(n):
            local = noise.pixels[i]
            local = max(local, typical / 20) if (local > 2 * typical) | (2 * local < typical) else typical
            noise.pixels[i] = sqrtf(local)
        typical = quantile(noise.pixels, NULL, n, 0.5)
    return typical


def find_faint(const float[:, :, ::1] grids, const float[:, ::1] empty, float[:, ::1] out):
    """Write 1 in the blocks that are empty, or near no light above the noise of a pixel, and else 0."""
    cdef Plane faint = plane(out)
    cdef Py_ssize_t n = faint.height * faint.width, i
    cdef const float* band = &grids[0, 0, 0]
    cdef const float* blank = &empty[0, 0]
    cdef float limit
    with nogil:
        limit = quantile(band + NOISE * n, blank, n, 0.5)
        for i in range(n):
            faint.pixels[i] = band[MEAN * n + i] - band[SKY * n + i]
        dilate_plane(faint)
        for i in range(n):
            faint.pixels[i] = (blank[i] > 0) | (faint.pixels[i] < limit)


def noise_pattern(float[:, :, ::1] grids, float[:, ::1] faint, float least):
    """Write the noise of each block: smooth where it can be, and sharp at steps and stripes.

    At a step the noisier side wins. The variance is believed in the ``faint`` blocks, which are used
    up, and the result is at least ``least``.
    """
    cdef Plane noise = plane(grids[NOISE])
    cdef Py_ssize_t n = noise.height * noise.width, i, count = 0
    cdef const float* variance = &grids[VARIANCE, 0, 0]
    cdef float* usable = &faint[0, 0]
    cdef float[MOST] some
    cdef double total = 0
    cdef float floor = least * least
    with nogil:
        for i in range(n):
            count += (usable[i] > 0) & (variance[i] == variance[i])
        for i in range(n):
            usable[i] = ((usable[i] > 0) | (count == 0)) & (variance[i] == variance[i])
        count = gather(variance, usable, n, some)
        if select[float](some, count, 0.05) == 0:  # so few photons that whole blocks have none
            for i in range(count):
                total += some[i] / count
            floor = max(floor, <float>total)
        for i in range(n):
            noise.pixels[i] = logf(variance[i] if variance[i] > floor else floor)
        if count:
            _fit_logs(noise, usable)
        for i in range(n):
            noise.pixels[i] = expf(<float>0.5 * noise.pixels[i])


cdef int _fit_logs(Plane logs, float* usable) except -1 nogil:
    """Replace the logs of the variances by their pattern."""
    cdef Py_ssize_t n = logs.height * logs.width, i, count = 0
    cdef float* room = allocate(4 * n)
    cdef float* values = logs.pixels
    cdef float* lines = room + n
    cdef float* local = room + 2 * n
    cdef float* steps = room + 3 * n
    cdef float scatter
    try:
        for i in range(n):
            room[i] = fabsf(values[i] - values[i - 1 if i else n - 1])
        scatter = 1.48 * quantile(room, usable, n, 0.5) + 0.01
        surface(logs, usable, 1, room)
        for i in range(n):
            room[i] = values[i] if usable[i] > 0 else room[i]
        median_of_five(like(logs, room), False, lines)
        median_of_five(like(logs, room), True, steps)
        median_of_five(like(logs, lines), True, local)
        for i in range(n):
            room[i] = local[i] + clip(values[i] - local[i], -1, 1)
            lines[i] = max(local[i], max(lines[i], steps[i]) - <float>0.4 * scatter)
        surface(like(logs, room), usable, SCALE, values)
        for i in range(n):
            steps[i] = fabsf(local[i] - values[i]) > STEP * scatter
            count += steps[i] > 0
        if count:
            dilate_plane(like(logs, steps))
            dilate_plane(like(logs, steps))
            dilate_plane(like(logs, lines))
            for i in range(n):
                usable[i] *= <float>1.001 - steps[i]
            surface(like(logs, room), usable, SCALE, values)
            for i in range(n):
                values[i] = lines[i] if steps[i] > 0 else values[i]
    finally:
        free(room)
    return 0


def find_depth(const float[:, :, ::1] grids, float[:, ::1] out):
    """Write the typical noise over each block's own, or 0 where no data are near."""
    cdef Plane depth = plane(out)
    cdef Py_ssize_t n = depth.height * depth.width, i
    cdef const float* band = &grids[0, 0, 0]
    cdef float typical
    with nogil:
        typical = quantile(band + NOISE * n, band + COVERAGE * n, n, 0.5)
        for i in range(n):
            depth.pixels[i] = band[COVERAGE * n + i] > 0
        dilate_plane(depth)
        for i in range(n):
            depth.pixels[i] *= typical / band[NOISE * n + i]


def sample_sky(const float[:, ::1] empty, Py_ssize_t height, Py_ssize_t width, Py_ssize_t[:, ::1] out):
    """Spread pixels over the empty blocks, away from the image's edges, and return how many.

    The two rows of ``out`` get the flat index of each pixel, and that of its block.
    """
    cdef Py_ssize_t edge = min(3, (min(height, width) - 1) // 4), blocks = 0, count = 0, index = 0, debt = 0
    cdef Py_ssize_t row, column, x, y, wanted
    with nogil:
        for row in range(empty.shape[0]):
            for column in range(empty.shape[1]):
                blocks += empty[row, column] > 0
        wanted = min(out.shape[1], blocks * SIDE * SIDE)
        for row in range(empty.shape[0]):
            for column in range(empty.shape[1]):
                debt += wanted * (empty[row, column] > 0)
                while debt > 0:
                    y, x = row * SIDE + index * 27 // SIDE % SIDE, column * SIDE + index * 27 % SIDE
                    out[0, count], out[1, count] = y * width + x, row * empty.shape[1] + column
                    count += (edge <= y) & (y < height - edge) & (edge <= x) & (x < width - edge)
                    index, debt = index + 1, debt - blocks
    return count


def measure_texture(const float[:, ::1] image, const float[:, :, ::1] grids, const Py_ssize_t[::1] sample,
                    const Py_ssize_t[::1] blocks, double least):
    """Measure pixels of empty sky, less the sky and over the noise pattern. O(sample).

    Return their standard deviation, the correlation of neighbours, and the skewness if they are photon counts.
    """
    cdef Py_ssize_t n = sample.shape[0], last = image.shape[0] * image.shape[1] - 1, i, pairs = 0, equal = 0
    cdef const float* pixels = &image[0, 0]
    cdef const float* sky = &grids[SKY, 0, 0]
    cdef const float* noise = &grids[NOISE, 0, 0]
    cdef float* here = allocate(2 * n)
    cdef float* change = here + n
    cdef float scale
    cdef double scatter, correlation = 0, skewness = 0, deviation
    with nogil:
        for i in range(n):
            scale = 1 / noise[blocks[i]]
            here[i] = (pixels[sample[i]] - sky[blocks[i]]) * scale
            change[i] = (pixels[sample[i]] - pixels[min(sample[i] + 1, last)]) * scale
        for i in range(n):
            pairs += change[i] == change[i]
            equal += fabsf(change[i]) < <float>0.01
        scatter = max(moments(here, n).scatter, least)
        if pairs >= 30 and equal > 0.04 * pairs:
            skewness = _skewness(here, n, scatter, &deviation)
        if skewness > 0.1:
            scatter = deviation
        elif pairs >= 30:
            correlation, skewness = 1 - 0.5 * (moments(change, n).scatter / scatter) ** 2, 0
    free(here)
    return scatter, correlation, skewness


cdef double _skewness(const float* values, Py_ssize_t n, double scatter, double* deviation) noexcept nogil:
    """Clip the values, and also write their standard deviation, or ``scatter`` if that is more."""
    cdef double value, count = 0, total = 0, squares = 0, cubes = 0
    cdef Py_ssize_t i
    for i in range(n):
        value = clip(values[i], -4 * scatter, 10 * scatter)
        if value == value:
            count, total, squares, cubes = count + 1, total + value, squares + value ** 2, cubes + value * value ** 2
    deviation[0] = max(sqrt(max(squares / count - (total / count) ** 2, 0.0)), scatter)
    return cubes / count / deviation[0] ** 3
