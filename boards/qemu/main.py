"""The node on the emulated Cortex-M4, driven by `pirlink run --device qemu`."""

import profiler
import uctypes

from pirboards.console_server import serve_console
from pirnode import stages
from pirnode.emulation.server import EmulationServer, create_emulated_node
from pirnode.log.block_device import BlockDevice, MemoryBlockDevice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# `pirnode.stages` does not list this stage, because it is a whole call and the node never marks it.
_RECEIVE_STAGE = 7
# The emulated board's 16 MiB of PSRAM, which stand in for the flash chip.
_PSRAM_ADDRESS = 0x21000000


def _create_log_device(capacity_bytes: int) -> BlockDevice:
    return MemoryBlockDevice(uctypes.bytearray_at(_PSRAM_ADDRESS, capacity_bytes))


class _ProfiledNode:
    """A proxy for a `Node` that counts the node's instructions, and not the server's."""

    def __init__(self, start_message: bytes, policy_source: str) -> None:
        self._node = create_emulated_node(
            start_message, policy_source, profiler.mark_stage, create_device=_create_log_device
        )

    def __getattr__(self, name: str) -> object:
        return getattr(self._node, name)

    def submit_window(self, *arguments: object) -> object:
        return profiler.run_stage(stages.DECIDE, self._node.submit_window, *arguments)

    def receive_frame(self, *arguments: object) -> object:
        return profiler.run_stage(_RECEIVE_STAGE, self._node.receive_frame, *arguments)

    def poll_frames(self, now_ms: int) -> object:
        return profiler.run_stage(stages.SEND, self._node.poll_frames, now_ms)

    def get_wait_ms(self, now_ms: int) -> object:
        return profiler.run_stage(stages.SEND, self._node.get_wait_ms, now_ms)


def run_node() -> None:
    node_factory: Any = _ProfiledNode
    serve_console(EmulationServer(node_factory), profiler.pop_profile)
