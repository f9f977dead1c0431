"""Computes the heart rate, signal quality and PIV of one window of samples."""

import pircore
from pirnode.analysis.beat_detector import BeatDetector
from pirnode.analysis.pulse_tracker import PulseTracker, measure_motion
from pirnode.analysis.ventricular_detector import VentricularDetector
from pirnode.analysis.ventricular_weights import VENTRICULAR_NETWORK
from pirnode.analysis.weights import ECG_NETWORKS, PPG_NETWORKS
from pirnode.assessment import NO_BEATS, NOISY, OFF, Assessment
from pirnode.window import PPG_OFF, Window

# The ECG has better beat timing, so the PPG is selected only if its confidence is this much higher.
_PPG_CONFIDENCE_MARGIN = 10
# Two rates that differ by more than this, in 0.1 bpm, cannot both be correct.
_MAX_RATE_DIFFERENCE = 50
# In that case a channel with at least _HIGH_CONFIDENCE overrides one below _LOW_CONFIDENCE.
# Otherwise the disagreement is unresolved, and limits the confidence.
_HIGH_CONFIDENCE = 90
_LOW_CONFIDENCE = 80
_DISPUTED_CONFIDENCE = 60
# The limit for pulses in motion that the spectrum does not confirm.
_UNCONFIRMED_CONFIDENCE = 75
# A heart rate at or beyond these limits, in 0.1 bpm, is a possible emergency.
_BRADYCARDIA_HR = 400
_TACHYCARDIA_HR = 1500
# Sinus tachycardia in exercise reaches this rate.
_EXERCISE_TACHYCARDIA_HR = 2000
# RMS acceleration in 0.001 g that disturbs a wrist PPG, and that shows walking or running.
_MIN_DISTURBING_MOTION_MG = 40
_MIN_EXERCISE_MOTION_MG = 150
# A confident pulse below this rate shows that an ECG which resembles fibrillation is an artifact.
_MAX_PERFUSING_HR = 1000


def compute_piv(sqi_ecg: int, sqi_ppg: int, rate_difference: int) -> int:
    """Compute the physiological information value (Krishnan K. et al., arXiv:2609.00435).

    PIV = max(0, 0.75 * sum(sqi ** 2) / sum(sqi) - 0.25 * rate_difference / 140 bpm).

    Args:
        sqi_ecg: The ECG's signal quality index, 0 to 100; 0 if the sensor is absent.
        sqi_ppg: The PPG's signal quality index, likewise.
        rate_difference: The absolute difference of the two heart rates, in 0.1 bpm.

    Returns:
        The PIV in hundredths, rounded to nearest.
    """
    sqi_sum = sqi_ecg + sqi_ppg
    if not sqi_sum:
        return 0
    numerator = 42 * (sqi_ecg * sqi_ecg + sqi_ppg * sqi_ppg) - rate_difference * sqi_sum
    return max(0, (numerator + 28 * sqi_sum) // (56 * sqi_sum))


class WindowAnalyzer:
    """Detects beats in each channel, then selects the heart rate and beats of the better one.

    Args:
        scratch: A work area of `pircore.SCRATCH_BYTES`. Other code may use it between calls.

    Attributes:
        components: The objects that carry state from one window to the next.
    """

    def __init__(self, scratch: bytearray) -> None:
        self.ecg = BeatDetector(scratch, pircore.KIND_ECG, ECG_NETWORKS)
        self.ppg = BeatDetector(scratch, pircore.KIND_PPG, PPG_NETWORKS)
        self.ventricular = VentricularDetector(scratch, VENTRICULAR_NETWORK)
        self.tracker = PulseTracker(scratch)
        self.components = self.ecg, self.ppg, self.ventricular, self.tracker
        self._assessment = Assessment()

    def analyze_window(self, window: Window) -> Assessment:
        """Analyze the next window and update the detectors' state.

        Args:
            window: Both channels' samples. `window.is_continuous = False` resets the state.

        Returns:
            The window's vitals and beats. To avoid allocation, every call returns the same
            object and overwrites its fields.
        """
        ecg, ppg, result = self.ecg, self.ppg, self._assessment
        ecg.analyze_channel(window.ecg, window.is_continuous)
        # Each step reads the scratch area of the step before it.
        self.ventricular.analyze_ecg(ecg, window.is_continuous)
        ppg.analyze_channel(window.ppg, window.is_continuous)
        result.motion_mg = measure_motion(window.accel)
        self._correct_for_motion(window)
        use_ppg = ppg.confidence > (ecg.confidence + _PPG_CONFIDENCE_MARGIN if ecg.hr else 0)
        best, other = (ppg, ecg) if use_ppg else (ecg, ppg)
        result.hr_confidence = best.confidence
        rate_difference = abs(ecg.hr - ppg.hr) if other.hr else 0
        if rate_difference > _MAX_RATE_DIFFERENCE:
            if best.confidence >= _HIGH_CONFIDENCE and other.confidence < _LOW_CONFIDENCE:
                other.reject_rate()
                rate_difference = 0
            # In an irregular rhythm, some beats eject too little blood to give a pulse.
            elif use_ppg or not ecg.is_irregular or 3 * rate_difference > ecg.hr:
                result.hr_confidence = min(best.confidence, _DISPUTED_CONFIDENCE)
        result.beat_count = best.beat_count if best.hr else 0
        result.hr = best.hr
        result.confidence_ecg = ecg.confidence
        result.confidence_ppg = ppg.confidence
        result.sqi_ecg = ecg.sqi
        result.sqi_ppg = ppg.sqi
        result.emergency = self._is_emergency()
        result.piv = compute_piv(ecg.sqi, ppg.sqi, rate_difference)
        result.state_ecg = ecg.state
        result.state_ppg = OFF if window.ppg_level == PPG_OFF else ppg.state
        result.beats_from_ppg = use_ppg
        pircore.copy_bytes(result.beats, 0, best.beats, 0, 2 * best.beat_count)
        return result

    def _correct_for_motion(self, window: Window) -> None:
        """Check the PPG's rate against the acceleration, and replace it by the tracked rate."""
        ecg, ppg, tracker = self.ecg, self.ppg, self.tracker
        if not window.is_continuous:
            tracker.restart_tracking(0)
        is_moving = self._assessment.motion_mg >= _MIN_DISTURBING_MOTION_MG
        if ecg.confidence >= _HIGH_CONFIDENCE:
            # Tracking doubles the cost of the analysis, and cannot improve on a clean ECG.
            if is_moving and ppg.hr and abs(ecg.hr - ppg.hr) > _MAX_RATE_DIFFERENCE:
                ppg.reject_rate()
            tracker.restart_tracking(ecg.hr)
        elif (
            is_moving
            and (ppg.hr or ppg.state == NOISY)
            and window.accel[0].count >= pircore.MIN_MOTION_SAMPLES
        ):
            tracker.track_pulse(window.accel)
            self._merge_pulse_rates()
        else:
            tracker.restart_tracking(ppg.hr if ppg.confidence >= _LOW_CONFIDENCE else 0)

    def _merge_pulse_rates(self) -> None:
        """Keep the PPG's beats if they are not motion; otherwise substitute the tracked rate."""
        ppg, tracker = self.ppg, self.tracker
        is_same_rate = ppg.hr and abs(tracker.hr - ppg.hr) <= _MAX_RATE_DIFFERENCE
        has_distinct_pulses = ppg.confidence >= max(tracker.confidence, _LOW_CONFIDENCE)
        if has_distinct_pulses and not tracker.is_motion_rate(ppg.hr):
            # An irregular rhythm has distinct pulses, but no spectral peak.
            if not is_same_rate:
                ppg.confidence = min(ppg.confidence, _UNCONFIRMED_CONFIDENCE)
                tracker.restart_tracking(ppg.hr)
            return
        if not is_same_rate:
            ppg.reject_rate()
            ppg.beat_count = 0
        ppg.hr, ppg.confidence = tracker.hr, tracker.confidence

    def _is_emergency(self) -> bool:
        ecg, ppg, hr = self.ecg, self.ppg, self._assessment.hr
        if self.ventricular.is_detected and (
            ppg.confidence < _HIGH_CONFIDENCE or ppg.hr >= _MAX_PERFUSING_HR
        ):
            return True
        if hr:
            is_exercising = self._assessment.motion_mg >= _MIN_EXERCISE_MOTION_MG
            max_hr = _EXERCISE_TACHYCARDIA_HR if is_exercising else _TACHYCARDIA_HR
            return not _BRADYCARDIA_HR < hr < max_hr
        return ecg.state == NO_BEATS or ppg.state == NO_BEATS
