#include "hardware/capture.h"

#include <stddef.h>

#define ADC_MAX_CODE 4095
#define MAX_SAMPLE_INDEX 0x10000000
#define OUTPUT_RATE_HZ 125
#define POLYPHASE_RATE_HZ 200
#define INTERPOLATION_FACTOR 5
#define DECIMATION_FACTOR 8
#define TAPS_PER_PHASE 10
/* The MAX30003's tags 6 (empty) and 7 (overflow), in bits 5 to 3. */
#define INVALID_TAG_MASK 0x30

typedef struct {
    uint32_t entry_bytes, offset, unused_bits, bits, flags, rate_hz, is_history_valid, phase;
    /* The latest input codes, newest first. */
    uint32_t history[TAPS_PER_PHASE];
} slot_state;
_Static_assert(sizeof(slot_state) == 4 * PIR_FIFO_STATE_LENGTH,
               "PIR_FIFO_STATE_LENGTH must match slot_state");
_Static_assert(offsetof(slot_state, history) == 4 * PIR_FIFO_HISTORY_INDEX,
               "PIR_FIFO_HISTORY_INDEX must match slot_state");

/* Polyphase form of a 50-tap Kaiser low-pass filter (cutoff 58 Hz at 1 kHz, beta 4). Each row is
 * one phase and sums to 2048. */
static const int16_t LOW_PASS_TAPS[INTERPOLATION_FACTOR][TAPS_PER_PHASE] = {
    {6, 34, -98, -83, 682, 1179, 493, -141, -58, 34},
    {13, 25, -135, 14, 859, 1121, 309, -165, -22, 29},
    {21, 6, -160, 146, 1012, 1010, 146, -160, 6, 21},
    {29, -22, -165, 309, 1121, 859, 14, -135, 25, 13},
    {34, -58, -141, 493, 1179, 682, -83, -98, 34, 6},
};

/* Store `code`, clamped to 0..max_code, if `index` is within `samples`. Returns index + 1. */
static int32_t append_sample(pir_int_buffer samples, int32_t index, int32_t code,
                             int32_t max_code) {
    if ((uint32_t)index < samples.count) {
        samples.data[index] = code < 0 ? 0 : code > max_code ? max_code : code;
    }
    return index + 1;
}

int32_t pir_capture_adc(pir_int_buffer samples, int32_t index, pir_short_buffer ring,
                        pir_int_buffer state) {
    if ((uint32_t)index > MAX_SAMPLE_INDEX || state.count < 2 || ring.count % 2) {
        return PIR_INVALID_ARGUMENT;
    }
    uint32_t read_index = (uint32_t)state.data[0], battery_average = (uint32_t)state.data[1];
    if (read_index % 2 || read_index >= ring.count) {
        return PIR_INVALID_ARGUMENT;
    }
    volatile int16_t *slots = ring.data;
    /* The DMA writes the battery code last, so its presence marks a complete pair. */
    while (slots[read_index + 1] != PIR_ADC_UNWRITTEN) {
        uint32_t code = slots[read_index + 1] < 0 ? 0 : (uint32_t)slots[read_index + 1];
        battery_average =
            battery_average ? battery_average - battery_average / 16 + code : 16 * code;
        index = append_sample(samples, index, slots[read_index], ADC_MAX_CODE);
        slots[read_index + 1] = PIR_ADC_UNWRITTEN;
        read_index = read_index + 2 == ring.count ? 0 : read_index + 2;
    }
    state.data[0] = (int32_t)read_index;
    state.data[1] = (int32_t)battery_average;
    return index;
}

static void push_history(slot_state *slot, uint32_t code) {
    for (int tap = TAPS_PER_PHASE - 1; tap > 0; tap--) {
        slot->history[tap] = slot->is_history_valid ? slot->history[tap - 1] : code;
    }
    slot->history[0] = code;
    slot->is_history_valid = 1;
}

/* Return the low-pass filter's output, `phase` fifths of an input period after the newest input. */
static int32_t filter_history(const uint32_t *history, uint32_t phase) {
    uint32_t sum = 1024;
    for (int tap = 0; tap < TAPS_PER_PHASE; tap++) {
        sum += history[tap] * (uint32_t)LOW_PASS_TAPS[phase][tap];
    }
    return (int32_t)sum >> 11;
}

/* Return the Catmull-Rom spline at `phase` / OUTPUT_RATE_HZ between history[2] and history[1]. */
static int32_t interpolate_history(const uint32_t *history, uint32_t phase) {
    int64_t p0 = history[3], p1 = history[2], p2 = history[1], p3 = history[0];
    int32_t t_q16 = (int32_t)((phase << 16) / OUTPUT_RATE_HZ);
    /* Horner's rule gives twice the difference from p1, in Q8. */
    int64_t sum = (3 * (p1 - p2) + p3 - p0) * t_q16 >> 8;
    sum = (sum + (2 * p0 - 5 * p1 + 4 * p2 - p3) * 256) * t_q16 >> 16;
    sum = (sum + (p2 - p0) * 256) * t_q16 >> 16;
    return (int32_t)(p1 + ((sum + 256) >> 9));
}

int32_t pir_capture_fifo(pir_int_buffer samples, int32_t index, pir_bytes entries,
                         pir_int_buffer state) {
    if ((uint32_t)index > MAX_SAMPLE_INDEX || state.count < PIR_FIFO_STATE_LENGTH) {
        return PIR_INVALID_ARGUMENT;
    }
    slot_state *slot = (slot_state *)state.data;
    /* These are copies, because `samples` may overlap `state`. */
    uint32_t entry_bytes = slot->entry_bytes, offset = slot->offset, bits = slot->bits;
    uint32_t unused_bits = slot->unused_bits, flags = slot->flags;
    uint32_t rate_hz = slot->rate_hz, phase = slot->phase;
    uint32_t slot_bytes = flags & PIR_SLOT_LITTLE_ENDIAN ? 2 : 3;
    if (entry_bytes - 3 > 9 || offset > entry_bytes - slot_bytes || unused_bits > 23 ||
        bits - 1 > 18 || rate_hz > POLYPHASE_RATE_HZ || phase >= POLYPHASE_RATE_HZ) {
        return PIR_INVALID_ARGUMENT;
    }
    int32_t max_code = (1 << bits) - 1;
    uint32_t zero_code = flags & PIR_SLOT_SIGNED ? 1u << (bits - 1) : 0;
    /* `phase` is the delay to the next output. An input period is `input_step` of its units. */
    int is_polyphase = rate_hz == POLYPHASE_RATE_HZ;
    uint32_t input_step = is_polyphase ? INTERPOLATION_FACTOR : OUTPUT_RATE_HZ;
    uint32_t output_step = is_polyphase ? DECIMATION_FACTOR : rate_hz;
    for (uint32_t i = 0; i + entry_bytes <= entries.count; i += entry_bytes) {
        const uint8_t *bytes = entries.data + i + offset;
        uint32_t word = slot_bytes == 2 ? (uint32_t)(bytes[1] << 8 | bytes[0])
                                        : (uint32_t)(bytes[0] << 16 | bytes[1] << 8 | bytes[2]);
        if (flags & PIR_SLOT_TAGGED && (word & INVALID_TAG_MASK) == INVALID_TAG_MASK) {
            continue;
        }
        uint32_t code = ((word >> unused_bits) + zero_code) & (uint32_t)max_code;
        if (!rate_hz || rate_hz == OUTPUT_RATE_HZ) {
            index = append_sample(samples, index, (int32_t)code, max_code);
            continue;
        }
        push_history(slot, code);
        for (; phase < input_step; phase += output_step) {
            int32_t output = is_polyphase ? filter_history(slot->history, phase)
                                          : interpolate_history(slot->history, phase);
            index = append_sample(samples, index, output, max_code);
        }
        phase -= input_step;
    }
    slot->phase = phase;
    return index;
}

int32_t pir_find_extremes(pir_ints samples, int32_t start, int32_t length, pir_int_buffer out) {
    if (!pir_is_in_bounds(samples.count, start, length) || out.count < 2) {
        return PIR_INVALID_ARGUMENT;
    }
    int32_t minimum = INT32_MAX, maximum = 0, valid_count = 0;
    for (int32_t i = start; i < start + length; i++) {
        int32_t code = samples.data[i];
        if (code >= 0) {
            minimum = code < minimum ? code : minimum;
            maximum = code > maximum ? code : maximum;
            valid_count++;
        }
    }
    out.data[0] = valid_count ? minimum : 0;
    out.data[1] = maximum;
    return valid_count;
}
