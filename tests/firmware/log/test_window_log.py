"""Storage, eviction and recovery in the log."""

import random

import pytest

from pirlink.emulation.nor_cells import InterruptibleDevice, NorCells, PowerCutError
from pirnode.assessment import Assessment
from pirnode.log import ring
from pirnode.log.block_device import MemoryBlockDevice
from pirnode.log.entry import Entry
from pirnode.log.selection import Selection
from pirnode.log.window_log import WindowLog
from pirnode.policies.base import EMERGENCY_PRIORITY
from pirnode.wire import vitals
from tools.stress.power_cuts import run_power_cuts

CAPACITY_BYTES = 256 * 1024


def create_record(number, size):
    record = bytearray(random.Random(number).randbytes(size))
    vitals.write_vitals(record, number, Assessment(), 100)
    return record


def add_windows(log, priorities, size=1000):
    for priority in priorities:
        number = log.ring.next_number
        log.add_window(Entry(b"boot", 0, number, priority, size), create_record(number, size))
        log.store_newest()
        log.finish_work()


def drain_log(log):
    """Acknowledge every selected window. Return the numbers of the intact and the dropped ones."""
    intact, dropped = [], []
    log.finish_work()
    while log.ready_entries:
        entry = log.ready_entries[0]
        payload = bytearray(entry.size)
        assert log.read_payload(entry, memoryview(payload))
        if entry.is_batch():
            batch = [vitals.Vitals(payload, offset) for offset in range(0, entry.size, 8)]
            assert {item.waveform_status for item in batch} == {vitals.DROPPED}
            dropped += [item.window_number for item in batch]
        else:
            assert payload == create_record(entry.number, entry.size)
            intact.append(entry.number)
        log.remove_entry(entry)
        log.finish_work()
    return intact, dropped


def test_acknowledged_window_is_never_written():
    device = InterruptibleDevice(CAPACITY_BYTES)
    log = WindowLog(device)
    for number in range(10):
        log.add_window(Entry(b"boot", 0, number, 50, 1000), create_record(number, 1000))
        log.remove_entry(log.newest)
        log.finish_work()
    assert ring.inspect_device(device) == ring.BLANK


def test_reset_keeps_the_windows_the_numbering_and_the_run():
    device = InterruptibleDevice(CAPACITY_BYTES)
    log = WindowLog(device)
    log.select_windows(Selection(0, 5, 25), True)
    add_windows(log, [50] * 30)
    log = WindowLog(device)
    assert log.ring.next_number == 30
    assert drain_log(log) == ([*range(5, 25)], [])
    assert log.count_windows() == 10


@pytest.mark.parametrize("capacity_bytes", [40_960, 2**20])
def test_full_log_keeps_all_vitals_emergencies_and_the_highest_priorities(capacity_bytes):
    rng, log = random.Random(0), WindowLog(MemoryBlockDevice(bytearray(capacity_bytes)))
    priorities = [rng.randrange(76) for _ in range(3 * capacity_bytes // 1000)]
    priorities[::50] = [EMERGENCY_PRIORITY] * len(priorities[::50])
    add_windows(log, priorities)
    intact, dropped = drain_log(log)
    assert sorted(intact + dropped) == [*range(len(priorities))]
    assert set(range(0, len(priorities), 50)) <= set(intact)
    assert 1000 * len(intact) > 0.65 * capacity_bytes
    assert sorted(priorities[number] for number in intact)[len(intact) // 4] > 45


def test_windows_after_a_run_never_evict_it():
    log = WindowLog(MemoryBlockDevice(bytearray(40_960)))
    log.select_windows(Selection(0, 0, 10), True)
    add_windows(log, [0] * 10 + [75, EMERGENCY_PRIORITY] * 100)
    intact, dropped = drain_log(log)
    assert (sorted(intact), dropped, log.count_windows()) == ([*range(10)], [], 200)


def test_log_full_of_vitals_discards_the_oldest():
    log = WindowLog(MemoryBlockDevice(bytearray(12_000)))
    add_windows(log, [50] * 2000, size=200)
    intact, dropped = drain_log(log)
    assert 600 < len(intact + dropped) < 1500
    assert 1999 in intact + dropped


@pytest.mark.parametrize("is_discarded", [False, True])
def test_deleted_windows_are_erased(is_discarded):
    device = InterruptibleDevice(CAPACITY_BYTES)
    log = WindowLog(device)
    add_windows(log, [50] * 20)
    if is_discarded:
        log.discard_windows()
    drain_log(log)
    # Only one sector's header remains.
    assert 0 < (device.cells.data != 0xFF).sum() <= 28
    assert WindowLog(device).ring.next_number == 20


def test_wear_is_even():
    device = InterruptibleDevice(CAPACITY_BYTES)
    log = WindowLog(device)
    for _ in range(200):
        add_windows(log, [50] * 3)
        drain_log(log)
    assert max(device.cells.erase_counts) - min(device.cells.erase_counts) <= 1


def test_damaged_record_is_not_returned():
    device = InterruptibleDevice(CAPACITY_BYTES)
    log = WindowLog(device)
    add_windows(log, [50] * 3)
    device.cells.data[log.ready_entries[0].position + 500] ^= 1
    assert not log.read_payload(log.ready_entries[0], memoryview(bytearray(1000)))
    assert drain_log(log) == ([1, 2], [])


def test_foreign_data_is_recognized_until_the_device_is_claimed():
    device = InterruptibleDevice(CAPACITY_BYTES)
    device.program_page(4096, b"\x01\0\0\0littlefs")
    assert ring.inspect_device(device) == ring.FOREIGN
    ring.claim_device(device)
    assert ring.inspect_device(device) == ring.LOG
    log = WindowLog(device)
    add_windows(log, [50] * 10)
    assert drain_log(log) == ([*range(10)], [])


@pytest.mark.parametrize("operation_count", [0, 1])
@pytest.mark.parametrize("seed", range(10))
def test_interrupted_first_write_is_not_foreign_data(operation_count, seed):
    device = InterruptibleDevice(CAPACITY_BYTES, seed)
    device.remaining_count = operation_count
    with pytest.raises(PowerCutError):
        add_windows(WindowLog(device), [50])
    assert ring.inspect_device(device) != ring.FOREIGN


def test_interrupted_program_leaves_unstable_cells_until_an_erase():
    cells = NorCells(4096)
    for address in range(0, 4096, 256):
        cells.program_page(address, bytes(256), progress=0.5)
    assert cells.read(0, 4096) != cells.read(0, 4096)
    cells.erase_sector(0)
    assert cells.read(0, 4096) == b"\xff" * 4096


def test_power_cuts_lose_and_alter_nothing():
    result = run_power_cuts(120)
    assert (result.cut_count, result.lost_count, result.altered_count) == (120, 0, 0)
    assert result.evicted_count > 0
