#include "copy.h"

int32_t pir_copy_bytes(pir_raw_buffer target, int32_t target_offset, pir_raw_bytes source,
                       int32_t source_offset, int32_t length) {
    if (!pir_is_in_bounds(target.count, target_offset, length) ||
        !pir_is_in_bounds(source.count, source_offset, length)) {
        return PIR_INVALID_ARGUMENT;
    }
    uint8_t *destination = target.data + target_offset;
    const uint8_t *origin = source.data + source_offset;
    int32_t copied = 0;
    for (; copied + 4 <= length; copied += 4) {
        *(pir_unaligned_word *)(destination + copied) =
            *(const pir_unaligned_word *)(origin + copied);
    }
    for (; copied < length; copied++) {
        destination[copied] = origin[copied];
    }
    return length;
}
