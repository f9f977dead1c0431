/* Arithmetic in GF(256) with the reduction polynomial 0x11D. */
#ifndef PIR_GF256_H
#define PIR_GF256_H

/* Multiply each byte of a uint32_t, or of a vector of uint32_t, by 2. */
#define GF256_MULTIPLY_BY_2(bytes) \
    (((bytes) & 0x7F7F7F7Fu) << 1 ^ ((bytes) >> 7 & 0x01010101u) * 0x1D)

#endif
