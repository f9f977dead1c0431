"""Converts a recording of any format to windows of ADC codes."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from pirlink.array_source import ArraySource
from pirlink.errors import SourceError
from pirlink.samples import WINDOW_S, CodeArray, Float64Array, Source, SourceWindow
from pirlink.sources import scaling
from pirlink.sources.acceleration import AccelerationEncoder
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats import read_recording
from pirlink.sources.formats.arrays import read_arrays
from pirlink.sources.recording import Recording, SignalReader, check_duration, check_sample_rate
from pirlink.sources.resampling import Resampler
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ

logger = logging.getLogger(__name__)

# The approximate number of a file's samples in memory at once, per channel.
BLOCK_SAMPLES = 1 << 19
# Up to one hour is resampled once and cached. A longer recording is resampled on each pass.
_MAX_CACHED_WINDOWS = 450
# A beat amplitude of fewer codes gives a notice.
_MIN_BEAT_AMPLITUDE_CODES = 24


class _ChannelEncoder:
    """Quantizes one resampled signal, with a scale from a first pass over `blocks`.

    Args:
        signal: The channel.
        resampler: The channel's resampler.
        blocks: Consecutive ranges of window indices.
        sample_count: The expected number of samples at 125 Hz, for the notice of missing samples.
        bits: The width of the codes.
    """

    def __init__(
        self,
        signal: SignalReader,
        resampler: Resampler,
        blocks: list[range],
        sample_count: int,
        bits: int,
    ) -> None:
        self._signal, self._resampler = signal, resampler
        is_cached = blocks[-1].stop <= _MAX_CACHED_WINDOWS
        self._read_values = cache(self._resample_block) if is_cached else self._resample_block
        block_extremes, valid_count = [], 0
        for block in blocks:
            values = self._read_values(block)
            block_extremes.append(scaling.compute_segment_extremes(values))
            valid_count += values.size - int(np.isnan(values).sum())
        extremes = np.hstack(block_extremes)
        self.info = scaling.choose_scale(signal.label, signal.grid, extremes, bits)
        clipped_count = sum(
            scaling.count_clipped(self._read_values(block), self.info)
            for block, bounds in zip(blocks, block_extremes, strict=True)
            if scaling.count_clipped(bounds, self.info)
        )
        amplitude = scaling.estimate_beat_amplitude(*extremes)
        self.notices = self._build_notices(sample_count - valid_count, clipped_count, amplitude)
        logger.debug("%g Hz, %s, encoded as %s", signal.rate_hz, signal.grid, self.info)

    def read_codes(self, block: range) -> CodeArray:
        """Return the codes of the windows in `block`, one row per window."""
        return scaling.quantize_values(self._read_values(block), self.info).reshape(len(block), -1)

    def _resample_block(self, block: range) -> Float64Array:
        start, stop = block.start * NOMINAL_SAMPLES, block.stop * NOMINAL_SAMPLES
        return self._resampler.read_range(start, stop)

    def _build_notices(self, missing_count: int, clipped_count: int, amplitude: float) -> list[str]:
        name, rate_hz, grid = repr(self.info.name), self._signal.rate_hz, self._signal.grid
        notices = []
        if rate_hz != RATE_HZ:
            notices.append(f"{name} is resampled from {rate_hz:g} Hz to {RATE_HZ} Hz.")
        if missing_count > 0:
            notices.append(f"{name} has {missing_count / RATE_HZ:,.3f} s of missing samples.")
        if clipped_count:
            notices.append(
                f"{clipped_count:,} samples of {name} are outliers and are clipped; a larger "
                "--bits widens the range."
            )
        amplitude_codes = amplitude / self.info.step
        loses_resolution = grid is None or self.info.step > grid.step
        if 0 < amplitude_codes < _MIN_BEAT_AMPLITUDE_CODES and loses_resolution:
            notices.append(
                f"A beat of {name} spans only {amplitude_codes:.0f} codes; a larger --bits "
                "increases the resolution."
            )
        return notices


def open_recording_source(
    name: str,
    ecg: str | None,
    ppg: str | None,
    fs: float | None,
    bits: int,
    max_windows: int | None,
    accel: str | None = None,
) -> Source:
    """Open the recording at the path `name`. `open_source` describes the arguments."""
    path = Path(name)
    if fs is not None:
        check_sample_rate("--fs", fs)
    read = partial(read_arrays, name.channels) if isinstance(name, ArraySource) else read_recording
    recording, accel_encoder = _read_with_acceleration(read, ReadRequest(path, ecg, ppg, fs, accel))
    candidates = {"ecg": recording.ecg, "ppg": recording.ppg}
    signals = {kind: signal for kind, signal in candidates.items() if signal}
    for signal in signals.values():
        subject = f"{signal.label.name!r} in {path.name}"
        check_sample_rate(subject, signal.rate_hz)
        check_duration(subject, signal.sample_count / signal.rate_hz)
    resamplers = {kind: Resampler(signal) for kind, signal in signals.items()}
    sample_count = max(resampler.sample_count for resampler in resamplers.values())
    window_count, length_notices = _count_windows(path, sample_count, max_windows)
    sample_count = min(sample_count, window_count * NOMINAL_SAMPLES)

    max_rate_hz = max(RATE_HZ, *(axis.rate_hz for axis in (*signals.values(), *recording.accel)))
    block_windows = math.ceil(BLOCK_SAMPLES / (max_rate_hz * WINDOW_S))
    blocks = [
        range(start, min(start + block_windows, window_count))
        for start in range(0, window_count, block_windows)
    ]
    encoders = {
        kind: _ChannelEncoder(signal, resamplers[kind], blocks, sample_count, bits)
        for kind, signal in signals.items()
    }

    def iterate_windows() -> Iterator[SourceWindow]:
        for block in blocks:
            codes = {kind: encoder.read_codes(block) for kind, encoder in encoders.items()}
            accel_codes = accel_encoder.read_codes(block) if accel_encoder else None
            rates_bpm = np.full(len(block), np.nan)
            if recording.reference:
                rates_bpm = recording.reference(block.start, len(block))
            for row, rate_bpm in enumerate(rates_bpm.tolist()):
                yield SourceWindow(
                    codes["ecg"][row] if "ecg" in codes else None,
                    codes["ppg"][row] if "ppg" in codes else None,
                    None if math.isnan(rate_bpm) else rate_bpm,
                    accel=None if accel_codes is None else accel_codes[row],
                )

    channel_notices = [notice for encoder in encoders.values() for notice in encoder.notices]
    return Source(
        name=str(name),
        ecg=encoders["ecg"].info if "ecg" in encoders else None,
        ppg=encoders["ppg"].info if "ppg" in encoders else None,
        window_count=window_count,
        windows=iterate_windows,
        start_time=recording.start_time,
        notices=(*recording.notices, *channel_notices, *length_notices),
        has_accel=accel_encoder is not None,
        markers=tuple(item for item in recording.markers if item[0] <= window_count * WINDOW_S),
    )


def _read_with_acceleration(
    read: Callable[[ReadRequest], Recording], request: ReadRequest
) -> tuple[Recording, AccelerationEncoder | None]:
    """Read the recording. Unreadable acceleration is an error only if --accel names it."""
    try:
        recording = read(request)
        if not recording.accel:
            return recording, None
        encoder = AccelerationEncoder(recording.accel)
        notice = encoder.notice
    except SourceError as error:
        if request.accel is not None:
            raise
        recording, encoder = read(replace(request, accel="none")), None
        notice = f"The acceleration is not used: {error}"
    return replace(recording, notices=(*recording.notices, notice)), encoder


def _count_windows(path: Path, sample_count: int, max_windows: int | None) -> tuple[int, list[str]]:
    """Return the window count, including a partial window of at least 1 s, and the notices."""
    if sample_count < RATE_HZ:
        raise SourceError(
            f"{path.name} has only {sample_count / RATE_HZ:g} s of signal; give at least 1 s."
        )
    window_count, remainder = divmod(sample_count, NOMINAL_SAMPLES)
    if max_windows is not None and max_windows <= window_count:
        return max_windows, []
    notices, remainder_s = [], remainder / RATE_HZ
    if remainder_s >= 1:
        window_count += 1
        notices.append(f"The last window holds only {remainder_s:g} s; the remainder is a gap.")
    elif remainder:
        notices.append(f"The last {remainder_s:g} s are too short for a window and are omitted.")
    if max_windows is not None and max_windows > window_count:
        notices.append(
            f"The recording ends after {window_count:,} of the {max_windows:,} requested windows."
        )
    return window_count, notices
