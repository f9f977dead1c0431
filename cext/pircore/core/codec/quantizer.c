#include "codec/quantizer.h"

#include "codec/codec_internal.h"

enum { CODE_BITS = 19, FRACTION_BITS = 4 };

static int is_present(int32_t sample) { return !((uint32_t)sample >> CODE_BITS); }

static int is_valid_quantizer(int32_t step, int32_t stride) {
    return step >= 1 && step <= PIR_MAX_QUANTIZER_STEP && stride >= 1 &&
           stride <= PIR_MAX_QUANTIZER_STRIDE;
}

static int32_t get_minimum(int32_t a, int32_t b) { return a < b ? a : b; }

static int32_t quantize(int32_t sample, int32_t step) {
    return is_present(sample) ? (sample + step / 2) / step : CODEC_MISSING;
}

static int32_t dequantize(int32_t index, int32_t step, int32_t max_code) {
    if (index < 0) return CODEC_MISSING;
    return index > max_code / step ? max_code : index * step;
}

/* Return the value `offset` samples after `left`, where `right` is `length` samples after it. */
static int32_t interpolate(int32_t left, int32_t right, int32_t offset, int32_t length) {
    if (offset == length) return right;
    if ((left | right) < 0) return CODEC_MISSING;
    return (left * (length - offset) + right * offset + length / 2) / length;
}

static uint32_t compute_square_root(uint32_t value) {
    uint32_t root = 0;
    for (uint32_t bit = 1u << 15; bit; bit >>= 1) {
        if ((root | bit) * (root | bit) <= value) root |= bit;
    }
    return root;
}

int32_t pir_measure_deviation(pir_ints samples, int32_t start, int32_t count) {
    if (!pir_is_in_bounds(samples.count, start, count) || count > CODEC_MAX_SAMPLES) {
        return PIR_INVALID_ARGUMENT;
    }
    const int32_t *first = samples.data + start, *end = first + count;
    uint32_t sum = 0, present_count = 0;
    for (const int32_t *sample = first; sample < end; sample++) {
        if (is_present(*sample)) sum += *sample, present_count++;
    }
    if (!present_count) return 0;
    const int32_t mean = (sum + present_count / 2) / present_count;
    uint64_t energy = 0;
    for (const int32_t *sample = first; sample < end; sample++) {
        if (is_present(*sample)) energy += (int64_t)(*sample - mean) * (*sample - mean);
    }
    /* Scale down by powers of 4 until a 32-bit division suffices. */
    uint32_t shift = 0;
    for (energy <<= 2 * FRACTION_BITS; energy >> 32; energy >>= 2) shift++;
    return compute_square_root((uint32_t)energy / present_count) << shift;
}

int32_t pir_measure_roughness(pir_ints samples, int32_t count, int32_t limit) {
    if (!codec_is_valid_channel(samples.count, count, CODE_BITS) || limit < 0) {
        return PIR_INVALID_ARGUMENT;
    }
    uint32_t sum = 0, term_count = 0;
    for (int32_t i = 2; i < count; i++) {
        const int32_t *triple = samples.data + i - 2;
        if (!is_present(triple[0] | triple[1] | triple[2])) continue;
        sum += get_minimum(pir_abs(triple[0] - 2 * triple[1] + triple[2]), limit);
        term_count++;
    }
    if (!term_count) return 0;
    return (sum / term_count << FRACTION_BITS) + (sum % term_count << FRACTION_BITS) / term_count;
}

int32_t pir_measure_max_error(pir_ints samples, int32_t count, int32_t step, int32_t stride,
                              int32_t bits) {
    if (!codec_is_valid_channel(samples.count, count, bits) || !is_valid_quantizer(step, stride)) {
        return PIR_INVALID_ARGUMENT;
    }
    int32_t max_error = 0, left = 0;
    for (int32_t start = -1, end = 0; start < count - 1;
         start = end, end = get_minimum(end + stride, count - 1)) {
        const int32_t right = dequantize(quantize(samples.data[end], step), step, (1 << bits) - 1);
        for (int32_t i = start + 1; i <= end; i++) {
            const int32_t value = interpolate(left, right, i - start, end - start);
            if (is_present(value) != is_present(samples.data[i])) return 1 << CODE_BITS;
            const int32_t error = is_present(value) ? pir_abs(value - samples.data[i]) : 0;
            if (error > max_error) max_error = error;
        }
        left = right;
    }
    return max_error;
}

int32_t pir_quantize_samples(pir_int_buffer samples, int32_t count, int32_t step, int32_t stride) {
    if (!codec_is_valid_channel(samples.count, count, CODE_BITS) ||
        !is_valid_quantizer(step, stride)) {
        return PIR_INVALID_ARGUMENT;
    }
    int32_t index_count = 0;
    for (int32_t i = 0; count && i < count - 1 + stride; i += stride) {
        samples.data[index_count++] = quantize(samples.data[get_minimum(i, count - 1)], step);
    }
    return index_count;
}

int32_t pir_dequantize_samples(pir_int_buffer samples, int32_t count, int32_t step, int32_t stride,
                               int32_t bits) {
    if (!codec_is_valid_channel(samples.count, count, bits) || !is_valid_quantizer(step, stride)) {
        return PIR_INVALID_ARGUMENT;
    }
    if (!count) return 0;
    /* Work backwards, so that no index is overwritten before it is read. */
    const int32_t max_code = (1 << bits) - 1;
    int32_t position = (count - 2 + stride) / stride;
    int32_t right = dequantize(samples.data[position], step, max_code);
    for (int32_t end = count - 1; position--;) {
        const int32_t start = position * stride;
        const int32_t left = dequantize(samples.data[position], step, max_code);
        for (int32_t i = end; i > start; i--) {
            samples.data[i] = interpolate(left, right, i - start, end - start);
        }
        right = left, end = start;
    }
    samples.data[0] = right;
    return count;
}
