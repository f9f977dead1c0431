/* machine.I2C (ports/nrf/modules/machine/i2c.c). As there, the CPU polls during a transfer, and each
 * transfer ends with a STOP.
 *
 * The stock port uses the TWI, one byte at a time. This uses the TWIM, which has the same bus timing
 * and needs far fewer register accesses from the emulator.
 */
#include <string.h>

#include "chip.h"
#include "extmod/modmachine.h"
#include "py/mperrno.h"
#include "py/runtime.h"

enum { TASKS_STARTRX = 0x000, TASKS_STARTTX = 0x008, EVENTS_STOPPED = 0x104, SHORTS = 0x200 };
enum { ERRORSRC = 0x4C4, ENABLE = 0x500, PSEL_SCL = 0x508, PSEL_SDA = 0x50C, FREQUENCY = 0x524 };
enum { RXD_PTR = 0x534, RXD_MAXCNT = 0x538, TXD_PTR = 0x544, TXD_MAXCNT = 0x548, ADDRESS = 0x588 };
enum { SHORTS_LASTTX_STOP = 1 << 9, SHORTS_LASTRX_STOP = 1 << 12, ERRORSRC_ANACK = 2 };
enum { FREQUENCY_100K = 0x01980000, FREQUENCY_250K = 0x04000000, FREQUENCY_400K = 0x06400000 };
/* An input with a pull-up, and an open-drain output. */
enum { PIN_CNF_BUS = 3 << 2 | 6 << 8, ENABLE_TWIM = 6, BUS_COUNT = 2 };

static const mp_obj_base_t buses[BUS_COUNT] = {{&machine_i2c_type}, {&machine_i2c_type}};

#define TWIM(bus, offset) REGISTER(0x40003000 + ((bus) - buses) * 0x1000 + (offset))

static mp_obj_t create_i2c(const mp_obj_type_t *type, size_t arg_count, size_t keyword_count,
                           const mp_obj_t *args) {
    static const mp_arg_t parameters[] = {
        {MP_QSTR_id, MP_ARG_REQUIRED | MP_ARG_INT},
        {MP_QSTR_scl, MP_ARG_REQUIRED | MP_ARG_OBJ},
        {MP_QSTR_sda, MP_ARG_REQUIRED | MP_ARG_OBJ},
        {MP_QSTR_freq, MP_ARG_KW_ONLY | MP_ARG_INT, {.u_int = 400000}},
    };
    mp_arg_val_t values[MP_ARRAY_SIZE(parameters)];
    mp_arg_parse_all_kw_array(arg_count, keyword_count, args, MP_ARRAY_SIZE(values), parameters,
                              values);
    if ((unsigned)values[0].u_int >= BUS_COUNT) {
        mp_raise_ValueError(MP_ERROR_TEXT("I2C doesn't exist"));
    }
    const mp_obj_base_t *bus = &buses[values[0].u_int];
    unsigned scl = get_pin_number(values[1].u_obj), sda = get_pin_number(values[2].u_obj);
    mp_int_t rate_hz = values[3].u_int;
    TWIM(bus, ENABLE) = 0;
    configure_pin(scl, PIN_CNF_BUS);
    configure_pin(sda, PIN_CNF_BUS);
    TWIM(bus, PSEL_SCL) = scl;
    TWIM(bus, PSEL_SDA) = sda;
    TWIM(bus, FREQUENCY) =
        rate_hz <= 150000 ? FREQUENCY_100K : rate_hz < 320000 ? FREQUENCY_250K : FREQUENCY_400K;
    return MP_OBJ_FROM_PTR(bus);
}

static int transfer_bytes(mp_obj_base_t *bus, uint16_t address, size_t byte_count, uint8_t *buffer,
                          unsigned int flags) {
    bool is_read = flags & MP_MACHINE_I2C_FLAG_READ;
    if (!is_read && (uintptr_t)buffer < 0x20000000) {
        /* The TWI can send from flash, but DMA cannot. */
        buffer = memcpy(alloca(byte_count), buffer, byte_count);
    }
    TWIM(bus, ENABLE) = ENABLE_TWIM;
    TWIM(bus, ADDRESS) = address;
    TWIM(bus, is_read ? RXD_PTR : TXD_PTR) = (uintptr_t)buffer;
    TWIM(bus, is_read ? RXD_MAXCNT : TXD_MAXCNT) = byte_count;
    TWIM(bus, SHORTS) = is_read ? SHORTS_LASTRX_STOP : SHORTS_LASTTX_STOP;
    TWIM(bus, is_read ? TASKS_STARTRX : TASKS_STARTTX) = 1;
    spin_until_event((uintptr_t)&TWIM(bus, EVENTS_STOPPED));
    uint32_t errors = TWIM(bus, ERRORSRC);
    if (errors) {
        /* The stock port also leaves the peripheral enabled. */
        TWIM(bus, ERRORSRC) = errors;
        return errors & ERRORSRC_ANACK ? -MP_ENODEV : -MP_EIO;
    }
    TWIM(bus, ENABLE) = 0;
    return is_read ? 0 : byte_count;
}

static const mp_machine_i2c_p_t i2c_protocol = {
    .transfer = mp_machine_i2c_transfer_adaptor,
    .transfer_single = transfer_bytes,
};

MP_DEFINE_CONST_OBJ_TYPE(machine_i2c_type, MP_QSTR_I2C, MP_TYPE_FLAG_NONE, make_new, create_i2c,
                         protocol, &i2c_protocol, locals_dict, &mp_machine_i2c_locals_dict);
