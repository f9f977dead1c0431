"""Vitals and records survive packing and parsing."""

from array import array

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import pircore
from pirlink.receiver.events import read_compressed_record
from pirnode.assessment import MAX_BEATS, OFF, Assessment
from pirnode.window import MAX_ACCEL_SAMPLES, MAX_BITS, MAX_SAMPLES, PPG_LOW, Window
from pirnode.wire import record, vitals

EXACT_FIELDS = {
    "hr": st.integers(0, 3000),
    "state_ecg": st.integers(0, OFF),
    "state_ppg": st.integers(0, OFF),
    "emergency": st.booleans(),
    "sqi_ecg": st.integers(0, 100),
    "sqi_ppg": st.integers(0, 100),
    "piv": st.integers(0, 75),
}


@given(
    st.fixed_dictionaries(EXACT_FIELDS), st.integers(0, 100), st.integers(0, 100), st.integers(0, 3)
)
def test_vitals_round_trip(fields, confidence, battery_percent, status):
    assessment, buffer = Assessment(), bytearray(vitals.VITALS_BYTES)
    vars(assessment).update(fields, hr_confidence=confidence)
    vitals.write_vitals(buffer, 70000, assessment, battery_percent)
    vitals.set_waveform_status(buffer, 0, status)
    parsed = vitals.Vitals(buffer)
    assert {name: getattr(parsed, name) for name in fields} == fields
    assert (parsed.window_number, parsed.waveform_status) == (70000 - 65536, status)
    assert abs(parsed.battery_percent - battery_percent) <= 4
    assert 0 <= confidence - parsed.hr_confidence < (5 if confidence >= 60 else 10)


def test_largest_record_round_trips():
    rng, window, assessment = np.random.default_rng(0), Window(), Assessment()
    window.ecg.bits = window.ppg.bits = MAX_BITS
    channels = [window.ecg, window.ppg, *window.accel]
    for channel, count in zip(channels, [MAX_SAMPLES] * 2 + [MAX_ACCEL_SAMPLES] * 3, strict=True):
        channel.samples = array("i", rng.integers(2**channel.bits, size=count))
        channel.count = count
    window.rssi_dbm, window.battery_percent, window.ppg_level = -71, 37, PPG_LOW
    window.ecg.gain, window.ppg.gain = 2621, 400
    window.crash_report = b"Traceback\n" * 50 + b"line 12"
    assessment.beat_count, assessment.motion_mg = MAX_BEATS, 1234
    buffer = bytearray(record.MAX_RECORD_BYTES)
    scratch = bytearray(pircore.SCRATCH_BYTES)
    size = record.write_compressed_record(buffer, window, assessment, 0, scratch)

    waveform = read_compressed_record(bytes(buffer[:size]))
    for codes, channel in zip([*waveform.codes, *waveform.accel], channels, strict=True):
        assert codes.tolist() == channel.samples.tolist()
    header = waveform.header
    assert (header.rssi_dbm, header.battery_percent, header.ppg_level) == (-71, 37, PPG_LOW)
    assert (header.gains, header.motion_mg) == ((2621, 400), 1234)
    assert waveform.crash_report.encode() == window.crash_report[-record.MAX_CRASH_REPORT_BYTES :]
    assert waveform.payload_bytes == size - record.get_samples_offset(window, MAX_BEATS)
