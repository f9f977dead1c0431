import os
import threading
import tty
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pirlink.energy.meter import ChargeLog, open_meter
from pirlink.energy.ppk2 import device
from pirlink.energy.ppk2.decoder import StreamDecoder
from pirlink.energy.ppk2.device import open_capture
from pirlink.energy.ppk2.protocol import SAMPLE_PERIOD_S, parse_calibration
from pirlink.energy.ppk2.timing import LossDetector
from pirlink.energy.simulated.ppk2 import SimulatedAdc, SimulatedPpk2
from pirlink.energy.traces.block import UNKNOWN_LOGIC, CurrentBlock
from pirlink.errors import DeviceError, SettingsError

# 100 samples per level, covering every measurement range.
AMPS = np.repeat([20e-6, 3e-3, 300e-6, 12e-3, 0.2, 3e-3], 100)
LOGIC = np.repeat(np.array([5, 0, 255, 5, 128, 1], np.uint8), 100)
STREAM = SimulatedAdc(1).encode_samples(AMPS, LOGIC, 3.3).tobytes()
METADATA = SimulatedAdc(1).format_metadata()
CALIBRATION = parse_calibration(METADATA)


def concatenate_amps(blocks):
    return np.concatenate([block.amps for block in blocks])


def decode_chunks(chunks):
    decoder = StreamDecoder(CALIBRATION, 3.3)
    blocks = [decoder.decode_bytes(chunk) for chunk in chunks]
    return concatenate_amps(blocks), np.concatenate([block.logic for block in blocks])


def create_constant_block(sample_count, amps=1e-3):
    logic = np.zeros(sample_count, np.int16)
    return CurrentBlock(np.full(sample_count, amps), logic, SAMPLE_PERIOD_S)


@pytest.fixture
def pseudo_terminal():
    """The meter's file descriptor and the host's port."""
    meter_fd, host_fd = os.openpty()
    tty.setraw(host_fd)
    yield meter_fd, os.ttyname(host_fd)
    os.close(host_fd)
    os.close(meter_fd)


def test_conversion_matches_published_formula():
    values = {"R": 10.0, "GS": 2.0, "GI": 0.9, "O": 100, "S": 1e-6, "I": -2e-6, "UG": 1.1}
    metadata = "".join(f"{key}{index}: {values[key]}\n" for key in values for index in range(5))
    words = np.array([1000 | 2 << 14 | counter << 18 | 0x81 << 24 for counter in range(40)], "<u4")
    block = StreamDecoder(parse_calibration(metadata.encode()), 3.0).decode_bytes(words.tobytes())
    raw_amps = (4000 - 100) * 1.8 / 163840 / 10
    assert block.amps == pytest.approx(1.1 * (raw_amps * (2 * raw_amps + 0.9) + 3e-6 - 2e-6))
    assert set(block.logic) == {0x81}


def test_decoder_is_accurate_in_every_range_and_removes_spikes():
    amps, logic = decode_chunks([STREAM])
    # The first two words only establish the alignment.
    assert logic.tolist() == LOGIC[2:-1].tolist()
    for start in range(0, 600, 100):
        assert amps[start + 5 : start + 95].mean() == pytest.approx(AMPS[start], rel=0.01)
    assert amps[298:310].max() < 12.5e-3


def test_decoder_output_is_independent_of_read_size():
    bytewise = decode_chunks(bytes([byte]) for byte in STREAM)
    np.testing.assert_array_equal(bytewise, decode_chunks([STREAM]))


@given(st.integers(200, 2000), st.integers(1, 200), st.lists(st.integers(0, 2200), max_size=8))
def test_lost_bytes_become_gap_of_matching_length(offset, lost_bytes, split_offsets):
    stream = STREAM[:offset] + STREAM[offset + lost_bytes :]
    bounds = [0, *sorted(split_offsets), len(stream)]
    amps, logic = decode_chunks(stream[start:stop] for start, stop in pairwise(bounds))
    is_lost = np.isnan(amps)
    assert len(amps) == len(AMPS) - 3
    assert lost_bytes // 4 <= is_lost.sum() <= lost_bytes // 4 + 4
    assert (logic[is_lost] == UNKNOWN_LOGIC).all()
    # Losing a multiple of 4 bytes from the middle of a word splices two words undetectably.
    if lost_bytes % 4 or not offset % 4:
        assert (logic[~is_lost] == LOGIC[2:-1][~is_lost]).all()


@given(st.binary(max_size=300))
def test_decoder_skips_bytes_before_stream(prefix):
    amps, logic = decode_chunks([prefix, STREAM])
    assert logic[-500:].tolist() == LOGIC[-501:-1].tolist()
    assert np.nanmax(amps) < 0.21


def test_calibration_defaults_nan_and_rejects_missing_coefficient():
    assert CALIBRATION.coefficients["UG"].tolist() == [1] * 5
    with pytest.raises(DeviceError, match="no value for O3"):
        parse_calibration(METADATA.replace(b"O3", b"X3"))


def test_capture_handles_stale_bytes_and_fragmented_metadata():
    blocks = []
    with closing(SimulatedPpk2(4)) as meter, open_capture(meter.port, 3, blocks.append) as reader:
        meter.send_samples(np.full(500_000, 2e-3), np.zeros(500_000, np.uint8))
        reader.wait_for_bytes(meter.bytes_sent)
        assert (meter.volts, meter.is_powered) == (3.0, True)
    assert not meter.is_powered
    amps = concatenate_amps(blocks)
    assert np.nanmean(amps) == pytest.approx(2e-3, rel=1e-3)
    assert np.isnan(amps).sum() == meter.dropped_sample_count > 0


def test_capture_drains_previous_stream_before_reading_metadata(pseudo_terminal):
    meter_fd, port = pseudo_terminal
    blocks = []

    def serve_meter():
        os.read(meter_fd, 1)
        os.write(meter_fd, STREAM[1:999] + b"\nEND\n\xff")
        os.read(meter_fd, 1)
        for byte in METADATA:
            os.write(meter_fd, bytes([byte]))
        while not os.read(meter_fd, 64).endswith(b"\x06"):
            pass
        os.write(meter_fd, STREAM)

    threading.Thread(target=serve_meter, daemon=True).start()
    with open_capture(port, 3.3, blocks.append) as reader:
        reader.wait_for_bytes(len(STREAM))
    np.testing.assert_array_equal(concatenate_amps(blocks), decode_chunks([STREAM])[0])


def test_unresponsive_port_receives_no_power_command(pseudo_terminal, monkeypatch):
    meter_fd, port = pseudo_terminal
    monkeypatch.setattr(device, "_RESPONSE_TIMEOUT_S", 0.2)
    with pytest.raises(DeviceError, match="not respond as a PPK2"), open_capture(port, 3.3, print):
        pass
    assert os.read(meter_fd, 64) == b"\x07\x19"


@pytest.mark.parametrize("volts", [5.0, 3.61, 1.0, 3300, float("nan")])
def test_out_of_range_voltage_is_never_applied(volts):
    with (
        closing(SimulatedPpk2()) as meter,
        pytest.raises(SettingsError, match="was not powered"),
        open_meter(f"ppk2:{meter.port}", volts, 20),
    ):
        pass
    assert (meter.volts, meter.is_powered) == (0, False)


def test_reader_reports_disconnection():
    meter = SimulatedPpk2()
    with open_capture(meter.port, 3.3, print) as reader:
        meter.close()
        with pytest.raises(DeviceError, match="disconnected"):
            reader.wait_for_bytes(10**6)


@pytest.mark.parametrize("lost_s", [0, 0.32])
def test_loss_detector_distinguishes_loss_from_late_read(lost_s):
    # A read every 20 ms, with one stall after which 160 ms of buffered samples arrive at once.
    read_times_s = [0.02 * (index + 1) * 1.0001 for index in range(400)]
    read_times_s[100:] = [max(time_s, read_times_s[107]) + lost_s for time_s in read_times_s[100:]]
    detector, blocks = LossDetector(), []
    for time_s in read_times_s:
        blocks += detector.process_block(create_constant_block(2000), time_s)
    blocks += detector.flush()
    gaps = [
        (index, block.durations_s[0])
        for index, block in enumerate(blocks)
        if block.durations_s is not None
    ]
    assert len(blocks) == 400 + len(gaps)
    assert gaps == ([(pytest.approx(108, abs=1), pytest.approx(0.32, abs=1e-3))] if lost_s else [])


def test_charge_log_returns_none_for_interval_with_lost_samples():
    time_s = 0.0
    charge_log = ChargeLog(lambda: time_s)
    for time_s in np.arange(0.02, 24, 0.02):
        amps = 1e-3 if time_s < 8.01 else 2e-3
        charge_log.add_block(create_constant_block(2000, np.nan if 17 < time_s < 19 else amps))
    assert charge_log.compute_charge(0, 8) == pytest.approx(8e-3, rel=0.005)
    assert charge_log.compute_charge(8, 16) == pytest.approx(16e-3, rel=0.005)
    assert charge_log.compute_charge(16, 24) is None
