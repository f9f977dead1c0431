import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dataset_directory():
    """The directory of public recordings."""
    default = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("PIRLINK_DATA", default))
    if not directory.is_dir():
        pytest.skip("no recordings: set PIRLINK_DATA to their directory")
    return directory


@pytest.fixture(scope="session")
def skip_or_fail():
    """Call with the reason when a tool is missing. Skips the test, or fails it in CI."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def require_program(skip_or_fail):
    """Call with a program's name to get its path."""
    return lambda program: shutil.which(program) or skip_or_fail(f"{program} is not installed")


@pytest.fixture(scope="session")
def require_device(require_program, skip_or_fail):
    """Call with micropython, qemu or virtual, to build or download its prerequisites."""
    from pirlink.emulation.launcher import build_qemu_image
    from pirlink.errors import PirlinkError
    from pirlink.toolchain.native import build_native_module
    from pirlink.toolchain.virtual_board import build_virtual_image

    def prepare_device(device):
        require_program({"qemu": "qemu-system-arm", "virtual": "make"}.get(device, device))
        try:
            if device == "qemu":
                build_qemu_image()
            elif device == "virtual":
                build_virtual_image()
            build_native_module("x64" if device == "micropython" else "armv7emsp")
        except PirlinkError as error:
            skip_or_fail(str(error))

    return prepare_device
