"""Errors that a user can correct.

Each message names the parameter, its value and the fix. The command line prints the message with
no traceback.
"""


class PirlinkError(Exception):
    """Base class of every error that pirlink raises on purpose."""


class SettingsError(PirlinkError):
    """An option, an argument, or a channel, cost, sweep or wiring file has an invalid value."""


class SourceError(PirlinkError):
    """A recording or a current trace is missing, malformed or ambiguous."""


class RunFileError(PirlinkError):
    """A run file is missing, corrupt, locked or unwritable, or does not match the settings."""


class OutputError(PirlinkError):
    """An export, report or other output file exists already, or cannot be written."""


class PolicyError(PirlinkError):
    """A user's policy cannot be loaded, or raised an exception."""


class ModelError(PirlinkError):
    """A rhythm model cannot be loaded or trained."""


class DeviceError(PirlinkError):
    """A board, an emulated node or a power meter failed or stopped responding."""


class DeviceNotFoundError(DeviceError):
    """No matching board, serial port, Bluetooth adapter or power meter was found."""


class AuthenticationError(DeviceError):
    """The key for a board is missing, malformed or rejected by the board."""


class ToolchainError(PirlinkError):
    """A compiler, emulator, download or optional package is missing, or a build failed."""
