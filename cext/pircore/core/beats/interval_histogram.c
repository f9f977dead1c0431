/* Rhythm features from a histogram of beat intervals. A histogram assumes no regular rhythm, so it
 * also represents bigeminy and atrial fibrillation. */
#include "beats/workspace.h"

enum {
    RHYTHM_FEATURES = 12,
    MAX_INTERVAL_TICKS = 5 * BEATS_TICKS_PER_SECOND / 2,
    CURRENT = 0,
    HISTORY = 1
};

/* Add `weight` to the bin of `interval`, and a decreasing fraction to two bins on each side. */
static void add_interval(int16_t *bins, int32_t interval, int32_t weight) {
    int32_t bin = beats_get_interval_bin(interval);
    for (int32_t i = beats_max(bin - 2, 0); i <= beats_min(bin + 2, BEATS_BINS - 1); i++) {
        bins[i] +=
            (int16_t)(weight >> beats_abs(i - bin) * beats_abs(i - bin) * 3 / 4 >> (i != bin));
    }
}

/* Normalize the histogram `bins` and convert it to levels. */
static void convert_to_levels(const int16_t *bins, uint8_t *interval_levels) {
    int32_t total = 64;
    for (int32_t i = 0; i < BEATS_BINS; i++) total += beats_abs(bins[i]);
    for (int32_t i = 0; i < BEATS_BINS; i++) {
        interval_levels[i] =
            (uint8_t)(bins[i] ? beats_compute_level(4 + bins[i] * 512 / total) - 32 : 0);
    }
}

/* Add each pair of peaks, weighted by the probability that both are beats and that no peak between
 * them is. */
static void build_histogram(const beats_workspace *workspace, int16_t *bins) {
    for (int32_t i = 0; i < BEATS_BINS; i++) bins[i] = 0;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        int32_t remaining_weight = beats_score_to_weight(workspace->peaks[i].score);
        for (int32_t j = i + 1; remaining_weight > 2 && j < workspace->peak_count; j++) {
            int32_t weight =
                remaining_weight * beats_score_to_weight(workspace->peaks[j].score) / 64;
            int32_t interval = workspace->times[j] - workspace->times[i];
            if (!weight || interval < BEATS_TICKS_PER_SECOND / 5) continue;
            add_interval(bins, interval, weight);
            remaining_weight -= weight;
        }
    }
}

/* Features of the peaks on one side of a peak. */
typedef struct {
    int32_t support[2];      /* maximum of beat weight * interval level: CURRENT, HISTORY */
    int32_t distance;        /* ticks to the nearest peak with a positive score, or 0 */
    int32_t competing_score; /* highest score within 0.28 s */
} neighbor_features;

/* Scan the peaks before (step = -1) or after (step = 1) peak `index`. */
static BEATS_OPTIMIZE_SPEED void scan_neighbors(const beats_workspace *workspace, int32_t index,
                                                int32_t step, neighbor_features *result) {
    int32_t current_support = 0, history_support = 0, nearest_distance = 0,
            competing_score = BEATS_ABSENT_SCORE, skipped_weight = 0;
    for (int32_t i = index + step; (uint32_t)i < workspace->peak_count && skipped_weight < 160;
         i += step) {
        int32_t distance = beats_abs(workspace->times[i] - workspace->times[index]);
        if (distance > MAX_INTERVAL_TICKS) break;
        int32_t score = workspace->peaks[i].score, beat_weight = beats_score_to_weight(score + 16);
        if (distance < BEATS_TICKS_PER_SECOND * 7 / 25)
            competing_score = beats_max(competing_score, score);
        if (!beat_weight) continue;
        int32_t bin = beats_get_interval_bin(distance);
        current_support =
            beats_max(current_support, beat_weight * workspace->interval_levels[CURRENT][bin]);
        history_support =
            beats_max(history_support, beat_weight * workspace->interval_levels[HISTORY][bin]);
        if (!nearest_distance && score > 0) nearest_distance = distance;
        skipped_weight += beats_score_to_weight(score);
    }
    *result = (neighbor_features){
        {current_support / 64, history_support / 64}, nearest_distance, competing_score};
}

BEATS_OPTIMIZE_SIZE void beats_extract_rhythm_features(beats_workspace *workspace,
                                                       const beats_template_state *template_state) {
    int16_t bins[BEATS_BINS];
    build_histogram(workspace, bins);
    convert_to_levels(bins, workspace->interval_levels[CURRENT]);
    convert_to_levels(template_state->interval_histogram, workspace->interval_levels[HISTORY]);
    workspace->history_interval = template_state->interval;
    workspace->history_dispersion = template_state->dispersion;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        neighbor_features before, after;
        scan_neighbors(workspace, i, -1, &before);
        scan_neighbors(workspace, i, 1, &after);
        /* If the interval between its neighbors is frequent, the peak is probably a false
         * positive. */
        int32_t has_both_neighbors = before.distance && after.distance;
        int32_t spanning_bin = beats_get_interval_bin(before.distance + after.distance);
        int32_t edge_distance =
            beats_min(workspace->times[i] + 100, 4 * workspace->sample_count - workspace->times[i]);
        int32_t features[RHYTHM_FEATURES] = {
            before.support[CURRENT],
            after.support[CURRENT],
            before.support[HISTORY],
            after.support[HISTORY],
            has_both_neighbors ? workspace->interval_levels[CURRENT][spanning_bin] : 0,
            has_both_neighbors ? workspace->interval_levels[HISTORY][spanning_bin] : 0,
            before.distance ? 2 * beats_compute_level(before.distance) - 256 : 64,
            after.distance ? 2 * beats_compute_level(after.distance) - 256 : 64,
            before.competing_score,
            after.competing_score,
            beats_max(BEATS_TICKS_PER_SECOND - edge_distance, 0) / 8,
            template_state->dispersion,
        };
        beats_store_features(workspace->rows[i] + PIR_CONTEXT_FEATURES - RHYTHM_FEATURES, features,
                             RHYTHM_FEATURES);
    }
}

BEATS_OPTIMIZE_SIZE void beats_update_interval_history(const beats_workspace *workspace,
                                                       beats_template_state *template_state,
                                                       int32_t blend_weight) {
    for (int32_t i = 0; i < BEATS_BINS; i++) {
        template_state->interval_histogram[i] =
            (int16_t)(template_state->interval_histogram[i] * (64 - blend_weight) / 64);
    }
    for (int32_t i = 0; i + 1 < workspace->beat_count; i++) {
        int32_t interval =
            workspace->times[workspace->beats[i + 1]] - workspace->times[workspace->beats[i]];
        add_interval(template_state->interval_histogram, interval,
                     workspace->weights[i] * blend_weight / 16);
    }
    template_state->interval = workspace->interval;
    template_state->dispersion +=
        (int16_t)((workspace->dispersion - template_state->dispersion) * blend_weight / 64);
}
