"""Measures the XIAO firmware's size and free heap on the virtual board."""

import tempfile
from pathlib import Path

import pirlink
from pirlink.board_models import XIAO
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.samples import WINDOW_S
from pirlink.toolchain.firmware import compile_firmware
from pirlink.toolchain.native import build_native_module
from pirlink.toolchain.wiring import WiringOverrides
from tools.markdown import write_table

_OFFLINE_WINDOW_COUNT, _STREAMED_WINDOW_COUNT = 40, 60


def measure_min_free_bytes() -> int:
    """Sample with no host, then stream over BLE. Return the least free heap after a collection."""
    with Testbed() as testbed, tempfile.TemporaryDirectory() as directory:
        board = testbed.add_board()
        testbed.advance_time(_OFFLINE_WINDOW_COUNT * WINDOW_S)
        settings = pirlink.Settings("sensors", "ble", windows=_STREAMED_WINDOW_COUNT, rhythm=False)
        pirlink.run(settings, Path(directory, "run.db"))
        assert board.runtime.min_free_heap_bytes is not None
        return board.runtime.min_free_heap_bytes


def main() -> None:
    sizes = {
        "Size of the ROMFS image": len(compile_firmware(XIAO, WiringOverrides())),
        "Size of the native module": build_native_module("armv7emsp").stat().st_size,
        "Minimum free heap": measure_min_free_bytes(),
    }
    rows = [(name, f"{size:,}") for name, size in sizes.items()]
    write_table("board-heap", ("Metric", "Bytes"), rows)


if __name__ == "__main__":
    main()
