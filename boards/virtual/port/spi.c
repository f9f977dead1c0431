/* machine.SPI (ports/nrf/modules/machine/spi.c). As there, the CPU polls during a transfer, and the
 * SPIM stays enabled until `deinit`. */
#include "chip.h"
#include "extmod/modmachine.h"
#include "py/runtime.h"

enum { TASKS_START = 0x010, EVENTS_END = 0x118, ENABLE = 0x500, PSEL_SCK = 0x508 };
enum { PSEL_MOSI = 0x50C, PSEL_MISO = 0x510, FREQUENCY = 0x524, RXD_PTR = 0x534 };
enum { RXD_MAXCNT = 0x538, TXD_PTR = 0x544, TXD_MAXCNT = 0x548, CONFIG = 0x554, ORC = 0x5C0 };
enum { ENABLE_SPIM = 7, FREQUENCY_125K = 0x02000000, MIN_RATE_HZ = 125000, MAX_RATE_HZ = 8000000 };
enum { BUS_COUNT = 3, PIN_CNF_CLOCK = 1, PIN_CNF_INPUT = 0 };

static const mp_obj_base_t buses[BUS_COUNT] = {[0 ... BUS_COUNT - 1] = {&machine_spi_type}};
static const uint32_t bus_addresses[BUS_COUNT] = {0x40003000, 0x40004000, 0x40023000};

#define SPIM(bus, offset) REGISTER(bus_addresses[(bus) - buses] + (offset))

enum { BAUDRATE, POLARITY, PHASE, BITS, FIRSTBIT, SCK, MOSI, MISO, SETTING_COUNT };
static const mp_arg_t parameters[1 + SETTING_COUNT] = {
    {MP_QSTR_id, MP_ARG_REQUIRED | MP_ARG_INT},
    {MP_QSTR_baudrate, MP_ARG_INT, {.u_int = 1000000}},
    {MP_QSTR_polarity, MP_ARG_INT},
    {MP_QSTR_phase, MP_ARG_INT},
    {MP_QSTR_bits, MP_ARG_INT, {.u_int = 8}},
    {MP_QSTR_firstbit, MP_ARG_INT},
    {MP_QSTR_sck, MP_ARG_REQUIRED | MP_ARG_OBJ},
    {MP_QSTR_mosi, MP_ARG_REQUIRED | MP_ARG_OBJ},
    {MP_QSTR_miso, MP_ARG_REQUIRED | MP_ARG_OBJ},
};
/* SCK, MOSI and MISO of each bus. */
static uint8_t bus_pins[BUS_COUNT][3];

static void enable_bus(const mp_obj_base_t *bus, const mp_arg_val_t *settings) {
    const uint8_t *pins = bus_pins[bus - buses];
    uint32_t frequency = FREQUENCY_125K;
    /* The rate is rounded up. */
    int requested_hz = MIN(settings[BAUDRATE].u_int, MAX_RATE_HZ);
    for (int rate_hz = MIN_RATE_HZ; rate_hz < requested_hz; rate_hz *= 2) {
        frequency *= 2;
    }
    SPIM(bus, ENABLE) = 0;
    write_pin(pins[0], settings[POLARITY].u_int);
    configure_pin(pins[0], PIN_CNF_CLOCK);
    write_pin(pins[1], false);
    configure_pin(pins[1], PIN_CNF_OUTPUT);
    configure_pin(pins[2], PIN_CNF_INPUT);
    SPIM(bus, PSEL_SCK) = pins[0];
    SPIM(bus, PSEL_MOSI) = pins[1];
    SPIM(bus, PSEL_MISO) = pins[2];
    SPIM(bus, FREQUENCY) = frequency;
    SPIM(bus, CONFIG) = (settings[FIRSTBIT].u_int != 0) | (settings[PHASE].u_int != 0) << 1 |
                        (settings[POLARITY].u_int != 0) << 2;
    SPIM(bus, ORC) = 0xFF;
    SPIM(bus, ENABLE) = ENABLE_SPIM;
}

static mp_obj_t create_spi(const mp_obj_type_t *type, size_t arg_count, size_t keyword_count,
                           const mp_obj_t *args) {
    mp_arg_val_t values[MP_ARRAY_SIZE(parameters)];
    mp_arg_parse_all_kw_array(arg_count, keyword_count, args, MP_ARRAY_SIZE(values), parameters,
                              values);
    unsigned index = values[0].u_int;
    if (index >= BUS_COUNT) {
        mp_raise_ValueError(MP_ERROR_TEXT("SPI doesn't exist"));
    }
    for (size_t i = 0; i < 3; i++) {
        bus_pins[index][i] = get_pin_number(values[1 + SCK + i].u_obj);
    }
    enable_bus(&buses[index], values + 1);
    return MP_OBJ_FROM_PTR(&buses[index]);
}

/* A setting that is not given returns to its default. */
static void init_spi(mp_obj_base_t *bus, size_t arg_count, const mp_obj_t *args,
                     mp_map_t *keywords) {
    mp_arg_val_t settings[SCK];
    mp_arg_parse_all(arg_count, args, keywords, SCK, parameters + 1, settings);
    enable_bus(bus, settings);
}

static void deinit_spi(mp_obj_base_t *bus) {
    SPIM(bus, ENABLE) = 0;
}

/* The stock driver refuses a buffer that is not in RAM, and the port ignores its error. */
static void transfer_bytes(mp_obj_base_t *bus, size_t byte_count, const uint8_t *source,
                           uint8_t *target) {
    if ((uintptr_t)source < 0x20000000 || !byte_count) {
        return;
    }
    SPIM(bus, TXD_PTR) = (uintptr_t)source;
    SPIM(bus, TXD_MAXCNT) = byte_count;
    SPIM(bus, RXD_PTR) = (uintptr_t)target;
    /* As in the stock port, even for the null target of `write`. The SPIM model faults on that. */
    SPIM(bus, RXD_MAXCNT) = byte_count;
    SPIM(bus, TASKS_START) = 1;
    spin_until_event((uintptr_t)&SPIM(bus, EVENTS_END));
}

static const mp_machine_spi_p_t spi_protocol = {
    .init = init_spi,
    .deinit = deinit_spi,
    .transfer = transfer_bytes,
};

MP_DEFINE_CONST_OBJ_TYPE(machine_spi_type, MP_QSTR_SPI, MP_TYPE_FLAG_NONE, make_new, create_spi,
                         protocol, &spi_protocol, locals_dict, &mp_machine_spi_locals_dict);
