/* Measures the detected beats: how well they match each other, and their shape. */
#include "beats/workspace.h"

enum {
    /* A beat's segment covers at most 640 ms. */
    MAX_SEGMENT_LENGTH = 80,
    MIN_SEGMENT_LENGTH = 24,
    /* Each beat is compared with this many beats on each side. Three covers trigeminy. */
    NEIGHBOR_COUNT = 3,
    MIN_BEATS_WITH_OUTLIER = 4,
};

_Static_assert((NEIGHBOR_COUNT + 1) * MAX_SEGMENT_LENGTH <= (PIR_MAX_ROWS - 1) * PIR_ROW_LENGTH,
               "the segments must fit after the first feature row");

static BEATS_OPTIMIZE_SPEED int32_t multiply_segments(const int16_t *a, const int16_t *b,
                                                      int32_t length) {
    int32_t product = 0;
    for (int32_t i = 0; i < length; i += 8) product = beats_dot8(a + i, b + i, product);
    return product;
}

/* Write `length` unfiltered samples from time `start` (in ticks) to `segment`, less their
 * least-squares line. Returns the segment's norm, or 0 if it includes a missing sample. */
static BEATS_OPTIMIZE_SPEED int32_t extract_segment(const int32_t *samples, int32_t start,
                                                    int32_t length, int32_t gain_log2,
                                                    int16_t *segment) {
    samples += start >> 2;
    /* Linear interpolation gives 4 times the sample; the segment keeps 12 of the 14 bits. */
    uint32_t fraction = start & 3, factor = 1u << beats_clamp(gain_log2 + 12, 0, 31),
             origin = (uint32_t)*samples, combined_bits = origin, previous = 0;
    int32_t sum = 0, sum_of_sums = 0;
    for (int32_t i = 0; i < length; i++) {
        combined_bits |= (uint32_t)*++samples;
        uint32_t next = ((uint32_t)*samples - origin) * factor;
        int32_t value = (int32_t)(4 * previous + fraction * (next - previous)) >> 16;
        segment[i] = (int16_t)value;
        previous = next;
        sum_of_sums += sum += value;
    }
    if (combined_bits > BEATS_MAX_CODE) return 0;
    /* The line's slope and its first value, in Q6. */
    int32_t slope = ((length + 1) * sum - 2 * sum_of_sums) / length * 384 / (length * length - 1);
    int32_t line = 64 * sum / length - slope * (length - 1) / 2;
    for (int32_t i = 0; i < length; i++, line += slope) segment[i] -= (int16_t)(line >> 6);
    return beats_compute_square_root((uint32_t)multiply_segments(segment, segment, length));
}

/* Return the mean, in hundredths, of each beat's highest squared correlation with a neighbor. */
static int32_t compute_quality(beats_workspace *workspace, const int32_t *samples,
                                        int32_t shortest_interval) {
    /* A segment spans at most the shortest interval, so that it excludes the adjacent beats. */
    int32_t length =
        beats_clamp(shortest_interval / 4, MIN_SEGMENT_LENGTH, MAX_SEGMENT_LENGTH) & ~7;
    int16_t *segments = (int16_t *)workspace->rows + PIR_ROW_LENGTH;
    int32_t norms[NEIGHBOR_COUNT + 1], count = 0, sum = 0;
    uint8_t correlations[PIR_MAX_ROWS];
    for (int32_t beat = 0; beat < workspace->beat_count; beat++) {
        int32_t start = beats_get_beat_time(workspace, beat) - 4 * length / 3,
                slot = count % (NEIGHBOR_COUNT + 1);
        if (start < 0 || start / 4 + length >= workspace->sample_count) continue;
        int16_t *segment = segments + slot * MAX_SEGMENT_LENGTH;
        norms[slot] = extract_segment(samples, start, length, workspace->gain_log2, segment);
        if (!norms[slot]) continue;
        correlations[count] = 0;
        for (int32_t other = beats_max(count - NEIGHBOR_COUNT, 0); other < count; other++) {
            int32_t other_slot = other % (NEIGHBOR_COUNT + 1);
            int32_t product =
                multiply_segments(segment, segments + other_slot * MAX_SEGMENT_LENGTH, length);
            int32_t norm = norms[other_slot];
            int32_t correlation =
                (100 * beats_clamp(product / norms[slot], 0, norm) + norm / 2) / norm;
            correlations[count] = (uint8_t)beats_max(correlations[count], correlation);
            correlations[other] = (uint8_t)beats_max(correlations[other], correlation);
        }
        count++;
    }
    int32_t lowest = 100;
    for (int32_t i = 0; i < count; i++) {
        sum += correlations[i] * correlations[i];
        lowest = beats_min(lowest, correlations[i]);
    }
    /* An isolated ectopic beat has no neighbor of its own shape. */
    if (count >= MIN_BEATS_WITH_OUTLIER && 2 * lowest * lowest * count < sum)
        sum -= lowest * lowest, count--;
    return count ? (sum / count + 50) / 100 : 0;
}

/* Return the level by which the second weakest beat exceeds the second strongest rejected peak,
 * or twice the baseline if that is higher. Peaks within 200 ms of a beat are part of it. */
static int32_t compute_level_margin(const beats_workspace *workspace) {
    int32_t weakest = 255, second_weakest = 255, beat = 0;
    int32_t strongest = workspace->baseline_levels[BEATS_MID_BAND] + 16,
            second_strongest = strongest;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        int32_t level = workspace->peaks[i].level;
        if (beat < workspace->beat_count && workspace->beats[beat] == i) {
            second_weakest = beats_min(second_weakest, beats_max(weakest, level));
            weakest = beats_min(weakest, level);
            beat++;
        } else if (beat && beat < workspace->beat_count &&
                   workspace->times[i] - beats_get_beat_time(workspace, beat - 1) > 100 &&
                   beats_get_beat_time(workspace, beat) - workspace->times[i] > 100) {
            second_strongest = beats_max(second_strongest, beats_min(strongest, level));
            strongest = beats_max(strongest, level);
        }
    }
    return second_weakest - second_strongest;
}

/* Write the PPG's STAT_UPSTROKE_WIDTH and STAT_PULSE_SHARE. */
static BEATS_OPTIMIZE_SPEED void measure_upstrokes(const beats_workspace *workspace,
                                                   int32_t *stats) {
    const int16_t *signal = workspace->signal;
    int32_t short_rise = 1, long_rise = 0, low = INT16_MAX, high = INT16_MIN;
    for (int32_t beat = 0; beat < workspace->beat_count; beat++) {
        const int16_t *center = signal + workspace->peaks[workspace->beats[beat]].index;
        short_rise += beats_abs(center[1] - center[-1]);
        long_rise += beats_abs(center[3] - center[-3]);
    }
    int32_t end = (PIR_TAIL_SAMPLES + workspace->sample_count + 3) / 4;
    for (int32_t i = PIR_TAIL_SAMPLES / 4; i < end; i += 2)
        low = beats_min(low, signal[i]), high = beats_max(high, signal[i]);
    stats[PIR_STAT_UPSTROKE_WIDTH] = 100 * long_rise / short_rise;
    stats[PIR_STAT_PULSE_SHARE] =
        100 * long_rise / workspace->beat_count / beats_max(high - low, 1);
}

/* Return STAT_EVEN_HARMONICS. Adding the signal to itself half a period later cancels the odd
 * harmonics, and a difference over a quarter period removes the baseline. */
static BEATS_OPTIMIZE_SPEED int32_t measure_even_harmonics(const beats_workspace *workspace) {
    int32_t shift = beats_get_decimation_shift(workspace), total = 2, even = 0;
    /* In sixteenths of an element of `signal`. */
    int32_t half_period = 2 * beats_clamp(workspace->interval, 100, 1600) >> shift;
    int32_t lag = half_period >> 4, fraction = half_period & 15, quarter = (lag + 1) / 2;
    int32_t end = ((PIR_TAIL_SAMPLES + workspace->sample_count) >> shift) - lag - quarter - 3;
    for (int32_t i = PIR_TAIL_SAMPLES >> shift; i < end; i += 12 >> shift) {
        const int16_t *x = workspace->signal + i, *y = x + lag;
        int32_t rise = x[quarter] - x[0], later_rise = y[quarter] - y[0];
        later_rise += (y[quarter + 1] - y[1] - later_rise) * fraction >> 4;
        total += beats_abs(rise), even += beats_abs(rise + later_rise);
    }
    return 50 * even / (total / 2);
}

BEATS_OPTIMIZE_SIZE int32_t pir_measure_beats(pir_buffer scratch, pir_ints samples,
                                              pir_int_buffer stats) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || samples.count < workspace->sample_count || stats.count < PIR_STAT_COUNT)
        return PIR_INVALID_ARGUMENT;
    if (workspace->beat_count < 2) return 0;
    int32_t shortest = INT16_MAX, longest = 0;
    for (int32_t beat = 0; beat + 1 < workspace->beat_count; beat++) {
        shortest = beats_min(shortest, beats_get_interval(workspace, beat));
        longest = beats_max(longest, beats_get_interval(workspace, beat));
    }
    int32_t span = beats_get_beat_time(workspace, workspace->beat_count - 1) -
                   beats_get_beat_time(workspace, 0);
    longest = beats_max(longest, 4 * workspace->sample_count - span - longest / 2);
    stats.data[PIR_STAT_INTERVAL_RATIO] = 100 * longest / shortest;
    stats.data[PIR_STAT_EVEN_HARMONICS] = measure_even_harmonics(workspace);
    if (workspace->is_ppg) measure_upstrokes(workspace, stats.data);
    else stats.data[PIR_STAT_LEVEL_MARGIN] = compute_level_margin(workspace);
    return compute_quality(workspace, samples.data, shortest);
}
