/* Features that separate ventricular tachycardia, flutter and fibrillation from other rhythms and
 * from noise. These rhythms oscillate at 2 to 8 Hz, without an isoelectric line or sharp peaks. */
#include "beats/workspace.h"

enum {
    /* The ECG is decimated to 62.5 Hz, and measured in four segments of 2 s. */
    SEGMENT_COUNT = 4,
    MAX_SEGMENT_LENGTH = BEATS_MAX_SAMPLES / 2 / SEGMENT_COUNT,
    MIN_SEGMENT_LENGTH = 24,
    SEGMENT_FEATURES = 7,
    /* Decimated samples before the first segment, in which the high-pass filter settles. */
    LEAD_IN = 32,
    /* The autocorrelation's lags, at 31.25 Hz: 128 to 608 ms. */
    MIN_LAG = 4,
    MAX_LAG = 19,
    COPIED_FEATURES = 15,
};

/* The decimated signal and its slopes follow the first two feature rows. */
_Static_assert(2 * PIR_ROW_LENGTH + LEAD_IN + BEATS_MAX_SAMPLES * 3 / 4 <=
                   PIR_MAX_ROWS * PIR_ROW_LENGTH,
               "the decimated signal must fit in the feature rows");
_Static_assert(COPIED_FEATURES + 3 * SEGMENT_FEATURES + 4 == PIR_VENTRICULAR_FEATURES,
               "PIR_VENTRICULAR_FEATURES must match the row");

static int32_t compute_level_ratio(int32_t a, int32_t b) {
    return beats_compute_level(a) - beats_compute_level(b);
}

/* Decimate `signal` by 2 and apply a 1.3 Hz high-pass filter. */
static BEATS_OPTIMIZE_SPEED void filter_signal(const int16_t *signal, int16_t *wave,
                                               int32_t length) {
    int32_t baseline = 8 * (signal[0] + signal[1]);
    for (int32_t i = 0; i < length; i++, signal += 2) {
        int32_t value = signal[0] + signal[1] - (baseline >> 3);
        baseline += value;
        wave[i] = (int16_t)(value >> 1);
    }
}

/* Write SEGMENT_FEATURES features of `wave`, which is preceded by at least LEAD_IN elements. */
static BEATS_OPTIMIZE_SPEED void measure_segment(const int16_t *wave, int32_t length,
                                                 int32_t *features) {
    int32_t amplitude_sum = 1, slope_sum = 1, max_amplitude = 0, max_slope = 0, max_curvature = 0;
    int32_t previous = wave[-1], previous_slope = previous - wave[-2];
    for (int32_t i = 0; i < length; i++) {
        int32_t value = wave[i], slope = value - previous;
        amplitude_sum += beats_abs(value), slope_sum += beats_abs(slope);
        max_amplitude = beats_max(max_amplitude, beats_abs(value));
        max_slope = beats_max(max_slope, beats_abs(slope));
        max_curvature = beats_max(max_curvature, beats_abs(slope - previous_slope));
        previous = value, previous_slope = slope;
    }
    /* A sine cancels its copy half a period earlier; the rest is the leakage of Kuo and Dillman
     * (Computers in Cardiology, 1978). */
    int32_t half_period = beats_clamp((25 * amplitude_sum / slope_sum + 4) / 8, 1, LEAD_IN);
    int32_t leakage = 0, flat_count = 0;
    for (int32_t i = 0; i < length; i += 2) {
        leakage += beats_abs(wave[i] + wave[i - half_period]);
        flat_count += 8 * beats_abs(wave[i] - wave[i - 1]) < max_slope;
    }
    features[0] = 128 * leakage / amplitude_sum - 64;
    features[1] = 3 * (compute_level_ratio(slope_sum, amplitude_sum) + 16);
    features[2] = 3 * (compute_level_ratio(max_slope * length, slope_sum) - 40);
    features[3] = 3 * (compute_level_ratio(max_amplitude * length, amplitude_sum) - 32);
    features[4] = 4 * compute_level_ratio(max_curvature, max_slope);
    features[5] = 256 * flat_count / length - 64;
    features[6] = beats_compute_level(amplitude_sum);
}

static BEATS_OPTIMIZE_SPEED int32_t correlate_slopes(const int16_t *slopes, int32_t length,
                                                     int32_t lag) {
    int32_t product = 0;
    for (int32_t i = MAX_LAG; i + 8 <= length; i += 8)
        product = beats_dot8(slopes + i, slopes + i - lag, product);
    return product;
}

/* Write the autocorrelation's highest value, the lag of that value, and its lowest value. */
static void measure_periodicity(const int16_t *wave, int32_t length, int16_t *slopes,
                                int32_t *features) {
    length /= 2;
    for (int32_t i = 0; i < length; i++, wave += 2)
        slopes[i] = (int16_t)((wave[1] + wave[0] - wave[-1] - wave[-2]) >> 4);
    int32_t power = correlate_slopes(slopes, length, 0) / 128, highest = -128, lowest = 128;
    features[1] = 0;
    for (int32_t lag = 2; lag <= MAX_LAG; lag++) {
        int32_t correlation =
            beats_clamp(correlate_slopes(slopes, length, lag) / beats_max(power, 1), -128, 128);
        lowest = beats_min(lowest, correlation);
        if (lag >= MIN_LAG && correlation > highest)
            highest = correlation, features[1] = 3 * (beats_compute_level(lag) - 52);
    }
    features[0] = highest - 48, features[2] = lowest + 48;
}

/* Return 1 if the row shows a leakage under 0.38, a mean frequency of about 2.5 to 9 Hz, a negative
 * autocorrelation, and an amplitude well above that of residual mains hum. */
static int32_t is_sinusoidal(const int32_t *features) {
    const int32_t *means = features + COPIED_FEATURES;
    int32_t leakage = means[0], frequency = means[3], amplitude = means[3 * 6],
            lowest_correlation = means[3 * SEGMENT_FEATURES + 2];
    return leakage < -16 && beats_abs(frequency) < 44 && amplitude > -12 &&
           lowest_correlation < -16;
}

BEATS_OPTIMIZE_SIZE int32_t pir_extract_ventricular_features(pir_buffer scratch, int32_t sqi) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || (uint32_t)sqi > 100) return PIR_INVALID_ARGUMENT;
    int32_t length = beats_max(workspace->sample_count / 2 / SEGMENT_COUNT, MIN_SEGMENT_LENGTH);
    int16_t *wave = (int16_t *)workspace->rows + 2 * PIR_ROW_LENGTH + LEAD_IN;
    filter_signal(workspace->signal + PIR_TAIL_SAMPLES - 2 * LEAD_IN, wave - LEAD_IN,
                  LEAD_IN + SEGMENT_COUNT * length);

    /* From the window row: the coverage, regularity, rate, scores, shapes and levels of the beats.
     * The levels in ADC codes are left out, because they depend on the amplifier. */
    static const uint8_t copied_columns[COPIED_FEATURES] = {0,  3,  6,  8,  9,  10, 11, 12,
                                                            13, 14, 15, 16, 17, 21, 22};
    int32_t features[PIR_VENTRICULAR_FEATURES], *feature = features;
    for (int32_t i = 0; i < COPIED_FEATURES; i++)
        *feature++ = workspace->rows[0][copied_columns[i]];
    int32_t segments[SEGMENT_COUNT][SEGMENT_FEATURES];
    for (int32_t i = 0; i < SEGMENT_COUNT; i++)
        measure_segment(wave + i * length, length, segments[i]);
    for (int32_t column = 0; column < SEGMENT_FEATURES; column++, feature += 3) {
        int32_t sum = 0, lowest = INT32_MAX, highest = INT32_MIN;
        for (int32_t i = 0; i < SEGMENT_COUNT; i++) {
            sum += segments[i][column];
            lowest = beats_min(lowest, segments[i][column]);
            highest = beats_max(highest, segments[i][column]);
        }
        feature[0] = sum / SEGMENT_COUNT, feature[1] = lowest, feature[2] = highest;
    }
    /* The last three are amplitude levels: express them relative to each other and to the range. */
    int32_t mean_level = feature[-3];
    feature[-3] = mean_level - 272;
    feature[-2] = 2 * (feature[-2] - mean_level), feature[-1] = 2 * (feature[-1] - mean_level);
    measure_periodicity(wave, SEGMENT_COUNT * length, wave + SEGMENT_COUNT * length, feature);
    feature[3] = sqi - 50;
    beats_store_features(workspace->rows[0], features, PIR_VENTRICULAR_FEATURES);
    workspace->row_count = 1;
    return is_sinusoidal(features);
}
