/* Time and sleep (ports/nrf/mphalport.c). The host computes RTC1's count and its 1 ms tick. */
#include "chip.h"
#include "py/mphal.h"
#include "py/runtime.h"

/* Longer sleeps are split, so that the host's tick arithmetic stays within one overflow. */
enum { MAX_SLEEP_MS = 60000 };

mp_uint_t mp_hal_ticks_ms(void) {
    return SVC(HOST_GET_TICKS, 1000, 0, 0, 0);
}

mp_uint_t mp_hal_ticks_us(void) {
    return SVC(HOST_GET_TICKS, 1000000, 0, 0, 0);
}

uint64_t mp_hal_time_ns(void) {
    return 0;
}

/* Sleep until the timeout, or until an interrupt other than the tick. */
void wait_for_interrupt(int timeout_ms) {
    SVC(HOST_SLEEP, MIN((unsigned)timeout_ms, MAX_SLEEP_MS), 0, 0, 0);
}

void mp_hal_delay_ms(mp_uint_t delay_ms) {
    if (!delay_ms) {
        return;
    }
    mp_uint_t start_ms = mp_hal_ticks_ms();
    mp_uint_t elapsed_ms = 0;
    for (; elapsed_ms < delay_ms; elapsed_ms = mp_hal_ticks_ms() - start_ms) {
        mp_handle_pending(true);
        /* The host returns early only if an interrupt has set one of these two variables. */
        SVC(HOST_SLEEP, MIN(delay_ms - elapsed_ms, MAX_SLEEP_MS),
            &MP_STATE_MAIN_THREAD(mp_pending_exception), &MP_STATE_VM(sched_state), 0);
    }
}

void mp_hal_delay_us(mp_uint_t delay_us) {
    mp_uint_t start_us = mp_hal_ticks_us();
    mp_uint_t elapsed_us = 0;
    for (; elapsed_us < delay_us; elapsed_us = mp_hal_ticks_us() - start_us) {
        SVC(HOST_SPIN, 0, delay_us - elapsed_us, 0, 0);
    }
}
