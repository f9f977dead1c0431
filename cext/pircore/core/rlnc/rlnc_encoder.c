/* RLNC encoder without field multiplications, by the Method of Four Russians.
 *
 * A repair symbol is the sum over bits b of 2^b times bit plane b, which is the XOR of the source
 * symbols whose coefficient has bit b set. A table of all 16 XORs of four symbols gives their
 * contribution to any plane in one lookup. The tables are shared by all repair symbols, and the
 * table offsets by all strips.
 *
 * Four tables cover a group of 16 symbols. Table g covers symbols g, g + 4, g + 8 and g + 12, whose
 * coefficients are byte g of four generator words, so a bit transpose of those words gives the
 * offsets.
 *
 * A single repair symbol does not amortize the tables. Its source symbols are XORed into buckets
 * indexed by coefficient nibble, and plane b is the sum of the buckets whose index has bit b
 * set. */
#include "rlnc/rlnc_encoder.h"

#include "rlnc/gf256.h"
#include "rlnc/rlnc_coefficients.h"
#include "rlnc/rlnc_kernels.h"

#define STRIP_BYTES ((uint32_t)sizeof(rlnc_strip))
#define GROUP_SYMBOLS 16
#define BLOCK_SYMBOLS (5 * GROUP_SYMBOLS) /* source symbols per pass */
#define BATCH_SYMBOLS 8                   /* repair symbols per pass */

typedef struct PIR_MAY_ALIAS {
    rlnc_strip padded[GROUP_SYMBOLS];
    rlnc_strip tables[BLOCK_SYMBOLS / 4 * 16]; /* buckets, for a single repair symbol */
    rlnc_offset_pair
        offsets[BATCH_SYMBOLS * BLOCK_SYMBOLS]; /* coefficients, for a single repair symbol */
} encoder_workspace;

_Static_assert(sizeof(encoder_workspace) <= PIR_SCRATCH_BYTES,
               "encoder_workspace must fit in scratch");

static uint32_t min_u32(uint32_t a, uint32_t b) { return a < b ? a : b; }

static uint32_t count_groups(uint32_t symbol_count) {
    return (symbol_count + GROUP_SYMBOLS - 1) / GROUP_SYMBOLS;
}

/* volatile prevents the compiler from emitting a memset call. */
static void clear_strips(volatile rlnc_strip *strips, uint32_t count) {
    for (; count; count--, strips++) {
        strips->words[0] = 0, strips->words[1] = 0, strips->words[2] = 0, strips->words[3] = 0;
    }
}

/* Set target = (target & keep_mask) ^ source over the first `width` bytes of a strip. */
static inline void merge_strip(void *target, const void *source, uint32_t width,
                               uint32_t keep_mask) {
    if (width == STRIP_BYTES) {
        PIR_UNROLL(4)
        for (int n = 0; n < 4; n++) {
            pir_unaligned_word *word = (pir_unaligned_word *)target + n;
            *word = (*word & keep_mask) ^ ((const pir_unaligned_word *)source)[n];
        }
        return;
    }
    for (uint32_t n = 0; n < width; n++) {
        uint8_t *byte = (uint8_t *)target + n;
        *byte = (*byte & keep_mask) ^ ((const uint8_t *)source)[n];
    }
}

/* Swap the bits of *high selected by `mask` with the bits of *low selected by `mask << shift`. */
static inline void swap_bits(uint32_t *low, uint32_t *high, uint32_t mask, int shift) {
    uint32_t difference = (*low >> shift ^ *high) & mask;
    *high ^= difference;
    *low ^= difference << shift;
}

PIR_NOINLINE static void generate_coefficient_words(pir_unaligned_word *words,
                                                    uint32_t counter, uint32_t count) {
    while (count--) {
        *words++ = rlnc_generate_coefficients(counter++);
    }
}

/* Convert one repair symbol's coefficients for a block into table offsets, most significant plane
 * first. */
PIR_NOINLINE static void
generate_table_offsets(rlnc_offset_pair *offsets, uint32_t counter, uint32_t group_count) {
    const uint32_t nibble_mask = 0x00F000F0, next_table = 16 * STRIP_BYTES * 0x10001;
    uint32_t coefficients[BLOCK_SYMBOLS / 4], even_tables = 2 * 16 * STRIP_BYTES << 16;
    generate_coefficient_words(coefficients, counter, 4 * group_count);
    for (const uint32_t *words = coefficients; words < coefficients + 4 * group_count;
         words += 4, offsets += 2) {
        uint32_t bits[4] = {words[0], words[1], words[2], words[3]};
        swap_bits(bits, bits + 1, 0x55555555, 1);
        swap_bits(bits + 2, bits + 3, 0x55555555, 1);
        swap_bits(bits, bits + 2, 0x33333333, 2);
        swap_bits(bits + 1, bits + 3, 0x33333333, 2);
        /* Byte g of bits[b] now holds table g's entry indices for planes b (low nibble) and b +
         * 4. */
        rlnc_offset_pair *plane = offsets;
        PIR_UNROLL(8)
        for (int b = 7; b >= 0; b--, plane += 2 * group_count) {
            uint32_t entries = b >= 4 ? bits[b - 4] : bits[b] << 4;
            plane[0] = (entries & nibble_mask) | even_tables;
            plane[1] = (entries >> 8 & nibble_mask) | (even_tables + next_table);
        }
        even_tables += 4 * next_table;
    }
}

/* Build the tables, or fill the buckets, from one `width`-byte strip of each of `count` symbols. */
PIR_NOINLINE static void load_strips(encoder_workspace *workspace,
                                     const uint8_t *source, uint32_t stride,
                                     uint32_t count, uint32_t width, int use_buckets) {
    /* If width < STRIP_BYTES, the load extends into the next symbol and the extra bytes are
     * ignored. The last symbol, and an incomplete group, are read from a zero-padded copy. */
    uint32_t direct_count = count - (width < STRIP_BYTES);
    if (use_buckets) {
        PIR_UNROLL(1)
        for (rlnc_strip *bucket = workspace->tables; bucket < workspace->tables + 32; bucket += 4) {
            clear_strips(bucket, 1), clear_strips(bucket + 1, 1), clear_strips(bucket + 2, 1),
                clear_strips(bucket + 3, 1);
        }
    } else {
        direct_count -= direct_count % GROUP_SYMBOLS;
    }
    uint32_t padded_count = count - direct_count;
    if (padded_count) {
        clear_strips(workspace->padded + padded_count - 1,
                     use_buckets ? 1 : GROUP_SYMBOLS + 1 - padded_count);
    }
    for (uint32_t n = 0; n < padded_count; n++) {
        merge_strip(workspace->padded + n, source + (direct_count + n) * stride,
                    n + 1 < padded_count ? STRIP_BYTES : width, 0);
    }
    const uint8_t *padded = (const uint8_t *)workspace->padded;
    const uint8_t *coefficients = (const uint8_t *)workspace->offsets;
    if (direct_count) {
        use_buckets
            ? rlnc_add_to_buckets(workspace->tables, source, stride, direct_count, coefficients)
            : rlnc_build_tables(workspace->tables, source, stride, direct_count / GROUP_SYMBOLS);
    }
    if (padded_count) {
        use_buckets
            ? rlnc_add_to_buckets(workspace->tables, padded, STRIP_BYTES, padded_count,
                                  coefficients + direct_count)
            : rlnc_build_tables(workspace->tables + 4 * direct_count, padded, STRIP_BYTES, 1);
    }
}

/* Sum the buckets' bit planes by Horner's rule. After each plane, the buckets whose indices differ
 * only in that bit are merged, which halves their number. */
PIR_NOINLINE static void sum_buckets(pir_unaligned_word *sum,
                                     const rlnc_strip *buckets) {
    for (int word = 0; word < 4; word++) {
        uint32_t total = 0;
        PIR_UNROLL(1)
        for (int first = 16; first >= 0; first -= 16) {
            uint32_t bucket_words[16];
            PIR_UNROLL(15)
            for (int n = 1; n < 16; n++) {
                bucket_words[n] = buckets[first + n].words[word];
            }
            PIR_UNROLL(4)
            for (int bit = 8; bit; bit /= 2) {
                total = GF256_MULTIPLY_BY_2(total) ^ bucket_words[bit];
                PIR_UNROLL(7)
                for (int n = 1; n < bit; n++) {
                    total ^= bucket_words[bit + n];
                    bucket_words[n] ^= bucket_words[bit + n];
                }
            }
        }
        sum[word] = total;
    }
}

/* Write `count` (1 to BATCH_SYMBOLS) repair symbols, accumulating one source block per pass. */
static void encode_batch(encoder_workspace *workspace, uint8_t *repair, const uint8_t *source,
                         uint32_t k, uint32_t size, uint32_t counter, uint32_t count) {
    int use_buckets = count == 1;
    for (uint32_t start = 0; start < k; start += BLOCK_SYMBOLS, counter += BLOCK_SYMBOLS / 4) {
        uint32_t symbol_count = min_u32(k - start, BLOCK_SYMBOLS),
                 group_count = count_groups(symbol_count);
        if (use_buckets) {
            generate_coefficient_words(workspace->offsets, counter, (symbol_count + 3) / 4);
        } else {
            for (uint32_t r = 0; r < count; r++) {
                generate_table_offsets(workspace->offsets + r * BLOCK_SYMBOLS,
                                       counter + rlnc_get_counter(0, r), group_count);
            }
        }
        for (uint32_t column = 0; column < size; column += STRIP_BYTES) {
            uint32_t width = min_u32(size - column, STRIP_BYTES);
            load_strips(workspace, source + start * size + column, size, symbol_count, width,
                        use_buckets);
            const rlnc_offset_pair *offsets = workspace->offsets;
            int is_direct_output = width == STRIP_BYTES && !start;
            uint8_t *target = repair + column;
            for (uint32_t r = 0; r < count; r++, offsets += BLOCK_SYMBOLS, target += size) {
                rlnc_strip sum;
                void *output = is_direct_output ? (void *)target : &sum;
                use_buckets ? sum_buckets(output, workspace->tables)
                            : rlnc_sum_bit_planes(output, workspace->tables, offsets, group_count);
                if (!is_direct_output) {
                    merge_strip(target, &sum, width, start ? ~0u : 0);
                }
            }
        }
    }
}

int32_t pir_rlnc_encode(pir_buffer repair, pir_bytes source, pir_buffer scratch, int32_t k,
                        int32_t size, int32_t generation, int32_t first_index, int32_t count) {
    if (!rlnc_is_valid_generation(k, size, generation) || first_index < k ||
        !pir_is_in_bounds(PIR_RLNC_INDICES, first_index, count) ||
        !pir_is_in_bounds(source.count, 0, k * size) ||
        !pir_is_in_bounds(repair.count, 0, count * size) || scratch.count < PIR_SCRATCH_BYTES ||
        (uintptr_t)scratch.data % 4 ||
        pir_ranges_overlap(repair.data, count * size, scratch.data, PIR_SCRATCH_BYTES)) {
        return PIR_INVALID_ARGUMENT;
    }
    for (int32_t encoded_count = 0, batch_count; encoded_count < count;
         encoded_count += batch_count) {
        /* Two repair symbols of a single strip do not amortize the tables either. */
        batch_count = count - encoded_count == 2 && size <= (int32_t)STRIP_BYTES
                          ? 1
                          : min_u32(count - encoded_count, BATCH_SYMBOLS);
        encode_batch((encoder_workspace *)scratch.data, repair.data + encoded_count * size,
                     source.data, k, size,
                     rlnc_get_counter(generation, first_index + encoded_count), batch_count);
    }
    return count;
}
