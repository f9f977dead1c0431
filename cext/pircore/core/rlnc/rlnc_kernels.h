/* The encoder's inner loops: portable C in rlnc_kernels.c, Cortex-M4 assembly in rlnc_kernels_m4.c.
 *
 * They operate on strips. A strip is 16 consecutive bytes of a symbol and fills four registers.
 * `tables`, `buckets` and `offsets` must be word aligned; `source` and `sum` need not be.
 * Consecutive strips of `source` are `stride` bytes apart (12 to 240). */
#ifndef PIR_RLNC_KERNELS_H
#define PIR_RLNC_KERNELS_H

#include "span.h"

typedef struct PIR_MAY_ALIAS {
    uint32_t words[4];
} rlnc_strip;

/* Two byte offsets of table entries, in the low and the high 16 bits. */
typedef uint32_t PIR_MAY_ALIAS rlnc_offset_pair;

/* Build four 16-entry XOR tables for each group of 16 source strips. Entry n of a group's table g
 * is the XOR of its strips g + 4m, for each bit m that is set in n.
 *
 * `group_count` is at least 1. `source` holds 16 * group_count strips, and `tables` receives 64 *
 * group_count strips. */
void rlnc_build_tables(rlnc_strip *tables, const uint8_t *source, uint32_t stride,
                       uint32_t group_count);

/* XOR each of `count` (1 to 255) source strips into two of the 32 `buckets`: bucket c & 15 and
 * bucket 16 + (c >> 4), where c is the strip's byte in `coefficients`. */
void rlnc_add_to_buckets(rlnc_strip *buckets, const uint8_t *source, uint32_t stride,
                         uint32_t count, const uint8_t *coefficients);

/* Evaluate eight bit planes by Horner's rule, most significant first, and write the 16-byte result
 * to `sum`. Each step multiplies the sum by 2 and XORs in the entries of `tables` that the plane
 * selects.
 *
 * `group_count` is at least 1. `offsets` holds 2 * group_count pairs for each plane. */
void rlnc_sum_bit_planes(void *sum, const rlnc_strip *tables, const rlnc_offset_pair *offsets,
                         uint32_t group_count);

#endif
