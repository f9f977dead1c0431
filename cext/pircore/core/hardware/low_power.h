/* The nRF52840's SAADC interrupt handler, and a sleep that this interrupt does not end.
 *
 * On an architecture other than ARMv7E-M, every call is rejected as invalid.
 */
#ifndef PIR_LOW_POWER_H
#define PIR_LOW_POWER_H

#include "span.h"

/* The handler's state is an array of this many 32-bit elements, at the address in RESULT.PTR. */
#define PIR_SAADC_STATE_LENGTH 11
/* Indices of the elements that the caller sets. The others are initially 0. */
#define PIR_SAADC_RING_ADDRESS 1
#define PIR_SAADC_RING_LENGTH 2
/* CH[0].PSELP for each input. The element after it is the input's CH[0].CONFIG. */
#define PIR_SAADC_SIGNAL_INPUT 3
#define PIR_SAADC_BATTERY_INPUT 5
/* Set to 1 to convert the battery input once, after the next signal conversion. */
#define PIR_SAADC_BATTERY_REQUEST 7

/* Locate the handler for the SAADC's END event.
 *
 * The handler appends the result and the latest battery code to a ring in the format of
 * pir_capture_adc, and then stops the SAADC.
 *
 * Returns:
 *     The handler's entry for the vector table.
 */
PIR_API int32_t pir_get_saadc_handler(void);

/* Sleep with MicroPython's 1 ms tick postponed, until any interrupt other than the SAADC's.
 *
 * Args:
 *     duration_ms: The timeout, 1 to 60,000.
 *     wake_irq_mask: A bit for each of the IRQs 0 to 29 that ends the sleep while it is pending.
 *     saadc_state: The state of the SAADC's handler.
 *
 * Returns:
 *     1 if the timeout expired or an IRQ of `wake_irq_mask` is pending, or else 0.
 */
PIR_API int32_t pir_sleep_tickless(int32_t duration_ms, int32_t wake_irq_mask,
                                   pir_ints saadc_state);

#endif
