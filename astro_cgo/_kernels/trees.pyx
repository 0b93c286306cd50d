"""The branches of a max-tree, found without sorting the pixels.

Every pixel above a floor climbs to a peak, which cuts the image into basins. Two components of a
threshold set can join only at the highest pass between two basins, so Kruskal's algorithm on the
passes gives the level at which each peak's component joins a higher one's. Pixels are 8-connected,
and of two equal pixels the earlier counts as the higher. Time is O(pixels) plus a sort of the
passes; memory is 4 bytes a pixel, and 4 more for each above the floor. Images hold fewer than
2 ** 31 - 1 pixels, and no NaN.

One int32 image serves two ends in turn. It holds 0 at or below the floor. Above it, it holds first
a pointer, which is -1 - the flat index of a higher pixel, and then the positive label of a basin.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .planes cimport LANES, allocate, other, own_labels, wide

cdef enum:
    PEAK = -2147483647  # the pointer of a pixel with no higher neighbour
    CACHE_SIZE = 1024  # how many recent passes find_passes remembers; it forgets at the cost of a repeat

cdef enum:  # the neighbours that come before a pixel in raster order
    UP_LEFT, UP, UP_RIGHT, LEFT, EARLIER_NEIGHBOURS


def point_uphill(const float[:, ::1] image, float floor, int32_t[:, ::1] pointers, Py_ssize_t y0, Py_ssize_t y1,
                 int32_t[::1] pixels, Py_ssize_t[::1] peaks):
    """Point each pixel of rows y0 to y1 at its highest neighbour; ``pointers`` holds those rows only.

    List the flat indices of the strip's pixels above the floor, and of its peaks, and return how many
    of each. ``pixels`` has room for the whole strip, and ``peaks`` for one more than a quarter of an
    even strip. O(pixels), with three rows of scratch.
    """
    cdef int32_t height = image.shape[0], width = image.shape[1]
    cdef int32_t x, y, first_pixel
    cdef Py_ssize_t n_pixels = 0
    cdef Py_ssize_t n_peaks = 0
    cdef Py_ssize_t i
    # Three rows of the image at a time, each between two pixels of minus infinity.
    cdef float* lines = allocate(3 * (<Py_ssize_t>width + 2))
    cdef float* above = lines + 1
    cdef float* middle = above + width + 2
    cdef float* below = middle + width + 2
    cdef int32_t* flat
    with nogil:
        for i in range(3 * (<Py_ssize_t>width + 2)):
            lines[i] = -INFINITY
        for y in range(y0 - 2, y1):
            above, middle, below = middle, below, above
            if 0 <= y + 1 < height:
                memcpy(below, &image[y + 1, 0], width * sizeof(float))
            else:
                for x in range(width):
                    below[x] = -INFINITY
            if y >= y0:
                _point_row(above, middle, below, floor, width, y * width, &pointers[y - y0, 0], &pixels[0], &n_pixels)
        flat = &pointers[0, 0]
        first_pixel = y0 * width
        for i in range(n_pixels):
            peaks[n_peaks] = pixels[i]
            n_peaks += flat[pixels[i] - first_pixel] == PEAK
    free(lines)
    return n_pixels, n_peaks


cdef wide _point_row(const float* above, const float* middle, const float* below, float floor, int32_t width,
                     int32_t row_start, own_labels out, own_labels pixels, Py_ssize_t* n_pixels) noexcept nogil:
    cdef int32_t x, step, any_above_floor
    cdef int32_t start = 0
    cdef Py_ssize_t count = n_pixels[0]
    cdef float best
    for x in range(width):
        best = above[x - 1]
        step = -width - 1
        step = _keep_higher(above[x], -width, &best, step)
        step = _keep_higher(above[x + 1], 1 - width, &best, step)
        step = _keep_higher(middle[x - 1], -1, &best, step)
        step = _keep_higher(middle[x], 0, &best, step)
        step = _keep_higher(middle[x + 1], 1, &best, step)
        step = _keep_higher(below[x - 1], width - 1, &best, step)
        step = _keep_higher(below[x], width, &best, step)
        step = _keep_higher(below[x + 1], width + 1, &best, step)
        step = -1 - row_start - x - step if step else <int32_t>PEAK
        out[x] = step if middle[x] > floor else 0
    while start + LANES <= width:  # most runs of pixels are all sky, and are passed over at once
        any_above_floor = 0
        for x in range(LANES):
            any_above_floor |= out[start + x]
        if any_above_floor:
            for x in range(LANES):
                pixels[count] = row_start + start + x
                count += out[start + x] != 0
        start += LANES
    for x in range(start, width):
        pixels[count] = row_start + x
        count += out[x] != 0
    n_pixels[0] = count


cdef inline int32_t _keep_higher(float value, int32_t offset, float* best, int32_t step) noexcept nogil:
    """Return the offset of a neighbour if it is the highest so far, else ``step``, with no branch."""
    step = offset if value > best[0] else step
    best[0] = value if value > best[0] else best[0]
    return step


def climb(int32_t[::1] basins, const int32_t[::1] pixels):
    """Replace the pointers of some pixels by the labels that their peaks already have.

    Each sweep replaces a pointer by its target's, and sweeps run forwards and backwards in turn.
    Paths leave the pixels, so a thread may read what another is writing; either value leads to the
    same peak. O(pixels x log(path)), with 8 bytes of scratch for each of the pixels.
    """
    cdef Py_ssize_t count = pixels.shape[0]
    cdef Py_ssize_t i, unfinished
    cdef int32_t* lists = <int32_t*>allocate(2 * count)
    cdef int32_t* this_sweep = lists + count
    cdef int32_t* next_sweep = lists
    cdef int32_t pixel, link
    with nogil:
        for i in range(count):
            this_sweep[count - 1 - i] = pixels[i]
        while count:
            unfinished = 0
            for i in range(count - 1, -1, -1):
                pixel = this_sweep[i]
                link = basins[pixel]
                link = basins[-1 - link if link < 0 else pixel]
                basins[pixel] = link
                next_sweep[unfinished] = pixel
                unfinished += link < 0
            this_sweep, next_sweep = next_sweep, this_sweep
            count = unfinished
    free(lists)


def find_passes(const float[:, ::1] image, const int32_t[:, ::1] basins, const int32_t[::1] pixels,
                int32_t[:, ::1] pairs, float[::1] levels):
    """List the pairs of basins that touch at some pixels, each with the level of a pass; return how many.

    A pair may be listed more than once, and its highest pass is among them. The pixels are in raster
    order, and the outputs need 4 rows for each. O(pixels), with 8 kB of scratch.
    """
    cdef Py_ssize_t width = image.shape[1]
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t row_start = 0
    cdef Py_ssize_t i, k, pixel, slot
    cdef Py_ssize_t[CACHE_SIZE] recent  # by a hash of a pair, its last row in the output
    cdef Py_ssize_t[EARLIER_NEIGHBOURS] back
    cdef const int32_t* label = &basins[0, 0]
    cdef const float* light = &image[0, 0]
    cdef int32_t here, there, low, high
    cdef float level
    with nogil:
        memset(recent, 0, sizeof(recent))
        for i in range(pixels.shape[0]):
            pixel = pixels[i]
            while pixel >= row_start + width:
                row_start = pixel - pixel % width
            # How far back each earlier neighbour is. For one that is off the image, 0 gives the pixel itself.
            back[UP_LEFT] = (width + 1) * ((row_start > 0) & (pixel > row_start))
            back[UP] = width * (row_start > 0)
            back[UP_RIGHT] = (width - 1) * ((row_start > 0) & (pixel < row_start + width - 1))
            back[LEFT] = pixel > row_start
            here = label[pixel]
            if not (other(here, label[pixel - back[UP_LEFT]]) | other(here, label[pixel - back[UP]])
                    | other(here, label[pixel - back[UP_RIGHT]]) | other(here, label[pixel - back[LEFT]])):
                continue
            for k in range(<Py_ssize_t>EARLIER_NEIGHBOURS):
                there = label[pixel - back[k]]
                if not other(here, there):
                    continue
                low, high = min(here, there), max(here, there)
                level = min(light[pixel], light[pixel - back[k]])
                slot = (<uint32_t>low * 31u + <uint32_t>high) % CACHE_SIZE
                if count and pairs[recent[slot], 0] == low and pairs[recent[slot], 1] == high:
                    levels[recent[slot]] = max(levels[recent[slot]], level)
                else:
                    pairs[count, 0], pairs[count, 1] = low, high
                    levels[count] = level
                    recent[slot] = count
                    count += 1
    return count


def join_basins(const int32_t[:, ::1] pairs, const float[::1] levels, double[::1] ranks, bint accumulate,
                float[::1] saddles, int32_t[::1] neighbours):
    """Run Kruskal's algorithm on passes that are sorted from the highest down.

    Branches are numbered from 0, one less than the labels in ``pairs``. Where two components join,
    the branch of the lower rank ends: it gets the level in ``saddles`` and the basin across the pass
    in ``neighbours``. If ``accumulate``, its rank is added to the other's.

    O(passes x log(branches)) at worst, with 4 bytes of scratch a branch.
    """
    cdef int32_t* leader = <int32_t*>allocate(ranks.shape[0])
    cdef Py_ssize_t i
    cdef int32_t survivor, ending, across
    with nogil:
        for i in range(ranks.shape[0]):
            leader[i] = i
        for i in range(pairs.shape[0]):
            across = pairs[i, 0] - 1
            survivor = _find_leader(leader, across)
            ending = _find_leader(leader, pairs[i, 1] - 1)
            if survivor == ending:
                continue
            if ranks[ending] > ranks[survivor] or (ranks[ending] == ranks[survivor] and ending < survivor):
                survivor, ending = ending, survivor
                across = pairs[i, 1] - 1
            leader[ending] = survivor
            saddles[ending] = levels[i]
            neighbours[ending] = across
            if accumulate:
                ranks[survivor] += ranks[ending]
    free(leader)


cdef inline int32_t _find_leader(int32_t* leader, int32_t branch) noexcept nogil:
    """Return the branch that stands for a branch's component, halving the path to it."""
    while leader[branch] != branch:
        leader[branch] = leader[leader[branch]]
        branch = leader[branch]
    return branch


def sum_basins(const float[::1] image, const int32_t[::1] basins, const int32_t[::1] pixels, double[::1] flux):
    """Add each of some labelled pixels to flux[label - 1]. O(pixels), with no scratch."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(pixels.shape[0]):
            flux[basins[pixels[i]] - 1] += image[pixels[i]]


def locate(const float[:, ::1] image, const Py_ssize_t[::1] peaks, double[:, ::1] out):
    """Write the (x, y) of some peaks, from a parabola along each axis. Each stays within its pixel.

    ``peaks`` are flat indices on the image. O(peaks), with no scratch.
    """
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1]
    cdef Py_ssize_t i, x, y
    with nogil:
        for i in range(peaks.shape[0]):
            y, x = peaks[i] // width, peaks[i] % width
            out[i, 0] = x + (_vertex(image[y, x - 1], image[y, x], image[y, x + 1]) if 0 < x < width - 1 else 0)
            out[i, 1] = y + (_vertex(image[y - 1, x], image[y, x], image[y + 1, x]) if 0 < y < height - 1 else 0)


cdef inline double _vertex(double before, double top, double after) noexcept nogil:
    """Return the offset of the top of the parabola through three samples, short of half a pixel."""
    cdef double curvature = max(2 * top - before - after, 1e-9)
    return min(max(0.5 * (after - before) / curvature, -0.49), 0.49)
