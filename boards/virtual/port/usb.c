/* The USB console (ports/nrf/drivers/usb/usb_cdc.c and shared/tinyusb/mp_usbd_cdc.c). The host
 * stands in for the USB device controller and for TinyUSB. */
#include "chip.h"
#include "py/mphal.h"
#include "py/ringbuf.h"
#include "py/runtime.h"
#include "py/stream.h"

enum { USBD_IRQ = 39, USBD_PRIORITY = 2, RX_RING_BYTES = 512, PACKET_BYTES = 64 };
/* From the S140 header nrf_soc.h. */
enum { SD_POWER_USBPWRRDY_ENABLE = 0x4D, SD_POWER_USBDETECTED_ENABLE, SD_POWER_USBREMOVED_ENABLE };
enum { NRF_EVT_FLASH_OPERATION_SUCCESS = 2, NRF_EVT_POWER_USB_POWER_READY = 9 };
/* The argument of HOST_START_USB that is not an NRF_EVT_*. */
enum { USB_DRIVER_STARTED = 0 };

static uint8_t rx_bytes[RX_RING_BYTES];
static ringbuf_t rx_ring = {rx_bytes, RX_RING_BYTES, 0, 0};
/* Set while the ring is full, and the host may have more input. */
static volatile bool is_rx_blocked;

void start_usb(void) {
    static bool is_started;
    if (is_started) {
        return;
    }
    is_started = true;
    if (board.has_softdevice) {
        ble_drv_stack_enable();
        SVC(SD_POWER_USBDETECTED_ENABLE, 1, 0, 0, 0);
        SVC(SD_POWER_USBPWRRDY_ENABLE, 1, 0, 0, 0);
        SVC(SD_POWER_USBREMOVED_ENABLE, 1, 0, 0, 0);
    }
    nvic_set_priority(USBD_IRQ, USBD_PRIORITY);
    nvic_enable(USBD_IRQ);
    SVC(HOST_START_USB, USB_DRIVER_STARTED, 0, 0, 0);
}

void handle_soc_event(uint32_t event) {
    if (event == NRF_EVT_FLASH_OPERATION_SUCCESS) {
        handle_flash_event();
    } else if (event >= NRF_EVT_POWER_USB_POWER_READY) {
        SVC(HOST_START_USB, event, 0, 0, 0);
    }
}

void USBD_IRQHandler(void) {
    uint8_t packet[PACKET_BYTES];
    size_t byte_count;
    do {
        byte_count = SVC(HOST_READ_USB, packet, MIN(ringbuf_free(&rx_ring), PACKET_BYTES), 0, 0);
        for (size_t i = 0; i < byte_count; i++) {
            if (packet[i] == mp_interrupt_char) {
                rx_ring.iget = rx_ring.iput;
                mp_sched_keyboard_interrupt();
            } else {
                ringbuf_put(&rx_ring, packet[i]);
            }
        }
    } while (byte_count);
    is_rx_blocked = !ringbuf_free(&rx_ring);
}

static bool has_input(void) {
    if (is_rx_blocked && ringbuf_free(&rx_ring) >= PACKET_BYTES) {
        REGISTER(0xE000E200 + USBD_IRQ / 32 * 4) = 1u << USBD_IRQ % 32;
    }
    return ringbuf_avail(&rx_ring);
}

uintptr_t mp_hal_stdio_poll(uintptr_t poll_flags) {
    return poll_flags & (MP_STREAM_POLL_WR | (has_input() ? MP_STREAM_POLL_RD : 0));
}

int mp_hal_stdin_rx_chr(void) {
    while (!has_input()) {
        mp_handle_pending(true);
        /* The tick would end the race between this test and the sleep; PRIMASK does so here. */
        __asm volatile("cpsid i" ::: "memory");
        if (!ringbuf_avail(&rx_ring)) {
            wait_for_interrupt(-1);
        }
        __asm volatile("cpsie i" ::: "memory");
    }
    return ringbuf_get(&rx_ring);
}

mp_uint_t mp_hal_stdout_tx_strn(const char *text, size_t byte_count) {
    SVC(HOST_WRITE_USB, text, byte_count, 0, 0);
    return byte_count;
}
