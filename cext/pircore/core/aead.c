/* ChaCha20-Poly1305 (RFC 8439). The names r and s follow section 2.5. */
#include "aead.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Words are loaded without byte swapping, which requires a little-endian target."
#endif

enum { KEY_BYTES = 32, NONCE_BYTES = 12, COUNTER_INDEX = 12 };

typedef union {
    uint32_t words[16];
    uint8_t bytes[64];
} chacha20_block;

static inline uint32_t rotate_left(uint32_t word, int shift) {
    return word << shift | word >> (32 - shift);
}

#define QUARTER_ROUND(a, b, c, d)                                                    \
    (a += b, d = rotate_left(d ^ a, 16), c += d, b = rotate_left(b ^ c, 12), a += b, \
     d = rotate_left(d ^ a, 8), c += d, b = rotate_left(b ^ c, 7))

/* Write the 16 keystream words for the block counter in `state` (RFC 8439, section 2.3). */
static void generate_keystream_block(const uint32_t *state, uint32_t *keystream) {
    uint32_t x[16];
    for (int i = 0; i < 16; i++) x[i] = state[i];
    for (int round = 0; round < 20; round += 2) {
        QUARTER_ROUND(x[0], x[4], x[8], x[12]);
        QUARTER_ROUND(x[1], x[5], x[9], x[13]);
        QUARTER_ROUND(x[2], x[6], x[10], x[14]);
        QUARTER_ROUND(x[3], x[7], x[11], x[15]);
        QUARTER_ROUND(x[0], x[5], x[10], x[15]);
        QUARTER_ROUND(x[1], x[6], x[11], x[12]);
        QUARTER_ROUND(x[2], x[7], x[8], x[13]);
        QUARTER_ROUND(x[3], x[4], x[9], x[14]);
    }
    for (int i = 0; i < 16; i++) keystream[i] = x[i] + state[i];
}

/* XOR `length` bytes of `text` with the keystream, starting at the next block counter. */
static void xor_keystream(uint32_t *state, uint8_t *text, uint32_t length) {
    chacha20_block keystream;
    while (length) {
        uint32_t block_bytes = length < 64 ? length : 64, offset = 0;
        state[COUNTER_INDEX]++;
        generate_keystream_block(state, keystream.words);
        for (; offset + 4 <= block_bytes; offset += 4)
            *(pir_unaligned_word *)(text + offset) ^= keystream.words[offset / 4];
        for (; offset < block_bytes; offset++) text[offset] ^= keystream.bytes[offset];
        text += block_bytes;
        length -= block_bytes;
    }
}

static inline uint64_t multiply_wide(uint32_t a, uint32_t b) { return (uint64_t)a * b; }

/* Update the accumulator, h = (h + block) * r mod (2^130 - 5), for each 16-byte block of `text`.
 * The last block is zero-padded. `h` has four 32-bit limbs and a fifth limb of at most 4. */
static void update_poly1305(uint32_t *h, const uint32_t *r, const uint8_t *text, uint32_t length) {
    /* Clamping makes r[1..3] multiples of 4, so r[i] * 2^128 = 5 * r[i] / 4 mod (2^130 - 5). */
    const uint32_t s1 = r[1] + r[1] / 4, s2 = r[2] + r[2] / 4, s3 = r[3] + r[3] / 4;
    uint32_t padded[4];
    for (; length; text += 16, length -= 16) {
        if (length < 16) {
            padded[0] = padded[1] = padded[2] = padded[3] = 0;
            while (length--) ((volatile uint8_t *)padded)[length] = text[length];
            text = (const uint8_t *)padded;
            length = 16;
        }
        const pir_unaligned_word *m = (const pir_unaligned_word *)text;
        uint64_t sum;
        uint32_t h0 = sum = (uint64_t)h[0] + m[0];
        uint32_t h1 = sum = (sum >> 32) + h[1] + m[1];
        uint32_t h2 = sum = (sum >> 32) + h[2] + m[2];
        uint32_t h3 = sum = (sum >> 32) + h[3] + m[3];
        uint32_t h4 = (uint32_t)(sum >> 32) + h[4] + 1;

        uint64_t p3 = multiply_wide(h0, r[3]) + multiply_wide(h1, r[2]) + multiply_wide(h2, r[1]) +
                      multiply_wide(h3, r[0]) + multiply_wide(h4, s3);
        uint32_t high_word = (uint32_t)(p3 >> 32) + h4 * r[0];
        h[0] = sum = (uint64_t)(high_word / 4 * 5) + multiply_wide(h0, r[0]) +
                     multiply_wide(h1, s3) + multiply_wide(h2, s2) + multiply_wide(h3, s1);
        h[1] = sum = (sum >> 32) + multiply_wide(h0, r[1]) + multiply_wide(h1, r[0]) +
                     multiply_wide(h2, s3) + multiply_wide(h3, s2) + multiply_wide(h4, s1);
        h[2] = sum = (sum >> 32) + multiply_wide(h0, r[2]) + multiply_wide(h1, r[1]) +
                     multiply_wide(h2, r[0]) + multiply_wide(h3, s3) + multiply_wide(h4, s2);
        h[3] = sum = (sum >> 32) + (uint32_t)p3;
        h[4] = (uint32_t)(sum >> 32) + high_word % 4;
    }
}

/* Compute the Poly1305 tag of `header` and the ciphertext (RFC 8439, section 2.8) into the first 16
 * bytes of `tag`. Resets the block counter to 0. */
static void compute_tag(uint32_t *state, pir_bytes header, const uint8_t *text, uint32_t length,
                        chacha20_block *tag) {
    uint32_t *r = tag->words, *s = r + 4, h[5];
    state[COUNTER_INDEX] = 0;
    generate_keystream_block(state, r);
    r[0] &= 0x0FFFFFFF;
    for (int i = 1; i < 4; i++) r[i] &= 0x0FFFFFFC;
    h[0] = h[1] = h[2] = h[3] = h[4] = 0;
    const uint32_t lengths[4] = {header.count, 0, length, 0};
    update_poly1305(h, r, header.data, header.count);
    update_poly1305(h, r, text, length);
    update_poly1305(h, r, (const uint8_t *)lengths, sizeof lengths);

    /* Final reduction without a branch: if h + 5 >= 2^130, use the low 128 bits of h + 5. */
    uint64_t sum = 5;
    for (int i = 0; i < 4; i++) sum = (sum + h[i]) >> 32;
    sum = ((uint32_t)sum + h[4]) / 4 * 5;
    for (int i = 0; i < 4; i++) {
        sum += (uint64_t)h[i] + s[i];
        tag->words[i] = (uint32_t)sum;
        sum >>= 32;
    }
}

/* Validate the arguments and initialize the ChaCha20 state with block counter 0. Returns 1, or 0 if
 * an argument is invalid. */
static int init_state(uint32_t *state, uint32_t capacity, int32_t start, int32_t length,
                      const pir_bytes *key, const pir_bytes *nonce, int32_t tag_bytes) {
    if (key->count != KEY_BYTES || nonce->count != NONCE_BYTES ||
        (tag_bytes != 8 && tag_bytes != 16) || !pir_is_in_bounds(capacity, start, length) ||
        capacity - start - length < (uint32_t)tag_bytes) {
        return 0;
    }
    state[0] = 0x61707865, state[1] = 0x3320646E, state[2] = 0x79622D32, state[3] = 0x6B206574;
    for (int i = 0; i < 8; i++) state[4 + i] = ((const pir_unaligned_word *)key->data)[i];
    state[COUNTER_INDEX] = 0;
    for (int i = 0; i < 3; i++) state[13 + i] = ((const pir_unaligned_word *)nonce->data)[i];
    return 1;
}

int32_t pir_seal(pir_buffer data, int32_t start, int32_t length, pir_bytes key, pir_bytes nonce,
                 pir_bytes header, int32_t tag_bytes) {
    uint32_t state[16];
    chacha20_block tag;
    if (!init_state(state, data.count, start, length, &key, &nonce, tag_bytes))
        return PIR_INVALID_ARGUMENT;
    uint8_t *text = data.data + start;
    xor_keystream(state, text, length);
    compute_tag(state, header, text, length, &tag);
    for (int i = 0; i < tag_bytes / 4; i++)
        ((volatile pir_unaligned_word *)(text + length))[i] = tag.words[i];
    return length + tag_bytes;
}

int32_t pir_unseal(pir_buffer data, int32_t start, int32_t length, pir_bytes key, pir_bytes nonce,
                   pir_bytes header, int32_t tag_bytes) {
    uint32_t state[16], tag_difference = 0;
    chacha20_block tag;
    if (!init_state(state, data.count, start, length, &key, &nonce, tag_bytes))
        return PIR_INVALID_ARGUMENT;
    uint8_t *text = data.data + start;
    compute_tag(state, header, text, length, &tag);
    for (int i = 0; i < tag_bytes / 4; i++) {
        tag_difference |= ((const pir_unaligned_word *)(text + length))[i] ^ tag.words[i];
    }
    if (tag_difference) return 0;
    xor_keystream(state, text, length);
    return 1;
}
