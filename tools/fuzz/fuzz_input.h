/* Sequential reader for a fuzzer's input. Reads past the end return zeros. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t remaining;
} fuzz_input;

static inline void read_bytes(fuzz_input *input, void *target, size_t length) {
    size_t available = length < input->remaining ? length : input->remaining;
    memcpy(target, input->data, available);
    memset((uint8_t *)target + available, 0, length - available);
    input->data += available;
    input->remaining -= available;
}

static inline uint32_t read_integer(fuzz_input *input, size_t bytes) {
    uint32_t value = 0;
    read_bytes(input, &value, bytes);
    return value;
}

/* Read `length` bytes into a heap block of exactly that size, so that ASan detects any overrun. */
static inline void *read_heap_block(fuzz_input *input, size_t length) {
    void *block = malloc(length);
    read_bytes(input, block, length);
    return block;
}
