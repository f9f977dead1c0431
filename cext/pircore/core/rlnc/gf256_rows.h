/* host only */
/* Table-based row operations in GF(256). They use AVX2 if the processor supports it. */
#ifndef PIR_GF256_ROWS_H
#define PIR_GF256_ROWS_H

#include <stdint.h>

/* Return the multiplicative inverse of `value` (1 to 255), or 0 for 0. */
uint8_t gf256_get_inverse(uint8_t value);

/* Multiply each of the `length` bytes of `row` by `factor` (0 to 255), in place. */
void gf256_scale_row(uint8_t *row, uint8_t factor, uint32_t length);

/* Add a linear combination of rows to the `length` bytes of `target`. `rows` holds `count`
 * contiguous rows of `length` bytes, and `factors` holds one multiplier byte for each row. */
void gf256_add_rows(uint8_t *target, const uint8_t *rows, const uint8_t *factors, uint32_t count,
                    uint32_t length);

#endif
