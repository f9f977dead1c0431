"""The modelled costs of an nRF52840 with DC/DC enabled, an AD8232 and a MAX30102, at 3.3 V.

docs/reference/cost-tables.md gives the basis of each value.
"""

from pirlink.models import currents
from pirlink.models.costs import COULOMBS_PER_MAH, Costs, compute_energy_weight
from pirlink.samples import WINDOW_S

VOLTS = 3.3
FRAME_BYTES = 20
BATTERY_MAH = 100.0

# The chip's currents are specified at 3 V. With the DC/DC converter, power is about constant
# across supply voltages.
CPU_W = currents.CPU_DCDC_A * 3
TX_W = 6.40e-3 * 3
RX_W = 6.26e-3 * 3
EMPTY_EVENT_J = 11e-6
_CPU_CLOCK_HZ = 64e6
# Assumed: loads, branches and flash wait states take more than one cycle.
_CYCLES_PER_INSTRUCTION = 1.5
_INSTRUCTION_J = CPU_W * _CYCLES_PER_INSTRUCTION / _CPU_CLOCK_HZ

# Transmit a full frame, then receive for two inter-frame spaces and the host's empty packet.
FRAME_RADIO_J = 296e-6 * TX_W + 380e-6 * RX_W
# The same for a 244-byte frame in one packet on the 2M PHY.
LARGE_FRAME_RADIO_J = 1048e-6 * TX_W + 344e-6 * RX_W
# A feedback frame only extends a connection event that occurs anyway.
FEEDBACK_RADIO_J = 216e-6 * RX_W

# Counted on the emulated Cortex-M4 by `python -m tools.bench.energy_counts`.
INSTRUCTION_COUNTS = {
    "assess": 426_000,
    "decide": 127_000,
    "compress": 220_000,
    "sealed byte": 78,
    "byte multiply": 2.0,
    "packet": 310,
    "feedback packet": 42_000,
}
# Assumed: the main loop and the BLE stack, per packet and per wake-up.
_BLE_STACK_INSTRUCTION_COUNT = 4_000
_WAKE_INSTRUCTION_COUNT = 20_000

_SAMPLING_A = 25e-6
_LED_A, _LED_PULSE_S = 4e-3, 118e-6
_PPG_RATE_HZ, _PPG_LOW_RATE_HZ = 100, 50
_POLL_INTERVAL_S = 0.227
# The CPU polls while each sample's three bytes cross the I2C bus at 400 kHz.
_PPG_READ_J = 3 * 9 / 400e3 * (CPU_W + currents.SERIAL_BUS_A * VOLTS)
# With a peripheral latency of 30, at an interval of 45 ms.
_IDLE_EVENT_INTERVAL_S = 31 * 45e-3


def _compute_ppg_watts(rate_hz: float) -> float:
    return (currents.MAX30102_A + _LED_A * _LED_PULSE_S * rate_hz) * VOLTS + _PPG_READ_J * rate_hz


_WAKE_W = _WAKE_INSTRUCTION_COUNT * _INSTRUCTION_J / _POLL_INTERVAL_S
_IDLE_PARTS = (
    ("PPG sensor", currents.MAX30102_A * VOLTS),
    ("PPG LED", _LED_A * _LED_PULSE_S * _PPG_RATE_HZ * VOLTS),
    ("ECG sensor", currents.AD8232_A * VOLTS),
    ("ADC", _SAMPLING_A * VOLTS),
    ("reading the sensors", _PPG_READ_J * _PPG_RATE_HZ + _WAKE_W),
    ("idle connection", EMPTY_EVENT_J / _IDLE_EVENT_INTERVAL_S),
    ("board asleep", currents.BOARD_SLEEP_A * VOLTS),
)
_PACKET_J = (
    FRAME_RADIO_J + (INSTRUCTION_COUNTS["packet"] + _BLE_STACK_INSTRUCTION_COUNT) * _INSTRUCTION_J
)

NRF52840_COSTS = Costs(
    name="nrf52840",
    origin="modelled",
    packet_j=_PACKET_J,
    feedback_j=FEEDBACK_RADIO_J + INSTRUCTION_COUNTS["feedback packet"] * _INSTRUCTION_J,
    idle_w=sum(watts for _, watts in _IDLE_PARTS),
    battery_j=BATTERY_MAH * COULOMBS_PER_MAH * VOLTS,
    energy_weight=compute_energy_weight(_PACKET_J, FRAME_BYTES),
    assess_j=INSTRUCTION_COUNTS["assess"] * _INSTRUCTION_J,
    decide_j=INSTRUCTION_COUNTS["decide"] * _INSTRUCTION_J,
    compress_j=INSTRUCTION_COUNTS["compress"] * _INSTRUCTION_J,
    seal_byte_j=INSTRUCTION_COUNTS["sealed byte"] * _INSTRUCTION_J,
    byte_multiply_j=INSTRUCTION_COUNTS["byte multiply"] * _INSTRUCTION_J,
    frame_bytes=FRAME_BYTES,
    volts=VOLTS,
    idle_parts=_IDLE_PARTS,
    large_packet_j=_PACKET_J - FRAME_RADIO_J + LARGE_FRAME_RADIO_J,
    ppg_j=_compute_ppg_watts(_PPG_RATE_HZ) * WINDOW_S,
    ppg_low_j=_compute_ppg_watts(_PPG_LOW_RATE_HZ) * WINDOW_S,
)
