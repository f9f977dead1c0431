/* Detects candidate peaks and computes their amplitude features in three frequency bands. */
#include "beats/workspace.h"

/* A peak is discarded if it is this many levels (a factor of 8) below another within 0.4 s. */
enum { MASKING_LEVEL = 48 };

/* Return the output of a band filter at `center`. The ECG bands are absolute second differences
 * with peak response near 22, 13 and 7 Hz. The PPG bands are the absolute second difference and the
 * first differences over 64 ms and 192 ms. */
BEATS_INLINE int32_t compute_band_amplitude(const int16_t *center, int32_t band, int32_t is_ppg) {
    if (!is_ppg) return beats_abs(2 * center[0] - center[-(2 << band)] - center[2 << band]);
    if (band == BEATS_HIGH_BAND) return beats_abs(2 * center[0] - center[-1] - center[1]);
    return band == BEATS_MID_BAND ? center[1] - center[-1] : center[3] - center[-3];
}

BEATS_INLINE uint8_t *get_band_levels(beats_workspace *workspace, int32_t band) {
    return workspace->levels[band] + BEATS_MARGIN_BLOCKS;
}

/* Compute each band's level per block, and write the indices of the mid band's local maxima that
 * are more than min_distance samples apart to `candidates`. Returns their number. */
BEATS_INLINE int32_t scan_signal(beats_workspace *workspace, int16_t *candidates, int32_t is_ppg) {
    const int32_t block_length = is_ppg ? 2 : 8, min_distance = is_ppg ? 4 : 9;
    int32_t block_count = (PIR_TAIL_SAMPLES + workspace->sample_count + 7) >> 3,
            first = beats_get_min_peak_index(workspace);
    /* One ADC code is added to every amplitude, so that a noiseless signal has a baseline. */
    int32_t code_amplitude = 1 << beats_clamp(workspace->gain_log2, 0, 13);
    int32_t count = 0, best_amplitude = 0, best_index = -min_distance;
    for (int32_t block = 2; block < block_count; block++) {
        const int16_t *center = workspace->signal + block * block_length;
        int32_t high_band = 0, mid_band = 0, low_band = 0, offset = 0;
        PIR_UNROLL(8)
        for (int32_t i = 0; i < block_length; i++) {
            int32_t amplitude = compute_band_amplitude(center + i, BEATS_MID_BAND, is_ppg);
            if (amplitude > mid_band) mid_band = amplitude, offset = i;
            high_band =
                beats_max(high_band, compute_band_amplitude(center + i, BEATS_HIGH_BAND, is_ppg));
            if (i % 4 == 1)
                low_band = beats_max(low_band, beats_abs(compute_band_amplitude(
                                                   center + i, BEATS_LOW_BAND, is_ppg)));
        }
        get_band_levels(workspace, BEATS_HIGH_BAND)[block] =
            (uint8_t)beats_compute_level(high_band + code_amplitude);
        get_band_levels(workspace, BEATS_MID_BAND)[block] =
            (uint8_t)beats_compute_level(mid_band + code_amplitude);
        get_band_levels(workspace, BEATS_LOW_BAND)[block] =
            (uint8_t)beats_compute_level(low_band + code_amplitude);
        int32_t index = block * block_length + offset, is_near = index - best_index <= min_distance;
        if (index < first || mid_band <= (is_near ? best_amplitude : code_amplitude / 2)) continue;
        if (mid_band <
            compute_band_amplitude(center + (offset ? block_length : -1), BEATS_MID_BAND, is_ppg))
            continue;
        if (!is_near) count++;
        candidates[count - 1] = (int16_t)index;
        best_amplitude = mid_band, best_index = index;
    }
    return count;
}

/* Call scan_signal with a constant `is_ppg`, so that it is specialized for each sensor. */
static BEATS_OPTIMIZE_SPEED int32_t find_candidates(beats_workspace *workspace,
                                                    int16_t *candidates) {
    return workspace->is_ppg ? scan_signal(workspace, candidates, 1)
                             : scan_signal(workspace, candidates, 0);
}

static BEATS_OPTIMIZE_SPEED int32_t get_amplitude(const beats_workspace *workspace, int32_t index,
                                                  int32_t band) {
    return compute_band_amplitude(workspace->signal + index, band, workspace->is_ppg);
}

/* Return the third highest of the four quarters' maximum levels, which is robust to two artifacts
 * or one pause. */
static int32_t estimate_peak_level(const beats_workspace *workspace, int32_t band) {
    int32_t quarter_blocks = (workspace->sample_count + 31) >> 5, lowest = 255, second_lowest = 255;
    for (int32_t i = 0, first_block = PIR_TAIL_SAMPLES / 8; i < 4;
         i++, first_block += quarter_blocks) {
        int32_t maximum =
            beats_get_max_level(workspace, band, first_block, first_block + quarter_blocks - 1);
        second_lowest = beats_min(second_lowest, beats_max(lowest, maximum));
        lowest = beats_min(lowest, maximum);
    }
    return second_lowest;
}

/* Set the band's baseline to the mean level of the blocks that contain samples, and assign it to
 * the empty blocks and the margins. */
static void compute_baseline_level(beats_workspace *workspace, int32_t band) {
    uint8_t *levels = get_band_levels(workspace, band);
    int32_t block_count = (PIR_TAIL_SAMPLES + workspace->sample_count + 7) >> 3, sum = 0,
            valid_count = 0;
    for (int32_t i = 2; i < block_count; i++) {
        if (workspace->missing_counts[i] < 8) sum += levels[i], valid_count++;
    }
    int32_t baseline = sum / beats_max(valid_count, 1);
    workspace->baseline_levels[band] = (int16_t)baseline;
    for (int32_t i = 0; i < BEATS_MARGIN_BLOCKS + 2; i++)
        levels[1 - i] = levels[block_count + i] = (uint8_t)baseline;
    for (int32_t i = 2; valid_count < block_count - 2 && i < block_count; i++) {
        if (workspace->missing_counts[i] >= 8) levels[i] = (uint8_t)baseline;
    }
}

/* Return the peak's time in ticks by parabolic interpolation, corrected for the filters' delay. */
static int32_t interpolate_peak_time(const beats_workspace *workspace, int32_t index) {
    int32_t before = get_amplitude(workspace, index - 1, BEATS_MID_BAND),
            after = get_amplitude(workspace, index + 1, BEATS_MID_BAND);
    int32_t curvature =
        beats_max(2 * get_amplitude(workspace, index, BEATS_MID_BAND) - before - after, 1);
    int32_t ticks_per_sample = 4 << beats_get_decimation_shift(workspace);
    int32_t twice_offset = beats_clamp(ticks_per_sample * (after - before) / curvature,
                                       -ticks_per_sample, ticks_per_sample);
    return index * ticks_per_sample + ((twice_offset + 1) >> 1) + (workspace->is_ppg ? 8 : 2) -
           4 * PIR_TAIL_SAMPLES;
}

static BEATS_OPTIMIZE_SPEED int32_t get_max_of_5(const uint8_t *levels) {
    int32_t max_level = beats_max(beats_max(levels[0], levels[1]), levels[2]);
    return beats_max(beats_max(max_level, levels[3]), levels[4]);
}

static BEATS_OPTIMIZE_SPEED int32_t get_mean_of_11(const uint8_t *levels) {
    uint32_t sum = 0;
    PIR_UNROLL(11)
    for (int32_t i = -5; i <= 5; i++) sum += levels[i];
    return (int32_t)(sum / 11);
}

/* Append the peak at signal index `index` and its feature row, unless a larger peak masks it. */
static void append_peak(beats_workspace *workspace, int32_t index, int32_t high_band_peak_level) {
    int32_t block = beats_get_block_index(workspace, index), radius = workspace->is_ppg ? 1 : 2,
            band_levels[BEATS_BANDS];
    const uint8_t *high_levels = get_band_levels(workspace, BEATS_HIGH_BAND) + block,
                  *mid_levels = get_band_levels(workspace, BEATS_MID_BAND) + block;
    int32_t before = get_max_of_5(mid_levels - 6), after = get_max_of_5(mid_levels + 2);
    if (*mid_levels < beats_max(before, after) - MASKING_LEVEL) return;
    for (int32_t band = 0; band < BEATS_BANDS; band++) {
        int32_t maximum = get_amplitude(workspace, index, band);
        if (band != BEATS_MID_BAND) {
            maximum = beats_max(maximum, get_amplitude(workspace, index - radius, band));
            maximum = beats_max(maximum, get_amplitude(workspace, index + radius, band));
        }
        band_levels[band] = beats_compute_level(maximum);
    }
    int32_t high_band = band_levels[BEATS_HIGH_BAND], mid_band = band_levels[BEATS_MID_BAND],
            low_band = band_levels[BEATS_LOW_BAND];
    const uint8_t *missing_counts = workspace->missing_counts + beats_min(block, BEATS_BLOCKS - 3);
    int32_t features[PIR_PEAK_FEATURES] = {
        mid_band - workspace->peak_level,
        high_band - high_band_peak_level,
        2 * (high_band - mid_band),
        2 * (low_band - mid_band),
        high_band - get_mean_of_11(high_levels),
        mid_band - get_mean_of_11(mid_levels),
        low_band - get_mean_of_11(get_band_levels(workspace, BEATS_LOW_BAND) + block),
        mid_band - before,
        mid_band - after,
        high_band - get_max_of_5(high_levels - 6),
        high_band - get_max_of_5(high_levels + 2),
        mid_band - beats_max(before, beats_max(get_max_of_5(mid_levels - 16),
                                               get_max_of_5(mid_levels - 11))),
        mid_band - beats_max(after, beats_max(get_max_of_5(mid_levels + 7),
                                              get_max_of_5(mid_levels + 12))),
        workspace->peak_level - workspace->baseline_levels[BEATS_MID_BAND],
        4 * (missing_counts[-2] + missing_counts[-1] + missing_counts[0]),
        4 * (missing_counts[0] + missing_counts[1] + missing_counts[2]),
    };
    int32_t row = workspace->peak_count++;
    beats_store_features(workspace->rows[row], features, PIR_PEAK_FEATURES);
    workspace->peaks[row] = (beats_peak){(int16_t)index, (int16_t)mid_band, 0, 0, 0};
    workspace->times[row] = (int16_t)interpolate_peak_time(workspace, index);
}

/* Raise a level threshold until at most PIR_MAX_ROWS candidates remain. Returns their number. */
static int32_t prune_candidates(beats_workspace *workspace, int16_t *candidates, int32_t count) {
    for (int32_t min_level = workspace->baseline_levels[BEATS_MID_BAND] - 16; count > PIR_MAX_ROWS;
         min_level += 4) {
        int32_t kept_count = 0;
        for (int32_t i = 0; i < count; i++) {
            if (get_band_levels(workspace,
                                BEATS_MID_BAND)[beats_get_block_index(workspace, candidates[i])] >
                min_level)
                candidates[kept_count++] = candidates[i];
        }
        count = kept_count;
    }
    return count;
}

BEATS_OPTIMIZE_SIZE int32_t pir_extract_peak_features(pir_buffer scratch, int32_t is_inverted,
                                                      pir_int_buffer stats) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || stats.count < PIR_STAT_COUNT) return PIR_INVALID_ARGUMENT;
    int32_t length =
        ((PIR_TAIL_SAMPLES + workspace->sample_count) >> beats_get_decimation_shift(workspace)) +
        BEATS_PADDING;
    for (int32_t i = 0; is_inverted && i < length; i++)
        workspace->signal[i] = (int16_t)-workspace->signal[i];
    int16_t candidates[BEATS_BLOCKS];
    int32_t count = find_candidates(workspace, candidates);
    for (int32_t band = 0; band < BEATS_BANDS; band++) compute_baseline_level(workspace, band);
    workspace->peak_level = (int16_t)estimate_peak_level(workspace, BEATS_MID_BAND);
    int32_t high_band_peak_level = estimate_peak_level(workspace, BEATS_HIGH_BAND);
    count = prune_candidates(workspace, candidates, count);
    workspace->peak_count = workspace->beat_count = 0;
    for (int32_t i = 0; i < count; i++) append_peak(workspace, candidates[i], high_band_peak_level);
    workspace->row_count = workspace->peak_count;
    stats.data[PIR_STAT_PEAK_LEVEL] = workspace->peak_level - 16 * workspace->gain_log2;
    return workspace->peak_count;
}
