/* The lossless decoder. It is memory-safe for any input. */
#include "codec/codec_decoder.h"

#include "codec/codec_model.h"

enum { Q10_HALF = CODEC_Q10_ONE / 2, SEGMENTS = 1 << CODEC_SEGMENT_BITS, LOOKUP_BITS = 8 };

/* Range decoder state. Reads past `size` return 0; finish_decoding detects the truncation. */
typedef struct {
    const uint8_t *data;
    uint32_t size, position;
    uint32_t code, range; /* `code` is relative to the bottom of the range */
    int is_malformed;
} range_decoder;

typedef struct {
    uint32_t base, phase, step;
    int16_t corrections[CODEC_GRID_POINTS];
} grid_parameters;

static inline uint32_t get_byte(const range_decoder *decoder, uint32_t index) {
    return index < decoder->size ? decoder->data[index] : 0;
}

static inline void decode_interval(range_decoder *decoder, uint32_t start, uint32_t size) {
    decoder->code -= start;
    for (decoder->range = size; decoder->range < CODEC_MIN_RANGE; decoder->range <<= 8) {
        decoder->code = decoder->code << 8 | get_byte(decoder, decoder->position++);
    }
}

static uint32_t read_bits(range_decoder *decoder, int width) {
    uint32_t value = 0;
    while (width) {
        int chunk_bits = width < CODEC_CHUNK_BITS ? width : CODEC_CHUNK_BITS;
        uint32_t size = decoder->range >> chunk_bits, chunk = decoder->code / size;
        if (chunk >> chunk_bits) decoder->is_malformed = 1, chunk = 0;
        decode_interval(decoder, size * chunk, size);
        value = value << chunk_bits | chunk;
        width -= chunk_bits;
    }
    return value;
}

static uint32_t read_gamma(range_decoder *decoder) {
    for (int extra_bits = 0; extra_bits < 14; extra_bits++) {
        if (read_bits(decoder, 1)) return 1u << extra_bits | read_bits(decoder, extra_bits);
    }
    decoder->is_malformed = 1;
    return 1;
}

static void read_grid(range_decoder *decoder, grid_parameters *grid, int32_t bits) {
    grid->base = read_bits(decoder, bits);
    grid->phase = read_bits(decoder, CODEC_PHASE_BITS);
    grid->step = read_bits(decoder, CODEC_STEP_BITS);
    for (int grid_index = 0; grid_index < CODEC_GRID_POINTS; grid_index++)
        grid->corrections[grid_index] = 0;
    for (int32_t grid_index = -1; read_bits(decoder, 1);) {
        int32_t sign = read_bits(decoder, 1) ? -1 : 1, magnitude = read_gamma(decoder);
        grid_index += read_gamma(decoder);
        if (grid_index >= CODEC_GRID_POINTS) {
            decoder->is_malformed = 1;
            return;
        }
        grid->corrections[grid_index] = sign * magnitude;
    }
}

/* Set each sample to CODEC_MISSING or 0. Returns the number of samples that are present. */
static uint32_t read_gaps(range_decoder *decoder, int32_t *samples, uint32_t count) {
    uint32_t present_count = 0, index = 0, has_gaps = read_bits(decoder, 1);
    for (int run_index = 0; index < count; run_index++) {
        uint32_t run_length = has_gaps ? read_gamma(decoder) - !run_index : count;
        if (run_length > count - index) decoder->is_malformed = 1, run_length = count - index;
        present_count += run_index % 2 ? 0 : run_length;
        while (run_length--) samples[index++] = run_index % 2 ? CODEC_MISSING : 0;
    }
    return present_count;
}

/* Approximate inverse of the CDF. It only provides the starting point of the exact integer search
 * in read_difference, so floating-point rounding cannot affect the output. */
typedef struct {
    uint8_t segment[1 << LOOKUP_BITS];
    float start[SEGMENTS + 1], slope[SEGMENTS], intercept[SEGMENTS];
} inverse_cdf;

static void build_inverse_cdf(inverse_cdf *inverse) {
    for (int i = 0; i < SEGMENTS; i++) {
        inverse->start[i] = (codec_cdf[i] >> 16) / 65536.0f;
        inverse->slope[i] = 65536.0f / (codec_cdf[i] & 0xFFFF);
        inverse->intercept[i] = i - SEGMENTS / 2 - inverse->start[i] * inverse->slope[i];
    }
    inverse->start[SEGMENTS] = 2;
    for (int i = 0, segment = 0; i < 1 << LOOKUP_BITS; i++) {
        while (inverse->start[segment + 1] * (1 << LOOKUP_BITS) <= i + 0.5f) segment++;
        inverse->segment[i] = segment;
    }
}

static inline int32_t estimate_residual(const inverse_cdf *inverse, const range_decoder *decoder,
                                        uint32_t scale) {
    float probability = (float)decoder->code / (float)decoder->range;
    int segment =
        inverse->segment[codec_clamp(probability * (1 << LOOKUP_BITS), 0, (1 << LOOKUP_BITS) - 1)];
    if (segment < SEGMENTS / 3 || segment >= SEGMENTS - SEGMENTS / 3) {
        while (segment && probability < inverse->start[segment]) segment--;
        while (probability >= inverse->start[segment + 1]) segment++;
    }
    float segment_width = 4294967296.0f / SEGMENTS / codec_get_inverse_scale(scale);
    return (inverse->intercept[segment] + probability * inverse->slope[segment]) * segment_width;
}

/* Return `range` times the CDF at `boundary`, a Q10 residual that is clamped to the support. */
static inline uint32_t evaluate_cdf_clamped(int32_t boundary, uint32_t scale, uint32_t range) {
    int32_t support = codec_get_cdf_support(scale) - 1;
    int32_t position = codec_clamp(boundary, -support, support) * codec_get_inverse_scale(scale);
    return codec_evaluate_cdf(CODEC_CDF_CENTER, position, range);
}

static inline int32_t read_difference(range_decoder *decoder, const inverse_cdf *inverse,
                                      int32_t prediction, uint32_t scale, int escape_width) {
    if (decoder->code < codec_get_escape_range(decoder->range)) {
        decode_interval(decoder, 0, codec_get_escape_range(decoder->range));
        return (int32_t)(read_bits(decoder, escape_width) << (32 - escape_width)) >>
               (32 - escape_width);
    }
    int32_t difference = (prediction + estimate_residual(inverse, decoder, scale) + Q10_HALF) >> 10;
    for (;;) {
        int32_t boundary = difference * CODEC_Q10_ONE - prediction - Q10_HALF,
                support = codec_get_cdf_support(scale) - 1;
        uint32_t start = evaluate_cdf_clamped(boundary, scale, decoder->range);
        uint32_t stop = evaluate_cdf_clamped(boundary + CODEC_Q10_ONE, scale, decoder->range);
        if (decoder->code - start < stop - start) {
            decode_interval(decoder, start, stop - start);
            decoder->is_malformed |= difference != (int16_t)difference;
            return (int16_t)difference;
        }
        if (decoder->code < start ? boundary <= -support : boundary >= support) break;
        difference += decoder->code < start ? -1 : 1;
    }
    decoder->is_malformed = 1;
    return 0;
}

/* Decode `count` differences. The CODEC_TAPS elements before `differences` must be 0. */
static void read_differences(range_decoder *decoder, int16_t *differences, uint32_t count) {
    uint32_t profile_index = read_bits(decoder, CODEC_PROFILE_BITS);
    codec_scale_state scale_state =
        codec_init_scale_state(read_bits(decoder, CODEC_SCALE_EXPONENT_BITS));
    int escape_width = read_bits(decoder, CODEC_ESCAPE_BITS) + 1;
    if (profile_index >= CODEC_PROFILE_COUNT) decoder->is_malformed = 1, profile_index = 0;
    const codec_profile *profile = codec_profiles + profile_index;
    int16_t padded[CODEC_HISTORY_PADDING + CODEC_MAX_SAMPLES] = {0},
                                           *ltp_history = padded + CODEC_HISTORY_PADDING;
    const codec_scale_weights scale_weights = codec_get_scale_weights(profile);
    inverse_cdf inverse;
    build_inverse_cdf(&inverse);
    for (int32_t i = 0, lag = 0; !decoder->is_malformed;) {
        uint32_t block_count = profile->ltp_initial_gain ? read_gamma(decoder) - 1 : 0;
        uint32_t end = block_count ? i + block_count * CODEC_BLOCK_LENGTH : count;
        if (block_count && end >= count) break;
        int16_t gain = 4 * (lag ? profile->ltp_update_gain : profile->ltp_initial_gain);
        for (; (uint32_t)i < end && !decoder->is_malformed; i++) {
            int32_t ltp_value = ltp_history[i - lag];
            int32_t prediction = codec_predict_short_term(profile->taps, differences + i) +
                                 codec_predict_long_term(ltp_value);
            differences[i] =
                read_difference(decoder, &inverse, prediction, scale_state.scale, escape_width);
            int32_t error = differences[i] * CODEC_Q10_ONE - prediction;
            ltp_history[i] = codec_update_ltp(gain, ltp_value, error);
            codec_update_scale(&scale_weights, &scale_state, error);
        }
        if (!block_count) return;
        lag = read_bits(decoder, codec_get_bit_length(end + CODEC_HISTORY_PADDING));
        if (lag > i + CODEC_HISTORY_PADDING) break;
    }
    decoder->is_malformed = 1;
}

/* Return the length of the range-coded section, or -1 if it is malformed, is truncated or does not
 * end with the bytes that the encoder would flush. */
static int32_t finish_decoding(const range_decoder *decoder) {
    uint32_t flush_bytes = codec_count_flush_bytes(decoder->range),
             length = decoder->position - 4 + flush_bytes;
    uint32_t trailing_bytes = 0;
    for (uint32_t i = length; i < decoder->position; i++)
        trailing_bytes = trailing_bytes << 8 | get_byte(decoder, i);
    int is_canonical = decoder->code >= trailing_bytes &&
                       !((decoder->code - trailing_bytes) >> (32 - 8 * flush_bytes));
    return is_canonical && !decoder->is_malformed && length <= decoder->size ? (int32_t)length : -1;
}

int32_t pir_expand(pir_int_buffer samples, pir_bytes data, int32_t start, int32_t count,
                   int32_t bits) {
    if (!codec_is_valid_channel(samples.count, count, bits) || start < 0)
        return PIR_INVALID_ARGUMENT;
    if ((uint32_t)start > data.count) return -1;
    if (!count) return 0;
    range_decoder decoder = {data.data + start, data.count - start, 0, 0, UINT32_MAX, 0};
    while (decoder.position < 4)
        decoder.code = decoder.code << 8 | get_byte(&decoder, decoder.position++);

    grid_parameters grid;
    grid.base = grid.phase = grid.step = 0;
    codec_mode mode = read_bits(&decoder, 2);
    int low_bits = mode == CODEC_MODE_RAW ? bits : 0;
    if (mode == CODEC_MODE_SHIFTED) low_bits = read_bits(&decoder, CODEC_SHIFT_BITS);
    if (mode == CODEC_MODE_GRID) read_grid(&decoder, &grid, bits);
    uint32_t present_count = read_gaps(&decoder, samples.data, count), value = 0;
    int16_t padded[CODEC_TAPS + CODEC_MAX_SAMPLES] = {0}, *difference = padded + CODEC_TAPS;
    if (mode != CODEC_MODE_RAW) {
        if (present_count < 2) return -1;
        value = read_bits(&decoder, bits);
        read_differences(&decoder, difference, present_count - 1);
    }
    int32_t length = finish_decoding(&decoder);
    if (length < 0 || (present_count * low_bits + 7) / 8 > decoder.size - length) return -1;
    uint32_t pending_count = 0, pending_bits = 0;
    for (int32_t i = 0; i < count; i++) {
        if (samples.data[i] == CODEC_MISSING) continue;
        if (value >= (mode == CODEC_MODE_GRID ? CODEC_GRID_POINTS : 1u << (bits - low_bits)))
            return -1;
        for (; pending_count < (uint32_t)low_bits; pending_count += 8)
            pending_bits = pending_bits << 8 | decoder.data[length++];
        pending_count -= low_bits;
        uint32_t code = value << low_bits | pending_bits >> pending_count;
        pending_bits &= (1u << pending_count) - 1;
        if (mode == CODEC_MODE_GRID) {
            code = grid.base + codec_get_grid_value(value, grid.step, grid.phase) +
                   grid.corrections[value];
        }
        if (code >> bits) return -1;
        samples.data[i] = code;
        value += *difference++;
    }
    return pending_bits ? -1 : length;
}
