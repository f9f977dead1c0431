/* Two established GF(256) encoders for the Cortex-M4. Both are specialized at compile time for K
 * word-aligned symbols of SIZE bytes, and receive precomputed coefficients. */
#include "rlnc/gf256.h"
#include "span.h"

#define WORDS (SIZE / 4)

typedef uint32_t __attribute__((may_alias)) word;

/* Multiply each byte by a lookup in `products`, a precomputed 256 x 256 table. */
int32_t encode_with_table(pir_buffer repair, pir_bytes source, pir_bytes coefficients,
                          pir_bytes products) {
    const uint8_t *coefficient = coefficients.data;
    for (word *sum = (word *)repair.data; sum < (word *)(repair.data + repair.count);
         sum += WORDS) {
        for (const uint8_t *symbol = source.data; symbol < source.data + K * SIZE; symbol += SIZE) {
            const uint8_t *row = products.data + 256 * *coefficient++;
#pragma GCC unroll 16
            for (int w = 0; w < WORDS; w++) {
                const uint8_t *bytes = symbol + 4 * w;
                sum[w] ^=
                    row[bytes[0]] ^ row[bytes[1]] << 8 ^ row[bytes[2]] << 16 ^ row[bytes[3]] << 24;
            }
        }
    }
    return 0;
}

/* Sum the buckets by Horner's rule over the four bits of their index, and clear them. */
static inline uint32_t sum_buckets(word *buckets, uint32_t sum) {
    uint32_t planes[4] = {0};
#pragma GCC unroll 15
    for (int n = 1; n < 16; n++) {
        uint32_t bucket_word = buckets[n * WORDS];
        buckets[n * WORDS] = 0;
#pragma GCC unroll 4
        for (int bit = 0; bit < 4; bit++) {
            planes[bit] ^= n >> bit & 1 ? bucket_word : 0;
        }
    }
#pragma GCC unroll 4
    for (int bit = 3; bit >= 0; bit--) {
        sum = GF256_MULTIPLY_BY_2(sum) ^ planes[bit];
    }
    return sum;
}

static inline void add_symbol(word *restrict low, word *restrict high,
                              const word *restrict symbol) {
#pragma GCC unroll 16
    for (int w = 0; w < WORDS; w++) {
        low[w] ^= symbol[w];
        high[w] ^= symbol[w];
    }
}

/* XOR each symbol into one bucket per nibble of its coefficient, then sum the buckets. */
int32_t encode_with_buckets(pir_buffer repair, pir_bytes source, pir_bytes coefficients,
                            pir_buffer zeroed_buckets) {
    const uint8_t *coefficient = coefficients.data;
    const word *first = (const word *)source.data;
    word *low = (word *)zeroed_buckets.data, *high = low + 16 * WORDS;
    for (word *sum = (word *)repair.data; sum < (word *)(repair.data + repair.count);
         sum += WORDS) {
        for (const word *symbol = first; symbol < first + K * WORDS;
             symbol += WORDS, coefficient++) {
            add_symbol(low + (*coefficient & 15) * WORDS, high + (*coefficient >> 4) * WORDS,
                       symbol);
        }
        for (int w = 0; w < WORDS; w++) {
            sum[w] = sum_buckets(low + w, sum_buckets(high + w, 0));
        }
    }
    return 0;
}
