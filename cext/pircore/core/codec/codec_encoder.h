/* Encodes one channel of one window. docs/reference/protocol/codec.md specifies the format. */
#ifndef PIR_CODEC_ENCODER_H
#define PIR_CODEC_ENCODER_H

#include "span.h"

/* Output capacity that is sufficient for any input to pir_compress. */
#define PIR_COMPRESSED_MAX_BYTES 2480

/* Compress samples losslessly.
 *
 * Args:
 *     out: Output. From `start`, it must be at least 1 byte longer than the result;
 *         COMPRESSED_MAX_BYTES is always sufficient.
 *     start: Byte offset in `out`; 0 to its length.
 *     samples: At least `count` int32 values, each -1 (missing) or a code below 2^bits.
 *     count: Number of samples; 0 to 1040.
 *     bits: Bits per sample; 8 to 19.
 *     scratch: At least SCRATCH_BYTES bytes, word aligned.
 *
 * Returns:
 *     The number of bytes written.
 */
PIR_API int32_t pir_compress(pir_buffer out, int32_t start, pir_ints samples, int32_t count,
                             int32_t bits, pir_raw_word_buffer scratch);

/* Truncate each sample to its top 8 bits. A missing sample becomes 0, any other at least 1.
 *
 * Args:
 *     out: Output; at least start + count bytes.
 *     start: Byte offset in `out`; 0 or more.
 *     samples: At least `count` int32 values, each -1 (missing) or a code below 2^bits.
 *     count: Number of samples; 0 to 1040.
 *     bits: Bits per sample; 8 to 19.
 *
 * Returns:
 *     `count`.
 */
PIR_API int32_t pir_quantize_to_8bit(pir_buffer out, int32_t start, pir_ints samples, int32_t count,
                                     int32_t bits);

#endif
