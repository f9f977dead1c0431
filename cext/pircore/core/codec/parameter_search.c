/* Selects the encoder's parameters. They affect only the compressed size, because the stream
 * records each selection. */
#include "codec/codec_internal.h"

enum {
    PREDICTOR_COUNT = CODEC_FIXED_PREDICTORS,
    SAMPLING_STRIDE = 29,
    MAX_REFERENCE_BEATS = 3,
    Q10_ONE = CODEC_Q10_ONE
};

/* Slow path of codec_compute_differences, for missing samples, invalid samples or large steps. */
CODEC_OPTIMIZE_SIZE static int32_t compute_differences_checked(codec_workspace *workspace) {
    uint32_t present_count = 0, previous = 0, magnitude_bits = 0;
    for (const int32_t *sample = workspace->samples; sample < workspace->end; sample++) {
        if (*sample == CODEC_MISSING) continue;
        if ((uint32_t)*sample >> workspace->bits) return -1;
        uint32_t value = (*sample * workspace->multiplier + workspace->offset) >> workspace->shift;
        if (present_count++) {
            workspace->differences[present_count - 2] = (int16_t)(value - previous);
            magnitude_bits |= pir_abs((int32_t)(value - previous));
        } else {
            workspace->first_value = value;
        }
        previous = value;
    }
    workspace->present_count = present_count;
    return magnitude_bits;
}

/* The fast path processes two samples per iteration and validates them afterwards. */
CODEC_INNER_LOOP int32_t codec_compute_differences(codec_workspace *workspace) {
    const int32_t *sample = workspace->samples, *end = workspace->end;
    const uint32_t multiplier = workspace->multiplier, offset = workspace->offset,
                   shift = workspace->shift;
    workspace->present_count = end - sample;
    if (workspace->present_count < 2) return compute_differences_checked(workspace);
    uint32_t previous = workspace->first_value = (*sample * multiplier + offset) >> shift;
    /* For an even count, the first difference is sample 0 minus itself, stored in zero_padding. */
    const uint32_t is_odd = workspace->present_count % 2;
    uint32_t code_bits = *sample;
    int16_t *next = workspace->differences + is_odd;
    sample += is_odd;
    do {
        uint32_t first = sample[0], second = sample[1];
        code_bits |= first | second;
        first = (first * multiplier + offset) >> shift;
        second = (second * multiplier + offset) >> shift;
        next[-1] = (int16_t)(first - previous);
        next[0] = (int16_t)(second - first);
        previous = second;
        next += 2;
    } while ((sample += 2) != end);
    /* A difference can overflow int16 only if a sample has more than 15 bits. */
    uint32_t overflow_bits = 0;
    if (code_bits >> 15) {
        for (sample = workspace->samples; ++sample != end;)
            overflow_bits |= 0x8000u + sample[0] - sample[-1];
    }
    return code_bits >> workspace->bits || overflow_bits >> 16
               ? compute_differences_checked(workspace)
               : 0;
}

/* A beat onset is a pair of differences whose energy exceeds 1/4 of the running maximum. */
CODEC_INNER_LOOP void codec_find_beats(codec_workspace *workspace) {
    const int16_t *difference = workspace->differences,
                  *end = difference + workspace->present_count / 2 * 2,
                  *refractory_end = difference + 4;
    uint32_t threshold = 0, max_energy = 0, steep_count = 0;
    int16_t *beat = workspace->beats;
    workspace->differences[workspace->present_count - 1] = 0;
    do {
#ifdef __ARM_FEATURE_SIMD32
        uint32_t energy = __builtin_arm_smuad(*(const codec_int16_pair *)difference,
                                              *(const codec_int16_pair *)difference);
#else
        uint32_t energy = (uint32_t)(difference[0] * difference[0]) + difference[1] * difference[1];
#endif
        if (PIR_EXPECT(energy <= threshold, 1)) continue;
        steep_count++;
        if (energy > max_energy) {
            /* The earlier detections are too small relative to this peak; discard them. */
            if (threshold < energy / 16)
                beat = workspace->beats, refractory_end = workspace->differences + 4;
            max_energy = energy;
            threshold = energy / 4;
        }
        if (difference < refractory_end) continue;
        *++beat = difference - workspace->differences +
                  ((uint32_t)(difference[0] * difference[0]) < threshold / 2);
        refractory_end = difference + CODEC_BLOCK_LENGTH + 2;
    } while ((difference += 2) != end);
    workspace->max_energy = max_energy, workspace->steep_count = steep_count,
    workspace->beat_count = beat - workspace->beats;
}

/* Return the mean log2 residual magnitude of the predictor `taps` in Q4, relative to 1/4 ADC code.
 * Only every SAMPLING_STRIDE-th difference is evaluated. */
PIR_NOINLINE static int32_t estimate_residual_level(const codec_workspace *workspace,
                                                                 const int16_t *taps) {
    uint32_t leading_zeros = 0,
             count = (workspace->present_count + SAMPLING_STRIDE - 2) / SAMPLING_STRIDE;
    const int16_t *difference = workspace->differences, *end = difference + count * SAMPLING_STRIDE;
    do {
        leading_zeros += pir_count_leading_zeros(
            pir_abs(*difference * Q10_ONE - codec_predict_short_term(taps, difference)) +
            Q10_ONE / 4);
    } while ((difference += SAMPLING_STRIDE) != end);
    return 16 * pir_count_leading_zeros(Q10_ONE / 4) - 16 * leading_zeros / count;
}

CODEC_OPTIMIZE_SIZE static int32_t compute_log2_q4(uint32_t value) {
    int width = codec_get_bit_length(++value);
    return 16 * width + (value << (32 - width) >> 27) - 32;
}

/* The features are the fixed predictors' residual levels, two beat statistics and a bias. */
CODEC_OPTIMIZE_SIZE uint32_t codec_select_profile(codec_workspace *workspace) {
    /* Polynomial predictors of order 1, 2 and 3, then predictors for 60 Hz and 50 Hz hum. */
    static const int16_t fixed_predictors[PREDICTOR_COUNT][CODEC_TAPS] = {
        {0},
        {0, 0, 0, Q10_ONE},
        {0, 0, -Q10_ONE, 2 * Q10_ONE},
        {0, 0, 0, -Q10_ONE},
        {0, 0, -Q10_ONE, -1657}};
    static const int16_t selector_weights[][CODEC_FEATURES] = {CODEC_SELECTOR_WEIGHTS};
    int16_t *features = workspace->features;
    for (int i = 0; i < PREDICTOR_COUNT; i++)
        features[i] = estimate_residual_level(workspace, fixed_predictors[i]);
    features[PREDICTOR_COUNT] = compute_log2_q4(workspace->max_energy) / 2;
    features[PREDICTOR_COUNT + 1] =
        compute_log2_q4(1024 * workspace->steep_count / workspace->present_count);
    features[PREDICTOR_COUNT + 2] = 256;
    uint32_t selected = 0;
    int32_t best_score = INT32_MIN;
    for (uint32_t i = 0; i < CODEC_PROFILE_COUNT; i++) {
        int32_t score = codec_dot4(selector_weights[i], features) +
                        codec_dot4(selector_weights[i] + CODEC_TAPS, features + CODEC_TAPS);
        if (score > best_score) best_score = score, selected = i;
    }
    return selected;
}

/* Return the squared Euclidean distance over CODEC_MATCH_LENGTH elements, modulo 2^32. */
static inline uint32_t compute_squared_distance(const int16_t *a, const int16_t *b) {
    uint32_t sum = 0;
#ifdef __ARM_FEATURE_SIMD32
    PIR_UNROLL(4)
    for (int i = 0; i < CODEC_MATCH_LENGTH / 2; i++) {
        int32_t differences = __builtin_arm_ssub16(((const codec_int16_pair *)a)[i],
                                                   ((const codec_int16_pair *)b)[i]);
        sum = __builtin_arm_smlad(differences, differences, sum);
    }
#else
    for (int i = 0; i < CODEC_MATCH_LENGTH; i++)
        sum += (int16_t)(a[i] - b[i]) * (int16_t)(a[i] - b[i]);
#endif
    return sum;
}

/* The candidates are the current lag, and the distance +/-1 to each of the preceding beats. */
uint32_t codec_select_lag(const codec_workspace *workspace, uint32_t beat, uint32_t lag) {
    if (workspace->beats[beat] + CODEC_MATCH_LENGTH - 1u > workspace->present_count) return lag;
    const int16_t *segment = workspace->differences + workspace->beats[beat] - 2;
    uint32_t best_cost = compute_squared_distance(segment, workspace->zero_padding) / 4 * 3,
             selected = 0;
    /* Changing the lag costs bits, so the cost of the current lag is halved. */
    uint32_t cost_shift = 1, max_lag = lag;
    for (uint32_t reference_beat = beat;; cost_shift = 0) {
        for (; lag && lag <= max_lag; lag++) {
            uint32_t cost = compute_squared_distance(segment, segment - lag) >> cost_shift;
            if (cost < best_cost) best_cost = cost, selected = lag;
        }
        if (!--reference_beat || beat - reference_beat > MAX_REFERENCE_BEATS) return selected;
        lag = workspace->beats[beat] - workspace->beats[reference_beat] - 1;
        max_lag = lag + 2;
    }
}
