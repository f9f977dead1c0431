"""The session parameters that the host sends in the handshake's OPEN message."""

import struct

from pirnode.wire.frames import MAX_FRAME_BYTES, MIN_FRAME_BYTES

# Each cost has 24 bits, as a low u16 and a high u8.
_FORMAT = "<BBBBHHHBHBHHHBB"
CONFIG_BYTES = 22

# A policy is encoded as its index in this tuple.
POLICIES = (
    "adaptive",
    "rule",
    "linucb",
    "thompson",
    "heuristic",
    "fixed-rate",
    "always-local",
    "always-edge",
    "user",
)

# Values of `waveform`.
ALWAYS = 0
WORTHWHILE = 1
NEVER = 2
BOUNDED = 3

# Bits of `flags`. The first four hide a group of features from a learning policy, for ablation.
HIDE_PIV = 1
HIDE_WIRELESS = 2
HIDE_ENERGY = 4
HIDE_COMPUTE = 8
OMIT_ABSENT = 16
# The node sends no window until a LOG_REQUEST has selected some.
AWAIT_SELECTION = 32
# The link retransmits lost frames itself, so backfill does not wait for each window's feedback.
PIPELINE_BACKFILL = 64
# The node ignores the source token, and goes on sampling as before.
KEEP_SOURCE = 128
_FLAGS_OFFSET = 3

# The value of `exploration` that scales a policy's exploration by 1.
DEFAULT_EXPLORATION = 20

# Costs are in reward units, times 2**COST_SHIFT.
COST_SHIFT = 20
# This limit keeps a window's total cost within MicroPython's small integers.
MAX_COST = 1 << 17
# The PPG's energy at each level is sent as a u8, in this unit.
_PPG_ENERGY_STEP_UJ = 100


def pack_config(
    policy: str,
    waveform: int,
    exploration: int,
    frame_bytes: int,
    flags: int,
    seed: int,
    source_token: int,
    packet_cost: int,
    feedback_cost: int,
    deadline_ms: int,
    packet_us: int,
    feedback_timeout_ms: int,
    is_sensing_adaptive: bool = False,
    ppg_low_uj: int = 0,
    ppg_full_uj: int = 0,
) -> bytes:
    """Return the CONFIG_BYTES that encode the SessionConfig attributes of the same names."""
    return struct.pack(
        _FORMAT,
        POLICIES.index(policy) | waveform << 4 | is_sensing_adaptive << 6,
        exploration,
        frame_bytes,
        flags,
        seed,
        source_token,
        packet_cost & 0xFFFF,
        packet_cost >> 16,
        feedback_cost & 0xFFFF,
        feedback_cost >> 16,
        deadline_ms,
        packet_us,
        feedback_timeout_ms,
        min(0xFF, (ppg_low_uj + _PPG_ENERGY_STEP_UJ // 2) // _PPG_ENERGY_STEP_UJ),
        min(0xFF, (ppg_full_uj + _PPG_ENERGY_STEP_UJ // 2) // _PPG_ENERGY_STEP_UJ),
    )


def add_flags(packed: bytes, flags: int) -> bytes:
    """Return the result of `pack_config` with the bits `flags` set as well."""
    changed = bytearray(packed)
    changed[_FLAGS_OFFSET] |= flags
    return bytes(changed)


class SessionConfig:
    """The decoded parameters.

    Attributes:
        packed: The encoded form.
        policy: A name from POLICIES, or empty if any parameter is invalid.
        waveform: When and how to send the waveform: ALWAYS, WORTHWHILE, NEVER or BOUNDED.
        is_sensing_adaptive: Whether the policy may switch the PPG off.
        exploration: Scales a learning policy's exploration, in units of 1 / DEFAULT_EXPLORATION.
        frame_bytes: Size of a symbol frame.
        flags: The bits from HIDE_PIV to KEEP_SOURCE.
        seed: Seed for Thompson sampling.
        source_token: 0 for the board's sensors. The board defines the other values.
        packet_cost: Energy cost of sending one frame.
        feedback_cost: Energy cost of receiving one frame.
        deadline_ms: The waveform's deadline, from the close of its window.
        packet_us: Transmission time of one frame.
        feedback_timeout_ms: How long to wait for feedback after a burst.
        ppg_energies_uj: The energy that the PPG takes in one window, indexed by its level.
    """

    def __init__(self, packed: bytes) -> None:
        fields: tuple[int, ...] = struct.unpack(_FORMAT, packed)
        self.packed = packed
        self.waveform = fields[0] >> 4 & 3
        self.is_sensing_adaptive = bool(fields[0] & 0x40)
        self.exploration, self.frame_bytes, self.flags, self.seed, self.source_token = fields[1:6]
        self.packet_cost = fields[6] | fields[7] << 16
        self.feedback_cost = fields[8] | fields[9] << 16
        self.deadline_ms, self.packet_us, self.feedback_timeout_ms = fields[10:13]
        self.ppg_energies_uj = 0, fields[13] * _PPG_ENERGY_STEP_UJ, fields[14] * _PPG_ENERGY_STEP_UJ
        policy_index = fields[0] & 15
        is_valid = (
            policy_index < len(POLICIES)
            and MIN_FRAME_BYTES <= self.frame_bytes <= MAX_FRAME_BYTES
            and self.packet_us > 0
            and max(self.packet_cost, self.feedback_cost) <= MAX_COST
        )
        self.policy = POLICIES[policy_index] if is_valid else ""
