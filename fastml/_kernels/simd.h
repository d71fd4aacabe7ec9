/* Portable vectors (GCC and Clang vector extensions). Their width follows the -march of the build.
   vi holds LANES 32-bit integers; vd holds HALF doubles; vmask is the result of comparing two vd. */
#pragma once
#include <stdint.h>
#include <string.h>
#include <cmath>
#include <type_traits>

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
#else
#include <arm_neon.h>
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

/* a b + c, rounded as vmultiply_add is, whatever the compiler would choose to fuse. */
template <typename T> static inline T multiply_add(T a, T b, T c) {
#if defined(__FMA__) || !defined(X86)
    return std::fma(a, b, c);
#else
    return a * b + c;
#endif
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
static inline double dsum(vd v) {
    double total = 0;
    for (int lane = 0; lane < HALF; lane++) total += v[lane];
    return total;
}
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
static inline vd dsqrt(vd v) {
#ifdef X86
    return X86(sqrt_pd)(v);
#else
    return vsqrtq_f64(v);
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

/* One set of names for vectors of float, double and int32_t. Vector<double> is vd. */
template <typename T, int BYTES = 4 * LANES> struct VectorOf {
    typedef T type __attribute__((vector_size(BYTES)));
    typedef T loose __attribute__((vector_size(BYTES), aligned(sizeof(T))));
};
template <typename T> using Vector = typename VectorOf<T>::type;

/* A vector of T, from as many values of type Stored. */
template <typename T, typename Stored> static inline Vector<T> vload_as(const T *, const Stored *p) {
#ifdef X86
    if constexpr (sizeof(Stored) < sizeof(T) && LANES > 4)
        return X86(cvtps_pd)(*(const typename VectorOf<Stored, 2 * LANES>::loose *)p);
    else
#endif
    return __builtin_convertvector(
        *(const typename VectorOf<Stored, 4 * LANES / sizeof(T) * sizeof(Stored)>::loose *)p, Vector<T>);
}
template <typename T> static inline Vector<T> vload(const T *p) { return vload_as(p, p); }
template <typename T> static inline void vstore(T *p, Vector<T> v) { *(typename VectorOf<T>::loose *)p = v; }
template <typename T> static inline Vector<T> vsplat(T x) { return x - Vector<T>{}; }
/* Both give b where either is NaN. */
template <typename T> static inline Vector<T> vmax(Vector<T> a, Vector<T> b) {
    if constexpr (sizeof(T) == 8) return dmax(a, b);
#ifdef X86
    else if constexpr (std::is_same_v<T, float>) return X86(max_ps)(a, b);
#endif
    else return a > b ? a : b;
}
template <typename T> static inline Vector<T> vmin(Vector<T> a, Vector<T> b) {
    if constexpr (sizeof(T) == 8) return dmin(a, b);
#ifdef X86
    else if constexpr (std::is_same_v<T, float>) return X86(min_ps)(a, b);
#endif
    else return a < b ? a : b;
}
template <typename T> static inline Vector<T> vmultiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
#if !defined(X86)
    if constexpr (sizeof(T) == 8) return (Vector<T>)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
    else return (Vector<T>)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#elif defined(__FMA__)
    if constexpr (sizeof(T) == 8) return X86(fmadd_pd)(a, b, c);
    else return X86(fmadd_ps)(a, b, c);
#else
    return a * b + c;
#endif
}
template <typename T> static inline Vector<T> vabs(Vector<T> v) { return (Vector<T>)((vi)v & ~(vi)-Vector<T>{}); }
template <typename T> static inline Vector<T> vif_above(Vector<T> a, Vector<T> b, Vector<T> yes, Vector<T> no) {
    return a > b ? yes : no;
}
/* Adding this rounds to a whole number n, and leaves n in the low bits as a biased exponent. */
template <typename T> constexpr T ROUNDER = sizeof(T) == 8 ? 0x1.8p52 + 1023 : 0x1.8p23 + 127;
/* 2^n e^(unit r), where biased = n + ROUNDER and |unit r| <= log(2) / 2. */
template <typename T> static inline Vector<T> vexp_reduced(Vector<T> biased, Vector<T> r, double unit) {
    constexpr bool wide = sizeof(T) == 8;
    typedef Vector<std::conditional_t<wide, uint64_t, uint32_t>> bits;
    /* The Taylor series, economised by Chebyshev polynomials. */
    constexpr double series[2][12] = {
        {1, 1, 0.5, 0.16666577, 0.041666465, 0.0083631815, 0.0013933652},
        {1, 1, 0.5000000000000001, 0.1666666666666667, 0.04166666666662412, 0.008333333333326134,
         1.3888888917215588e-3, 1.984126987482231e-4, 2.4801521293463865e-5, 2.7557255398338715e-6,
         2.7620089481954584e-7, 2.5105217695684516e-8},
    };
    constexpr int degree = wide ? 11 : 6;
    Vector<T> square = r * r, halves[2];  /* the even terms, and the odd ones */
#pragma GCC unroll 12
    for (int k = degree; k > 0; k--) {
        T term = series[wide][k] * __builtin_pow(unit, k);
        halves[k % 2] = k + 2 > degree ? vsplat(term) : halves[k % 2] * square + term;
    }
    return (T(1) + r * (halves[1] + r * halves[0])) * (Vector<T>)((bits)biased << (wide ? 52 : 23));
}
/* e^x to about two ulps, and 1 at 0. It is 0 for NaN and below about -708.7 (float: -87.7), and
   infinite above 709.4 (88.4). */
template <typename T> static inline Vector<T> vexp(Vector<T> x) {
    constexpr bool wide = sizeof(T) == 8;
    x = vmin<T>(vmax<T>(x, vsplat<T>(wide ? -709 : -88)), vsplat<T>(wide ? 710 : 89));
    Vector<T> biased = x * T(1.4426950408889634) + ROUNDER<T>, n = biased - ROUNDER<T>;
    /* log 2 in two parts, of which the first multiplies exactly. */
    return vexp_reduced<T>(biased, x - n * T(0.693359375) + n * T(2.1219444005469058e-4), 1);
}
/* 2^x likewise, in fewer steps, for an x that cannot overflow. */
template <typename T> static inline Vector<T> vexp2(Vector<T> x) {
    x = vmax<T>(x, vsplat<T>(sizeof(T) == 8 ? -1023 : -127));
    Vector<T> biased = x + ROUNDER<T>;
    return vexp_reduced<T>(biased, x - (biased - ROUNDER<T>), 0.6931471805599453);
}
/* 1 where true and 0 elsewhere. */
template <typename T> static inline Vector<T> vunequal(Vector<T> a, Vector<T> b) {
    return a != b ? vsplat<T>(1) : Vector<T>{};
}
/* One bit for each lane where a <= b. */
template <typename T> static inline unsigned vbits_at_most(Vector<T> a, Vector<T> b) {
    if constexpr (sizeof(T) == 8) return dbits_at_least(b, a);
    else {
        vi above = a > b;
#if LANES == 16
        return _mm512_testn_epi32_mask((__m512i)above, (__m512i)above);
#elif defined(X86)
        return X86(movemask_ps)((Vector<float>)above) ^ ((1 << LANES) - 1);
#else
        return (~above[0] & 1) | (~above[1] & 2) | (~above[2] & 4) | (~above[3] & 8);
#endif
    }
}
/* v itself, computed here and now: a product is rounded, not fused with the addition that follows. */
template <typename T> static inline Vector<T> vsettled(Vector<T> v) {
#ifdef X86
    __asm__("" : "+v"(v));
#else
    __asm__("" : "+w"(v));
#endif
    return v;
}
/* Each lane holds two int16_t. Gives the dot product of each lane of a with that of b. */
static inline vi vdot_pairs(vi a, vi b) {
#ifdef X86
    return (vi)X86(madd_epi16)((Vector<long long>)a, (Vector<long long>)b);
#else
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (vi)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#endif
}
/* Each lane holds four int8_t, which in a are not negative. Gives the dot products of their first
   and of their last two, as a pair of int16_t that wraps when it is added to. */
static inline Vector<uint16_t> vdot_bytes(vi a, vi b) {
    typedef Vector<uint16_t> words;
#if LANES > 4
    return (words)X86(maddubs_epi16)((Vector<long long>)a, (Vector<long long>)b);
#elif defined(X86)
    words high = (words)((Vector<int16_t>)b >> 8), low = (words)((Vector<int16_t>)((words)b << 8) >> 8);
    return ((words)a >> 8) * high + ((words)a & 255) * low;
#else
    int8x16_t x = (int8x16_t)a, y = (int8x16_t)b;
    return (words)vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
#endif
}
/* The sum of each pair, read as int16_t. */
static inline vi vsum_pairs(Vector<uint16_t> v) { return vdot_pairs((vi)v, isplat(0x10001)); }
