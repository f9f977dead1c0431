/* The per-sample loops of beat detection. pirnode.analysis calls them for one sensor at a time, in
 * the order of their declarations, and supplies the networks and the score thresholds.
 *
 * Each `extract` function writes one feature row per peak, interval or window to `scratch`.
 * pir_score_rows applies a network to those rows, and the next function reads the scores. `scratch`
 * must not be modified between the calls.
 *
 * Units:
 *     level  16 * log2(amplitude)
 *     score  16 * log-odds, from -127 to 127
 *     tick   1/4 sample (2 ms); times are relative to the window's first sample
 */
#ifndef PIR_BEATS_H
#define PIR_BEATS_H

#include "span.h"

#define PIR_KIND_ECG 0
#define PIR_KIND_PPG 1

/* Overlap with the previous window, so that a beat on the boundary is analyzed in full. */
#define PIR_TAIL_SAMPLES 128
/* Number of elements in `template_state`, which holds beat templates and an interval histogram. */
#define PIR_TEMPLATE_STATE_LENGTH 102
/* Index in `template_state` of the intervals' mean relative deviation (Q9, at most 127). */
#define PIR_TEMPLATE_DISPERSION_INDEX 101

/* `scratch` starts with int16 rows[MAX_ROWS][ROW_LENGTH], followed by the peaks' int16 times in
 * ticks. The training tools read both. */
#define PIR_MAX_ROWS 48
#define PIR_ROW_LENGTH 40
/* Number of features in each type of row. */
#define PIR_PEAK_FEATURES 16
#define PIR_CONTEXT_FEATURES 40
#define PIR_INTERVAL_FEATURES 16
#define PIR_WINDOW_FEATURES 24
#define PIR_VENTRICULAR_FEATURES 40

/* Indices into `stats`. Amplitudes are in ADC codes. */
#define PIR_STAT_MIN_CODE 0
#define PIR_STAT_MAX_CODE 1
#define PIR_STAT_EXTREME_COUNT 2       /* samples equal to the minimum or the maximum */
#define PIR_STAT_SLOPE_ASYMMETRY 3     /* PPG: level of the rising minus the falling slope */
#define PIR_STAT_MEAN_ABS_DIFFERENCE 4 /* between adjacent samples, in the smoothest 2 s */
#define PIR_STAT_PEAK_LEVEL 5          /* level of the highest peak in a typical 2 s */
#define PIR_STAT_HEART_RATE 6          /* in 0.1 bpm, or 0 if no interval was accepted */
#define PIR_STAT_INTERVAL_RATIO 7      /* longest gap, in % of the shortest interval */
#define PIR_STAT_LEVEL_MARGIN 8        /* ECG: level of the beats above the rest of the signal */
#define PIR_STAT_UPSTROKE_WIDTH 9      /* PPG: rise over 192 ms, in % of the rise over 64 ms */
#define PIR_STAT_PULSE_SHARE 10        /* PPG: rise over 192 ms, in % of the filtered range */
#define PIR_STAT_EVEN_HARMONICS 11     /* 0 for a sine; about 100 for a pulse */
#define PIR_STAT_COUNT 12

/* Scale a window's samples, interpolate its gaps and low-pass filter it into `scratch`.
 *
 * Args:
 *     scratch: SCRATCH_BYTES bytes, word aligned.
 *     kind: KIND_ECG or KIND_PPG.
 *     samples: At least `count` codes below 2^24, at 125 Hz. Negative values are missing samples.
 *     count: Number of samples; 0 to 1040.
 *     tail: TAIL_SAMPLES elements: the end of the previous window, replaced by the end of this one.
 *     is_continuous: 0 if this window does not follow the previous one; `tail` is then not read.
 *     stats: STAT_COUNT elements. Receives STAT_MIN_CODE to STAT_SLOPE_ASYMMETRY and, if any sample
 *         is present, STAT_MEAN_ABS_DIFFERENCE.
 *
 * Returns:
 *     The number of samples that are not missing.
 */
PIR_API int32_t pir_preprocess_signal(pir_buffer scratch, int32_t kind, pir_ints samples,
                                      int32_t count, pir_int_buffer tail, int32_t is_continuous,
                                      pir_int_buffer stats);

/* Detect candidate peaks and write PEAK_FEATURES amplitude features for each.
 *
 * Args:
 *     scratch: The buffer filled by `preprocess_signal`.
 *     is_inverted: If nonzero, the signal is negated first.
 *     stats: STAT_COUNT elements. Receives STAT_PEAK_LEVEL.
 *
 * Returns:
 *     The number of peaks; 0 to MAX_ROWS.
 */
PIR_API int32_t pir_extract_peak_features(pir_buffer scratch, int32_t is_inverted,
                                          pir_int_buffer stats);

/* Give the lowest score to peaks that resemble beats but are not ventricular contractions.
 *
 * In an ECG these are atrial pacing spikes, spikes without a response, and P waves. In a PPG they
 * are diastolic waves.
 *
 * Args:
 *     scratch: Holds scored peak rows.
 *     samples: The codes that were passed to `preprocess_signal`.
 *
 * Returns:
 *     For an ECG, the number of pacing spikes without a response. For a PPG, the number of
 *     diastolic waves.
 */
PIR_API int32_t pir_screen_peaks(pir_buffer scratch, pir_ints samples);

/* Discard low-scoring peaks, and extend the other rows to CONTEXT_FEATURES features.
 *
 * The new features compare each peak with the templates and the interval histograms of this window
 * and of `template_state`.
 *
 * Args:
 *     scratch: Holds scored peak rows or scored context rows.
 *     min_score: Peaks with a lower score are discarded.
 *     template_state: TEMPLATE_STATE_LENGTH elements.
 *     template_confidence: Confidence in `template_state`; 0 to 64. A value of 0 clears the state.
 *     is_second_pass: Nonzero for a repeated call on the same window. Only the first pass aligns
 *         the peaks' times to the template.
 *
 * Returns:
 *     The number of remaining peaks.
 */
PIR_API int32_t pir_extract_context_features(pir_buffer scratch, int32_t min_score,
                                             pir_short_buffer template_state,
                                             int32_t template_confidence, int32_t is_second_pass);

/* Select the beats, and write INTERVAL_FEATURES features for each interval between them.
 *
 * Args:
 *     scratch: Holds scored context rows.
 *     min_score: Minimum score of a beat.
 *     refractory_ticks: Of two peaks that are closer than this, only the higher-scoring is a beat.
 *     beats: Output for the beats' times in ticks. Its length limits the number of beats.
 *
 * Returns:
 *     The number of beats; 0 to MAX_ROWS.
 */
PIR_API int32_t pir_extract_interval_features(pir_buffer scratch, int32_t min_score,
                                              int32_t refractory_ticks, pir_short_buffer beats);

/* Compute the heart rate from the weighted mean interval, and write one row of WINDOW_FEATURES.
 *
 * Args:
 *     scratch: Holds scored interval rows.
 *     min_score: -255 to 255. An interval's weight rises linearly from 0 at this score to its
 *         maximum at min_score + 32.
 *     stats: STAT_COUNT elements. Receives STAT_HEART_RATE.
 *
 * Returns:
 *     1, the number of rows.
 */
PIR_API int32_t pir_extract_window_features(pir_buffer scratch, int32_t min_score,
                                            pir_int_buffer stats);

/* Measure the beats' shapes and their correlation in the unfiltered signal.
 *
 * Args:
 *     scratch: The buffer after `extract_window_features`. Only its first feature row is kept.
 *     samples: The codes that were passed to `preprocess_signal`.
 *     stats: STAT_COUNT elements. If there are two beats or more, receives STAT_INTERVAL_RATIO
 *         and the later elements that apply to the sensor.
 *
 * Returns:
 *     The mean, over the beats, of the highest squared correlation with one of the three beats
 *     before or after, in hundredths; 0 if fewer than two beats are complete.
 */
PIR_API int32_t pir_measure_beats(pir_buffer scratch, pir_ints samples, pir_int_buffer stats);

/* Blend this window's beat templates and intervals into `template_state`.
 *
 * Args:
 *     scratch: The buffer after `extract_window_features`.
 *     template_state: TEMPLATE_STATE_LENGTH elements, updated in place.
 *     blend_weight: Weight of this window in Q6; 0 to 64.
 *
 * Returns:
 *     0.
 */
PIR_API int32_t pir_update_templates(pir_buffer scratch, pir_short_buffer template_state,
                                     int32_t blend_weight);

/* Replace the window row with one row of VENTRICULAR_FEATURES.
 *
 * Args:
 *     scratch: Holds an ECG, after `extract_window_features`.
 *     sqi: The ECG's signal quality index; 0 to 100.
 *
 * Returns:
 *     1 if the ECG is close to a sine at the rate of flutter or fibrillation, otherwise 0.
 */
PIR_API int32_t pir_extract_ventricular_features(pir_buffer scratch, int32_t sqi);

/* Score every feature row with a network that has one hidden ReLU layer.
 *
 * Args:
 *     scratch: Holds the Q5 feature rows, and receives their scores.
 *     network: Signed bytes. Each hidden unit has `width` input weights (Q6), a bias (Q3) and an
 *         output weight (Q4). The last byte is the output bias (Q3).
 *     width: Number of features to read from each row; a multiple of 8 from 8 to ROW_LENGTH.
 *
 * Returns:
 *     The score with the smallest magnitude, or -127 if there are no rows.
 */
PIR_API int32_t pir_score_rows(pir_buffer scratch, pir_bytes network, int32_t width);

#endif
