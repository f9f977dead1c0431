/* Converts the raw output of the sensor hardware to a channel's samples.
 *
 * Samples beyond the end of `samples` are counted but not stored, so that the caller can report
 * them as lost.
 */
#ifndef PIR_CAPTURE_H
#define PIR_CAPTURE_H

#include "span.h"

/* Marks a ring element that the DMA has not written. No 12-bit conversion produces this value. */
#define PIR_ADC_UNWRITTEN 32767

/* Append the new conversions in the ADC's DMA ring buffer, and mark them as unwritten.
 *
 * Args:
 *     samples: Output of any length; receives codes clamped to 0..4095.
 *     index: Position in `samples` of the first new sample; 0 to 2^28.
 *     ring: One or more (signal, battery) pairs. The battery code of an unwritten pair is
 *         ADC_UNWRITTEN.
 *     state: Two elements, initially 0: the next ring index to read, and the moving average of the
 *         battery code in Q4.
 *
 * Returns:
 *     `index` plus the number of new samples, including those that did not fit.
 */
PIR_API int32_t pir_capture_adc(pir_int_buffer samples, int32_t index, pir_short_buffer ring,
                                pir_int_buffer state);

/* Number of elements in the `state` of pir_capture_fifo. */
#define PIR_FIFO_STATE_LENGTH 18
/* The elements of that `state` from this index on are the resampler's latest input codes. */
#define PIR_FIFO_HISTORY_INDEX 8

/* Flags of a slot. The value is in two's complement. */
#define PIR_SLOT_SIGNED 1
/* The slot is two little-endian bytes, instead of three big-endian bytes. */
#define PIR_SLOT_LITTLE_ENDIAN 2
/* The slot holds no sample if its bits 5 and 4 are both set. */
#define PIR_SLOT_TAGGED 4

/* Append one slot of each FIFO entry as an unsigned code, optionally resampled to 125 Hz.
 *
 * From 200 Hz, a low-pass filter attenuates by at most 0.7 dB up to 40 Hz and by 46 dB from 85 Hz,
 * and delays the signal by 25 ms. Other rates use cubic interpolation, whose newest output is on
 * average 1.5 input periods older than the newest input.
 *
 * Args:
 *     samples: Output of any length; receives codes from 0 to 2^bits - 1.
 *     index: Position in `samples` of the first new sample; 0 to 2^28.
 *     entries: Contiguous FIFO entries. An incomplete last entry is ignored.
 *     state: FIFO_STATE_LENGTH elements. The first six configure the slot: bytes per entry (3 to
 *         12), the slot's byte offset in the entry, unused low bits (0 to 23), bits per sample (1
 *         to 19), SLOT_ flags, and the entries' rate (1 to 200 Hz, or 0 for no resampling). The
 *         others are initially 0.
 *
 * Returns:
 *     `index` plus the number of new samples, including those that did not fit.
 */
PIR_API int32_t pir_capture_fifo(pir_int_buffer samples, int32_t index, pir_bytes entries,
                                 pir_int_buffer state);

/* Find the minimum and the maximum of a range of samples, ignoring missing (negative) ones.
 *
 * Args:
 *     samples: The codes.
 *     start: Index of the range's first sample.
 *     length: Number of samples in the range.
 *     out: Two elements; receives the minimum and the maximum, or zeros if all are missing.
 *
 * Returns:
 *     The number of samples that are not missing.
 */
PIR_API int32_t pir_find_extremes(pir_ints samples, int32_t start, int32_t length,
                                  pir_int_buffer out);

#endif
