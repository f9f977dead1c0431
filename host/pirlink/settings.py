"""The options of a run, their validation, and the values derived from them."""

import math
import numbers
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from pirlink import choices
from pirlink.array_source import ArraySource, is_array_like
from pirlink.errors import PolicyError, SettingsError
from pirlink.models import latency
from pirlink.models.channel import ChannelModel, load_channel
from pirlink.models.cost_table import load_costs
from pirlink.models.costs import Costs
from pirlink.policies.policy_object import PolicyObject
from pirlink.policies.portable import render_portable_source
from pirlink.samples import MAX_WINDOWS
from pirnode.policies.base import Policy
from pirnode.wire import frames, session_config

MAX_SEED = 2**32 - 1
_MAX_EXPLORATION = 10
# An emulated node's log: by default the XIAO's flash chip, and at most a W25Q128.
_DEFAULT_QUEUE_BYTES = 2 * 2**20
# The largest record must fit in about half of the log.
_MIN_QUEUE_BYTES = 12000
_MAX_QUEUE_BYTES = 16 * 2**20
_PAPER_FRAME_BYTES = frames.HEADER_BYTES + frames.PAPER_SYMBOL_BYTES
# A board sends 20-byte notifications at about 4 kB/s.
_BOARD_FRAME_TIME_US = 5000
# A burst and its feedback must pass through the transmit queues of both board and host.
_BOARD_FEEDBACK_TIMEOUT_MS = 500
_TYPE_DESCRIPTIONS = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "a boolean",
    type(None): "None",
}


def _convert_value(name: str, value: object, types: tuple[type, ...]) -> object:
    """Convert a path or a NumPy scalar to the built-in type that the field `name` declares."""
    if isinstance(value, np.generic):
        value = value.item()
    if str in types and isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, types) or (float in types and isinstance(value, int)):
        return value
    if isinstance(value, numbers.Real):
        if float in types:
            return float(value)
        if int in types and float(value).is_integer():
            return math.floor(value)
        if bool in types and value in (0, 1):
            return bool(value)
    expected = " or ".join(_TYPE_DESCRIPTIONS.get(kind, f"a {kind.__name__}") for kind in types)
    raise SettingsError(f"The setting {name} must be {expected}, not {value!r}.")


def _convert_parameters(parameters: object) -> dict[str, Any]:
    """Return a copy of `parameters` with only JSON types, as the run file stores them."""
    try:
        values = msgspec.to_builtins(parameters, enc_hook=lambda value: value.tolist())
        return msgspec.convert(values, dict[str, Any])
    except (AttributeError, TypeError, msgspec.ValidationError) as error:
        raise SettingsError(
            f"params must map names to numbers, strings or lists of them, not {parameters!r}."
        ) from error


def _check_choice(name: str, value: str | None, valid_values: Collection[str]) -> None:
    if value is not None and value not in valid_values:
        raise SettingsError(f"{name} must be one of {', '.join(valid_values)}, not {value!r}.")


def _check_range(name: str, value: float | None, minimum: int, maximum: int) -> None:
    if value is not None and not minimum <= value <= maximum:
        raise SettingsError(f"{name} must be from {minimum} to {maximum}, not {value}.")


@dataclass(frozen=True)
class Settings:
    """The options of `pirlink run`, under the same names.

    Paths and NumPy scalars are converted to built-in types. None selects the default for the device
    or the source.

    Attributes:
        source: "synthetic", "paper", the path of a recording, or "sensors" or "clip" on a board.
            It may also be a NumPy array, or a mapping of arrays by name; see `ArraySource`.
        device: "emulator", "micropython", "qemu", "virtual", "serial[:PORT]" or "ble[:NAME]".
        policy: A built-in policy's name, the path of a .py file, or a `Policy` class or instance.
        waveform: When samples are sent as well as vitals: "always", "worthwhile" or "never"; or
            "bounded" to send them all with a bounded error.
        frame: The frame size, from 20 to 244 bytes. Over BLE, the negotiated MTU may lower it.
        channel: The channel model: "paper", "none", the path of a TOML file or of a CSV loss
            trace, or a `ChannelModel`.
        costs: The cost table: "paper", "nrf52840", the path of a TOML file, or a `Costs`.
        ecg: A recording's ECG channel, by name or by number from 1, or "none".
        ppg: A recording's PPG channel, in the same form as `ecg`.
        fs: The sample rate in Hz of a recording that does not state one.
        bits: The sample width.
        windows: The run's length in 8 s windows.
        seed: The seed of the source, the channel and the policy.
        exploration: A factor from 0 to 10 on LinUCB's alpha or Thompson sampling's sigma.
        hide: A feature group to hide from a learning policy: "piv", "wireless", "energy" or
            "compute".
        rhythm: Whether to classify the rhythm, or the path of an ONNX model to classify it with.
        note: Free text to store with the run.
        meter: The power meter: "ppk2[:PORT]" or "simulated".
        volts: The meter's supply voltage.
        queue: The size in bytes of an emulated node's log.
        params: The policy's own parameters, by name.
        accel: A recording's accelerometer channels, as "X,Y,Z", or "none".
        sensing: "continuous", or "adaptive" to let the policy switch the PPG off.
        wiring: The path of a wiring file, which selects a virtual board's sensors and pins.

    Raises:
        SettingsError: A value is invalid, or conflicts with another.
    """

    source: str = "synthetic"
    device: str = "emulator"
    policy: str = "adaptive"
    waveform: str = "always"
    frame: int | None = None
    channel: str | ChannelModel | None = None
    costs: str | Costs | None = None
    ecg: str | None = None
    ppg: str | None = None
    fs: float | None = None
    bits: int | None = None
    windows: int | None = None
    seed: int = 0
    exploration: float = 1.0
    hide: str | None = None
    rhythm: bool | str = True
    note: str = ""
    meter: str | None = None
    volts: float = 3.3
    queue: int | None = None
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    accel: str | None = None
    sensing: str = "continuous"
    wiring: str | None = None

    def __post_init__(self) -> None:
        values = vars(self)
        if self.rhythm is None:
            values["rhythm"] = False
        if is_array_like(self.source):
            values["source"] = ArraySource(self.source)
        if isinstance(values["policy"], type | Policy):
            values["policy"] = PolicyObject(values["policy"])
        values["params"] = _convert_parameters(self.params)
        for declared in fields(self):
            if declared.name != "params":
                types = get_args(declared.type) or (declared.type,)
                values[declared.name] = _convert_value(declared.name, values[declared.name], types)
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        if self.is_emulated and self.device not in choices.EMULATED_DEVICES:
            raise SettingsError(
                f"There is no device {self.device!r}; use {', '.join(choices.EMULATED_DEVICES)}, "
                "virtual, serial[:PORT] or ble[:NAME]."
            )
        built_in_policies = choices.POLICIES + choices.DESKTOP_POLICIES
        if isinstance(self.policy, PolicyObject):
            if self.policy in built_in_policies:
                raise SettingsError(f"{self.policy} names a built-in policy; choose another name.")
        elif self.policy not in built_in_policies and not self.has_policy_file:
            raise SettingsError(
                f"There is no policy {self.policy!r}; use {', '.join(built_in_policies)} "
                "or the path of a .py file."
            )
        _check_choice("--waveform", self.waveform, choices.WAVEFORM_MODES)
        _check_choice("--sensing", self.sensing, choices.SENSING_MODES)
        _check_choice("hide", self.hide, choices.FEATURE_GROUPS)
        _check_range("--frame", self.frame, frames.MIN_FRAME_BYTES, frames.MAX_FRAME_BYTES)
        _check_range("--queue", self.queue, _MIN_QUEUE_BYTES, _MAX_QUEUE_BYTES)
        _check_range("--windows", self.windows, 1, MAX_WINDOWS)
        _check_range("--exploration", self.exploration, 0, _MAX_EXPLORATION)
        _check_range("--seed", self.seed, 0, MAX_SEED)

    def _check_combinations(self) -> None:
        if self.policy == "oracle" and not self.is_emulated:
            raise SettingsError(
                f"--policy oracle needs the channel's true state, which --device {self.device} "
                "lacks; use an emulated device."
            )
        if self.has_user_policy and not self.has_policy_file and self.device != "emulator":
            raise SettingsError(
                f"The policy {self.policy} runs only on --device emulator, not {self.device}; "
                "other devices need a .py file of MicroPython."
            )
        if self.params and self.device_kind in choices.BOARD_DEVICES:
            raise SettingsError(
                "A board's policy gets its parameters from `pirlink flash --param`."
            )
        if self.waveform != "always" and self.policy in choices.PAPER_POLICIES:
            raise SettingsError(
                f"The policy {self.policy} always sends the waveform; use --policy adaptive "
                f"with --waveform {self.waveform}."
            )
        if self.wiring is not None and not self.is_virtual:
            raise SettingsError(
                f"--wiring {self.wiring} needs --device virtual, not {self.device}; a real board "
                "gets its wiring from `pirlink flash --wiring`."
            )
        if self.queue is not None and not self.is_emulated:
            raise SettingsError(
                f"A board's queue is fixed by its memory; omit --queue {self.queue}."
            )

    @property
    def device_kind(self) -> str:
        """`device` without its port or board name."""
        return self.device.partition(":")[0]

    @property
    def devices(self) -> list[str]:
        """The entries of `device`, which may list several boards for `run_boards`."""
        return re.split(r",\s*(?=ble\b|serial\b)", self.device)

    @property
    def is_virtual(self) -> bool:
        return self.device == choices.VIRTUAL_DEVICE

    @property
    def is_emulated(self) -> bool:
        """Whether the node runs without a board, be that real or virtual."""
        return self.device_kind not in choices.BOARD_DEVICES and not self.is_virtual

    @property
    def has_source_file(self) -> bool:
        is_built_in = self.source in choices.GENERATED_SOURCES + choices.BOARD_SOURCES
        return not is_built_in and not isinstance(self.source, ArraySource)

    @property
    def has_user_policy(self) -> bool:
        """Whether the policy is not part of the firmware."""
        return self.policy not in choices.POLICIES

    @property
    def has_policy_file(self) -> bool:
        return self.policy.endswith(".py") and not isinstance(self.policy, PolicyObject)

    @property
    def frame_bytes(self) -> int:
        """The frame size. Over BLE it is an upper limit, which the negotiated MTU may lower."""
        if self.frame is not None:
            return self.frame
        if self.device_kind == "ble" or self.is_virtual:
            return frames.MAX_FRAME_BYTES
        return _PAPER_FRAME_BYTES if self.is_emulated else frames.MIN_FRAME_BYTES

    @property
    def queue_bytes(self) -> int:
        return self.queue or _DEFAULT_QUEUE_BYTES

    @property
    def symbol_bytes(self) -> int:
        return self.frame_bytes - frames.HEADER_BYTES

    @property
    def channel_name(self) -> str:
        """The channel model's name or path, or "custom" for a `ChannelModel` object."""
        if isinstance(self.channel, ChannelModel):
            return "custom"
        return self.channel or ("paper" if self.is_emulated else "none")

    @cached_property
    def channel_model(self) -> ChannelModel:
        if isinstance(self.channel, ChannelModel):
            return self.channel
        return load_channel(self.channel_name)

    @cached_property
    def cost_table(self) -> Costs:
        """The loaded cost table, scaled to the frame size."""
        # The paper's table has no sensor energy for adaptive sensing to save.
        is_paper_default = self.is_emulated and self.sensing == "continuous"
        costs = self.costs or ("paper" if is_paper_default else "nrf52840")
        table = load_costs(costs) if isinstance(costs, str) else costs
        return table.scale_to_frame(self.frame_bytes)

    @cached_property
    def policy_text(self) -> str:
        """The content of the policy file; empty for any other kind of policy."""
        if not self.has_policy_file:
            return ""
        path = Path(self.policy)
        try:
            if not path.is_file():
                raise FileNotFoundError("no such file")
            return path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise PolicyError(
                f"Cannot read the policy file {path} ({error}); check its path and that it is "
                "UTF-8."
            ) from error

    @cached_property
    def node_policy_source(self) -> str:
        """The policy file with its parameters, checked for MicroPython.

        It is empty without a policy file, and on `emulator`, which loads the file under CPython.
        """
        if not self.has_policy_file or self.device == "emulator":
            return ""
        return render_portable_source(self.policy, self.policy_text, self.params)

    def encode_session_config(self, omit_absent: bool, source_token: int = 0) -> bytes:
        """Return the parameters that the handshake sends to the node.

        Args:
            omit_absent: Whether the node may leave out the samples of a sensor that has no signal.
            source_token: Tells a board which source to sample, and whether to keep its numbering.
        """
        frame_time_us, feedback_timeout_ms = _BOARD_FRAME_TIME_US, _BOARD_FEEDBACK_TIMEOUT_MS
        if self.is_emulated:
            frame_time_us = round(1e6 * latency.compute_airtime_s(self.symbol_bytes))
            feedback_timeout_ms = math.ceil(1000 * latency.ROUND_TRIP_S)
        flags = choices.FEATURE_GROUPS[self.hide] if self.hide else 0
        if omit_absent:
            flags |= session_config.OMIT_ABSENT
        sensor_costs = self.cost_table if self.cost_table.ppg_j else load_costs("nrf52840")
        return session_config.pack_config(
            self.policy if self.policy in session_config.POLICIES else "user",
            choices.WAVEFORM_MODES[self.waveform],
            round(self.exploration * session_config.DEFAULT_EXPLORATION),
            self.frame_bytes,
            flags,
            self.seed & 0xFFFF,
            source_token,
            self._encode_cost(self.cost_table.packet_j),
            self._encode_cost(self.cost_table.feedback_j),
            round(1000 * latency.get_waveform_deadline_s(self.symbol_bytes)),
            frame_time_us,
            feedback_timeout_ms,
            is_sensing_adaptive=self.sensing == "adaptive",
            ppg_low_uj=round(1e6 * sensor_costs.ppg_low_j),
            ppg_full_uj=round(1e6 * sensor_costs.ppg_j),
        )

    def _encode_cost(self, energy_j: float) -> int:
        """Convert joules to reward units, in the node's fixed-point format."""
        cost = energy_j * self.cost_table.energy_weight * 2**session_config.COST_SHIFT
        return min(round(cost), session_config.MAX_COST)
