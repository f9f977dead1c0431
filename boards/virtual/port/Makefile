# MicroPython for the virtual board: the stock interpreter and `ubluepy`, on a layer that behaves as
# the nRF port does. The compiler options are those of the stock image. Run as `make MPY_DIR=...`.
include $(MPY_DIR)/py/mkenv.mk

CROSS_COMPILE = arm-none-eabi-
MICROPY_VFS_LFS2 = 1
QSTR_DEFS = qstrdefsport.h

include $(TOP)/py/py.mk
include $(TOP)/extmod/extmod.mk

NRF_PORT = ports/nrf
CFLAGS += -I. -I$(TOP) -I$(BUILD) -std=gnu11 -Wall -Os -DNDEBUG -flto -fno-strict-aliasing
CFLAGS += -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -fsingle-precision-constant
CFLAGS += $(addprefix -I$(TOP)/$(NRF_PORT)/, drivers/bluetooth modules/ubluepy modules/board)

SRC_C = $(wildcard *.c) $(NRF_PORT)/modules/ble/modble.c
SRC_C += $(subst $(TOP)/,,$(wildcard $(TOP)/$(NRF_PORT)/modules/ubluepy/*.c))
SRC_C += shared/libc/printf.c shared/libc/string0.c shared/readline/readline.c
SRC_C += $(addprefix shared/runtime/, gchelper_native.c interrupt_char.c pyexec.c)
SRC_C += $(addprefix shared/runtime/, stdout_helpers.c sys_stdio_mphal.c)
SRC_QSTR += $(SRC_C)

OBJ = $(PY_O) $(BUILD)/shared/runtime/gchelper_thumb2.o
OBJ += $(addprefix $(BUILD)/, $(SRC_C:.c=.o))
OBJ += $(addprefix $(BUILD)/, $(SRC_LIB_LIBM_C:.c=.o) $(SRC_LIB_LIBM_SQRT_HW_C:.c=.o))

# Link-time optimization would drop these: only assembly and compiler-generated code call them.
$(BUILD)/py/nlr%.o $(BUILD)/shared/libc/%.o: CFLAGS += -fno-lto -fno-builtin
$(BUILD)/py/persistentcode.o: CFLAGS += -Wno-unused-function
$(BUILD)/py/builtinimport.o: CFLAGS += -Dmp_module_get_builtin=find_builtin_module

$(BUILD)/firmware.elf: $(OBJ)
	$(Q)$(CC) $(CFLAGS) -flto=auto -nostdlib -T memory.ld -o $@ $^ -lgcc

$(BUILD)/firmware.bin: $(BUILD)/firmware.elf
	$(Q)$(OBJCOPY) -O binary $< $@

include $(TOP)/py/mkrules.mk
