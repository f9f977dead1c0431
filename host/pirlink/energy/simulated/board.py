"""Runs the real firmware over a simulated BLE link, and charges its activity to a Circuit."""

from collections import deque
from collections.abc import Callable

from pirlink.emulation.loopback_link import LoopbackLink
from pirlink.energy.fit import COST_NAME_BY_MARKER, count_units_per_repeat
from pirlink.energy.simulated.circuit import Circuit
from pirlink.models.costs import OperationCounts
from pirlink.samples import WINDOW_S
from pirlink.settings import Settings
from pirnode import ticks
from pirnode.energy_trials import EnergyTrialRunner
from pirnode.node import Node
from pirnode.window import Window
from pirnode.wire import frames

_TX_QUEUE_FRAME_COUNT = 10


class _MeteredTrialRunner(EnergyTrialRunner):
    """Charges each stage's energy to `circuit`, and drives its marker pins."""

    def __init__(self, node: Node, circuit: Circuit) -> None:
        self._circuit = circuit
        super().__init__(node, circuit.set_marker, Window())

    def run_stage(self, stage: int) -> None:
        super().run_stage(stage)
        unit_j = self._circuit.costs.stage_costs_j[COST_NAME_BY_MARKER[stage]]
        self._circuit.run_cpu(unit_j * count_units_per_repeat(stage))


class SimulatedBoard:
    """A `BoardSession` in virtual time, which advances in `receive_frames` and `disconnect`.

    After the handshake, every frame crosses in a connection event that draws current.
    """

    frame_bytes = frames.MAX_FRAME_BYTES

    def __init__(self, circuit: Circuit, seed: int) -> None:
        self._circuit = circuit
        link = LoopbackLink(Settings(device="ble").encode_session_config(False), seed=seed)
        self._session_keys = link.establish_session()
        self._node = link.node
        self._firmware: Node | EnergyTrialRunner = self._node
        self._frames_to_node: list[bytes] = []
        # Frames move from the firmware's last batch to the BLE stack's queue, and then on air.
        self._pending_batch: deque[bytes] = deque()
        self._tx_queue: deque[bytes] = deque()

    def send_command(self, payload: bytes, kind: int = frames.COMMAND) -> None:
        self._frames_to_node.append(self._session_keys.build_frame(kind, payload))

    def receive_frames(
        self, duration_s: float, until: Callable[[bytes], bool] | None = None
    ) -> list[bytes]:
        """Return the frames received in `duration_s`, stopping early if one satisfies `until`."""
        deadline_s = self._circuit.time_s + duration_s
        received_frames: list[bytes] = []
        while self._circuit.time_s < deadline_s:
            new_frames = self._exchange_frames()
            self._run_interval()
            received_frames += new_frames
            if until and any(map(until, new_frames)):
                break
        return received_frames

    def disconnect(self, duration_s: float) -> None:
        """Close the link, and run the firmware with the radio off for `duration_s`."""
        self._firmware.handle_disconnect()
        deadline_s = self._circuit.time_s + duration_s
        while self._circuit.time_s < deadline_s:
            self._run_interval()
            if isinstance(self._firmware, EnergyTrialRunner):
                self._circuit.set_sampling(not self._firmware.needs_sensors_off)
        self._circuit.flush()

    def _get_ticks_ms(self) -> int:
        return int(1000 * self._circuit.cpu_time_s) & ticks.MASK

    def _exchange_frames(self) -> list[bytes]:
        """Run one connection event, and return the frames that reached the host."""
        frame_bytes = len(self._tx_queue[0]) if self._tx_queue else 0
        sent_count = self._circuit.run_connection_event(
            len(self._tx_queue), len(self._frames_to_node), frame_bytes
        )
        for frame in self._frames_to_node:
            self._firmware.receive_frame(frame, self._get_ticks_ms())
        self._frames_to_node = []
        if self._node.pending_command and self._firmware is self._node:
            self._firmware = _MeteredTrialRunner(self._node, self._circuit)
        return [self._tx_queue.popleft() for _ in range(sent_count)]

    def _run_interval(self) -> None:
        """Run the firmware until the next connection event, or until the queue is full."""
        circuit = self._circuit
        end_s = circuit.time_s + circuit.costs.interval_s
        circuit.cpu_time_s = max(circuit.cpu_time_s, circuit.time_s)
        while circuit.cpu_time_s < end_s and len(self._tx_queue) < _TX_QUEUE_FRAME_COUNT:
            if not self._pending_batch:
                batch = self._firmware.poll_frames(self._get_ticks_ms())
                self._pending_batch.extend(map(bytes, batch))
            if self._pending_batch:
                self._tx_queue.append(self._pending_batch.popleft())
                circuit.run_cpu(circuit.costs.enqueue_j)
                continue
            wait_ms = self._firmware.get_wait_ms(self._get_ticks_ms())
            if wait_ms < 0 or circuit.cpu_time_s + wait_ms / 1000 >= end_s:
                break
            circuit.cpu_time_s += wait_ms / 1000
        circuit.advance_interval()


def simulate_window(circuit: Circuit, counts: OperationCounts, frame_bytes: int) -> None:
    """Generate the current of one window in which a node performed `counts`."""
    costs, end_s = circuit.costs, circuit.time_s + WINDOW_S
    unit_counts = {
        "assess_j": 1,
        "decide_j": 1,
        "compress_j": counts.compressed,
        "seal_byte_j": counts.sealed_bytes,
        "byte_multiply_j": counts.byte_multiplies,
    }
    circuit.run_cpu(sum(costs.stage_costs_j[name] * count for name, count in unit_counts.items()))
    pending_tx_count, pending_rx_count = counts.packets, counts.feedback_packets
    while pending_tx_count or pending_rx_count or circuit.time_s < end_s:
        is_cpu_busy = circuit.cpu_time_s > circuit.time_s
        queued_count = 0 if is_cpu_busy else pending_tx_count
        received_count = 0 if pending_tx_count or is_cpu_busy else min(pending_rx_count, 1)
        sent_count = circuit.run_connection_event(queued_count, received_count, frame_bytes)
        circuit.run_cpu(sent_count * costs.enqueue_j)
        pending_tx_count -= sent_count
        pending_rx_count -= received_count
        circuit.advance_interval()
    circuit.flush()
