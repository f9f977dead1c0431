"""The PPK2's serial commands, sample format and calibration."""

import math
import re
from dataclasses import dataclass

import numpy as np

from pirlink.errors import DeviceError
from pirlink.samples import Float64Array

# Vendor and product.
USB_ID = (0x1915, 0xC00A)
SAMPLE_RATE_HZ = 100_000
SAMPLE_PERIOD_S = 1 / SAMPLE_RATE_HZ

COMMAND_START = 0x06
COMMAND_STOP = 0x07
# Argument: 1 to power the board, 0 to disconnect it.
COMMAND_SET_OUTPUT = 0x0C
# Argument: millivolts, as a big-endian 16-bit integer.
COMMAND_SET_VOLTAGE = 0x0D
# Argument: MODE_AMPERE or MODE_SOURCE.
COMMAND_SET_MODE = 0x11
COMMAND_GET_METADATA = 0x19
MODE_AMPERE = 1
MODE_SOURCE = 2
METADATA_END = b"\nEND"

# A sample is a little-endian word: ADC code, measurement range, counter and logic inputs.
WORD_BYTES = 4
CODE_MASK = 0x3FFF
RANGE_SHIFT = 14
RANGE_MASK = 7
RANGE_COUNT = 5
COUNTER_SHIFT = 18
COUNTER_MASK = 63
LOGIC_SHIFT = 24
ADC_VOLTS_PER_STEP = 1.8 / 163840

# Keyed as in the metadata: shunt resistance (R), quadratic, linear and user gain (GS, GI, UG),
# ADC offset (O), and the slope and intercept of the current offset against voltage (S, I).
DEFAULT_COEFFICIENTS = {
    "R": (1031.64, 101.65, 10.15, 0.94, 0.043),
    **dict.fromkeys(("GS", "GI", "UG"), (1.0,) * RANGE_COUNT),
    **dict.fromkeys(("O", "S", "I"), (0.0,) * RANGE_COUNT),
}


@dataclass(frozen=True)
class Calibration:
    """For each key of DEFAULT_COEFFICIENTS, one value per measurement range."""

    coefficients: dict[str, Float64Array]

    def convert_to_amps(self, codes: Float64Array, volts: float) -> Float64Array:
        """Return the current for each ADC code at a supply of `volts`, with one row per range."""
        columns = {key: values[:, None] for key, values in self.coefficients.items()}
        raw_amps = (4 * codes - columns["O"]) * ADC_VOLTS_PER_STEP / columns["R"]
        gain = columns["GS"] * raw_amps + columns["GI"]
        return columns["UG"] * (raw_amps * gain + columns["S"] * volts + columns["I"])


def parse_calibration(metadata: bytes) -> Calibration:
    """Parse the reply to COMMAND_GET_METADATA. A zero or non-finite value selects the default.

    Raises:
        DeviceError: A coefficient is missing or is not a number.
    """
    entries = dict(re.findall(rb"([A-Z]+[0-4]): *(\S+)\s", metadata))

    def parse_coefficient(name: str, default: float) -> float:
        try:
            value = float(entries[name.encode()])
        except (KeyError, ValueError):
            raise DeviceError(
                f"The PPK2's calibration has no value for {name}; power-cycle the meter."
            ) from None
        return value if value and math.isfinite(value) else default

    return Calibration(
        {
            key: np.array(
                [parse_coefficient(f"{key}{index}", value) for index, value in enumerate(defaults)]
            )
            for key, defaults in DEFAULT_COEFFICIENTS.items()
        }
    )
