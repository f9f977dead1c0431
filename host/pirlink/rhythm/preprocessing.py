"""Filters one channel's window and extracts its beat segments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pirlink.samples import WINDOW_S, BoolArray, CodeArray, Float64Array, IndexArray
from pirnode.window import MISSING, NOMINAL_SAMPLES, RATE_HZ

EPSILON = 1e-9
_SAMPLE_TIMES_S = np.arange(NOMINAL_SAMPLES) / RATE_HZ
_FREQUENCIES_HZ = np.fft.rfftfreq(NOMINAL_SAMPLES, 1 / RATE_HZ)
_BLOCK_SAMPLES = 50
_BAND_START_BINS = np.searchsorted(_FREQUENCIES_HZ, [0, 0.7, 1.5, 2.5, 4, 7, 12, 20])
BAND_COUNT = len(_BAND_START_BINS)


@dataclass(frozen=True)
class ChannelConfig:
    """A channel's filter and segmentation parameters.

    Attributes:
        low_hz: The high-pass corner frequency.
        high_hz: The low-pass corner frequency.
        decimation: The network receives every `decimation`-th sample.
        beat_offsets: The samples of a beat's segment, relative to the beat.
        pre_beat_offsets: The samples of the segment that precedes it.
    """

    low_hz: float
    high_hz: float
    decimation: int
    beat_offsets: range
    pre_beat_offsets: range

    @cached_property
    def passband(self) -> Float64Array:
        """The zero-phase band-pass gain at each FFT frequency."""
        high_pass = (_FREQUENCIES_HZ / self.low_hz) ** 4
        return high_pass / (1 + high_pass) / (1 + (_FREQUENCIES_HZ / self.high_hz) ** 8)


# The segment before an ECG beat contains the P wave, which is absent in atrial fibrillation.
ECG_CONFIG = ChannelConfig(
    low_hz=0.8,
    high_hz=35,
    decimation=1,
    beat_offsets=range(-12, 20),
    pre_beat_offsets=range(-34, -8),
)
PPG_CONFIG = ChannelConfig(
    low_hz=0.5,
    high_hz=9,
    decimation=4,
    beat_offsets=range(-20, 24, 2),
    pre_beat_offsets=range(-44, -16, 2),
)


@dataclass(frozen=True)
class BeatSummary:
    """The beat features of one channel's window that later windows use."""

    times_s: Float64Array
    # Each beat's correlation with `mean_shape`.
    template_correlations: Float64Array
    mean_shape: Float64Array
    median_norm: float
    median_width: float
    # The median peak amplitude, in ADC codes, of the latest window that had at least three beats.
    amplitude: float


@dataclass(frozen=True)
class FilteredSignal:
    """One channel's filtered window.

    Attributes:
        wave: The band-passed samples at 125 Hz, in ADC codes.
        amplitude: The median of the peak amplitudes of 1.6 s sections.
        invalid_blocks: For each 0.4 s block, whether it is missing, saturated or constant.
        block_peaks: Each block's peak absolute value of `wave`.
        block_means: Each block's mean before filtering, which is the baseline.
        band_power: The unfiltered power in each of `BAND_COUNT` frequency bands.
        periodicity: The highest normalized autocorrelation at a lag of 0.12 to 2 s.
        period_s: That lag.
        beats: The features that later windows use.
        shapes: Each beat's segment, scaled to unit norm.
        norms: Each segment's norm before scaling.
        widths: Each beat's logarithmic width, estimated from its slopes.
        pre_beat_segments: The segment before each beat.
    """

    wave: Float64Array
    amplitude: float
    invalid_blocks: BoolArray
    block_peaks: Float64Array
    block_means: Float64Array
    band_power: Float64Array
    periodicity: float
    period_s: float
    beats: BeatSummary
    shapes: Float64Array
    norms: Float64Array
    widths: Float64Array
    pre_beat_segments: Float64Array


def compute_upper_median(values: Float64Array) -> float:
    """Return the upper median, or 0 if empty. On short arrays `np.median` is ten times slower."""
    return sorted(values.tolist())[len(values) // 2] if len(values) else 0.0


def normalize_rows(rows: Float64Array) -> Float64Array:
    """Scale the last axis to unit Euclidean norm."""
    return rows / (np.sqrt((rows * rows).sum(-1, keepdims=True)) + EPSILON)


def preprocess_channel(
    config: ChannelConfig,
    codes: CodeArray,
    bits: int,
    beat_samples: Float64Array,
    previous: BeatSummary | None,
) -> FilteredSignal:
    """Filter one window and compute its signal and beat features.

    Args:
        config: `ECG_CONFIG` or `PPG_CONFIG`.
        codes: The window's ADC codes, with `MISSING` for absent samples.
        bits: The ADC's resolution.
        beat_samples: The detected beats, as fractional indices into `codes`.
        previous: The latest earlier window's beats, if any.
    """
    values, invalid_blocks = _resample_to_nominal_rate(codes, bits)
    # Subtract the line between the end points, so that the FFT's periodic extension has no step.
    spectrum = np.fft.rfft(values - (values[-1] - values[0]) / WINDOW_S * _SAMPLE_TIMES_S)
    spectrum[0] = 0
    filtered_spectrum = spectrum * config.passband
    wave = np.fft.irfft(filtered_spectrum)
    autocorrelation = np.fft.irfft(filtered_spectrum.real**2 + filtered_spectrum.imag**2)
    lag = 15 + int(autocorrelation[15:250].argmax())
    block_peaks = np.abs(wave).reshape(-1, _BLOCK_SAMPLES).max(1)

    times_s = beat_samples * (WINDOW_S / len(codes))
    beat_indices = np.rint(times_s * RATE_HZ).astype(np.intp)[:, None]
    segments = _extract_segments(wave, beat_indices, config.beat_offsets)
    norms = np.sqrt((segments * segments).sum(1)) + EPSILON
    shapes = segments / norms[:, None]
    slopes = shapes[:, 1:] - shapes[:, :-1]
    widths = -0.5 * np.log((slopes * slopes).sum(1) + 1e-3)
    mean_shape = normalize_rows(shapes.sum(0))
    amplitude = compute_upper_median(block_peaks.reshape(-1, 4).max(1))
    beat_amplitude = previous.amplitude if previous and len(times_s) < 3 else amplitude
    beats = BeatSummary(
        times_s,
        shapes @ mean_shape,
        mean_shape,
        compute_upper_median(norms),
        compute_upper_median(widths),
        beat_amplitude,
    )
    return FilteredSignal(
        wave=wave,
        amplitude=amplitude,
        invalid_blocks=invalid_blocks,
        block_peaks=block_peaks,
        block_means=values.reshape(-1, _BLOCK_SAMPLES).sum(1) / _BLOCK_SAMPLES,
        band_power=np.add.reduceat(spectrum.real**2 + spectrum.imag**2, _BAND_START_BINS),
        periodicity=autocorrelation[lag] / (autocorrelation[0] + EPSILON),
        period_s=lag / RATE_HZ,
        beats=beats,
        shapes=shapes,
        norms=norms,
        widths=widths,
        pre_beat_segments=_extract_segments(wave, beat_indices, config.pre_beat_offsets),
    )


def _resample_to_nominal_rate(codes: CodeArray, bits: int) -> tuple[Float64Array, BoolArray]:
    """Return `NOMINAL_SAMPLES` linearly interpolated values, and the mask of invalid blocks."""
    max_code = (1 << bits) - 1
    is_present = codes != MISSING
    is_valid = (codes > 0) & (codes < max_code)
    values = codes.astype(np.float64)
    if len(codes) != NOMINAL_SAMPLES or not is_present.all():
        grid = np.arange(NOMINAL_SAMPLES) * (len(codes) / NOMINAL_SAMPLES)
        is_valid = is_valid[grid.astype(np.intp)]
        values = np.interp(grid, np.flatnonzero(is_present), values[is_present])
    blocks = values.reshape(-1, _BLOCK_SAMPLES)
    is_constant = (blocks == blocks[:, :1]).all(1)
    return values, is_constant | (is_valid.reshape(-1, _BLOCK_SAMPLES).sum(1) < _BLOCK_SAMPLES // 2)


def _extract_segments(wave: Float64Array, beat_indices: IndexArray, offsets: range) -> Float64Array:
    """Return one zero-mean row of `wave` per beat."""
    segments = wave.take(
        beat_indices + np.arange(offsets.start, offsets.stop, offsets.step), mode="clip"
    )
    return segments - segments.sum(1, keepdims=True) / len(offsets)
