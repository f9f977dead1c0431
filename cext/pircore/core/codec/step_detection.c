/* Detects the quantization step of a rescaled recording.
 *
 * A recording is often stored at a finer resolution than it was sampled. If it uses only every
 * 2.56th code, coding grid indices instead of codes saves log2(2.56) bits per sample. Codes that
 * are off the fitted grid are transmitted with corrections, so a poor fit increases the size but
 * remains lossless. */
#include "codec/codec_internal.h"

enum {
    MAX_SAMPLE_BITS = 16,
    SPAN_BITS = 12,
    PRECHECK_SAMPLES = 128,
    MIN_DISTINCT_CODES = 16,
    FRACTION_BITS = CODEC_GRID_FRACTION_BITS,
    INVERSE_FRACTION_BITS = 32 - FRACTION_BITS
};

_Static_assert(CODEC_GRID_SPAN == 1 << SPAN_BITS, "SPAN_BITS must match CODEC_GRID_SPAN");

/* List the distinct codes in ascending order, as offsets from `origin`. Returns their number, or 0
 * if the samples cannot lie on a grid. */
CODEC_INNER_LOOP static uint32_t list_distinct_codes(codec_workspace *workspace, int32_t origin) {
    const int32_t *sample = workspace->samples, *end = workspace->end;
    if (end - sample <= PRECHECK_SAMPLES) return 0;
    /* A difference of +/-1 rules out a grid, and occurs early in most signals. */
    for (int i = 0; i < PRECHECK_SAMPLES; i++) {
        if ((((uint32_t)sample[i + 1] - sample[i] + 1) & ~2u) == 0) return 0;
    }
    codec_clear_memory(workspace->is_code_used, sizeof workspace->is_code_used);
    /* A missing or out-of-span sample saturates to the first or the last entry. */
    do
        workspace->is_code_used[CODEC_SATURATE_UNSIGNED((int32_t)((uint32_t)*sample - origin),
                                                        SPAN_BITS)] = 1;
    while (++sample != end);
    if (workspace->is_code_used[0] || workspace->is_code_used[CODEC_GRID_SPAN - 1]) return 0;

    uint16_t *next_code = workspace->distinct_codes;
    for (uint32_t block_start = 0; block_start < CODEC_GRID_SPAN; block_start += 16) {
        const uint32_t PIR_MAY_ALIAS *words =
            (const void *)(workspace->is_code_used + block_start);
        if (PIR_EXPECT(!(words[0] | words[1] | words[2] | words[3]), 1)) continue;
        if (next_code > workspace->distinct_codes + CODEC_MAX_DISTINCT_CODES - 16) return 0;
        for (uint32_t index = block_start; index < block_start + 16; index++)
            *next_code = index, next_code += workspace->is_code_used[index];
    }
    return next_code - workspace->distinct_codes;
}

CODEC_OPTIMIZE_SIZE int codec_write_grid(codec_workspace *workspace) {
    if (workspace->bits > MAX_SAMPLE_BITS || (uint32_t)workspace->samples[0] >> workspace->bits)
        return 0;
    const int32_t first = workspace->samples[0];
    const int32_t origin = first > CODEC_GRID_SPAN / 2 ? first - CODEC_GRID_SPAN / 2 : -1;
    const uint32_t count = list_distinct_codes(workspace, origin), half_count = count / 2;
    const uint16_t *distinct_codes = workspace->distinct_codes;
    if (count < MIN_DISTINCT_CODES) return 0;

    /* The smallest gaps between codes are one step each. Estimate step = gap_sum / step_count. */
    uint32_t gap_sum = 0, step_count = 0, min_gap = CODEC_GRID_SPAN;
    for (uint32_t i = 1; i < count; i++) {
        uint32_t gap = distinct_codes[i] - distinct_codes[i - 1];
        if (2 * gap > 3 * min_gap) continue;
        if (3 * gap < 2 * min_gap) gap_sum = step_count = 0;
        if (gap < min_gap) min_gap = gap;
        gap_sum += gap;
        step_count++;
    }
    if (min_gap < 2) return 0;

    /* Assign a grid index to each code while refining the estimate, then fit a line through the
     * means of the lower and the upper half (Wald's method). */
    uint32_t grid_index = 0, code_sum = 0, index_sum = 0, lower_code_sum = 0, lower_index_sum = 0;
    for (uint32_t i = 1; i < 2 * half_count; i++) {
        uint32_t gap = distinct_codes[i] - distinct_codes[i - 1],
                 steps = (gap * step_count + gap_sum / 2) / gap_sum;
        if (i == half_count) lower_code_sum = code_sum, lower_index_sum = index_sum;
        gap_sum += gap;
        step_count += steps;
        grid_index += steps;
        code_sum += distinct_codes[i] - distinct_codes[0];
        index_sum += grid_index;
    }
    const uint32_t rise = code_sum - 2 * lower_code_sum, run = index_sum - 2 * lower_index_sum;
    const uint32_t step = ((rise << 7) / run << 7) + ((rise << 7) % run << 7) / run;
    if (step >> CODEC_STEP_BITS || step < 3 << (FRACTION_BITS - 1)) return 0;
    /* The terms wrap modulo 2^32, but their difference fits. Adding 1/2 rounds to nearest. */
    const int32_t intercept =
        (int32_t)((code_sum << FRACTION_BITS) - index_sum * step) / (int32_t)(2 * half_count) +
        (1 << (FRACTION_BITS - 1));
    const uint32_t base = origin + distinct_codes[0] + (intercept >> FRACTION_BITS);
    const uint32_t phase =
        (intercept & ((1 << FRACTION_BITS) - 1)) >> (FRACTION_BITS - CODEC_PHASE_BITS);
    if (base >> workspace->bits) return 0;

    codec_range_encoder *encoder = &workspace->encoder;
    codec_write_bits(encoder, CODEC_MODE_GRID, 2);
    codec_write_bits(encoder, base, workspace->bits);
    codec_write_bits(encoder, phase, CODEC_PHASE_BITS);
    codec_write_bits(encoder, step, CODEC_STEP_BITS);
    workspace->multiplier = UINT32_MAX / step;
    workspace->offset = (1 << (INVERSE_FRACTION_BITS - 1)) - base * workspace->multiplier;
    workspace->shift = INVERSE_FRACTION_BITS;
    int32_t previous_index = -1, last_corrected_index = -1;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t code = origin + distinct_codes[i];
        int32_t index = (code * workspace->multiplier + workspace->offset) >> INVERSE_FRACTION_BITS;
        int32_t correction = code - base - codec_get_grid_value(index, step, phase);
        if (index <= previous_index || index >= CODEC_GRID_POINTS) return 0;
        previous_index = index;
        if (!correction) continue;
        codec_write_bits(encoder, 1, 1);
        codec_write_bits(encoder, correction < 0, 1);
        codec_write_gamma(encoder, pir_abs(correction));
        codec_write_gamma(encoder, index - last_corrected_index);
        last_corrected_index = index;
    }
    codec_write_bits(encoder, 0, 1);
    return 1;
}
