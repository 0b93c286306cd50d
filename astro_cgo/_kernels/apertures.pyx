"""Sums over apertures. O(area) a source, with at most a few rows of scratch.

Row i of an argument or a result belongs to label i + 1. A pixel of a neighbouring segment is replaced by the one
opposite it across the source's centre, as photutils does by default.

Positions and sizes may be any number, NaN included, as they can come from a table that a user has edited: each
becomes an index only through `_clamped`. Labels are only compared.
"""

from cython cimport floating
from libc.math cimport NAN, asin, copysign, exp, fabs, isfinite, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from .planes cimport allocate

cdef enum:
    FAR = 1 << 29  # pixels: beyond any image, and twice it still fits 32 bits
    MAX_RADIUS_STEPS = 100  # a safeguard: about ten find a radius
    MAX_WINDOW_STEPS = 16  # as in photutils

cdef double WINDOW_TOLERANCE = 1e-4  # pixels: a windowed centroid that moves less has converged, as in photutils
cdef double MIN_RADIUS = 0.1  # pixels: where the search for a radius starts, as in photutils
cdef double RADIUS_TOLERANCE = 1e-9  # pixels: far below the precision of float32
cdef double MIN_OVERLAP = 1e-9  # of a pixel: less is rounding error


cdef inline Py_ssize_t _clamped(double value, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    """Truncate a value to an integer from ``low`` to ``high``. NaN gives ``low``."""
    if not value > low:
        return low
    return <Py_ssize_t>value if value < high else high


cdef int _require(bint shapes_agree) except -1:
    if not shapes_agree:
        raise ValueError("the shapes of the arrays do not agree")
    return 0


def weighted_sums(const floating[:, ::1] image, const floating[:, ::1] error, const double[:, ::1] circles,
                  const double[::1] table, double[:, ::1] out):
    """Sum over each circle, a row of x, y and radius, passing over NaN pixels.

    ``table`` holds the weight at even steps of the squared radius, from the centre to the edge. A
    row of ``out`` gets the weighted sum, its variance, and the sum of the weights of the pixels used.
    """
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], last = table.shape[0] - 1
    cdef Py_ssize_t i, x, y, left, right, entry
    cdef double cx, cy, radius, entries_per_pixel2, place, weight, total, variance, weight_sum
    _require(error.shape[0] == height and error.shape[1] == width and out.shape[0] == circles.shape[0])
    with nogil:
        for i in range(circles.shape[0]):
            cx, cy = circles[i, 0], circles[i, 1]
            radius = circles[i, 2]
            entries_per_pixel2 = last / (radius * radius)
            total = variance = weight_sum = 0
            left, right = _clamped(cx - radius, 0, width), _clamped(cx + radius + 1, 0, width)
            for y in range(_clamped(cy - radius, 0, height), _clamped(cy + radius + 1, 0, height)):
                for x in range(left, right):
                    place = ((x - cx) * (x - cx) + (y - cy) * (y - cy)) * entries_per_pixel2
                    if place < last and image[y, x] == image[y, x]:
                        entry = <Py_ssize_t>place
                        weight = table[entry] + (place - entry) * (table[entry + 1] - table[entry])
                        total += weight * image[y, x]
                        variance += (weight * error[y, x]) * (weight * error[y, x])
                        weight_sum += weight
            out[i, 0] = total
            out[i, 1] = variance
            out[i, 2] = weight_sum


cdef struct Cutout:
    Py_ssize_t left, right, bottom, top  # the half-open box of pixels that an aperture covers on the image
    Py_ssize_t x, y  # the source's central pixel
    Py_ssize_t width  # of the image
    const int32_t* labels
    int32_t label


cdef inline Cutout _cutout(const int32_t[:, ::1] labels, Py_ssize_t row, double x, double y, double half_width,
                           double half_height) noexcept nogil:
    cdef Cutout box
    box.left = _clamped(x - half_width + 0.5, 0, labels.shape[1])
    box.right = _clamped(x + half_width + 1.5, 0, labels.shape[1])
    box.bottom = _clamped(y - half_height + 0.5, 0, labels.shape[0])
    box.top = _clamped(y + half_height + 1.5, 0, labels.shape[0])
    box.x, box.y = _clamped(x + 0.5, -FAR, FAR), _clamped(y + 0.5, -FAR, FAR)
    box.width = labels.shape[1]
    box.labels = &labels[0, 0]
    box.label = row + 1
    return box


cdef inline bint _own_or_sky(const Cutout* box, Py_ssize_t pixel) noexcept nogil:
    return box.labels[pixel] == 0 or box.labels[pixel] == box.label


cdef inline Py_ssize_t _own_or_mirrored(const Cutout* box, const floating* image, Py_ssize_t x,
                                        Py_ssize_t y) noexcept nogil:
    """Return the flat index of a pixel or, if it is a neighbour's, of the one opposite; -1 if that is no better."""
    cdef Py_ssize_t pixel = y * box.width + x
    if _own_or_sky(box, pixel):
        return pixel
    x, y = 2 * box.x - x, 2 * box.y - y
    if not (box.left <= x < box.right and box.bottom <= y < box.top):
        return -1
    pixel = y * box.width + x
    return pixel if _own_or_sky(box, pixel) and isfinite(image[pixel]) else -1


cdef struct Ellipse:  # a centre, and a symmetric matrix: of variances, or of the squares of the semi-axes
    double x, y, xx, xy, yy


cdef inline Ellipse _ellipse(const double[:, ::1] rows, Py_ssize_t i) noexcept nogil:
    return Ellipse(rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rows[i, 4])


cdef inline bint _has_area(Ellipse shape) noexcept nogil:
    return shape.xx * shape.yy > shape.xy * shape.xy


def kron_radii(const floating[:, ::1] image, const int32_t[:, ::1] labels, const double[:, ::1] ellipses, double reach,
               double[::1] out):
    """Write the light's mean radius within ``reach`` times each ellipse, in units of it; 0 if it is not positive.

    A row holds x, y and the ellipse's variances xx, xy and yy, or NaN to skip it.
    """
    cdef Py_ssize_t i
    cdef Ellipse shape
    cdef Cutout box
    _require(labels.shape[0] == image.shape[0] and labels.shape[1] == image.shape[1])
    _require(out.shape[0] == ellipses.shape[0])
    with nogil:
        for i in range(ellipses.shape[0]):
            shape = _ellipse(ellipses, i)
            out[i] = NAN
            if _has_area(shape):
                box = _cutout(labels, i, shape.x, shape.y, reach * sqrt(shape.xx), reach * sqrt(shape.yy))
                out[i] = _mean_radius(&image[0, 0], &box, shape, reach)


cdef inline double _mean_radius(const floating* image, const Cutout* box, Ellipse shape, double reach) noexcept nogil:
    cdef double inverse_determinant = 1 / (shape.xx * shape.yy - shape.xy * shape.xy)
    cdef double moment = 0, total = 0, dx, dy, half_chord, middle, squared, radius
    cdef Py_ssize_t x, y, first, stop, pixel
    for y in range(box.bottom, box.top):
        # Only the pixels along this row's chord of the ellipse are visited.
        dy = y - shape.y
        half_chord = sqrt(max(reach * reach * shape.yy - dy * dy, 0.0) / inverse_determinant) / shape.yy
        middle = shape.x + dy * shape.xy / shape.yy
        first = _clamped(middle - half_chord, box.left, box.right)
        stop = _clamped(middle + half_chord + 2, box.left, box.right)
        for x in range(first, stop):
            dx = x - shape.x
            squared = (shape.yy * dx * dx - 2 * shape.xy * dx * dy + shape.xx * dy * dy) * inverse_determinant
            radius = sqrt(max(squared, 0.0))
            pixel = _own_or_mirrored(box, image, x, y)
            if radius <= reach and pixel >= 0 and isfinite(image[y * box.width + x]):
                moment += radius * image[pixel]
                total += image[pixel]
    return moment / total if moment > 0 and total > 0 else 0


cdef struct Chord:  # a horizontal chord of an ellipse
    double y  # its height above the centre
    double half  # half its length
    double area  # half the ellipse's area between the centre's height and this one; negative below the centre


cdef inline Chord _chord(double y, double half_height, double longest_half) noexcept nogil:
    cdef double sine = min(max(y / half_height, -1.0), 1.0)
    cdef double cosine = sqrt(1 - sine * sine)
    cdef double area = 0.5 * longest_half * half_height * (sine * cosine + asin(sine))
    return Chord(sine * half_height, longest_half * cosine, area)


cdef inline Chord _between(Chord chord, Chord low, Chord high) noexcept nogil:
    return Chord(min(max(chord.y, low.y), high.y), 0, min(max(chord.area, low.area), high.area))


cdef inline double _area_left_of(double x, const Chord* crossings, Chord low, Chord high, double shear) noexcept nogil:
    """Return the area of an ellipse between two chords that is left of a vertical line.

    The line meets the ellipse's outline at the two ``crossings``. Between them it cuts the chords, whose midpoints
    lie at x = shear * y. Below and above them a chord is wholly on one side.
    """
    cdef Chord a = _between(crossings[0], low, high)
    cdef Chord b = _between(crossings[1], low, high)
    cdef double cut = (b.y - a.y) * (x - 0.5 * shear * (a.y + b.y)) + b.area - a.area
    cdef double below = 2 * (a.area - low.area) * (2 * x > shear * (low.y + a.y))
    cdef double above = 2 * (high.area - b.area) * (2 * x > shear * (b.y + high.y))
    return cut + below + above


cdef struct Sum:
    double total, variance
    bint has_data


cdef inline Chord* _allocate_crossings(Py_ssize_t width) except NULL:
    """Return room for two chords at each edge of a row's pixels."""
    return <Chord*>allocate(2 * (width + 1) * (sizeof(Chord) // sizeof(float)))


cdef inline Sum _ellipse_sum(const floating* image, const floating* error, const Cutout* box, const Cutout* mirror,
                             Ellipse shape, Chord* crossings) noexcept nogil:
    """Sum the pixels of ``box`` by their exact overlap with an ellipse; mirrored pixels must lie in ``mirror``."""
    cdef double half_height = sqrt(shape.yy)
    cdef double longest_half = sqrt(shape.xx - shape.xy * shape.xy / shape.yy)
    cdef double shear = shape.xy / shape.yy
    cdef double edge, half, first, last, before, after, overlap
    cdef Py_ssize_t x, y, pixel
    cdef Sum result = Sum(0, 0, False)
    for x in range(box.left, box.right + 1):
        edge = x - 0.5 - shape.x
        half = longest_half * half_height * sqrt(max(shape.xx - edge * edge, 0.0)) / shape.xx
        crossings[2 * x] = _chord(edge * shape.xy / shape.xx - half, half_height, longest_half)
        crossings[2 * x + 1] = _chord(edge * shape.xy / shape.xx + half, half_height, longest_half)
    cdef Chord low
    cdef Chord high = _chord(box.bottom - 0.5 - shape.y, half_height, longest_half)
    for y in range(box.bottom, box.top):
        low = high
        high = _chord(y + 0.5 - shape.y, half_height, longest_half)
        # The pixels of a row that lie between both chords of its edges are wholly inside.
        first = shape.x + 0.5 + max(low.y * shear - low.half, high.y * shear - high.half)
        last = shape.x - 0.5 + min(low.y * shear + low.half, high.y * shear + high.half)
        after = NAN
        for x in range(box.left, box.right):
            if first <= x <= last:
                overlap = 1
                after = NAN
            else:
                before = after  # the area left of the previous pixel's right edge, if that was worked out
                if before != before:
                    before = _area_left_of(x - 0.5 - shape.x, crossings + 2 * x, low, high, shear)
                after = _area_left_of(x + 0.5 - shape.x, crossings + 2 * x + 2, low, high, shear)
                overlap = after - before
            if overlap > MIN_OVERLAP and isfinite(image[y * box.width + x]):
                result.has_data = True
                pixel = _own_or_mirrored(mirror, image, x, y)
                if pixel >= 0:
                    result.total += overlap * image[pixel]
                    result.variance += (overlap * error[pixel]) ** 2
    return result


def ellipse_sums(const floating[:, ::1] image, const floating[:, ::1] error, const int32_t[:, ::1] labels,
                 const double[:, ::1] ellipses, double[:, ::1] out):
    """Write the sum over each ellipse and its error, with each pixel's exact share; NaN if no pixel has data.

    Rows are as for `kron_radii`, with the squares of the semi-axes in place of the variances.
    """
    cdef Py_ssize_t i
    cdef Ellipse shape
    cdef Cutout box
    cdef Sum found
    _require(labels.shape[0] == image.shape[0] and labels.shape[1] == image.shape[1])
    _require(error.shape[0] == image.shape[0] and error.shape[1] == image.shape[1])
    _require(out.shape[0] == ellipses.shape[0])
    cdef Chord* crossings = _allocate_crossings(image.shape[1])
    with nogil:
        for i in range(ellipses.shape[0]):
            shape = _ellipse(ellipses, i)
            out[i, 0] = out[i, 1] = NAN
            if not _has_area(shape):
                continue
            box = _cutout(labels, i, shape.x, shape.y, sqrt(shape.xx), sqrt(shape.yy))
            found = _ellipse_sum(&image[0, 0], &error[0, 0], &box, &box, shape, crossings)
            if found.has_data:
                out[i, 0], out[i, 1] = found.total, sqrt(found.variance)
    free(crossings)


def enclosing_radii(const floating[:, ::1] image, const int32_t[:, ::1] labels, const double[:, ::1] circles,
                    const double[::1] fluxes, double[::1] out):
    """Write the radius of the circle that holds each flux, or NaN if none is found.

    A row of ``circles`` holds x, y and the greatest radius to try. Where noise makes the curve of growth
    pass the flux several times, the radius is one of those places.
    """
    cdef Py_ssize_t i
    _require(labels.shape[0] == image.shape[0] and labels.shape[1] == image.shape[1])
    _require(out.shape[0] == fluxes.shape[0] == circles.shape[0])
    cdef Chord* crossings = _allocate_crossings(image.shape[1])
    with nogil:
        for i in range(circles.shape[0]):
            out[i] = NAN
            if isfinite(circles[i, 0] + circles[i, 1] + circles[i, 2] + fluxes[i]) and fluxes[i] != 0:
                out[i] = _enclosing_radius(&image[0, 0], labels, i, &circles[i, 0], fluxes[i], crossings)
    free(crossings)


cdef struct Trial:  # a radius, and by how much the flux within it exceeds the one that is sought
    double radius, excess


cdef double _enclosing_radius(const floating* image, const int32_t[:, ::1] labels, Py_ssize_t row,
                              const double* circle, double flux, Chord* crossings) noexcept nogil:
    """Search by Brent's method. photutils does too, so of several radii that would do, both find the same."""
    cdef Trial best, previous, opposite
    cdef int tenths, _
    opposite = _try(image, labels, row, circle, MIN_RADIUS, flux, crossings)
    # Negative pixels can take the flux back down at large radii, so ever smaller brackets are tried.
    for tenths in range(10, -1, -1):
        if not 0.1 * tenths * circle[2] > MIN_RADIUS:
            return NAN
        best = _try(image, labels, row, circle, 0.1 * tenths * circle[2], flux, crossings)
        if (best.excess > 0) != (opposite.excess > 0):
            break

    # The root stays between ``best`` and ``opposite``.
    previous = opposite
    cdef double step = best.radius - opposite.radius, older_step = step, bisection, guess
    for _ in range(MAX_RADIUS_STEPS):
        if fabs(opposite.excess) < fabs(best.excess):
            previous = best
            best, opposite = opposite, best
        bisection = 0.5 * (opposite.radius - best.radius)
        if best.excess == 0 or fabs(bisection) < RADIUS_TOLERANCE:
            break
        # Interpolation is trusted while it improves the excess, shrinks the steps, and stays well inside the bracket.
        guess = _interpolated_step(best, previous, opposite)
        if fabs(best.excess) < fabs(previous.excess) and 2 * fabs(guess) < min(fabs(older_step), 3 * fabs(bisection)):
            older_step, step = step, guess
        else:
            older_step = step = bisection
        if fabs(step) < RADIUS_TOLERANCE:
            step = copysign(RADIUS_TOLERANCE, bisection)
        previous = best
        best = _try(image, labels, row, circle, best.radius + step, flux, crossings)
        if (best.excess > 0) != (previous.excess > 0):
            opposite = previous
            older_step = step
    return best.radius


cdef inline double _interpolated_step(Trial a, Trial b, Trial c) noexcept nogil:
    """Return the way from ``a`` to where the radius, as a polynomial of the excess through the trials, has none."""
    if b.radius == c.radius:
        return (b.radius - a.radius) * a.excess / (a.excess - b.excess)
    cdef double weight_b = a.excess * c.excess / ((b.excess - a.excess) * (b.excess - c.excess))
    cdef double weight_c = a.excess * b.excess / ((c.excess - a.excess) * (c.excess - b.excess))
    return weight_b * (b.radius - a.radius) + weight_c * (c.radius - a.radius)


cdef Trial _try(const floating* image, const int32_t[:, ::1] labels, Py_ssize_t row, const double* circle,
                double radius, double flux, Chord* crossings) noexcept nogil:
    cdef double x = circle[0], y = circle[1]
    cdef Cutout box = _cutout(labels, row, x, y, radius, radius)
    cdef Cutout mirror = _cutout(labels, row, x, y, circle[2], circle[2])  # the same for every radius
    cdef Ellipse shape = Ellipse(x, y, radius * radius, 0, radius * radius)
    return Trial(radius, _ellipse_sum(image, image, &box, &mirror, shape, crossings).total / flux - 1)


def windowed_centroids(const floating[:, ::1] image, const int32_t[:, ::1] labels, const double[:, ::1] windows,
                       double reach, double[:, ::1] out):
    """Write the x and y on which a Gaussian window settles, as SExtractor's XWIN_IMAGE does; NaN if it is lost.

    A row of ``windows`` holds the x and y to start from, and the window's sigma. It is cut at ``reach`` sigmas.
    """
    cdef Py_ssize_t i, x, y, pixel, _
    cdef double cx, cy, radius, exponent, dx, dy, light, total, moment_x, moment_y
    cdef Cutout box
    _require(labels.shape[0] == image.shape[0] and labels.shape[1] == image.shape[1])
    _require(out.shape[0] == windows.shape[0])
    with nogil:
        for i in range(windows.shape[0]):
            cx, cy = windows[i, 0], windows[i, 1]
            radius = reach * windows[i, 2]
            exponent = -0.5 / (windows[i, 2] * windows[i, 2])
            for _ in range(MAX_WINDOW_STEPS):
                # The box is a pixel wider than the window, to hold the mirror image of each pixel in that.
                box = _cutout(labels, i, cx, cy, radius + 1, radius + 1)
                total = moment_x = moment_y = 0
                for y in range(box.bottom, box.top):
                    for x in range(box.left, box.right):
                        dx, dy = x - cx, y - cy
                        if not (dx * dx + dy * dy <= radius * radius and isfinite(image[y, x])):
                            continue
                        pixel = _own_or_mirrored(&box, &image[0, 0], x, y)
                        if pixel >= 0:
                            light = (&image[0, 0])[pixel] * exp((dx * dx + dy * dy) * exponent)
                            total += light
                            moment_x += light * dx
                            moment_y += light * dy
                # Under a window of its own width, a Gaussian source shows half of its offset.
                dx, dy = moment_x / total, moment_y / total
                cx, cy = cx + 2 * dx, cy + 2 * dy
                if not sqrt(dx * dx + dy * dy) > WINDOW_TOLERANCE:
                    break
            out[i, 0], out[i, 1] = cx, cy
