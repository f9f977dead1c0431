/* The names in the stock XIAO image. image.py replaces them for another model. */
#define MICROPY_HW_BOARD_NAME "XIAO nRF52840 Sense"
#define MICROPY_HW_MCU_NAME "NRF52840"
#define MICROPY_PY_SYS_PLATFORM "nrf52"
