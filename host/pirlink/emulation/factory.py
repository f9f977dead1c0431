"""Opens an emulated device by its `--device` name."""

from collections.abc import Callable

from pirlink.emulation.base import Device
from pirlink.emulation.in_process import InProcessDevice
from pirlink.settings import Settings

# The subprocess devices import the build toolchain, which the default device does not need.


def _open_unix_port(settings: Settings) -> Device:
    from pirlink.emulation.unix_port import UnixPortDevice

    return UnixPortDevice(settings.node_policy_source)


def _open_qemu(settings: Settings) -> Device:
    from pirlink.emulation.qemu import QemuDevice

    return QemuDevice(settings.node_policy_source)


_DEVICE_FACTORIES: dict[str, Callable[[Settings], Device]] = {
    "emulator": InProcessDevice,
    "micropython": _open_unix_port,
    "qemu": _open_qemu,
}


def open_device(settings: Settings) -> Device:
    """Start the emulated device `settings.device`, with the user's policy if there is one."""
    return _DEVICE_FACTORIES[settings.device](settings)
