"""Reads and writes a board's ROMFS partition; `pirlink.toolchain.slots` has its layout."""

import hashlib
from collections.abc import Callable

from mpremote.romfs import VfsRomWriter

from pirboards.journal import IOCTL_BLOCK_ERASE, PAGE_BYTES
from pirlink.flashing.repl import CHUNK_BYTES, RemoteExecutionError, Repl, render_bytes
from pirlink.toolchain.slots import DEVICE_EXPRESSION

_VIEW = f"memoryview({DEVICE_EXPRESSION})"
# The signature, and the payload's length as a varuint.
_MAX_HEADER_BYTES = 12


class Partition:
    """Access to the partition through the REPL. Offsets are in bytes from its start."""

    def __init__(self, repl: Repl) -> None:
        self._repl = repl

    def read_size(self) -> int:
        return int(self._repl.evaluate_expression(f"len({_VIEW})"))

    def read_bytes(self, offset: int, length: int) -> bytes:
        end = offset + length
        bounds = (
            (start, min(start + CHUNK_BYTES, end)) for start in range(offset, end, CHUNK_BYTES)
        )
        return b"".join(
            self._repl.read_buffer(f"{_VIEW}[{start}:{stop}]") for start, stop in bounds
        )

    def read_image_size(self, offset: int) -> int:
        """Return the size of the ROMFS image at `offset`, or 0 if there is none."""
        header, signature = self.read_bytes(offset, _MAX_HEADER_BYTES), VfsRomWriter.ROMFS_HEADER
        payload_bytes = 0
        if header.startswith(signature):
            for index in range(len(signature), len(header)):
                payload_bytes = payload_bytes << 7 | header[index] & 0x7F
                if header[index] < 0x80:
                    return index + 1 + payload_bytes
        return 0

    def has_content(self, offset: int, content: bytes) -> bool:
        view = f"{_VIEW}[{offset}:{offset + len(content)}]"
        digest = self._repl.evaluate_expression(f"__import__('hashlib').sha256({view}).digest()")
        return bool(digest == hashlib.sha256(content).digest())

    def erase_page(self, offset: int) -> None:
        self._repl.execute_code(
            f"{DEVICE_EXPRESSION}.ioctl({IOCTL_BLOCK_ERASE}, {offset // PAGE_BYTES})"
        )

    def write_pages(
        self, offset: int, content: bytes, on_progress: Callable[[int], object] = int
    ) -> None:
        """Erase, write and verify whole pages. `on_progress` receives each page's byte count."""
        for start in range(0, len(content), PAGE_BYTES):
            page, page_offset = content[start : start + PAGE_BYTES], offset + start
            if not self.has_content(page_offset, page):
                self.erase_page(page_offset)
                arguments = f"{page_offset // PAGE_BYTES}, {render_bytes(page)}, 0"
                self._repl.execute_code(f"{DEVICE_EXPRESSION}.writeblocks({arguments})")
            on_progress(len(page))
        if not self.has_content(offset, content):
            raise RemoteExecutionError("checksum mismatch in ROMFS")
