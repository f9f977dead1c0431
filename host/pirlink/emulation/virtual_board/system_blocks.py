"""The register blocks FICR, POWER and WDT (nRF52840 Product Specification, 4.4, 5.3 and 6.36)."""

from typing import TYPE_CHECKING

from pirlink.emulation.virtual_board.clock import Timer

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840, ResetReason

_FICR = 0x10000000
_DEVICEID0, _DEVICEID1, _INFO_PART = 0x060, 0x064, 0x100

_POWER = 0x40000000
_RESETREAS, _USBREGSTATUS, _GPREGRET, _GPREGRET2, _DCDCEN = 0x400, 0x438, 0x51C, 0x520, 0x578
_RESETREAS_BITS = {"pin": 1, "watchdog": 2, "software": 4}
_USBREGSTATUS_VBUSDETECT_OUTPUTRDY = 3

_WDT = 0x40010000
_TASKS_START, _RUNSTATUS, _CRV, _RREN, _CONFIG, _RR0 = 0x000, 0x400, 0x504, 0x508, 0x50C, 0x600
_RR_RELOAD = 0x6E524635
# RREN enables only RR[0], and CONFIG keeps the watchdog running while the CPU sleeps.
_WDT_DEFAULTS = {_RREN: 1, _CONFIG: 1}


class Ficr:
    """The factory information, which is read-only."""

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip
        self._registers = {
            _DEVICEID0: chip.device_id,
            _DEVICEID1: ~chip.device_id & 0xFFFFFFFF,
            _INFO_PART: 0x52840,
        }
        chip.map_registers(_FICR, self)

    def read_register(self, offset: int) -> int:
        if offset not in self._registers:
            self._chip.raise_unimplemented(_FICR + offset)
        return self._registers[offset]

    def write_register(self, offset: int, value: int) -> None:
        self._chip.raise_fault(f"write to {_FICR + offset:#x}, which is read-only")


class PowerBlock:
    """The POWER peripheral.

    Attributes:
        reset_reasons: RESETREAS, whose bits accumulate until software clears them.
        gpregret: GPREGRET and GPREGRET2, which only a software reset preserves.
        has_vbus: Whether a USB cable is plugged in.
    """

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip
        self.has_vbus = False
        self.record_reset("power")
        chip.map_registers(_POWER, self)

    @property
    def usb_status(self) -> int:
        return _USBREGSTATUS_VBUSDETECT_OUTPUTRDY * self.has_vbus

    def record_reset(self, reason: "ResetReason") -> None:
        self.is_dcdc_enabled = False
        self.reset_reasons: int = (
            0 if reason == "power" else self.reset_reasons | _RESETREAS_BITS[reason]
        )
        if reason != "software":
            self.gpregret = [0, 0]

    def read_register(self, offset: int) -> int:
        registers = {
            _RESETREAS: self.reset_reasons,
            _USBREGSTATUS: self.usb_status,
            _GPREGRET: self.gpregret[0],
            _GPREGRET2: self.gpregret[1],
            _DCDCEN: int(self.is_dcdc_enabled),
        }
        if offset not in registers:
            self._chip.raise_unimplemented(_POWER + offset)
        return registers[offset]

    def write_register(self, offset: int, value: int) -> None:
        if offset == _RESETREAS:
            self.reset_reasons &= ~value
        elif offset in (_GPREGRET, _GPREGRET2):
            self.gpregret[offset == _GPREGRET2] = value & 0xFF
        elif offset == _DCDCEN:
            self.is_dcdc_enabled = bool(value & 1)
        else:
            self._chip.raise_unimplemented(_POWER + offset)


class Watchdog:
    """The WDT, in its default configuration. It survives a software reset."""

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip
        self._timer: Timer | None = None
        self.reset_registers()
        chip.map_registers(_WDT, self)

    @property
    def is_running(self) -> bool:
        return self._timer is not None

    def reset_registers(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._crv, self._deadline_s = None, 0xFFFFFFFF, 0.0

    def read_register(self, offset: int) -> int:
        registers = _WDT_DEFAULTS | {_RUNSTATUS: int(self.is_running), _CRV: self._crv}
        if offset not in registers:
            self._chip.raise_unimplemented(_WDT + offset)
        return registers[offset]

    def write_register(self, offset: int, value: int) -> None:
        # A running watchdog ignores CRV and TASKS_START.
        if offset == _RR0:
            if value == _RR_RELOAD:
                self._reload_counter()
        elif offset == _CRV:
            self._crv = self._crv if self.is_running else value
        elif offset == _TASKS_START:
            if value and not self.is_running:
                self._reload_counter()
                self._check_deadline()
        elif _WDT_DEFAULTS.get(offset) != value:
            self._chip.raise_unimplemented(_WDT + offset)

    def _reload_counter(self) -> None:
        self._deadline_s = self._chip.clock.time_s + (self._crv + 1) / self._chip.lfclk_hz

    def _check_deadline(self) -> None:
        if self._chip.clock.time_s >= self._deadline_s:
            self._chip.request_reset("watchdog")
        else:
            self._timer = self._chip.clock.call_at(self._deadline_s, self._check_deadline)
