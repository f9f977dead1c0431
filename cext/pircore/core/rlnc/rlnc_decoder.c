/* Incremental Gaussian elimination.
 *
 * Slot i is empty, holds source symbol i, or holds an equation whose leading coefficient is a 1 in
 * column i. Only equations need coefficient elimination; source symbols are substituted. */
#include "rlnc/rlnc_decoder.h"

#include <string.h>

#include "rlnc/gf256_rows.h"
#include "rlnc/rlnc_coefficients.h"
#include "rlnc/rlnc_encoder.h"

enum { SLOT_EMPTY, SLOT_SOURCE, SLOT_EQUATION };

typedef struct {
    uint32_t k, size, row_bytes;
    uint8_t *symbols, *coefficients, *slots;
} decoder_view;

typedef struct {
    uint8_t coefficients[PIR_RLNC_MAX_SYMBOLS + 1], symbol[PIR_RLNC_MAX_SIZE];
} linear_equation;

/* Return the length of a coefficient row, padded to a multiple of the 32-byte vector size. */
static uint32_t get_row_bytes(uint32_t k) { return (k + 31) & ~31u; }

/* Reduce `equation` and store it in the slot of its pivot. Returns 1, or 0 if it is linearly
 * dependent on the stored rows. */
static int insert_equation(const decoder_view *decoder, linear_equation *equation) {
    uint8_t factors[PIR_RLNC_MAX_SYMBOLS];
    for (uint32_t i = 0; i < decoder->k; i++) {
        uint8_t *row = decoder->coefficients + i * decoder->row_bytes;
        factors[i] = equation->coefficients[i];
        if (!factors[i] || decoder->slots[i] == SLOT_SOURCE) {
            continue;
        }
        if (decoder->slots[i] == SLOT_EQUATION) {
            gf256_add_rows(equation->coefficients, row, factors + i, 1, decoder->row_bytes);
            continue;
        }
        uint8_t *symbol = decoder->symbols + i * decoder->size,
                inverse = gf256_get_inverse(factors[i]);
        gf256_add_rows(equation->symbol, decoder->symbols, factors, i, decoder->size);
        gf256_scale_row(memcpy(symbol, equation->symbol, decoder->size), inverse, decoder->size);
        gf256_scale_row(memcpy(row, equation->coefficients, decoder->row_bytes), inverse,
                        decoder->row_bytes);
        memset(row, 0, i);
        decoder->slots[i] = SLOT_EQUATION;
        return 1;
    }
    return 0;
}

/* Add the repair symbol whose first generator counter is `counter`. Returns the rank increase. */
static int add_repair_symbol(const decoder_view *decoder, uint32_t counter, const uint8_t *symbol) {
    linear_equation equation;
    for (uint32_t n = 0; n < decoder->row_bytes / 4; n++) {
        uint32_t word = rlnc_generate_coefficients(counter + n);
        memcpy(equation.coefficients + 4 * n, &word, 4);
    }
    memcpy(equation.symbol, symbol, decoder->size);
    return insert_equation(decoder, &equation);
}

/* Store source symbol `i` and reinsert any equation that it displaces. Returns the rank
 * increase. */
static int add_source_symbol(const decoder_view *decoder, uint32_t i, const uint8_t *symbol) {
    uint8_t slot_state = decoder->slots[i], *destination = decoder->symbols + i * decoder->size;
    linear_equation displaced;
    if (slot_state == SLOT_SOURCE) {
        return 0;
    }
    if (slot_state == SLOT_EQUATION) {
        memcpy(displaced.coefficients, decoder->coefficients + i * decoder->row_bytes,
               decoder->row_bytes);
        memcpy(displaced.symbol, destination, decoder->size);
    }
    memmove(destination, symbol, decoder->size);
    decoder->slots[i] = SLOT_SOURCE;
    return slot_state != SLOT_EQUATION || insert_equation(decoder, &displaced);
}

/* Solve the remaining equations by back substitution. Requires full rank. */
static void substitute_back(const decoder_view *decoder) {
    for (uint32_t i = decoder->k; i--;) {
        if (decoder->slots[i] == SLOT_EQUATION) {
            uint8_t *symbol = decoder->symbols + i * decoder->size;
            const uint8_t *trailing_coefficients =
                decoder->coefficients + i * decoder->row_bytes + i + 1;
            gf256_add_rows(symbol, symbol + decoder->size, trailing_coefficients,
                           decoder->k - i - 1, decoder->size);
            decoder->slots[i] = SLOT_SOURCE;
        }
    }
}

int32_t pir_rlnc_get_coefficients(pir_buffer row, int32_t generation, int32_t index) {
    if (row.count > PIR_RLNC_MAX_SYMBOLS ||
        !pir_is_in_bounds(PIR_RLNC_GENERATIONS, generation, 1) ||
        !pir_is_in_bounds(PIR_RLNC_INDICES, index, 1)) {
        return PIR_INVALID_ARGUMENT;
    }
    for (uint32_t i = 0; i < row.count; i++) {
        row.data[i] =
            rlnc_generate_coefficients(rlnc_get_counter(generation, index) + i / 4) >> i % 4 * 8;
    }
    return row.count;
}

int32_t pir_rlnc_get_state_bytes(int32_t k, int32_t size, int32_t generation) {
    if (!rlnc_is_valid_generation(k, size, generation)) {
        return PIR_INVALID_ARGUMENT;
    }
    return k * (size + get_row_bytes(k) + 1);
}

int32_t pir_rlnc_decode(pir_buffer state, pir_shorts indices, pir_bytes symbols, int32_t k,
                        int32_t size, int32_t generation) {
    if (!pir_is_in_bounds(state.count, 0, pir_rlnc_get_state_bytes(k, size, generation)) ||
        symbols.count != (uint64_t)indices.count * size) {
        return PIR_INVALID_ARGUMENT;
    }
    for (uint32_t n = 0; n < indices.count; n++) {
        if (!pir_is_in_bounds(PIR_RLNC_INDICES, indices.data[n], 1)) {
            return PIR_INVALID_ARGUMENT;
        }
    }
    uint32_t row_bytes = get_row_bytes(k);
    decoder_view decoder = {
        k, size, row_bytes, state.data, state.data + k * size, state.data + k * (size + row_bytes)};
    int32_t rank_deficit = 0;
    for (int32_t i = 0; i < k; i++) {
        rank_deficit += decoder.slots[i] == SLOT_EMPTY;
    }
    for (uint32_t n = 0; n < indices.count && rank_deficit; n++) {
        uint32_t index = (uint16_t)indices.data[n];
        const uint8_t *symbol = symbols.data + n * size;
        rank_deficit -=
            index < decoder.k
                ? add_source_symbol(&decoder, index, symbol)
                : add_repair_symbol(&decoder, rlnc_get_counter(generation, index), symbol);
    }
    if (!rank_deficit) {
        substitute_back(&decoder);
    }
    return rank_deficit;
}
