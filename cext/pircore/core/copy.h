#ifndef PIR_COPY_H
#define PIR_COPY_H

#include "span.h"

/* Copy bytes between buffers. Unlike slice assignment in MicroPython, this does not allocate.
 *
 * The copy proceeds in ascending address order, so the ranges may overlap if the target range
 * starts at or before the source range.
 *
 * Args:
 *     target: Output of any item type; at least target_offset + length bytes.
 *     target_offset: In bytes; 0 or more.
 *     source: Input of any item type; at least source_offset + length bytes.
 *     source_offset: In bytes; 0 or more.
 *     length: Number of bytes; 0 or more.
 *
 * Returns:
 *     `length`.
 */
PIR_API int32_t pir_copy_bytes(pir_raw_buffer target, int32_t target_offset, pir_raw_bytes source,
                               int32_t source_offset, int32_t length);

#endif
