/* Selects beats from the scored peaks, and computes the heart rate and the interval and window
 * features. */
#include "beats/workspace.h"

/* Return |a - b| relative to the mean of `a` and `b`, in Q7. */
static int32_t compute_relative_difference(int32_t a, int32_t b) {
    return 256 * beats_abs(a - b) / beats_max(beats_abs(a + b), 1);
}

/* Sort `values` in place and return their upper median, or 0 if `count` is 0. */
static int32_t compute_median(int16_t *values, int32_t count) {
    for (int32_t i = 1; i < count; i++) {
        int16_t value = values[i];
        int32_t j = i;
        for (; j && values[j - 1] > value; j--) values[j] = values[j - 1];
        values[j] = value;
    }
    return count > 0 ? values[count / 2] : 0;
}

/* Accept up to `max_count` peaks that score at least `min_score`. Of two peaks less than
 * `refractory_ticks` apart, keep the one with the higher score. */
static void select_beats(beats_workspace *workspace, int32_t min_score, int32_t refractory_ticks,
                         int32_t max_count) {
    int32_t count = 0;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        int32_t score = workspace->peaks[i].score = workspace->scores[i];
        if (score < min_score) continue;
        if (count &&
            workspace->times[i] - beats_get_beat_time(workspace, count - 1) < refractory_ticks) {
            if (score <= workspace->peaks[workspace->beats[count - 1]].score) continue;
            count--;
        }
        if (count < max_count) workspace->beats[count++] = (uint8_t)i;
    }
    workspace->beat_count = (uint16_t)count;
}

static int32_t compare_with_history(const beats_workspace *workspace, int32_t interval) {
    return workspace->template_confidence
               ? compute_relative_difference(interval, workspace->history_interval)
               : 0;
}

static void write_interval_row(beats_workspace *workspace, int32_t beat, int32_t median_interval,
                               int32_t median_deviation, int32_t mean_score) {
    const beats_peak *start = workspace->peaks + workspace->beats[beat],
                     *end = workspace->peaks + workspace->beats[beat + 1];
    int32_t interval = beats_get_interval(workspace, beat);
    int32_t bin = beats_get_interval_bin(interval);
    int32_t max_rejected_score = BEATS_ABSENT_SCORE, neighbor_difference = BEATS_FEATURE_LIMIT;
    for (const beats_peak *peak = start + 1; peak < end; peak++) {
        max_rejected_score = beats_max(max_rejected_score, peak->score);
    }
    if (beat)
        neighbor_difference =
            compute_relative_difference(interval, beats_get_interval(workspace, beat - 1));
    if (beat + 2 < workspace->beat_count) {
        neighbor_difference =
            beats_min(neighbor_difference,
                      compute_relative_difference(interval,
                                                  beats_get_interval(workspace, beat + 1)));
    }
    int32_t first = beats_get_block_index(workspace, start->index),
            last = beats_get_block_index(workspace, end->index);
    int32_t level = beats_min(start->level, end->level);
    int32_t features[PIR_INTERVAL_FEATURES] = {
        beats_min(start->score, end->score),
        beats_max(start->score, end->score),
        max_rejected_score,
        mean_score,
        2 * (beats_compute_level(interval) - beats_compute_level(median_interval)),
        2 * compute_relative_difference(interval, median_interval),
        2 * neighbor_difference,
        2 * median_deviation,
        2 * beats_compute_level(interval) - 272,
        workspace->interval_levels[0][bin],
        workspace->interval_levels[1][bin],
        workspace->template_confidence,
        compare_with_history(workspace, interval),
        level - beats_get_max_level(workspace, BEATS_MID_BAND, first + 3, last - 3),
        level - beats_get_mean_level(workspace, BEATS_MID_BAND, first + 2, last - 2),
        beats_min(start->correlation, end->correlation),
    };
    beats_store_features(workspace->rows[beat], features, PIR_INTERVAL_FEATURES);
}

BEATS_OPTIMIZE_SIZE int32_t pir_extract_interval_features(pir_buffer scratch, int32_t min_score,
                                                          int32_t refractory_ticks,
                                                          pir_short_buffer beats) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace) return PIR_INVALID_ARGUMENT;
    select_beats(workspace, min_score, refractory_ticks,
                 beats.count < PIR_MAX_ROWS ? (int32_t)beats.count : PIR_MAX_ROWS);
    int32_t count = workspace->beat_count, interval_count = beats_max(count - 1, 0), score_sum = 0;
    int16_t values[PIR_MAX_ROWS];
    for (int32_t i = 0; i < count; i++) {
        beats.data[i] = (int16_t)beats_get_beat_time(workspace, i);
        score_sum += workspace->peaks[workspace->beats[i]].score;
    }
    for (int32_t i = 0; i < interval_count; i++)
        values[i] = (int16_t)beats_get_interval(workspace, i);
    int32_t median_interval = compute_median(values, interval_count);
    for (int32_t i = 0; i < interval_count; i++)
        values[i] = (int16_t)compute_relative_difference(values[i], median_interval);
    int32_t median_deviation = compute_median(values, interval_count);
    for (int32_t i = 0; i < interval_count; i++)
        write_interval_row(workspace, i, median_interval, median_deviation, score_sum / count);
    workspace->row_count = (uint16_t)interval_count;
    return count;
}

/* Return 1 if the interval after `beat` contains a gap long enough to hide another beat. */
static int32_t has_gap(const beats_workspace *workspace, int32_t beat) {
    int32_t last = beats_min(
        beats_get_block_index(workspace, workspace->peaks[workspace->beats[beat + 1]].index),
        BEATS_BLOCKS);
    for (int32_t i =
             beats_get_block_index(workspace, workspace->peaks[workspace->beats[beat]].index) + 1;
         i < last; i++) {
        if (workspace->missing_counts[i - 1] + workspace->missing_counts[i] >
            (workspace->is_ppg ? 15 : 4))
            return 1;
    }
    return 0;
}

BEATS_OPTIMIZE_SIZE int32_t pir_extract_window_features(pir_buffer scratch, int32_t min_score,
                                                        pir_int_buffer stats) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || stats.count < PIR_STAT_COUNT ||
        beats_abs(min_score / 2) > BEATS_FEATURE_LIMIT)
        return PIR_INVALID_ARGUMENT;
    int32_t total_weight = 0, weighted_interval_sum = 0, interval_sum = 0, interval_count = 0,
            score_deficit = 0, lowest_score = BEATS_FEATURE_LIMIT, interval_score_sum = 0;
    for (int32_t i = 0; i + 1 < workspace->beat_count; i++) {
        workspace->weights[i] = 0;
        if (beats_get_beat_time(workspace, i) < 0 || has_gap(workspace, i)) continue;
        int32_t score = workspace->scores[i], interval = beats_get_interval(workspace, i);
        workspace->weights[i] = (uint8_t)beats_clamp(score - min_score, 0, 32);
        total_weight += workspace->weights[i];
        weighted_interval_sum += workspace->weights[i] * interval;
        interval_sum += interval;
        interval_count++;
        score_deficit += beats_clamp(64 - score, 0, 96);
        lowest_score = beats_min(lowest_score, score);
        interval_score_sum += score;
    }
    int32_t mean_interval = total_weight ? weighted_interval_sum / total_weight : 0, dispersion = 0;
    for (int32_t i = 0; i + 1 < workspace->beat_count; i++) {
        dispersion += workspace->weights[i] *
                      compute_relative_difference(beats_get_interval(workspace, i), mean_interval);
    }
    workspace->interval = (int16_t)mean_interval;
    workspace->dispersion =
        (int16_t)beats_min(4 * dispersion / beats_max(total_weight, 1), BEATS_FEATURE_LIMIT);
    stats.data[PIR_STAT_HEART_RATE] =
        total_weight ? (600 * BEATS_TICKS_PER_SECOND * total_weight + weighted_interval_sum / 2) /
                           weighted_interval_sum
                     : 0;

    int32_t beat_score_sum = 0, correlation_sum = 0, history_correlation_sum = 0, level = 0,
            ambiguity = 0;
    int32_t beat_count = beats_max(workspace->beat_count, 1);
    for (int32_t i = 0; i < workspace->beat_count; i++) {
        const beats_peak *peak = workspace->peaks + workspace->beats[i];
        beat_score_sum += peak->score;
        correlation_sum += peak->correlation;
        history_correlation_sum += peak->history_correlation;
        level += peak->level;
    }
    for (int32_t i = 0; i < workspace->peak_count; i++)
        ambiguity += beats_max(48 - beats_abs(workspace->peaks[i].score), 0);
    level /= beat_count;
    interval_count = beats_max(interval_count, 1);
    int32_t sample_count = beats_max(workspace->present_count, 1);
    int32_t features[PIR_WINDOW_FEATURES] = {
        weighted_interval_sum / 2 / sample_count,
        16 * interval_sum / sample_count,
        sample_count / 16,
        beats_compute_level(total_weight) - 96,
        beats_compute_level(score_deficit),
        lowest_score,
        interval_score_sum / interval_count,
        4 * compute_relative_difference(mean_interval, interval_sum / interval_count),
        workspace->dispersion,
        2 * beats_compute_level(mean_interval) - 272,
        beat_score_sum / beat_count,
        beats_compute_level(ambiguity + 8) - 48,
        96 - beats_compute_level(66 - correlation_sum / beat_count),
        96 - beats_compute_level(66 - history_correlation_sum / beat_count),
        96 - beats_compute_level(66 - workspace->wide_correlation),
        level - workspace->baseline_levels[BEATS_MID_BAND],
        level - workspace->baseline_levels[BEATS_HIGH_BAND],
        level - workspace->baseline_levels[BEATS_LOW_BAND],
        2 * (level - workspace->peak_level),
        (level - 208) / 2,
        beats_min(level - 16 * workspace->gain_log2, 64),
        workspace->template_confidence,
        2 * compare_with_history(workspace, mean_interval),
        workspace->history_dispersion,
    };
    beats_store_features(workspace->rows[0], features, PIR_WINDOW_FEATURES);
    workspace->row_count = 1;
    return 1;
}
