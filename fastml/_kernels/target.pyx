"""The smallest kernel: it reports the CPU level that it was compiled for."""

cdef extern from *:
    """
    #if defined(__AVX512F__)
    #define COMPILED_LEVEL "avx512"
    #elif defined(__AVX2__)
    #define COMPILED_LEVEL "avx2"
    #else
    #define COMPILED_LEVEL "baseline"
    #endif
    """
    const char* COMPILED_LEVEL


def compiled_level():
    return COMPILED_LEVEL.decode("ascii")
