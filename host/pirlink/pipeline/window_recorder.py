"""Writes received windows, and the results that the host derives from them, to the run file."""

import json
import logging
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from pirlink.models.latency import VITALS_DEADLINE_S
from pirlink.physiology.pulse_arrival import compute_pulse_arrival_ms
from pirlink.pipeline.ordered_analysis import AnalysisInput, AnalysisResult, OrderedAnalysis
from pirlink.receiver import Waveform, WindowReceived
from pirlink.rhythm.host_analyzer import WindowAnalysis, WindowSamples
from pirlink.runfile.schema import CHANNELS, STATES
from pirlink.runfile.writer import RunWriter
from pirlink.samples import ACCEL_CHANNELS, WINDOW_S
from pirnode.assessment import BEAT_STEPS_PER_SAMPLE, GOOD, OFF, Assessment, is_present
from pirnode.window import ACCEL_BITS, LED_CURRENT_STEP_UA, MIN_BITS
from pirnode.wire.vitals import DROPPED, FOR_EDGE, OMITTED, Vitals

if TYPE_CHECKING:
    from pirlink.rhythm import RhythmReader

logger = logging.getLogger(__name__)

_STATUSES_WITH_SAMPLES = ("on_time", "late", "partial")
_STATUSES_WITHOUT_SAMPLES = {OMITTED: "omitted", DROPPED: "dropped"}
# Limits how long one arrival can delay the link's feedback.
_MAX_RECOMPUTED_PER_ARRIVAL = 16
_WARM_UP_WINDOW_COUNT = 256


def get_vitals_columns(vitals: Vitals) -> dict[str, object]:
    """Convert `vitals` from wire units to columns of the `windows` table."""
    return {
        "node_hr_bpm": vitals.hr / 10 or None,
        "hr_confidence": vitals.hr_confidence / 100 if vitals.hr else None,
        "emergency": vitals.emergency,
        "sqi_ecg": vitals.sqi_ecg / 100,
        "sqi_ppg": vitals.sqi_ppg / 100,
        "state_ecg": STATES[vitals.state_ecg],
        "state_ppg": STATES[vitals.state_ppg],
        "present_ecg": is_present(vitals.state_ecg),
        "present_ppg": is_present(vitals.state_ppg),
        "piv": vitals.piv / 100,
        "battery": vitals.battery_percent / 100,
    }


class WindowRecorder:
    """Stores each window's vitals, samples, beats and rhythm reading.

    Args:
        writer: The run file's writer. The caller commits.
        deadline_s: The maximum delay of an `on_time` waveform.
        rhythm: The rhythm model, or None to store no readings.
    """

    def __init__(self, writer: RunWriter, deadline_s: float, rhythm: "RhythmReader | None") -> None:
        self._writer = writer
        self.deadline_s = deadline_s
        self._has_rhythm_reader = rhythm is not None
        self._analysis = OrderedAnalysis(rhythm)

    def restore_history(self, backlog_count: int = 0) -> None:
        """Rebuild the analysis state from the run file, when resuming a run on a board.

        The first `_WARM_UP_WINDOW_COUNT` windows only let the state converge. The readings of the
        rest are rewritten, which completes any recomputation that the interruption left pending.
        Any of the last `backlog_count` windows may still arrive, so they are covered as well.
        """
        window_count = 2 * _WARM_UP_WINDOW_COUNT + max(0, backlog_count)
        stored = list(self._writer.get_latest_waveforms(window_count))
        logger.debug("Restoring the analysis state from %d stored windows", len(stored))
        warm_up_count = _WARM_UP_WINDOW_COUNT if len(stored) == window_count else 0
        for position, (row, channels) in enumerate(stored):
            (ecg, ecg_bits), (ppg, ppg_bits) = (channels.get(n, (None, MIN_BITS)) for n in CHANNELS)
            axes = [channels[name][0] for name in ACCEL_CHANNELS if name in channels]
            accel = np.array(axes) if axes else None
            ppg_gain = round(1000 * (row["led_ma"] or 0) / LED_CURRENT_STEP_UA)
            samples = WindowSamples(
                ecg, ppg, ecg_bits, ppg_bits, bool(row["continuous"]), accel, ppg_gain
            )
            result = self._analysis.add_window(
                AnalysisInput(row["window"], samples, _parse_vitals_columns(row))
            )
            if position >= warm_up_count:
                self._write_result(result)

    def flush_pending(self, max_window_count: int | None = None) -> None:
        """Recompute and store the windows that backfill has affected; by default all of them."""
        for result in islice(self._analysis.recompute_stale_windows(), max_window_count):
            logger.debug("Recomputed window %d after backfill", result.window.window_index)
            self._write_result(result)

    def record_window(
        self, index: int, boot_id: str, event: WindowReceived, delay_s: float
    ) -> str | None:
        """Store the parts of `event` that are new, and analyze its waveform.

        Args:
            index: The window's index in the run.
            boot_id: The ID of the node's boot that produced the window.
            event: The received vitals and optional waveform. It may be a duplicate.
            delay_s: The time from the end of the window to this event.

        Returns:
            The value written to the `waveform` column, or None if it was not written.
        """
        vitals_status, previous_status, live_channels = self._writer.get_window_status(index)
        vitals, waveform = event.vitals, event.waveform
        columns: dict[str, object] = {}
        if vitals_status == "missing":
            columns = get_vitals_columns(vitals)
            columns["hr_bpm"] = columns["node_hr_bpm"]
            columns["boot_id"] = boot_id
            columns["vitals"] = "on_time" if delay_s <= VITALS_DEADLINE_S else "late"
            columns["vitals_ms"] = round(1000 * delay_s, 3)
        status = None
        if previous_status not in _STATUSES_WITH_SAMPLES:
            status = _STATUSES_WITHOUT_SAMPLES.get(vitals.waveform_status)
            if waveform:
                columns |= self._write_samples(index, waveform)
                columns["waveform_ms"] = round(1000 * delay_s, 3)
                status = "on_time" if delay_s <= self.deadline_s else "late"
                states = vitals.state_ecg, vitals.state_ppg
                if any(
                    live_channels >> n & 1 and waveform.codes[n] is None and states[n] != OFF
                    for n in (0, 1)
                ):
                    status = "partial"
        if status:
            columns["waveform"] = status
        if columns:
            self._writer.update_window(index, columns)
        if status:
            self._analyze_window(index, vitals, waveform)
        self.flush_pending(_MAX_RECOMPUTED_PER_ARRIVAL)
        return status

    def _write_samples(self, index: int, waveform: Waveform) -> dict[str, object]:
        """Store the samples and the node's beats, and return the waveform's `windows` columns."""
        header = waveform.header
        columns: dict[str, object] = {
            "payload_bytes": waveform.payload_bytes,
            "overruns": header.overrun_count,
            "continuous": header.is_continuous,
            "battery": header.battery_percent / 100,
            "motion_g": None if header.motion_mg < 0 else header.motion_mg / 1000,
            "ppg_level": header.ppg_level,
            "led_ma": header.gains[1] * LED_CURRENT_STEP_UA / 1000 or None,
            "rssi_dbm": header.rssi_dbm or None,
        }
        for position, name in enumerate(CHANNELS):
            if (codes := waveform.codes[position]) is not None:
                self._writer.insert_samples(index, name, waveform.bits[position], codes)
                columns[f"max_error_{name}"] = self._compute_max_error(position, waveform)
        if waveform.accel is not None:
            self._writer.set_metadata({"has_accel": True})
            for name, codes in zip(ACCEL_CHANNELS, waveform.accel, strict=True):
                self._writer.insert_samples(index, name, ACCEL_BITS, codes)
        if waveform.crash_report:
            self._writer.insert_crash_report(index, waveform.crash_report)
            logger.warning("The board reports an earlier failure:\n%s", waveform.crash_report)
        if waveform.beats is not None:
            sample_count = header.sample_counts[header.beats_from_ppg]
            self._write_beats(index, waveform.beats.tolist(), header.beats_from_ppg, sample_count)
        return columns

    def _compute_max_error(self, position: int, waveform: Waveform) -> float | None:
        """Return the bound on the coding error of `CHANNELS[position]`, in the channel's unit."""
        error_codes: float = waveform.header.max_errors[position]
        if dropped_bits := waveform.header.bits[position] - waveform.bits[position]:
            # A truncated code stands for its range's midpoint, and the lowest range is sent as 1.
            error_codes += 1.5 * 2**dropped_bits - 0.5
        if not error_codes:
            return 0.0
        info = self._writer.get_metadata(CHANNELS[position])
        return error_codes * abs(info["step"]) if info else None

    def _analyze_window(self, index: int, vitals: Vitals, waveform: Waveform | None) -> None:
        if waveform is None or (waveform.beats is not None and not self._has_rhythm_reader):
            self._analysis.skip_window(index)
            return
        samples = WindowSamples(
            *waveform.codes,
            *waveform.bits,
            waveform.header.is_continuous,
            waveform.accel,
            waveform.header.gains[1],
        )
        is_single_shot = waveform.beats is None
        is_edge = is_single_shot and vitals.waveform_status == FOR_EDGE
        window = AnalysisInput(index, samples, vitals, is_single_shot, is_edge)
        self._write_result(self._analysis.add_window(window))

    def _write_result(self, result: AnalysisResult) -> None:
        window, analysis, reading = result
        assessment = analysis.assessment
        if window.is_single_shot:
            codes = window.samples.ppg if assessment.beats_from_ppg else window.samples.ecg
            sample_count = 0 if codes is None else len(codes)
            self._writer.delete_beats(window.window_index)
            self._write_beats(
                window.window_index,
                assessment.beats.tolist(),
                assessment.beats_from_ppg,
                sample_count,
            )
        if window.samples.ecg is not None and window.samples.ppg is not None:
            self._write_sensor_pair(window, analysis)
        if window.is_edge:
            self._writer.update_window(window.window_index, {"hr_bpm": assessment.hr / 10 or None})
        if reading:
            explanation = json.dumps(reading.explanation, separators=(",", ":"))
            labels = reading.rhythm, reading.group, reading.level
            self._writer.insert_reading(
                (window.window_index, *labels, reading.confidence, reading.deferred, explanation)
            )

    def _write_sensor_pair(self, window: AnalysisInput, analysis: WindowAnalysis) -> None:
        """Store the beats of the sensor that did not give the rate, and the pulse arrival time."""
        assessment, samples, times_s = analysis.assessment, window.samples, {}
        assert samples.ecg is not None and samples.ppg is not None
        for channel, codes, beats, states in (
            (
                "ecg",
                samples.ecg,
                analysis.ecg_beats,
                (assessment.state_ecg, window.vitals.state_ecg),
            ),
            (
                "ppg",
                samples.ppg,
                analysis.ppg_beats,
                (assessment.state_ppg, window.vitals.state_ppg),
            ),
        ):
            if states == (GOOD, GOOD):
                times_s[channel] = (beats * (WINDOW_S / len(codes))).round(4)
        offsets_s = {channel: values.tolist() for channel, values in times_s.items()}
        self._writer.replace_secondary_beats(window.window_index, offsets_s)
        arrival_ms = None
        if len(times_s) == len(CHANNELS):
            arrival_ms = compute_pulse_arrival_ms(
                times_s["ecg"], times_s["ppg"], samples.ppg, analysis.is_ppg_inverted
            )
        self._writer.update_window(window.window_index, {"pulse_arrival_ms": arrival_ms})

    def _write_beats(self, index: int, beats: list[int], is_ppg: bool, sample_count: int) -> None:
        if beats and sample_count:
            step_s = WINDOW_S / (sample_count * BEAT_STEPS_PER_SAMPLE)
            self._writer.insert_beats(
                index, CHANNELS[is_ppg], (round(beat * step_s, 4) for beat in beats)
            )


def _parse_vitals_columns(row: dict[str, Any]) -> Assessment:
    """Invert `get_vitals_columns`, for the fields that the rhythm model uses."""
    assessment = Assessment()
    assessment.hr = round(10 * (row["node_hr_bpm"] or 0))
    assessment.state_ecg = STATES.index(row["state_ecg"])
    assessment.state_ppg = STATES.index(row["state_ppg"])
    return assessment
