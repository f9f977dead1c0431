#include "frames.h"

#include "copy.h"

enum { HEADER_BYTES = 4, SYMBOL_INDEX_COUNT = 1024, MAX_SYMBOL_BYTES = 240 };

int32_t pir_write_symbol_frames(pir_buffer frames, pir_bytes header, int32_t index,
                                pir_bytes symbols, int32_t symbols_offset, int32_t symbol_bytes,
                                int32_t count) {
    if (header.count != HEADER_BYTES || !pir_is_in_bounds(SYMBOL_INDEX_COUNT, index, count) ||
        !pir_is_in_bounds(MAX_SYMBOL_BYTES, 0, symbol_bytes) ||
        !pir_is_in_bounds(symbols.count, symbols_offset, count * symbol_bytes) ||
        !pir_is_in_bounds(frames.count, 0, count * (HEADER_BYTES + symbol_bytes))) {
        return PIR_INVALID_ARGUMENT;
    }
    for (int32_t i = 0, offset = 0; i < count;
         i++, index++, offset += HEADER_BYTES + symbol_bytes) {
        frames.data[offset] = header.data[0];
        frames.data[offset + 1] = (uint8_t)((header.data[1] & 0xFC) | index >> 8);
        frames.data[offset + 2] = (uint8_t)index;
        frames.data[offset + 3] = header.data[3];
        pir_copy_bytes(frames, offset + HEADER_BYTES, symbols, symbols_offset + i * symbol_bytes,
                       symbol_bytes);
    }
    return count;
}
