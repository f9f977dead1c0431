"""Interprets a fuzzer's input as a sequence of steps on a loopback link."""

import itertools
import math
import random
from array import array
from collections.abc import Callable, Sequence

from pirlink.emulation.loopback_link import LoopbackLink
from pirlink.receiver.events import ReceiverEvent, WindowReceived
from pirnode import ticks
from pirnode.log.block_device import MemoryBlockDevice
from pirnode.window import MAX_SAMPLES, MISSING, Window
from pirnode.wire import frames, session_config

_QUEUE_BYTES = 12288
_MAX_STEP_COUNT = 40
# The node's clock wraps during the second window.
_START_S = (ticks.MASK - 9000) / 1000


class InputReader:
    """Reads values from a fuzzer's input. Past its end, every byte is 0."""

    def __init__(self, data: bytes) -> None:
        self.remaining = data

    def read_bytes(self, length: int) -> bytes:
        data, self.remaining = self.remaining[:length], self.remaining[length:]
        return data.ljust(length, b"\0")

    def read_integer(self, length: int = 1) -> int:
        return int.from_bytes(self.read_bytes(length), "little")

    def read_chunk(self) -> bytes:
        """Read a length byte, then that many bytes."""
        return self.read_bytes(self.read_integer())


def _generate_signals() -> "list[tuple[int, array[int]]]":
    """Return (bits, samples) for an ECG, a PPG, noise that exceeds one generation, and a gap."""
    rng, indices = random.Random(0), range(MAX_SAMPLES)
    ecg = [1500 + 400 * max(0, 4 - abs(n % 100 - 50)) + rng.randrange(9) for n in indices]
    ppg = [2000 + round(900 * math.sin(math.tau * (n % 100 / 100) ** 0.6)) for n in indices]
    return [
        (12, array("i", ecg)),
        (12, array("i", ppg)),
        (19, array("i", [rng.getrandbits(19) for _ in indices])),
        (8, array("i", [MISSING] * MAX_SAMPLES)),
    ]


_SIGNALS = _generate_signals()


class FuzzedLink(LoopbackLink):
    """An established session whose policy, frame size and waveform mode come from `reader`.

    Attributes:
        received: Every WindowReceived event.
        submitted: The ECG and PPG samples of every submitted window.
        has_forged_generation: A step, not the node, has sealed a generation.
    """

    def __init__(self, reader: InputReader) -> None:
        policy = session_config.POLICIES[reader.read_integer() % len(session_config.POLICIES)]
        frame_bytes = frames.MIN_FRAME_BYTES + reader.read_integer()
        self.frame_bytes = min(frame_bytes, frames.MAX_FRAME_BYTES)
        packed_config = session_config.pack_config(
            policy,
            waveform=reader.read_integer() % (session_config.NEVER + 1),
            exploration=session_config.DEFAULT_EXPLORATION,
            frame_bytes=self.frame_bytes,
            flags=0,
            seed=0,
            source_token=0,
            packet_cost=9000,
            feedback_cost=9000,
            deadline_ms=600,
            packet_us=2000,
            feedback_timeout_ms=20,
        )
        log_device = MemoryBlockDevice(bytearray(_QUEUE_BYTES))
        super().__init__(packed_config, start_s=_START_S, log_device=log_device)
        self.window = Window()
        self.received: list[WindowReceived] = []
        self.submitted: list[list[list[int]]] = []
        self.has_forged_generation = False
        self.run_round_trips(4)

    def submit_window(self, window: Window) -> None:
        channels = window.ecg, window.ppg
        self.submitted.append([channel.samples[: channel.count].tolist() for channel in channels])
        super().submit_window(window)

    def poll_node_batch(self) -> list[bytes]:
        batch = super().poll_node_batch()
        assert all(0 < len(frame) <= frames.MAX_FRAME_BYTES for frame in batch)
        return batch

    def deliver_to_host(self, frame: bytes) -> Sequence[ReceiverEvent]:
        events = super().deliver_to_host(frame)
        self.received += [event for event in events if isinstance(event, WindowReceived)]
        return events

    def run_round_trips(self, count: int, loss_pattern: int = 0) -> None:
        """Exchange frames `count` times. Frame n is lost if bit n % 16 of `loss_pattern` is set."""
        frame_numbers = itertools.count(1)

        def erase_frames(burst: list[bytes]) -> list[bytes]:
            return [frame for frame in burst if not loss_pattern >> next(frame_numbers) % 16 & 1]

        for _ in range(count):
            self.exchange_frames(erase_frames, erase_frames)
            wait_ms = self.node.get_wait_ms(self.now_ms)
            assert wait_ms >= -1
            self.now_s += max(1, wait_ms) / 1000

    def find_last_frame(self, kind: int) -> bytes:
        """Return the last frame of `kind` that either side sent, or empty. Kind 0 is a symbol."""
        sent = itertools.chain(reversed(self.host_frames), reversed(self.node_frames))
        return next(
            (frame for frame in sent if frame[0] * (frame[0] >= frames.CONTROL) == kind), b""
        )

    def mutate_frame(self, reader: InputReader) -> bytes:
        """Return an earlier frame, with a chunk of the input XORed into its first bytes."""
        frame, mask = self.find_last_frame(reader.read_integer()), reader.read_chunk()
        return bytes(a ^ b for a, b in zip(frame, mask + bytes(len(frame)), strict=False))


def submit_signals(link: FuzzedLink, reader: InputReader) -> None:
    """Submit a window. For each channel, one byte selects the signal and its length."""
    for channel in (link.window.ecg, link.window.ppg):
        signal_index, length = divmod(reader.read_integer(), 64)
        channel.bits, channel.samples[:] = _SIGNALS[signal_index]
        channel.count = length * MAX_SAMPLES // 63
    link.submit_window(link.window)


def _run_round_trips(link: FuzzedLink, reader: InputReader) -> None:
    link.run_round_trips(reader.read_integer() % 8, reader.read_integer(2))


def _advance_clock(link: FuzzedLink, reader: InputReader) -> None:
    link.now_s += reader.read_integer(2) / 1000


def _reset_connection(link: FuzzedLink, reader: InputReader) -> None:
    link.reset_connection()


def _restart_node(link: FuzzedLink, reader: InputReader) -> None:
    link.restart_node()


def _deliver_one_batch(link: FuzzedLink, reader: InputReader) -> None:
    """Deliver part of a burst, so that the next step interrupts it."""
    for frame in link.poll_node_batch():
        link.deliver_to_host(frame)


Step = Callable[[FuzzedLink, InputReader], None]
STEPS: tuple[Step, ...] = (
    submit_signals,
    _run_round_trips,
    _advance_clock,
    _reset_connection,
    _restart_node,
    _deliver_one_batch,
)


def run_steps(data: bytes, target_steps: Sequence[Step]) -> FuzzedLink:
    """Establish a session, then run the steps that `data` selects from STEPS and `target_steps`."""
    reader, steps = InputReader(data), [*STEPS, *target_steps]
    link = FuzzedLink(reader)
    for _ in range(_MAX_STEP_COUNT):
        if reader.remaining:
            steps[reader.read_integer() % len(steps)](link, reader)
    return link


def _encode_session(policy: str, frame_bytes: int, signals: bytes) -> bytes:
    """Return an input with two windows, each followed by round trips that lose 1 frame in 8."""
    policy_index = session_config.POLICIES.index(policy)
    config = bytes([policy_index, frame_bytes - frames.MIN_FRAME_BYTES, session_config.ALWAYS])
    return config + 2 * (b"\x00" + signals + b"\x01\x07\x10\x10")


SESSIONS = [
    _encode_session("adaptive", 20, b"\x3f\x7f"),
    _encode_session("rule", 244, b"\xbf\xbf"),
    _encode_session("thompson", 68, b"\x3f\x7f"),
    _encode_session("fixed-rate", 37, b"\x10\xd0"),
]
