/* The pseudorandom coefficient generator, which is part of the wire format. */
#ifndef PIR_RLNC_COEFFICIENTS_H
#define PIR_RLNC_COEFFICIENTS_H

#include "hash.h"

/* Return the first generator counter of repair symbol `index` (0 to 1023) in `generation` (0 to
 * 8191). That counter + n yields coefficients 4n to 4n + 3. */
static inline uint32_t rlnc_get_counter(uint32_t generation, uint32_t index) {
    return generation << 16 | index << 6;
}

/* Return the four coefficients for `counter`, the first in the low byte. A zero is replaced by 1,
 * so any repair symbol can recover a single erasure. */
static inline uint32_t rlnc_generate_coefficients(uint32_t counter) {
    uint32_t bytes = pir_hash32(counter);
    uint32_t nonzero = ((bytes & 0x7F7F7F7Fu) + 0x7F7F7F7Fu) | bytes;
    return bytes | (~nonzero >> 7 & 0x01010101u);
}

#endif
