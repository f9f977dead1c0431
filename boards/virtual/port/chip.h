/* Access to the chip's registers, to the SoftDevice, and to the models on the host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "py/obj.h"

#include "ble_drv.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* Execute `svc number` with four arguments, and yield r0. */
#define SVC(number, first, second, third, fourth)                                                  \
    __extension__({                                                                                \
        uint32_t svc_arguments[] = {(uint32_t)(first), (uint32_t)(second), (uint32_t)(third),      \
                                    (uint32_t)(fourth)};                                           \
        register uint32_t r0 __asm("r0") = svc_arguments[0], r1 __asm("r1") = svc_arguments[1];    \
        register uint32_t r2 __asm("r2") = svc_arguments[2], r3 __asm("r3") = svc_arguments[3];    \
        __asm volatile("svc %4" : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3) : "i"(number)             \
                       : "memory", "r12", "cc");                                                   \
        r0;                                                                                        \
    })

/* SVC numbers that the SoftDevice leaves to the application. host_calls.py serves them. */
enum {
    HOST_START_TICK,
    HOST_GET_TICKS,
    HOST_SLEEP,
    HOST_SPIN,
    HOST_WAIT_FOR_EVENT,
    HOST_GET_RANDOM,
    HOST_ERASE_PAGE,
    HOST_WRITE_WORDS,
    HOST_COMMIT_CODE,
    HOST_REPORT_STAGE,
    HOST_REPORT_HEAP,
    HOST_START_USB,
    HOST_READ_USB,
    HOST_WRITE_USB,
};

/* What differs between the board models. image.py writes it into the master boot record. */
typedef struct {
    uint32_t has_softdevice, file_system_bytes;
    /* Bit n is set if the board's start-up code drives pin n high, or with high drive strength. */
    uint64_t high_pins, high_drive_pins;
    char release[16];
} board_config;
extern const board_config board;

enum { PIN_COUNT = 48, PIN_CNF_OUTPUT = 3, PIN_CNF_HIGH_DRIVE = 2 << 8 };

static inline void nvic_enable(unsigned irq) {
    REGISTER(0xE000E100 + irq / 32 * 4) = 1u << irq % 32;
}

static inline void nvic_set_priority(unsigned irq, unsigned priority) {
    *(volatile uint8_t *)(0xE000E400 + irq) = priority << 5;
}

/* Poll an event register until it is set, and clear it. The host skips the idle iterations. */
static inline void spin_until_event(uint32_t address) {
    while (!REGISTER(address)) {
        SVC(HOST_SPIN, address, 0, 0, 0);
    }
    REGISTER(address) = 0;
}

void configure_pin(unsigned pin, uint32_t pin_cnf);
void write_pin(unsigned pin, bool level);
/* Return the number of a Pin or an integer, or raise ValueError. */
unsigned get_pin_number(mp_obj_t pin);
extern const mp_obj_type_t pin_type;

void read_reset_cause(void);
bool is_softdevice_enabled(void);
/* Handle an NRF_EVT_* from the SoftDevice. */
void handle_soc_event(uint32_t event);
void handle_flash_event(void);
void mount_flash(void);
void start_usb(void);

NORETURN void Reset_Handler(void);
void SWI2_EGU2_IRQHandler(void);
void USBD_IRQHandler(void);
