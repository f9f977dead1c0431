/* The range encoder, and the definitions of the model's tables. */
#include "codec/codec_internal.h"

const codec_profile codec_profiles[] = {CODEC_PROFILES};
const uint32_t codec_cdf[] = {CODEC_CDF};

/* volatile prevents a call to memset, which is not available on the node. */
void codec_clear_memory(void *memory, uint32_t bytes) {
    volatile uint32_t PIR_MAY_ALIAS *word = memory;
    for (uint32_t remaining = (bytes + 15) / 16; remaining--; word += 4)
        word[0] = 0, word[1] = 0, word[2] = 0, word[3] = 0;
}

CODEC_OPTIMIZE_SIZE void codec_encode_interval(codec_range_encoder *encoder, uint32_t start,
                                               uint32_t size) {
    uint32_t low = encoder->low + start;
    if (low < start) codec_propagate_carry(encoder);
    for (; size < CODEC_MIN_RANGE; size <<= 8, low <<= 8) codec_emit_byte(encoder, low);
    encoder->low = low;
    encoder->range = size;
}

/* Chunks of at most CODEC_CHUNK_BITS keep the truncation of `range` negligible. */
CODEC_OPTIMIZE_SIZE void codec_write_bits(codec_range_encoder *encoder, uint32_t value, int width) {
    while (width) {
        int chunk_bits = width < CODEC_CHUNK_BITS ? width : CODEC_CHUNK_BITS;
        uint32_t size = encoder->range >> chunk_bits;
        width -= chunk_bits;
        codec_encode_interval(encoder, size * (value >> width & ((1u << chunk_bits) - 1)), size);
    }
}

/* The code is a unary bit length followed by the bits below the leading 1. */
CODEC_OPTIMIZE_SIZE void codec_write_gamma(codec_range_encoder *encoder, uint32_t value) {
    int extra_bits = codec_get_bit_length(value) - 1;
    for (int i = extra_bits; i >= 0; i--) codec_write_bits(encoder, !i, 1);
    codec_write_bits(encoder, value, extra_bits);
}
