/* The types that the bindings pass to the core.
 *
 * An exported function is a documented prototype that starts with PIR_API, returns int32_t and
 * takes only int32_t and the span types below. Both bindings are generated from these prototypes.
 * They check each buffer's item type and alignment and measure its length, so `count` is reliable.
 * The function must validate everything else, including sizes and indices that it stores in a
 * caller's buffer, and return PIR_INVALID_ARGUMENT (ValueError in Python) instead of accessing
 * memory outside a span.
 *
 * Code for the node must not use writable static data, libc or 64-bit division, because
 * MicroPython's native module linker does not support them.
 *
 * Qn denotes a fixed-point number with n fractional bits.
 */
#ifndef PIR_SPAN_H
#define PIR_SPAN_H

#include <stdint.h>

#include "compiler.h"

#define PIR_API
#define PIR_INVALID_ARGUMENT INT32_MIN

/* The size of the `scratch` parameter of any function. One buffer can serve all of them. */
#define PIR_SCRATCH_BYTES 8192

/* `count` is in elements. The types named `buffer` are writable. */
typedef struct { const uint8_t *data; uint32_t count; } pir_bytes;
typedef struct { uint8_t *data; uint32_t count; } pir_buffer;
typedef struct { const int16_t *data; uint32_t count; } pir_shorts;
typedef struct { int16_t *data; uint32_t count; } pir_short_buffer;
typedef struct { const int32_t *data; uint32_t count; } pir_ints;
typedef struct { int32_t *data; uint32_t count; } pir_int_buffer;

/* Untyped memory: the bindings accept a buffer of any item type for these. */
typedef pir_bytes pir_raw_bytes;
typedef pir_buffer pir_raw_buffer;
typedef pir_int_buffer pir_raw_word_buffer;

/* A 32-bit word that may be unaligned and may alias any type. */
typedef uint32_t PIR_ALIGNED(1) PIR_MAY_ALIAS pir_unaligned_word;

/* Return 1 if the range [start, start + length) lies within a span of `count` elements. */
static inline int pir_is_in_bounds(uint32_t count, int32_t start, int32_t length) {
    return start >= 0 && length >= 0 && (uint32_t)start + (uint32_t)length <= count;
}

/* Return 1 if two byte ranges overlap. Python may pass one buffer for several parameters. */
static inline int pir_ranges_overlap(const void *a, uint32_t a_bytes, const void *b,
                                     uint32_t b_bytes) {
    return (uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes;
}

#endif
