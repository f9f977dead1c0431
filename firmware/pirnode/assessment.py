"""The result of analyzing one window: heart rate, signal quality, sensor states and beats."""

from array import array

# Sensor states. The values are part of the wire format.
GOOD = 0
ABSENT = 1
LEAD_OFF = 2
SATURATED = 3
NOISY = 4
NO_BEATS = 5
OFF = 6

# The value of `Assessment.motion_mg` without an accelerometer.
UNKNOWN_MOTION = -1

MAX_BEATS = 40
# Beat positions have sub-sample resolution (2 ms), which heart-rate variability requires.
BEAT_STEPS_PER_SAMPLE = 4


def is_present(state: int) -> bool:
    """Return whether a sensor in `state` is on, connected and in contact with the body."""
    return state != ABSENT and state != LEAD_OFF and state != OFF


class Assessment:
    """One window's vitals and beats.

    Attributes:
        hr: Heart rate in 0.1 bpm, or 0 if there is no reliable estimate.
        hr_confidence: The probability that `hr` is within 5 bpm, 0 to 100; 0 without a rate.
        confidence_ecg: The same probability for the ECG's own rate.
        confidence_ppg: The same probability for the PPG's own rate.
        emergency: True if the window may show a life-threatening rhythm.
        motion_mg: RMS acceleration without gravity in 0.001 g, or `UNKNOWN_MOTION`.
        sqi_ecg: The ECG's signal quality index, 0 to 100.
        sqi_ppg: The PPG's signal quality index, 0 to 100.
        piv: Physiological information value, 0 to 75.
        state_ecg: The ECG's sensor state, such as `GOOD`.
        state_ppg: The PPG's sensor state.
        beats: Beat positions from the window's first sample, in 1/`BEAT_STEPS_PER_SAMPLE` samples
            of their source channel. A beat at the end of the previous window that was only
            detected in this one has a negative position.
        beat_count: The number of valid elements in `beats`.
        beats_from_ppg: True if `beats` were detected in the PPG, False for the ECG.
    """

    def __init__(self) -> None:
        self.hr = 0
        self.hr_confidence = 0
        self.confidence_ecg = 0
        self.confidence_ppg = 0
        self.emergency = False
        self.motion_mg = UNKNOWN_MOTION
        self.sqi_ecg = 0
        self.sqi_ppg = 0
        self.piv = 0
        self.state_ecg = ABSENT
        self.state_ppg = ABSENT
        self.beats = array("h", range(MAX_BEATS))
        self.beat_count = 0
        self.beats_from_ppg = False
