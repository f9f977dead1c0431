"""Plays the clip that `pirlink flash` stored, in a loop."""

from micropython import const

import pircore
from pirboards.protocol import CLIP_BITS, CLIP_FILE
from pirboards.sensors.base import create_slot_state
from pirnode.window import NOMINAL_SAMPLES, Window

# One ECG sample and one PPG sample.
_PAIR_BYTES = const(3)
_CHUNK_SAMPLES = const(100)
_SEEK_END = const(2)


def fill_window(window: Window, window_number: int) -> None:
    """Fill `window` from the clip. If the clip is missing or empty, `window` is unchanged."""
    try:
        with open(CLIP_FILE, "rb") as file:
            window_bytes = _PAIR_BYTES * NOMINAL_SAMPLES
            clip_index = window_number % (file.seek(0, _SEEK_END) // window_bytes)
            file.seek(clip_index * window_bytes)
            chunk = bytearray(_CHUNK_SAMPLES * _PAIR_BYTES)
            ecg, ppg = window.ecg, window.ppg
            ecg_state = create_slot_state((_PAIR_BYTES, 0, CLIP_BITS, CLIP_BITS))
            ppg_state = create_slot_state((_PAIR_BYTES, 0, 0, CLIP_BITS))
            for index in range(0, NOMINAL_SAMPLES, _CHUNK_SAMPLES):
                file.readinto(chunk)
                ecg.count = pircore.capture_fifo(ecg.samples, index, chunk, ecg_state)
                ppg.count = pircore.capture_fifo(ppg.samples, index, chunk, ppg_state)
            ecg.bits = ppg.bits = CLIP_BITS
            window.is_continuous = clip_index > 0
    except (OSError, ZeroDivisionError):
        pass
