"""What this CPU and its operating system can run. Built once, for the baseline level."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #else
    #define cpu_has(feature) 0
    #endif
    #define HAS_AVX2 (cpu_has("avx2") && cpu_has("fma") && cpu_has("bmi") && cpu_has("bmi2"))
    #define HAS_AVX512 (cpu_has("avx512f") && cpu_has("avx512bw") && cpu_has("avx512cd") \\
                        && cpu_has("avx512dq") && cpu_has("avx512vl"))
    """
    const bint HAS_AVX2
    const bint HAS_AVX512


def supported_levels():
    """Return the names of the levels that run here, lowest first."""
    if not HAS_AVX2:
        return ("baseline",)
    if not HAS_AVX512:
        return ("baseline", "avx2")
    return ("baseline", "avx2", "avx512")
