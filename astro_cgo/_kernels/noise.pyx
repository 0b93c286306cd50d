"""The noise of a band: its pattern over the blocks, and the statistics of its pixels. Time and scratch are O(blocks).

``parameters`` is a `CalibrationParameters`, where each field is described.
"""

from libc.math cimport expf, fabsf, logf, sqrt, sqrtf
from libc.stdlib cimport free

from .grids cimport dilate_plane, median_of_five, running_median, surface
from .planes cimport COVERAGE, MEAN, NOISE, SIDE, SKY, VARIANCE, Plane, allocate, clip, like, plane
from .robust cimport MOST, gather, moments, quantile, select

cdef enum:
    EDGE = 3  # pixels along the image's edges that are not sampled
    STRIDE = 27  # between the samples of a block; it is odd, so it visits each of the 64 pixels in turn

cdef double SIGMA_PER_MAD = 1.48  # a Gaussian's sigma over its median absolute deviation
cdef float TIE = 0.01  # sigmas: neighbours that differ by less are equal

cdef struct PatternParameters:
    double noise_scale
    float noise_step, noise_line


def rough_pattern(float[:, :, ::1] grids, float min_noise, parameters):
    """Write a quick first noise, for before the sources are known, and return its median."""
    cdef double typical_quantile = parameters.variance_quantile
    cdef float ratio = parameters.rough_variance_ratio
    cdef float variance_range = parameters.rough_variance_range
    cdef Plane noise = plane(grids[NOISE])
    cdef Py_ssize_t n = noise.height * noise.width, i
    cdef const float* variance = &grids[VARIANCE, 0, 0]
    cdef float typical, local, median_noise
    cdef bint stands_out
    with nogil:
        typical = max(quantile(variance, NULL, n, typical_quantile), min_noise * min_noise)
        for i in range(n):
            noise.pixels[i] = variance[i] if variance[i] == variance[i] else typical
        running_median(noise)
        for i in range(n):
            local = noise.pixels[i]
            stands_out = (local > ratio * typical) | (ratio * local < typical)
            noise.pixels[i] = sqrtf(max(local, typical / variance_range) if stands_out else typical)
        median_noise = quantile(noise.pixels, NULL, n, 0.5)
    return median_noise


def find_faint(const float[:, :, ::1] grids, const float[:, ::1] empty, float[:, ::1] out):
    """Write 1 in the blocks that are empty, or near no light above the noise of a pixel, and else 0."""
    cdef Plane faint = plane(out)
    cdef Py_ssize_t n = faint.height * faint.width, i
    cdef const float* band = &grids[0, 0, 0]
    cdef const float* is_empty = &empty[0, 0]
    cdef float typical_noise
    with nogil:
        typical_noise = quantile(band + NOISE * n, is_empty, n, 0.5)
        for i in range(n):
            faint.pixels[i] = band[MEAN * n + i] - band[SKY * n + i]
        dilate_plane(faint)
        for i in range(n):
            faint.pixels[i] = (is_empty[i] > 0) | (faint.pixels[i] < typical_noise)


def noise_pattern(float[:, :, ::1] grids, float[:, ::1] faint, float min_noise, parameters):
    """Write the noise of each block: smooth where it can be, and sharp at steps and stripes.

    At a step the noisier side wins. Only the variances of the ``faint`` blocks are used, and that array is overwritten.
    """
    cdef PatternParameters p = vars(parameters)
    cdef Plane noise = plane(grids[NOISE])
    cdef Py_ssize_t n = noise.height * noise.width, i, count = 0
    cdef const float* variance = &grids[VARIANCE, 0, 0]
    cdef float* usable = &faint[0, 0]
    cdef float[MOST] sample
    cdef double mean_variance = 0
    cdef float floor = min_noise * min_noise
    with nogil:
        for i in range(n):
            count += (usable[i] > 0) & (variance[i] == variance[i])
        for i in range(n):  # if no faint block has a variance, all are used
            usable[i] = ((usable[i] > 0) | (count == 0)) & (variance[i] == variance[i])
        count = gather(variance, usable, n, sample)
        if select[float](sample, count, 0.05) == 0:  # so few photons that whole blocks have none
            for i in range(count):
                mean_variance += sample[i] / count
            floor = max(floor, <float>mean_variance)
        for i in range(n):
            noise.pixels[i] = logf(variance[i] if variance[i] > floor else floor)
        if count:
            _fit_log_variance(noise, usable, &p)
        for i in range(n):
            noise.pixels[i] = expf(<float>0.5 * noise.pixels[i])


cdef int _fit_log_variance(Plane logs, float* usable, const PatternParameters* p) except -1 nogil:
    """Replace the logs of the variances by their pattern."""
    cdef Py_ssize_t n = logs.height * logs.width, i, steps = 0
    cdef float* values = logs.pixels
    cdef float* work = allocate(4 * n)
    cdef float* along_rows = work + n
    cdef float* local = work + 2 * n
    cdef float* along_columns = work + 3 * n
    cdef float* sharp = along_rows  # these two take the place of the medians along lines, once those are used
    cdef float* at_step = along_columns
    cdef float scatter, line_margin, step_limit
    try:
        # The scatter of the differences between neighbouring blocks sets the scale of every test.
        for i in range(n):
            work[i] = fabsf(values[i] - values[i - 1 if i else n - 1])
        scatter = SIGMA_PER_MAD * quantile(work, usable, n, 0.5) + 0.01
        line_margin = p.noise_line * scatter
        step_limit = p.noise_step * scatter

        # Bridge the sources, and take running medians, which keep steps sharp.
        surface(logs, usable, 1, work)
        for i in range(n):
            work[i] = values[i] if usable[i] > 0 else work[i]
        median_of_five(like(logs, work), False, along_rows)
        median_of_five(like(logs, work), True, along_columns)
        median_of_five(like(logs, along_rows), True, local)
        for i in range(n):
            work[i] = local[i] + clip(values[i] - local[i], -1, 1)  # no outlier is off by more than a factor of e
            sharp[i] = max(local[i], max(along_rows[i], along_columns[i]) - line_margin)

        # Where a smooth surface cannot follow the medians, fit it again without those blocks, and use the medians.
        surface(like(logs, work), usable, p.noise_scale, values)
        for i in range(n):
            at_step[i] = fabsf(local[i] - values[i]) > step_limit
            steps += at_step[i] > 0
        if steps:
            dilate_plane(like(logs, at_step))
            dilate_plane(like(logs, at_step))
            dilate_plane(like(logs, sharp))
            for i in range(n):
                usable[i] *= <float>1.001 - at_step[i]  # a trace of weight is left, in case all blocks are at steps
            surface(like(logs, work), usable, p.noise_scale, values)
            for i in range(n):
                values[i] = sharp[i] if at_step[i] > 0 else values[i]
    finally:
        free(work)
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

    The two rows of ``out`` get the flat index of each pixel, and that of its block. All lie on the image.
    """
    cdef Py_ssize_t edge = min(<Py_ssize_t>EDGE, (min(height, width) - 1) // 4)
    cdef Py_ssize_t empty_blocks = 0, kept = 0, tried = 0, owed = 0
    cdef Py_ssize_t row, column, x, y, wanted, place
    with nogil:
        for row in range(empty.shape[0]):
            for column in range(empty.shape[1]):
                empty_blocks += empty[row, column] > 0
        wanted = min(out.shape[1], empty_blocks * SIDE * SIDE)
        # Each empty block is owed wanted / empty_blocks samples. The remainders are carried on in integers.
        for row in range(empty.shape[0]):
            for column in range(empty.shape[1]):
                owed += wanted * (empty[row, column] > 0)
                while owed > 0:
                    place = tried * STRIDE
                    y, x = row * SIDE + place // SIDE % SIDE, column * SIDE + place % SIDE
                    out[0, kept] = y * width + x
                    out[1, kept] = row * empty.shape[1] + column
                    kept += (edge <= y) & (y < height - edge) & (edge <= x) & (x < width - edge)
                    tried += 1
                    owed -= empty_blocks
    return kept


def measure_statistics(const float[:, ::1] image, const float[:, :, ::1] grids, const Py_ssize_t[::1] sample,
                       const Py_ssize_t[::1] blocks, double min_scatter, parameters):
    """Measure the pixels that `sample_sky` chose, less the sky and over the noise pattern. O(sample).

    Return their standard deviation, the correlation of neighbours, and the skewness if they are photon counts.
    """
    cdef Py_ssize_t min_pairs = parameters.min_pairs
    cdef double min_ties = parameters.counts_min_ties
    cdef double min_skewness = parameters.counts_min_skewness
    cdef Py_ssize_t n = sample.shape[0], last = image.shape[0] * image.shape[1] - 1, i, pairs = 0, ties = 0
    cdef const float* pixels = &image[0, 0]
    cdef const float* sky = &grids[SKY, 0, 0]
    cdef const float* noise = &grids[NOISE, 0, 0]
    cdef float* values = allocate(2 * n)
    cdef float* differences = values + n  # from the next pixel along the row
    cdef float scale, tie = TIE
    cdef double scatter, correlation = 0, skewness = 0, deviation = 0
    with nogil:
        for i in range(n):
            scale = 1 / noise[blocks[i]]
            values[i] = (pixels[sample[i]] - sky[blocks[i]]) * scale
            differences[i] = (pixels[sample[i]] - pixels[min(sample[i] + 1, last)]) * scale
        for i in range(n):
            pairs += differences[i] == differences[i]
            ties += fabsf(differences[i]) < tie
        scatter = max(moments(values, n).scatter, min_scatter)
        if pairs >= min_pairs and ties > min_ties * pairs:
            skewness = _skewness(values, n, scatter, &deviation)
        if skewness > min_skewness:
            scatter = deviation  # a Gaussian's fit would miss the long tail of the counts
        elif pairs >= min_pairs:
            correlation = 1 - 0.5 * (moments(differences, n).scatter / scatter) ** 2
            skewness = 0
    free(values)
    return scatter, correlation, skewness


cdef double _skewness(const float* values, Py_ssize_t n, double scatter, double* deviation) noexcept nogil:
    """Return the skewness of values clipped to -4 and 10 scatters. Write their standard deviation, if above that."""
    cdef double value, count = 0, total = 0, squares = 0, cubes = 0
    cdef Py_ssize_t i
    for i in range(n):
        value = clip(values[i], -4 * scatter, 10 * scatter)
        if value == value:
            count += 1
            total += value
            squares += value ** 2
            cubes += value * value ** 2
    cdef double variance = max(squares / count - (total / count) ** 2, 0.0)
    deviation[0] = max(sqrt(variance), scatter)
    return cubes / count / deviation[0] ** 3
