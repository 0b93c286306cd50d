"""Operations on label images. Each is O(pixels). Images hold fewer than 2 ** 31 - 1 pixels."""

from libc.stdint cimport int32_t, uint8_t

import numpy as np


def keep_seeded(const int32_t[:, ::1] labels, const Py_ssize_t[::1] seeds, bint diagonal, int32_t[:, ::1] out,
                int32_t[::1] stack):
    """Copy into ``out``, which is zero, the connected piece of a label that holds each seed pixel.

    ``stack`` has room for every labelled pixel.
    """
    cdef Py_ssize_t height = labels.shape[0], width = labels.shape[1], i, top, x, y, left, right, row
    cdef int32_t label
    cdef bint inside, was_inside
    with nogil:
        for i in range(seeds.shape[0]):
            y, x = seeds[i] // width, seeds[i] % width
            label = labels[y, x]
            if label == 0 or out[y, x]:
                continue
            out[y, x], stack[0], top = label, seeds[i], 1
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
                for row in range(y - 1, y + 2, 2):
                    if row < 0 or row >= height:
                        continue
                    was_inside = False
                    for x in range(max(left - diagonal, 0), min(right + diagonal, width)):
                        inside = (labels[row, x] == label) & (out[row, x] == 0)
                        if inside and not was_inside:
                            out[row, x], stack[top] = label, row * width + x
                            top += 1
                        was_inside = inside


def spread(int32_t[:, ::1] labels, uint8_t[:, ::1] free, const Py_ssize_t[::1] pixels, bint diagonal):
    """Grow the labels, a layer at a time, into the ``free`` pixels, whose flat indices are ``pixels``.

    Free pixels are unlabelled. ``free`` is used up.
    """
    cdef Py_ssize_t height = labels.shape[0], width = labels.shape[1], i, k, x, y, nx, ny, head = 0, tail = 0
    cdef int32_t[:, ::1] queue = np.empty((pixels.shape[0], 2), np.int32)
    cdef int[8] dx = [0, -1, 1, 0, -1, 1, -1, 1]
    cdef int[8] dy = [-1, 0, 0, 1, -1, -1, 1, 1]
    cdef Py_ssize_t neighbours = 8 if diagonal else 4
    with nogil:
        for i in range(pixels.shape[0]):
            y, x = pixels[i] // width, pixels[i] % width
            for k in range(neighbours):
                nx, ny = x + dx[k], y + dy[k]
                if 0 <= nx < width and 0 <= ny < height and labels[ny, nx]:
                    queue[tail, 0], queue[tail, 1], free[y, x] = pixels[i], labels[ny, nx], 0
                    tail += 1
                    break
        while head < tail:
            y, x = queue[head, 0] // width, queue[head, 0] % width
            labels[y, x] = queue[head, 1]
            head += 1
            for k in range(neighbours):
                nx, ny = x + dx[k], y + dy[k]
                if 0 <= nx < width and 0 <= ny < height and free[ny, nx]:
                    queue[tail, 0], queue[tail, 1], free[ny, nx] = ny * width + nx, labels[y, x], 0
                    tail += 1


def relabel(int32_t[::1] labels, const int32_t[::1] table):
    """Replace each label by table[label]."""
    cdef Py_ssize_t pixel
    with nogil:
        for pixel in range(labels.shape[0]):
            labels[pixel] = table[labels[pixel]]
