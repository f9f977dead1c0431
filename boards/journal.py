"""A small dictionary that survives resets and power loss, in one page of internal flash.

Each update is appended as a line of JSON. Unlike a write to the file system it never erases, so it
cannot halt the CPU for longer than one word takes to program (41 us; an erase takes 85 ms).
"""

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PAGE_BYTES = 4096
IOCTL_BLOCK_ERASE = 6
_WORD_BYTES = 4
_ERASED = b"\xff"


def parse_journal(page: bytes) -> "dict[str, Any]":
    """Return the merged updates in `page`, without any that a power loss has corrupted."""
    state: dict[str, Any] = {}
    for line in page.rstrip(_ERASED).split(b"\n"):
        try:
            update = json.loads(line)
        except ValueError:
            continue
        if isinstance(update, dict):
            state.update(update)
    return state


class Journal:
    """Opens the page at `offset` of a memory-mapped block device, and compacts it if half full.

    Attributes:
        state: The current values. Use `write_update` to change them.
    """

    def __init__(self, device: "Any", offset: int) -> None:
        self._device = device
        self._page_index = offset // PAGE_BYTES
        page = bytes(memoryview(device)[offset : offset + PAGE_BYTES])
        self.state = parse_journal(page)
        self._used_bytes = -(-len(page.rstrip(_ERASED)) // _WORD_BYTES) * _WORD_BYTES
        if self._used_bytes > PAGE_BYTES // 2:
            device.ioctl(IOCTL_BLOCK_ERASE, self._page_index)
            self._used_bytes = 0
            self.write_update(self.state)

    def write_update(self, update: "dict[str, Any]") -> None:
        """Apply `update` to `state`, and store it if the page has space."""
        self.state.update(update)
        line = b"\n" + json.dumps(update).encode()
        line += b" " * (-len(line) % _WORD_BYTES)
        offset = self._used_bytes
        if offset + len(line) <= PAGE_BYTES:
            self._used_bytes += len(line)
            self._device.writeblocks(self._page_index, line, offset)
