/* Converts ADC codes to a 14-bit signal without gaps, DC offset or mains interference. */
#include "beats/workspace.h"

enum { MISSING_SAMPLE = -1, HUM_THRESHOLD = 1000 };

typedef struct {
    int32_t low, high, present_count, extreme_count;
} sample_range;

/* Extend the bounds of `range` to cover `samples`, and set its counts for those samples. */
static BEATS_OPTIMIZE_SPEED void update_range(sample_range *range, const int32_t *samples,
                                              int32_t count) {
    int32_t low = range->low, high = range->high, low_count = 0, high_count = 0,
            present_count = count;
    uint32_t interior_start = 0, interior_length = 0;
    for (const int32_t *end = samples + count; samples < end;) {
        int32_t sample = *samples++;
        if (PIR_EXPECT((uint32_t)sample - interior_start < interior_length, 1)) continue;
        if (sample < 0) {
            present_count--;
            continue;
        }
        if (sample < low) low = sample, low_count = 0;
        if (sample > high) high = sample, high_count = 0;
        low_count += sample == low;
        high_count += sample == high;
        interior_start = (uint32_t)low + 1,
        interior_length = (uint32_t)beats_max(high - low - 1, 0);
    }
    *range = (sample_range){low, high, present_count, low_count + high_count};
}

/* Write (sample - low) * 2^gain_log2 to `signal`. Missing samples are marked only if present_count
 * < count. */
static BEATS_OPTIMIZE_SPEED void scale_samples(int16_t *signal, const int32_t *samples,
                                               int32_t count, int32_t low, int32_t gain_log2,
                                               int32_t present_count) {
    uint32_t factor = 1u << (gain_log2 + 16), offset = -(uint32_t)low * factor;
    for (int32_t i = 0; i < count; i++) {
        signal[i] = (int16_t)(((uint32_t)samples[i] * factor + offset) >> 16);
    }
    for (int32_t i = 0; present_count < count && i < count; i++) {
        if (samples[i] < 0) signal[i] = MISSING_SAMPLE;
    }
}

/* Interpolate linearly across each gap, which avoids edges that could be detected as beats. */
static BEATS_OPTIMIZE_SIZE void interpolate_gaps(beats_workspace *workspace, int32_t first,
                                                 int32_t length) {
    int16_t *signal = workspace->signal;
    for (int32_t start = first; start < length; start++) {
        if (signal[start] != MISSING_SAMPLE) continue;
        int32_t end = start;
        while (end < length && signal[end] == MISSING_SAMPLE) end++;
        int32_t end_value = signal[end < length ? end : start - 1],
                start_value = start ? signal[start - 1] : end_value;
        for (int32_t i = start; i < end; i++) {
            signal[i] = (int16_t)(start_value +
                                  (end_value - start_value) * (i - start + 1) / (end - start + 1));
            workspace->missing_counts[i >> 3]++;
        }
        start = end;
    }
}

/* Return the mean absolute difference between adjacent samples in the quarter of the signal where
 * it is smallest. Every third pair is evaluated. */
static BEATS_OPTIMIZE_SPEED int32_t compute_mean_abs_difference(const int16_t *signal,
                                                                int32_t length) {
    int32_t min_sum = INT32_MAX, pair_count = length / 12;
    for (int32_t quarter = 0; quarter < 4; quarter++) {
        int32_t sum = 0;
        for (int32_t i = 0; i < pair_count; i++, signal += 3)
            sum += beats_abs(signal[1] - signal[0]);
        min_sum = beats_min(min_sum, sum);
    }
    return min_sum / beats_max(pair_count, 1);
}

/* Apply the FIR filter [3, 8, 8, 3] in place. It attenuates 50 Hz and 60 Hz by a factor of about
 * 200 and advances the signal by half a sample. */
static BEATS_OPTIMIZE_SPEED void filter_mains_hum(int16_t *signal, int32_t length) {
    int32_t a = signal[0], b = a, c = signal[1];
    for (const int16_t *end = signal + length - 6; signal < end; signal += 4) {
        int32_t d = signal[2];
        signal[0] = (int16_t)((3 * (a + d) + 8 * (b + c)) >> 5);
        a = signal[3];
        signal[1] = (int16_t)((3 * (b + a) + 8 * (c + d)) >> 5);
        b = signal[4];
        signal[2] = (int16_t)((3 * (c + b) + 8 * (d + a)) >> 5);
        c = signal[5];
        signal[3] = (int16_t)((3 * (d + c) + 8 * (a + b)) >> 5);
    }
}

/* Low-pass filter at about 6 Hz and decimate by 4, in place. The first stage is the hum filter
 * convolved with a 4-sample boxcar; the second is [1, 2, 1] at the output rate. */
static BEATS_OPTIMIZE_SPEED void decimate_by_4(int16_t *signal, int32_t length) {
    int32_t previous = 88 * signal[0], current = previous, output_count = length / 4 - 2;
    for (int32_t i = 0; i < output_count; i++) {
        const int16_t *center = signal + 4 * i + 6;
        int32_t next = 22 * center[0] + 19 * (center[-1] + center[1]) +
                       11 * (center[-2] + center[2]) + 3 * (center[-3] + center[3]);
        signal[i] = (int16_t)((previous + 2 * current + next) >> 9);
        previous = current, current = next;
    }
    for (int32_t i = output_count; i < output_count + BEATS_PADDING; i++)
        signal[i] = signal[output_count - 1];
}

/* Return the mean level difference between the steepest rise and the steepest fall. The
 * contribution of each 1.3 s segment is clamped, so that one artifact cannot dominate. */
static BEATS_OPTIMIZE_SPEED int32_t compute_slope_asymmetry(const int16_t *signal, int32_t length) {
    int32_t sum = 0, segment_count = 0;
    for (int32_t start = PIR_TAIL_SAMPLES / 4; start + 40 <= length; start += 40, segment_count++) {
        int32_t drift = (signal[start + 40] - signal[start]) / 20, rise = 0, fall = 0;
        for (int32_t i = start; i < start + 40; i++) {
            int32_t slope = signal[i + 1] - signal[i - 1] - drift;
            rise = beats_max(rise, slope);
            fall = beats_max(fall, -slope);
        }
        sum += beats_clamp(beats_compute_level(rise) - beats_compute_level(fall), -16, 16);
    }
    return segment_count ? sum / segment_count : 0;
}

BEATS_OPTIMIZE_SIZE int32_t pir_preprocess_signal(pir_buffer scratch, int32_t kind,
                                                  pir_ints samples, int32_t count,
                                                  pir_int_buffer tail, int32_t is_continuous,
                                                  pir_int_buffer stats) {
    beats_workspace *workspace = (beats_workspace *)scratch.data;
    if (scratch.count < sizeof *workspace || (uintptr_t)workspace % 4 ||
        (uint32_t)kind > PIR_KIND_PPG || !pir_is_in_bounds(samples.count, 0, count) ||
        count > BEATS_MAX_SAMPLES || tail.count < PIR_TAIL_SAMPLES ||
        stats.count < PIR_STAT_COUNT) {
        return PIR_INVALID_ARGUMENT;
    }
    for (int32_t i = 0; !is_continuous && i < PIR_TAIL_SAMPLES; i++) tail.data[i] = MISSING_SAMPLE;
    sample_range window_range = {BEATS_MAX_CODE, 0, 0, 0};
    update_range(&window_range, samples.data, count);
    sample_range total_range = window_range;
    update_range(&total_range, tail.data, PIR_TAIL_SAMPLES);
    if (total_range.high > BEATS_MAX_CODE) return PIR_INVALID_ARGUMENT;

    int32_t gain_log2 = 13 - beats_compute_level(total_range.high - total_range.low) / 16;
    int32_t end = PIR_TAIL_SAMPLES + count, length = end + BEATS_PADDING;
    scale_samples(workspace->signal, tail.data, PIR_TAIL_SAMPLES, total_range.low, gain_log2,
                  total_range.present_count);
    scale_samples(workspace->signal + PIR_TAIL_SAMPLES, samples.data, count, total_range.low,
                  gain_log2, window_range.present_count);
    for (int32_t i = 0, source_index = count - PIR_TAIL_SAMPLES; i < PIR_TAIL_SAMPLES;
         i++, source_index++) {
        tail.data[i] = source_index < 0 ? MISSING_SAMPLE : samples.data[source_index];
    }
    workspace->is_ppg = (uint8_t)kind;
    workspace->gain_log2 = (int8_t)gain_log2;
    workspace->sample_count = (uint16_t)count;
    workspace->present_count = (int16_t)window_range.present_count;
    workspace->row_count = workspace->peak_count = workspace->beat_count = 0;
    stats.data[PIR_STAT_MIN_CODE] = window_range.low;
    stats.data[PIR_STAT_MAX_CODE] = window_range.high;
    stats.data[PIR_STAT_EXTREME_COUNT] = window_range.extreme_count;
    stats.data[PIR_STAT_SLOPE_ASYMMETRY] = 0;
    if (!window_range.present_count) return 0;

    for (int32_t i = 0; i < BEATS_BLOCKS; i++) workspace->missing_counts[i] = 0;
    for (int32_t i = end; i < length; i++) workspace->signal[i] = MISSING_SAMPLE;
    int32_t is_complete = window_range.present_count == count;
    if (!is_complete || total_range.present_count < PIR_TAIL_SAMPLES)
        interpolate_gaps(workspace, 0, is_complete ? PIR_TAIL_SAMPLES + 1 : length);
    if (is_complete) interpolate_gaps(workspace, end, length);
    int32_t mean_difference =
        compute_mean_abs_difference(workspace->signal + PIR_TAIL_SAMPLES, count);
    stats.data[PIR_STAT_MEAN_ABS_DIFFERENCE] = mean_difference << 10 >> (gain_log2 + 10);
    if (kind == PIR_KIND_PPG) {
        decimate_by_4(workspace->signal, length);
        stats.data[PIR_STAT_SLOPE_ASYMMETRY] = compute_slope_asymmetry(workspace->signal, end / 4);
    } else {
        filter_mains_hum(workspace->signal, length);
        /* Strong mains hum ends abruptly at the padding; overwrite the filter transient. */
        for (int32_t i = end - 2; mean_difference > HUM_THRESHOLD && i < length; i++) {
            workspace->signal[i] = workspace->signal[end - 3];
        }
    }
    return window_range.present_count;
}
