/* machine.Pin, by number and without interrupts (ports/nrf/modules/machine/pin.c). */
#include "chip.h"
#include "py/runtime.h"

enum { OUT = 0x504, OUTSET = 0x508, OUTCLR = 0x50C, IN = 0x510, PIN_CNF = 0x700 };
enum { MODE_IN, MODE_OUT, PULL_SHIFT = 2 };

#define GPIO(pin, offset) REGISTER(0x50000000 + (pin) / 32 * 0x300 + (offset))

/* A pin's number is its index. The objects are static, so creating a Pin does not allocate. */
static const mp_obj_base_t pins[PIN_COUNT] = {[0 ... PIN_COUNT - 1] = {&pin_type}};

void configure_pin(unsigned pin, uint32_t pin_cnf) {
    GPIO(pin, PIN_CNF + pin % 32 * 4) = pin_cnf;
}

void write_pin(unsigned pin, bool level) {
    GPIO(pin, level ? OUTSET : OUTCLR) = 1u << pin % 32;
}

unsigned get_pin_number(mp_obj_t pin) {
    if (mp_obj_is_type(pin, &pin_type)) {
        return (const mp_obj_base_t *)MP_OBJ_TO_PTR(pin) - pins;
    }
    if (!mp_obj_is_small_int(pin) || (unsigned)MP_OBJ_SMALL_INT_VALUE(pin) >= PIN_COUNT) {
        mp_raise_ValueError(MP_ERROR_TEXT("not a valid pin identifier"));
    }
    return MP_OBJ_SMALL_INT_VALUE(pin);
}

/* This always selects standard drive strength. */
static mp_obj_t init_pin(size_t arg_count, const mp_obj_t *args, mp_map_t *keywords) {
    static const mp_arg_t parameters[] = {
        {MP_QSTR_mode, MP_ARG_REQUIRED | MP_ARG_INT},
        {MP_QSTR_pull, MP_ARG_OBJ, {.u_rom_obj = MP_ROM_NONE}},
        {MP_QSTR_value, MP_ARG_KW_ONLY | MP_ARG_OBJ, {.u_obj = MP_OBJ_NULL}},
    };
    mp_arg_val_t values[MP_ARRAY_SIZE(parameters)];
    mp_arg_parse_all(arg_count - 1, args + 1, keywords, MP_ARRAY_SIZE(values), parameters, values);
    unsigned pin = get_pin_number(args[0]), mode = values[0].u_int;
    uint32_t pull = values[1].u_obj == mp_const_none ? 0 : mp_obj_get_int(values[1].u_obj);
    if (values[2].u_obj != MP_OBJ_NULL) {
        write_pin(pin, mp_obj_is_true(values[2].u_obj));
    }
    if (mode > MODE_OUT) {
        mp_raise_msg_varg(&mp_type_ValueError, MP_ERROR_TEXT("invalid pin mode: %d"), mode);
    }
    configure_pin(pin, (mode == MODE_OUT ? PIN_CNF_OUTPUT : 0) | pull << PULL_SHIFT);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_KW(init_pin_obj, 1, init_pin);

static mp_obj_t create_pin(const mp_obj_type_t *type, size_t arg_count, size_t keyword_count,
                           const mp_obj_t *args) {
    mp_arg_check_num(arg_count, keyword_count, 1, MP_OBJ_FUN_ARGS_MAX, true);
    unsigned pin = get_pin_number(args[0]);
    if (arg_count + keyword_count > 1) {
        mp_map_t keywords;
        mp_map_init_fixed_table(&keywords, keyword_count, args + arg_count);
        init_pin(arg_count, args, &keywords);
    }
    return MP_OBJ_FROM_PTR(&pins[pin]);
}

static mp_obj_t call_pin(mp_obj_t self, size_t arg_count, size_t keyword_count,
                         const mp_obj_t *args) {
    mp_arg_check_num(arg_count, keyword_count, 0, 1, false);
    unsigned pin = get_pin_number(self);
    if (arg_count) {
        write_pin(pin, mp_obj_is_true(args[0]));
        return mp_const_none;
    }
    bool is_output = GPIO(pin, PIN_CNF + pin % 32 * 4) & MODE_OUT;
    return MP_OBJ_NEW_SMALL_INT(GPIO(pin, is_output ? OUT : IN) >> pin % 32 & 1);
}

static mp_obj_t access_value(size_t arg_count, const mp_obj_t *args) {
    return call_pin(args[0], arg_count - 1, 0, args + 1);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(access_value_obj, 1, 2, access_value);

static mp_obj_t set_low(mp_obj_t self) {
    write_pin(get_pin_number(self), false);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(set_low_obj, set_low);

static mp_obj_t set_high(mp_obj_t self) {
    write_pin(get_pin_number(self), true);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(set_high_obj, set_high);

static const mp_rom_map_elem_t members_table[] = {
    {MP_ROM_QSTR(MP_QSTR_init), MP_ROM_PTR(&init_pin_obj)},
    {MP_ROM_QSTR(MP_QSTR_value), MP_ROM_PTR(&access_value_obj)},
    {MP_ROM_QSTR(MP_QSTR_off), MP_ROM_PTR(&set_low_obj)},
    {MP_ROM_QSTR(MP_QSTR_on), MP_ROM_PTR(&set_high_obj)},
    {MP_ROM_QSTR(MP_QSTR_low), MP_ROM_PTR(&set_low_obj)},
    {MP_ROM_QSTR(MP_QSTR_high), MP_ROM_PTR(&set_high_obj)},
    {MP_ROM_QSTR(MP_QSTR_IN), MP_ROM_INT(MODE_IN)},
    {MP_ROM_QSTR(MP_QSTR_OUT), MP_ROM_INT(MODE_OUT)},
    {MP_ROM_QSTR(MP_QSTR_PULL_DISABLED), MP_ROM_INT(0)},
    {MP_ROM_QSTR(MP_QSTR_PULL_DOWN), MP_ROM_INT(1)},
    {MP_ROM_QSTR(MP_QSTR_PULL_UP), MP_ROM_INT(3)},
};
static MP_DEFINE_CONST_DICT(members, members_table);

MP_DEFINE_CONST_OBJ_TYPE(pin_type, MP_QSTR_Pin, MP_TYPE_FLAG_NONE, make_new, create_pin, call,
                         call_pin, locals_dict, &members);
