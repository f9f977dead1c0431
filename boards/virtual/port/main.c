/* The nRF port's boot order (MicroPython 1.28, ports/nrf/main.c). */
#include <string.h>

#include "chip.h"
#include "py/cstack.h"
#include "py/gc.h"
#include "py/mphal.h"
#include "py/objmodule.h"
#include "py/persistentcode.h"
#include "py/runtime.h"
#include "shared/readline/readline.h"
#include "shared/runtime/gchelper.h"
#include "shared/runtime/pyexec.h"

enum { STAGE_BOOT_PY, STAGE_MAIN_PY, STAGE_REPL };
enum { FIRST_IRQ_VECTOR = 16, SWI2_EGU2_IRQ = 22, USBD_IRQ = 39, VECTOR_COUNT = 64 };

#define SCB_CPACR REGISTER(0xE000ED88)

extern char data_start[], data_end[], data_load_start[], bss_start[], bss_end[];
extern char heap_start[], heap_end[], stack_top[];

static void init_board_pins(void) {
    for (unsigned pin = 0; pin < PIN_COUNT; pin++) {
        if (board.high_pins >> pin & 1) {
            bool has_high_drive = board.high_drive_pins >> pin & 1;
            write_pin(pin, true);
            configure_pin(pin, PIN_CNF_OUTPUT | (has_high_drive ? PIN_CNF_HIGH_DRIVE : 0));
        }
    }
}

static void run_until_soft_reset(void) {
    SVC(HOST_START_TICK, 0, 0, 0, 0);
    mp_cstack_init_with_top(stack_top, stack_top - heap_end);
    read_reset_cause();
    gc_init(heap_start, heap_end);
    mp_init();
    readline_init0();
    mount_flash();
    SVC(HOST_REPORT_STAGE, STAGE_BOOT_PY, 0, 0, 0);
    bool has_booted = pyexec_file_if_exists("boot.py");
    start_usb();
    if (has_booted && pyexec_mode_kind == PYEXEC_MODE_FRIENDLY_REPL) {
        SVC(HOST_REPORT_STAGE, STAGE_MAIN_PY, 0, 0, 0);
        pyexec_file_if_exists("main.py");
    }
    SVC(HOST_REPORT_STAGE, STAGE_REPL, 0, 0, 0);
    while (!(pyexec_mode_kind == PYEXEC_MODE_RAW_REPL ? pyexec_raw_repl()
                                                      : pyexec_friendly_repl())) {
    }
    mp_deinit();
    mp_printf(&mp_plat_print, "MPY: soft reboot\n");
    if (board.has_softdevice) {
        ble_drv_stack_disable();
    }
}

void Reset_Handler(void) {
    SCB_CPACR = 0xF << 20;
    memcpy(data_start, data_load_start, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    init_board_pins();
    for (;;) {
        run_until_soft_reset();
    }
}

bool is_softdevice_enabled(void) {
    return board.has_softdevice && ble_drv_stack_enabled();
}

/* Replaces mp_module_get_builtin for `import` (see the Makefile). */
mp_obj_t find_builtin_module(qstr name, bool is_extensible) {
    bool is_absent = !board.has_softdevice && (name == MP_QSTR_ble || name == MP_QSTR_ubluepy);
    return is_absent ? MP_OBJ_NULL : mp_module_get_builtin(name, is_extensible);
}

void gc_collect(void) {
    gc_collect_start();
    gc_helper_collect_regs_and_stack();
    gc_collect_end();
    const mp_state_mem_area_t *area = &MP_STATE_MEM(area);
    SVC(HOST_REPORT_HEAP, area->gc_alloc_table_start, area->gc_alloc_table_byte_len, 0, 0);
}

void *commit_native_code(void *code, unsigned int byte_count, void *relocations) {
    uintptr_t address = (uintptr_t)MICROPY_MAKE_POINTER_CALLABLE(code) & ~1;
    if (relocations) {
        /* MicroPython 1.28 makes this block a GC root itself; 1.25 does not on this path. */
        if (MP_STATE_VM(persistent_code_root_pointers) == MP_OBJ_NULL) {
            MP_STATE_VM(persistent_code_root_pointers) = mp_obj_new_list(0, NULL);
        }
        mp_obj_list_append(MP_STATE_VM(persistent_code_root_pointers), MP_OBJ_FROM_PTR(code));
        mp_native_relocate(relocations, code, address);
    }
    SVC(HOST_COMMIT_CODE, address, byte_count, 0, 0);
    return code;
}

/* The stock port hangs here until the watchdog resets it. The undefined instruction is a fault. */
void nlr_jump_fail(void *exception) {
    mp_obj_print_exception(&mp_plat_print, exception);
    __builtin_trap();
}

static void handle_unexpected_exception(void) {
    __builtin_trap();
}

__attribute__((section(".vectors"), used)) static const void *const vectors[VECTOR_COUNT] = {
    stack_top,
    Reset_Handler,
    [2 ... VECTOR_COUNT - 1] = handle_unexpected_exception,
    [FIRST_IRQ_VECTOR + SWI2_EGU2_IRQ] = SWI2_EGU2_IRQHandler,
    [FIRST_IRQ_VECTOR + USBD_IRQ] = USBD_IRQHandler,
};
