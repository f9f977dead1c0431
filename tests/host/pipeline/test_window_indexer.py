from contextlib import closing

import pytest

from pirlink.pipeline.window_indexer import (
    FreeRunningIndexer,
    InjectedSampleIndexer,
    VirtualClockIndexer,
)
from pirlink.receiver import SessionEstablished
from pirlink.runfile.writer import RunWriter

EPOCH_S = 1.8e9


@pytest.fixture
def writer():
    """A run with five finished windows, of which the first three were received."""
    with closing(RunWriter.create_temporary()) as writer:
        for index in range(5):
            status = "on_time" if index < 3 else "missing"
            writer.update_window(index, {"vitals": status, "waveform": status, "energy_j": 1.0})
        yield writer


def test_advance_includes_skipped_windows(writer):
    indexer = VirtualClockIndexer(writer)
    assert indexer.advance_to(0, 8.0) == range(1)
    assert indexer.advance_to(3, 32.0) == range(1, 4)
    assert (indexer.next_index, indexer.epoch_s) == (4, 0)


def test_injection_restarts_at_first_undelivered_window_after_reboot(writer):
    indexer = InjectedSampleIndexer(writer, window_count=10)
    indexer.register_session(SessionEstablished(b"boot", 0, 0), EPOCH_S)
    assert (indexer.get_index(0), indexer.next_index, indexer.end_index) == (3, 5, 10)


def test_free_running_reboot_leaves_gap_for_elapsed_time(writer):
    FreeRunningIndexer(writer, window_count=0).set_epoch(EPOCH_S)
    resumed_indexer = FreeRunningIndexer(writer, window_count=0)
    resumed_indexer.register_session(SessionEstablished(b"boot", 2, 0), EPOCH_S + 100 * 8 + 4)
    assert resumed_indexer.get_index(2) == 100


def test_known_boot_keeps_its_offset(writer):
    indexer = InjectedSampleIndexer(writer, window_count=10)
    indexer.register_session(SessionEstablished(b"boot", 0, 0), EPOCH_S)
    indexer.register_session(SessionEstablished(b"boot", 6, 0), EPOCH_S + 48)
    assert indexer.get_index(6) == 9
