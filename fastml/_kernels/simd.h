/* Portable vectors (GCC and Clang vector extensions). Their width follows the -march of the build.
   vi holds LANES 32-bit integers; vd holds HALF doubles; vmask is the result of comparing two vd. */
#pragma once
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#define HALF (LANES / 2)

#if defined(__x86_64__)
#include <immintrin.h>
#if LANES == 16
#define X86(name) _mm512_##name
#elif LANES == 8
#define X86(name) _mm256_##name
#else
#define X86(name) _mm_##name
#endif
#endif

typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef double vd __attribute__((vector_size(4 * LANES)));
typedef int64_t vmask __attribute__((vector_size(4 * LANES)));
/* Unaligned views of memory. Unlike memcpy, they tell the compiler which type a store changes. */
typedef int32_t loose_vi __attribute__((vector_size(4 * LANES), aligned(4)));
typedef double loose_vd __attribute__((vector_size(4 * LANES), aligned(8)));

/* A choice that the processor cannot guess, so the compiler should not make it a branch. */
static inline uint64_t choose(bool first, uint64_t a, uint64_t b) {
    asm("" : "+r"(a), "+r"(b));
    return first ? a : b;
}

static inline vi iload(const int32_t *p) { return *(const loose_vi *)p; }
static inline void istore(int32_t *p, vi v) { *(loose_vi *)p = v; }
static inline vi isplat(int32_t x) { return x - vi{}; }
static inline vi iless(vi a, vi b) { return a < b; }
static inline vi imin(vi a, vi b) { return a < b ? a : b; }
static inline vi imax(vi a, vi b) { return a > b ? a : b; }
static inline vi iota() {
    vi v = {};
    for (int lane = 0; lane < LANES; lane++) v[lane] = lane;
    return v;
}
/* LANES narrower unsigned integers, one to a lane. */
template <typename T> static inline vi iwiden(const T *p) {
#if LANES > 4
    if constexpr (sizeof(T) == 1) {
        __m128i bytes = {};
        memcpy(&bytes, p, LANES);
        return (vi)X86(cvtepu8_epi32)(bytes);
    } else {
        long long __attribute__((vector_size(2 * LANES))) words;
        memcpy(&words, p, sizeof words);
        return (vi)X86(cvtepu16_epi32)(words);
    }
#else
    return vi{p[0], p[1], p[2], p[3]};
#endif
}

static inline vd dload(const double *p) { return *(const loose_vd *)p; }
static inline void dstore(double *p, vd v) { *(loose_vd *)p = v; }
static inline vd dsplat(double x) { return x - vd{}; }
static inline vmask dless(vd a, vd b) { return a < b; }
static inline vd dselect(vmask m, vd a, vd b) { return m ? a : b; }
/* Both give b where either is NaN. */
static inline vd dmax(vd a, vd b) {
#ifdef X86
    return X86(max_pd)(a, b);
#else
    return a > b ? a : b;
#endif
}
static inline vd dmin(vd a, vd b) {
#ifdef X86
    return X86(min_pd)(a, b);
#else
    return a < b ? a : b;
#endif
}
/* One bit for each lane where a >= b. */
static inline unsigned dbits_at_least(vd a, vd b) {
#if LANES == 16
    return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
#elif defined(X86)
    return X86(movemask_pd)((vd)(a >= b));
#else
    vmask m = a >= b;
    return (m[0] & 1) | (m[1] & 2);
#endif
}

/* log((part + rest) / part), to a few ulps even where rest is far below part. Finite at part = 0. */
static inline vd dlog_ratio(vd part, vd rest) {
    typedef uint64_t bits __attribute__((vector_size(4 * LANES)));
    vd whole = part + rest, two52 = dsplat(0x1p52);
    bits doublings = ((bits)whole - (bits)part + (uint64_t{1} << 51)) >> 52;
    vd near = (vd)((bits)part + (doublings << 52)), count = (vd)(doublings | (bits)two52) - two52;
    /* whole / near lies within [2/3, 3/2], and its log is 2 atanh(s). */
    vd s = (count > 0 ? whole - near : rest) / dmax(whole + near, dsplat(0x1p-1022));
    vd z = s * s, z2 = z * z, z4 = z2 * z2;
    vd series = (2. + 2. / 3 * z) + z2 * (2. / 5 + 2. / 7 * z)
              + z4 * ((2. / 9 + 2. / 11 * z) + z2 * (2. / 13 + 2. / 15 * z)
                      + z4 * (2. / 17 + 2. / 19 * z + 2. / 21 * z2));
    return count * 0.6931471805599453 + s * series;
}
