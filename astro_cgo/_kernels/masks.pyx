"""What surrounds the networks: sampling features, dropping boxes that share a centre, and pasting masks into an image."""

from libc.math cimport INFINITY, ceil, floor
from libc.stdint cimport int32_t, uint8_t

import numpy as np


def suppress(const double[:, ::1] circles, const Py_ssize_t[::1] order, double least, uint8_t[::1] kept):
    """Take circles in ``order``; each that is still kept drops the later ones whose centres are too near.

    Rows hold x, y and a radius, sorted by x. Too near is within the lesser radius, or within ``least``.
    A circle costs the number of others in its column of the image.
    """
    cdef Py_ssize_t count = circles.shape[0], k, i, j, step
    cdef uint8_t[::1] done = np.zeros(count, np.uint8)
    cdef double reach, limit
    with nogil:
        for k in range(count):
            i = order[k]
            done[i] = 1
            if not kept[i]:
                continue
            reach = max(least, circles[i, 2])
            for step in range(-1, 2, 2):
                j = i + step
                while 0 <= j < count and step * (circles[j, 0] - circles[i, 0]) < reach:
                    limit = min(reach, max(least, circles[j, 2]))
                    if (circles[j, 0] - circles[i, 0]) ** 2 + (circles[j, 1] - circles[i, 1]) ** 2 < limit * limit:
                        kept[j] &= done[j]
                    j += step


def paste(const float[:, :, ::1] masks, const double[:, ::1] windows, const Py_ssize_t[::1] seeds, float core,
          float fringe, float[:, ::1] highest, int32_t[:, ::1] owners, int32_t[::1] under):
    """Give each pixel to the mask that is highest there, if that is above 0. O(area of the windows).

    Mask i spans window i (x and y of its centre, half-width, half-height) and claims pixels as i + 1.
    It is raised, if need be, to win wherever it is within ``core`` of its value at its seed pixel,
    which no later mask can take. ``under`` gets the seed's earlier owner, or -1 for a mask that is
    left out because its seed was another's. ``highest`` starts at ``fringe``, which is negative; a
    pixel whose highest mask lies between that and 0 gets minus that mask's number.
    """
    cdef Py_ssize_t height = owners.shape[0], width = owners.shape[1], side = masks.shape[1], i, k, x, y, x0, x1, row
    cdef float[::1] line = np.zeros(side + 1, np.float32)
    cdef double step_x, step_y, left, top, place
    cdef float value, lift, peak, floor_lift, greatest, share
    with nogil:
        for i in range(masks.shape[0]):
            y, x = seeds[i] // width, seeds[i] % width
            if highest[y, x] == INFINITY:
                under[i] = -1
                continue
            under[i] = max(owners[y, x], 0)
            step_x, step_y = (side - 1) / (2 * windows[i, 2]), (side - 1) / (2 * windows[i, 3])
            left, top = windows[i, 0] - windows[i, 2], windows[i, 1] - windows[i, 3]
            peak = masks[i, <Py_ssize_t>min(max((y - top) * step_y + 0.5, 0), side - 1),
                         <Py_ssize_t>min(max((x - left) * step_x + 0.5, 0), side - 1)]
            floor_lift = max(core - peak, 0)
            lift = max(highest[y, x] + core - peak - floor_lift, 0)
            x0, x1 = <Py_ssize_t>max(ceil(left), 0), <Py_ssize_t>min(floor(left + 2 * windows[i, 2]) + 1, width)
            for y in range(<Py_ssize_t>max(ceil(top), 0), <Py_ssize_t>min(floor(top + 2 * windows[i, 3]) + 1, height)):
                place = (y - top) * step_y
                row = min(<Py_ssize_t>place, side - 2)
                share, greatest = place - row, -INFINITY
                for k in range(side):
                    line[k] = masks[i, row, k] + share * (masks[i, row + 1, k] - masks[i, row, k]) + floor_lift
                    greatest = max(greatest, line[k])
                if greatest <= fringe:
                    continue
                for x in range(x0, x1):
                    place = (x - left) * step_x
                    k = min(<Py_ssize_t>place, side - 2)
                    value = line[k] + <float>(place - k) * (line[k + 1] - line[k])
                    if value > 0 and value + lift > highest[y, x]:
                        highest[y, x], owners[y, x] = value + lift, i + 1
                    elif value <= 0 and value > highest[y, x]:
                        highest[y, x], owners[y, x] = value, -1 - i
            y, x = seeds[i] // width, seeds[i] % width
            highest[y, x], owners[y, x] = INFINITY, i + 1


def bilinear_rows(const float[:, ::1] boxes, const Py_ssize_t[::1] levels, const float[:, ::1] points,
                  const int32_t[:, ::1] pyramid, int32_t[:, :, ::1] rows, float[:, :, ::1] weights):
    """Write the four rows of a table of cells, and their weights, that interpolate each point of each box.

    A point is an (x, y) in half-sides of the box, one in pixels, and a level, or -1 for the box's own. A row of
    ``pyramid`` holds a level's stride, height, width and first row. Cells off the image have no weight.
    """
    cdef Py_ssize_t i, j, level
    cdef int32_t x, y, height, width, corner, column, row
    cdef float across, down, one = 1, half = 0.5
    with nogil:
        for i in range(boxes.shape[0]):
            for j in range(points.shape[0]):
                level = levels[i] if points[j, 4] < 0 else <Py_ssize_t>points[j, 4]
                across = (boxes[i, 0] + boxes[i, 2] * points[j, 0] + points[j, 2] + half) / pyramid[level, 0] - half
                down = (boxes[i, 1] + boxes[i, 3] * points[j, 1] + points[j, 3] + half) / pyramid[level, 0] - half
                height, width = pyramid[level, 1], pyramid[level, 2]
                across, down = min(max(across, -one), <float>width), min(max(down, -one), <float>height)
                x, y = <int32_t>(across + one) - 1, <int32_t>(down + one) - 1
                across, down = across - x, down - y
                for corner in range(4):
                    column, row = min(max(x + corner % 2, 0), width - 1), min(max(y + corner // 2, 0), height - 1)
                    rows[corner, i, j] = pyramid[level, 3] + row * width + column
                    weights[corner, i, j] = (
                        (across if corner % 2 else one - across) * (down if corner // 2 else one - down)
                        * ((column == x + corner % 2) & (row == y + corner // 2)))
