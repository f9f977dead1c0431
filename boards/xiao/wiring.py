"""Seeed XIAO nRF52840, plain or Sense. `pirboards.wiring_schema` documents each constant."""

SENSORS: "tuple[str, ...]" = ("max86150", "max30102", "maxm86161", "ad8232", "lsm6ds3")
DRIVERS: "tuple[str, ...]" = ()
SCL = 5  # D5
SDA = 4  # D4
LED_MA = 4
LED_CONTROL = True
ECG_AIN = 0  # D0
LEAD_OFF = (3, 28)  # D1, D2
ECG_SHUTDOWN = 29  # D3
ECG_SPI = (3, 28, 29, 2)  # D1, D2, D3, D0
ACCEL_I2C = (27, 7)  # Internal to the Sense
LOG_FLASH: "tuple[int, ...]" = (21, 25, 20, 24, 22, 23)  # The P25Q16H
BATTERY_AIN: "int | None" = 7
BATTERY_DIVIDER_PERMILLE = 2961  # 1510 / 510
# P0.14 grounds the battery divider. If it is high, P0.31 is exposed to the full cell voltage.
LOW: "tuple[int, ...]" = (14,)
MARKERS: "tuple[int, ...]" = (44, 45, 46, 47)  # D7 to D10
DCDC = True
BLE_DRIVER = "softdevice"
SAFE_MODE = False
