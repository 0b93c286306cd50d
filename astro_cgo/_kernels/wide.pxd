# A function that returns `wide` is compiled twice where the platform allows it, and its AVX2 form is
# chosen at run time. Both forms do the same operations in the same order, so results are identical.

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
    #define ASTRO_CGO_WIDE __attribute__((target_clones("avx2", "default"))) void
    #else
    #define ASTRO_CGO_WIDE void
    #endif
    """
    ctypedef void wide "ASTRO_CGO_WIDE"
