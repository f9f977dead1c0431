/* The features of MicroPython's nRF52840 images (ports/nrf/mpconfigport.h). */
#include <alloca.h>
#include <stdint.h>

#include "mpconfigboard.h"

#define MICROPY_CONFIG_ROM_LEVEL MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES
#define MICROPY_ALLOC_PATH_MAX 512
#define MICROPY_EMIT_THUMB 1
#define MICROPY_EMIT_INLINE_THUMB 1
#define MICROPY_ENABLE_EMERGENCY_EXCEPTION_BUF 1
#define MICROPY_ENABLE_GC 1
#define MICROPY_FLOAT_IMPL MICROPY_FLOAT_IMPL_FLOAT
#define MICROPY_LONGINT_IMPL MICROPY_LONGINT_IMPL_MPZ
#define MICROPY_PERSISTENT_CODE_LOAD 1
#define MICROPY_PERSISTENT_CODE_TRACK_FUN_DATA 1
#define MICROPY_PERSISTENT_CODE_TRACK_BSS_RODATA 0
#define MICROPY_READER_VFS 1
#define MICROPY_STACK_CHECK_MARGIN 400
#define MICROPY_USE_INTERNAL_ERRNO 1
#define MICROPY_VFS 1
#define MICROPY_VFS_ROM 1

#define MICROPY_PY_ASYNCIO 0
#define MICROPY_PY_MACHINE 1
#define MICROPY_PY_MACHINE_BARE_METAL_FUNCS 1
#define MICROPY_PY_MACHINE_BOOTLOADER 1
#define MICROPY_PY_MACHINE_DISABLE_IRQ_ENABLE_IRQ 1
#define MICROPY_PY_MACHINE_I2C 1
#define MICROPY_PY_MACHINE_INCLUDEFILE "machine_hooks.h"
#define MICROPY_PY_MACHINE_RESET 1
#define MICROPY_PY_MACHINE_SIGNAL 0
#define MICROPY_PY_MACHINE_SPI 1
#define MICROPY_PY_OS_SYNC 1
#define MICROPY_PY_OS_UNAME 1
#define MICROPY_PY_OS_INCLUDEFILE "os_hooks.h"
#define MICROPY_PY_OS_UNAME_RELEASE_DYNAMIC 1
#define MICROPY_PY_OS_URANDOM 1

#define BLUETOOTH_SD 140
#define MICROPY_PY_BLE 1
#define MICROPY_PY_UBLUEPY 1
#define MICROPY_PY_UBLUEPY_PERIPHERAL 1

/* Native code executes from the RAM's alias on the code bus. */
#define MICROPY_MAKE_POINTER_CALLABLE(p) ((void *)(((uintptr_t)(p) - 0x20000000 + 0x00800000) | 1))
void *commit_native_code(void *code, unsigned int byte_count, void *relocations);
#define MP_PLAT_COMMIT_EXEC commit_native_code
void wait_for_interrupt(int timeout_ms);
#define MICROPY_INTERNAL_WFE wait_for_interrupt

#define MP_NEED_LOG2 1
#define MP_SSIZE_MAX 0x7fffffff
#define MP_STATE_PORT MP_STATE_VM
#define HEX2_FMT "%02x"
#define INT_FMT "%d"
#define UINT_FMT "%u"

typedef int mp_int_t;
typedef unsigned int mp_uint_t;
typedef long mp_off_t;
