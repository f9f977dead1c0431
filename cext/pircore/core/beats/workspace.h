/* Internal to beats/: the layouts of `scratch` and `template_state`, and shared arithmetic. beats.h
 * defines the units (level, score, tick). */
#ifndef PIR_WORKSPACE_H
#define PIR_WORKSPACE_H

#include "beats/beats.h"

#ifdef __ARM_FEATURE_SIMD32
#include <arm_acle.h>
typedef int32_t PIR_ALIGNED(2) PIR_MAY_ALIAS beats_int16_pair;
#endif

/* The native module is loaded into the node's heap, so code that runs once per window is optimized
 * for size. Per-sample loops are excluded from inlining, so that they stay optimized for speed. */
#define BEATS_OPTIMIZE_SIZE PIR_COLD
#define BEATS_OPTIMIZE_SPEED PIR_NOINLINE PIR_HOT
#define BEATS_INLINE static inline PIR_ALWAYS_INLINE

enum {
    BEATS_MAX_SAMPLES = 1040,
    BEATS_MAX_CODE = (1 << 24) - 1,
    /* Repeats of the last sample, so that features can be computed for a peak near the end. */
    BEATS_PADDING = 48,
    BEATS_SIGNAL_LENGTH = PIR_TAIL_SAMPLES + BEATS_MAX_SAMPLES + BEATS_PADDING,
    /* Levels and missing-sample counts are stored per block of 8 samples (64 ms). */
    BEATS_BLOCKS = BEATS_SIGNAL_LENGTH / 8,
    /* Blocks of padding at each end of a band's levels, filled with its baseline level. */
    BEATS_MARGIN_BLOCKS = 16,
    BEATS_TEMPLATE_LENGTH = 16,
    /* The interval histogram has 16 bins per octave, from 0.2 to 3.2 s. */
    BEATS_BINS = 64,
    BEATS_FIRST_BIN = 105,
    BEATS_TICKS_PER_SECOND = 500,
    /* Saturation limit of features and scores. */
    BEATS_FEATURE_LIMIT = 127,
    /* The score used in a feature when the peak that it refers to does not exist. */
    BEATS_ABSENT_SCORE = -96,
    /* Columns of a peak row: twice the high and low bands' levels above the mid band's. */
    BEATS_SHARPNESS_FEATURE = 2,
    BEATS_WIDTH_FEATURE = 3,
};

enum { BEATS_HIGH_BAND, BEATS_MID_BAND, BEATS_LOW_BAND, BEATS_BANDS };

typedef struct {
    int16_t slopes[BEATS_TEMPLATE_LENGTH]; /* first differences, Euclidean norm 1024 */
    int16_t level;
    int16_t weight; /* stored: decaying beat count, Q4; window_template: mean correlation, Q6 */
} beats_template;

typedef struct {
    beats_template templates[2]; /* in descending order of weight */
    int16_t interval_histogram[BEATS_BINS];
    int16_t interval;   /* mean interval in ticks */
    int16_t dispersion; /* see PIR_TEMPLATE_DISPERSION_INDEX */
} beats_template_state;

typedef struct {
    int16_t index; /* index into `signal` */
    int16_t level;
    int16_t score;
    int8_t correlation;         /* with window_template, Q6 */
    int8_t history_correlation; /* with the best-matching stored template, Q6 */
} beats_peak;

typedef struct {
    int16_t rows[PIR_MAX_ROWS][PIR_ROW_LENGTH];
    int16_t times[PIR_MAX_ROWS];
    int16_t scores[PIR_MAX_ROWS];
    beats_peak peaks[PIR_MAX_ROWS];
    int16_t signal[BEATS_SIGNAL_LENGTH];
    uint8_t levels[BEATS_BANDS][BEATS_BLOCKS + 2 * BEATS_MARGIN_BLOCKS];
    uint8_t missing_counts[BEATS_BLOCKS];
    /* The relative frequency of each interval bin as a level: [0] this window, [1] history. */
    uint8_t interval_levels[2][BEATS_BINS];
    /* Indices of the peaks accepted as beats, and the weight (0 to 32) of the interval that starts
     * at each. */
    uint8_t beats[PIR_MAX_ROWS];
    uint8_t weights[PIR_MAX_ROWS];
    beats_template window_template;
    uint16_t sample_count, row_count, peak_count, beat_count;
    uint8_t is_ppg;
    int8_t gain_log2; /* signal = (code - minimum code) * 2^gain_log2 */
    int16_t baseline_levels[BEATS_BANDS];
    int16_t peak_level;                           /* level of a typical peak */
    int16_t present_count;                        /* samples that are not missing */
    int16_t template_confidence;                  /* 0 to 64 */
    int16_t history_interval, history_dispersion; /* copied from the template state */
    int16_t interval, dispersion;                 /* of this window */
    int16_t wide_correlation;                     /* mean correlation of the wide segments, Q6 */
} beats_workspace;

/* Return the workspace stored in `scratch`, or null if `scratch` is too small, is not word aligned,
 * or contains a count or an index that is out of range. */
beats_workspace *beats_validate_workspace(pir_buffer scratch);

/* Return 16 * log2(value), interpolated linearly between powers of two, or 0 if value < 2. */
int32_t beats_compute_level(int32_t value);

/* Return the maximum or the mean level of `band` (below BEATS_BANDS) over blocks `first` to `last`
 * inclusive, clamped to the signal. An empty range gives the band's baseline level, which is also
 * the lower bound of the maximum. */
int32_t beats_get_max_level(const beats_workspace *workspace, int32_t band, int32_t first,
                            int32_t last);
int32_t beats_get_mean_level(const beats_workspace *workspace, int32_t band, int32_t first,
                             int32_t last);

/* Write the last 12 context features of every peak's row, from the peaks' times and scores and the
 * interval histogram of `template_state`. */
void beats_extract_rhythm_features(beats_workspace *workspace,
                                   const beats_template_state *template_state);
/* Blend this window's intervals into `template_state` with `blend_weight` (Q6, 0 to 64). */
void beats_update_interval_history(const beats_workspace *workspace,
                                   beats_template_state *template_state, int32_t blend_weight);

BEATS_INLINE int32_t beats_abs(int32_t a) { return a < 0 ? -a : a; }
BEATS_INLINE int32_t beats_min(int32_t a, int32_t b) { return a < b ? a : b; }
BEATS_INLINE int32_t beats_max(int32_t a, int32_t b) { return a > b ? a : b; }

BEATS_INLINE int32_t beats_clamp(int32_t value, int32_t low, int32_t high) {
    return beats_min(beats_max(value, low), high);
}

/* Return the square root of `value` (at least 1), by three Newton iterations. */
BEATS_INLINE int32_t beats_compute_square_root(uint32_t value) {
    value |= 1;
    uint32_t root = 1u << (32 - pir_count_leading_zeros(value)) / 2;
    for (int32_t i = 0; i < 3; i++) root = (root + value / root + 1) / 2;
    return (int32_t)root;
}

BEATS_INLINE int32_t beats_get_beat_time(const beats_workspace *workspace, int32_t beat) {
    return workspace->times[workspace->beats[beat]];
}

/* Return the ticks from `beat` to the next beat (at least 1). */
BEATS_INLINE int32_t beats_get_interval(const beats_workspace *workspace, int32_t beat) {
    int32_t start = beats_get_beat_time(workspace, beat);
    return beats_max(beats_get_beat_time(workspace, beat + 1) - start, 1);
}

/* Saturate `count` features to -128..127 and store them in `row`. */
BEATS_INLINE void beats_store_features(int16_t *row, const int32_t *features, int32_t count) {
    PIR_UNROLL(16)
    for (int32_t i = 0; i < count; i++) {
#ifdef __ARM_FEATURE_SIMD32
        row[i] = (int16_t)__ssat(features[i], 8);
#else
        row[i] = (int16_t)beats_clamp(features[i], -BEATS_FEATURE_LIMIT - 1, BEATS_FEATURE_LIMIT);
#endif
    }
}

/* Map `score` to a weight from 0 to 64, a linear approximation of its probability in Q6. */
BEATS_INLINE int32_t beats_score_to_weight(int32_t score) { return beats_clamp(score + 32, 0, 64); }

/* Return the histogram bin (0 to BEATS_BINS - 1) of `interval`, which is in ticks. */
BEATS_INLINE int32_t beats_get_interval_bin(int32_t interval) {
    return beats_clamp(beats_compute_level(interval) - BEATS_FIRST_BIN, 0, BEATS_BINS - 1);
}

/* Return log2 of the decimation factor: a PPG is decimated by 4, an ECG is not. */
BEATS_INLINE int32_t beats_get_decimation_shift(const beats_workspace *workspace) {
    return workspace->is_ppg ? 2 : 0;
}

/* Return the block that contains element `index` of the signal. */
BEATS_INLINE int32_t beats_get_block_index(const beats_workspace *workspace, int32_t index) {
    return index >> (3 - beats_get_decimation_shift(workspace));
}

/* Return the lowest signal index at which a peak is accepted. */
BEATS_INLINE int32_t beats_get_min_peak_index(const beats_workspace *workspace) {
    return workspace->is_ppg ? 14 : 40;
}

/* Return `sum` plus the dot product of 8 elements of `a` and `b`, modulo 2^32. */
BEATS_INLINE int32_t beats_dot8(const int16_t *a, const int16_t *b, int32_t sum) {
#ifdef __ARM_FEATURE_SIMD32
    const beats_int16_pair *x = (const beats_int16_pair *)a, *y = (const beats_int16_pair *)b;
    return __smlad(x[3], y[3], __smlad(x[2], y[2], __smlad(x[1], y[1], __smlad(x[0], y[0], sum))));
#else
    uint32_t total = (uint32_t)sum;
    for (int32_t i = 0; i < 8; i++) total += (uint32_t)(a[i] * b[i]);
    return (int32_t)total;
#endif
}

#endif
