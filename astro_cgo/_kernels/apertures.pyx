"""Sums under round weight functions. O(area) a source, with no scratch."""

from cython cimport floating


def weighted_sums(const floating[:, ::1] image, const floating[:, ::1] error, const double[:, ::1] circles,
                  const double[::1] table, double[:, ::1] out):
    """Sum over each circle, a finite row of x, y and radius, passing over NaN pixels.

    ``table`` holds the weight at even steps of the squared radius, from the centre to the edge. A
    row of ``out`` gets the weighted sum, its variance, and the sum of the weights of the pixels used.
    """
    cdef Py_ssize_t i, x, y, x0, x1, cell, last = table.shape[0] - 1
    cdef double cx, cy, radius, scale, place, weight, total, variance, used
    with nogil:
        for i in range(circles.shape[0]):
            cx, cy, radius = circles[i, 0], circles[i, 1], circles[i, 2]
            scale, total, variance, used = last / (radius * radius), 0, 0, 0
            x0, x1 = <Py_ssize_t>max(cx - radius, 0), <Py_ssize_t>min(cx + radius + 1, image.shape[1])
            for y in range(<Py_ssize_t>max(cy - radius, 0), <Py_ssize_t>min(cy + radius + 1, image.shape[0])):
                for x in range(x0, x1):
                    place = ((x - cx) * (x - cx) + (y - cy) * (y - cy)) * scale
                    if place < last and image[y, x] == image[y, x]:
                        cell = <Py_ssize_t>place
                        weight = table[cell] + (place - cell) * (table[cell + 1] - table[cell])
                        total += weight * image[y, x]
                        variance += (weight * error[y, x]) * (weight * error[y, x])
                        used += weight
            out[i, 0], out[i, 1], out[i, 2] = total, variance, used
