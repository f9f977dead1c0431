/* Included by MicroPython's os module. */
#include <string.h>

#include "chip.h"

static const char *mp_os_uname_release(void) {
    return board.release;
}

static mp_obj_t get_random_bytes(mp_obj_t byte_count) {
    vstr_t buffer;
    vstr_init_len(&buffer, mp_obj_get_int(byte_count));
    SVC(HOST_GET_RANDOM, buffer.buf, buffer.len, 0, 0);
    return mp_obj_new_bytes_from_vstr(&buffer);
}
static MP_DEFINE_CONST_FUN_OBJ_1(mp_os_urandom_obj, get_random_bytes);
