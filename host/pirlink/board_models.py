"""The supported board models."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class BoardModel:
    """How to recognize a board model and install MicroPython on it.

    Attributes:
        name: The subpackage of `pirboards`, and the value of `--board`.
        title: The product name.
        image_name: The board's name on MicroPython's download site.
        machine: A substring of `os.uname().machine`, in upper case.
        usb_ids: (vendor ID, product ID) under MicroPython, the factory firmware or a bootloader.
        pin_labels: The number (32 * port + pin) behind each label printed on the board.
        manual_install_method: How the user installs MicroPython; empty if `flash` does so by
            copying a UF2 image.
        romfs_bytes: How much of the ROMFS partition may be written.
        has_large_file_system: Whether it has space for two versions of the native module.
    """

    name: str
    title: str
    image_name: str
    machine: str
    usb_ids: tuple[tuple[int, int], ...]
    pin_labels: Mapping[str, int] = field(hash=False)
    manual_install_method: str = ""
    romfs_bytes: int = 256 * 1024
    has_large_file_system: bool = False

    @property
    def download_page(self) -> str:
        return f"https://micropython.org/download/{self.image_name}/"


def _label_pins(digital: tuple[int, ...], analog: tuple[int, ...]) -> dict[str, int]:
    """Label `digital` from D0, and `analog` from A0."""
    groups = {"D": digital, "A": analog}
    return {
        f"{letter}{index}": pin for letter in groups for index, pin in enumerate(groups[letter])
    }


XIAO = BoardModel(
    "xiao",
    "Seeed XIAO nRF52840",
    "SEEED_XIAO_NRF52",
    "XIAO",
    ((0x2886, 0x0044), (0x2886, 0x0045), (0x2886, 0x8044), (0x2886, 0x8045)),
    _label_pins((2, 3, 28, 29, 4, 5, 43, 44, 45, 46, 47), (2, 3, 28, 29, 4, 5)),
    has_large_file_system=True,
)
NANO = BoardModel(
    "nano33",
    "Arduino Nano 33 BLE",
    "ARDUINO_NANO_33_BLE_SENSE",
    "NANO 33",
    ((0x2341, 0x025A), (0x2341, 0x005A), (0x2341, 0x805A)),
    _label_pins(
        (42, 35, 43, 44, 47, 45, 46, 23, 21, 27, 34, 33, 40, 13), (4, 5, 30, 29, 31, 2, 28, 3)
    ),
    "with Arduino's bossac",
    # The rest of the partition may overlap Arduino's bootloader.
    romfs_bytes=192 * 1024,
)
DK = BoardModel(
    "dk",
    "Nordic nRF52840 DK",
    "PCA10056",
    "PCA10056",
    ((0xF055, 0x9802),),
    _label_pins((33, 34, 35, 36, 37, 38, 39, 40, 42, 43, 44, 45, 46, 47), (3, 4, 28, 29, 30, 31)),
    "with nrfjprog",
)
BOARD_MODELS = {model.name: model for model in (XIAO, NANO, DK)}
