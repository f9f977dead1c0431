#include "rlnc/gf256_rows.h"

#include "compiler.h"
#include "rlnc/gf256.h"

/* The products of each factor with all 16 low and all 16 high nibbles, laid out for vpshufb. */
static struct {
    uint8_t low[16], high[16];
} products[256];
static uint8_t inverses[256];
static volatile int are_tables_ready;

static uint8_t multiply_elements(uint8_t factor, uint8_t value) {
    return products[factor].low[value & 15] ^ products[factor].high[value >> 4];
}

/* Threads that call this concurrently write the same values. */
static void init_tables(void) {
    uint8_t powers[255 + 255], logs[256] = {0};
    for (uint32_t n = 0, power = 1; n < 255; n++, power = GF256_MULTIPLY_BY_2(power)) {
        powers[n] = powers[n + 255] = power;
        logs[power] = n;
    }
    for (int factor = 1; factor < 256; factor++) {
        inverses[factor] = powers[255 - logs[factor]];
        for (int nibble = 1; nibble < 16; nibble++) {
            products[factor].low[nibble] = powers[logs[factor] + logs[nibble]];
            products[factor].high[nibble] = powers[logs[factor] + logs[nibble << 4]];
        }
    }
    are_tables_ready = 1;
}

#ifdef PIR_TARGET_AVX2
#include <immintrin.h>

PIR_TARGET_AVX2 static inline __m256i multiply_vector(uint8_t factor, __m256i values) {
    __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((void *)products[factor].low));
    __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((void *)products[factor].high));
    __m256i nibble_mask = _mm256_set1_epi8(15);
    return _mm256_shuffle_epi8(low, values & nibble_mask) ^
           _mm256_shuffle_epi8(high, _mm256_srli_epi16(values, 4) & nibble_mask);
}

/* Apply gf256_add_rows to the leading columns, 32 or 16 at a time. Returns the number of columns
 * processed. */
PIR_TARGET_AVX2 static uint32_t add_rows_avx2(uint8_t *target, const uint8_t *rows,
                                              const uint8_t *factors, uint32_t count,
                                              uint32_t length) {
    uint32_t column = 0;
    for (; column + 32 <= length; column += 32) {
        __m256i sum = _mm256_loadu_si256((void *)(target + column));
        const uint8_t *row = rows + column;
        for (uint32_t i = 0; i < count; i++, row += length) {
            sum ^= multiply_vector(factors[i], _mm256_loadu_si256((const void *)row));
        }
        _mm256_storeu_si256((void *)(target + column), sum);
    }
    if (column + 16 <= length) {
        __m128i sum = _mm_loadu_si128((void *)(target + column));
        const uint8_t *row = rows + column;
        for (uint32_t i = 0; i < count; i++, row += length) {
            __m256i values = _mm256_castsi128_si256(_mm_loadu_si128((const void *)row));
            sum ^= _mm256_castsi256_si128(multiply_vector(factors[i], values));
        }
        _mm_storeu_si128((void *)(target + column), sum);
        column += 16;
    }
    return column;
}
#endif

uint8_t gf256_get_inverse(uint8_t value) {
    if (!are_tables_ready) init_tables();
    return inverses[value];
}

void gf256_scale_row(uint8_t *row, uint8_t factor, uint32_t length) {
    uint8_t factor_minus_one = factor ^ 1;
    gf256_add_rows(row, row, &factor_minus_one, 1, length);
}

void gf256_add_rows(uint8_t *target, const uint8_t *rows, const uint8_t *factors, uint32_t count,
                    uint32_t length) {
    if (!are_tables_ready) init_tables();
    uint32_t column = 0;
#ifdef PIR_TARGET_AVX2
    if (pir_has_avx2()) {
        column = add_rows_avx2(target, rows, factors, count, length);
    }
#endif
    for (; column < length; column++) {
        uint8_t sum = target[column];
        for (uint32_t i = 0; i < count; i++) {
            sum ^= multiply_elements(factors[i], rows[i * length + column]);
        }
        target[column] = sum;
    }
}
