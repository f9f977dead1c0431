/* Included by MicroPython's machine module. */
#include "py/mphal.h"

static void mp_machine_idle(void) {
    chip_sleep();
}

NORETURN static void mp_machine_reset(void) {
    chip_reset();
}

static mp_int_t mp_machine_reset_cause(void) {
    return 0;
}
