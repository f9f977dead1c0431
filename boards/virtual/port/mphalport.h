#include "shared/runtime/interrupt_char.h"

#define mp_hal_ticks_cpu() 0
/* The port has no GPIO functions for MicroPython's software buses. */
#define mp_hal_pin_obj_t unsigned int
