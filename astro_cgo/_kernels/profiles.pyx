"""Elliptical light profiles, fitted to one source after another and subtracted from a residual image.

Images are in units of their noise, and hold no NaN. A profile is measured on pairs of opposite points,
of which the fainter counts, so a neighbour on one side leaves it alone. A profile never rises outwards,
and its last ring is zero.

Fitting costs O(radius) a source and drawing O(area). The images take 16 bytes a pixel, and scratch is
16 bytes for each row and each column.
"""

from libc.math cimport INFINITY, M_PI, NAN, cos, exp, fabs, hypot, log, sin, sqrt, sqrtf
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from .planes cimport Plane, allocate, own, own_labels, plane, wide

cdef enum:
    DIAMETERS = 8  # along which the shape is measured
    ANGLES = 64  # the most diameters in one ring
    FEWEST_ANGLES = 4
    RINGS = 128  # enough for any image, as the radii grow geometrically
    CENTROID_PASSES = 3
    CENTROID_RINGS = 3  # on which a centroid is sampled, with four diameters each
    TABLE_STEPS = 4  # in each pixel of radius, at which a profile is tabulated for drawing

cdef double CENTROID_RING_STEP = 0.6  # in sigmas of the centroid's Gaussian weight
cdef double WIDE_RING_STEP = 0.3  # a wide candidate's peak is measured on two rings this far apart, in its sigmas
cdef double MIN_PEAK = 1e-6  # whatever a candidate's own tests allow, as the fit takes the log of the peak

cdef double[ANGLES] COS
cdef double[ANGLES] SIN
for _i in range(ANGLES):
    COS[_i], SIN[_i] = cos(M_PI * _i / ANGLES), sin(M_PI * _i / ANGLES)


cdef struct Parameters:  # `ProfileParameters` describes each
    double pair_tolerance
    double shape_snr, shape_share, max_shape_share, shape_start, shape_step, neighbour_rise, neighbour_rise_snr
    double shape_damping, max_log_stretch, elongated_axis_sum, elongated_restart
    double recentre_max_snr, recentre_min_size, recentre_gain, recentred_restart
    double min_ring_step, ring_growth, ring_point_spacing, ring_quantile, ring_slack, ring_clip_snr
    double wing_share, wing_slope, depth, depth_share, wide_peak_share
    double plateau_min_radius, plateau_span, plateau_flatness, plateau_max_share, plateau_max_snr
    double plateau_saddle_ratio, pedestal_share
    double edge_share, diffuse_radius, diffuse_edge_share, core_ratio


cdef struct Candidate:  # a row of input; `Candidates` describes each field
    double x, y, scale, min_peak_snr, min_contrast, saddle


cdef struct Profile:  # a row of output; `Profiles` describes each field
    double x, y, peak, neighbour_light
    double previous_owner  # the label that its centre had
    double flux, half_light_radius, xx, xy, yy, segment_radius


cdef struct Scene:  # what all the candidates of one call share
    Plane residual
    const float* image
    float* owner_light  # the light of each pixel's owner; infinite at a source's centre, so that none takes that
    int32_t* owners
    double psf_sigma  # of a point source in the image
    double isophote
    Parameters parameters
    float* table
    Py_ssize_t table_size


cdef struct Model:  # the source that is being fitted
    double x, y
    double xx, xy, yy  # the symmetric matrix, of determinant 1, that takes a circle to an isophote
    int rings
    double[RINGS] radius
    double[RINGS] value


cdef inline double _sample(const Plane* image, double x, double y) noexcept nogil:
    """Interpolate bilinearly; NaN outside."""
    if not (0 <= x < image.width - 1 and 0 <= y < image.height - 1):
        return NAN
    cdef Py_ssize_t column = <Py_ssize_t>x, row = <Py_ssize_t>y
    cdef const float* corner = image.pixels + row * image.width + column
    cdef double share = x - column
    cdef double lower = corner[0] + share * (corner[1] - corner[0])
    cdef double upper = corner[image.width] + share * (corner[image.width + 1] - corner[image.width])
    return lower + (y - row) * (upper - lower)


cdef inline double _sample_pair(const Scene* scene, const Model* model, double radius, int angle) noexcept nogil:
    """Return the mean of two opposite points if they agree within the noise, else nearly the fainter."""
    cdef double dx = radius * (model.xx * COS[angle] + model.xy * SIN[angle])
    cdef double dy = radius * (model.xy * COS[angle] + model.yy * SIN[angle])
    cdef double one = _sample(&scene.residual, model.x + dx, model.y + dy)
    cdef double opposite = _sample(&scene.residual, model.x - dx, model.y - dy)
    if one != one:  # NaN: it is off the image
        return opposite
    if opposite != opposite:
        return one
    return min(0.5 * (one + opposite), min(one, opposite) + scene.parameters.pair_tolerance)


cdef void _recentre(const Scene* scene, Model* model, double sigma) noexcept nogil:
    """Move the centre to the centroid under a Gaussian weight, and keep it on the image."""
    cdef int ring, quarter, angle, sign, _
    cdef double total, x_moment, y_moment, dx, dy, value, radius, weight
    for _ in range(CENTROID_PASSES):
        total = x_moment = y_moment = 0
        for ring in range(1, CENTROID_RINGS + 1):
            radius = CENTROID_RING_STEP * ring
            weight = radius * exp(-0.5 * radius * radius)  # the Gaussian, times the ring's circumference
            for quarter in range(4):
                angle = quarter * ANGLES // 4 + 4 * ring  # each ring is turned, so that the points are spread
                for sign in range(-1, 2, 2):
                    dx = sign * radius * sigma * COS[angle]
                    dy = sign * radius * sigma * SIN[angle]
                    value = _sample(&scene.residual, model.x + dx, model.y + dy)
                    if value > 0:
                        total += weight * value
                        x_moment += weight * value * dx
                        y_moment += weight * value * dy
        if total > 0:
            model.x += scene.parameters.recentre_gain * x_moment / total
            model.y += scene.parameters.recentre_gain * y_moment / total
    model.x = min(max(model.x, 0), scene.residual.width - 1)
    model.y = min(max(model.y, 0), scene.residual.height - 1)


cdef inline double _isophote_radius(const Scene* scene, const Model* model, int angle, double peak, double isophote,
                                    double start) noexcept nogil:
    """Walk out along one diameter, from the radius ``start``, and return where the light falls to the isophote."""
    cdef double inner_radius = 0
    cdef double inner_value = peak
    cdef double radius = start
    cdef double value
    while True:
        value = _sample_pair(scene, model, radius, angle)
        if value <= isophote:
            return inner_radius + (radius - inner_radius) * (inner_value - isophote) / (inner_value - value)
        if not value < scene.parameters.neighbour_rise * inner_value + scene.parameters.neighbour_rise_snr:
            return max(inner_radius, 0.5 * start)  # there is a neighbour on both sides, or the image ends
        inner_radius = radius
        inner_value = value
        radius *= scene.parameters.shape_step


cdef double _fit_shape(const Scene* scene, Model* model, double peak, double isophote, double start) noexcept nogil:
    """Stretch the model towards the shape of an isophote, and return that isophote's geometric mean radius."""
    # The log of an ellipse's radius is nearly a constant plus terms in the cosine and sine of twice the angle.
    cdef double mean = 0
    cdef double cosine_term = 0
    cdef double sine_term = 0
    cdef double log_radius
    cdef int diameter, angle
    for diameter in range(DIAMETERS):
        angle = diameter * ANGLES // DIAMETERS
        log_radius = log(_isophote_radius(scene, model, angle, peak, isophote, start))
        mean += log_radius / DIAMETERS
        cosine_term += log_radius * (COS[angle] * COS[angle] - SIN[angle] * SIN[angle]) * 2 / DIAMETERS
        sine_term += log_radius * 2 * SIN[angle] * COS[angle] * 2 / DIAMETERS

    # The matrix that stretches the major axis by `stretch`, and shrinks the minor one by as much.
    cdef double amplitude = hypot(cosine_term, sine_term) + 1e-12
    cdef double damped = amplitude * peak * peak / (peak * peak + scene.parameters.shape_damping)
    cdef double stretch = exp(min(damped, scene.parameters.max_log_stretch))
    cdef double even = 0.5 * (stretch + 1 / stretch)
    cdef double odd = 0.5 * (stretch - 1 / stretch) / amplitude
    cdef double along_x = even + odd * cosine_term
    cdef double along_y = even - odd * cosine_term

    # Its product with the model's matrix.
    cdef double xx = model.xx * along_x + model.xy * odd * sine_term
    cdef double xy = model.xx * odd * sine_term + model.xy * along_y
    cdef double yx = model.xy * along_x + model.yy * odd * sine_term
    cdef double yy = model.xy * odd * sine_term + model.yy * along_y

    # The product is not symmetric, but the square root of its Gram matrix is, and draws the same ellipse.
    cdef double gram_xx = xx * xx + xy * xy
    cdef double gram_xy = xx * yx + xy * yy
    cdef double gram_yy = yx * yx + yy * yy
    cdef double trace = sqrt(gram_xx + gram_yy + 2)
    model.xx = (gram_xx + 1) / trace
    model.xy = gram_xy / trace
    model.yy = (gram_yy + 1) / trace
    return exp(mean)


cdef void _fit_centre_and_shape(const Scene* scene, Model* model, double peak) noexcept nogil:
    """Find the shape, in two passes if it is elongated, and the centre too if the source is faint and extended."""
    cdef const Parameters* parameters = &scene.parameters
    cdef double isophote = min(max(parameters.shape_snr, parameters.shape_share * peak),
                               parameters.max_shape_share * peak)
    cdef double sigmas = sqrt(2 * log(peak / isophote))  # how far out a Gaussian falls to that isophote
    cdef double radius = _fit_shape(scene, model, peak, isophote, parameters.shape_start * sigmas * scene.psf_sigma)
    if peak < parameters.recentre_max_snr and radius > parameters.recentre_min_size * sigmas * scene.psf_sigma:
        _recentre(scene, model, radius / sigmas)
        _fit_shape(scene, model, peak, isophote, parameters.recentred_restart * radius)
    elif model.xx + model.yy > parameters.elongated_axis_sum:
        _fit_shape(scene, model, peak, isophote, parameters.elongated_restart * radius)


cdef double _ring_mean(const Scene* scene, const Model* model, double radius) noexcept nogil:
    """Return the mean light on an isophote, with the brightest points clipped; NaN if it is off the image."""
    cdef const Parameters* parameters = &scene.parameters
    cdef int stride = ANGLES // FEWEST_ANGLES
    while stride > 1 and M_PI * radius * stride > parameters.ring_point_spacing * scene.psf_sigma * ANGLES:
        stride //= 2

    cdef double[ANGLES] values  # in rising order
    cdef double value
    cdef int count = 0
    cdef int angle = 0
    cdef int i
    while angle < ANGLES:
        value = _sample_pair(scene, model, radius, angle)
        angle += stride
        if value == value:
            i = count
            while i and values[i - 1] > value:
                values[i] = values[i - 1]
                i -= 1
            values[i] = value
            count += 1
    if count == 0:
        return NAN

    cdef double ceiling = values[<int>(parameters.ring_quantile * count)]
    ceiling += parameters.ring_slack * fabs(ceiling) + parameters.ring_clip_snr
    cdef double total = 0
    for i in range(count):
        total += min(values[i], ceiling)
    return total / count


cdef void _fit_rings(const Scene* scene, Model* model, double peak, double scale, double shared_light) noexcept nogil:
    """Measure rings outwards until the light ends, or levels off onto something else's.

    Below ``shared_light`` the source's light may be a neighbour's that is not yet subtracted.
    """
    cdef const Parameters* parameters = &scene.parameters
    cdef double faintest = parameters.depth * min(scene.isophote, parameters.depth_share * peak)
    cdef double highest_plateau = min(max(parameters.plateau_max_snr, shared_light),
                                      parameters.plateau_max_share * peak)
    cdef double radius = 0
    cdef double pedestal = 0
    cdef double value, steepest
    cdef int n = 1
    cdef int earlier = 0  # the last ring that is further in by the plateau's span
    cdef int i
    model.radius[0] = 0
    model.value[0] = peak
    while n < RINGS - 1:
        radius += max(parameters.min_ring_step * scale, parameters.ring_growth * radius)
        value = _ring_mean(scene, model, radius)
        model.radius[n] = radius
        if not value > faintest:
            break
        while model.radius[earlier + 1] * parameters.plateau_span <= radius:
            earlier += 1
        if (radius > parameters.plateau_min_radius * scale
                and parameters.plateau_flatness * model.value[earlier] < value < highest_plateau):
            pedestal = parameters.pedestal_share * min(value, model.value[n - 1])
            break
        model.value[n] = min(value, model.value[n - 1])
        if model.value[n - 1] < parameters.wing_share * model.value[0]:
            steepest = model.value[n - 1] * (model.radius[n - 1] / radius) ** parameters.wing_slope
            model.value[n] = min(model.value[n], steepest)
            if model.value[n] < faintest:
                break
        n += 1
    model.radius[n] = radius
    model.value[n] = pedestal
    model.rings = n + 1
    for i in range(model.rings):
        model.value[i] -= pedestal


cdef double _summarise(const Scene* scene, const Model* model, Profile* out) noexcept nogil:
    """Write the flux, the half-light radius, the shape and the segment's radius; return the light at its edge."""
    cdef const double* radius = &model.radius[0]
    cdef const double* value = &model.value[0]
    cdef double[RINGS] enclosed
    cdef int i
    enclosed[0] = 0
    for i in range(1, model.rings):
        enclosed[i] = enclosed[i - 1] + 0.5 * M_PI * ((radius[i] ** 2 - radius[i - 1] ** 2) * (value[i] + value[i - 1]))
    out.flux = enclosed[model.rings - 1]
    out.xx = model.xx
    out.xy = model.xy
    out.yy = model.yy

    i = 1
    while enclosed[i] < 0.5 * out.flux:
        i += 1
    cdef double overshoot = (enclosed[i] - 0.5 * out.flux) / (enclosed[i] - enclosed[i - 1])
    out.half_light_radius = radius[i] - (radius[i] - radius[i - 1]) * overshoot

    cdef double edge = min(scene.isophote, scene.parameters.edge_share * value[0])
    if out.half_light_radius > scene.parameters.diffuse_radius * scene.psf_sigma and value[i] > 0:
        edge = min(edge, scene.parameters.diffuse_edge_share * value[i])
    i = 1
    while value[i] > edge:
        i += 1
    overshoot = (edge - value[i]) / (value[i - 1] - value[i])
    out.segment_radius = radius[i] - (radius[i] - radius[i - 1]) * overshoot
    return edge


cdef Py_ssize_t _tabulate(const Scene* scene, const Model* model) noexcept nogil:
    """Fill the scene's table with the light at even steps from the centre to the last ring; return their number."""
    cdef double reach = model.radius[model.rings - 1]
    cdef Py_ssize_t steps = min(<Py_ssize_t>(TABLE_STEPS * reach) + 1, scene.table_size - 2)
    cdef Py_ssize_t i
    cdef int ring = 0
    cdef double radius, share
    for i in range(steps + 1):
        radius = reach * i / steps
        while ring < model.rings - 2 and model.radius[ring + 1] < radius:
            ring += 1
        share = (radius - model.radius[ring]) / (model.radius[ring + 1] - model.radius[ring])
        if ring == 0:  # the profile is level at its centre
            share = share * share
        # Interpolating the root of the light follows a convex profile better than a straight line does.
        scene.table[i] = ((1 - share) * sqrt(model.value[ring]) + share * sqrt(model.value[ring + 1])) ** 2
    scene.table[steps + 1] = 0
    return steps


cdef void _draw(const Scene* scene, const Model* model, int32_t label, float edge, float claim_factor) noexcept nogil:
    """Subtract the model, and claim the pixels where it is above ``edge`` and, times a factor, the brightest so far."""
    cdef Py_ssize_t height = scene.residual.height, width = scene.residual.width
    cdef Py_ssize_t steps = _tabulate(scene, model)
    cdef double reach = model.radius[model.rings - 1]
    # The squared elliptical radius is y_scale * (dx - shear * dy) ** 2 + dy ** 2 / y_scale.
    cdef double y_scale = model.xy * model.xy + model.yy * model.yy
    cdef double shear = model.xy * (model.xx + model.yy) / y_scale
    cdef double half_height = reach * sqrt(y_scale)
    cdef float x_factor = y_scale * (steps / reach) ** 2  # this and y_term are in squared steps of the table
    cdef float y_term
    cdef double half_width, middle
    cdef Py_ssize_t y0 = <Py_ssize_t>max(model.y - half_height + 1, 0)
    cdef Py_ssize_t y1 = min(<Py_ssize_t>(model.y + half_height) + 1, height)
    cdef Py_ssize_t y, x0, x1, first
    for y in range(y0, y1):
        y_term = (y - model.y) ** 2 / y_scale
        half_width = sqrt(max(reach * reach - y_term, 0.0) / y_scale)
        middle = model.x + shear * (y - model.y)
        x0 = <Py_ssize_t>max(middle - half_width + 1, 0)
        x1 = min(<Py_ssize_t>(middle + half_width + 1), width)
        y_term *= (steps / reach) ** 2
        first = y * width + x0
        _draw_row(scene.residual.pixels + first, scene.owner_light + first, scene.owners + first, x1 - x0,
                  x0 - middle, x_factor, y_term, scene.table, steps, label, edge, claim_factor)


cdef wide _draw_row(own residual, own owner_light, own_labels owners, int n, float first_dx, float x_factor,
                    float y_term, const float* table, int steps, int label, float edge,
                    float claim_factor) noexcept nogil:
    cdef int x, cell
    cdef float radius, value
    cdef bint claim
    for x in range(n):
        radius = sqrtf(x_factor * (first_dx + x) * (first_dx + x) + y_term)
        cell = min(<int>radius, steps)
        value = table[cell] + (radius - cell) * (table[cell + 1] - table[cell])
        residual[x] -= value
        claim = (value > edge) & (value * claim_factor > owner_light[x])
        owners[x] = label if claim else owners[x]
        owner_light[x] = value * claim_factor if claim else owner_light[x]


cdef inline Py_ssize_t _central_pixel(const Scene* scene, const Model* model) noexcept nogil:
    return <Py_ssize_t>(model.y + 0.5) * scene.residual.width + <Py_ssize_t>(model.x + 0.5)


cdef void _fit_candidate(const Scene* scene, const Candidate* candidate, int32_t label, Profile* out) noexcept nogil:
    """Test one candidate and, if it passes, fit its profile and draw it."""
    cdef const Parameters* parameters = &scene.parameters
    cdef Model model
    model.x, model.y = candidate.x, candidate.y
    model.xx = model.yy = 1
    model.xy = 0
    out.x, out.y = model.x, model.y
    if not (0 <= model.x + 0.5 < scene.residual.width and 0 <= model.y + 0.5 < scene.residual.height):
        return

    cdef Py_ssize_t centre = _central_pixel(scene, &model)
    cdef bint is_wide = candidate.scale > scene.psf_sigma
    cdef double peak = scene.residual.pixels[centre]
    if is_wide:  # its central pixel is mostly noise
        peak = (_ring_mean(scene, &model, WIDE_RING_STEP * candidate.scale)
                + _ring_mean(scene, &model, 2 * WIDE_RING_STEP * candidate.scale))
        peak = 0.5 * parameters.wide_peak_share * peak if peak > 0 else 0
    out.peak = peak
    out.neighbour_light = scene.image[centre] - scene.residual.pixels[centre]
    out.previous_owner = scene.owners[centre]
    if not peak > max(candidate.min_peak_snr, candidate.min_contrast * out.neighbour_light, MIN_PEAK):
        return
    if scene.owner_light[centre] == INFINITY:  # it is another's centre
        return

    cdef double interpolated
    if not is_wide:
        interpolated = _sample(&scene.residual, model.x, model.y)
        peak = interpolated if interpolated > peak else peak
        _fit_centre_and_shape(scene, &model, peak)
    _fit_rings(scene, &model, peak, candidate.scale,
               parameters.plateau_saddle_ratio * candidate.saddle - out.neighbour_light)
    centre = _central_pixel(scene, &model)
    if scene.owner_light[centre] == INFINITY:  # it has moved onto another's centre
        return

    # A faint source on a bright one counts as brighter than it is, so that it keeps its core.
    cdef double claim_factor = max(1, parameters.core_ratio * scene.owner_light[centre] / model.value[0])
    cdef double edge = _summarise(scene, &model, out)
    _draw(scene, &model, label, edge, claim_factor)
    scene.owners[centre] = label
    scene.owner_light[centre] = INFINITY
    out.x, out.y = model.x, model.y


def fit_candidates(const float[:, ::1] image, float[:, ::1] residual, float[:, ::1] owner_light,
                   int32_t[:, ::1] owners, const double[:, ::1] candidates, int32_t first_label,
                   double filtered_psf_sigma, double isophote, Parameters parameters, double[:, ::1] out):
    """Try each candidate in turn, and draw those that pass; candidate i claims pixels as ``first_label`` + i.

    The four images have one shape, and are not empty. A row of ``candidates`` is a `Candidate`; one that
    is off the image is rejected. A row of ``out``, which starts as zero, gets a `Profile`. ``parameters``
    is given as a dict.
    """
    if candidates.shape[1] * sizeof(double) != sizeof(Candidate) or out.shape[1] * sizeof(double) != sizeof(Profile):
        raise ValueError("the rows are not laid out like the kernel's Candidate and Profile")
    cdef Scene scene
    scene.residual = plane(residual)
    scene.image = &image[0, 0]
    scene.owner_light = &owner_light[0, 0]
    scene.owners = &owners[0, 0]
    scene.psf_sigma = filtered_psf_sigma
    scene.isophote = isophote
    scene.parameters = parameters
    scene.table_size = TABLE_STEPS * (image.shape[0] + image.shape[1] + 1)
    scene.table = allocate(scene.table_size)
    cdef Py_ssize_t i
    with nogil:
        for i in range(candidates.shape[0]):
            _fit_candidate(&scene, <const Candidate*>&candidates[i, 0], first_label + i, <Profile*>&out[i, 0])
    free(scene.table)
