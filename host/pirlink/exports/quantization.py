"""Maps a channel's samples to the non-negative integer levels that the signal writers store."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np

from pirlink.runfile.reader import Run, SampleBlock
from pirlink.samples import ACCEL_CHANNELS, BoolArray, CodeArray, Float64Array
from pirlink.sources.channel_names import infer_signal_kinds
from pirnode.window import MISSING, NOMINAL_SAMPLES

# Field widths of an EDF header.
_MAX_LABEL_LENGTH = 16
_MAX_UNIT_LENGTH = 8


@dataclass(frozen=True)
class Quantizer:
    """The scale of an exported channel: a level's physical value is `origin + step * level`.

    Attributes:
        channel: "ecg", "ppg", or an axis such as "accel_x".
        label: The signal's name, valid in every format.
        unit: The physical unit, valid in every format.
        step: Physical difference between adjacent levels.
        origin: Physical value of level 0, which is the channel's minimum.
        max_level: Level of the channel's maximum.
        off_rate_window_count: Number of windows whose samples are not all on the 125 Hz grid.
    """

    channel: str
    label: str
    unit: str
    step: float
    origin: float
    max_level: int
    off_rate_window_count: int

    @classmethod
    def from_run(cls, run: Run, channel: str) -> Self:
        """Fit the scale to all samples of `channel`."""
        minimum, maximum, bit_widths, off_rate_count = np.inf, -np.inf, set(), 0
        for block in run.iter_blocks(channel):
            values = block.values
            minimum = np.fmin.reduce(values, initial=minimum)
            maximum = np.fmax.reduce(values, initial=maximum)
            bit_widths.add(block.bits)
            off_rate_count += NOMINAL_SAMPLES % len(values) != 0
        info = run.all_channels[channel]
        if minimum > maximum:
            minimum = maximum = info.offset
        step = info.step * 2.0 ** (info.bits - max(bit_widths, default=info.bits))
        if len(bit_widths) > 1:
            # The midpoint of a truncated code's range lies halfway between two full-width codes.
            step /= 2
        label = info.name if channel in ACCEL_CHANNELS else _build_label(channel, info.name)
        unit = re.sub(r"[^\w/%^-]", "", _convert_to_ascii(info.unit))[:_MAX_UNIT_LENGTH]
        max_level = round((maximum - minimum) / step)
        return cls(channel, label, unit, step, float(minimum), max_level, off_rate_count)

    def compute_levels(self, block: SampleBlock) -> CodeArray:
        """Return the level of each sample of `block`, or MISSING."""
        levels = np.rint((block.values - self.origin) / self.step)
        levels[block.codes == MISSING] = MISSING
        return np.asarray(levels, np.int32)

    def compute_resampled_levels(self, block: SampleBlock | None) -> CodeArray:
        """Return NOMINAL_SAMPLES levels, by cubic interpolation if `block` has another count."""
        is_missing = compute_gap_mask(block)
        if block is None or is_missing.all():
            return np.full(NOMINAL_SAMPLES, MISSING, np.int32)
        levels = self.compute_levels(block)
        if len(levels) == NOMINAL_SAMPLES:
            return levels
        from scipy.ndimage import map_coordinates

        valid_indices = np.flatnonzero(levels != MISSING)
        filled = np.interp(np.arange(len(levels)), valid_indices, levels[valid_indices])
        if self.channel in ACCEL_CHANNELS:
            # The last positions lie after the last sample, so continue the signal's slope.
            filled = np.pad(filled, (0, 3), "reflect", reflect_type="odd")
        positions = _compute_resampling_positions(block)
        resampled = np.rint(map_coordinates(filled, positions[None], order=3, mode="nearest"))
        return np.where(is_missing, MISSING, resampled.clip(0, self.max_level)).astype(np.int32)


def compute_gap_mask(block: SampleBlock | None) -> BoolArray:
    """Return which of NOMINAL_SAMPLES are missing, or would be interpolated from a missing one."""
    if block is None:
        return np.ones(NOMINAL_SAMPLES, bool)
    is_missing = np.asarray(block.codes == MISSING)
    if len(is_missing) == NOMINAL_SAMPLES:
        return is_missing
    positions = _compute_resampling_positions(block)
    return np.asarray(np.interp(positions, np.arange(len(is_missing)), is_missing) > 0)


def _compute_resampling_positions(block: SampleBlock) -> Float64Array:
    return np.arange(NOMINAL_SAMPLES) * len(block.codes) / NOMINAL_SAMPLES


def _build_label(channel: str, name: str) -> str:
    """Return a label, based on `name` if possible, from which a reader can infer `channel`."""
    name = " ".join(re.sub(r"[^\w.()/-]", " ", _convert_to_ascii(name).split(",")[0]).split())
    for label in (name, f"{channel.upper()} {name}"):
        is_valid = len(label) <= _MAX_LABEL_LENGTH and label[:1].isalpha()
        if is_valid and infer_signal_kinds(label) == {channel}:
            return label
    return channel.upper()


def _convert_to_ascii(text: str) -> str:
    text = unicodedata.normalize("NFKD", text).replace("\N{GREEK SMALL LETTER MU}", "u")
    return text.encode("ascii", "ignore").decode()
