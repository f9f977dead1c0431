"""The MAX30003 ECG front end, on SPI. Register names are those of the datasheet."""

from time import sleep_ms

from machine import SPI, Pin
from micropython import const

import pircore
from pirboards.sensors.base import LeadOffFilter, Sensor, append_gap, create_slot_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.wiring_schema import Wiring
    from pirnode.window import Window

_STATUS = const(0x01)
_MNGR_DYN = const(0x05)
_SW_RST = const(0x08)
_SYNCH = const(0x09)
_FIFO_RST = const(0x0A)
_INFO = const(0x0F)
_CNFG_GEN = const(0x10)
_CNFG_EMUX = const(0x14)
_CNFG_ECG = const(0x15)
_ECG_FIFO_BURST = const(0x20)

_EOVF = const(1 << 22)
_DCLOFFINT = const(1 << 20)
_PLLINT = const(1 << 8)
_INFO_ID = const(5)
# The 125 Hz clock, ECG on, lead-off check with 10 nA, and a 100 MOhm bias on both inputs.
_GENERAL_CONFIG = const(0x181217)
# 125 Hz, gain 80, high-pass at 0.5 Hz, and the lowest low-pass setting (DLPF 1).
_ECG_CONFIG = const(0x825000)
# Automatic fast recovery, at the default threshold.
_DYNAMIC_CONFIG = const(0xBF0000)
# 2**17 codes per volt, after the gain of 80.
_CODES_PER_MV = const(10486)
_BITS = const(18)

# Instance 0 is the I2C, and instance 2 is the flash chip's.
_SPI_ID = const(1)
_SPI_RATE_HZ = const(4000000)
_SAMPLE_PERIOD_MS = const(8)
_PLL_POLL_MS = const(10)
_PLL_POLL_COUNT = const(50)
# The FIFO has 32 words and no count. A read of two more always ends with the tag "empty".
_BURST_WORDS = const(34)
_TAG_MASK = const(7 << 3)
_TAG_EMPTY = const(6 << 3)
_TAG_OVERFLOW = const(7 << 3)
# After this time without a read, the FIFO of a running chip cannot be empty.
_MAX_EMPTY_MS = const(50)


class Max30003(Sensor):
    """ECG, 18 bits at 125 Hz, from two electrodes."""

    channels = ("ecg",)
    poll_interval_ms = 193
    delay_ms = 153

    def __init__(self, wiring: "Wiring") -> None:
        super().__init__(wiring)
        sck, mosi, miso, cs = wiring.ECG_SPI
        self._cs_pin = Pin(cs, Pin.OUT, value=1)
        self._spi = SPI(_SPI_ID, _SPI_RATE_HZ, sck=Pin(sck), mosi=Pin(mosi), miso=Pin(miso))
        # DMA needs buffers in RAM. Each transfer is a command byte, then 3-byte words.
        self._register_buffer = bytearray(4)
        self._burst_buffer = bytearray(1 + 3 * _BURST_WORDS)
        self._words = memoryview(self._burst_buffer)[1:]
        self._state = create_slot_state((3, 0, 6, _BITS, pircore.SLOT_SIGNED | pircore.SLOT_TAGGED))
        self._lead_off_filter = LeadOffFilter()

    def start(self) -> None:
        self._write_register(_SW_RST, 0)
        sleep_ms(_PLL_POLL_MS)
        # INFO is invalid as the first command after a reset.
        self._read_register(_STATUS)
        if self._read_register(_INFO) >> 20 != _INFO_ID:
            raise OSError("no MAX30003 answers")
        self._write_register(_CNFG_ECG, _ECG_CONFIG)
        self._write_register(_MNGR_DYN, _DYNAMIC_CONFIG)
        # The inputs are disconnected after a reset.
        self._write_register(_CNFG_EMUX, 0)
        self._write_register(_CNFG_GEN, _GENERAL_CONFIG)
        for _ in range(_PLL_POLL_COUNT):
            sleep_ms(_PLL_POLL_MS)
            if not self._read_register(_STATUS) & _PLLINT:
                self._write_register(_SYNCH, 0)
                return
        raise OSError("the MAX30003's PLL does not lock; check its 32,768 Hz clock")

    def stop(self) -> None:
        self._write_register(_CNFG_GEN, 0)

    def read_samples(self, window: "Window", elapsed_ms: int) -> None:
        ecg, buffer = window.ecg, self._burst_buffer
        ecg.bits, ecg.gain = _BITS, _CODES_PER_MV
        status = self._read_register(_STATUS)
        self._lead_off_filter.add_reading(status & _DCLOFFINT)
        buffer[0] = _ECG_FIFO_BURST << 1 | 1
        self._exchange_bytes(buffer)
        if status & _EOVF or buffer[-1] & _TAG_MASK == _TAG_OVERFLOW:
            if self._read_register(_CNFG_GEN) != _GENERAL_CONFIG:
                raise OSError("the MAX30003 is disconnected")
            # An overflow corrupts the FIFO, and the chip does not count the lost samples.
            self._write_register(_FIFO_RST, 0)
            append_gap(window, ecg, (elapsed_ms + _SAMPLE_PERIOD_MS // 2) // _SAMPLE_PERIOD_MS)
        elif buffer[-1] & _TAG_MASK != _TAG_EMPTY or (
            buffer[3] & _TAG_MASK == _TAG_EMPTY and elapsed_ms > _MAX_EMPTY_MS
        ):
            raise OSError("the MAX30003 is disconnected or has stopped")
        else:
            ecg.count = pircore.capture_fifo(ecg.samples, ecg.count, self._words, self._state)

    def finish_window(self, window: "Window", elapsed_ms: int) -> None:
        self.read_samples(window, elapsed_ms)
        window.ecg.lead_off = self._lead_off_filter.pop_flag()

    def _read_register(self, register: int) -> int:
        buffer = self._register_buffer
        buffer[0] = register << 1 | 1
        self._exchange_bytes(buffer)
        return buffer[1] << 16 | buffer[2] << 8 | buffer[3]

    def _write_register(self, register: int, value: int) -> None:
        self._exchange_bytes(bytearray((register << 25 | value).to_bytes(4, "big")))

    def _exchange_bytes(self, buffer: bytearray) -> None:
        """Send `buffer`, and replace it with the reply."""
        self._cs_pin.value(0)
        self._spi.write_readinto(buffer, buffer)
        self._cs_pin.value(1)
