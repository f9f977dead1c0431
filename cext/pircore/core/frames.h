#ifndef PIR_FRAMES_H
#define PIR_FRAMES_H

#include "span.h"

/* Write contiguous frames, each consisting of a header and one symbol.
 *
 * Args:
 *     frames: Output; at least count * (4 + symbol_bytes) bytes.
 *     header: 4-byte template. Its 10-bit index field is replaced in each frame.
 *     index: Symbol index of the first frame; 0 to 1024 - count. It increases by 1 per frame.
 *     symbols: Contiguous symbols; at least symbols_offset + count * symbol_bytes bytes.
 *     symbols_offset: Byte offset of the first symbol; 0 or more.
 *     symbol_bytes: 0 to 240.
 *     count: Number of frames; 0 to 1024.
 *
 * Returns:
 *     `count`.
 */
PIR_API int32_t pir_write_symbol_frames(pir_buffer frames, pir_bytes header, int32_t index,
                                        pir_bytes symbols, int32_t symbols_offset,
                                        int32_t symbol_bytes, int32_t count);

#endif
