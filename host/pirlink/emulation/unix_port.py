"""The device `micropython`: the firmware under MicroPython's Unix port, with a limited heap."""

from pirlink.emulation.launcher import create_node_program, start_unix_port
from pirlink.emulation.subprocess_device import SubprocessDevice


class UnixPortDevice(SubprocessDevice):
    def __init__(self, policy_source: str = "") -> None:
        program = create_node_program("pirboards.unix.main", policy_source)
        super().__init__(start_unix_port(program), "under MicroPython")
