"""Chooses the gain and offset that map a recording's physical values to ADC codes."""

import numpy as np

from pirlink.samples import BoolArray, ChannelInfo, CodeArray, Float32Array, Float64Array
from pirlink.sources.recording import ChannelLabel, QuantizationGrid
from pirnode.window import MISSING, RATE_HZ

# A segment contains at least one beat at 30 bpm.
_SEGMENT_SAMPLES = 2 * RATE_HZ
# Keeps peaks away from the ADC limits, where the node would classify them as saturation.
_HEADROOM_FACTOR = 1.25
# A segment whose range is this many times smaller than the beat amplitude contains no beat.
_FLAT_SEGMENT_RATIO = 32


def quantize_values(values: Float32Array | Float64Array, info: ChannelInfo) -> CodeArray:
    """Convert physical values to codes, clipping to the code range. NaN becomes MISSING."""
    codes = np.clip(_round_to_codes(values, info), _get_min_code(info.bits), 2**info.bits - 1)
    codes[np.isnan(codes)] = MISSING
    return np.asarray(codes, np.int32)


def count_clipped(values: Float64Array, info: ChannelInfo) -> int:
    codes = _round_to_codes(values, info)
    return int(np.count_nonzero((codes < _get_min_code(info.bits)) | (codes >= 2**info.bits)))


def compute_segment_extremes(values: Float64Array) -> Float64Array:
    """Return the minima and the maxima of the 2 s segments, as two rows; NaN if all missing."""
    segments = values.reshape(-1, _SEGMENT_SAMPLES)
    return np.array([np.fmin.reduce(segments, axis=1), np.fmax.reduce(segments, axis=1)])


def choose_scale(
    label: ChannelLabel, grid: QuantizationGrid | None, extremes: Float64Array, bits: int
) -> ChannelInfo:
    """Return the finest scale that clips only artifacts and is no finer than `grid`.

    Args:
        label: The channel's name and unit.
        grid: The recording's native resolution, if known.
        extremes: The result of `compute_segment_extremes` for the whole channel.
        bits: The width of the codes.
    """
    minima, maxima = extremes[:, ~np.isnan(extremes[0])]
    if not minima.size:
        minima = maxima = np.zeros(1)
    step_count = 2**bits - 1 - _get_min_code(bits)
    low, high = minima.min(), maxima.max()
    if not _fits_grid(high - low, grid, step_count):
        low, high = _find_range_without_artifacts(minima, maxima, bits)
    if grid and _fits_grid(high - low, grid, step_count):
        step, origin = grid
    else:
        exact_step = _HEADROOM_FACTOR * ((high - low) or abs(high) or 1) / step_count
        # Exports can state two significant digits exactly. The headroom absorbs the rounding.
        step, origin = float(f"{exact_step:.1e}"), 0.0
    # Center the signal in the code range.
    low_index, high_index = round((low - origin) / step), round((high - origin) / step)
    zero_index = low_index - (step_count - (high_index - low_index)) // 2 - _get_min_code(bits)
    return ChannelInfo(label.name, label.unit, bits, float(step), float(origin + zero_index * step))


def estimate_beat_amplitude(minima: Float64Array, maxima: Float64Array) -> float:
    """Return the largest peak-to-peak range of a segment, excluding possible artifacts."""
    ranges = maxima - minima
    # The threshold ignores rounding noise on a resampled constant.
    ranges = np.sort(ranges[ranges > 1e-12 * np.abs(maxima)])
    return float(ranges[-1 - _get_max_artifact_count(len(ranges))]) if ranges.size else 0.0


def _get_min_code(bits: int) -> int:
    """The paper's 8-bit format reserves code 0 for a missing sample."""
    return 1 if bits == 8 else 0


def _round_to_codes(
    values: Float32Array | Float64Array, info: ChannelInfo
) -> Float32Array | Float64Array:
    return np.rint((values - info.offset) / info.step)


def _get_max_artifact_count(segment_count: int) -> int:
    """Allow 10 % of the segments to be artifacts, or one minute if that is at most a third."""
    return max(segment_count // 10, min(segment_count // 3, 30))


def _find_range_without_artifacts(
    minima: Float64Array, maxima: Float64Array, bits: int
) -> tuple[float, float]:
    amplitude = estimate_beat_amplitude(minima, maxima)
    if not amplitude:
        return minima.min(), maxima.max()
    # Wider codes can include a larger excursion and still resolve the beats.
    max_excursion = amplitude * max(4, 2**bits / 256)
    ranges = maxima - minima
    has_beats = (ranges <= max_excursion) & (ranges >= amplitude / _FLAT_SEGMENT_RATIO)
    # A brief baseline jump is an artifact too, but continuous drift is included.
    trim_count = _get_max_artifact_count(int(has_beats.sum()))
    low = np.sort(minima[has_beats])[trim_count] - max_excursion
    high = np.sort(maxima[has_beats])[-1 - trim_count] + max_excursion
    is_in_range = (ranges <= max_excursion) & (minima >= low) & (maxima <= high)
    is_included = is_in_range | _find_drifting_segments(is_in_range, has_beats, minima, maxima)
    return minima[is_included].min(), maxima[is_included].max()


def _find_drifting_segments(
    is_in_range: BoolArray, has_beats: BoolArray, minima: Float64Array, maxima: Float64Array
) -> BoolArray:
    """Flag the segments that a continuous run of beats connects to an in-range segment."""
    tolerance = (maxima - minima)[1:]
    overlaps = (minima[1:] <= maxima[:-1] + tolerance) & (maxima[1:] >= minima[:-1] - tolerance)
    run_ids = np.append(0, np.cumsum(~(has_beats[1:] & has_beats[:-1] & overlaps)))
    return np.isin(run_ids, run_ids[is_in_range])


def _fits_grid(span: float, grid: QuantizationGrid | None, step_count: int) -> bool:
    return grid is not None and span / grid.step <= step_count + 1e-3
