/* The module `nrf`, the file system and the ROMFS partition (ports/nrf/modules/nrf and
 * ports/nrf/drivers/flash.c). */
#include <string.h>

#include "chip.h"
#include "extmod/vfs.h"
#include "extmod/vfs_lfs.h"
#include "py/gc.h"
#include "py/mperrno.h"
#include "py/runtime.h"

enum { PAGE_BYTES = 4096, ROMFS_ADDRESS = 0x74000, ROMFS_BYTES = 0x40000 };
enum { FILE_SYSTEM_ADDRESS = ROMFS_ADDRESS + ROMFS_BYTES, CHUNK_WORDS = 16 };
/* From the S140 header nrf_soc.h. */
enum { SD_FLASH_PAGE_ERASE = 0x28, SD_FLASH_WRITE = 0x29 };
enum { SD_POWER_DCDC_MODE_SET = 0x3F, SD_APP_EVT_WAIT = 0x41 };

#define POWER_DCDCEN REGISTER(0x40000578)

typedef struct {
    mp_obj_base_t base;
    uint32_t address, byte_count;
} flash_region;

static const mp_obj_type_t flash_type;
static const flash_region romfs_region = {{&flash_type}, ROMFS_ADDRESS, ROMFS_BYTES};
static flash_region file_system_region = {{&flash_type}, FILE_SYSTEM_ADDRESS, 0};
static volatile bool is_flash_busy;

void handle_flash_event(void) {
    is_flash_busy = false;
}

/* As in the stock port, this never returns while the SoftDevice's event interrupt is disabled. */
static void wait_for_flash(void) {
    while (is_flash_busy) {
        SVC(SD_APP_EVT_WAIT, 0, 0, 0, 0);
    }
}

static void erase_page(uint32_t address) {
    if ((is_flash_busy = is_softdevice_enabled())) {
        SVC(SD_FLASH_PAGE_ERASE, address / PAGE_BYTES, 0, 0, 0);
        wait_for_flash();
    } else {
        SVC(HOST_ERASE_PAGE, address / PAGE_BYTES, 0, 0, 0);
    }
}

/* A running SoftDevice gets one word per call. Otherwise larger chunks take the same time. */
static void write_bytes(uint32_t address, const uint8_t *source, size_t byte_count) {
    bool is_enabled = is_softdevice_enabled();
    while (byte_count) {
        uint32_t words[CHUNK_WORDS], offset = address % 4;
        size_t chunk_bytes = MIN(byte_count, (is_enabled ? 4 : sizeof words) - offset);
        memset(words, 0xFF, sizeof words);
        memcpy((uint8_t *)words + offset, source, chunk_bytes);
        if ((is_flash_busy = is_enabled)) {
            SVC(SD_FLASH_WRITE, address - offset, words, 1, 0);
            wait_for_flash();
        } else {
            SVC(HOST_WRITE_WORDS, address - offset, words, (offset + chunk_bytes + 3) / 4, 0);
        }
        address += chunk_bytes;
        source += chunk_bytes;
        byte_count -= chunk_bytes;
    }
}

/* The arguments are (self, block, buffer[, offset]). */
static uint32_t get_address(size_t arg_count, const mp_obj_t *args) {
    const flash_region *region = MP_OBJ_TO_PTR(args[0]);
    uint32_t offset = arg_count == 4 ? mp_obj_get_int(args[3]) : 0;
    return region->address + mp_obj_get_int(args[1]) * PAGE_BYTES + offset;
}

static mp_obj_t read_blocks(size_t arg_count, const mp_obj_t *args) {
    mp_buffer_info_t target;
    mp_get_buffer_raise(args[2], &target, MP_BUFFER_WRITE);
    memcpy(target.buf, (const void *)get_address(arg_count, args), target.len);
    return MP_OBJ_NEW_SMALL_INT(0);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(read_blocks_obj, 3, 4, read_blocks);

/* Without an offset, it erases the first page, but only that one. */
static mp_obj_t write_blocks(size_t arg_count, const mp_obj_t *args) {
    mp_buffer_info_t source;
    mp_get_buffer_raise(args[2], &source, MP_BUFFER_READ);
    if (arg_count == 3) {
        erase_page(get_address(arg_count, args));
    }
    write_bytes(get_address(arg_count, args), source.buf, source.len);
    return MP_OBJ_NEW_SMALL_INT(0);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(write_blocks_obj, 3, 4, write_blocks);

static mp_obj_t handle_ioctl(mp_obj_t self, mp_obj_t operation, mp_obj_t block) {
    const flash_region *region = MP_OBJ_TO_PTR(self);
    switch (mp_obj_get_int(operation)) {
        case MP_BLOCKDEV_IOCTL_BLOCK_COUNT:
            return MP_OBJ_NEW_SMALL_INT(region->byte_count / PAGE_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_SIZE:
            return MP_OBJ_NEW_SMALL_INT(PAGE_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_ERASE:
            erase_page(region->address + mp_obj_get_int(block) * PAGE_BYTES);
            return MP_OBJ_NEW_SMALL_INT(0);
        case MP_BLOCKDEV_IOCTL_INIT:
        case MP_BLOCKDEV_IOCTL_DEINIT:
        case MP_BLOCKDEV_IOCTL_SYNC:
            return MP_OBJ_NEW_SMALL_INT(0);
        default:
            return mp_const_none;
    }
}
static MP_DEFINE_CONST_FUN_OBJ_3(handle_ioctl_obj, handle_ioctl);

static mp_obj_t create_flash(const mp_obj_type_t *type, size_t arg_count, size_t keyword_count,
                             const mp_obj_t *args) {
    static const mp_arg_t parameters[] = {
        {MP_QSTR_start, MP_ARG_KW_ONLY | MP_ARG_INT, {.u_int = -1}},
        {MP_QSTR_len, MP_ARG_KW_ONLY | MP_ARG_INT, {.u_int = -1}},
    };
    mp_arg_val_t values[MP_ARRAY_SIZE(parameters)];
    mp_arg_parse_all_kw_array(arg_count, keyword_count, args, MP_ARRAY_SIZE(values), parameters,
                              values);
    if (!keyword_count) {
        return MP_OBJ_FROM_PTR(&file_system_region);
    }
    if ((values[0].u_int | values[1].u_int) % PAGE_BYTES) {
        mp_raise_ValueError(NULL);
    }
    flash_region *region = mp_obj_malloc(flash_region, type);
    region->address = values[0].u_int;
    region->byte_count = values[1].u_int;
    return MP_OBJ_FROM_PTR(region);
}

static mp_int_t get_flash_buffer(mp_obj_t self, mp_buffer_info_t *buffer, mp_uint_t flags) {
    const flash_region *region = MP_OBJ_TO_PTR(self);
    *buffer = (mp_buffer_info_t){(void *)region->address, region->byte_count, 'B'};
    return flags != MP_BUFFER_READ;
}

static const mp_rom_map_elem_t flash_methods_table[] = {
    {MP_ROM_QSTR(MP_QSTR_readblocks), MP_ROM_PTR(&read_blocks_obj)},
    {MP_ROM_QSTR(MP_QSTR_writeblocks), MP_ROM_PTR(&write_blocks_obj)},
    {MP_ROM_QSTR(MP_QSTR_ioctl), MP_ROM_PTR(&handle_ioctl_obj)},
};
static MP_DEFINE_CONST_DICT(flash_methods, flash_methods_table);
static MP_DEFINE_CONST_OBJ_TYPE(flash_type, MP_QSTR_Flash, MP_TYPE_FLAG_NONE, make_new,
                                create_flash, buffer, get_flash_buffer, locals_dict,
                                &flash_methods);

mp_obj_t mp_vfs_rom_ioctl(size_t arg_count, const mp_obj_t *args) {
    switch (mp_obj_get_int(args[0])) {
        case MP_VFS_ROM_IOCTL_GET_NUMBER_OF_SEGMENTS:
            return MP_OBJ_NEW_SMALL_INT(1);
        case MP_VFS_ROM_IOCTL_GET_SEGMENT:
            return MP_OBJ_FROM_PTR(&romfs_region);
        default:
            return MP_OBJ_NEW_SMALL_INT(-MP_EINVAL);
    }
}

/* The stock image does this in its frozen module _boot.py. */
void mount_flash(void) {
    file_system_region.byte_count = board.file_system_bytes;
    mp_obj_t device = MP_OBJ_FROM_PTR(&file_system_region);
    mp_obj_t mount_point = MP_OBJ_NEW_QSTR(MP_QSTR__slash_flash);
    if (mp_vfs_mount_and_chdir_protected(device, mount_point)) {
        mp_call_function_1(mp_load_attr(MP_OBJ_FROM_PTR(&mp_type_vfs_lfs2), MP_QSTR_mkfs), device);
        mp_vfs_mount_and_chdir_protected(device, mount_point);
    }
    mp_obj_list_append(mp_sys_path, mount_point);
    mp_obj_list_append(mp_sys_path, MP_OBJ_NEW_QSTR(MP_QSTR__slash_flash_slash_lib));
    gc_collect();
}

static mp_obj_t access_dcdc(size_t arg_count, const mp_obj_t *args) {
    if (arg_count && is_softdevice_enabled()) {
        SVC(SD_POWER_DCDC_MODE_SET, mp_obj_is_true(args[0]), 0, 0, 0);
    } else if (arg_count) {
        POWER_DCDCEN = mp_obj_is_true(args[0]);
    }
    return mp_obj_new_bool(POWER_DCDCEN);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(access_dcdc_obj, 0, 1, access_dcdc);

static const mp_rom_map_elem_t globals_table[] = {
    {MP_ROM_QSTR(MP_QSTR___name__), MP_ROM_QSTR(MP_QSTR_nrf)},
    {MP_ROM_QSTR(MP_QSTR_dcdc), MP_ROM_PTR(&access_dcdc_obj)},
    {MP_ROM_QSTR(MP_QSTR_Flash), MP_ROM_PTR(&flash_type)},
};
static MP_DEFINE_CONST_DICT(globals, globals_table);

const mp_obj_module_t nrf_module = {{&mp_type_module}, (mp_obj_dict_t *)&globals};
MP_REGISTER_MODULE(MP_QSTR_nrf, nrf_module);
