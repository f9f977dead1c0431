"""Starts MicroPython on the desktop or on an emulated Cortex-M4, with the firmware mounted."""

import platform
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from pirlink.errors import ToolchainError
from pirlink.toolchain import romfs
from pirlink.toolchain.images import build_port_image
from pirlink.toolchain.programs import find_program
from pirlink.toolchain.romfs import DEFAULT_POLICY_MODULE, IMAGE_FILE, Program, render_mount_code
from pirlink.toolchain.sources import BOARDS_DIRECTORY

UNIX_HEAP_BYTES = 192_000
# An emulator that produces no output for this long is treated as hung.
RESPONSE_TIMEOUT_S = 30.0
_PORT_DIRECTORY = BOARDS_DIRECTORY / "qemu" / "port"
# Unused RAM.
_SPARE_ADDRESS = 0x21800000
_RAW_REPL, _EXECUTE = "\x01", "\x04"


def create_node_program(main_module: str, policy_source: str) -> Program:
    """Return a program that runs the node in `main_module`, with all that the policy imports."""
    entry = (
        "from pirboards.heap import preload_modules; preload_modules(); "
        f"from {main_module} import run_node; run_node()"
    )
    return Program((entry, policy_source), preloaded_modules=(main_module, DEFAULT_POLICY_MODULE))


def build_qemu_image() -> Path:
    """Return the MicroPython ELF image for QEMU. The first build takes about 30 s."""
    return build_port_image(_PORT_DIRECTORY, "firmware.elf")


def _get_qemu_command() -> list[str]:
    """Return the QEMU command line, with the serial port on standard input and output."""
    # QEMU ignores EOF on its input, so it must be killed when its parent exits.
    kill_with_parent = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
    return [
        *kill_with_parent,
        *(find_program("qemu-system-arm"), "-M", "mps2-an386", "-icount", "shift=4"),
        *("-nodefaults", "-display", "none", "-nic", "none", "-kernel", str(build_qemu_image())),
        *("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"),
    ]


def _start_process(command: list[str], working_directory: Path) -> subprocess.Popen[bytes]:
    # A separate process group, so that the terminal's SIGINT reaches only the host.
    return subprocess.Popen(
        command,
        bufsize=0,
        cwd=working_directory,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=None if sys.platform == "win32" else 0,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _read_until(process: subprocess.Popen[bytes], terminator: bytes) -> None:
    assert process.stdout
    # Killing a hung process ends the blocking read.
    timeout = threading.Timer(RESPONSE_TIMEOUT_S, process.kill)
    timeout.daemon = True
    timeout.start()
    received = b""
    while not received.endswith(terminator) and (byte := process.stdout.read(1)):
        received += byte
    timeout.cancel()
    if not received.endswith(terminator):
        with process:
            process.kill()
        output = " ".join(received.decode(errors="replace").split()) or "no output"
        raise ToolchainError(f"QEMU did not start ({output}); check that it is 6.0 or later.")


def start_unix_port(program: Program) -> subprocess.Popen[bytes]:
    """Start the Unix port, which runs the first of `program.entry_sources` (one line) and exits."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise ToolchainError(
            "MicroPython's Unix port loads the native module only on x86-64 Linux; "
            "use --device qemu or --device emulator."
        )
    image = romfs.build_image("x64", program)
    # This port has no ROMFS partition, so the image is on the heap, which is enlarged to match.
    heap_bytes = UNIX_HEAP_BYTES + image.stat().st_size
    script = (
        f"image = bytearray({image.stat().st_size})\nopen({IMAGE_FILE!r}, 'rb').readinto(image)\n"
        f"{render_mount_code('image')}del sys.path[1:]\n{program.entry_sources[0]}"
    )
    command = [find_program("micropython"), "-X", f"heapsize={heap_bytes}", "-c", script]
    return _start_process(command, image.parent)


def start_qemu(program: Program) -> subprocess.Popen[bytes]:
    """Like `start_unix_port`, on QEMU. The image is outside the heap, as on a board."""
    command = _get_qemu_command()
    image = romfs.build_image("armv7emsp", program)
    load = ["-no-reboot", "-device", f"loader,file={IMAGE_FILE},addr={_SPARE_ADDRESS},force-raw=on"]
    process = _start_process([*command, *load], image.parent)
    script = f"""
import machine, uctypes
{render_mount_code(f"uctypes.bytearray_at({_SPARE_ADDRESS}, {image.stat().st_size})")}
try:
    {program.entry_sources[0]}
except Exception as error:
    sys.print_exception(error)
machine.reset()
"""
    assert process.stdin
    # The UART discards input until the port has initialized it.
    _read_until(process, b">>> ")
    process.stdin.write(f"{_RAW_REPL}{script}{_EXECUTE}".encode())
    _read_until(process, b">OK")
    return process
