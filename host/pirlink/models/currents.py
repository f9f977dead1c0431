"""The supply current of each part of a board, in amperes.

The virtual board, the `nrf52840` cost table and the simulated meter all use these figures. None was
measured for this project. "PS" is the nRF52840 Product Specification.
"""

import numpy as np

# A XIAO that sleeps takes 5.4 uA (Seeed forum 271841). Its battery divider adds 2.5 uA, and 2 uA
# are assumed for leakage.
BOARD_SLEEP_A = 10e-6
# The CPU at 64 MHz from flash, with and without the DC/DC converter (PS 5.2.1).
CPU_DCDC_A = 3.3e-3
CPU_LDO_A = 6.3e-3
# Assumed: the peripheral and the pull-ups during a transfer, in addition to the polling CPU.
SERIAL_BUS_A = 0.7e-3

# From START to STOP, EasyDMA keeps the RAM bus and the clock on (Nordic DevZone 94151).
SAADC_STARTED_A = 1e-3
# In addition, during a conversion. The total of 2 mA is the nRF52832's (DevZone 16803).
SAADC_CONVERTING_A = 1e-3
# The time from START to the first acquisition (embassy pull request 928).
SAADC_STARTUP_S = 25e-6
# Assumed: starting the clock and the regulators. It brings sampling at 125 Hz to 25 uA in all.
SAADC_STARTUP_C = 0.12e-6
# After a scan of several channels, until the peripheral is power cycled (DevZone 118316).
SAADC_AFTER_SCAN_A = 400e-6

# Typical values from each chip's datasheet.
AD8232_A = 170e-6
AD8232_SHUTDOWN_A = 0.2e-6
MAX30102_A = 600e-6
MAX30102_SHUTDOWN_A = 0.7e-6
MAX86150_PPG_A = 400e-6
MAX86150_ECG_A = 340e-6
MAX86150_SHUTDOWN_A = 0.5e-6
MAX30003_A = 101e-6
MAX30003_SHUTDOWN_A = 0.5e-6
MAXM86161_SHUTDOWN_A = 0.6e-6
LSM6DS3_POWER_DOWN_A = 3e-6
# Assumed: the MAXM86161 outside its low-power mode.
MAXM86161_NORMAL_MODE_A = 660e-6

# SparkFun's AD8232 breakout pulls SDN up to 3.3 V with 10 kOhm.
AD8232_SDN_PULL_UP_A = 330e-6
# ProtoCentral's MAX30003 breakout has an AP2112K regulator (55 uA) and an oscillator.
MAX30003_BREAKOUT_A = 60e-6

# The MAX86140's datasheet gives these for one 21 us pulse per sample, in low-power mode.
_MAX86140_RATES_HZ = (25, 50, 100, 256)
_MAX86140_A = (8.5e-6, 16e-6, 32e-6, 80e-6)
_MAX86140_PULSE_S = 21.3e-6
# Assumed: the supply current during the rest of a longer pulse.
_MAX86140_PULSE_A = 1.7e-3
# Measured over a XIAO's floor in low-power mode (Seeed forum 270801); 12.5 Hz is interpolated.
_LSM6DS3_RATES_HZ = (1.6, 12.5, 52, 416)
_LSM6DS3_A = (6e-6, 10e-6, 26e-6, 160e-6)


def compute_maxm86161_current(rate_hz: float, pulse_s: float) -> float:
    """Return the current in low-power mode, without the LED, taken to be the MAX86140's."""
    longer_pulse_a = _MAX86140_PULSE_A * (pulse_s - _MAX86140_PULSE_S) * rate_hz
    return float(np.interp(rate_hz, _MAX86140_RATES_HZ, _MAX86140_A)) + longer_pulse_a


def compute_lsm6ds3_current(rate_hz: float, is_low_power: bool) -> float:
    """Return the accelerometer's current. In high-performance mode it is that of 416 Hz."""
    return float(np.interp(rate_hz if is_low_power else 416, _LSM6DS3_RATES_HZ, _LSM6DS3_A))
