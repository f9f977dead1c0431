#ifndef PIR_HASH_H
#define PIR_HASH_H

#include <stdint.h>

/* Return MurmurHash3's 32-bit finalizer of `x`. Hashing a counter gives a seekable pseudorandom
 * sequence. It is not cryptographic. */
static inline uint32_t pir_hash32(uint32_t x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

#endif
