from .planes cimport Plane

cdef struct Rows:  # a grid that is interpolated onto an image, a row at a time
    Plane grid
    Py_ssize_t factor  # the side of a cell, in pixels
    Py_ssize_t width  # of the image
    Py_ssize_t lower_row  # the row of the grid that `lower` holds
    bint extrapolate
    float* lower  # two adjacent rows of the grid, each interpolated to the image's width
    float* upper
    float* shares  # for each column of the image, how far it lies from one cell's centre to the next

cdef int smooth_plane(Plane image, double sigma, float* out) except -1 nogil
cdef void add_bins(const float* line, Py_ssize_t width, Py_ssize_t factor, float* out) noexcept nogil
cdef int shrink_plane(Plane image, Py_ssize_t factor, float* out) except -1 nogil
cdef int expand_plane(Plane grid, Py_ssize_t factor, Plane out, Py_ssize_t top, bint extrapolate) except -1 nogil
cdef Rows start_rows(Plane grid, Py_ssize_t factor, Py_ssize_t width, bint extrapolate, float* room) noexcept nogil
cdef void expand_row(Rows* rows, Py_ssize_t y, float* out) noexcept nogil
cdef double noise_gain(double sigma) except -1 nogil
