/* Start-up code, console UART and timer for Arm's MPS2 AN386. */
#include <string.h>

#include "py/mphal.h"
#include "py/runtime.h"
#include "py/stream.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define TIMER_CTRL REGISTER(0x40000000)
#define TIMER_VALUE REGISTER(0x40000004)
#define TIMER_RELOAD REGISTER(0x40000008)
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CTRL REGISTER(0x40004008)
#define UART_INTCLEAR REGISTER(0x4000400C)
#define UART_BAUDDIV REGISTER(0x40004010)
#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define NVIC_ISER0 REGISTER(0xE000E100)
#define NVIC_ISPR0 REGISTER(0xE000E200)
#define SCB_AIRCR REGISTER(0xE000ED0C)
#define SCB_CPACR REGISTER(0xE000ED88)

enum { TX_FULL = 1, RX_FULL = 2, TICKS_PER_US = 25 };

extern char stack_bottom[], stack_top[], bss_start[], bss_end[];
NORETURN void run_micropython(void);

/* The receive ring buffer. Its 8-bit indices wrap on overflow. */
static volatile uint8_t rx_ring[256], rx_head, rx_tail;

static bool is_rx_ring_full(void) {
    return (uint8_t)(rx_head + 1) == rx_tail;
}

/* While the ring is full, a byte stays in the UART, which blocks the sender as USB does. */
static void handle_uart_rx(void) {
    UART_INTCLEAR = RX_FULL;
    while (UART_STATE & RX_FULL && !is_rx_ring_full()) {
        uint8_t byte = UART_DATA;
        if (byte == mp_interrupt_char) {
            mp_sched_keyboard_interrupt();
        } else {
            rx_ring[rx_head++] = byte;
        }
    }
}

int mp_hal_stdin_rx_chr(void) {
    while (rx_tail == rx_head) {
        NVIC_ISPR0 = 1;
        mp_event_wait_indefinite();
    }
    return rx_ring[rx_tail++];
}

uintptr_t mp_hal_stdio_poll(uintptr_t poll_flags) {
    NVIC_ISPR0 = 1;
    return poll_flags & (MP_STREAM_POLL_WR | (rx_tail == rx_head ? 0 : MP_STREAM_POLL_RD));
}

mp_uint_t mp_hal_stdout_tx_strn(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        while (UART_STATE & TX_FULL) {
        }
        UART_DATA = text[i];
    }
    return length;
}

static void handle_systick(void) {
}

/* SysTick is enabled only during sleep, so that its handler is never in an instruction count. */
void chip_sleep(void) {
    SYST_CVR = 0;
    SYST_CSR = 7;
    __asm volatile("cpsid i" ::: "memory");
    if (rx_tail == rx_head) {
        __asm volatile("wfi");
    }
    __asm volatile("cpsie i" ::: "memory");
    SYST_CSR = 0;
}

uint32_t chip_get_ticks(void) {
    return ~TIMER_VALUE;
}

/* Extends the 32-bit timer to 64 bits. It must be called once per timer period (171 s). */
uint64_t mp_hal_time_ns(void) {
    static uint64_t ticks;
    ticks += (uint32_t)(chip_get_ticks() - (uint32_t)ticks);
    return ticks * (1000 / TICKS_PER_US);
}

mp_uint_t mp_hal_ticks_ms(void) {
    return mp_hal_time_ns() / 1000000;
}

mp_uint_t mp_hal_ticks_us(void) {
    return mp_hal_time_ns() / 1000;
}

mp_uint_t mp_hal_ticks_cpu(void) {
    return chip_get_ticks();
}

void mp_hal_delay_ms(mp_uint_t delay_ms) {
    for (mp_uint_t start = mp_hal_ticks_ms(); mp_hal_ticks_ms() - start < delay_ms;) {
        mp_event_wait_ms(1);
    }
}

void mp_hal_delay_us(mp_uint_t delay_us) {
    for (mp_uint_t start = mp_hal_ticks_us(); mp_hal_ticks_us() - start < delay_us;) {
    }
}

void chip_reset(void) {
    SCB_AIRCR = 0x05FA0004;
    for (;;) {
    }
}

void chip_panic(const char *message) {
    mp_printf(&mp_plat_print, "\n%s\n", message);
    chip_reset();
}

__attribute__((used)) void chip_report_fault(char *stack) {
    chip_panic(stack < stack_bottom ? "stack overflow" : "hard fault");
}

__attribute__((naked)) static void handle_fault(void) {
    __asm volatile("mov r0, sp\n movw r1, #:lower16:stack_top\n movt r1, #:upper16:stack_top\n"
                   "mov sp, r1\n b chip_report_fault");
}

/* The stack is zero at reset, so its lowest non-zero byte is the high-water mark. */
uint32_t chip_get_max_stack_bytes(void) {
    const char *address = stack_bottom;
    while (!*address) {
        address++;
    }
    return stack_top - address;
}

void chip_start(void) {
    SCB_CPACR = 0xF << 20;
    __asm volatile("dsb\n isb" ::: "memory");
    memset(bss_start, 0, bss_end - bss_start);
    TIMER_RELOAD = TIMER_VALUE = UINT32_MAX;
    TIMER_CTRL = 1;
    SYST_RVR = 1000 * TICKS_PER_US;
    UART_BAUDDIV = 16;
    /* Enable TX, RX and the RX interrupt. */
    UART_CTRL = 1 | 2 | 8;
    /* QEMU resumes sending input only after a read of the data register. */
    (void)UART_DATA;
    NVIC_ISER0 = 1;
    run_micropython();
}

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {
    stack_top, chip_start, [2 ... 14] = handle_fault, handle_systick, handle_uart_rx,
};
