"""The constants that each board's wiring.py defines. Used for type checking only; not flashed."""

from typing import Protocol


class Wiring(Protocol):
    """Pin numbers are 32 * port + pin. Analog inputs are AIN numbers."""

    # Sensors to probe: "ad8232", "lsm6ds3", "max30003", "max30102", "max86150", "maxm86161".
    SENSORS: tuple[str, ...]
    # Module names of the user's own sensor drivers.
    DRIVERS: tuple[str, ...]
    SCL: int
    SDA: int
    # Pulse current of the infrared LED, in mA. With LED_CONTROL, this is the initial value.
    LED_MA: int
    LED_CONTROL: bool
    # The AD8232's OUTPUT, its LO+ and LO-, and its SDN.
    ECG_AIN: int
    LEAD_OFF: tuple[int, int]
    ECG_SHUTDOWN: int
    # The MAX30003's SCK, MOSI, MISO and CS.
    ECG_SPI: tuple[int, int, int, int]
    # The accelerometer's SCL and SDA.
    ACCEL_I2C: tuple[int, int]
    # The SPI flash chip's SCK, CS, MOSI, MISO and optionally WP and HOLD; empty for none.
    LOG_FLASH: tuple[int, ...]
    # None if the board has no battery voltage divider.
    BATTERY_AIN: int | None
    # Battery voltage divided by the voltage at BATTERY_AIN, times 1000.
    BATTERY_DIVIDER_PERMILLE: int
    # Outputs that are driven low at boot.
    LOW: tuple[int, ...]
    # Outputs to a power meter's logic port, least significant bit first.
    MARKERS: tuple[int, ...]
    # Whether to enable the DC/DC converter, which requires external inductors.
    DCDC: bool
    # "softdevice", "ubluepy" or "none".
    BLE_DRIVER: str
    # Selects the simplest drivers. `pirboards.startup` also sets it after repeated failed starts.
    SAFE_MODE: bool
