"""An SPI NOR flash chip as the log's block device: P25Q16H, MX25R6435F, W25Q128JV or the like.

The commands are common to their datasheets. The driver does not use the QSPI block, which can draw
current while idle (nRF52840 erratum 122).
"""

from time import sleep_ms, sleep_us

from machine import SPI, Pin
from micropython import const

from pirnode.log import ring
from pirnode.log.block_device import PAGE_BYTES, BlockDevice

_PAGE_PROGRAM = const(0x02)
_READ = const(0x03)
_READ_STATUS = const(0x05)
_WRITE_ENABLE = const(0x06)
_SECTOR_ERASE = const(0x20)
_READ_JEDEC_ID = const(0x9F)
_RELEASE_POWER_DOWN = const(0xAB)
_POWER_DOWN = const(0xB9)
_STATUS_BUSY = const(1)

# Instances 0 and 1 share their hardware with I2C, and instance 3 draws current while idle.
_SPI_ID = const(2)
_BAUD_RATE = const(8000000)
# The slowest chip, the MX25R6435F, wakes in 35 us, and not within 30 us of powering down.
_WAKE_US = const(50)
# Above the longest page program, 10 ms, and the longest sector erase, 400 ms.
_PROGRAM_TIMEOUT_MS = const(50)
_ERASE_TIMEOUT_MS = const(1000)
# An ID's last byte is the base-2 logarithm of the capacity. Three address bytes reach 16 MiB.
_MIN_CAPACITY_BITS = const(18)
_MAX_CAPACITY_BITS = const(25)
_ADDRESS_BITS = const(24)


class NorFlash(BlockDevice):
    """Reads the chip's ID. `capacity_bytes` is 0 if no chip answers.

    Args:
        pin_numbers: SCK, CS, MOSI and MISO; optionally also WP and HOLD.
    """

    is_persistent = True

    def __init__(self, pin_numbers: "tuple[int, ...]") -> None:
        sck, cs, mosi, miso = pin_numbers[:4]
        # CS, WP and HOLD stay high even in power-down, because floating they draw 10 uA.
        for number in (cs,) + pin_numbers[4:]:
            Pin(number, Pin.OUT).value(1)
        self._cs = Pin(cs, Pin.OUT)
        self._spi = SPI(
            _SPI_ID,
            baudrate=_BAUD_RATE,
            sck=Pin(sck, Pin.OUT),
            mosi=Pin(mosi, Pin.OUT),
            miso=Pin(miso, Pin.IN),
        )
        # EasyDMA cannot read constants in flash, so every transfer uses RAM.
        self._opcode, self._command, self._status = bytearray(1), bytearray(4), bytearray(1)
        # The port's `SPI.write` has EasyDMA store the reply at a null pointer, so it is not used.
        self._ignored_reply = memoryview(bytearray(PAGE_BYTES))
        self._is_awake = False
        self.jedec_id = bytearray(3)
        self._wake_chip()
        # After a reset, the chip may still be erasing. Without a chip, MISO may read as all ones.
        if self._read_status() != 0xFF and self._wait_until_ready(_ERASE_TIMEOUT_MS):
            self._send_opcode(_READ_JEDEC_ID, self.jedec_id)
        bits = self.jedec_id[2]
        is_present = _MIN_CAPACITY_BITS <= bits <= _MAX_CAPACITY_BITS
        super().__init__(1 << min(bits, _ADDRESS_BITS) if is_present else 0)

    def read(self, address: int, target: "bytearray | memoryview") -> None:
        self._wake_chip()
        self._start_command(_READ, address)
        self._spi.readinto(target)
        self._cs.value(1)

    def program_page(self, address: int, source: "bytes | bytearray | memoryview") -> None:
        """Program `source`, which must be in RAM. Raise OSError if the chip stays busy."""
        self._wake_chip()
        self._send_opcode(_WRITE_ENABLE)
        self._start_command(_PAGE_PROGRAM, address)
        self._spi.write_readinto(source, self._ignored_reply[: len(source)])
        self._cs.value(1)
        if not self._wait_until_ready(_PROGRAM_TIMEOUT_MS):
            raise OSError(f"the flash chip is still busy after {_PROGRAM_TIMEOUT_MS} ms")

    def start_erase(self, address: int) -> None:
        self._wake_chip()
        self._send_opcode(_WRITE_ENABLE)
        self._start_command(_SECTOR_ERASE, address)
        self._cs.value(1)

    def is_erasing(self) -> bool:
        self._wake_chip()
        return bool(self._read_status() & _STATUS_BUSY)

    def power_down(self) -> None:
        if self._is_awake:
            self._send_opcode(_POWER_DOWN)
            self._is_awake = False
            sleep_us(_WAKE_US)

    def _wake_chip(self) -> None:
        if not self._is_awake:
            self._is_awake = True
            self._send_opcode(_RELEASE_POWER_DOWN)
            sleep_us(_WAKE_US)

    def _wait_until_ready(self, timeout_ms: int) -> bool:
        for _ in range(timeout_ms):
            sleep_ms(1)
            if not self._read_status() & _STATUS_BUSY:
                return True
        return False

    def _read_status(self) -> int:
        self._send_opcode(_READ_STATUS, self._status)
        return self._status[0]

    def _send_opcode(self, opcode: int, reply: bytearray | None = None) -> None:
        self._opcode[0] = opcode
        self._cs.value(0)
        self._spi.write_readinto(self._opcode, self._opcode)
        if reply:
            self._spi.readinto(reply)
        self._cs.value(1)

    def _start_command(self, opcode: int, address: int) -> None:
        """Select the chip, and send `opcode` and `address`. The caller deselects it."""
        command = self._command
        command[0], command[1] = opcode, address >> 16
        command[2], command[3] = address >> 8 & 0xFF, address & 0xFF
        self._cs.value(0)
        self._spi.write_readinto(command, command)


def probe_chip(pin_numbers: "tuple[int, ...]") -> NorFlash | None:
    """Return the chip on the wiring's LOG_FLASH pins, or None if there is none."""
    chip = NorFlash(pin_numbers) if pin_numbers else None
    return chip if chip and chip.capacity_bytes else None


def open_log_device(pin_numbers: "tuple[int, ...]") -> NorFlash | None:
    """Return the chip, unless there is none or it holds another program's data."""
    chip = probe_chip(pin_numbers)
    if chip and ring.inspect_device(chip) == ring.FOREIGN:
        chip.power_down()
        return None
    return chip
