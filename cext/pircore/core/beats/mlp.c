/* Fixed-point inference for a multilayer perceptron (MLP) with one hidden ReLU layer. */
#include "beats/workspace.h"

/* Add one hidden unit's output to the sum of every row. Rows are processed in pairs, which share
 * the weight loads. `weights` holds `width` input weights, the bias and the output weight. */
static BEATS_OPTIMIZE_SPEED void accumulate_hidden_unit(const int16_t *weights, int32_t width,
                                                        const int16_t *row, uint32_t *sums,
                                                        const uint32_t *end) {
    for (; sums < end; sums += 2, row += 2 * PIR_ROW_LENGTH - width) {
        int32_t first = weights[width] * 256, second = first;
        const int16_t *weight_block = weights;
        do {
            first = beats_dot8(weight_block, row, first);
            second = beats_dot8(weight_block, row + PIR_ROW_LENGTH, second);
            row += 8;
        } while ((weight_block += 8) != weights + width);
        if (first > 0) sums[0] += (uint32_t)first * (uint32_t)weight_block[1];
        if (second > 0) sums[1] += (uint32_t)second * (uint32_t)weight_block[1];
    }
}

int32_t pir_score_rows(pir_buffer scratch, pir_bytes network, int32_t width) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || width < 8 || width > PIR_ROW_LENGTH || width % 8 ||
        network.count % (uint32_t)(width + 2) != 1) {
        return PIR_INVALID_ARGUMENT;
    }
    const int8_t *unit = (const int8_t *)network.data, *end = unit + network.count - 1;
    int32_t row_count = workspace->row_count;
    uint32_t sums[PIR_MAX_ROWS];
    for (int32_t row = 0; row < (row_count + 1) / 2 * 2; row++)
        sums[row] = (uint32_t)(*end * 4096 + 1024);
    for (; unit < end; unit += width + 2) {
        int16_t weights[PIR_ROW_LENGTH + 2];
        for (int32_t i = 0; i < width + 2; i += 2)
            weights[i] = unit[i], weights[i + 1] = unit[i + 1];
        accumulate_hidden_unit(weights, width, (const int16_t *)workspace->rows, sums,
                               sums + row_count);
    }
    int32_t min_margin_score = -BEATS_FEATURE_LIMIT;
    for (int32_t row = 0; row < row_count; row++) {
        int32_t score =
            beats_clamp((int32_t)sums[row] >> 11, -BEATS_FEATURE_LIMIT, BEATS_FEATURE_LIMIT);
        workspace->scores[row] = (int16_t)score;
        if (beats_abs(score) <= beats_abs(min_margin_score)) min_margin_score = score;
    }
    return min_margin_score;
}
