/* Runs the REPL, with a XIAO's heap and stack. The host mounts the firmware through it. */
#include "py/gc.h"
#include "py/mphal.h"
#include "py/runtime.h"
#include "py/stackctrl.h"
#include "shared/readline/readline.h"
#include "shared/runtime/pyexec.h"

/* The RAM of a XIAO nRF52840, less its SoftDevice and static data. */
static uint32_t heap[170 * 1024 / 4];

NORETURN void run_micropython(void) {
    mp_stack_ctrl_init();
    mp_stack_set_limit(8192 - 400);
    for (;;) {
        gc_init(heap, heap + MP_ARRAY_SIZE(heap));
        mp_init();
        readline_init0();
        while (!(pyexec_mode_kind == PYEXEC_MODE_RAW_REPL ? pyexec_raw_repl()
                                                          : pyexec_friendly_repl())) {
        }
        mp_deinit();
        mp_printf(&mp_plat_print, "MPY: soft reboot\n");
    }
}

void nlr_jump_fail(void *exception) {
    chip_panic("uncaught exception");
}
