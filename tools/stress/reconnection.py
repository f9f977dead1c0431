"""Streams a virtual board's sensors through disconnections, and verifies the run file."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import pircore
from pirlink.emulation.virtual_board.board import VirtualBoard
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.runfile.reader import Run
from pirlink.runner.run import run
from pirlink.samples import WINDOW_S
from pirlink.settings import Settings
from pirnode.window import RATE_HZ

_MIN_OUTAGE_S, _MAX_OUTAGE_S = 5, 60
# The MAX30102's rate outside safe mode.
_PPG_RATE_HZ = 100
_MAX_PPG_BITS = 19
_RESAMPLER_SETTLING_COUNT = 4


@dataclass(frozen=True)
class StreamResult:
    """A run file, compared with the samples that the sensor models produced.

    Attributes:
        disconnection_count: Connections that were ended by fault injection.
        sample_counts: Samples received, by channel.
        is_contiguous: By channel, whether those samples equal a contiguous run of the sensor's,
            resampled if the firmware resamples them.
        windows_delivered: Windows that have both waveforms.
        time_errors_s: Each window's stored start time minus its true one. Empty unless the ECG is
            contiguous.
        vitals_latencies_s: For each window, the time from its last sample to the arrival of its
            vitals. Empty unless the ECG is contiguous and there was no disconnection.
        waveform_latencies_s: The same for the waveform.
    """

    disconnection_count: int
    sample_counts: dict[str, int]
    is_contiguous: dict[str, bool]
    windows_delivered: int
    time_errors_s: NDArray[np.float64]
    vitals_latencies_s: NDArray[np.float64]
    waveform_latencies_s: NDArray[np.float64]


def schedule_disconnections(
    testbed: Testbed, board: VirtualBoard, duration_s: float, count: int, seed: int
) -> None:
    """Schedule `count` disconnections at random times in the next `duration_s`.

    Half are immediate, and in the others the board leaves range. Half of each kind interrupt a
    burst of notifications.
    """
    rng, radio = random.Random(seed), board.radio

    def disconnect(is_immediate: bool, during_burst: bool, outage_s: float) -> None:
        link = None if radio.path.is_blocked(testbed.loop.time()) else radio.link
        if link is None or (during_burst and not link.has_queued_data):
            retry_delay_s = rng.uniform(0.01, 0.05)
            testbed.loop.call_later(retry_delay_s, disconnect, is_immediate, during_burst, outage_s)
        elif is_immediate:
            radio.drop_connection()
        else:
            radio.leave_range(outage_s)

    for index in range(count):
        outage_s = rng.uniform(_MIN_OUTAGE_S, min(_MAX_OUTAGE_S, duration_s / count))
        delay_s = rng.uniform(WINDOW_S, 0.9 * duration_s - outage_s)
        testbed.loop.call_later(delay_s, disconnect, index % 2 == 0, index % 4 < 2, outage_s)


def stream_and_verify(board: VirtualBoard, window_count: int, run_path: Path) -> StreamResult:
    """Record `window_count` windows of the board's sensors over BLE, and verify them."""
    run(Settings("sensors", "ble", windows=window_count, rhythm=False), run_path)
    return verify_run(board, run_path)


def verify_run(board: VirtualBoard, run_path: Path) -> StreamResult:
    """Compare a run file with the samples of a board that has an AD8232 and a MAX30102."""
    sensor_codes = {"ecg": board.hardware.saadc.codes, "ppg": board.hardware.fifo_sensor.codes}
    with Run(run_path) as recorded_run:
        blocks = {name: list(recorded_run.iter_blocks(name)) for name in sensor_codes}
        assert recorded_run.start_time
        run_start_s = recorded_run.start_time.timestamp() - board.chip.loop.epoch_s
        arrival_times_s = _get_arrival_times_s(recorded_run)
        led_currents_ma = recorded_run.windows()["led_ma"].dropna().to_numpy()
    received = {name: np.concatenate([block.codes for block in blocks[name]]) for name in blocks}
    offsets = {name: _find_subarray(sensor_codes[name], received[name]) for name in blocks}
    if not board.wiring.SAFE_MODE:
        is_settled = _find_settled_samples([len(b.codes) for b in blocks["ppg"]], led_currents_ma)
        offsets["ppg"] = _find_resampled_ppg(sensor_codes["ppg"], received["ppg"], is_settled)

    ecg_blocks = blocks["ecg"]
    time_errors_s = vitals_latencies_s = waveform_latencies_s = np.empty(0)
    if offsets["ecg"] >= 0:
        boundaries = offsets["ecg"] + np.cumsum([0] + [len(block.codes) for block in ecg_blocks])
        true_times_s = np.array(board.hardware.saadc.sample_times_s)
        stored_starts_s = run_start_s + np.array([block.start_s for block in ecg_blocks])
        time_errors_s = stored_starts_s - true_times_s[boundaries[:-1]]
        if not board.radio.dropped_count and len(arrival_times_s) == len(ecg_blocks):
            vitals_latencies_s, waveform_latencies_s = (
                run_start_s + arrival_times_s.T - true_times_s[boundaries[1:] - 1]
            )
    return StreamResult(
        disconnection_count=board.radio.dropped_count,
        sample_counts={name: len(codes) for name, codes in received.items()},
        is_contiguous={name: offset >= 0 for name, offset in offsets.items()},
        windows_delivered=min(map(len, blocks.values())),
        time_errors_s=time_errors_s,
        vitals_latencies_s=vitals_latencies_s,
        waveform_latencies_s=waveform_latencies_s,
    )


def _get_arrival_times_s(recorded_run: Run) -> NDArray[np.float64]:
    """Return one row per window: the arrival times of its first and last data frames.

    Without loss, the first frame carries the vitals, and the last completes the waveform.
    """
    packets = recorded_run.packets()
    data_packets = packets[packets["to_host"].astype(bool) & (packets["kind"] != "handshake")]
    return np.asarray(data_packets.groupby("window")["time_s"].agg(["min", "max"]), np.float64)


def _find_settled_samples(
    sample_counts: list[int], led_currents_ma: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Flag the PPG samples that depend only on the sensor's codes, given each window's values.

    The resampler's history is empty at the start, and the firmware rescales it at an LED step.
    """
    is_settled = np.ones(sum(sample_counts), np.bool_)
    starts = np.cumsum([0, *sample_counts[:-1]])
    for start, step_ma in zip(starts, np.diff(led_currents_ma, prepend=0), strict=False):
        is_settled[start : start + _RESAMPLER_SETTLING_COUNT] = not step_ma
    return is_settled


def _find_resampled_ppg(
    codes: Sequence[int], received: NDArray[np.int32], is_settled: NDArray[np.bool_]
) -> int:
    """Like `_find_subarray`, after resampling all of `codes` at once as the firmware does in parts.

    The resampler's phase depends on its first input. Only the settled samples are compared.
    """
    entries = b"".join(int(code).to_bytes(3) for code in codes)
    for phase in range(_PPG_RATE_HZ // math.gcd(_PPG_RATE_HZ, RATE_HZ)):
        state = np.zeros(pircore.FIFO_STATE_LENGTH, np.int32)
        state[:6] = 3, 0, 0, _MAX_PPG_BITS, 0, _PPG_RATE_HZ
        resampled = np.empty(2 * len(codes), np.int32)
        count = pircore.capture_fifo(resampled, 0, entries[3 * phase :], state)
        first_second = received[_RESAMPLER_SETTLING_COUNT:RATE_HZ]
        index = _find_subarray(resampled[:count].tolist(), first_second)
        expected = resampled[index:count][: len(received) - _RESAMPLER_SETTLING_COUNT]
        actual = received[_RESAMPLER_SETTLING_COUNT:]
        is_complete = index >= 0 and len(expected) == len(actual)
        if is_complete and (expected == actual)[is_settled[_RESAMPLER_SETTLING_COUNT:]].all():
            return index
    return -1


def _find_subarray(codes: Sequence[int], subarray: NDArray[np.int32]) -> int:
    """Return the index at which `subarray` first occurs in `codes`, or -1."""
    return np.array(codes, subarray.dtype).tobytes().find(subarray.tobytes()) // subarray.itemsize
