/* The signal model shared by the encoder and the decoder. docs/reference/protocol/codec.md
 * specifies it.
 *
 * The model operates on first differences. Each is predicted by a 4-tap short-term predictor plus a
 * long-term predictor (LTP) that refers to an earlier beat. An adaptive estimate of the residual's
 * scale sets the width of the distribution used for range coding. All weights come from a trained
 * profile that is selected per window, so the model needs no adaptation period. */
#ifndef PIR_CODEC_MODEL_H
#define PIR_CODEC_MODEL_H

#include "codec/codec_tables.h"
#include "span.h"

enum {
    CODEC_MAX_SAMPLES = 1040,
    CODEC_MISSING = -1,
    CODEC_TAPS = 4,
    /* One ADC code in the Q10 format of predictions and residuals. */
    CODEC_Q10_ONE = 1 << 10,
    /* The LTP lag changes only at block boundaries. It may refer to at most CODEC_HISTORY_PADDING
     * positions before the first difference. */
    CODEC_BLOCK_LENGTH = 32,
    CODEC_HISTORY_PADDING = 40,
    CODEC_GRID_FRACTION_BITS = 14,
    CODEC_GRID_POINTS = 8192,
    /* The range coder renormalizes when its range falls below this value. */
    CODEC_MIN_RANGE = 1 << 24,
    CODEC_CHUNK_BITS = 12,
};

/* Widths of the header fields in bits. */
enum {
    CODEC_PROFILE_BITS = 4,
    CODEC_SCALE_EXPONENT_BITS = 4,
    CODEC_SHIFT_BITS = 3,
    CODEC_ESCAPE_BITS = 4,
    CODEC_STEP_BITS = 22,
    CODEC_PHASE_BITS = 5,
};

/* The mapping from samples to the quantized values whose differences are coded. */
typedef enum { CODEC_MODE_RAW, CODEC_MODE_DIRECT, CODEC_MODE_SHIFTED, CODEC_MODE_GRID } codec_mode;

typedef struct {
    int16_t taps[CODEC_TAPS]; /* Q10, oldest difference first */
    /* Q8 weights of the current scale, the residual and the mean residual in the next scale. */
    uint8_t scale_weight, error_weight, mean_weight;
    /* Q8 fraction of the residual that is added to the LTP history when the lag is 0, and when it
     * is not. An ltp_initial_gain of 0 disables long-term prediction. */
    uint8_t ltp_initial_gain, ltp_update_gain;
} codec_profile;

/* A profile's scale weights widened to words, which the Cortex-M4 loads in pairs. */
typedef struct {
    uint32_t scale_weight, error_weight, mean_weight, min_scale;
} codec_scale_weights;

typedef struct {
    uint32_t scale;     /* Q8 ADC codes */
    uint32_t error_sum; /* 32 times the moving average of the residual magnitude, Q8 */
} codec_scale_state;

/* Return 1 if `count` is at most `capacity` and CODEC_MAX_SAMPLES, and `bits` is 8 to 19. */
static inline int codec_is_valid_channel(uint32_t capacity, int32_t count, int32_t bits) {
    return (uint32_t)count <= capacity && (uint32_t)count <= CODEC_MAX_SAMPLES && bits >= 8 &&
           bits <= 19;
}

/* Return the number of significant bits in `value`, which must not be 0. */
static inline int codec_get_bit_length(uint32_t value) { return 32 - pir_count_leading_zeros(value); }

static inline int32_t codec_clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

#ifdef __ARM_FEATURE_SIMD32
typedef int32_t PIR_ALIGNED(2) PIR_MAY_ALIAS codec_int16_pair;
#define CODEC_SATURATE(value, bits) ((int32_t)__builtin_arm_ssat(value, bits))
#define CODEC_SATURATE_UNSIGNED(value, bits) __builtin_arm_usat(value, bits)
#else
#define CODEC_SATURATE(value, bits) codec_clamp(value, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)
#define CODEC_SATURATE_UNSIGNED(value, bits) ((uint32_t)codec_clamp(value, 0, (1 << bits) - 1))
#endif

/* Return the dot product of four elements of `a` and `b`, modulo 2^32. */
static inline int32_t codec_dot4(const int16_t *a, const int16_t *b) {
    uint32_t sum = 0;
#ifdef __ARM_FEATURE_SIMD32
    const codec_int16_pair *p = (const codec_int16_pair *)a, *q = (const codec_int16_pair *)b;
    sum = __builtin_arm_smuad(p[0], q[0]);
    sum = __builtin_arm_smlad(p[1], q[1], sum);
#else
    for (int i = 0; i < CODEC_TAPS; i++) sum += (uint32_t)(a[i] * b[i]);
#endif
    return (int32_t)sum;
}

/* Return the Q10 prediction of *difference from the four elements before it. */
static inline int32_t codec_predict_short_term(const int16_t *taps, const int16_t *difference) {
    return codec_dot4(taps, difference - CODEC_TAPS);
}

/* Return the initial scale state for the header's scale `exponent` (0 to 15). */
static inline codec_scale_state codec_init_scale_state(uint32_t exponent) {
    return (codec_scale_state){128u << exponent, 1024u << exponent};
}

static inline codec_scale_weights codec_get_scale_weights(const codec_profile *profile) {
    return (codec_scale_weights){profile->scale_weight, profile->error_weight, profile->mean_weight,
                                 CODEC_MIN_SCALE << 8};
}

/* Convert an LTP history value (Q4 ADC codes) to its Q10 contribution to the prediction. */
static inline int32_t codec_predict_long_term(int32_t ltp_value) {
    return ltp_value * (CODEC_Q10_ONE / 16);
}

/* Return the LTP history value (Q4) for the current position, from the lagged `ltp_value` (Q4) and
 * the residual `error` (Q10). `gain` is 4 times one of the profile's LTP gains. */
static inline int16_t codec_update_ltp(int16_t gain, int32_t ltp_value, int32_t error) {
#ifdef __ARM_FEATURE_SIMD32
    return CODEC_SATURATE(__builtin_arm_smlawb(error, gain, ltp_value), 16);
#else
    return CODEC_SATURATE(ltp_value + (int32_t)((int64_t)error * gain >> 16), 16);
#endif
}

/* Update `scale_state` with the residual `error` (Q10). */
static inline void codec_update_scale(const codec_scale_weights *scale_weights,
                                      codec_scale_state *scale_state, int32_t error) {
    uint32_t magnitude = CODEC_SATURATE_UNSIGNED(pir_abs(error) >> 2, 20),
             mean = scale_state->error_sum >> 5;
    int32_t sum = scale_weights->min_scale + mean * scale_weights->mean_weight +
                  scale_state->scale * scale_weights->scale_weight +
                  magnitude * scale_weights->error_weight;
    scale_state->error_sum += magnitude - mean;
    scale_state->scale = CODEC_SATURATE_UNSIGNED(sum >> 8, 20);
}

/* Return the Q10 residual magnitude below which the cumulative distribution function (CDF) is
 * defined, for a Q8 `scale`. */
static inline uint32_t codec_get_cdf_support(uint32_t scale) { return scale * 32; }

/* Return the factor that maps a Q10 residual within the CDF's support to a CDF position, which
 * spans the int32 range. */
static inline int32_t codec_get_inverse_scale(uint32_t scale) { return (1u << 26) / scale; }

/* Return `range` times the CDF at `position`, by linear interpolation. Each table entry holds the
 * cumulative probability at a segment's start in its high 16 bits, and the segment's probability in
 * its low 16 bits. */
static inline uint32_t codec_evaluate_cdf(const uint32_t *cdf_center, int32_t position,
                                          uint32_t range) {
    uint32_t entry = cdf_center[position >> (32 - CODEC_SEGMENT_BITS)];
    uint32_t fraction = (uint32_t)position << CODEC_SEGMENT_BITS >> 16;
    return (uint64_t)(entry + (entry & 0xFFFF) * fraction) * range >> 32;
}

/* Return the size of the escape interval at the bottom of `range`. It signals a difference that is
 * coded verbatim. */
static inline uint32_t codec_get_escape_range(uint32_t range) {
    return range >> CODEC_ESCAPE_SHIFT;
}

/* Return the offset in ADC codes of `grid_index` from the grid's base, before any correction.
 * `step` is Q14 and `phase` is Q5. */
static inline int32_t codec_get_grid_value(uint32_t grid_index, uint32_t step, uint32_t phase) {
    return (grid_index * step + (phase << (CODEC_GRID_FRACTION_BITS - CODEC_PHASE_BITS))) >>
           CODEC_GRID_FRACTION_BITS;
}

/* Return the number of final bytes (1 or 2) that make decoding independent of any following
 * data. */
static inline int codec_count_flush_bytes(uint32_t range) {
    return range < 2 * CODEC_MIN_RANGE ? 2 : 1;
}

extern const codec_profile codec_profiles[CODEC_PROFILE_COUNT];
extern const uint32_t codec_cdf[1 << CODEC_SEGMENT_BITS];
#define CODEC_CDF_CENTER (codec_cdf + (1 << CODEC_SEGMENT_BITS) / 2)

#endif
