"""Detects one channel's beats and derives its heart rate, signal quality and sensor state.

The C core extracts features, and five small networks score them in turn: peaks, peaks in context
(twice), intervals and the whole window. The window's score gives the confidence in the rate. The
signal quality index (SQI) is the squared correlation of the beats.

Units: a score is 16 * log-odds, a level is 16 * log2(amplitude in ADC codes), a confidence and an
SQI are in hundredths, and a beat position is in quarter samples.
"""

from array import array

import pircore
from pirnode.assessment import (
    ABSENT,
    BEAT_STEPS_PER_SAMPLE,
    GOOD,
    LEAD_OFF,
    MAX_BEATS,
    NO_BEATS,
    NOISY,
    SATURATED,
)
from pirnode.window import MAX_SAMPLES, NOMINAL_SAMPLES, SampleChannel

# Indices into a channel's tuple of networks.
PEAK_STAGE = 0
CONTEXT_STAGE = 1
RESCORE_STAGE = 2
INTERVAL_STAGE = 3
WINDOW_STAGE = 4

_MIN_CANDIDATE_SCORE = -64
# If any peak's context score is closer to 0 than this, all peaks are rescored.
_RESCORE_MARGIN = 24
_MIN_BEAT_SCORE = -8
_MIN_INTERVAL_SCORE = -10
# 200 ms.
_REFRACTORY_STEPS = 100
_NO_PREVIOUS_BEAT = -1000
# The logistic function in hundredths, for scores from -32 in steps of 4.
_LOGISTIC_TABLE = (
    b"\x0c\x0f\x12\x16\x1b\x20\x26\x2c\x32\x38\x3e\x44\x49\x4e\x52\x55"
    b"\x58\x5a\x5c\x5e\x5f\x60\x61\x62\x62\x63\x63\x63\x63\x63\x64"
)

# Minimum confidence to update the beat templates, and to initialize them while they are empty.
TRUSTED_CONFIDENCE = 92
_MIN_INITIAL_CONFIDENCE = 75
# Minimum confidence to report a rate, indexed by pircore.KIND_ECG and pircore.KIND_PPG.
_MIN_REPORTED_CONFIDENCE = (48, 65)
# That minimum falls by 1 for this many units of interval dispersion.
_DISPERSION_PER_CONFIDENCE = 7

# Confidence in the templates rises with each trusted window and decays with any other.
_MAX_TEMPLATE_CONFIDENCE = 64
_TEMPLATE_CONFIDENCE_INCREMENT = 24
_TEMPLATE_CONFIDENCE_DECREMENT = 1
# Weight of a trusted window in the templates, in 64ths.
_TEMPLATE_UPDATE_WEIGHT = 12

# The networks distrust shapes that they were not trained on, such as wide notched complexes. ECG
# beats that pass Orphanidou's rules and exceed the other peaks get _CONSISTENT_CONFIDENCE.
# The interval ratio is in percent.
_CONSISTENT_CONFIDENCE = 78
_MIN_CONSISTENT_SQI = 88
_MIN_CONSISTENT_BEAT_COUNT = 4
_MAX_CONSISTENT_INTERVAL_RATIO = 220
_MIN_CONSISTENT_LEVEL_MARGIN = 16

# A signal with less than this of STAT_EVEN_HARMONICS is symmetric, like flicker or vibration.
_MIN_EVEN_HARMONICS = 20
# A systolic upstroke lasts under 250 ms. Breaths, and the cardiac ripple on a respiration signal,
# rise for longer and by a smaller share of the range.
_MAX_UPSTROKE_WIDTH = 200
# A strong diastolic wave may also be the weak pulse of bigeminy, at twice the reported rate.
_DIASTOLIC_WAVE_CONFIDENCE = 75
_MAX_REGULAR_INTERVAL_RATIO = 130
# This many pacing spikes without a response, in a window without a rate, mean loss of capture.
_MIN_UNCAPTURED_SPIKES = 3

# ECG peaks below this level (about 8 codes) are rejected if the signal spans more codes than this.
_MIN_ECG_PEAK_LEVEL = 52
_MAX_LOW_LEVEL_PEAK_TO_PEAK = 48
# A rate requires at least 2 s of samples.
_MIN_SAMPLE_COUNT = 250
# A floating input's mean step between samples is at least full scale divided by this.
_FLOATING_INPUT_DIVISOR = 11
# NO_BEATS requires peaks this far below the last trusted level (a factor of 4).
_NO_BEATS_LEVEL_DROP = 32
# The references for NO_BEATS before any trusted window: only the signal's range is tested.
_INITIAL_PEAK_LEVEL = 1000
_INITIAL_PEAK_TO_PEAK = 16


class BeatDetector:
    """Analyzes consecutive windows of one channel.

    Args:
        scratch: A work area of `pircore.SCRATCH_BYTES`.
        kind: `pircore.KIND_ECG` or `pircore.KIND_PPG`.
        networks: The weights for each stage, from `pirnode.analysis.weights`.

    Attributes:
        state, hr, confidence, sqi, beats, beat_count: The last window's results, in `Assessment`'s
            units. `confidence` and `sqi` are 0 without a rate.
        has_features: The scratch area holds the last window's signal and features.
        is_irregular: The intervals of the last window with a rate differed by more than 30 %.
        is_inverted: The signal is analyzed with its polarity reversed.
    """

    def __init__(self, scratch: bytearray, kind: int, networks: tuple[bytes, ...]) -> None:
        self.state = ABSENT
        self.hr = 0
        self.confidence = 0
        self.sqi = 0
        self.beats = array("h", range(MAX_BEATS))
        self.beat_count = 0
        self.has_features = self.is_inverted = self.is_irregular = False
        self._scratch = scratch
        self._kind = kind
        self._networks = networks
        self._tail_samples = array("i", range(pircore.TAIL_SAMPLES))
        self._template_state = array("h", range(pircore.TEMPLATE_STATE_LENGTH))
        self._signal_stats = array("i", range(pircore.STAT_COUNT))
        self._has_tail = False
        self._gain = self._template_confidence = self._slope_asymmetry = 0
        self._screened_count = 0
        self._last_beat = _NO_PREVIOUS_BEAT
        self._reset_levels()

    def analyze_channel(self, channel: SampleChannel, is_continuous: bool) -> None:
        """Analyze one window of `channel`, and store the results in the attributes.

        Args:
            channel: The window's samples.
            is_continuous: False if the samples do not follow the previous call's.
        """
        self.hr = self.confidence = self.sqi = self.beat_count = 0
        self.has_features = False
        has_tail = is_continuous and self._has_tail and channel.gain == self._gain
        self._has_tail = channel.count > 0 and not channel.lead_off
        if not is_continuous or channel.lead_off:
            self._template_confidence = self._slope_asymmetry = 0
        if not has_tail:
            self._gain = channel.gain
            self._reset_levels()
        if not self._has_tail:
            # The templates outlast a sensor that is switched off for a few windows.
            self._decay_templates()
            self.state = LEAD_OFF if channel.lead_off else ABSENT
            return
        stats = self._signal_stats
        valid_count = pircore.preprocess_signal(
            self._scratch,
            self._kind,
            channel.samples,
            channel.count,
            self._tail_samples,
            has_tail,
            stats,
        )
        min_code, max_code = stats[pircore.STAT_MIN_CODE], stats[pircore.STAT_MAX_CODE]
        # The 8-bit format reserves code 0 for missing samples, so its lower limit is 1.
        at_adc_limit = min_code <= 1 or max_code == (1 << channel.bits) - 1
        if valid_count < _MIN_SAMPLE_COUNT or min_code == max_code:
            self.state = SATURATED if at_adc_limit and min_code == max_code else ABSENT
        else:
            self.has_features = True
            confidence = self._apply_shape_rules(self._detect_beats(channel), channel)
            is_clipped = 4 * stats[pircore.STAT_EXTREME_COUNT] > valid_count
            self._classify_signal(confidence, channel, at_adc_limit, is_clipped)
        self._last_beat = max(
            self._last_beat - BEAT_STEPS_PER_SAMPLE * channel.count, _NO_PREVIOUS_BEAT
        )

    def reject_rate(self) -> None:
        """Discard the last window's rate, because other evidence contradicts it."""
        self.hr = self.confidence = self.sqi = 0
        self.state = NOISY

    def _decay_templates(self) -> None:
        self._template_confidence = max(
            self._template_confidence - _TEMPLATE_CONFIDENCE_DECREMENT, 0
        )

    def _reset_levels(self) -> None:
        self._trusted_peak_level = _INITIAL_PEAK_LEVEL
        self._trusted_peak_to_peak = _INITIAL_PEAK_TO_PEAK
        self._last_beat = _NO_PREVIOUS_BEAT

    def _score_rows(self, stage: int, feature_count: int, row_count: int) -> int:
        """Score the feature rows in the scratch area, and return the score nearest 0.

        Training overrides this method to record the `row_count` rows.
        """
        return pircore.score_rows(self._scratch, self._networks[stage], feature_count)

    def _detect_beats(self, channel: SampleChannel) -> int:
        """Fill `beats` and return the probability that the rate is within 5 bpm."""
        scratch, stats = self._scratch, self._signal_stats
        # A PPG pulse rises faster than it falls, so a negative average means reversed polarity.
        self._slope_asymmetry += (
            4 * stats[pircore.STAT_SLOPE_ASYMMETRY] - self._slope_asymmetry // 4
        )
        self.is_inverted = self._slope_asymmetry < 0
        peak_count = pircore.extract_peak_features(scratch, self.is_inverted, stats)
        self._score_rows(PEAK_STAGE, pircore.PEAK_FEATURES, peak_count)
        self._screened_count = pircore.screen_peaks(scratch, channel.samples)
        for stage in (CONTEXT_STAGE, RESCORE_STAGE):
            peak_count = pircore.extract_context_features(
                scratch,
                _MIN_CANDIDATE_SCORE,
                self._template_state,
                self._template_confidence,
                stage == RESCORE_STAGE,
            )
            score = self._score_rows(stage, pircore.CONTEXT_FEATURES, peak_count)
            if abs(score) >= _RESCORE_MARGIN or not self._networks[RESCORE_STAGE]:
                break
        beat_count = pircore.extract_interval_features(
            scratch, _MIN_BEAT_SCORE, _REFRACTORY_STEPS, self.beats
        )
        self._score_rows(INTERVAL_STAGE, pircore.INTERVAL_FEATURES, beat_count - 1)
        pircore.extract_window_features(scratch, _MIN_INTERVAL_SCORE, stats)
        score = self._score_rows(WINDOW_STAGE, pircore.WINDOW_FEATURES, 1)
        if beat_count:
            self._drop_duplicate_beats(beat_count)
        return _LOGISTIC_TABLE[max(0, min((score + 34) >> 2, len(_LOGISTIC_TABLE) - 1))]

    def _apply_shape_rules(self, confidence: int, channel: SampleChannel) -> int:
        """Return `confidence` corrected for the beats' shapes, and set `sqi`."""
        stats = self._signal_stats
        self.sqi = pircore.measure_beats(self._scratch, channel.samples, stats)
        if stats[pircore.STAT_EVEN_HARMONICS] < _MIN_EVEN_HARMONICS:
            return 0
        if self._kind == pircore.KIND_PPG:
            width = stats[pircore.STAT_UPSTROKE_WIDTH] - 4 * stats[pircore.STAT_PULSE_SHARE] // 5
            return 0 if width > _MAX_UPSTROKE_WIDTH else confidence
        if (
            confidence < _CONSISTENT_CONFIDENCE
            and self.sqi >= _MIN_CONSISTENT_SQI
            and self.beat_count >= _MIN_CONSISTENT_BEAT_COUNT
            and stats[pircore.STAT_INTERVAL_RATIO] <= _MAX_CONSISTENT_INTERVAL_RATIO
            and stats[pircore.STAT_LEVEL_MARGIN] >= _MIN_CONSISTENT_LEVEL_MARGIN
        ):
            return _CONSISTENT_CONFIDENCE
        return confidence

    def _drop_duplicate_beats(self, beat_count: int) -> None:
        """Remove the beats in the overlap with the previous window that it already reported."""
        beats = self.beats
        first_new = 0
        while first_new < beat_count - 1 and beats[first_new] < self._last_beat + _REFRACTORY_STEPS:
            first_new += 1
        self._last_beat = beats[beat_count - 1]
        self.beat_count = beat_count - first_new
        pircore.copy_bytes(beats, 0, beats, 2 * first_new, 2 * self.beat_count)

    def _classify_signal(
        self, confidence: int, channel: SampleChannel, at_adc_limit: bool, is_clipped: bool
    ) -> None:
        """Set `hr`, `confidence` and `state`, and update the templates if the window is trusted."""
        stats, template_confidence = self._signal_stats, self._template_confidence
        rate, peak_level = stats[pircore.STAT_HEART_RATE], stats[pircore.STAT_PEAK_LEVEL]
        peak_to_peak = stats[pircore.STAT_MAX_CODE] - stats[pircore.STAT_MIN_CODE]
        is_ecg = self._kind == pircore.KIND_ECG
        # Correct for a sensor with its own clock, whose sample count in 8 s is not nominal.
        if channel.count >= 2 * NOMINAL_SAMPLES - MAX_SAMPLES:
            rate = rate * channel.count // NOMINAL_SAMPLES
        is_floating = (
            _FLOATING_INPUT_DIVISOR * stats[pircore.STAT_MEAN_ABS_DIFFERENCE] >> channel.bits
        )
        if (
            peak_level < _MIN_ECG_PEAK_LEVEL
            and peak_to_peak > _MAX_LOW_LEVEL_PEAK_TO_PEAK
            and is_ecg
        ):
            rate = 0
        if rate and confidence >= (
            TRUSTED_CONFIDENCE if template_confidence else _MIN_INITIAL_CONFIDENCE
        ):
            pircore.update_templates(
                self._scratch,
                self._template_state,
                _TEMPLATE_UPDATE_WEIGHT if template_confidence else 64,
            )
            self._template_confidence = min(
                template_confidence + _TEMPLATE_CONFIDENCE_INCREMENT, _MAX_TEMPLATE_CONFIDENCE
            )
            self._trusted_peak_level = peak_level
            self._trusted_peak_to_peak = (
                min(peak_to_peak, self._trusted_peak_to_peak * 5 // 4)
                if template_confidence
                else peak_to_peak
            )
        else:
            self._decay_templates()
            # With an irregular rhythm the previous rate is a poor substitute for this one, so a
            # lower confidence is accepted.
            margin = (
                self._template_state[pircore.TEMPLATE_DISPERSION_INDEX]
                // _DISPERSION_PER_CONFIDENCE
            )
            if confidence < (
                _MIN_INITIAL_CONFIDENCE
                if is_floating
                else _MIN_REPORTED_CONFIDENCE[self._kind] - margin
            ):
                rate = 0
        if rate:
            self.hr, self.confidence = rate, confidence
            self.is_irregular = stats[pircore.STAT_INTERVAL_RATIO] > _MAX_REGULAR_INTERVAL_RATIO
            if self._screened_count and not is_ecg:
                self.confidence = min(confidence, _DIASTOLIC_WAVE_CONFIDENCE)
        else:
            self.sqi = 0
        if is_clipped and at_adc_limit:
            self.state = SATURATED
        elif rate:
            self.state = GOOD
        elif is_floating:
            self.state = ABSENT
        elif (self._screened_count >= _MIN_UNCAPTURED_SPIKES and is_ecg) or (
            peak_level < self._trusted_peak_level - _NO_BEATS_LEVEL_DROP
            and 2 * peak_to_peak <= 3 * self._trusted_peak_to_peak
        ):
            self.state = NO_BEATS
        else:
            self.state = SATURATED if is_clipped else NOISY
