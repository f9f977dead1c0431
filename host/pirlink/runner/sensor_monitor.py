"""Describes a board's own sources, and monitors which of its sensors deliver samples."""

from pirboards.protocol import CLIP_BITS
from pirlink.errors import DeviceError
from pirlink.pipeline.context import RunContext
from pirlink.receiver import WindowReceived
from pirlink.runfile.schema import CHANNELS
from pirlink.samples import ChannelInfo, Source
from pirnode.assessment import ABSENT
from pirnode.window import PPG_OFF
from pirnode.wire.vitals import OMITTED


def _describe_channel(name: str, bits: int, gain: int) -> ChannelInfo:
    """Describe a sensor. An ECG's `gain` is in codes per mV, and its mid-scale code is 0 mV."""
    if name == "ecg" and gain:
        return ChannelInfo("ECG", "mV", bits, 1 / gain, -(2 ** (bits - 1)) / gain)
    return ChannelInfo(name.upper(), "counts", bits, 1.0, 0.0)


# The default sensors: an AD8232 and a MAX30102.
_DEFAULT_ECG = _describe_channel("ecg", 12, 1365)
_DEFAULT_PPG = _describe_channel("ppg", 16, 0)


def create_board_source(name: str, window_count: int | None) -> Source:
    """Describe the source `sensors` or `clip`, which yields no windows on the host.

    A `window_count` of None means no limit. The scales of `sensors` are provisional, until
    `SensorMonitor` identifies the sensors.
    """
    ecg, ppg = _DEFAULT_ECG, _DEFAULT_PPG
    if name == "clip":
        ecg, ppg = (_describe_channel(channel, CLIP_BITS, 0) for channel in ("ecg", "ppg"))
    return Source(name, ecg, ppg, window_count or 0, lambda: iter(()))


class SensorMonitor:
    """Reports missing sensors and lost samples once each, and stores each sensor's scale."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._latest_index = -1
        # Each channel's latest sample width; 0 if it had no samples.
        self._channel_bits: dict[str, int] = {}
        self._had_overrun = False
        self._had_no_signal = False

    def check_window(self, index: int, window: WindowReceived) -> None:
        """Compare a received window with the previous one, and report what has changed.

        Raises:
            DeviceError: The run's first waveform has no samples in any channel.
        """
        vitals, on_notice = window.vitals, self._context.on_notice
        has_no_signal = (
            vitals.waveform_status == OMITTED and vitals.state_ecg == vitals.state_ppg == ABSENT
        )
        if has_no_signal and not self._had_no_signal:
            on_notice("The board senses nothing; check the sensors' contact and wiring.")
        self._had_no_signal = has_no_signal
        if window.waveform is None or index <= self._latest_index:
            return
        header = window.waveform.header
        if not any(header.sample_counts) and self._latest_index < 0:
            raise DeviceError(
                "The board has no clip; run `pirlink flash` to store one."
                if self._context.source.name == "clip"
                else "The board finds no sensor; check the wiring, then reset the board."
            )
        self._latest_index = index
        if header.overrun_count and not self._had_overrun:
            on_notice(f"The board lost {header.overrun_count} samples in window {index}.")
        self._had_overrun = header.overrun_count > 0
        for channel_index, name in enumerate(CHANNELS):
            # A PPG that the policy switched off is not a missing sensor.
            if name != "ppg" or header.ppg_level != PPG_OFF:
                bits = header.bits[channel_index] if header.sample_counts[channel_index] else 0
                self._check_channel(name, bits, header.gains[channel_index])

    def _check_channel(self, name: str, bits: int, gain: int) -> None:
        if bits == self._channel_bits.get(name):
            return
        self._channel_bits[name] = bits
        if not bits:
            self._context.on_notice(
                f"The board finds no {name.upper()} sensor, so the run continues without it; if "
                "one is fitted, check its wiring."
            )
        elif self._context.source.name == "sensors":
            self._context.writer.set_metadata({name: _describe_channel(name, bits, gain)})
