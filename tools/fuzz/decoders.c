/* Feeds arbitrary bytes to each decoder, and checks that each decoder inverts its encoder. */
#include <assert.h>

#include "aead.h"
#include "codec/codec_decoder.h"
#include "codec/codec_encoder.h"
#include "fuzz_input.h"
#include "hash.h"
#include "rlnc/rlnc_decoder.h"
#include "rlnc/rlnc_encoder.h"

static int32_t scratch[PIR_SCRATCH_BYTES / 4];

/* The input selects the symbols that are received, and may replace their contents. */
static void fuzz_rlnc(fuzz_input *input) {
    uint32_t k = 1 + read_integer(input, 1) % PIR_RLNC_MAX_SYMBOLS;
    uint32_t size_count = 1 + PIR_RLNC_MAX_SIZE - PIR_RLNC_MIN_SIZE;
    uint32_t size = PIR_RLNC_MIN_SIZE + read_integer(input, 1) % size_count;
    uint32_t generation = read_integer(input, 2) % PIR_RLNC_GENERATIONS;
    uint32_t state_bytes = pir_rlnc_get_state_bytes(k, size, generation), rank_deficit = k,
             is_corrupted = 0;
    uint8_t *source = malloc(k * size), *state = calloc(state_bytes, 1);
    for (uint32_t n = 0; n < k * size; n++) {
        source[n] = pir_hash32(n);
    }
    while (input->remaining && rank_deficit) {
        uint32_t opcode = read_integer(input, 2), first_index = opcode % PIR_RLNC_INDICES;
        uint32_t max_count = (first_index < k ? k : PIR_RLNC_INDICES) - first_index,
                 count = 1 + (opcode >> 11);
        count = count < max_count ? count : max_count;
        pir_buffer symbols = {malloc(count * size), count * size};
        int16_t indices[32];
        for (uint32_t n = 0; n < count; n++) {
            indices[n] = first_index + n;
        }
        if (opcode & PIR_RLNC_INDICES) {
            read_bytes(input, symbols.data, symbols.count);
            is_corrupted = 1;
        } else if (first_index < k) {
            memcpy(symbols.data, source + first_index * size, symbols.count);
        } else {
            pir_rlnc_encode(symbols, (pir_bytes){source, k * size},
                            (pir_buffer){(uint8_t *)scratch, sizeof scratch}, k, size, generation,
                            first_index, count);
        }
        uint32_t new_deficit =
            pir_rlnc_decode((pir_buffer){state, state_bytes}, (pir_shorts){indices, count},
                            (pir_bytes){symbols.data, symbols.count}, k, size, generation);
        assert(new_deficit <= rank_deficit && rank_deficit - new_deficit <= count);
        rank_deficit = new_deficit;
        free(symbols.data);
    }
    assert(rank_deficit || is_corrupted || !memcmp(state, source, k * size));
    free(source), free(state);
}

static void check_codec_round_trip(const int32_t *samples, uint32_t count, uint32_t bits) {
    pir_buffer compressed = {malloc(PIR_COMPRESSED_MAX_BYTES), PIR_COMPRESSED_MAX_BYTES};
    pir_int_buffer decoded = {malloc(4 * count), count};
    int32_t length = pir_compress(compressed, 0, (pir_ints){samples, count}, count, bits,
                                  (pir_int_buffer){scratch, sizeof scratch / 4});
    assert(length >= 0);
    uint8_t *exact_copy = read_heap_block(&(fuzz_input){compressed.data, length}, length);
    assert(pir_expand(decoded, (pir_bytes){exact_copy, length}, 0, count, bits) == length);
    assert(!memcmp(decoded.data, samples, 4 * count));
    free(compressed.data), free(decoded.data), free(exact_copy);
}

/* The input is a compressed stream if `is_compressed` is set, or else a signal's differences. */
static void fuzz_codec(fuzz_input *input, int is_compressed) {
    uint32_t count = read_integer(input, 2) % 1041, bits = 8 + read_integer(input, 1) % 12;
    int32_t *samples = malloc(4 * count), consumed_bytes = 0;
    if (is_compressed) {
        pir_bytes data = {input->data, input->remaining};
        consumed_bytes = pir_expand((pir_int_buffer){samples, count}, data, 0, count, bits);
        assert(consumed_bytes >= -1 && consumed_bytes <= (int32_t)input->remaining);
    } else {
        uint32_t level = 1 << (bits - 1), gain = read_integer(input, 2);
        for (uint32_t n = 0; n < count; n++) {
            int8_t step = read_integer(input, 1);
            level = (level + step * gain / 8) % (1 << bits);
            samples[n] = step == INT8_MIN ? -1 : (int32_t)level;
        }
    }
    if (consumed_bytes >= 0) {
        check_codec_round_trip(samples, count, bits);
    }
    free(samples);
}

/* Check that unseal inverts seal, and that a flipped bit fails without modifying the buffer. */
static void fuzz_aead(fuzz_input *input) {
    uint32_t tag_bytes = read_integer(input, 1) & 1 ? 8 : 16, bit_index = read_integer(input, 2);
    uint32_t header_bytes = read_integer(input, 1);
    pir_bytes key = {read_heap_block(input, 32), 32}, nonce = {read_heap_block(input, 12), 12};
    pir_bytes header = {read_heap_block(input, header_bytes), header_bytes};
    const uint8_t *plaintext = input->data;
    uint32_t length = input->remaining;
    pir_buffer data = {read_heap_block(input, length + tag_bytes), length + tag_bytes};
    assert(pir_seal(data, 0, length, key, nonce, header, tag_bytes) == (int32_t)data.count);
    data.data[bit_index / 8 % data.count] ^= 1 << bit_index % 8;
    assert(pir_unseal(data, 0, length, key, nonce, header, tag_bytes) == 0);
    data.data[bit_index / 8 % data.count] ^= 1 << bit_index % 8;
    assert(pir_unseal(data, 0, length, key, nonce, header, tag_bytes) == 1);
    assert(!memcmp(data.data, plaintext, length));
    free((void *)key.data), free((void *)nonce.data), free((void *)header.data), free(data.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    fuzz_input input = {data, length};
    uint32_t opcode = read_integer(&input, 1) % 4;
    if (opcode == 0) {
        fuzz_rlnc(&input);
    } else if (opcode == 1) {
        fuzz_aead(&input);
    } else {
        fuzz_codec(&input, opcode == 2);
    }
    return 0;
}
