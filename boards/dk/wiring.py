"""Nordic nRF52840 DK. `pirboards.wiring_schema` documents each constant."""

SENSORS: "tuple[str, ...]" = ("max86150", "max30102", "maxm86161", "ad8232")
DRIVERS: "tuple[str, ...]" = ()
SCL = 27  # P0.27
SDA = 26  # P0.26
LED_MA = 4
LED_CONTROL = True
ECG_AIN = 1  # P0.03
LEAD_OFF = (33, 34)  # P1.01, P1.02
ECG_SHUTDOWN = 35  # P1.03
ECG_SPI = (33, 34, 35, 3)  # P1.01, P1.02, P1.03, P0.03
ACCEL_I2C = (27, 26)  # P0.27, P0.26
LOG_FLASH: "tuple[int, ...]" = (19, 17, 20, 21, 22, 23)  # The MX25R6435F
BATTERY_AIN: "int | None" = None
BATTERY_DIVIDER_PERMILLE = 1000
LOW: "tuple[int, ...]" = ()
MARKERS: "tuple[int, ...]" = (36, 37, 38, 39)  # P1.04 to P1.07
DCDC = True
# The DK's stock MicroPython image has no SoftDevice.
BLE_DRIVER = "none"
SAFE_MODE = False
