/* host only */
#ifndef PIR_RLNC_DECODER_H
#define PIR_RLNC_DECODER_H

#include "span.h"

/* Compute the coefficients of one repair symbol.
 *
 * Args:
 *     row: Output of k bytes, at most 255. Every coefficient is nonzero.
 *     generation: Seed of the coefficients; 0 to 8191.
 *     index: Index of the repair symbol; 0 to 1023.
 *
 * Returns:
 *     k, the length of `row`.
 */
PIR_API int32_t pir_rlnc_get_coefficients(pir_buffer row, int32_t generation, int32_t index);

/* Compute the size of the `state` of `rlnc_decode`.
 *
 * Args:
 *     k: Number of source symbols; 1 to 255.
 *     size: Bytes per symbol; 12 to 240.
 *     generation: 0 to 8191. It is validated but does not affect the result.
 *
 * Returns:
 *     The size in bytes.
 */
PIR_API int32_t pir_rlnc_get_state_bytes(int32_t k, int32_t size, int32_t generation);

/* Add symbols to a decoder, in any order. Linearly dependent symbols are ignored.
 *
 * Args:
 *     state: At least as long as `rlnc_get_state_bytes` specifies; zeroed before the first call.
 *     indices: The index of each symbol; 0 to 1023.
 *     symbols: The contiguous symbols; exactly `size` bytes for each element of `indices`.
 *     k: Number of source symbols; 1 to 255.
 *     size: Bytes per symbol; 12 to 240.
 *     generation: Seed of the coefficients; 0 to 8191.
 *
 * Returns:
 *     The rank deficit, 0 to k. When it is 0, `state` starts with the k source symbols.
 */
PIR_API int32_t pir_rlnc_decode(pir_buffer state, pir_shorts indices, pir_bytes symbols, int32_t k,
                                int32_t size, int32_t generation);

#endif
