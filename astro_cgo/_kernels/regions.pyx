"""Operations on label images. Each is O(pixels).

Images hold fewer than 2 ** 31 - 1 pixels. Flat indices lie on the image, and tables have an entry for
every label: `Segments.check` makes sure of both for labels that come from a file.
"""

from libc.stdint cimport int32_t, uint8_t

import numpy as np

cdef enum:  # the columns of the queue in `spread`
    PIXEL, LABEL


def keep_seeded(const int32_t[:, ::1] labels, const Py_ssize_t[::1] seeds, bint diagonal, int32_t[:, ::1] out,
                int32_t[::1] stack):
    """Copy into ``out``, which is zero, the connected piece of a label that holds each seed pixel.

    Pixels that meet at a corner touch if ``diagonal``. It floods a run of a row at a time. ``stack`` is
    the only scratch, with 4 bytes for every labelled pixel; a pixel is copied as it is pushed, and so pushed once.
    """
    cdef Py_ssize_t height = labels.shape[0], width = labels.shape[1]
    cdef Py_ssize_t i, top, x, y, left, right, row
    cdef int32_t label
    cdef bint inside, was_inside
    with nogil:
        for i in range(seeds.shape[0]):
            y, x = seeds[i] // width, seeds[i] % width
            label = labels[y, x]
            if label == 0 or out[y, x]:
                continue
            out[y, x] = label
            stack[0] = seeds[i]
            top = 1
            while top:
                top -= 1
                y, left = stack[top] // width, stack[top] % width
                right = left + 1
                while left > 0 and labels[y, left - 1] == label:
                    left -= 1
                while right < width and labels[y, right] == label:
                    right += 1
                for x in range(left, right):
                    out[y, x] = label

                # Push the first pixel of each run that touches this one, in the rows above and below.
                for row in range(y - 1, y + 2, 2):
                    if row < 0 or row >= height:
                        continue
                    was_inside = False
                    for x in range(max(left - diagonal, 0), min(right + diagonal, width)):
                        inside = (labels[row, x] == label) & (out[row, x] == 0)
                        if inside and not was_inside:
                            out[row, x] = label
                            stack[top] = row * width + x
                            top += 1
                        was_inside = inside


def spread(int32_t[:, ::1] labels, uint8_t[:, ::1] free, const Py_ssize_t[::1] pixels, bint diagonal):
    """Grow the labels, a layer at a time, into the ``free`` pixels, whose flat indices are ``pixels``.

    Free pixels are unlabelled, and stop being free as they are queued. Scratch is 8 bytes for each.
    """
    cdef Py_ssize_t height = labels.shape[0], width = labels.shape[1]
    cdef Py_ssize_t i, k, x, y, next_x, next_y
    cdef Py_ssize_t head = 0, tail = 0
    cdef int32_t[:, ::1] queue = np.empty((pixels.shape[0], 2), np.int32)
    cdef int[8] dx = [0, -1, 1, 0, -1, 1, -1, 1]  # the four sides come first
    cdef int[8] dy = [-1, 0, 0, 1, -1, -1, 1, 1]
    cdef Py_ssize_t neighbours = 8 if diagonal else 4
    with nogil:
        # The first layer is the free pixels that touch a label.
        for i in range(pixels.shape[0]):
            y, x = pixels[i] // width, pixels[i] % width
            for k in range(neighbours):
                next_x, next_y = x + dx[k], y + dy[k]
                if 0 <= next_x < width and 0 <= next_y < height and labels[next_y, next_x]:
                    queue[tail, PIXEL] = pixels[i]
                    queue[tail, LABEL] = labels[next_y, next_x]
                    free[y, x] = 0
                    tail += 1
                    break
        while head < tail:
            y, x = queue[head, PIXEL] // width, queue[head, PIXEL] % width
            labels[y, x] = queue[head, LABEL]
            head += 1
            for k in range(neighbours):
                next_x, next_y = x + dx[k], y + dy[k]
                if 0 <= next_x < width and 0 <= next_y < height and free[next_y, next_x]:
                    queue[tail, PIXEL] = next_y * width + next_x
                    queue[tail, LABEL] = labels[y, x]
                    free[next_y, next_x] = 0
                    tail += 1


def relabel(int32_t[::1] labels, const int32_t[::1] table):
    """Replace each label by table[label], with no scratch."""
    cdef Py_ssize_t pixel
    with nogil:
        for pixel in range(labels.shape[0]):
            labels[pixel] = table[labels[pixel]]
