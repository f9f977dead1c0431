/* Declarations shared by the source files of the encoder. */
#ifndef PIR_CODEC_INTERNAL_H
#define PIR_CODEC_INTERNAL_H

#include "codec/codec_model.h"

/* CODEC_OPTIMIZE_SIZE marks code that runs a few times per window, where heap use matters more than
 * speed. CODEC_INNER_LOOP marks per-sample loops, where instruction scheduling before register
 * allocation would cause spills. */
#if defined(__arm__) && !defined(__clang__)
#define CODEC_OPTIMIZE_SIZE __attribute__((noinline, optimize("Os")))
#define CODEC_INNER_LOOP __attribute__((noinline, optimize("no-schedule-insns")))
#else
#define CODEC_OPTIMIZE_SIZE
#define CODEC_INNER_LOOP
#endif

enum {
    CODEC_MAX_BEATS = CODEC_MAX_SAMPLES / CODEC_BLOCK_LENGTH + 1,
    CODEC_FEATURES = 2 * CODEC_TAPS,
    CODEC_FIXED_PREDICTORS = 5,
    /* Number of differences compared when matching two beats. */
    CODEC_MATCH_LENGTH = 8,
    CODEC_MAX_DISTINCT_CODES = 640,
    /* Width in ADC codes of the grid search range, which is centered on the first sample. */
    CODEC_GRID_SPAN = 4096,
};

/* Range encoder state. On overflow `next` stays at `end`, and the output is invalid. */
typedef struct {
    uint32_t low, range;
    uint8_t *next, *end, *start;
} codec_range_encoder;

/* Encoder state, stored in the caller's scratch buffer. */
typedef struct PIR_MAY_ALIAS {
    codec_range_encoder encoder;
    /* Stored here so that the inner loop addresses all of its state from one base register. */
    codec_scale_weights scale_weights;
    int16_t taps[CODEC_TAPS];
    int32_t gain;
    codec_scale_state scale_state;
    const uint32_t *cdf_center;
    const int32_t *samples, *end;
    uint32_t bits;
    /* A sample's quantized value is (sample * multiplier + offset) >> shift. */
    uint32_t multiplier, offset, shift;
    /* Over the samples that are not missing: their number, the first quantized value, the largest
     * sum of squares of a pair of differences, and the number of pairs above the beat threshold. */
    uint32_t present_count, first_value, max_energy, steep_count;
    uint32_t beat_count;
    int16_t features[CODEC_FEATURES];
    int16_t beats[CODEC_MAX_BEATS + 1];
    int16_t zero_padding[CODEC_MATCH_LENGTH], differences[CODEC_MAX_SAMPLES];
    _Alignas(4) union {
        int16_t ltp_history[CODEC_HISTORY_PADDING + CODEC_MAX_SAMPLES + 8];
        struct {
            uint8_t is_code_used[CODEC_GRID_SPAN];
            uint16_t distinct_codes[CODEC_MAX_DISTINCT_CODES];
        };
    };
} codec_workspace;

_Static_assert(sizeof(codec_workspace) + 4 <= PIR_SCRATCH_BYTES,
               "codec_workspace must fit in scratch");

/* Zero `bytes` bytes, rounded up to a multiple of 16, at the word-aligned address `memory`. */
void codec_clear_memory(void *memory, uint32_t bytes);
/* Encode the subinterval [start, start + size) of the current range. `size` is at least 1. */
void codec_encode_interval(codec_range_encoder *encoder, uint32_t start, uint32_t size);
/* Encode the low `width` (0 to 32) bits of `value` with uniform probability. */
void codec_write_bits(codec_range_encoder *encoder, uint32_t value, int width);
/* Encode `value` (at least 1) in the Elias gamma code. */
void codec_write_gamma(codec_range_encoder *encoder, uint32_t value);

/* Append the top byte of `low` to the output, unless the output is full. */
static inline void codec_emit_byte(codec_range_encoder *encoder, uint32_t low) {
    uint8_t *next = encoder->next;
    if (PIR_EXPECT(next == encoder->end, 0)) return;
    encoder->next = next + 1;
    *next = low >> 24;
}

/* Add a carry to the bytes already written, unless the output is full. */
static inline void codec_propagate_carry(codec_range_encoder *encoder) {
    if (encoder->next == encoder->end) return;
    for (uint8_t *byte = encoder->next; !++*--byte;) {
    }
}

/* If the samples lie on a uniform grid, write the mode and the grid, set the workspace's quantizer
 * and return 1. Otherwise return 0; the caller must then reset the encoder. */
int codec_write_grid(codec_workspace *workspace);

/* Compute the differences between the quantized values of consecutive non-missing samples. Returns
 * -1 if a sample is out of range. If a difference does not fit in int16, returns a value above
 * INT16_MAX with the bit length of the largest magnitude; otherwise 0 to INT16_MAX. */
int32_t codec_compute_differences(codec_workspace *workspace);
/* Store the indices of probable beat onsets in beats[1..beat_count], and set max_energy and
 * steep_count. Requires the differences of at least two samples. */
void codec_find_beats(codec_workspace *workspace);
/* Compute the window's features and return the index (0 to 15) of the profile with the highest
 * linear score. Requires codec_find_beats. */
uint32_t codec_select_profile(codec_workspace *workspace);
/* Return the LTP lag, in samples, that best matches `beat` (2 to beat_count), or 0 if no earlier
 * beat predicts it. `lag` is the lag in use. */
uint32_t codec_select_lag(const codec_workspace *workspace, uint32_t beat, uint32_t lag);

/* Return the index of the first difference of the block from which the lag of `beat` applies. */
static inline uint32_t codec_get_beat_block_start(const codec_workspace *workspace, uint32_t beat) {
    return (workspace->beats[beat] - (CODEC_HISTORY_PADDING - CODEC_BLOCK_LENGTH)) &
           -CODEC_BLOCK_LENGTH;
}

#endif
