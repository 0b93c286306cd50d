"""What surrounds the networks: dropping boxes that share a centre, pasting masks into an image, and sampling features.

Boxes and windows come from a model, which may be a user's, so no value of theirs is trusted as an index.
"""

from libc.math cimport INFINITY, ceil, fabs, floor
from libc.stdint cimport int32_t, uint8_t

import numpy as np

cdef enum:  # the columns of a circle
    X, Y, RADIUS

cdef enum:  # the further columns of a box or a window, whose first two are those of a circle
    HALF_WIDTH = 2
    HALF_HEIGHT = 3

cdef enum:  # the columns of a sampling point
    X_IN_BOX, Y_IN_BOX, X_IN_PIXELS, Y_IN_PIXELS, LEVEL

cdef enum:  # the columns of a level of the pyramid
    STRIDE, HEIGHT, WIDTH, FIRST_ROW

cdef double MAX_COORDINATE = 2147483648.0  # pixels; no image is this large
cdef double MIN_HALF_SIDE = 1e-9  # pixels; a window's samples are spaced by its inverse


def suppress(const double[:, ::1] circles, const Py_ssize_t[::1] order, double min_radius, uint8_t[::1] kept):
    """Take circles in ``order``; each that is still kept drops the later ones whose centres are too near.

    Circles are sorted by x. Too near is within the lesser radius, or within ``min_radius``. A circle
    costs the number of others in its column of the image, and 1 byte of scratch.
    """
    cdef Py_ssize_t count = circles.shape[0]
    cdef Py_ssize_t k, i, j, direction
    cdef uint8_t[::1] taken = np.zeros(count, np.uint8)
    cdef double radius, limit
    with nogil:
        for k in range(count):
            i = order[k]
            taken[i] = 1
            if not kept[i]:
                continue
            radius = max(min_radius, circles[i, RADIUS])
            for direction in range(-1, 2, 2):
                j = i + direction
                while 0 <= j < count and direction * (circles[j, X] - circles[i, X]) < radius:
                    limit = min(radius, max(min_radius, circles[j, RADIUS]))
                    if (circles[j, X] - circles[i, X]) ** 2 + (circles[j, Y] - circles[i, Y]) ** 2 < limit * limit:
                        kept[j] &= taken[j]
                    j += direction


cdef inline bint _is_window(const double* window) noexcept nogil:
    """Return whether a row is finite and has a size. NaN fails every comparison."""
    return (fabs(window[X]) < MAX_COORDINATE and fabs(window[Y]) < MAX_COORDINATE
            and MIN_HALF_SIDE < window[HALF_WIDTH] < MAX_COORDINATE
            and MIN_HALF_SIDE < window[HALF_HEIGHT] < MAX_COORDINATE)


def paste(const float[:, :, ::1] masks, const double[:, ::1] windows, const Py_ssize_t[::1] seeds, float core,
          float fringe, float[:, ::1] highest, int32_t[:, ::1] owners, int32_t[::1] previous_owner):
    """Give each pixel to the mask that is highest there, if that is above 0.

    Mask i spans window i and claims pixels as i + 1. It is raised, if need be, to win wherever it is
    within ``core`` of its value at its seed pixel, which no later mask can take. ``highest`` starts at
    ``fringe``, which is negative; a pixel whose highest mask lies between that and 0 gets minus that
    mask's number. ``previous_owner`` gets the seed's earlier owner, or -1 for a mask that is left out:
    its seed was another's or is off the image, or its window is not finite.

    O(area of the windows). The images take 8 bytes a pixel, and scratch is one row of a mask.
    """
    cdef Py_ssize_t height = owners.shape[0], width = owners.shape[1]
    cdef Py_ssize_t side = masks.shape[1]
    cdef Py_ssize_t i, k, x, y, seed_x, seed_y, x0, x1, y0, y1, row
    cdef float[::1] line = np.zeros(side + 1, np.float32)
    cdef double x_scale, y_scale  # samples of the mask in a pixel
    cdef double left, top, place
    cdef float value, at_seed, lift_above_sky, lift_above_owner, greatest, share
    with nogil:
        for i in range(masks.shape[0]):
            previous_owner[i] = -1
            if not (0 <= seeds[i] < height * width and _is_window(&windows[i, 0])):
                continue
            seed_y, seed_x = seeds[i] // width, seeds[i] % width
            if highest[seed_y, seed_x] == INFINITY:
                continue
            previous_owner[i] = max(owners[seed_y, seed_x], 0)

            x_scale = (side - 1) / (2 * windows[i, HALF_WIDTH])
            y_scale = (side - 1) / (2 * windows[i, HALF_HEIGHT])
            left = windows[i, X] - windows[i, HALF_WIDTH]
            top = windows[i, Y] - windows[i, HALF_HEIGHT]
            x0 = <Py_ssize_t>max(ceil(left), 0)
            y0 = <Py_ssize_t>max(ceil(top), 0)
            x1 = <Py_ssize_t>min(floor(left + 2 * windows[i, HALF_WIDTH]) + 1, width)
            y1 = <Py_ssize_t>min(floor(top + 2 * windows[i, HALF_HEIGHT]) + 1, height)

            at_seed = masks[i, <Py_ssize_t>min(max((seed_y - top) * y_scale + 0.5, 0), side - 1),
                            <Py_ssize_t>min(max((seed_x - left) * x_scale + 0.5, 0), side - 1)]
            lift_above_sky = max(core - at_seed, 0)
            lift_above_owner = max(highest[seed_y, seed_x] + core - at_seed - lift_above_sky, 0)

            for y in range(y0, y1):
                # Interpolate between two rows of the mask, and then along the result.
                place = (y - top) * y_scale
                row = min(<Py_ssize_t>place, side - 2)
                share = place - row
                greatest = -INFINITY
                for k in range(side):
                    line[k] = masks[i, row, k] + share * (masks[i, row + 1, k] - masks[i, row, k]) + lift_above_sky
                    greatest = max(greatest, line[k])
                if greatest <= fringe:
                    continue
                for x in range(x0, x1):
                    place = (x - left) * x_scale
                    k = min(<Py_ssize_t>place, side - 2)
                    value = line[k] + <float>(place - k) * (line[k + 1] - line[k])
                    if value > 0 and value + lift_above_owner > highest[y, x]:
                        highest[y, x] = value + lift_above_owner
                        owners[y, x] = i + 1
                    elif value <= 0 and value > highest[y, x]:
                        highest[y, x] = value
                        owners[y, x] = -(i + 1)
            highest[seed_y, seed_x] = INFINITY
            owners[seed_y, seed_x] = i + 1


def bilinear_rows(const float[:, ::1] boxes, const Py_ssize_t[::1] levels, const float[:, ::1] points,
                  const int32_t[:, ::1] pyramid, int32_t[:, :, ::1] rows, float[:, :, ::1] weights):
    """Write the four rows of a table of cells, and their weights, that interpolate each point of each box.

    A point is an (x, y) in half-sides of the box, one in pixels, and a level, or -1 for the box's own.
    Cells off the image have no weight, and every row lies in the table. O(boxes x points), with no scratch.
    """
    cdef Py_ssize_t i, j, level, own_level
    cdef int32_t height, width, left, top, corner, right, lower, column, row
    cdef float x, y, x_share, y_share
    cdef float one = 1, half = 0.5  # a literal would be a double
    cdef bint on_image
    with nogil:
        for i in range(boxes.shape[0]):
            own_level = min(max(levels[i], 0), pyramid.shape[0] - 1)
            for j in range(points.shape[0]):
                level = own_level if points[j, LEVEL] < 0 else <Py_ssize_t>points[j, LEVEL]
                height, width = pyramid[level, HEIGHT], pyramid[level, WIDTH]

                # The point in pixels, and then in cells, kept within one cell of the image.
                x = boxes[i, X] + boxes[i, HALF_WIDTH] * points[j, X_IN_BOX] + points[j, X_IN_PIXELS]
                y = boxes[i, Y] + boxes[i, HALF_HEIGHT] * points[j, Y_IN_BOX] + points[j, Y_IN_PIXELS]
                x = min(max((x + half) / pyramid[level, STRIDE] - half, -one), <float>width)
                y = min(max((y + half) / pyramid[level, STRIDE] - half, -one), <float>height)
                left, top = <int32_t>(x + one) - 1, <int32_t>(y + one) - 1
                x_share, y_share = x - left, y - top
                for corner in range(4):
                    right, lower = corner % 2, corner // 2
                    column = min(max(left + right, 0), width - 1)
                    row = min(max(top + lower, 0), height - 1)
                    on_image = (column == left + right) & (row == top + lower)
                    rows[corner, i, j] = pyramid[level, FIRST_ROW] + row * width + column
                    weights[corner, i, j] = (
                        (x_share if right else one - x_share) * (y_share if lower else one - y_share) * on_image)
