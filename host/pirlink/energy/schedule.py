"""The host's side of the energy trials: their random order, and the commands that run them."""

import logging
import random
import struct
from collections.abc import Callable
from typing import Protocol

from pirlink.energy.traces.markers import LARGE_BURST_MARKERS
from pirlink.errors import DeviceError
from pirlink.models.validation import require_integer
from pirnode import energy_trials
from pirnode.wire import frames

logger = logging.getLogger(__name__)

DEFAULT_ROUND_COUNT = 12
_MIN_ROUND_COUNT = 3
_MAX_ROUND_COUNT = 300
# The duration of the trials that the node runs after the disconnection, with a margin.
_DELAY_MS = 2 * energy_trials.SETTLE_MS
_RADIO_OFF_MS = energy_trials.RADIO_OFF_TRIAL_COUNT * (_DELAY_MS + energy_trials.TRIAL_MS)
_ASLEEP_MS = energy_trials.ASLEEP_TRIAL_COUNT * (_DELAY_MS + energy_trials.ASLEEP_TRIAL_MS)
RADIO_OFF_S = (_RADIO_OFF_MS + _ASLEEP_MS) / 1000 + 2

# Random delays before and after a trial keep it from synchronizing with the connection events.
_MAX_JITTER_MS = 180
_TRIAL_TIMEOUT_S = 20.0
# Time for a command to arrive and its trial to start.
_FEEDBACK_DELAY_S = (energy_trials.SETTLE_MS + _MAX_JITTER_MS + 200) / 1000
_FEEDBACK_INTERVAL_S = 0.02
# Reports a rank deficit of 1, so it acknowledges none of the node's queued windows.
_NO_OP_FEEDBACK = struct.pack(frames.REPORT_FORMAT, 0, 1, 0, 0, 0, 0)


class BoardSession(Protocol):
    """The interface shared by `CommandSession` and `SimulatedBoard`."""

    @property
    def frame_bytes(self) -> int: ...

    def send_command(self, payload: bytes, kind: int = ...) -> None: ...

    def receive_frames(
        self, duration_s: float, until: Callable[[bytes], bool] | None = ..., /
    ) -> list[bytes]: ...


def create_schedule(rounds: int, seed: int) -> list[bytes]:
    """Return the trial commands, each a marker and two random delays in ms.

    Each round has every trial once, in random order, so that drift affects all trials equally.
    """
    rounds = require_integer("--rounds", rounds, _MIN_ROUND_COUNT, _MAX_ROUND_COUNT)
    rng = random.Random(require_integer("--seed", seed, 0))
    markers = [*range(energy_trials.CONNECTED, energy_trials.ABORTED), *LARGE_BURST_MARKERS]
    return [
        bytes([marker, rng.randrange(_MAX_JITTER_MS), rng.randrange(_MAX_JITTER_MS)])
        for _ in range(rounds)
        for marker in rng.sample(markers, len(markers))
    ]


def run_trial(session: BoardSession, command: bytes) -> None:
    """Send `command` and any feedback frames that its trial requires, and wait for its end.

    A trial with large frames is skipped if the connection cannot carry them.

    Raises:
        DeviceError: The board did not report the end of the trial in time.
    """
    marker = command[0]
    if marker in LARGE_BURST_MARKERS and session.frame_bytes < frames.MAX_FRAME_BYTES:
        return
    logger.debug("Starting the energy trial with marker %d", marker)
    session.send_command(command)
    received_frames = []
    if energy_trials.FIRST_FEEDBACK <= marker < energy_trials.ASSESS:
        received_frames += session.receive_frames(_FEEDBACK_DELAY_S)
        for _ in range(energy_trials.REPEAT_COUNTS[marker]):
            session.send_command(_NO_OP_FEEDBACK, frames.REPORT)
            received_frames += session.receive_frames(_FEEDBACK_INTERVAL_S)
    if any(map(_is_trial_end, received_frames)):
        return
    if not any(map(_is_trial_end, session.receive_frames(_TRIAL_TIMEOUT_S, _is_trial_end))):
        raise DeviceError(
            f"The board did not finish the trial with marker {marker} within "
            f"{_TRIAL_TIMEOUT_S:g} s; move it closer, or update it with `pirlink flash`."
        )


def _is_trial_end(frame: bytes) -> bool:
    return len(frame) == 2 and frame[0] == frames.FILLER
