# MicroPython for QEMU's mps2-an386, with the compiler options of the nRF52840 images, so that
# instruction counts and heap use match a board's. Run as `make MPY_DIR=...`.
include $(MPY_DIR)/py/mkenv.mk

CROSS_COMPILE = arm-none-eabi-

include $(TOP)/py/py.mk
include $(TOP)/extmod/extmod.mk

CFLAGS += -I. -I$(TOP) -I$(BUILD) -std=gnu11 -Wall -Os -DNDEBUG -flto -fno-strict-aliasing
CFLAGS += -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -fsingle-precision-constant

SRC_C = main.c profiler.c startup.c shared/libc/string0.c shared/readline/readline.c
SRC_C += $(addprefix shared/runtime/, gchelper_native.c interrupt_char.c pyexec.c)
SRC_C += $(addprefix shared/runtime/, stdout_helpers.c sys_stdio_mphal.c)
SRC_QSTR += $(SRC_C)

OBJ = $(PY_O) $(BUILD)/shared/runtime/gchelper_thumb2.o
OBJ += $(addprefix $(BUILD)/, $(SRC_C:.c=.o))
OBJ += $(addprefix $(BUILD)/, $(SRC_LIB_LIBM_C:.c=.o) $(SRC_LIB_LIBM_SQRT_HW_C:.c=.o))

# Link-time optimization would drop these: only assembly and compiler-generated code call them.
$(BUILD)/py/nlr%.o $(BUILD)/shared/libc/string0.o: CFLAGS += -fno-lto -fno-builtin
$(BUILD)/py/malloc.o: CFLAGS += -Dgc_free=profiled_free

$(BUILD)/firmware.elf: $(OBJ)
	$(Q)$(CC) $(CFLAGS) -nostdlib -T memory.ld -o $@ $^ -lgcc

include $(TOP)/py/mkrules.mk
