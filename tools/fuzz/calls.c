/* Calls the core's functions in any order, with any arguments that the bindings could pass.
 *
 * Buffers persist between calls, and one buffer may be passed for several parameters. calls.py
 * generates dispatch.h from the headers, and writes seed inputs in this format.
 */
#include "fuzz_input.h"

#define SLOT_COUNT 32
#define FILL_OPCODE 0xFF

static struct {
    uint8_t *data;
    uint32_t bytes;
} slots[SLOT_COUNT];

#define READ_INTEGER(name) int32_t name = read_integer(input, 4);
#define READ_SPAN(type, name)                                   \
    uint32_t name##_slot = read_integer(input, 1) % SLOT_COUNT; \
    type name = {(void *)slots[name##_slot].data, slots[name##_slot].bytes / sizeof *name.data};

#include "dispatch.h"

/* Reallocate a slot. The input gives its index, its size and a prefix; the other bytes are zero. */
static void fill_slot(fuzz_input *input) {
    uint32_t slot = read_integer(input, 1) % SLOT_COUNT, bytes = read_integer(input, 2),
             prefix_bytes = read_integer(input, 2);
    free(slots[slot].data);
    slots[slot].data = calloc(bytes, 1);
    slots[slot].bytes = bytes;
    read_bytes(input, slots[slot].data, prefix_bytes < bytes ? prefix_bytes : bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        free(slots[slot].data);
        slots[slot].data = malloc(slots[slot].bytes = 0);
    }
    for (fuzz_input input = {data, length}; input.remaining;) {
        uint32_t opcode = read_integer(&input, 1);
        opcode == FILL_OPCODE ? fill_slot(&input) : dispatch_call(&input, opcode);
    }
    return 0;
}
