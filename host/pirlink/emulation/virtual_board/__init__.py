"""A virtual nRF52840 board: real Arm MicroPython on Unicorn, with models of the chip and its parts.

`testbed.Testbed` is the entry point, and `board.VirtualBoard` assembles the models. Each model
names its source, and fails as the hardware does. The modules need the extra `virtual`.
"""

import importlib.util

from pirlink.errors import ToolchainError

_REQUIRED_MODULES = ("bumble", "littlefs", "unicorn")


def check_installation() -> None:
    """Raise ToolchainError if a package of the extra `virtual` is missing."""
    for name in _REQUIRED_MODULES:
        if importlib.util.find_spec(name) is None:
            raise ToolchainError(
                f"The virtual board needs the package {name}; run `pip install 'pirlink[virtual]'`."
            )
