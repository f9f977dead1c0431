"""The erasure channel: a Gilbert-Elliott Markov chain, or the replay of a recorded loss trace."""

import bisect
import math
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from pirlink.errors import SettingsError
from pirlink.fileio.toml import load_toml
from pirlink.models.validation import check_choice, convert_numpy_fields
from pirlink.samples import WINDOW_S

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Decibels = Annotated[float, msgspec.Meta(ge=-100, le=100)]

# The SNR that is reported for a state that specifies only `erasure`.
_DEFAULT_SNR_DB = 20.0
# Below the resolution of `random.random`. Skipping these draws avoids seeding a generator.
_MIN_ERASURE_PROBABILITY = 1e-16
# A replayed trace has no states. Policies are told that it is bad from this erasure probability,
# which for a packet trace is the loss rate of a typical burst.
_MIN_BAD_ERASURE = 0.1
_BURST_PACKET_COUNT = 40


class _Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a channel file. In Python, its fields also accept NumPy scalars."""

    def __post_init__(self) -> None:
        for name, value in convert_numpy_fields(self, self.__struct_fields__).items():
            msgspec.structs.force_setattr(self, name, value)


class ChannelState(_Record, frozen=True):
    """One state of the chain.

    Attributes:
        snr_db: Mean of the normally distributed SNR, which is drawn at each step.
        snr_sd_db: Standard deviation of the SNR.
        erasure: Erasure probability per packet. If None, it is computed from the SNR.
    """

    snr_db: Decibels | None = None
    snr_sd_db: Annotated[float, msgspec.Meta(ge=0, le=30)] = 0.0
    erasure: Probability | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.snr_db is None and self.erasure is None:
            raise ValueError("a state requires snr_db or erasure")


class Outage(_Record, frozen=True):
    """An interval of the run. Every packet is erased for the windows that close within it."""

    start_s: Seconds
    duration_s: Seconds


class ChannelModel(_Record, frozen=True):
    """The schema of a channel file. The defaults are the paper's.

    Attributes:
        good_to_bad: Probability per step of a transition to the bad state.
        bad_to_good: Probability per step of a transition to the good state.
        good: The good state.
        bad: The bad state.
        step: Whether the chain steps once per "window" or once per "packet".
        outages: Intervals of total loss.
    """

    good_to_bad: Probability = 0.03
    bad_to_good: Probability = 0.08
    good: ChannelState = ChannelState(18.0, 1.5)
    bad: ChannelState = ChannelState(7.0, 1.0)
    step: str = "window"
    outages: tuple[Outage, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("step", self.step, ("window", "packet"))


class LossTrace(ChannelModel, frozen=True):
    """A recorded channel, which is replayed in place of the Markov chain.

    Attributes:
        erased: 0 or 1 for each packet to the host, repeated cyclically. Empty if the trace gives
            probabilities instead.
        feedback_erased: The same for packets to the node. If empty, such a packet is erased
            whenever the next packet to the host would be.
        times_s: The time from which each of `erasures` holds, in increasing order from 0.
        erasures: Erasure probabilities.
    """

    erased: bytes = b""
    feedback_erased: bytes = b""
    times_s: tuple[float, ...] = ()
    erasures: tuple[float, ...] = ()

    def __repr__(self) -> str:
        return f"LossTrace(<{len(self.erased) or len(self.erasures)} rows>)"


BUILT_IN_CHANNELS = {
    "paper": ChannelModel(),
    "none": ChannelModel(good_to_bad=0.0, bad_to_good=1.0, good=ChannelState(erasure=0.0)),
}


def load_channel(name_or_path: str) -> ChannelModel:
    """Return the built-in channel `paper` or `none`, or read a channel file or a loss trace.

    Raises:
        SettingsError: The name is unknown, or the file is unreadable or invalid.
    """
    if name_or_path in BUILT_IN_CHANNELS:
        return BUILT_IN_CHANNELS[name_or_path]
    if name_or_path.lower().endswith((".csv", ".tsv")):
        return _load_loss_trace(Path(name_or_path))
    if not name_or_path.lower().endswith(".toml"):
        raise SettingsError(
            f"Unknown --channel {name_or_path!r}; use {', '.join(BUILT_IN_CHANNELS)}, a .toml "
            "channel file or a .csv loss trace."
        )
    return load_toml(name_or_path, ChannelModel, "channel")


def _load_loss_trace(path: Path) -> LossTrace:
    # The table reader imports pandas, which is slow to load.
    from pirlink.models.loss_trace import ProbabilityTrace, read_loss_trace

    trace = read_loss_trace(path)
    if isinstance(trace, ProbabilityTrace):
        times_s, erasures = (tuple(column.tolist()) for column in trace)
        return LossTrace(times_s=times_s, erasures=erasures)
    if trace.is_to_host is None:
        return LossTrace(erased=trace.is_erased.tobytes())
    return LossTrace(
        erased=trace.is_erased[trace.is_to_host].tobytes(),
        feedback_erased=trace.is_erased[~trace.is_to_host].tobytes(),
    )


def compute_erasure_probability(snr_db: float, bit_count: int) -> float:
    """Return the probability that uncoded BPSK in Gaussian noise corrupts any of the bits."""
    bit_error_rate = math.erfc(math.sqrt(10 ** (snr_db / 10))) / 2
    return -math.expm1(bit_count * math.log1p(-bit_error_rate))


@dataclass(frozen=True)
class ChannelCondition:
    """The state, SNR and erasure probability that hold until the next step."""

    is_bad: bool = False
    snr_db: float = _DEFAULT_SNR_DB
    erasure: float = 0.0
    is_erasure_from_snr: bool = False


class ErasureChannel:
    """Draws the erasures of a `ChannelModel`.

    `seed` determines each window's condition and the erasure of its nth packet in each direction,
    whatever was sent earlier. Policies run with the same `seed` therefore see the same erasures
    (common random numbers), unless `step` is "packet" or a packet trace is replayed. The replay of
    a packet trace does not depend on `seed`.

    Attributes:
        condition: The current condition. It is lossless before the first window.
        is_down: Whether the current window lies in an outage.
    """

    def __init__(self, model: ChannelModel, seed: int, packet_bits: int) -> None:
        self._model = model
        self._seed = seed
        self._packet_bits = packet_bits
        self._state_rng = random.Random(f"{seed} states")
        # Draw the initial state from the stationary distribution.
        transition_sum = model.good_to_bad + model.bad_to_good
        self._is_bad = self._state_rng.random() * transition_sum < model.good_to_bad
        self._window_count = 0
        # The current window's generators, keyed by `to_host`.
        self._erasure_rngs: dict[bool, random.Random] = {}
        self._packet_trace = model if isinstance(model, LossTrace) and model.erased else None
        # The next packet's index in the trace, keyed by `to_host`.
        self._trace_indices = {True: 0, False: 0}
        self.is_down = False
        self.condition = ChannelCondition()

    @property
    def is_constant_per_window(self) -> bool:
        """Whether one erasure probability holds for a whole window."""
        return self._model.step == "window" and not self._packet_trace

    def advance_window(self) -> None:
        """Step the chain at the close of a window, and apply any outage."""
        self._window_count += 1
        self._erasure_rngs = {}
        time_s = self._window_count * WINDOW_S
        if isinstance(self._model, LossTrace):
            erasure = self._get_trace_erasure(self._model, time_s)
            self.condition = ChannelCondition(erasure >= _MIN_BAD_ERASURE, erasure=erasure)
        else:
            self._step_chain()
        self.is_down = any(
            0 <= time_s - outage.start_s < outage.duration_s for outage in self._model.outages
        )
        if self.is_down:
            self.condition = ChannelCondition(is_bad=True, snr_db=0.0, erasure=1.0)

    def draw_erasure(self, to_host: bool) -> bool:
        """Return whether the next packet in the given direction is erased."""
        if self.is_down:
            return True
        if self._packet_trace and self._window_count:
            return self._replay_erasure(self._packet_trace, to_host)
        if not self.is_constant_per_window and self._window_count:
            self._step_chain()
        erasure = self.condition.erasure
        if erasure < _MIN_ERASURE_PROBABILITY:
            return False
        if to_host not in self._erasure_rngs:
            seed = f"{self._seed} {self._window_count} {to_host}"
            self._erasure_rngs[to_host] = random.Random(seed)
        return self._erasure_rngs[to_host].random() < erasure

    def _get_trace_erasure(self, trace: LossTrace, time_s: float) -> float:
        if not trace.erased:
            return trace.erasures[bisect.bisect_right(trace.times_s, time_s) - 1]
        start = self._trace_indices[True] % len(trace.erased)
        burst = trace.erased[start : start + _BURST_PACKET_COUNT]
        return sum(burst) / len(burst)

    def _replay_erasure(self, trace: LossTrace, to_host: bool) -> bool:
        if not to_host and not trace.feedback_erased:
            return bool(trace.erased[self._trace_indices[True] % len(trace.erased)])
        flags = trace.erased if to_host else trace.feedback_erased
        index = self._trace_indices[to_host]
        self._trace_indices[to_host] += 1
        return bool(flags[index % len(flags)])

    def _step_chain(self) -> None:
        model = self._model
        if self._state_rng.random() < (model.bad_to_good if self._is_bad else model.good_to_bad):
            self._is_bad = not self._is_bad
        state = model.bad if self._is_bad else model.good
        mean_snr_db = _DEFAULT_SNR_DB if state.snr_db is None else state.snr_db
        snr_db = self._state_rng.gauss(mean_snr_db, state.snr_sd_db)
        erasure = state.erasure
        if erasure is None:
            erasure = compute_erasure_probability(snr_db, self._packet_bits)
        self.condition = ChannelCondition(self._is_bad, snr_db, erasure, state.erasure is None)
