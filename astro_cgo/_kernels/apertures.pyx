"""Sums over apertures. O(area) a source, with at most a few rows of scratch."""

from cython cimport floating
from libc.math cimport NAN, asin, isfinite, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from .planes cimport allocate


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


cdef struct Cutout:  # the pixels that an aperture's box covers, and the label and the central pixel of its source
    Py_ssize_t left, right, bottom, top, x, y, width
    const int32_t* labels
    int32_t label


cdef inline Cutout _cutout(const int32_t[:, ::1] labels, Py_ssize_t row, double x, double y, double half_width,
                           double half_height) noexcept nogil:
    cdef Cutout box
    box.left, box.bottom = <Py_ssize_t>max(x - half_width + 0.5, 0), <Py_ssize_t>max(y - half_height + 0.5, 0)
    box.right = <Py_ssize_t>min(x + half_width + 1.5, labels.shape[1])
    box.top = <Py_ssize_t>min(y + half_height + 1.5, labels.shape[0])
    box.x, box.y, box.width = <Py_ssize_t>(x + 0.5), <Py_ssize_t>(y + 0.5), labels.shape[1]
    box.labels, box.label = &labels[0, 0], row + 1
    return box


cdef inline Py_ssize_t _stand_in(const Cutout* box, const floating* image, Py_ssize_t x, Py_ssize_t y) noexcept nogil:
    """Return the flat index of a pixel or, if it is a neighbour's, of the one opposite; -1 if that is no better."""
    cdef Py_ssize_t pixel = y * box.width + x
    if box.labels[pixel] == 0 or box.labels[pixel] == box.label:
        return pixel
    x, y = 2 * box.x - x, 2 * box.y - y
    if not (box.left <= x < box.right and box.bottom <= y < box.top):
        return -1
    pixel = y * box.width + x
    return pixel if (box.labels[pixel] == 0 or box.labels[pixel] == box.label) and isfinite(image[pixel]) else -1


def kron_radii(const floating[:, ::1] image, const int32_t[:, ::1] labels, const double[:, ::1] ellipses, double reach,
               double[::1] out):
    """Write the light's mean radius within ``reach`` times each ellipse, in units of it; 0 if it is not positive.

    Row i, for label i + 1, holds x and y (on the image) and the ellipse's variances xx, xy and yy, or NaN to skip it.
    """
    cdef Py_ssize_t i, x, y, pixel
    cdef double cx, cy, xx, xy, yy, inverse, half, middle, dx, dy, moment, total, radius
    cdef Cutout box
    with nogil:
        for i in range(ellipses.shape[0]):
            cx, cy, xx, xy, yy = ellipses[i, 0], ellipses[i, 1], ellipses[i, 2], ellipses[i, 3], ellipses[i, 4]
            out[i] = NAN
            if not xx * yy > xy * xy:
                continue
            box = _cutout(labels, i, cx, cy, reach * sqrt(xx), reach * sqrt(yy))
            inverse, moment, total = 1 / (xx * yy - xy * xy), 0, 0
            for y in range(box.bottom, box.top):
                dy = y - cy
                half, middle = sqrt(max(reach * reach * yy - dy * dy, 0.0) / inverse) / yy, cx + dy * xy / yy
                for x in range(<Py_ssize_t>max(middle - half, box.left), <Py_ssize_t>min(middle + half + 2, box.right)):
                    dx, pixel = x - cx, _stand_in(&box, &image[0, 0], x, y)
                    radius = sqrt(max((yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) * inverse, 0.0))
                    if radius <= reach and pixel >= 0 and isfinite(image[y, x]):
                        moment += radius * (&image[0, 0])[pixel]
                        total += (&image[0, 0])[pixel]
            out[i] = moment / total if moment > 0 and total > 0 else 0


cdef struct Level:  # a height in an ellipse, half its chord there, and half its area from the middle to there
    double y, half, area


cdef inline Level _level(double y, double height, double waist) noexcept nogil:
    cdef double share = min(max(y / height, -1.0), 1.0), root = sqrt(1 - share * share)
    return Level(share * height, waist * root, 0.5 * waist * height * (share * root + asin(share)))


cdef inline double _left_of(double x, const Level* crossings, Level low, Level high, double shear) noexcept nogil:
    """Return the area of an ellipse between two levels that is left of a line, which crosses it at two others."""
    cdef Level a = Level(min(max(crossings[0].y, low.y), high.y), 0, min(max(crossings[0].area, low.area), high.area))
    cdef Level b = Level(min(max(crossings[1].y, low.y), high.y), 0, min(max(crossings[1].area, low.area), high.area))
    return ((b.y - a.y) * (x - 0.5 * shear * (a.y + b.y)) + b.area - a.area
            + 2 * (a.area - low.area) * (2 * x > shear * (low.y + a.y))
            + 2 * (high.area - b.area) * (2 * x > shear * (b.y + high.y)))


def ellipse_sums(const floating[:, ::1] image, const floating[:, ::1] error, const int32_t[:, ::1] labels,
                 const double[:, ::1] ellipses, double[:, ::1] out):
    """Write the sum over each ellipse and its error, with each pixel's exact share; NaN if no pixel has data.

    Rows are as for `kron_radii`, with the squares of the semi-axes in place of the variances.
    """
    cdef Py_ssize_t i, x, y, pixel
    cdef Level* crossings = <Level*>allocate(12 * (image.shape[1] + 1))
    cdef double cx, cy, xx, xy, yy, waist, height, edge, half, before, after, total, variance, weight, used
    cdef double shear, first, last
    cdef Level low, high
    cdef Cutout box
    with nogil:
        for i in range(ellipses.shape[0]):
            cx, cy, xx, xy, yy = ellipses[i, 0], ellipses[i, 1], ellipses[i, 2], ellipses[i, 3], ellipses[i, 4]
            out[i, 0] = out[i, 1] = NAN
            if not xx * yy > xy * xy:
                continue
            height, waist, total, variance, used = sqrt(yy), sqrt(xx - xy * xy / yy), 0, 0, 0
            box, shear = _cutout(labels, i, cx, cy, sqrt(xx), height), xy / yy
            for x in range(box.left, box.right + 1):
                edge = x - 0.5 - cx
                half = waist * height * sqrt(max(xx - edge * edge, 0.0)) / xx
                crossings[2 * x] = _level(edge * xy / xx - half, height, waist)
                crossings[2 * x + 1] = _level(edge * xy / xx + half, height, waist)
            high = _level(box.bottom - 0.5 - cy, height, waist)
            for y in range(box.bottom, box.top):
                low, high = high, _level(y + 0.5 - cy, height, waist)
                # The pixels of a row that lie between both chords of its edges are wholly inside.
                first = cx + 0.5 + max(low.y * shear - low.half, high.y * shear - high.half)
                last = cx - 0.5 + min(low.y * shear + low.half, high.y * shear + high.half)
                after = NAN
                for x in range(box.left, box.right):
                    if first <= x <= last:
                        weight, after = 1, NAN
                    else:
                        before = after
                        if before != before:
                            before = _left_of(x - 0.5 - cx, crossings + 2 * x, low, high, shear)
                        after = _left_of(x + 0.5 - cx, crossings + 2 * x + 2, low, high, shear)
                        weight = after - before
                    if weight > 1e-9 and isfinite(image[y, x]):
                        used, pixel = 1, _stand_in(&box, &image[0, 0], x, y)
                        if pixel >= 0:
                            total += weight * (&image[0, 0])[pixel]
                            variance += (weight * (&error[0, 0])[pixel]) ** 2
            if used:
                out[i, 0], out[i, 1] = total, sqrt(variance)
    free(crossings)
