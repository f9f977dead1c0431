"""The node under the Unix port, driven by `pirlink run --device micropython`."""

import os

from pirboards.console_server import serve_console
from pirnode.emulation.server import EmulationServer, create_emulated_node
from pirnode.log.block_device import BlockDevice
from pirnode.node import Node


class _FileBlockDevice(BlockDevice):
    """Stands in for the flash chip, which the heap cannot hold, with an unlinked file."""

    def __init__(self, capacity_bytes: int) -> None:
        super().__init__(capacity_bytes)
        path = (os.getenv("TMPDIR") or "/tmp") + "/pirlink-" + os.urandom(16).hex()
        self._file = open(path, "w+b")  # noqa: SIM115
        os.remove(path)
        self.program_page(capacity_bytes, b"\0")

    def read(self, address: int, target: "bytearray | memoryview") -> None:
        self._file.seek(address)
        self._file.readinto(target)

    def program_page(self, address: int, source: "bytes | bytearray | memoryview") -> None:
        self._file.seek(address)
        self._file.write(source)


def create_node(boot_fields: bytes, policy_source: str) -> Node:
    return create_emulated_node(boot_fields, policy_source, create_device=_FileBlockDevice)


def run_node() -> None:
    serve_console(EmulationServer(create_node))
