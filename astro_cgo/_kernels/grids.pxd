from .planes cimport Plane

cdef int dilate_plane(Plane grid) except -1 nogil
cdef int median_of_five(Plane grid, bint down, float* out) except -1 nogil
cdef int running_median(Plane grid) except -1 nogil
cdef int surface(Plane values, const float* weights, double sigma, float* out) except -1 nogil
cdef void flat_surface(Plane values, const float* weights, float* out) noexcept nogil
