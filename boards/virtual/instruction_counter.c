/* A Unicorn block hook that counts Thumb instructions, and stops the CPU at a limit.
 *
 * It is native because a Python callback per block would make the emulation 100 times slower.
 */
#include <stdint.h>

/* instruction_counter.py declares the same layout. */
typedef struct {
    int64_t count, limit;
    /* The CPU also stops when it reaches this address. */
    uint32_t stop_address;
    /* Why the hook stopped the CPU: 0 if it did not, 1 at `limit`, 2 at `stop_address`. */
    uint32_t stop_reason;
    /* Host memory. Guest addresses from `ram_address` up are in `ram`, and lower ones in `flash`. */
    const uint16_t *flash, *ram;
    uint32_t ram_address;
    int (*stop_emulation)(void *engine);
} instruction_counter;

/* A halfword from this value up starts a 32-bit instruction (ARMv7-M manual, A5.1). */
enum { FIRST_WIDE_HALFWORD = 0xE800 };

void count_block(void *engine, uint64_t address, uint32_t size, instruction_counter *counter) {
    if (address == counter->stop_address || counter->count >= counter->limit) {
        counter->stop_reason = address == counter->stop_address ? 2 : 1;
        counter->stop_emulation(engine);
        return;
    }
    const uint16_t *code = address >= counter->ram_address
                               ? counter->ram + (address - counter->ram_address) / 2
                               : counter->flash + address / 2;
    int64_t count = counter->count;
    for (const uint16_t *end = code + size / 2; code < end; count++) {
        code += 1 + (*code >= FIRST_WIDE_HALFWORD);
    }
    counter->count = count;
}
