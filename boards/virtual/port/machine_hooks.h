/* Included by MicroPython's machine module (ports/nrf/modules/machine/modmachine.c). */
#include "chip.h"

#define POWER_RESETREAS REGISTER(0x40000400)
#define POWER_GPREGRET REGISTER(0x4000051C)
#define SCB_AIRCR REGISTER(0xE000ED0C)

/* Each value is also the number of its bit in RESETREAS. A power-on reset sets no bit. */
enum { HARD_RESET, WDT_RESET, SOFT_RESET, LOCKUP_RESET, PWRON_RESET = 16 };
enum { AIRCR_SYSRESETREQ = 0x05FA0004, UF2_UPDATE_REQUEST = 0x57 };

#define MICROPY_PY_MACHINE_EXTRA_GLOBALS                                                           \
    {MP_ROM_QSTR(MP_QSTR_Pin), MP_ROM_PTR(&pin_type)},                                             \
    {MP_ROM_QSTR(MP_QSTR_HARD_RESET), MP_ROM_INT(HARD_RESET)},                                     \
    {MP_ROM_QSTR(MP_QSTR_WDT_RESET), MP_ROM_INT(WDT_RESET)},                                       \
    {MP_ROM_QSTR(MP_QSTR_SOFT_RESET), MP_ROM_INT(SOFT_RESET)},                                     \
    {MP_ROM_QSTR(MP_QSTR_LOCKUP_RESET), MP_ROM_INT(LOCKUP_RESET)},                                 \
    {MP_ROM_QSTR(MP_QSTR_PWRON_RESET), MP_ROM_INT(PWRON_RESET)},

static mp_int_t reset_cause;

/* Without a new reason, as after Ctrl-D, the cause stays the same. */
void read_reset_cause(void) {
    uint32_t reasons = POWER_RESETREAS;
    if (reasons) {
        reset_cause = __builtin_ctz(reasons);
    }
    POWER_RESETREAS = 1 << reset_cause;
}

static mp_int_t mp_machine_reset_cause(void) {
    return reset_cause;
}

NORETURN static void mp_machine_reset(void) {
    SCB_AIRCR = AIRCR_SYSRESETREQ;
    for (;;) {
    }
}

/* The stock port masks all interrupts to write the protected GPREGRET. The effect is the same. */
NORETURN void mp_machine_bootloader(size_t arg_count, const mp_obj_t *args) {
    if (is_softdevice_enabled()) {
        ble_drv_stack_disable();
    }
    POWER_GPREGRET = UF2_UPDATE_REQUEST;
    mp_machine_reset();
}

static void mp_machine_idle(void) {
    mp_handle_pending(true);
    __asm volatile("wfi");
}

/* The port ignores the duration, and executes WFE. */
static void mp_machine_lightsleep(size_t arg_count, const mp_obj_t *args) {
    SVC(HOST_WAIT_FOR_EVENT, 0, 0, 0, 0);
}

NORETURN static void mp_machine_deepsleep(size_t arg_count, const mp_obj_t *args) {
    mp_machine_reset();
}

static mp_obj_t mp_machine_unique_id(void) {
    return mp_const_empty_bytes;
}

static mp_obj_t mp_machine_get_freq(void) {
    mp_raise_NotImplementedError(NULL);
}

static void mp_machine_set_freq(size_t arg_count, const mp_obj_t *args) {
    mp_raise_NotImplementedError(NULL);
}
