/* Systematic random linear network coding (RLNC) over GF(256).
 *
 * A generation consists of k source symbols of `size` bytes. An index below k denotes that source
 * symbol. Any other index denotes a repair symbol: a linear combination of all source symbols, with
 * the coefficients of rlnc_coefficients.h.
 */
#ifndef PIR_RLNC_ENCODER_H
#define PIR_RLNC_ENCODER_H

#include "span.h"

#define PIR_RLNC_MAX_SYMBOLS 255
#define PIR_RLNC_MIN_SIZE 12
#define PIR_RLNC_MAX_SIZE 240
#define PIR_RLNC_INDICES 1024
#define PIR_RLNC_GENERATIONS 8192

/* Compute repair symbols with consecutive indices.
 *
 * Args:
 *     repair: Output for the contiguous symbols; at least count * size bytes.
 *     source: The contiguous source symbols; at least k * size bytes.
 *     scratch: At least SCRATCH_BYTES bytes, word aligned, not overlapping `repair`.
 *     k: Number of source symbols; 1 to 255.
 *     size: Bytes per symbol; 12 to 240.
 *     generation: Seed of the coefficients; 0 to 8191.
 *     first_index: Index of the first repair symbol; k to 1024 - count.
 *     count: Number of repair symbols; 0 or more.
 *
 * Returns:
 *     `count`.
 */
PIR_API int32_t pir_rlnc_encode(pir_buffer repair, pir_bytes source, pir_buffer scratch, int32_t k,
                                int32_t size, int32_t generation, int32_t first_index,
                                int32_t count);

/* Return 1 if `k`, `size` and `generation` are within the limits above. */
static inline int rlnc_is_valid_generation(int32_t k, int32_t size, int32_t generation) {
    return k >= 1 && k <= PIR_RLNC_MAX_SYMBOLS && size >= PIR_RLNC_MIN_SIZE &&
           size <= PIR_RLNC_MAX_SIZE && generation >= 0 && generation < PIR_RLNC_GENERATIONS;
}

#endif
