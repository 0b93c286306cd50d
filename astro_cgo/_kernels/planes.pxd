# What the kernels share: an image without Python's wrapping, scratch memory, and wide instructions.

from libc.stdint cimport int32_t
from libc.stdlib cimport malloc

# A function that returns `wide` is compiled several times where the platform allows it, and its widest
# form is chosen at run time. All do the same operations in the same order, so results are identical.
# `own` and `own_labels` are C's restrict pointers: no other pointer in use reaches the same memory,
# which lets the compiler vectorise a loop that writes through one.
cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
    #define ASTRO_CGO_WIDE __attribute__((target_clones("avx512f", "avx2", "default"))) void
    #else
    #define ASTRO_CGO_WIDE void
    #endif
    #include <stdint.h>
    typedef float* __restrict astro_cgo_own;
    typedef int32_t* __restrict astro_cgo_own_labels;
    """
    ctypedef void wide "ASTRO_CGO_WIDE"
    ctypedef float* own "astro_cgo_own"
    ctypedef int32_t* own_labels "astro_cgo_own_labels"

cdef enum:
    SIDE = 8  # of a block, in pixels
    LANES = 16  # a sum is kept in this many parts, so that it can be vectorised without being reordered

cdef enum:  # the planes of a band's grids of blocks
    MEAN, VARIANCE, COVERAGE, SKY, CURVATURE, NOISE

cdef struct Plane:  # a contiguous image that someone else owns
    float* pixels
    Py_ssize_t height, width


cdef inline Plane plane(const float[:, ::1] image) noexcept nogil:
    """Return a view of an image; an empty one has no pixels to point at."""
    cdef Plane whole = Plane(NULL, image.shape[0], image.shape[1])
    if whole.height and whole.width:
        whole.pixels = <float*>&image[0, 0]
    return whole


cdef inline Plane like(Plane other, float* pixels) noexcept nogil:
    """Return some pixels as an image of another's shape."""
    return Plane(pixels, other.height, other.width)


cdef inline float* allocate(Py_ssize_t count) except NULL nogil:
    """Return room for some floats, which the caller frees."""
    cdef float* room = <float*>malloc(max(count, 1) * sizeof(float))
    if room == NULL:
        with gil:
            raise MemoryError()
    return room


cdef inline float clip(float value, float low, float high) noexcept nogil:
    """Return the nearest value from ``low`` to ``high``. NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


cdef inline bint other(int32_t label, int32_t neighbour) noexcept nogil:
    """Return whether a neighbouring pixel has another label, and is not sky."""
    return (neighbour != label) & (neighbour != 0)
