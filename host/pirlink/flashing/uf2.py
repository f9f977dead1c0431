"""Installation of MicroPython on a XIAO, by copying a UF2 image to its bootloader's drive."""

import os
import re
import struct
import urllib.parse
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import psutil

from pirlink.board_models import XIAO
from pirlink.errors import DeviceError, SettingsError, ToolchainError
from pirlink.flashing.identify import MAX_TESTED_VERSION, MIN_VERSION

_INFO_FILE = "INFO_UF2.TXT"
# The bootloader presents the flash memory's content as this file.
FLASH_CONTENT_FILE = "CURRENT.UF2"
# On macOS, psutil omits drives that FSKit has mounted.
_MACOS_VOLUMES = Path("/Volumes")
_SOFTDEVICE_VERSION = "7.3.0"
# magicStart0, magicStart1, flags, targetAddr, payloadSize, blockNo, numBlocks, familyID, data,
# magicEnd.
_UF2_BLOCK = struct.Struct("<8I476sI")
_PAYLOAD_BYTES = 256
_UF2_MAGIC = (0x0A324655, 0x9E5D5157, 0x0AB16F30)
_NRF52840_FAMILY_ID = 0xADA52840
# The first flash address above the SoftDevice.
_APPLICATION_ADDRESS = 0x27000
_MAX_IMAGE_BYTES = 4 << 20
_RELEASE_LINK = re.compile(rf'href="([^"]*/{XIAO.image_name}-\d{{8}}-v(\d+)\.(\d+)\.(\d+)\.uf2)"')
_DOWNLOAD_TIMEOUT_S = 30


def find_drive() -> Path | None:
    """Return the mount point of a XIAO's bootloader drive, or None."""
    mount_points = {Path(partition.mountpoint) for partition in psutil.disk_partitions()}
    mount_points.update(_MACOS_VOLUMES.glob("*"))
    drives = [
        drive for drive in mount_points if re.search("(?is)xiao.*nrf52840", _read_info_file(drive))
    ]
    if len(drives) > 1:
        raise DeviceError("Several boards are in their bootloaders; disconnect all but one.")
    return drives[0] if drives else None


def read_image(path: str | os.PathLike[str]) -> bytes:
    """Read and validate the UF2 image given with `--micropython`."""
    try:
        with open(path, "rb") as file:
            return _validate_image(file.read(_MAX_IMAGE_BYTES), str(path))
    except OSError as error:
        raise SettingsError(f"Cannot read {path} ({error.strerror}); check the path.") from error


def download_image() -> bytes:
    """Download the newest release between MIN_VERSION and MAX_TESTED_VERSION."""
    page_url = XIAO.download_page
    hint = f"download a .uf2 file from {page_url} and pass it with --micropython"
    try:
        links = _RELEASE_LINK.findall(_fetch_url(page_url).decode(errors="replace"))
        releases = {tuple(map(int, version)): link for link, *version in links}
        compatible = [
            version for version in releases if MIN_VERSION <= version[:2] <= MAX_TESTED_VERSION
        ]
        if not compatible:
            raise ToolchainError(f"No compatible release of MicroPython is listed; {hint}.")
        image_url = urllib.parse.urljoin(page_url, releases[max(compatible)])
        return _validate_image(_fetch_url(image_url), "The download")
    except (OSError, HTTPException) as error:
        raise ToolchainError(f"Cannot download MicroPython ({error}); {hint}.") from error


def copy_image(image: bytes, drive: Path) -> None:
    """Write `image` to the bootloader's `drive`, after checking the SoftDevice version."""
    softdevice = re.search(r"(?im)^SoftDevice:\s*(.*?)\s*$", _read_info_file(drive))
    if softdevice and _SOFTDEVICE_VERSION not in softdevice[1]:
        raise DeviceError(
            f"The board's SoftDevice is {softdevice[1]} and MicroPython needs S140 "
            f"{_SOFTDEVICE_VERSION}; update the bootloader as Seeed describes."
        )
    try:
        file = (drive / "firmware.uf2").open("wb")
    except OSError as error:
        raise DeviceError(
            f"Cannot write to {drive} ({error.strerror}); mount it with write permission."
        ) from error
    # The drive disconnects on receiving the last block, so a write error is expected. The caller
    # verifies the installation by reading the MicroPython version.
    with suppress(OSError), file:
        file.write(image)
        file.flush()
        os.fsync(file.fileno())


def append_block(image: bytes, address: int, payload: bytes) -> bytes:
    """Return `image` with one more block, which writes up to 256 bytes at `address`."""
    blocks = list(_UF2_BLOCK.iter_unpack(image))
    data = payload.ljust(_PAYLOAD_BYTES, b"\xff")
    first = blocks[0]
    blocks.append((*first[:3], address, _PAYLOAD_BYTES, len(blocks), 0, first[7], data, first[9]))
    return b"".join(_UF2_BLOCK.pack(*block[:6], len(blocks), *block[7:]) for block in blocks)


def read_flash_block(drive: Path, address: int) -> bytes | None:
    """Return the 256 bytes at `address` of the board behind `drive`, or None if unreadable."""
    with suppress(OSError, struct.error):
        for block in _UF2_BLOCK.iter_unpack((drive / FLASH_CONTENT_FILE).read_bytes()):
            if block[3] == address:
                return bytes(block[8][:_PAYLOAD_BYTES])
    return None


def _read_info_file(drive: Path) -> str:
    try:
        return (drive / _INFO_FILE).read_text(errors="replace")
    except OSError:
        return ""


def _fetch_url(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=_DOWNLOAD_TIMEOUT_S) as response:
        return bytes(response.read(_MAX_IMAGE_BYTES))


def _validate_image(image: bytes, description: str) -> bytes:
    blocks = [] if len(image) % _UF2_BLOCK.size else list(_UF2_BLOCK.iter_unpack(image))
    is_complete = all(
        (*block[:2], block[9]) == _UF2_MAGIC
        and block[5:8] == (index, len(blocks), _NRF52840_FAMILY_ID)
        for index, block in enumerate(blocks)
    )
    if not (blocks and is_complete and min(block[3] for block in blocks) == _APPLICATION_ADDRESS):
        raise SettingsError(
            f"{description} is not a complete UF2 image for the {XIAO.title}; download one from "
            f"{XIAO.download_page} and pass it with --micropython."
        )
    return image
