"""A loopback link that sends the synthetic source, and verifies every waveform it receives."""

import numpy as np

from pirlink.emulation.loopback_link import LoopbackLink, pass_all_frames
from pirlink.receiver import WindowReceived
from pirlink.runner.sample_messages import encode_window_messages
from pirlink.settings import Settings
from pirlink.sources import open_source
from pirnode.log.block_device import MemoryBlockDevice
from pirnode.window import Window
from pirnode.wire.sample_messages import SampleMessageParser


class SyntheticLink(LoopbackLink):
    """`submitted`, `vitals` and `waveforms` are keyed by (boot ID, window number)."""

    def __init__(self, settings=None, queue_bytes=16384, **link_options):
        settings = settings or Settings()
        self._source = open_source("synthetic", bits=settings.bits, windows=10**5)
        self._source_windows = self._source.windows()
        self._parser = SampleMessageParser(Window())
        self.submitted, self.vitals, self.waveforms = {}, {}, {}
        packed_config = settings.encode_session_config(omit_absent=False)
        link_options.setdefault("log_device", MemoryBlockDevice(bytearray(queue_bytes)))
        super().__init__(packed_config, **link_options)

    @property
    def boot_id(self):
        return self.node._handshake.boot_id

    def send_window(self, uplink=pass_all_frames, downlink=pass_all_frames, window=None):
        """Submit `window`, by default the source's next, and run the link for 8 s."""
        window = window or next(self._source_windows)
        for message in encode_window_messages(self._source, window, True, 100, 8192):
            self._parser.parse_message(message)
        self.submitted[self.boot_id, self.node.next_window_number] = window
        self.submit_window(self._parser.window)
        self.run_for(uplink=uplink, downlink=downlink)

    def deliver_to_host(self, frame):
        events = super().deliver_to_host(frame)
        for event in events:
            if not isinstance(event, WindowReceived):
                continue
            key = event.boot_id, event.window_number
            expected = self.submitted[key]
            self.vitals[key] = event.vitals
            if event.waveform:
                self.waveforms[key] = event.waveform
                self._assert_samples_equal(event.waveform, expected)
        return events

    def _assert_samples_equal(self, waveform, window):
        shift = self._source.ecg.bits - waveform.bits[0]
        for actual, codes in zip(waveform.codes, (window.ecg, window.ppg), strict=True):
            # An 8-bit record reserves 0 for a missing sample.
            np.testing.assert_array_equal(actual, np.maximum(codes >> shift, 1) if shift else codes)
