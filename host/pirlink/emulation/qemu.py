"""The device `qemu`: the firmware under MicroPython on an emulated Cortex-M4, with a profiler."""

from typing import Any

from pirlink.emulation.launcher import create_node_program, start_qemu
from pirlink.emulation.profile import Profile
from pirlink.emulation.subprocess_device import SubprocessDevice


class QemuDevice(SubprocessDevice):
    def __init__(self, policy_source: str = "") -> None:
        self._profile = Profile()
        program = create_node_program("pirboards.qemu.main", policy_source)
        super().__init__(start_qemu(program), "on the emulated Cortex-M4")

    def get_profile(self) -> dict[str, Any]:
        return self._profile.compute_summary()

    def _handle_report(self, report: bytes) -> None:
        if report:
            self._profile.add_report(report)
