"""Chooses each channel's quantizer for `--waveform bounded`.

A clean channel gets a step in proportion to its amplitude, which fixes its percentage RMS
difference (PRD). A noisy one gets a step in proportion to its noise, if that is larger. See
docs/internals/compression.md.
"""

import pircore
from pirnode.assessment import Assessment
from pirnode.window import RATE_HZ, SampleChannel, Window

# The step as a percentage of the standard deviation. The PRD is this divided by sqrt(12).
_ECG_STEP_PERCENT = 16
_PPG_STEP_PERCENT = 12
# A channel is noisy below this SQI. The PPG's SQI tolerates more noise than the ECG's.
_ECG_CLEAN_SQI = 95
_PPG_CLEAN_SQI = 99
# The step as a percentage of the roughness. This makes the RMS error about that of the noise.
_NOISE_STEP_PERCENT = 200
# From this PIV up, a window keeps its morphology unless noise dominates the channel.
_HIGH_PIV = 70
# Noise dominates if it calls for a step this many times larger than the amplitude does.
_NOISE_DOMINANCE = 4
# A channel gets the first stride whose error is at most _MAX_ERROR_STEPS, or else a stride of 1.
# An ECG is decimated only if noise dominates it.
_ECG_STRIDES = (2,)
_PPG_STRIDES = (4, 2)
_MAX_ERROR_STEPS = 2
_MAX_STEP = 0xFFFF // _MAX_ERROR_STEPS
_NO_LIMIT = 1 << 21


def select_steps(window: Window, assessment: Assessment, is_bounded: bool) -> None:
    """Set the quantizers of the ECG and the PPG: lossless in an emergency or unless bounded."""
    ecg, ppg = window.ecg, window.ppg
    if not is_bounded or assessment.emergency:
        ecg.max_error = ppg.max_error = 0
        return
    piv = assessment.piv
    is_dominated = _select_step(ecg, _ECG_STEP_PERCENT, assessment.sqi_ecg < _ECG_CLEAN_SQI, piv)
    _select_stride(ecg, _ECG_STRIDES if is_dominated else ())
    _select_step(ppg, _PPG_STEP_PERCENT, assessment.sqi_ppg < _PPG_CLEAN_SQI, piv)
    _select_stride(ppg, _PPG_STRIDES)


def _select_step(channel: SampleChannel, step_percent: int, is_noisy: bool, piv: int) -> bool:
    """Set `channel.step`, and return whether noise dominates the channel."""
    step_q4 = _measure_amplitude(channel) * step_percent // 100
    noise_step_q4 = _measure_noise(channel) * _NOISE_STEP_PERCENT // 100 if is_noisy else 0
    is_dominated = noise_step_q4 > _NOISE_DOMINANCE * step_q4
    if is_dominated or piv < _HIGH_PIV:
        step_q4 = max(step_q4, noise_step_q4)
    # An even step would have the error bound of the next odd one, and a biased error.
    channel.step = min(step_q4 >> 4 | 1, _MAX_STEP)
    return is_dominated


def _select_stride(channel: SampleChannel, strides: "tuple[int, ...]") -> None:
    """Set `channel.stride`, and the resulting `channel.max_error`."""
    step = channel.step
    for stride in strides:
        max_error = pircore.measure_max_error(
            channel.samples, channel.count, step, stride, channel.bits
        )
        if max_error <= _MAX_ERROR_STEPS * step:
            channel.stride, channel.max_error = stride, max_error
            return
    channel.stride, channel.max_error = 1, step // 2


def _measure_amplitude(channel: SampleChannel) -> int:
    """Return the median Q4 deviation of the seconds, which ignores wander and short artifacts."""
    deviations = [
        pircore.measure_deviation(channel.samples, start, RATE_HZ)
        for start in range(0, channel.count - RATE_HZ + 1, RATE_HZ)
    ]
    deviations.sort()
    return deviations[len(deviations) // 2] if deviations else 0


def _measure_noise(channel: SampleChannel) -> int:
    """Return the Q4 roughness, clipped at twice a first estimate to exclude the QRS complexes."""
    roughness = pircore.measure_roughness(channel.samples, channel.count, _NO_LIMIT)
    return pircore.measure_roughness(channel.samples, channel.count, roughness >> 3)
