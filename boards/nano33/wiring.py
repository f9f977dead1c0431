"""Arduino Nano 33 BLE, plain or Sense. `pirboards.wiring_schema` documents each constant."""

SENSORS: "tuple[str, ...]" = ("max86150", "max30102", "maxm86161", "ad8232")
DRIVERS: "tuple[str, ...]" = ()
SCL = 2  # A5
SDA = 31  # A4
LED_MA = 4
LED_CONTROL = True
ECG_AIN = 2  # A0
LEAD_OFF = (43, 44)  # D2, D3
ECG_SHUTDOWN = 47  # D4
ECG_SPI = (43, 44, 47, 4)  # D2, D3, D4, A0
ACCEL_I2C = (2, 31)  # A5, A4
LOG_FLASH: "tuple[int, ...]" = ()
BATTERY_AIN: "int | None" = None
BATTERY_DIVIDER_PERMILLE = 1000
LOW: "tuple[int, ...]" = (41,)  # Power LED
MARKERS: "tuple[int, ...]" = (45, 46, 23, 21)  # D5 to D8
DCDC = True
BLE_DRIVER = "softdevice"
SAFE_MODE = False
