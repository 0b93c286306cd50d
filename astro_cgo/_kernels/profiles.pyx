"""Elliptical light profiles, fitted to one source after another and taken out of a residual image.

Images are in units of their noise. A profile is measured on pairs of opposite points, of which the
fainter counts, so a neighbour on one side leaves it alone. Fitting costs O(radius) a source and
drawing O(area).
"""

from libc.math cimport INFINITY, M_PI, NAN, cos, exp, fabs, hypot, log, sin, sqrt, sqrtf
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from .planes cimport Plane, allocate, own, own_labels, plane, wide

cdef enum:
    DIAMETERS = 8  # along which the shape is measured
    ANGLES = 64  # the most diameters in one ring
    RINGS = 128  # enough for any image, as the radii grow geometrically

cdef double[ANGLES] COS
cdef double[ANGLES] SIN
for _i in range(ANGLES):
    COS[_i], SIN[_i] = cos(M_PI * _i / ANGLES), sin(M_PI * _i / ANGLES)

# Levels are in sigmas of the noise; a share is of the source's peak unless it says otherwise.
cdef double PAIR_NOISE = 0.6  # opposite points agree if their mean is within this of the fainter
cdef double SHAPE_LEVEL = 10, SHAPE_SHARE = 0.055  # the shape is that of the isophote at the higher of these
cdef double SHAPE_NOISE = 40  # an elongation is halved where the squared peak is this low
cdef double FAINT = 15, EXTENDED = 1.7  # a fainter source this many times wider than a star is centred anew
cdef double RING_QUANTILE = 0.3, RING_SLACK = 0.2, RING_NOISE = 3.7  # a ring is clipped at q * (1 + slack) + noise
# A profile has levelled off if it keeps FLAT of its light over a ratio SPAN in radius, while below
# LEVEL_SHARE and below LEVEL_LIGHT or SADDLE times its saddle. PEDESTAL of that light is not its own.
cdef double SPAN = 1.4, FLAT = 0.9, LEVEL_SHARE = 0.4, LEVEL_LIGHT = 2, SADDLE = 1.5, PEDESTAL = 0.7
cdef double WING_SHARE = 0.1, WING_SLOPE = 1.5  # below this share, the light falls at least as radius ** -slope
cdef double WIDE_PEAK = 0.8  # a wide node's peak over the mean of its inner rings, which noise has raised
cdef double DEPTH = 0.1, DEPTH_SHARE = 0.3  # a profile is followed to DEPTH times the isophote, or this share if lower
cdef double EDGE_SHARE = 0.33  # its segment ends at the isophote, or this share if lower
# Noise raises the peak of a diffuse source, so beyond this radius, in sigmas of a star, its segment ends
# no higher than this share of the light just outside its half-light radius.
cdef double DIFFUSE = 3.5, DIFFUSE_SHARE = 0.8
cdef double CORE = 3  # it keeps the pixels above 1 / CORE of its peak, whatever it lies on


cdef struct Model:
    double x, y
    double xx, xy, yy  # the symmetric matrix, of determinant 1, that takes a circle to an isophote
    int rings
    double[RINGS] radius
    double[RINGS] value


cdef inline double _sample(const Plane* image, double x, double y) noexcept nogil:
    """Interpolate bilinearly; NaN outside."""
    if not (0 <= x < image.width - 1 and 0 <= y < image.height - 1):
        return NAN
    cdef Py_ssize_t ix = <Py_ssize_t>x, iy = <Py_ssize_t>y
    cdef const float* p = image.pixels + iy * image.width + ix
    cdef double fx = x - ix
    cdef double lower = p[0] + fx * (p[1] - p[0]), upper = p[image.width] + fx * (p[image.width + 1] - p[image.width])
    return lower + (y - iy) * (upper - lower)


cdef inline double _symmetric(const Plane* image, const Model* model, double radius, int angle) noexcept nogil:
    """Return the mean of two opposite points if they agree within the noise, else nearly the fainter."""
    cdef double dx = radius * (model.xx * COS[angle] + model.xy * SIN[angle])
    cdef double dy = radius * (model.xy * COS[angle] + model.yy * SIN[angle])
    cdef double a = _sample(image, model.x + dx, model.y + dy), b = _sample(image, model.x - dx, model.y - dy)
    if a != a:
        return b
    if b != b:
        return a
    return min(0.5 * (a + b), min(a, b) + PAIR_NOISE)


cdef void _recentre(const Plane* image, Model* model, double width) noexcept nogil:
    """Move the centre to that of the light under a Gaussian weight, from which noise has pulled the peak."""
    cdef int ring, quarter, angle, sign, _
    cdef double total, mx, my, dx, dy, value, radius, weight
    for _ in range(3):
        total = mx = my = 0
        for ring in range(1, 4):
            radius = 0.6 * ring
            weight = radius * exp(-0.5 * radius * radius)
            for quarter in range(4):
                angle = quarter * ANGLES // 4 + 4 * ring
                for sign in range(-1, 2, 2):
                    dx = sign * radius * width * COS[angle]
                    dy = sign * radius * width * SIN[angle]
                    value = _sample(image, model.x + dx, model.y + dy)
                    if value > 0:
                        total += weight * value
                        mx += weight * value * dx
                        my += weight * value * dy
        if total > 0:
            model.x += 1.5 * mx / total
            model.y += 1.5 * my / total


cdef double _fit_shape(const Plane* image, Model* model, double peak, double level, double start) noexcept nogil:
    """Stretch the model towards the isophote at ``level``; return that isophote's mean radius."""
    cdef int diameter, angle
    cdef double radius, inner, before, value, mean = 0, c = 0, s = 0, stretch, a, b, xx, xy, yx, yy, trace
    for diameter in range(DIAMETERS):
        angle = diameter * ANGLES // DIAMETERS
        inner, before, radius = 0, peak, start
        while True:
            value = _symmetric(image, model, radius, angle)
            if value <= level:
                radius = inner + (radius - inner) * (before - level) / (before - value)
                break
            if not value < 1.3 * before + 1:  # a neighbour on both sides, or the image ends
                radius = max(inner, 0.5 * start)
                break
            inner, before, radius = radius, value, radius * 1.25
        radius = log(radius)
        mean += radius / DIAMETERS
        c += radius * (COS[angle] * COS[angle] - SIN[angle] * SIN[angle]) * 2 / DIAMETERS
        s += radius * 2 * SIN[angle] * COS[angle] * 2 / DIAMETERS
    stretch = hypot(c, s) + 1e-12
    a = exp(min(stretch * peak * peak / (peak * peak + SHAPE_NOISE), 0.6))
    a, b = 0.5 * (a + 1 / a), 0.5 * (a - 1 / a) / stretch
    xx, xy = model.xx * (a + b * c) + model.xy * b * s, model.xx * b * s + model.xy * (a - b * c)
    yx, yy = model.xy * (a + b * c) + model.yy * b * s, model.xy * b * s + model.yy * (a - b * c)
    # The product is no longer symmetric: the square root of its Gram matrix draws the same ellipse.
    xx, xy, yy = xx * xx + xy * xy, xx * yx + xy * yy, yx * yx + yy * yy
    trace = sqrt(xx + yy + 2)
    model.xx, model.xy, model.yy = (xx + 1) / trace, xy / trace, (yy + 1) / trace
    return exp(mean)


cdef double _ring(const Plane* image, const Model* model, double radius, double grain) noexcept nogil:
    """Return the mean light on an isophote, with the brightest points clipped; NaN if it is off the image."""
    cdef double[ANGLES] values
    cdef int stride = ANGLES // 4, count = 0, i, j
    cdef double total = 0, ceiling, value
    while stride > 1 and M_PI * radius * stride > 1.5 * grain * ANGLES:
        stride //= 2
    i = 0
    while i < ANGLES:
        value = _symmetric(image, model, radius, i)
        i += stride
        if value == value:
            j = count
            while j and values[j - 1] > value:
                values[j] = values[j - 1]
                j -= 1
            values[j] = value
            count += 1
    if count == 0:
        return NAN
    ceiling = values[<int>(RING_QUANTILE * count)]
    ceiling += RING_SLACK * fabs(ceiling) + RING_NOISE
    for i in range(count):
        total += min(values[i], ceiling)
    return total / count


cdef void _fit_profile(const Plane* image, Model* model, double peak, double scale, double grain,
                       double faintest, double shared) noexcept nogil:
    """Measure rings outwards until the light ends, or levels off onto something else's."""
    cdef int n = 1, i, back = 0
    cdef double radius = 0, value, pedestal = 0, ceiling = min(max(LEVEL_LIGHT, shared), LEVEL_SHARE * peak)
    model.radius[0], model.value[0] = 0, peak
    while n < RINGS - 1:
        radius += max(0.6 * scale, 0.2 * radius)
        value = _ring(image, model, radius, grain)
        model.radius[n] = radius
        if not value > faintest:
            break
        while model.radius[back + 1] * SPAN <= radius:
            back += 1
        if radius > 2.5 * scale and FLAT * model.value[back] < value < ceiling:
            pedestal = PEDESTAL * min(value, model.value[n - 1])
            break
        model.value[n] = min(value, model.value[n - 1])
        if model.value[n - 1] < WING_SHARE * model.value[0]:
            model.value[n] = min(model.value[n], model.value[n - 1] * (model.radius[n - 1] / radius) ** WING_SLOPE)
            if model.value[n] < faintest:
                break
        n += 1
    model.radius[n], model.value[n], model.rings = radius, pedestal, n + 1
    for i in range(n + 1):
        model.value[i] -= pedestal


cdef void _draw(const Model* model, Plane* residual, float* brightest, int32_t* owners, int32_t label, float edge,
                float boost, float* table, Py_ssize_t size) noexcept nogil:
    """Subtract the model, and claim the pixels where it is above ``edge`` and, boosted, the brightest so far."""
    cdef double reach = model.radius[model.rings - 1], radius, half, middle, share
    cdef Py_ssize_t steps = min(<Py_ssize_t>(4 * reach) + 1, size - 2), i, y, x0, x1, row
    cdef int ring = 0
    for i in range(steps + 1):
        radius = reach * i / steps
        while ring < model.rings - 2 and model.radius[ring + 1] < radius:
            ring += 1
        share = (radius - model.radius[ring]) / (model.radius[ring + 1] - model.radius[ring])
        share = share if ring else share * share
        table[i] = ((1 - share) * sqrt(model.value[ring]) + share * sqrt(model.value[ring + 1])) ** 2
    table[steps + 1] = 0
    cdef double tall = model.xy * model.xy + model.yy * model.yy, shear = model.xy * (model.xx + model.yy) / tall
    cdef float along = tall * (steps / reach) ** 2, across
    half = reach * sqrt(tall)
    for y in range(<Py_ssize_t>max(model.y - half + 1, 0), min(<Py_ssize_t>(model.y + half) + 1, residual.height)):
        across = (y - model.y) ** 2 / tall
        half, middle = sqrt(max(reach * reach - across, 0.0) / tall), model.x + shear * (y - model.y)
        x0, x1 = <Py_ssize_t>max(middle - half + 1, 0), min(<Py_ssize_t>(middle + half + 1), residual.width)
        across *= (steps / reach) ** 2
        row = y * residual.width + x0
        _draw_row(residual.pixels + row, brightest + row, owners + row, x1 - x0, x0 - middle, along, across,
                  table, steps, label, edge, boost)


cdef wide _draw_row(own residual, own brightest, own_labels owners, int n, float start, float along, float across,
                    const float* table, int steps, int label, float edge, float boost) noexcept nogil:
    cdef int x, cell
    cdef float place, value
    cdef bint claim
    for x in range(n):
        place = sqrtf(along * (start + x) * (start + x) + across)
        cell = min(<int>place, steps)
        value = table[cell] + (place - cell) * (table[cell + 1] - table[cell])
        residual[x] -= value
        claim = (value > edge) & (value * boost > brightest[x])
        owners[x] = label if claim else owners[x]
        brightest[x] = value * boost if claim else brightest[x]


cdef double _summarise(const Model* model, double isophote, double grain, double* row) noexcept nogil:
    """Write the flux, the half-light radius, the shape and the segment's radius; return the light at its edge."""
    cdef double[RINGS] within
    cdef double edge = min(isophote, EDGE_SHARE * model.value[0])
    cdef int i
    within[0] = 0
    for i in range(1, model.rings):
        within[i] = within[i - 1] + 0.5 * M_PI * (
            (model.radius[i] ** 2 - model.radius[i - 1] ** 2) * (model.value[i] + model.value[i - 1]))
    row[0] = within[model.rings - 1]
    i = 1
    while within[i] < 0.5 * row[0]:
        i += 1
    row[1] = model.radius[i] - (model.radius[i] - model.radius[i - 1]) * (
        (within[i] - 0.5 * row[0]) / (within[i] - within[i - 1]))
    row[2], row[3], row[4] = model.xx, model.xy, model.yy
    if row[1] > DIFFUSE * grain and model.value[i] > 0:
        edge = min(edge, DIFFUSE_SHARE * model.value[i])
    i = 1
    while model.value[i] > edge:
        i += 1
    row[5] = model.radius[i] - (model.radius[i] - model.radius[i - 1]) * (
        (edge - model.value[i]) / (model.value[i - 1] - model.value[i]))
    return edge


cdef void _fit_compact(const Plane* image, Model* model, double peak, double grain) noexcept nogil:
    """Find the shape, and the centre too if the source is faint and extended."""
    cdef double level = min(max(SHAPE_LEVEL, SHAPE_SHARE * peak), 0.5 * peak), sigmas = sqrt(2 * log(peak / level))
    cdef double size = _fit_shape(image, model, peak, level, 0.8 * sigmas * grain)
    if peak < FAINT and size > EXTENDED * sigmas * grain:
        _recentre(image, model, size / sigmas)
        model.x, model.y = min(max(model.x, 0), image.width - 1), min(max(model.y, 0), image.height - 1)
        _fit_shape(image, model, peak, level, 0.6 * size)
    elif model.xx + model.yy > 2.02:
        _fit_shape(image, model, peak, level, 0.7 * size)


def fit_nodes(const float[:, ::1] image, float[:, ::1] residual, float[:, ::1] brightest, int32_t[:, ::1] owners,
              const double[:, ::1] nodes, int32_t first, double grain, double isophote, double[:, ::1] out):
    """Try each node in turn, and draw those that pass; node i claims pixels as ``first`` + i.

    A row of ``nodes`` holds x, y (inside the image) and the other fields of `Nodes`, and a row of
    ``out``, which is zero, gets the fields of `Profiles`. ``grain`` is the sigma of a point source.
    """
    cdef Plane left = plane(residual)
    cdef Model model
    cdef Py_ssize_t size = 4 * (left.height + left.width) + 4, i, x, y
    cdef float* table = allocate(size)
    cdef double peak, under, scale, exact, edge
    with nogil:
        for i in range(nodes.shape[0]):
            model.x, model.y, model.xx, model.xy, model.yy, scale = nodes[i, 0], nodes[i, 1], 1, 0, 1, nodes[i, 2]
            x, y = <Py_ssize_t>(model.x + 0.5), <Py_ssize_t>(model.y + 0.5)
            peak, under = residual[y, x], image[y, x] - residual[y, x]
            if scale > grain:
                peak = _ring(&left, &model, 0.3 * scale, grain) + _ring(&left, &model, 0.6 * scale, grain)
                peak = 0.5 * WIDE_PEAK * peak if peak > 0 else 0
            out[i, 0], out[i, 1], out[i, 2], out[i, 3], out[i, 4] = model.x, model.y, peak, under, owners[y, x]
            if not peak > max(nodes[i, 3], nodes[i, 4] * under, 1e-6) or brightest[y, x] == INFINITY:
                continue
            if scale <= grain:
                exact = _sample(&left, model.x, model.y)
                peak = exact if exact > peak else peak
                _fit_compact(&left, &model, peak, grain)
            _fit_profile(&left, &model, peak, scale, grain, DEPTH * min(isophote, DEPTH_SHARE * peak),
                         SADDLE * nodes[i, 5] - under)
            x, y = <Py_ssize_t>(model.x + 0.5), <Py_ssize_t>(model.y + 0.5)
            if brightest[y, x] == INFINITY:  # it has moved onto another's centre
                continue
            edge = _summarise(&model, isophote, grain, &out[i, 5])
            _draw(&model, &left, &brightest[0, 0], &owners[0, 0], first + i, edge,
                  max(1, CORE * brightest[y, x] / model.value[0]), table, size)
            owners[y, x], brightest[y, x] = first + i, INFINITY
            out[i, 0], out[i, 1] = model.x, model.y
    free(table)
