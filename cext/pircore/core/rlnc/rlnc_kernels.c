/* Portable implementation of rlnc_kernels.h. Compilers vectorize the four-word operations. */
#include "rlnc/rlnc_kernels.h"

#ifndef __ARM_ARCH_7EM__

#include "rlnc/gf256.h"

static inline rlnc_strip load_strip(const void *base, uint32_t offset) {
    const pir_unaligned_word *words = (const void *)((const uint8_t *)base + offset);
    return (rlnc_strip){{words[0], words[1], words[2], words[3]}};
}

static inline rlnc_strip xor_strips(rlnc_strip a, rlnc_strip b) {
    for (int i = 0; i < 4; i++) a.words[i] ^= b.words[i];
    return a;
}

void rlnc_build_tables(rlnc_strip *tables, const uint8_t *source, uint32_t stride,
                       uint32_t group_count) {
    rlnc_strip *table = tables;
    for (uint32_t g = 0; g < 4 * group_count; g++, table += 16) {
        table[0] = (rlnc_strip){{0}};
        for (uint32_t m = 0; m < 4; m++) {
            rlnc_strip strip = load_strip(source, (g / 4 * 16 + g % 4 + 4 * m) * stride);
            for (uint32_t n = 0; n < 1u << m; n++) {
                table[(1 << m) + n] = xor_strips(table[n], strip);
            }
        }
    }
}

void rlnc_add_to_buckets(rlnc_strip *buckets, const uint8_t *source, uint32_t stride,
                         uint32_t count, const uint8_t *coefficients) {
    for (uint32_t i = 0; i < count; i++) {
        rlnc_strip strip = load_strip(source, i * stride);
        rlnc_strip *low = &buckets[coefficients[i] & 15];
        rlnc_strip *high = &buckets[16 + (coefficients[i] >> 4)];
        *low = xor_strips(*low, strip);
        *high = xor_strips(*high, strip);
    }
}

void rlnc_sum_bit_planes(void *sum, const rlnc_strip *tables, const rlnc_offset_pair *offsets,
                         uint32_t group_count) {
    rlnc_strip total = {{0}};
    for (int plane = 0; plane < 8; plane++) {
        for (int i = 0; i < 4; i++) total.words[i] = GF256_MULTIPLY_BY_2(total.words[i]);
        for (uint32_t n = 0; n < 2 * group_count; n++, offsets++) {
            total = xor_strips(total, load_strip(tables, *offsets & 0xFFFF));
            total = xor_strips(total, load_strip(tables, *offsets >> 16));
        }
    }
    for (int i = 0; i < 4; i++) ((pir_unaligned_word *)sum)[i] = total.words[i];
}

#endif
