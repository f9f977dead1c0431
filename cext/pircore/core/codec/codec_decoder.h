/* host only */
#ifndef PIR_CODEC_DECODER_H
#define PIR_CODEC_DECODER_H

#include "span.h"

/* Decompress the output of `compress`.
 *
 * Args:
 *     samples: Output; at least `count` int32 values. A missing sample is -1.
 *     data: Holds the compressed stream, which may be followed by other bytes.
 *     start: Byte offset of the stream in `data`; 0 or more.
 *     count: The number of samples that was compressed; 0 to 1040.
 *     bits: The bits per sample that were passed to `compress`; 8 to 19.
 *
 * Returns:
 *     The number of bytes consumed, or -1 if the stream is malformed or truncated.
 */
PIR_API int32_t pir_expand(pir_int_buffer samples, pir_bytes data, int32_t start, int32_t count,
                           int32_t bits);

#endif
