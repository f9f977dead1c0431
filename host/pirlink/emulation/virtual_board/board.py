"""A virtual board: the chip, its MicroPython image, and the sensor, USB and radio models."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import msgspec
from bumble.device import Device

from pirboards import protocol
from pirlink.board_models import BOARD_MODELS
from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.devices.nor_flash import attach_nor_flash
from pirlink.emulation.virtual_board.hardware import Hardware
from pirlink.emulation.virtual_board.host_calls import HostCalls
from pirlink.emulation.virtual_board.image import DEFAULT_RELEASE, STOCK_IMAGES, FlashContent
from pirlink.emulation.virtual_board.radio import Radio
from pirlink.emulation.virtual_board.radio.central import CENTRAL_PROFILES, CentralProfile
from pirlink.emulation.virtual_board.usb import UsbConsole
from pirlink.emulation.virtual_board.virtual_time import VirtualTimeLoop
from pirlink.samples import Source
from pirlink.toolchain.clip import pack_clip
from pirlink.toolchain.firmware import build_firmware
from pirlink.toolchain.wiring import WiringOverrides, load_wiring_overrides, resolve_wiring

_DEVICE_ID_PREFIX = 0xC0D00000
_CLIP_WINDOW_COUNT = 2


@dataclass(frozen=True)
class BoardOptions:
    """What a virtual board consists of.

    Attributes:
        model: "xiao", "nano33" or "dk".
        wiring: A wiring file's path or content. It applies to the models and to the firmware.
        central: How the host's Bluetooth controller behaves.
        clock_ppm: The frequency error of the chip's 32,768 Hz clock.
        has_softdevice: Whether the image has BLE. By default, as in the model's stock image.
        release: The MicroPython release that the image reports.
        sensor_names: The fitted sensors. By default those that `wiring` lists, or else the usual
            one for each channel of the source.
        sensor_clock_ppm: See `Hardware`, which also describes `reflectance` and `perfusion`.
    """

    model: str = "xiao"
    wiring: WiringOverrides | str | os.PathLike[str] | None = None
    central: CentralProfile = CENTRAL_PROFILES["default"]
    clock_ppm: float = 40
    has_softdevice: bool | None = None
    release: str = DEFAULT_RELEASE
    sensor_names: Collection[str] | None = None
    sensor_clock_ppm: float = 8000
    reflectance: float = 1.0
    perfusion: float = 0.02


class VirtualBoard:
    """A board with MicroPython and an empty file system. It is off until `chip.power_on`.

    Args:
        loop: Runs the board.
        ble_device: The Bumble device that is the board's radio.
        serial_number: A 20-bit number, which determines the board's name.
        source: The signals that the sensors measure.
        options: The board's parts.

    Attributes:
        chip: The nRF52840, with its power switch, reset and fault record.
        hardware: The chip's peripherals, and the sensors.
        radio: The BLE stack and the radio path.
        console: The USB cable and serial port.
        flash: The ROMFS partition and the file system.
        log_flash: The SPI flash chip, or None if the wiring names none.
        runtime: MicroPython's boot stage and heap use.
        wiring: The pins and sensors, as the firmware's wiring module has them.
    """

    def __init__(
        self,
        loop: VirtualTimeLoop,
        ble_device: Device,
        serial_number: int,
        source: Source,
        options: BoardOptions,
    ) -> None:
        self.name = f"pir{serial_number:05x}"
        self.model = BOARD_MODELS[options.model]
        self.source = source
        self._overrides = (
            options.wiring
            if isinstance(options.wiring, WiringOverrides)
            else load_wiring_overrides(options.wiring)
        )
        self.wiring = resolve_wiring(self.model, self._overrides)
        image = STOCK_IMAGES[options.model]
        if options.has_softdevice is not None:
            image = replace(image, has_softdevice=options.has_softdevice)
        self.chip = chip = Nrf52840(loop, _DEVICE_ID_PREFIX | serial_number, options.clock_ppm)
        chip.softdevice.is_installed = image.has_softdevice
        self.flash = FlashContent(chip.memory, image, options.release)
        self.console = UsbConsole(chip)
        self.runtime = HostCalls(chip, self.console)
        self.radio = Radio(chip, ble_device, options.central)
        sensor_names = options.sensor_names
        if sensor_names is None and self._overrides.sensors is not msgspec.UNSET:
            sensor_names = self._overrides.sensors
        self.hardware = Hardware(
            chip,
            options.model,
            self.wiring,
            source,
            sensor_names,
            options.sensor_clock_ppm,
            options.reflectance,
            options.perfusion,
        )
        self.log_flash = attach_nor_flash(
            chip, self.hardware.buses, options.model, self.wiring.LOG_FLASH
        )

    @property
    def console_text(self) -> str:
        """What MicroPython has printed, with "\\n" as the line ending."""
        return self.console.output_log.decode(errors="replace").replace("\r\n", "\n")

    def install_firmware(
        self, key: bytes, policy_text: str = "", source_overrides: Mapping[str, str] | None = None
    ) -> None:
        """Write the bytes that `pirlink flash` would write, without using the REPL.

        Args:
            key: The board's key.
            policy_text: The source of a user's policy.
            source_overrides: Replacements for firmware source files, by path.
        """
        firmware = build_firmware(self.model, self._overrides, policy_text, source_overrides)
        clip = pack_clip(self.source, _CLIP_WINDOW_COUNT)
        self.flash.write_romfs(firmware.romfs)
        self.flash.write_files(firmware.files | {protocol.KEY_FILE: key, protocol.CLIP_FILE: clip})

    def get_charges(self) -> dict[str, float]:
        """Return the modelled charge in coulombs that each part has drawn so far."""
        self.radio.update_charge()
        return self.chip.supply.get_charges()
