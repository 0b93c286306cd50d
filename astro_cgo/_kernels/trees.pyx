"""The branches of a max-tree, found without sorting the pixels.

Every pixel above a floor climbs to a peak, which cuts the image into basins. Two components of a
threshold set can join only at the highest pass between two basins, so Kruskal's algorithm on the
passes gives the level at which each peak's component joins a higher one's. Pixels are 8-connected,
and of two equal pixels the earlier counts as the higher. Time is O(pixels) plus a sort of the
passes; memory is 4 bytes a pixel, and 4 more for each above the floor. Images hold fewer than
2 ** 31 - 1 pixels, and no NaN.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .planes cimport LANES, allocate, other, own_labels, wide

cdef enum:
    SUMMIT = -2147483647
    MEMORY = 1024  # how many recent passes find_passes remembers; it forgets at the cost of a repeat


def point_uphill(const float[:, ::1] image, float floor, int32_t[:, ::1] rows, Py_ssize_t y0, Py_ssize_t y1,
                 int32_t[::1] members, Py_ssize_t[::1] peaks):
    """List the flat indices of a strip's pixels above the floor, and of its peaks; return how many of each.

    ``rows`` gets 0 at or below the floor, and else -1 - the index of the highest neighbour, but at a peak.
    ``members`` has room for all the strip's pixels, and ``peaks`` for one more than a quarter of an even strip's.
    """
    cdef int32_t height = image.shape[0], width = image.shape[1], x, y, first
    cdef Py_ssize_t count = 0, summits = 0, i
    cdef float* lines = allocate(3 * (<Py_ssize_t>width + 2))
    cdef float* above = lines + 1
    cdef float* level = above + width + 2
    cdef float* below = level + width + 2
    cdef int32_t* row
    with nogil:
        for i in range(3 * (<Py_ssize_t>width + 2)):
            lines[i] = -INFINITY
        for y in range(y0 - 2, y1):
            above, level, below = level, below, above
            if 0 <= y + 1 < height:
                memcpy(below, &image[y + 1, 0], width * sizeof(float))
            else:
                for x in range(width):
                    below[x] = -INFINITY
            if y >= y0:
                _point_row(above, level, below, floor, width, y * width, &rows[y - y0, 0], &members[0], &count)
        row, first = &rows[0, 0], y0 * width
        for i in range(count):
            peaks[summits] = members[i]
            summits += row[members[i] - first] == SUMMIT
    free(lines)
    return count, summits


cdef wide _point_row(const float* above, const float* level, const float* below, float floor, int32_t width,
                     int32_t here, own_labels out, own_labels members, Py_ssize_t* count) noexcept nogil:
    cdef int32_t x, step, start = 0, lit
    cdef Py_ssize_t found = count[0]
    cdef float best
    for x in range(width):
        best, step = above[x - 1], -width - 1
        step = _keep(above[x], -width, &best, step)
        step = _keep(above[x + 1], 1 - width, &best, step)
        step = _keep(level[x - 1], -1, &best, step)
        step = _keep(level[x], 0, &best, step)
        step = _keep(level[x + 1], 1, &best, step)
        step = _keep(below[x - 1], width - 1, &best, step)
        step = _keep(below[x], width, &best, step)
        step = _keep(below[x + 1], width + 1, &best, step)
        step = -1 - here - x - step if step else <int32_t>SUMMIT
        out[x] = step if level[x] > floor else 0
    while start + LANES <= width:  # most runs are empty
        lit = 0
        for x in range(LANES):
            lit |= out[start + x]
        if lit:
            for x in range(LANES):
                members[found] = here + start + x
                found += out[start + x] != 0
        start += LANES
    for x in range(start, width):
        members[found] = here + x
        found += out[x] != 0
    count[0] = found


cdef inline int32_t _keep(float value, int32_t offset, float* best, int32_t step) noexcept nogil:
    step = offset if value > best[0] else step
    best[0] = value if value > best[0] else best[0]
    return step


def climb(int32_t[::1] basins, const int32_t[::1] members):
    """Replace the pointers of some pixels by their peaks' (positive) labels, jumping in passes to and fro.

    Paths leave the pixels, so a thread may read what another is writing; either value leads to the same peak.
    """
    cdef Py_ssize_t count = members.shape[0], i, left = 0
    cdef int32_t* waiting = <int32_t*>allocate(2 * count)
    cdef int32_t* source = waiting + count
    cdef int32_t* target = waiting
    cdef int32_t pixel, link
    with nogil:
        for i in range(count):
            source[count - 1 - i] = members[i]
        while count:
            left = 0
            for i in range(count - 1, -1, -1):
                pixel = source[i]
                link = basins[pixel]
                link = basins[-1 - link if link < 0 else pixel]
                basins[pixel], target[left] = link, pixel
                left += link < 0
            source, target, count = target, source, left
    free(waiting)


def find_passes(const float[:, ::1] image, const int32_t[:, ::1] basins, const int32_t[::1] members,
                int32_t[:, ::1] pairs, float[::1] levels):
    """List the pairs of basins that touch at some pixels, with the level of a pass, the highest among them.

    Return how many. The pixels are in raster order, and the outputs need 4 rows for each.
    """
    cdef Py_ssize_t width = image.shape[1], i, k, pixel, count = 0, slot, start = 0
    cdef Py_ssize_t[MEMORY] recent
    cdef Py_ssize_t[4] steps
    cdef const int32_t* label = &basins[0, 0]
    cdef const float* light = &image[0, 0]
    cdef int32_t a, b, low, high
    cdef float level
    with nogil:
        memset(recent, 0, sizeof(recent))
        for i in range(members.shape[0]):
            pixel = members[i]
            while pixel >= start + width:
                start = pixel - pixel % width
            # The earlier neighbours. One that is off the image is the pixel itself.
            steps[1] = width * (start > 0)
            steps[0], steps[3] = (width + 1) * ((start > 0) & (pixel > start)), pixel > start
            steps[2] = (width - 1) * ((start > 0) & (pixel < start + width - 1))
            a = label[pixel]
            if not (other(a, label[pixel - steps[0]]) | other(a, label[pixel - steps[1]])
                    | other(a, label[pixel - steps[2]]) | other(a, label[pixel - steps[3]])):
                continue
            for k in range(4):
                b = label[pixel - steps[k]]
                if not other(a, b):
                    continue
                low, high, level = min(a, b), max(a, b), min(light[pixel], light[pixel - steps[k]])
                slot = (<uint32_t>low * 31u + <uint32_t>high) % MEMORY
                if count and pairs[recent[slot], 0] == low and pairs[recent[slot], 1] == high:
                    levels[recent[slot]] = max(levels[recent[slot]], level)
                else:
                    pairs[count, 0], pairs[count, 1], levels[count] = low, high, level
                    recent[slot] = count
                    count += 1
    return count


def join_basins(const int32_t[:, ::1] pairs, const float[::1] levels, double[::1] ranks, bint accumulate,
                float[::1] saddles, int32_t[::1] neighbours):
    """Take passes from the highest down. Branches are numbered from 0, one less than their labels.

    Where two components join, the branch of the lower rank ends: it gets the level in ``saddles``
    and the basin across the pass in ``neighbours``. If ``accumulate``, its rank is added to the other's.
    """
    cdef int32_t* leader = <int32_t*>allocate(ranks.shape[0])
    cdef Py_ssize_t i
    cdef int32_t a, b, across
    with nogil:
        for i in range(ranks.shape[0]):
            leader[i] = i
        for i in range(pairs.shape[0]):
            a, b, across = _find(leader, pairs[i, 0] - 1), _find(leader, pairs[i, 1] - 1), pairs[i, 0] - 1
            if a == b:
                continue
            if ranks[b] > ranks[a] or (ranks[b] == ranks[a] and b < a):
                a, b, across = b, a, pairs[i, 1] - 1
            leader[b], saddles[b], neighbours[b] = a, levels[i], across
            if accumulate:
                ranks[a] += ranks[b]
    free(leader)


cdef inline int32_t _find(int32_t* parent, int32_t node) noexcept nogil:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def weigh_basins(const float[::1] image, const int32_t[::1] basins, const int32_t[::1] members, double[::1] weights):
    """Add each of some pixels to weights[label - 1]."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(members.shape[0]):
            weights[basins[members[i]] - 1] += image[members[i]]


def locate(const float[:, ::1] image, const Py_ssize_t[::1] peaks, double[:, ::1] out):
    """Write the (x, y) of some peaks, given by flat index, from a parabola along each axis."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], i, x, y
    with nogil:
        for i in range(peaks.shape[0]):
            y, x = peaks[i] // width, peaks[i] % width
            out[i, 0] = x + (_vertex(image[y, x - 1], image[y, x], image[y, x + 1]) if 0 < x < width - 1 else 0)
            out[i, 1] = y + (_vertex(image[y - 1, x], image[y, x], image[y + 1, x]) if 0 < y < height - 1 else 0)


cdef inline double _vertex(double before, double top, double after) noexcept nogil:
    return min(max(0.5 * (after - before) / max(2 * top - before - after, 1e-9), -0.49), 0.49)
