/* The layer between the nRF port's `ubluepy` and `ble` modules and the SoftDevice.
 *
 * It makes the same calls, in the same order, as ports/nrf/drivers/bluetooth/ble_drv.c of
 * MicroPython 1.28 does for a peripheral, and keeps that driver's defects:
 * - The count of notifications in flight is not reset by a disconnection, and a notification
 *   busy-waits while it exceeds 10.
 * - The interrupt handler calls Python, through pointers that are not GC roots and may be NULL.
 * - An event larger than the buffer blocks all later events.
 * - The advertising handle outlives the SoftDevice, and the advertising data's size is unchecked.
 * - Every 128-bit characteristic gets the first registered base UUID.
 *
 * Call numbers and structure layouts are those of the S140 7.3.0 headers.
 */
#include <string.h>

#include "py/runtime.h"

#include "ble_drv.h"
#include "chip.h"

enum {
    SD_SOFTDEVICE_ENABLE = 0x10,
    SD_SOFTDEVICE_DISABLE = 0x11,
    SD_SOFTDEVICE_IS_ENABLED = 0x12,
    SD_EVT_GET = 0x4B,
    SD_BLE_ENABLE = 0x60,
    SD_BLE_EVT_GET = 0x61,
    SD_BLE_UUID_VS_ADD = 0x62,
    SD_BLE_UUID_ENCODE = 0x64,
    SD_BLE_CFG_SET = 0x69,
    SD_BLE_GAP_ADDR_GET = 0x6D,
    SD_BLE_GAP_ADV_SET_CONFIGURE = 0x72,
    SD_BLE_GAP_ADV_START = 0x73,
    SD_BLE_GAP_ADV_STOP = 0x74,
    SD_BLE_GAP_CONN_PARAM_UPDATE = 0x75,
    SD_BLE_GAP_PPCP_SET = 0x7A,
    SD_BLE_GAP_PPCP_GET = 0x7B,
    SD_BLE_GAP_DEVICE_NAME_SET = 0x7C,
    SD_BLE_GAP_PHY_UPDATE = 0x8F,
    SD_BLE_GAP_DATA_LENGTH_UPDATE = 0x90,
    SD_BLE_GATTS_SERVICE_ADD = 0xA8,
    SD_BLE_GATTS_CHARACTERISTIC_ADD = 0xAA,
    SD_BLE_GATTS_VALUE_SET = 0xAC,
    SD_BLE_GATTS_HVX = 0xAE,
    SD_BLE_GATTS_SYS_ATTR_SET = 0xB1,
    SD_BLE_GATTS_EXCHANGE_MTU_REPLY = 0xB5,
};

enum {
    EVT_CONNECTED = 0x10,
    EVT_DISCONNECTED = 0x11,
    EVT_PHY_UPDATE_REQUEST = 0x21,
    EVT_DATA_LENGTH_UPDATE_REQUEST = 0x23,
    EVT_WRITE = 0x50,
    EVT_SYS_ATTR_MISSING = 0x52,
    EVT_EXCHANGE_MTU_REQUEST = 0x55,
    EVT_HVN_TX_COMPLETE = 0x57,
};

enum { CONN_CFG_GAP = 0x20, CONN_CFG_GATTS = 0x22, GAP_CFG_ROLE_COUNT = 0x40 };
enum { AD_FLAGS = 1, AD_UUID16_LIST = 3, AD_UUID128_LIST = 7, AD_COMPLETE_NAME = 9 };

#define SWI2_EGU2_IRQ 22
#define APP_RAM_START 0x200039C0
#define CONFIG_TAG 1
#define ATT_MTU 23
#define TX_QUEUE_SIZE 10
#define EVENT_BUFFER_BYTES 71
#define MAX_ADVERTISING_BYTES 31
#define SECURITY_OPEN 0x11

#define CALL(number, a, b, c, d) \
    SVC(number, (uint32_t)(a), (uint32_t)(b), (uint32_t)(c), (uint32_t)(d))

typedef struct {
    uint16_t value;
    uint8_t type;
} short_uuid;

typedef struct {
    ble_drv_gap_evt_callback_t function;
    mp_obj_t peripheral;
} event_listener;

static event_listener gap_listener, gatts_listener;
static volatile uint8_t in_flight_count;
static volatile bool is_advertising;
static uint8_t advertising_handle = 0xFF;
/* Readable and writable without security; of variable length, and stored in the stack. */
static const uint8_t open_access[] = {SECURITY_OPEN, SECURITY_OPEN, 3};

static void check_status(uint32_t status, const char *action) {
    if (status) {
        mp_raise_msg_varg(&mp_type_OSError, MP_ERROR_TEXT("Can not %s. status: 0x%02x"), action,
                          (unsigned)status);
    }
}

static void ignore_fault(void) {}

static void set_device_name(const void *name, size_t length) {
    check_status(CALL(SD_BLE_GAP_DEVICE_NAME_SET, open_access, name, length, 0), "set the name");
}

uint32_t ble_drv_stack_enable(void) {
    static const uint8_t crystal_clock[] = {1, 0, 0, 7};
    /* Two links with events of 3.75 ms; one peripheral and one central role. */
    const uint16_t gap_config[] = {CONFIG_TAG, 2, 3};
    const uint16_t role_config[] = {1 << 8, 1, 0};
    const uint16_t gatts_config[] = {CONFIG_TAG, TX_QUEUE_SIZE, 0};
    /* 23.75 ms, no latency, 4 s. */
    const uint16_t preferred_parameters[] = {19, 19, 0, 400};
    uint32_t ram_start = APP_RAM_START;

    is_advertising = false;
    in_flight_count = 0;
    /* If the stack is already running, these calls fail and its configuration stays. */
    CALL(SD_SOFTDEVICE_ENABLE, crystal_clock, ignore_fault, 0, 0);
    nvic_enable(SWI2_EGU2_IRQ);
    CALL(SD_BLE_CFG_SET, CONN_CFG_GAP, gap_config, ram_start, 0);
    CALL(SD_BLE_CFG_SET, GAP_CFG_ROLE_COUNT, role_config, ram_start, 0);
    CALL(SD_BLE_CFG_SET, CONN_CFG_GATTS, gatts_config, ram_start, 0);
    CALL(SD_BLE_ENABLE, &ram_start, 0, 0, 0);
    set_device_name("micr", 4);
    check_status(CALL(SD_BLE_GAP_PPCP_SET, preferred_parameters, 0, 0, 0), "set the parameters");
    return 0;
}

void ble_drv_stack_disable(void) {
    CALL(SD_SOFTDEVICE_DISABLE, 0, 0, 0, 0);
}

uint8_t ble_drv_stack_enabled(void) {
    uint8_t is_enabled = 0;
    CALL(SD_SOFTDEVICE_IS_ENABLED, &is_enabled, 0, 0, 0);
    return is_enabled;
}

static void ensure_enabled(void) {
    if (!ble_drv_stack_enabled()) {
        ble_drv_stack_enable();
    }
}

void ble_drv_address_get(ble_drv_addr_t *address) {
    uint8_t gap_address[7];
    ensure_enabled();
    check_status(CALL(SD_BLE_GAP_ADDR_GET, gap_address, 0, 0, 0), "get the address");
    address->addr_type = gap_address[0] >> 1;
    memcpy(address->addr, gap_address + 1, sizeof address->addr);
}

bool ble_drv_uuid_add_vs(uint8_t *uuid, uint8_t *uuid_type) {
    ensure_enabled();
    check_status(CALL(SD_BLE_UUID_VS_ADD, uuid, uuid_type, 0, 0), "add the UUID");
    return true;
}

static short_uuid get_service_uuid(const ubluepy_uuid_obj_t *uuid) {
    uint8_t type = uuid->type == UBLUEPY_UUID_128_BIT ? uuid->uuid_vs_idx : UBLUEPY_UUID_16_BIT;
    return (short_uuid){uuid->value[0] | uuid->value[1] << 8, type};
}

bool ble_drv_service_add(ubluepy_service_obj_t *service) {
    short_uuid uuid = get_service_uuid(service->p_uuid);
    ensure_enabled();
    check_status(CALL(SD_BLE_GATTS_SERVICE_ADD, service->type, &uuid, &service->handle, 0),
                 "add the service");
    return true;
}

bool ble_drv_characteristic_add(ubluepy_characteristic_obj_t *characteristic) {
    short_uuid uuid = get_service_uuid(characteristic->p_uuid);
    uuid.type = characteristic->p_uuid->type;
    uint32_t metadata[7] = {characteristic->props & 0x3F};
    if (characteristic->attrs & UBLUEPY_ATTR_CCCD) {
        metadata[5] = (uint32_t)open_access;
    }
    const uint32_t attribute[] = {(uint32_t)&uuid, (uint32_t)open_access, 1, ATT_MTU - 3, 0};
    uint16_t handles[4];
    check_status(CALL(SD_BLE_GATTS_CHARACTERISTIC_ADD, characteristic->service_handle, metadata,
                      attribute, handles),
                 "add the characteristic");
    characteristic->handle = handles[0];
    characteristic->cccd_handle = handles[2];
    return true;
}

static uint8_t *append_structure(uint8_t *end, uint8_t type, const void *data, size_t length) {
    end[0] = 1 + length;
    end[1] = type;
    memcpy(end + 2, data, length);
    return end + 2 + length;
}

static uint8_t *append_uuid_list(uint8_t *start, const ubluepy_advertise_data_t *options,
                                 uint8_t type, ubluepy_uuid_type_t uuid_type) {
    uint8_t *end = start + 2;
    for (size_t index = 0; index < options->num_of_services; index++) {
        const ubluepy_service_obj_t *service = MP_OBJ_TO_PTR(options->p_services[index]);
        if (service->p_uuid->type == uuid_type) {
            short_uuid uuid = get_service_uuid(service->p_uuid);
            uint8_t length = 0;
            check_status(CALL(SD_BLE_UUID_ENCODE, &uuid, &length, end, 0), "encode the UUID");
            end += length;
        }
    }
    if (end == start + 2) {
        return start;
    }
    start[0] = end - start - 1;
    start[1] = type;
    return end;
}

bool ble_drv_advertise_data(ubluepy_advertise_data_t *options) {
    static uint8_t data[MAX_ADVERTISING_BYTES];
    uint8_t *end = data;
    ensure_enabled();
    if (options->device_name_len) {
        set_device_name(options->p_device_name, options->device_name_len);
        end = append_structure(end, AD_COMPLETE_NAME, options->p_device_name,
                               options->device_name_len);
    }
    if (!options->data_len) {
        /* General discoverable mode, without BR/EDR. */
        end = append_structure(end, AD_FLAGS, "\x06", 1);
    }
    end = append_uuid_list(end, options, AD_UUID16_LIST, UBLUEPY_UUID_16_BIT);
    end = append_uuid_list(end, options, AD_UUID128_LIST, UBLUEPY_UUID_128_BIT);
    if (options->data_len) {
        if (end - data + options->data_len > MAX_ADVERTISING_BYTES) {
            mp_raise_msg(&mp_type_OSError, MP_ERROR_TEXT("the advertising data is too long"));
        }
        memcpy(data, options->p_data, options->data_len);
        end += options->data_len;
    }
    const uint32_t buffers[4] = {(uint32_t)data, end - data};
    /* The type, no peer, and an interval of 100 ms. */
    const uint32_t parameters[6] = {options->connectable ? 1 : 4, 0, 160};
    check_status(CALL(SD_BLE_GAP_ADV_SET_CONFIGURE, &advertising_handle, buffers, parameters, 0),
                 "apply advertisement data");
    ble_drv_advertise_stop();
    check_status(CALL(SD_BLE_GAP_ADV_START, advertising_handle, CONFIG_TAG, 0, 0),
                 "start advertisement");
    is_advertising = true;
    return true;
}

void ble_drv_advertise_stop(void) {
    if (is_advertising) {
        check_status(CALL(SD_BLE_GAP_ADV_STOP, advertising_handle, 0, 0, 0), "stop advertisement");
    }
    is_advertising = false;
}

void ble_drv_attr_s_write(uint16_t connection, uint16_t handle, uint16_t length, uint8_t *data) {
    uint32_t value[] = {length, (uint32_t)data};
    check_status(CALL(SD_BLE_GATTS_VALUE_SET, connection, handle, value, 0),
                 "write attribute value");
}

void ble_drv_attr_s_notify(uint16_t connection, uint16_t handle, uint16_t length, uint8_t *data) {
    const uint32_t parameters[] = {handle | 1 << 16, 0, (uint32_t)&length, (uint32_t)data};
    while (in_flight_count > TX_QUEUE_SIZE) {
    }
    check_status(CALL(SD_BLE_GATTS_HVX, connection, parameters, 0, 0), "notify attribute value");
    in_flight_count++;
}

void ble_drv_gap_event_handler_set(mp_obj_t peripheral, ble_drv_gap_evt_callback_t function) {
    gap_listener = (event_listener){function, peripheral};
}

void ble_drv_gatts_event_handler_set(mp_obj_t peripheral, ble_drv_gatts_evt_callback_t function) {
    gatts_listener = (event_listener){function, peripheral};
}

/* `event` is a ble_evt_t, as halfwords: the ID, the length, the connection, and the parameters. */
static void handle_ble_event(uint16_t *event) {
    uint16_t id = event[0], connection = event[2];
    uint16_t parameters[4] = {0};
    if (id == EVT_CONNECTED) {
        is_advertising = false;
        gap_listener.function(gap_listener.peripheral, id, connection, 0, NULL);
        CALL(SD_BLE_GAP_PPCP_GET, parameters, 0, 0, 0);
        CALL(SD_BLE_GAP_CONN_PARAM_UPDATE, connection, parameters, 0, 0);
    } else if (id == EVT_DISCONNECTED) {
        gap_listener.function(gap_listener.peripheral, id, connection, 0, NULL);
    } else if (id == EVT_WRITE) {
        gatts_listener.function(gatts_listener.peripheral, id, event[3], event[8],
                                (uint8_t *)&event[9]);
    } else if (id == EVT_HVN_TX_COMPLETE) {
        in_flight_count -= (uint8_t)event[3];
    } else if (id == EVT_SYS_ATTR_MISSING) {
        CALL(SD_BLE_GATTS_SYS_ATTR_SET, connection, 0, 0, 0);
    } else if (id == EVT_EXCHANGE_MTU_REQUEST) {
        CALL(SD_BLE_GATTS_EXCHANGE_MTU_REPLY, connection, ATT_MTU, 0, 0);
    } else if (id == EVT_DATA_LENGTH_UPDATE_REQUEST) {
        CALL(SD_BLE_GAP_DATA_LENGTH_UPDATE, connection, 0, 0, 0);
    } else if (id == EVT_PHY_UPDATE_REQUEST) {
        /* Zeros select BLE_GAP_PHY_AUTO. */
        CALL(SD_BLE_GAP_PHY_UPDATE, connection, parameters, 0, 0);
    }
}

void SWI2_EGU2_IRQHandler(void) {
    static uint16_t event[(EVENT_BUFFER_BYTES + 1) / 2] __attribute__((aligned(4)));
    uint32_t soc_event;
    while (CALL(SD_EVT_GET, &soc_event, 0, 0, 0) == 0) {
        handle_soc_event(soc_event);
    }
    for (;;) {
        uint16_t length = EVENT_BUFFER_BYTES;
        if (CALL(SD_BLE_EVT_GET, event, &length, 0, 0)) {
            return;
        }
        handle_ble_event(event);
    }
}
