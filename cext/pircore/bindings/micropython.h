/* Runtime support for the MicroPython binding. micropython.py generates the exported functions. */
#include "py/binary.h"
#include "py/dynruntime.h"

#include "span.h"

/* A signature has four bits per parameter, the first in the lowest bits: a kind, plus WRITABLE for
 * an output span. A span's element size is 1 << (kind - 1) / 2 bytes. */
enum {
    KIND_UINT8 = 1,
    KIND_RAW8 = 2,
    KIND_INT16 = 3,
    KIND_INT32 = 5,
    KIND_RAW32 = 6,
    KIND_INTEGER = 7,
    WRITABLE = 8
};

typedef struct {
    void *data;
    union {
        uint32_t count;
        int32_t value;
    };
} argument;

#define STATIC_NOINLINE static __attribute__((noinline))

STATIC_NOINLINE NORETURN void raise_range_error(void) {
    mp_raise_ValueError("a buffer or an argument is out of range");
}

/* Convert a bool or a big integer. Raises OverflowError if the value does not fit in int32. */
STATIC_NOINLINE int32_t convert_boxed_integer(mp_obj_t object) {
    int32_t value = (int32_t)mp_obj_get_int_truncated(object);
    if (mp_binary_op(MP_BINARY_OP_EQUAL, object, mp_obj_new_int(value)) != mp_const_true) {
        mp_raise_dyn(mp_load_global(MP_QSTR_OverflowError));
    }
    return value;
}

/* Return whether a buffer with the array typecode `typecode` is valid for a span of `kind`. */
static inline bool is_valid_typecode(uint32_t kind, int typecode) {
    if (kind == KIND_UINT8) {
        return typecode == BYTEARRAY_TYPECODE || typecode == 'B' || typecode == 'b';
    }
    if (kind == KIND_INT32) {
        return typecode == 'i' || (typecode == 'l' && sizeof(long) == 4);
    }
    return kind != KIND_INT16 || typecode == 'h';
}

STATIC_NOINLINE void unpack_arguments(argument *out, const mp_obj_t *objects, uint64_t signature) {
    for (; signature; signature >>= 4, out++, objects++) {
        uint32_t kind = signature & 7;
        if (kind == KIND_INTEGER) {
            mp_int_t value = MP_OBJ_SMALL_INT_VALUE(*objects);
            bool is_small_int32 = mp_obj_is_small_int(*objects) && value == (int32_t)value;
            out->value = is_small_int32 ? (int32_t)value : convert_boxed_integer(*objects);
            continue;
        }
        mp_buffer_info_t buffer;
        uint32_t size_log2 = (kind - 1) >> 1;
        mp_get_buffer_raise(*objects, &buffer,
                            signature & WRITABLE ? MP_BUFFER_WRITE : MP_BUFFER_READ);
        if (!is_valid_typecode(kind, buffer.typecode)) {
            mp_raise_TypeError("wrong buffer item type");
        }
        if (buffer.len && ((uintptr_t)buffer.buf & ((1u << size_log2) - 1))) {
            raise_range_error();
        }
        out->data = buffer.buf;
        out->count = buffer.len >> size_log2;
    }
}

STATIC_NOINLINE mp_obj_t convert_result(int32_t result) {
    if (result >= -(1 << 30) && result < (1 << 30)) {
        return MP_OBJ_NEW_SMALL_INT((mp_int_t)result);
    }
    if (result == PIR_INVALID_ARGUMENT) {
        raise_range_error();
    }
    return mp_obj_new_int(result);
}

STATIC_NOINLINE void export_function(qstr name, const void *object) {
    mp_store_global(name, MP_OBJ_FROM_PTR(object));
}

/* The compiler may call these to initialize or copy a struct. Otherwise the linker removes them. */
void *memset(void *target, int value, size_t length) {
    return mp_fun_table.memset_(target, value, length);
}

void *memcpy(void *target, const void *source, size_t length) {
    return mp_fun_table.memmove_(target, source, length);
}
