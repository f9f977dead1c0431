"""A real BLE round trip with a board, which `flash` and `doctor` use to verify its driver."""

from dataclasses import dataclass

from pirboards import protocol
from pirlink.errors import DeviceError
from pirlink.transport import base
from pirlink.transport.command_session import CommandSession, open_command_session
from pirlink.transport.link_status import LinkStatus
from pirnode.wire import frames

# The connection parameters, the PHY and the data length have been negotiated after this time.
_NEGOTIATION_S = 1.5
_BURST_FRAME_COUNT = 100
_BURST_TIMEOUT_S = 5.0
# The close of a window discards the rest of a burst, so one incomplete burst is not a failure.
_MAX_BURST_COUNT = 2


@dataclass(frozen=True)
class LinkReport:
    """The result of a successful check.

    Attributes:
        parameters: The negotiated parameters; None with the `ubluepy` driver, which reports none.
        frame_bytes: The size of the frames that were transferred.
        round_trip_s: The time from a command to the first frame of its reply. It includes the
            peripheral latency of an idle link.
        throughput_bytes_per_s: The rate at which the reply's frames arrived.
    """

    parameters: LinkStatus | None
    frame_bytes: int
    round_trip_s: float
    throughput_bytes_per_s: float

    @property
    def driver(self) -> str:
        """The board's BLE driver, by its name in the wiring file."""
        return "softdevice" if self.parameters else "ubluepy"

    def format_summary(self) -> str:
        parts = [f"{self.driver} driver", f"{self.frame_bytes}-byte frames"]
        if status := self.parameters:
            parts += [
                f"{status.phy_mbps}M PHY",
                f"data length {status.data_length_bytes}",
                f"interval {status.interval_ms:g} ms",
                f"latency {status.latency}",
            ]
            if status.rssi_dbm is not None:
                parts.append(f"RSSI {status.rssi_dbm} dBm")
        parts.append(f"round trip {1000 * self.round_trip_s:.0f} ms")
        parts.append(f"{self.throughput_bytes_per_s / 1000:.1f} kB/s")
        return ", ".join(parts)


def check_ble_link(board_name: str) -> LinkReport:
    """Connect to a running board, authenticate, and time a burst of frames of the maximum size.

    No window is acknowledged, so the board keeps all that it holds.

    Raises:
        BluetoothUnavailableError: This computer cannot scan, so the board was not tested.
        DeviceError: The board was not found, or the connection or the transfer failed.
    """
    with open_command_session(f"ble:{board_name}") as session:
        session.receive_frames(_NEGOTIATION_S)
        for _ in range(_MAX_BURST_COUNT):
            start_s = base.get_wall_time()
            arrival_times_s = _receive_burst(session)
            if len(arrival_times_s) == _BURST_FRAME_COUNT:
                # The frames of a connection event arrive together. Count from the end of the first.
                first_s, last_s = arrival_times_s[0], arrival_times_s[-1]
                later_count = sum(time_s > first_s for time_s in arrival_times_s)
                throughput = later_count * session.frame_bytes / max(last_s - first_s, 1e-3)
                status = session.read_link_status()
                return LinkReport(status, session.frame_bytes, first_s - start_s, throughput)
        raise DeviceError(
            f"The board {board_name} delivered {len(arrival_times_s)} of {_BURST_FRAME_COUNT} test "
            f"frames of {session.frame_bytes} bytes within {_BURST_TIMEOUT_S:g} s; move it closer, "
            'or set ble_driver = "ubluepy" in its wiring file.'
        )


def _receive_burst(session: CommandSession) -> list[float]:
    """Request the test frames, and return the wall time at which each intact one arrived."""
    expected_frame = bytes([frames.FILLER]) * session.frame_bytes
    arrival_times_s: list[float] = []

    def record_arrival(frame: bytes) -> bool:
        if frame == expected_frame:
            arrival_times_s.append(base.get_wall_time())
        return len(arrival_times_s) == _BURST_FRAME_COUNT

    command = bytes([protocol.COMMAND_SEND_FILLER, session.frame_bytes, _BURST_FRAME_COUNT])
    session.send_command(command)
    session.receive_frames(_BURST_TIMEOUT_S, until=record_arrival)
    return arrival_times_s
