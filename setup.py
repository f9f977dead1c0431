"""Maps the repository's directories to packages and builds the C core."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build import build

# The pircore package cannot be imported before it is built, so its generator is loaded alone.
sys.path.insert(0, str(Path(__file__).parent / "cext" / "pircore"))
from bindings.cpython import create_ffi_builder, write_wrappers


class BuildWithNativeModule(build):
    """Adds the native module and the virtual board to a wheel, so that users need no compiler."""

    def run(self) -> None:
        super().run()
        if not shutil.which("arm-none-eabi-gcc"):
            return
        search_path = [os.path.abspath(self.build_lib), os.environ.get("PYTHONPATH", "")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}
        for module in ("pirlink.toolchain.native", "pirlink.toolchain.virtual_board"):
            if subprocess.run([sys.executable, "-B", "-m", module], env=environment).returncode:
                self.warn(f"{module} failed; its binaries will be built at their first use")


write_wrappers()
setup(
    packages=[
        "pirboards",
        "pirlink.examples",
        *(f"pirboards.{name}" for name in find_packages("boards")),
        *(name for directory in ("cext", "firmware", "host") for name in find_packages(directory)),
    ],
    package_dir={
        "pirboards": "boards",
        "pircore": "cext/pircore",
        "pirnode": "firmware/pirnode",
        "pirlink": "host/pirlink",
        "pirlink.examples": "examples",
    },
    package_data={
        name: ["**/*"] for name in ("pirboards", "pircore", "pirlink", "pirlink.examples")
    },
    exclude_package_data={"": ["*.pyc", "*.so", "*.o"]},
    cmdclass={"build": BuildWithNativeModule},
    ext_modules=[create_ffi_builder().distutils_extension(tmpdir="build")],
)
