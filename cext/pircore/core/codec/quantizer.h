/* Bounded-error coding: the statistics that choose a step, and the uniform quantizer.
 *
 * In every function, `samples` holds at least `count` int32 values, each -1 (missing) or a code
 * below 2^19, and `count` is 0 to 1040. */
#ifndef PIR_QUANTIZER_H
#define PIR_QUANTIZER_H

#include "span.h"

#define PIR_MAX_QUANTIZER_STEP 65535
#define PIR_MAX_QUANTIZER_STRIDE 8

/* Compute the standard deviation of a range of samples, ignoring the missing ones.
 *
 * Args:
 *     samples: At least start + count values.
 *     start: Index of the first sample; 0 or more.
 *     count: Number of samples; 0 to 1040.
 *
 * Returns:
 *     The standard deviation in Q4 codes; 0 if no sample is present.
 */
PIR_API int32_t pir_measure_deviation(pir_ints samples, int32_t start, int32_t count);

/* Compute the mean magnitude of the second differences, ignoring those next to a missing sample.
 *
 * Args:
 *     samples: At least `count` values.
 *     count: Number of samples; 0 to 1040.
 *     limit: Each magnitude is clipped to this many codes; 0 or more.
 *
 * Returns:
 *     The mean in Q4 codes.
 */
PIR_API int32_t pir_measure_roughness(pir_ints samples, int32_t count, int32_t limit);

/* Compute the largest error that `quantize_samples` and `dequantize_samples` would cause.
 *
 * Args:
 *     samples: At least `count` values.
 *     count: Number of samples; 0 to 1040.
 *     step: 1 to MAX_QUANTIZER_STEP.
 *     stride: 1 to MAX_QUANTIZER_STRIDE.
 *     bits: Bits per sample; 8 to 19.
 *
 * Returns:
 *     The error in codes, or 2^19 if a gap would move.
 */
PIR_API int32_t pir_measure_max_error(pir_ints samples, int32_t count, int32_t step, int32_t stride,
                                      int32_t bits);

/* Keep every `stride`th sample and the last one, each as the index of the nearest multiple of
 * `step`, at the start of `samples`. A missing sample stays missing.
 *
 * Args:
 *     samples: At least `count` values, modified in place.
 *     count: Number of samples; 0 to 1040.
 *     step: 1 to MAX_QUANTIZER_STEP.
 *     stride: 1 to MAX_QUANTIZER_STRIDE.
 *
 * Returns:
 *     The number of indices.
 */
PIR_API int32_t pir_quantize_samples(pir_int_buffer samples, int32_t count, int32_t step,
                                     int32_t stride);

/* Restore `count` samples from the result of `quantize_samples`, by linear interpolation.
 *
 * Args:
 *     samples: At least `count` values that start with the indices, modified in place.
 *     count: Number of samples; 0 to 1040.
 *     step: 1 to MAX_QUANTIZER_STEP.
 *     stride: 1 to MAX_QUANTIZER_STRIDE.
 *     bits: The results are clipped to codes of this width; 8 to 19.
 *
 * Returns:
 *     `count`.
 */
PIR_API int32_t pir_dequantize_samples(pir_int_buffer samples, int32_t count, int32_t step,
                                       int32_t stride, int32_t bits);

#endif
