"""Connects a real Node to a real Receiver in one process, on a virtual clock."""

import random
from collections.abc import Callable, Sequence

from pirlink.errors import DeviceError
from pirlink.receiver import Receiver
from pirlink.receiver.events import ReceiverEvent
from pirlink.receiver.session_keys import SessionKeys
from pirnode import ticks
from pirnode.log.block_device import BlockDevice
from pirnode.node import Node
from pirnode.window import WINDOW_MS, Window

# Maps the frames of one burst to those that arrive.
FrameFilter = Callable[[list[bytes]], Sequence[bytes]]

SECRET = bytes(range(32))
_FRAME_TIME_S = 0.002
_MIN_STEP_S = 0.001
# No valid burst is this long: its symbol indices and its frame budget are both bounded.
_MAX_BURST_FRAMES = 4096


def pass_all_frames(frames: list[bytes]) -> list[bytes]:
    return frames


def drop_all_frames(frames: list[bytes]) -> list[bytes]:
    return []


class LoopbackLink:
    """A node and a receiver, with a handshake started but no frame exchanged yet.

    Use `run_for` to exchange frames through filters, or the `poll_*` and `deliver_*` methods to
    control each frame.

    Args:
        packed_config: The SessionConfig that the host sends.
        seed: Seeds the random bytes of both sides.
        start_s: Initial value of `now_s`.
        log_device: Stores the node's log, also across `restart_node`. By default, its RAM does.
        host_secret: The host's key. The node's is SECRET.

    Attributes:
        now_s: The virtual time, which a caller may advance.
        node_frames: Every frame that the node has sent.
        host_frames: Every frame that the host has sent.
    """

    def __init__(
        self,
        packed_config: bytes,
        *,
        seed: int = 0,
        start_s: float = 0.0,
        log_device: BlockDevice | None = None,
        host_secret: bytes = SECRET,
    ) -> None:
        self.packed_config = packed_config
        self.now_s = start_s
        self.entropy = random.Random(seed).randbytes
        self._log_device = log_device
        self._host_secret = host_secret
        self.node_frames: list[bytes] = []
        self.host_frames: list[bytes] = []
        self.restart_node()
        self.restart_host()

    @property
    def now_ms(self) -> int:
        """The time on the node's wrapping clock."""
        return round(1000 * self.now_s) & ticks.MASK

    def restart_node(self) -> None:
        """Replace the node, as a reset would."""
        self.node = Node(SECRET, self.entropy(32), log_device=self._log_device)
        self.node.window_start_ms = self.now_ms

    def restart_host(self) -> None:
        """Replace the receiver, and start a handshake."""
        self.receiver = Receiver(self._host_secret, self.packed_config, self.entropy, 0.0)
        self.receiver.handshake.start(self.now_s)

    def reset_connection(self) -> None:
        """Signal a disconnect to both sides, and start a handshake."""
        self.node.handle_disconnect()
        self.receiver.handle_disconnect()
        self.receiver.handshake.start(self.now_s)

    def establish_session(self) -> SessionKeys:
        """Complete the pending handshake without loss, and return the host's keys.

        Raises:
            DeviceError: The node rejected the key or the configuration.
        """
        # HELLO; WELCOME and OPEN; READY.
        for _ in range(3):
            self.exchange_frames()
        if self.receiver.session is None:
            reason = self.receiver.handshake.rejection_reason or "The node sent no READY."
            raise DeviceError(f"The loopback handshake failed. {reason}")
        return self.receiver.session.keys

    def submit_window(self, window: Window) -> None:
        self.node.submit_window(window, self.now_ms)

    def poll_node_batch(self) -> list[bytes]:
        """Return the node's next batch of frames, and advance the clock by their airtime."""
        self.node.log.finish_work()
        batch = [bytes(frame) for frame in self.node.poll_frames(self.now_ms)]
        self.node.log.finish_work()
        self.node_frames += batch
        self.now_s += _FRAME_TIME_S * len(batch)
        return batch

    def poll_node_burst(self) -> list[bytes]:
        """Return all frames that the node sends before it waits."""
        burst: list[bytes] = []
        while batch := self.poll_node_batch():
            burst += batch
            if len(burst) >= _MAX_BURST_FRAMES:
                raise DeviceError(f"The node sent {len(burst)} frames without waiting.")
        return burst

    def poll_host_frames(self) -> list[bytes]:
        outgoing = self.receiver.poll_frames(self.now_s)
        self.host_frames += outgoing
        return outgoing

    def deliver_to_host(self, frame: bytes) -> Sequence[ReceiverEvent]:
        return self.receiver.receive_frame(frame, self.now_s)

    def deliver_to_node(self, frame: bytes) -> None:
        self.node.receive_frame(frame, self.now_ms)

    def exchange_frames(
        self, uplink: FrameFilter = pass_all_frames, downlink: FrameFilter = pass_all_frames
    ) -> None:
        """Deliver the node's burst through `uplink`, then the host's reply through `downlink`."""
        if burst := self.poll_node_burst():
            for frame in uplink(burst):
                self.deliver_to_host(frame)
        if reply := self.poll_host_frames():
            for frame in downlink(reply):
                self.deliver_to_node(frame)

    def run_for(
        self,
        duration_s: float = WINDOW_MS / 1000,
        uplink: FrameFilter = pass_all_frames,
        downlink: FrameFilter = pass_all_frames,
    ) -> None:
        """Exchange frames for `duration_s`, advancing the clock from one timer to the next."""
        end_s = self.now_s + duration_s
        while self.now_s < end_s:
            self.exchange_frames(uplink, downlink)
            wait_ms, host_due_s = (
                self.node.get_wait_ms(self.now_ms),
                self.receiver.get_next_deadline(),
            )
            node_due_s = end_s if wait_ms < 0 else self.now_s + wait_ms / 1000
            next_s = min(node_due_s, end_s if host_due_s is None else host_due_s, end_s)
            self.now_s = max(self.now_s + _MIN_STEP_S, next_s)
