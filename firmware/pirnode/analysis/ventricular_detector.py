"""Detects ventricular tachycardia, flutter and fibrillation in the ECG.

A small network scores each window from the waveform's shape and the beat detector's features. A
score is 16 * log-odds.
"""

import pircore
from pirnode.analysis.beat_detector import TRUSTED_CONFIDENCE, BeatDetector
from pirnode.assessment import is_present

# A trusted rate below this, in 0.1 bpm, rules out a ventricular tachyarrhythmia.
_MAX_EXCLUDED_HR = 900
# An episode usually continues, so the previous window adds to the score, within these limits.
_MIN_PRIOR_SCORE = -8
_MAX_PRIOR_SCORE = 32
# The lowest score of a nearly pure oscillation. The training recordings have few of those.
_SINUSOIDAL_SCORE = 16
# Chest compressions and defibrillation hide a fibrillation that continues. After a score this
# high, the detection is held until beats return or the ECG is detached, for at most 5 minutes.
_MIN_HELD_SCORE = 32
_MAX_HELD_WINDOWS = 38


class VentricularDetector:
    """Classifies consecutive windows of the ECG.

    Args:
        scratch: The work area in which `BeatDetector` leaves the ECG and its features.
        network: The weights, from `pirnode.analysis.ventricular_weights`.

    Attributes:
        is_detected: The last window showed one of these rhythms.
    """

    def __init__(self, scratch: bytearray, network: bytes) -> None:
        self.is_detected = False
        self._scratch = scratch
        self._network = network
        self._prior_score = self._held_window_count = 0

    def analyze_ecg(self, ecg: BeatDetector, is_continuous: bool) -> None:
        """Classify the window that `ecg` has just analyzed, and set `is_detected`."""
        if not is_continuous:
            self._prior_score = self._held_window_count = 0
        score = 2 * _MIN_PRIOR_SCORE
        is_excluded = ecg.confidence >= TRUSTED_CONFIDENCE and ecg.hr < _MAX_EXCLUDED_HR
        if ecg.has_features and is_present(ecg.state) and not is_excluded:
            is_sinusoidal = pircore.extract_ventricular_features(self._scratch, ecg.sqi)
            score = self._score_row() + self._prior_score
            if is_sinusoidal:
                score = max(score, _SINUSOIDAL_SCORE)
        if score >= _MIN_HELD_SCORE:
            self._held_window_count = _MAX_HELD_WINDOWS
        elif ecg.hr or not is_present(ecg.state):
            self._held_window_count = 0
        else:
            self._held_window_count = max(self._held_window_count - 1, 0)
        self.is_detected = score > 0 or self._held_window_count > 0
        self._prior_score = max(_MIN_PRIOR_SCORE, min(score // 2, _MAX_PRIOR_SCORE))

    def _score_row(self) -> int:
        """Score the feature row in the scratch area. Training overrides this to record the row."""
        return pircore.score_rows(self._scratch, self._network, pircore.VENTRICULAR_FEATURES)
