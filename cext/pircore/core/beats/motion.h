/* The per-sample and per-bin loops of pulse tracking in motion; see pirnode.analysis.pulse_tracker.
 *
 * Spectra have PULSE_BINS bins. Bin i is (PULSE_FIRST_BIN + i) / 4 cycles per window, so they are
 * 1.875 bpm apart and cover 41 to 219 bpm.
 */
#ifndef PIR_MOTION_H
#define PIR_MOTION_H

#include "span.h"

#define PIR_PULSE_FIRST_BIN 22
#define PIR_PULSE_BINS 96
/* The range of an axis's sample count that `compare_spectra` accepts. */
#define PIR_MIN_MOTION_SAMPLES 160
#define PIR_MAX_MOTION_SAMPLES 224

/* Measure one axis of the accelerometer.
 *
 * Args:
 *     samples: At least `count` 12-bit codes. Other values are missing samples.
 *     count: Number of samples; 0 to MAX_MOTION_SAMPLES.
 *
 * Returns:
 *     The variance in squared codes, or -1 if half of the samples or more are missing.
 */
PIR_API int32_t pir_compute_axis_variance(pir_ints samples, int32_t count);

/* Compute an integer square root.
 *
 * Args:
 *     value: 0 or more.
 *
 * Returns:
 *     The root, to within 1 or 0.1 %; at least 1.
 */
PIR_API int32_t pir_compute_square_root(int32_t value);

/* Estimate how much of the PPG's power in each bin is motion, and how prominent the bin is.
 *
 * Args:
 *     scratch: Holds a PPG from `preprocess_signal`. Its feature rows are overwritten.
 *     x: At least `count` 12-bit codes of the first axis. Other values are missing samples.
 *     y: The same for the second axis.
 *     z: The same for the third axis.
 *     count: Samples per axis; MIN_MOTION_SAMPLES to MAX_MOTION_SAMPLES.
 *     spectra: 2 * PULSE_BINS elements. The first half receives each bin's prominence: its power
 *         over the expected power of noise and motion, in Q6, at most 30. The second half receives
 *         motion's share of that expected power, in Q6.
 *
 * Returns:
 *     0.
 */
PIR_API int32_t pir_compare_spectra(pir_buffer scratch, pir_ints x, pir_ints y, pir_ints z,
                                    int32_t count, pir_short_buffer spectra);

/* Advance the probability distribution of the pulse rate by one window (a Bayes filter).
 *
 * Args:
 *     belief: PULSE_BINS probabilities in Q20, updated in place. All zero means no knowledge.
 *     spectra: The output of `compare_spectra`.
 *
 * Returns:
 *     The bin around which the distribution has the most mass.
 */
PIR_API int32_t pir_update_belief(pir_int_buffer belief, pir_shorts spectra);

#endif
