/* The lossless encoder. codec_model.h describes the signal model. */
#include "codec/codec_encoder.h"

#include "codec/codec_internal.h"

/* tools/compression/trial.c defines this macro to record each residual and its scale. */
#ifndef CODEC_TRACE_RESIDUAL
#define CODEC_TRACE_RESIDUAL(error, scale)
#endif

/* LTP_HISTORY_OFFSET is the distance in elements from differences[i] to its LTP history value. */
enum {
    LTP_HISTORY_OFFSET = CODEC_MAX_SAMPLES + CODEC_HISTORY_PADDING,
    Q10_HALF = CODEC_Q10_ONE / 2
};

/* Return a width in bits that holds every difference of the window in two's complement. */
CODEC_OPTIMIZE_SIZE static uint32_t get_escape_width(const codec_workspace *workspace) {
    return codec_clamp((codec_get_bit_length(workspace->max_energy | 1) + 3) / 2, 0, 16);
}

/* Write a difference verbatim, for a residual whose CDF interval is empty or out of range. */
CODEC_OPTIMIZE_SIZE static void write_escape(codec_workspace *workspace, int32_t difference) {
    codec_encode_interval(&workspace->encoder, 0, codec_get_escape_range(workspace->encoder.range));
    codec_write_bits(&workspace->encoder, difference, get_escape_width(workspace));
}

/* Encode the differences from `difference` up to `end`, which share one lag. The lagged LTP value
 * of each is `lagged_offset` elements after it. */
CODEC_INNER_LOOP static void write_partition(codec_workspace *workspace, int16_t *difference,
                                             const int16_t *end, int32_t lagged_offset) {
    codec_range_encoder *encoder = &workspace->encoder;
    codec_scale_state scale_state = workspace->scale_state;
    uint32_t low = encoder->low, range = encoder->range;
    do {
        int32_t ltp_value = difference[lagged_offset];
        int32_t error = *difference * CODEC_Q10_ONE -
                        codec_predict_short_term(workspace->taps, difference) -
                        codec_predict_long_term(ltp_value);
        difference[LTP_HISTORY_OFFSET] = codec_update_ltp(workspace->gain, ltp_value, error);
        uint32_t scale = scale_state.scale;
        CODEC_TRACE_RESIDUAL(error, scale);
        codec_update_scale(&workspace->scale_weights, &scale_state, error);
        uint32_t start = 0, size = 0;
        if (PIR_EXPECT(
                (uint32_t)pir_abs(error) + Q10_HALF < codec_get_cdf_support(scale), 1)) {
            int32_t inverse_scale = codec_get_inverse_scale(scale),
                    position = (error - Q10_HALF) * inverse_scale;
            start = codec_evaluate_cdf(workspace->cdf_center, position, range);
            position += (uint32_t)inverse_scale * CODEC_Q10_ONE;
            size = codec_evaluate_cdf(workspace->cdf_center, position, range) - start;
        }
        if (PIR_EXPECT(size != 0, 1)) {
            if (pir_add_with_carry(low, start, &low)) codec_propagate_carry(encoder);
            for (range = size; range < CODEC_MIN_RANGE; range <<= 8, low <<= 8) {
                codec_emit_byte(encoder, low);
            }
        } else {
            encoder->low = low, encoder->range = range;
            write_escape(workspace, *difference);
            low = encoder->low, range = encoder->range;
        }
    } while (++difference != end);
    encoder->low = low, encoder->range = range;
    workspace->scale_state = scale_state;
}

/* Write the model's initial state, then all differences in partitions of constant lag. */
CODEC_OPTIMIZE_SIZE static void write_differences(codec_workspace *workspace,
                                                  const codec_profile *profile) {
    codec_range_encoder *encoder = &workspace->encoder;
    const uint32_t count = workspace->present_count - 1;
    int32_t scale_exponent = 15;
    for (int i = 0; i < CODEC_FIXED_PREDICTORS; i++)
        scale_exponent = codec_clamp(workspace->features[i] / 16 + 1, 0, scale_exponent);
    codec_write_bits(encoder, scale_exponent, CODEC_SCALE_EXPONENT_BITS);
    codec_write_bits(encoder, get_escape_width(workspace) - 1, CODEC_ESCAPE_BITS);
    for (int i = 0; i < CODEC_TAPS; i++) workspace->taps[i] = profile->taps[i];
    workspace->scale_weights = codec_get_scale_weights(profile);
    workspace->scale_state = codec_init_scale_state(scale_exponent);
    workspace->cdf_center = CODEC_CDF_CENTER;
    codec_clear_memory(workspace->ltp_history, 2 * CODEC_HISTORY_PADDING);
    for (uint32_t partition_start = 0, beat = 2, lag = 0;;) {
        uint32_t partition_end = count, next_lag = lag;
        if (profile->ltp_initial_gain) {
            for (; next_lag == lag && beat <= workspace->beat_count; beat++) {
                if (codec_get_beat_block_start(workspace, beat) > partition_start)
                    next_lag = codec_select_lag(workspace, beat, lag);
            }
            if (next_lag != lag) partition_end = codec_get_beat_block_start(workspace, beat - 1);
            codec_write_gamma(encoder,
                              partition_end == count
                                  ? 1
                                  : (partition_end - partition_start) / CODEC_BLOCK_LENGTH + 1);
        }
        workspace->gain = 4 * (lag ? profile->ltp_update_gain : profile->ltp_initial_gain);
        /* With a lag of 0, each position reads its own LTP value, which must be 0. */
        if (!lag)
            codec_clear_memory(workspace->ltp_history + CODEC_HISTORY_PADDING + partition_start,
                               2 * (partition_end - partition_start));
        write_partition(workspace, workspace->differences + partition_start,
                        workspace->differences + partition_end, LTP_HISTORY_OFFSET - lag);
        if (partition_end == count) return;
        codec_write_bits(encoder, next_lag,
                         codec_get_bit_length(partition_end + CODEC_HISTORY_PADDING));
        lag = next_lag;
        partition_start = partition_end;
    }
}

/* Write the gap flag, then the alternating run lengths of present and missing samples. */
CODEC_OPTIMIZE_SIZE static void write_gaps(codec_workspace *workspace) {
    const int32_t *sample = workspace->samples;
    int has_gaps = sample + workspace->present_count != workspace->end;
    codec_write_bits(&workspace->encoder, has_gaps, 1);
    /* Only the first run can be empty, so its length is incremented for the gamma code. */
    for (int run_length = 1, is_missing = 0; has_gaps && sample < workspace->end;
         run_length = 0, is_missing = !is_missing) {
        for (; sample < workspace->end && (*sample == CODEC_MISSING) == is_missing; sample++)
            run_length++;
        codec_write_gamma(&workspace->encoder, run_length);
    }
}

CODEC_OPTIMIZE_SIZE static void reset_encoder(codec_workspace *workspace) {
    workspace->encoder.next = workspace->encoder.start;
    workspace->encoder.low = workspace->offset = workspace->shift = 0;
    workspace->encoder.range = UINT32_MAX;
    workspace->multiplier = 1;
}

/* Flush the range encoder and append the low `low_bits` bits of each sample. Returns the stream's
 * length in bytes, or UINT32_MAX if the output is full. */
CODEC_INNER_LOOP static uint32_t finish_stream(codec_workspace *workspace, uint32_t low_bits) {
    codec_range_encoder *encoder = &workspace->encoder;
    uint32_t unit = 1u << (32 - 8 * codec_count_flush_bytes(encoder->range));
    codec_encode_interval(encoder, -encoder->low & (unit - 1), unit / 2);
    uint8_t *next = encoder->next;
    uint32_t bytes = (workspace->present_count * low_bits + 7) / 8, pending_count = 0,
             pending_bits = 0;
    if (bytes >= (uint32_t)(encoder->end - next)) return UINT32_MAX;
    for (const int32_t *sample = workspace->samples, *end = workspace->end;
         low_bits && sample < end; sample++) {
        if (*sample == CODEC_MISSING) continue;
        pending_bits |= (uint32_t)*sample << (32 - low_bits) >> pending_count;
        for (pending_count += low_bits; pending_count >= 8; pending_count -= 8, pending_bits <<= 8)
            *next++ = pending_bits >> 24;
    }
    if (pending_count) *next++ = pending_bits >> 24;
    return next - encoder->start;
}

/* Select and write the mode, and compute the differences. Returns the number of low bits that
 * quantization removes, or -1 if a sample is out of range. */
CODEC_OPTIMIZE_SIZE static int32_t write_mode(codec_workspace *workspace) {
    uint32_t low_bits = 0;
    reset_encoder(workspace);
    int is_on_grid = codec_write_grid(workspace);
    if (!is_on_grid) reset_encoder(workspace);
    int32_t magnitude_bits = codec_compute_differences(workspace);
    if (magnitude_bits < 0) return -1;
    if (magnitude_bits > INT16_MAX) {
        /* Truncation can increase a difference by 1, so one bit of headroom is reserved. */
        low_bits = workspace->shift = codec_get_bit_length(magnitude_bits) - 14;
        codec_compute_differences(workspace);
        codec_write_bits(&workspace->encoder, CODEC_MODE_SHIFTED, 2);
        codec_write_bits(&workspace->encoder, low_bits, CODEC_SHIFT_BITS);
    } else if (!is_on_grid) {
        codec_write_bits(&workspace->encoder, CODEC_MODE_DIRECT, 2);
    }
    codec_clear_memory(workspace->zero_padding, sizeof workspace->zero_padding);
    return low_bits;
}

/* Encode with prediction. Returns the stream's length, or UINT32_MAX if raw mode should be used. */
CODEC_OPTIMIZE_SIZE static uint32_t write_predicted(codec_workspace *workspace, int32_t low_bits) {
    if (workspace->present_count < 2) return UINT32_MAX;
    codec_find_beats(workspace);
    uint32_t profile = codec_select_profile(workspace);
    /* Skip prediction for full-scale noise, which is incompressible. */
    if (workspace->features[0] > 16 * ((int32_t)workspace->bits - low_bits) - 22) return UINT32_MAX;
    write_gaps(workspace);
    codec_write_bits(&workspace->encoder, workspace->first_value, workspace->bits);
    codec_write_bits(&workspace->encoder, profile, CODEC_PROFILE_BITS);
    write_differences(workspace, codec_profiles + profile);
    return finish_stream(workspace, low_bits);
}

CODEC_OPTIMIZE_SIZE int32_t pir_compress(pir_buffer out, int32_t start, pir_ints samples,
                                         int32_t count, int32_t bits, pir_raw_word_buffer scratch) {
    if (!codec_is_valid_channel(samples.count, count, bits) || (uint32_t)start > out.count ||
        scratch.count < PIR_SCRATCH_BYTES / 4) {
        return PIR_INVALID_ARGUMENT;
    }
    if (!count) return 0;
    /* The workspace contains pointers, which may require more than word alignment. */
    codec_workspace *workspace =
        (codec_workspace *)(scratch.data + (uintptr_t)scratch.data % sizeof(void *) / 4);
    workspace->encoder.start = out.data + start;
    workspace->encoder.end = out.data + out.count;
    workspace->samples = samples.data;
    workspace->end = samples.data + count;
    workspace->bits = bits;
    int32_t low_bits = write_mode(workspace);
    if (low_bits < 0) return PIR_INVALID_ARGUMENT;
    uint32_t length = write_predicted(workspace, low_bits);
    if (length > workspace->present_count * bits / 8) {
        reset_encoder(workspace);
        codec_write_bits(&workspace->encoder, CODEC_MODE_RAW, 2);
        write_gaps(workspace);
        length = finish_stream(workspace, bits);
    }
    return length == UINT32_MAX ? PIR_INVALID_ARGUMENT : (int32_t)length;
}

int32_t pir_quantize_to_8bit(pir_buffer out, int32_t start, pir_ints samples, int32_t count,
                             int32_t bits) {
    if (!codec_is_valid_channel(samples.count, count, bits) ||
        !pir_is_in_bounds(out.count, start, count)) {
        return PIR_INVALID_ARGUMENT;
    }
    for (int32_t i = 0; i < count; i++) {
        uint32_t top_byte = (uint32_t)samples.data[i] >> (bits - 8);
        if (PIR_EXPECT(top_byte - 1 >= 255, 0)) {
            if (top_byte && samples.data[i] != CODEC_MISSING) return PIR_INVALID_ARGUMENT;
            top_byte = !top_byte;
        }
        out.data[start + i] = top_byte;
    }
    return count;
}
