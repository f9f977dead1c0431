/* The features of MicroPython's nRF52840 images, without their peripherals. */
#include <alloca.h>
#include <stdint.h>

#define MICROPY_HW_BOARD_NAME "mps2-an386"
#define MICROPY_HW_MCU_NAME "Cortex-M4"
#define MICROPY_PY_SYS_PLATFORM "qemu"

#define MICROPY_CONFIG_ROM_LEVEL MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES
#define MICROPY_EMIT_THUMB 1
#define MICROPY_EMIT_INLINE_THUMB 1
#define MICROPY_ENABLE_EMERGENCY_EXCEPTION_BUF 1
#define MICROPY_ENABLE_GC 1
#define MICROPY_FLOAT_IMPL MICROPY_FLOAT_IMPL_FLOAT
#define MICROPY_LONGINT_IMPL MICROPY_LONGINT_IMPL_MPZ
#define MICROPY_PERSISTENT_CODE_LOAD 1
#define MICROPY_PY_ASYNCIO 0
#define MICROPY_PY_MACHINE 1
#define MICROPY_PY_MACHINE_INCLUDEFILE "machine_hooks.h"
#define MICROPY_PY_MACHINE_RESET 1
#define MICROPY_PY_OS_UNAME 1
#define MICROPY_READER_VFS 1
#define MICROPY_USE_INTERNAL_ERRNO 1
#define MICROPY_VFS 1
#define MICROPY_VFS_ROM 1
#define MICROPY_VFS_ROM_IOCTL 0

#define MICROPY_INTERNAL_WFE(timeout_ms) chip_sleep()
#define MICROPY_MAKE_POINTER_CALLABLE(p) ((void *)((mp_uint_t)(p) | 1))
#define MP_NEED_LOG2 1
#define MP_SSIZE_MAX 0x7fffffff
#define MP_STATE_PORT MP_STATE_VM
#define INT_FMT "%d"
#define UINT_FMT "%u"

typedef int mp_int_t;
typedef unsigned int mp_uint_t;
typedef long mp_off_t;
