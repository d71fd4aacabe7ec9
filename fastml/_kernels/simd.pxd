"""Vector types and the compiler built-ins that kernels use."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

cdef extern from "simd.h" nogil:
    # Declared as scalars, so that Cython passes the arithmetic operators through to the compiler.
    ctypedef int vi
    ctypedef double vd
    ctypedef long long vmask
    enum:
        LANES
        HALF
    uint64_t choose(bint first, uint64_t, uint64_t)
    T multiply_add[T](T a, T b, T c)
    vi iload(const int32_t*)
    void istore(int32_t*, vi)
    vi isplat(int32_t)
    vi iless(vi, vi)  # -1 where true
    vi imin(vi, vi)
    vi imax(vi, vi)
    vi iota()
    vi iwiden_bytes "iwiden"(const uint8_t*)
    vi iwiden_words "iwiden"(const uint16_t*)
    vd dload(const double*)
    void dstore(double*, vd)
    vd dsplat(double)
    vmask dless(vd, vd)
    vd dselect(vmask, vd, vd)
    double dsum(vd)
    vd dmax(vd, vd)
    vd dmin(vd, vd)
    unsigned dbits_at_least(vd, vd)
    vd dlog_ratio(vd part, vd rest)
    vd dexp "vexp<double>"(vd)

    cppclass Vector[T]:
        Vector[T] operator+(Vector[T])
        Vector[T] operator-(Vector[T])
        Vector[T] operator*(Vector[T])
        Vector[T] operator/(Vector[T])
        T& operator[](int)
    Vector[T] vload[T](const T*)
    Vector[T] vload_as[T, Stored](const T* like, const Stored*)
    void vstore[T](T*, Vector[T])
    Vector[T] vsplat[T](T)
    Vector[T] vmax[T](Vector[T], Vector[T])
    Vector[T] vmultiply_add[T](Vector[T] a, Vector[T] b, Vector[T] c)
    Vector[T] vmin[T](Vector[T], Vector[T])
    Vector[T] vabs[T](Vector[T])
    Vector[T] vif_above[T](Vector[T] a, Vector[T] b, Vector[T] yes, Vector[T] no)
    Vector[T] vexp[T](Vector[T])
    Vector[T] vexp2[T](Vector[T])
    Vector[double] vsqrt "dsqrt"(Vector[double])
    Vector[T] vunequal[T](Vector[T], Vector[T])
    unsigned vbits_at_most[T](Vector[T], Vector[T])
    Vector[T] vsettled[T](Vector[T])
    Vector[int32_t] vdot_pairs(Vector[int32_t], Vector[int32_t])
    Vector[uint16_t] vdot_bytes(Vector[int32_t], Vector[int32_t])
    Vector[int32_t] vsum_pairs(Vector[uint16_t])
    double vtotal "dsum"(Vector[double])

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)
    int leading_zeros "__builtin_clzll"(uint64_t)
    int count_bits "__builtin_popcountll"(uint64_t)
    void prefetch "__builtin_prefetch"(const void*)
    int32_t atomic_load "__atomic_load_n"(const int32_t*, int order)
    void atomic_store "__atomic_store_n"(int32_t*, int32_t, int order)
    int64_t atomic_add "__atomic_fetch_add"(int64_t*, int64_t, int order)
    enum:
        RELAXED "__ATOMIC_RELAXED"


cdef inline int bit_length(uint64_t x) noexcept nogil:
    return 64 - leading_zeros(x) if x else 0


cdef inline void* aligned(void* address) noexcept nogil:
    """The first address from this one on where a vector does not straddle two cache lines."""
    return <char*>address + (-<size_t>address & 4 * LANES - 1)
