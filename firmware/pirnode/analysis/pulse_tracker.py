"""Tracks the pulse rate in the PPG's spectrum while motion hides the individual pulses.

The accelerometer's spectrum predicts the artifact, as in the Wiener filter of Temko (IEEE Trans
Biomed Eng 64(9), 2017). A Bayes filter over the rate joins the windows. Rates are in 0.1 bpm, and
a prominence is a bin's power over that of noise and motion, in 64ths.
"""

from array import array

import pircore
from pirnode.assessment import UNKNOWN_MOTION
from pirnode.window import ACCEL_CODES_PER_G, SampleChannel

_RATE_PER_FOUR_BINS = 75
_BELIEF_ONE = 1 << 20
# The rate is the mean of the bins within this radius of the peak, which is about 5 bpm.
_RADIUS_BINS = 2
# The highest peaks of noise have a prominence of about 4. A pulse must exceed that on average.
_NOISE_PROMINENCE = 3 * 64
_MIN_MEAN_PROMINENCE = 5 * 64
_MIN_CONFIDENCE = 25
# A peak is certain only at this prominence. The confidence falls to 60 % for none.
_CERTAIN_PROMINENCE = 16 * 64
# Motion explains a bin if it has at least this share, in 64ths, of the expected power.
_MIN_MOTION_SHARE = 32


def measure_motion(accel: tuple[SampleChannel, ...]) -> int:
    """Return the RMS acceleration about its mean in 0.001 g, or `UNKNOWN_MOTION`."""
    if not accel[0].count:
        return UNKNOWN_MOTION
    variance = 0
    for axis in accel:
        axis_variance = pircore.compute_axis_variance(axis.samples, axis.count)
        if axis_variance < 0:
            return UNKNOWN_MOTION
        variance += axis_variance
    return pircore.compute_square_root(16 * variance) * 250 // ACCEL_CODES_PER_G


def _get_bin(rate: int) -> int:
    index = (4 * rate + _RATE_PER_FOUR_BINS // 2) // _RATE_PER_FOUR_BINS - pircore.PULSE_FIRST_BIN
    return max(0, min(index, pircore.PULSE_BINS - 1))


class PulseTracker:
    """Keeps a probability distribution of the pulse rate.

    Args:
        scratch: The work area in which `BeatDetector` leaves the preprocessed PPG.

    Attributes:
        hr: The last tracked window's rate, or 0 if no pulse stood out.
        confidence: The probability that `hr` is within 5 bpm, in hundredths.
    """

    def __init__(self, scratch: bytearray) -> None:
        self._scratch = scratch
        self._belief = array("i", bytes(4 * pircore.PULSE_BINS))
        self._spectra = array("h", range(2 * pircore.PULSE_BINS))
        self._is_tracking = False
        self.restart_tracking(0)

    def restart_tracking(self, known_rate: int) -> None:
        """Discard the distribution. The next one starts from `known_rate`, unless that is 0."""
        if self._is_tracking:
            for index in range(pircore.PULSE_BINS):
                self._belief[index] = 0
        self._is_tracking = False
        self._known_rate = known_rate
        self._mean_prominence = 2 * _MIN_MEAN_PROMINENCE if known_rate else _NOISE_PROMINENCE
        self.hr = self.confidence = 0

    def track_pulse(self, accel: tuple[SampleChannel, ...]) -> None:
        """Update the distribution from the PPG in the scratch area. Set `hr` and `confidence`."""
        belief, spectra = self._belief, self._spectra
        if self._known_rate:
            belief[_get_bin(self._known_rate)] = _BELIEF_ONE
            self._known_rate = 0
        self._is_tracking = True
        x, y, z = accel
        pircore.compare_spectra(self._scratch, x.samples, y.samples, z.samples, x.count, spectra)
        peak = pircore.update_belief(belief, spectra)
        mass, moment = 1, 0
        for offset in range(-_RADIUS_BINS, _RADIUS_BINS + 1):
            mass += belief[peak + offset]
            moment += offset * belief[peak + offset]
        prominence = spectra[peak]
        self._mean_prominence += (prominence - self._mean_prominence) // 6
        percent = 60 + 40 * min(prominence, _CERTAIN_PROMINENCE) // _CERTAIN_PROMINENCE
        confidence = percent * mass // _BELIEF_ONE
        self.hr = self.confidence = 0
        if confidence >= _MIN_CONFIDENCE and self._mean_prominence >= _MIN_MEAN_PROMINENCE:
            scaled_rate = _RATE_PER_FOUR_BINS * (pircore.PULSE_FIRST_BIN + peak)
            self.hr = (scaled_rate + _RATE_PER_FOUR_BINS * moment // mass + 2) // 4
            self.confidence = confidence

    def is_motion_rate(self, rate: int) -> bool:
        """Return whether the last tracked window's acceleration explains a rhythm at `rate`."""
        return self._spectra[pircore.PULSE_BINS + _get_bin(rate)] >= _MIN_MOTION_SHARE
