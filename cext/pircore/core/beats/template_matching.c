/* Template matching: correlates each peak with this window's mean beat and the stored templates. */
#include "beats/workspace.h"

enum {
    MAX_LAG = 4,
    /* Minimum correlation (Q6) at which two waveforms count as the same morphology. */
    MATCH_THRESHOLD = 48,
    TEMPLATE_FEATURES = 12,
};

BEATS_INLINE int32_t compute_dot_product(const int16_t *a, const int16_t *b) {
    return beats_dot8(a + 8, b + 8, beats_dot8(a, b, 0));
}

/* Return the Euclidean norm of a template-length vector (at least 1). */
static BEATS_OPTIMIZE_SPEED int32_t compute_norm(const int16_t *slopes) {
    return beats_compute_square_root((uint32_t)compute_dot_product(slopes, slopes));
}

/* Write `count` central differences, `stride` samples apart, from signal index `start`.
 * Differencing removes baseline wander and whitens motion artifacts. */
static BEATS_OPTIMIZE_SPEED void extract_slopes(const beats_workspace *workspace, int32_t start,
                                                int32_t stride, int32_t count, int16_t *slopes) {
    const int16_t *sample = workspace->signal + start;
    int32_t half_stride = (stride + 1) / 2;
    sample -= half_stride;
    for (const int16_t *end = slopes + count; slopes < end; sample += stride) {
        *slopes++ = (int16_t)((sample[2 * half_stride] - *sample) >> 1);
    }
}

/* Extract the slopes centered on the peak at `index`: the QRS complex, or the pulse upstroke. */
static void extract_narrow_segment(const beats_workspace *workspace, int32_t index,
                                   int16_t *slopes) {
    extract_slopes(workspace, index - BEATS_TEMPLATE_LENGTH / 2, 1, BEATS_TEMPLATE_LENGTH, slopes);
}

/* Extract slopes over a longer span, covering the P and T waves of an ECG or a whole PPG pulse. */
static void extract_wide_segment(const beats_workspace *workspace, int32_t index, int16_t *slopes) {
    int32_t stride = workspace->is_ppg ? 2 : 4;
    extract_slopes(workspace, index - 6 * stride, stride, BEATS_TEMPLATE_LENGTH, slopes);
}

/* Normalize `slopes` and add them to `sum` with `weight` (0 to 64). */
static BEATS_OPTIMIZE_SPEED void accumulate_normalized(int16_t *sum, const int16_t *slopes,
                                                       int32_t weight) {
    int32_t factor = weight * 2048 / compute_norm(slopes);
    for (int32_t i = 0; i < BEATS_TEMPLATE_LENGTH; i++) {
        sum[i] = (int16_t)(sum[i] + (int32_t)((uint32_t)slopes[i] * (uint32_t)factor) / 256);
    }
}

static BEATS_OPTIMIZE_SPEED void normalize_slopes(int16_t *slopes) {
    int32_t norm = compute_norm(slopes);
    for (int32_t i = 0; i < BEATS_TEMPLATE_LENGTH; i++)
        slopes[i] = (int16_t)(slopes[i] * 1024 / norm);
}

static void clear_slopes(int16_t *slopes) {
    for (int32_t i = 0; i < BEATS_TEMPLATE_LENGTH; i++) slopes[i] = 0;
}

/* Return the correlation (Q6) of `slopes` with `template`, whose norm must be 1024. */
static int32_t compute_correlation(const int16_t *template, const int16_t *slopes) {
    return beats_clamp(compute_dot_product(template, slopes) / compute_norm(slopes) / 16, -64, 64);
}

/* Find the shift of `slopes`, within +/-max_lag, that maximizes the dot product with `template`.
 * Stores it in *lag and returns the correlation (Q6) at that shift. */
static BEATS_OPTIMIZE_SPEED int32_t find_best_match(const int16_t *template, const int16_t *slopes,
                                                    int32_t max_lag, int32_t *lag) {
    int32_t best_product = INT32_MIN;
    *lag = 0;
    for (int32_t shift = -max_lag; shift <= max_lag; shift++) {
        int32_t product = compute_dot_product(template, slopes + shift);
        if (product > best_product) best_product = product, *lag = shift;
    }
    return compute_correlation(template, slopes + *lag);
}

/* Map a Q6 correlation to a logarithmic scale, which increases the resolution near 1. */
static int32_t transform_correlation(int32_t correlation) {
    return 96 - beats_compute_level(66 - correlation);
}

static int32_t is_positive_peak(const beats_workspace *workspace, int32_t index) {
    return workspace->is_ppg || 2 * workspace->signal[index] >
                                    workspace->signal[index - 4] + workspace->signal[index + 4];
}

/* Average the peaks of the dominant polarity, weighted by score, into the workspace's
 * window_template and into `wide_template`. */
static void build_window_template(beats_workspace *workspace, int16_t *wide_template) {
    int32_t polarity_sum = 0, total_weight = 0, level_sum = 0;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        int32_t beat_weight = beats_score_to_weight(workspace->peaks[i].score);
        polarity_sum +=
            is_positive_peak(workspace, workspace->peaks[i].index) ? beat_weight : -beat_weight;
    }
    clear_slopes(workspace->window_template.slopes);
    clear_slopes(wide_template);
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        const beats_peak *peak = workspace->peaks + i;
        int32_t beat_weight = beats_score_to_weight(peak->score);
        if (!beat_weight || is_positive_peak(workspace, peak->index) != (polarity_sum >= 0))
            continue;
        int16_t slopes[BEATS_TEMPLATE_LENGTH];
        extract_narrow_segment(workspace, peak->index, slopes);
        accumulate_normalized(workspace->window_template.slopes, slopes, beat_weight);
        extract_wide_segment(workspace, peak->index, slopes);
        accumulate_normalized(wide_template, slopes, beat_weight);
        total_weight += beat_weight;
        level_sum += beat_weight * peak->level;
    }
    /* The norm of a sum of unit vectors, divided by their total weight, is their mean
     * correlation. */
    workspace->wide_correlation =
        (int16_t)beats_min(8 * compute_norm(wide_template) / (total_weight + 1), 64);
    workspace->window_template.weight = (int16_t)beats_min(
        8 * compute_norm(workspace->window_template.slopes) / (total_weight + 1), 64);
    workspace->window_template.level =
        (int16_t)(total_weight ? level_sum / total_weight : workspace->peak_level);
    normalize_slopes(workspace->window_template.slopes);
    normalize_slopes(wide_template);
}

/* Append the template features to the row of peak `index`. */
static void extract_template_features(beats_workspace *workspace, int32_t index,
                                      const beats_template_state *template_state,
                                      const int16_t *wide_template, int32_t is_second_pass) {
    beats_peak *peak = workspace->peaks + index;
    int32_t max_lag = workspace->is_ppg ? 1 : MAX_LAG, lag, history_correlations[2] = {0, 0},
            level_differences[2] = {0, 0};
    int16_t slopes[BEATS_TEMPLATE_LENGTH + 2 * MAX_LAG];
    extract_slopes(workspace, peak->index - BEATS_TEMPLATE_LENGTH / 2 - max_lag, 1,
                   BEATS_TEMPLATE_LENGTH + 2 * max_lag, slopes);
    for (int32_t i = 0; i < 2; i++) {
        if (!template_state->templates[i].weight) continue;
        history_correlations[i] =
            find_best_match(template_state->templates[i].slopes, slopes + max_lag, max_lag, &lag);
        level_differences[i] =
            peak->level - 16 * workspace->gain_log2 - template_state->templates[i].level;
    }
    int32_t correlation =
        find_best_match(workspace->window_template.slopes, slopes + max_lag, max_lag, &lag);
    /* If the R and S waves are equally sharp, either may be detected; align to the template. */
    if (!is_second_pass && correlation >= MATCH_THRESHOLD && beats_abs(lag) > 1)
        workspace->times[index] += (int16_t)(4 * lag);
    extract_wide_segment(workspace, peak->index + lag, slopes);
    peak->correlation = (int8_t)correlation;
    peak->history_correlation = (int8_t)beats_max(history_correlations[0], history_correlations[1]);
    int32_t features[TEMPLATE_FEATURES] = {
        peak->score,
        transform_correlation(correlation),
        transform_correlation(compute_correlation(wide_template, slopes)),
        transform_correlation(workspace->window_template.weight),
        2 * (peak->level - workspace->window_template.level),
        2 * beats_abs(peak->level - workspace->window_template.level),
        workspace->template_confidence,
        transform_correlation(history_correlations[0]),
        2 * level_differences[0],
        2 * beats_abs(level_differences[0]),
        transform_correlation(history_correlations[1]),
        2 * beats_abs(level_differences[1]),
    };
    beats_store_features(workspace->rows[index] + PIR_PEAK_FEATURES, features, TEMPLATE_FEATURES);
}

BEATS_OPTIMIZE_SIZE int32_t pir_extract_context_features(pir_buffer scratch, int32_t min_score,
                                                         pir_short_buffer template_state,
                                                         int32_t template_confidence,
                                                         int32_t is_second_pass) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || template_state.count < PIR_TEMPLATE_STATE_LENGTH ||
        (uint32_t)template_confidence > 64)
        return PIR_INVALID_ARGUMENT;
    for (int32_t i = 0; !template_confidence && i < PIR_TEMPLATE_STATE_LENGTH; i++)
        template_state.data[i] = 0;
    int32_t kept_count = 0;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        if (workspace->scores[i] < min_score) continue;
        for (int32_t j = 0; kept_count < i && j < PIR_PEAK_FEATURES; j++)
            workspace->rows[kept_count][j] = workspace->rows[i][j];
        workspace->times[kept_count] = workspace->times[i];
        workspace->peaks[kept_count].index = workspace->peaks[i].index;
        workspace->peaks[kept_count].level = workspace->peaks[i].level;
        workspace->peaks[kept_count++].score = workspace->scores[i];
    }
    workspace->row_count = workspace->peak_count = (uint16_t)kept_count;
    workspace->beat_count = 0;
    workspace->template_confidence = (int16_t)template_confidence;
    const beats_template_state *history = (const beats_template_state *)template_state.data;
    int16_t wide_template[BEATS_TEMPLATE_LENGTH];
    build_window_template(workspace, wide_template);
    for (int32_t i = 0; i < kept_count; i++)
        extract_template_features(workspace, i, history, wide_template, is_second_pass);
    beats_extract_rhythm_features(workspace, history);
    return kept_count;
}

/* Blend `slopes` into the stored template that matches them. If neither matches, replace the second
 * template, unless its weight exceeds 4 * `weight`. Keeps the templates sorted by weight. */
static void merge_template(beats_template_state *template_state, const int16_t *slopes,
                           int32_t level, int32_t weight, int32_t blend_weight) {
    beats_template *template = template_state->templates;
    if (compute_correlation(slopes, template->slopes) < MATCH_THRESHOLD) template++;
    if (compute_correlation(slopes, template->slopes) < MATCH_THRESHOLD) {
        if (template->weight > 4 * weight) return;
        blend_weight = 64, template->weight = 0;
    }
    for (int32_t i = 0; i < BEATS_TEMPLATE_LENGTH; i++) {
        template->slopes[i] += (int16_t)((slopes[i] - template->slopes[i]) * blend_weight / 64);
    }
    normalize_slopes(template->slopes);
    template->level += (int16_t)(((level - template->level) * blend_weight + 32) >> 6);
    template->weight += (int16_t)weight;
    if (template_state->templates[1].weight <= template_state->templates[0].weight) return;
    int16_t *first = (int16_t *)template_state->templates,
            *second = (int16_t *)(template_state->templates + 1);
    for (uint32_t i = 0; i < sizeof *template / 2; i++) {
        int16_t swapped = first[i];
        first[i] = second[i], second[i] = swapped;
    }
}

BEATS_OPTIMIZE_SIZE int32_t pir_update_templates(pir_buffer scratch,
                                                 pir_short_buffer template_state,
                                                 int32_t blend_weight) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || template_state.count < PIR_TEMPLATE_STATE_LENGTH ||
        (uint32_t)blend_weight > 64)
        return PIR_INVALID_ARGUMENT;
    beats_template_state *history = (beats_template_state *)template_state.data;
    int16_t outlier_template[BEATS_TEMPLATE_LENGTH], slopes[BEATS_TEMPLATE_LENGTH];
    int32_t outlier_count = 0, level_sum = 0;
    clear_slopes(outlier_template);
    for (int32_t i = 1; i + 1 < workspace->beat_count; i++) {
        const beats_peak *peak = workspace->peaks + workspace->beats[i];
        if (peak->correlation >= MATCH_THRESHOLD || beats_score_to_weight(peak->score) < 64)
            continue;
        extract_narrow_segment(workspace, peak->index, slopes);
        accumulate_normalized(outlier_template, slopes, 64);
        outlier_count++;
        level_sum += peak->level;
    }
    for (int32_t i = 0; i < 2; i++)
        history->templates[i].weight -= (int16_t)(history->templates[i].weight * blend_weight / 64);
    int32_t gain_level = 16 * workspace->gain_log2;
    merge_template(history, workspace->window_template.slopes,
                   workspace->window_template.level - gain_level,
                   16 * (workspace->beat_count - outlier_count), blend_weight);
    if (outlier_count) {
        normalize_slopes(outlier_template);
        merge_template(history, outlier_template, level_sum / outlier_count - gain_level,
                       16 * outlier_count, blend_weight);
    }
    beats_update_interval_history(workspace, history, blend_weight);
    return 0;
}
