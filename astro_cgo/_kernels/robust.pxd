from cython cimport floating

cdef enum:
    MOST = 4096  # values that `gather` takes

cdef struct Moments:
    double level, scatter

cdef Py_ssize_t gather(const float* values, const float* mask, Py_ssize_t n, float* out) noexcept nogil
cdef floating select(floating* values, Py_ssize_t n, double fraction) noexcept nogil
cdef float quantile(const float* values, const float* mask, Py_ssize_t n, double fraction) noexcept nogil
cdef Moments moments(const float* values, Py_ssize_t n) noexcept nogil
