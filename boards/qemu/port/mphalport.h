#include <stdint.h>

#include "shared/runtime/interrupt_char.h"

/* Sleep until an interrupt, for at most 1 ms. */
void chip_sleep(void);
/* Return a free-running 25 MHz counter. */
uint32_t chip_get_ticks(void);
/* Return the stack's high-water mark since reset. */
uint32_t chip_get_max_stack_bytes(void);
__attribute__((noreturn)) void chip_reset(void);
/* Print `message` on the console, and reset. */
__attribute__((noreturn)) void chip_panic(const char *message);
