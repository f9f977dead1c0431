/* The fastest way to decode with ISA-L: invert only the columns of the missing symbols. */
#include <isa-l/erasure_code.h>
#include <string.h>

#define MAX_SYMBOLS 255

static unsigned char tables[32 * MAX_SYMBOLS * MAX_SYMBOLS], sums[MAX_SYMBOLS][240];
static unsigned char known_matrix[MAX_SYMBOLS * MAX_SYMBOLS],
    missing_matrix[MAX_SYMBOLS * MAX_SYMBOLS], inverse[MAX_SYMBOLS * MAX_SYMBOLS];

/* Decode k contiguous symbols of `size` bytes into `out`. `coefficients` has one row per repair
 * symbol, starting at index k. Returns 0, or -1 if the matrix is singular. */
static int repair_generation(unsigned char *out, const short *indices, unsigned char *symbols,
                             const unsigned char *coefficients, int k, int size) {
    unsigned char *known[MAX_SYMBOLS], *repairs[MAX_SYMBOLS], *missing[MAX_SYMBOLS],
        *sum_rows[MAX_SYMBOLS];
    unsigned char is_received[MAX_SYMBOLS] = {0};
    const unsigned char *rows[MAX_SYMBOLS];
    int known_columns[MAX_SYMBOLS], missing_columns[MAX_SYMBOLS], known_count = 0, lost_count = 0;
    for (int n = 0; n < k; n++, symbols += size) {
        if (indices[n] < k) {
            known[known_count] = memcpy(out + indices[n] * size, symbols, size);
            is_received[known_columns[known_count++] = indices[n]] = 1;
        } else {
            rows[lost_count] = coefficients + (indices[n] - k) * k;
            sum_rows[lost_count] = sums[lost_count];
            repairs[lost_count++] = symbols;
        }
    }
    for (int column = 0, n = 0; column < k; column++) {
        if (!is_received[column]) {
            missing[n] = out + column * size;
            missing_columns[n++] = column;
        }
    }
    for (int r = 0; r < lost_count; r++) {
        for (int n = 0; n < known_count; n++) {
            known_matrix[r * known_count + n] = rows[r][known_columns[n]];
        }
        for (int n = 0; n < lost_count; n++) {
            missing_matrix[r * lost_count + n] = rows[r][missing_columns[n]];
        }
    }
    ec_init_tables(known_count, lost_count, known_matrix, tables);
    ec_encode_data(size, known_count, lost_count, tables, known, sum_rows);
    for (int r = 0; r < lost_count; r++) {
        for (int n = 0; n < size; n++) {
            sums[r][n] ^= repairs[r][n];
        }
    }
    if (gf_invert_matrix(missing_matrix, inverse, lost_count)) {
        return -1;
    }
    ec_init_tables(lost_count, lost_count, inverse, tables);
    ec_encode_data(size, lost_count, lost_count, tables, sum_rows, missing);
    return 0;
}
