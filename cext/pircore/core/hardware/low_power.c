/* Register names are those of the nRF52840 Product Specification. */
#include "hardware/low_power.h"

#ifdef __ARM_ARCH_7EM__

#include <stddef.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SAADC_TASKS_START REGISTER(0x40007000)
#define SAADC_TASKS_STOP REGISTER(0x40007008)
#define SAADC_EVENTS_END REGISTER(0x40007104)
#define SAADC_CH0_PSELP REGISTER(0x40007510)
#define SAADC_CH0_CONFIG REGISTER(0x40007518)
#define SAADC_RESULT_PTR REGISTER(0x4000762C)
#define RTC1_COUNTER REGISTER(0x40011504)
#define RTC1_CC0 REGISTER(0x40011540)
#define NVIC_ISPR0 REGISTER(0xE000E200)
#define NVIC_ICPR1 REGISTER(0xE000E284)

#define RTC_COUNTER_MASK 0xFFFFFFu
/* The period at which MicroPython's RTC1 handler sets CC[0] (ports/nrf/mphalport.c). */
#define TICK_COUNTS 33
/* The RTC can miss a compare value that is closer than this to COUNTER. */
#define MIN_COMPARE_COUNTS 2
#define MAX_SLEEP_MS 60000
#define FPU_IRQ_MASK (1u << (38 - 32))
#define FPSCR_EXCEPTION_FLAGS 0x9Fu

enum { BATTERY_IDLE, BATTERY_REQUESTED, BATTERY_CONVERTING };

typedef struct {
    uint32_t pselp, config;
} saadc_input;

typedef struct {
    /* EasyDMA writes each conversion to `result`. */
    int16_t result, padding;
    volatile int16_t *ring;
    uint32_t ring_length;
    saadc_input signal_input, battery_input;
    uint32_t battery_phase;
    int16_t signal_code, battery_code;
    uint32_t write_index, interrupt_count;
} handler_state;
_Static_assert(sizeof(handler_state) == 4 * PIR_SAADC_STATE_LENGTH &&
                   offsetof(handler_state, ring) == 4 * PIR_SAADC_RING_ADDRESS &&
                   offsetof(handler_state, ring_length) == 4 * PIR_SAADC_RING_LENGTH &&
                   offsetof(handler_state, signal_input) == 4 * PIR_SAADC_SIGNAL_INPUT &&
                   offsetof(handler_state, battery_input) == 4 * PIR_SAADC_BATTERY_INPUT &&
                   offsetof(handler_state, battery_phase) == 4 * PIR_SAADC_BATTERY_REQUEST,
               "the PIR_SAADC_ indices must match handler_state");

static void select_input(const volatile saadc_input *input) {
    SAADC_CH0_PSELP = input->pselp;
    SAADC_CH0_CONFIG = input->config;
}

static void handle_saadc_end(void) {
    SAADC_EVENTS_END = 0;
    /* A native module has no static data, so RESULT.PTR locates the state. This read also
     * completes the write above, which prevents a second interrupt. */
    volatile handler_state *state = (volatile handler_state *)SAADC_RESULT_PTR;
    state->interrupt_count++;
    if (state->battery_phase == BATTERY_CONVERTING) {
        state->battery_code = state->result;
        state->battery_phase = BATTERY_IDLE;
        select_input(&state->signal_input);
    } else {
        state->signal_code = state->result;
        if (state->battery_phase == BATTERY_REQUESTED) {
            /* Reuse channel 0: a scan of two channels can leave 0.4 mA flowing in sleep. */
            state->battery_phase = BATTERY_CONVERTING;
            select_input(&state->battery_input);
            SAADC_TASKS_START = 1;
            return;
        }
    }
    /* Without STOP, the SAADC keeps its clock and its DMA powered. */
    SAADC_TASKS_STOP = 1;
    uint32_t index = state->write_index;
    state->ring[index] = state->signal_code;
    state->ring[index + 1] = state->battery_code;
    state->write_index = index + 2 < state->ring_length ? index + 2 : 0;
}

int32_t pir_get_saadc_handler(void) { return (int32_t)(uintptr_t)handle_saadc_end; }

static uint32_t get_elapsed_counts(uint32_t start) {
    return (RTC1_COUNTER - start) & RTC_COUNTER_MASK;
}

/* Set the next tick interrupt `counts` ahead. Returns the value of COUNTER that it counts from. */
static uint32_t schedule_tick(uint32_t counts) {
    uint32_t start;
    /* Repeat if the SoftDevice preempted the write for so long that the compare is missed. */
    do {
        start = RTC1_COUNTER;
        RTC1_CC0 = (start + counts) & RTC_COUNTER_MASK;
    } while (get_elapsed_counts(start) + MIN_COMPARE_COUNTS > counts);
    return start;
}

/* Erratum 87: the interrupt that a floating-point exception flag leaves pending prevents sleep. */
static void clear_fpu_interrupt(void) {
    uint32_t fpscr;
    __asm volatile("vmrs %0, fpscr" : "=r"(fpscr));
    __asm volatile("vmsr fpscr, %0\n dsb" : : "r"(fpscr & ~FPSCR_EXCEPTION_FLAGS) : "memory");
    NVIC_ICPR1 = FPU_IRQ_MASK;
}

int32_t pir_sleep_tickless(int32_t duration_ms, int32_t wake_irq_mask, pir_ints saadc_state) {
    if (duration_ms < 1 || duration_ms > MAX_SLEEP_MS || wake_irq_mask < 0 ||
        saadc_state.count < PIR_SAADC_STATE_LENGTH) {
        return PIR_INVALID_ARGUMENT;
    }
    const volatile handler_state *state = (const volatile handler_state *)saadc_state.data;
    /* 32,768 / 1,000 = 4,096 / 125, rounded up. */
    uint32_t counts = (uint32_t)duration_ms * 4096 / 125 + 1;
    clear_fpu_interrupt();
    uint32_t start = schedule_tick(counts);
    int32_t is_finished, is_saadc_wakeup = 1;
    for (;;) {
        uint32_t interrupt_count = state->interrupt_count;
        is_finished = get_elapsed_counts(start) >= counts || NVIC_ISPR0 & (uint32_t)wake_irq_mask;
        if (is_finished || !is_saadc_wakeup) {
            break;
        }
        __asm volatile("dsb\n wfi" : : : "memory");
        is_saadc_wakeup = state->interrupt_count != interrupt_count;
    }
    /* time.sleep_ms depends on the tick. */
    schedule_tick(TICK_COUNTS);
    return is_finished;
}

#else

int32_t pir_get_saadc_handler(void) { return PIR_INVALID_ARGUMENT; }

int32_t pir_sleep_tickless(int32_t duration_ms, int32_t wake_irq_mask, pir_ints saadc_state) {
    (void)duration_ms;
    (void)wake_irq_mask;
    (void)saadc_state;
    return PIR_INVALID_ARGUMENT;
}

#endif
