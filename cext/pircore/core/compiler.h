/* The compiler-specific constructs of the core, each with a C11 form for compilers such as MSVC.
 *
 * Defining PIR_FORCE_C11 selects the C11 forms on GCC and clang, to test them. Code that is compiled
 * only for the Cortex-M4 may use GCC's assembly and Arm builtins directly.
 */
#ifndef PIR_COMPILER_H
#define PIR_COMPILER_H

#include <stdint.h>

#if defined(__GNUC__) && !defined(PIR_FORCE_C11)

#define PIR_NOINLINE __attribute__((noinline))
#define PIR_ALWAYS_INLINE __attribute__((always_inline))
#define PIR_COLD __attribute__((cold))
#define PIR_HOT __attribute__((hot))
#define PIR_MAY_ALIAS __attribute__((may_alias))
#define PIR_ALIGNED(bytes) __attribute__((aligned(bytes)))
#define PIR_EXPECT(condition, expected) __builtin_expect(condition, expected)
#define PIR_PRAGMA(text) _Pragma(#text)
#define PIR_UNROLL(count) PIR_PRAGMA(GCC unroll count)

#define pir_count_leading_zeros __builtin_clz
#define pir_abs __builtin_abs
#define pir_add_with_carry __builtin_add_overflow

#ifdef __x86_64__
#define PIR_TARGET_AVX2 __attribute__((target("avx2")))
#define pir_has_avx2() __builtin_cpu_supports("avx2")
#endif

#else

#define PIR_NOINLINE
#define PIR_ALWAYS_INLINE
#define PIR_COLD
#define PIR_HOT
/* C11 cannot express these two. The compiler must allow unaligned access and must not use
 * type-based alias analysis, which is true of MSVC on x64 and ARM64. */
#define PIR_MAY_ALIAS
#define PIR_ALIGNED(bytes)
#define PIR_EXPECT(condition, expected) (condition)
#define PIR_UNROLL(count)

/* `value` must not be 0. */
static inline int pir_count_leading_zeros(uint32_t value) {
    int count = 0;
    for (int shift = 16; shift; shift /= 2) {
        if (!(value >> (32 - shift))) {
            value <<= shift;
            count += shift;
        }
    }
    return count;
}

static inline int32_t pir_abs(int32_t value) { return value < 0 ? -value : value; }

/* Store a + b modulo 2^32 in `sum`, and return the carry. */
static inline int pir_add_with_carry(uint32_t a, uint32_t b, uint32_t *sum) {
    *sum = a + b;
    return *sum < a;
}

#endif
#endif
