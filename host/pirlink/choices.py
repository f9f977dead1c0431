"""The valid values of options. `pirlink --help` imports this module, so keep its imports light."""

from pirnode.wire import session_config

EMULATED_DEVICES = ("emulator", "micropython", "qemu")
BOARD_DEVICES = ("serial", "ble")
# An emulated board. It has a board's defaults, and needs no hardware.
VIRTUAL_DEVICE = "virtual"
GENERATED_SOURCES = ("synthetic", "paper")
BOARD_SOURCES = ("sensors", "clip")
POLICIES = (*(name for name in session_config.POLICIES if name != "user"), "oracle")
# These run only under CPython, and `compare` includes them only on request.
DESKTOP_POLICIES = ("neuralucb",)
PAPER_POLICIES = tuple(name for name in POLICIES if name not in ("adaptive", "rule"))
SENSING_MODES = ("continuous", "adaptive")
WAVEFORM_MODES = {
    "always": session_config.ALWAYS,
    "bounded": session_config.BOUNDED,
    "worthwhile": session_config.WORTHWHILE,
    "never": session_config.NEVER,
}
FEATURE_GROUPS = {
    "piv": session_config.HIDE_PIV,
    "wireless": session_config.HIDE_WIRELESS,
    "energy": session_config.HIDE_ENERGY,
    "compute": session_config.HIDE_COMPUTE,
}
LEARNING_POLICIES = ("adaptive", "linucb", "thompson")
