/* Direct calls to Nordic's S140 SoftDevice, version 6 or 7. On an architecture other than ARMv7E-M,
 * every call is rejected as invalid. */
#ifndef PIR_SOFTDEVICE_H
#define PIR_SOFTDEVICE_H

#include "span.h"

/* Make a supervisor call (SVC) to the SoftDevice.
 *
 * An argument may be an address, which only the SoftDevice validates. The caller must keep the
 * memory alive for as long as the SoftDevice uses it.
 *
 * Args:
 *     number: The call's number in the S140 headers, 0x10 to 0xB7.
 *     r0: The first argument, or 0 if it is unused.
 *     r1: The second argument, or 0.
 *     r2: The third argument, or 0.
 *     r3: The fourth argument, or 0.
 *
 * Returns:
 *     The SoftDevice's status code; 0 is NRF_SUCCESS.
 */
PIR_API int32_t pir_call_softdevice(int32_t number, int32_t r0, int32_t r1, int32_t r2, int32_t r3);

/* Call sd_softdevice_enable with a fault handler that returns, after which the chip resets.
 *
 * Args:
 *     clock_config: The 4 bytes of nrf_clock_lf_cfg_t.
 *
 * Returns:
 *     The SoftDevice's status code; 0 is NRF_SUCCESS.
 */
PIR_API int32_t pir_enable_softdevice(pir_bytes clock_config);

#endif
