"""Cuts the power during random programs and erases of the log, and checks it after each cut.

A window is committed once the log has finished writing it. Until it is acknowledged, it must read
back exactly, or as its vitals marked DROPPED if the log was full. Nothing may read back altered.
"""

import random
import sys
from dataclasses import dataclass

import click

from pirlink.emulation.nor_cells import InterruptibleDevice, PowerCutError
from pirnode.assessment import Assessment
from pirnode.log.entry import Entry
from pirnode.log.selection import Selection
from pirnode.log.window_log import WindowLog
from pirnode.policies.base import EMERGENCY_PRIORITY
from pirnode.wire import vitals
from pirnode.wire.vitals import VITALS_BYTES
from tools.markdown import write_table

# The smallest device with a chip's 4 KiB sectors, so that the ring wraps around often.
_CAPACITY_BYTES = 256 * 1024
_CUTS_PER_DEVICE = 250
# The programs and erases between cuts are up to one of these. A window takes about 9.
_MAX_OPERATION_COUNTS = (10, 100, 100, 1000)
# A log that is not to overflow holds at most this many windows, about half of its capacity.
_MAX_HELD_COUNT = 80
_EMERGENCY_PROBABILITY = 0.01


@dataclass
class PowerCutResult:
    """The totals of `run_power_cuts`. The last two count failures."""

    cut_count: int = 0
    committed_count: int = 0
    evicted_count: int = 0
    lost_count: int = 0
    altered_count: int = 0


class _DeviceTest:
    """One device through many cuts. Unless `overflows`, no waveform may be evicted."""

    def __init__(self, seed: int, overflows: bool, result: PowerCutResult) -> None:
        self._rng = random.Random(seed)
        self._overflows = overflows
        self._result = result
        self._device = InterruptibleDevice(_CAPACITY_BYTES, seed)
        self._boot_id = b""
        # Every record ever submitted, by boot ID and window number.
        self._records: dict[tuple[bytes, int], bytearray] = {}
        # The priority of each window that is committed and not acknowledged.
        self._held: dict[tuple[bytes, int], int] = {}
        self._evicted: set[tuple[bytes, int]] = set()

    def cut_power(self) -> None:
        """Boot, check the log, and use it until the power fails."""
        self._boot_id = self._rng.randbytes(4)
        log = WindowLog(self._device)
        self._check_log(log)
        self._device.remaining_count = self._rng.randrange(self._rng.choice(_MAX_OPERATION_COUNTS))
        # Often the first windows are not selected, so that the cleaner has to move them.
        log.select_windows(Selection(0, self._rng.choice((0, 20, 20))), True)
        try:
            while True:
                self._add_window(log)
                self._acknowledge_windows(log)
        except PowerCutError:
            self._result.cut_count += 1

    def check_final_state(self) -> None:
        self._check_log(WindowLog(self._device))
        self._result.evicted_count += len(self._evicted)

    def _add_window(self, log: WindowLog) -> None:
        rng, number = self._rng, log.ring.next_number
        is_emergency = rng.random() < _EMERGENCY_PROBABILITY
        priority = EMERGENCY_PRIORITY if is_emergency else rng.randrange(76)
        record = bytearray(rng.randbytes(rng.randrange(100, 6000 if rng.random() < 0.05 else 2500)))
        vitals.write_vitals(record, number, Assessment(), rng.randrange(101))
        self._records[self._boot_id, number] = record
        log.add_window(Entry(self._boot_id, 0, number, priority, len(record)), record)
        log.store_newest()
        while log.is_newest_due:
            log.run_step()
        self._held[self._boot_id, number] = priority
        self._result.committed_count += 1
        log.finish_work()

    def _acknowledge_windows(self, log: WindowLog) -> None:
        def is_due() -> bool:
            is_over_limit = not self._overflows and len(self._held) > _MAX_HELD_COUNT
            return is_over_limit or self._rng.random() < (0.1 if self._overflows else 0.4)

        while log.ready_entries and is_due():
            entry = self._rng.choice(log.ready_entries)
            for key in self._read_entry(log, entry):
                self._held.pop(key, None)
            log.remove_entry(entry)
            log.finish_work()

    def _read_entry(self, log: WindowLog, entry: Entry) -> list[tuple[bytes, int]]:
        """Return the windows that `entry` yields, and count those that differ from the original."""
        payload = bytearray(entry.size)
        if not log.ring.read_payload(entry, memoryview(payload)):
            return []
        if not entry.is_batch():
            self._result.altered_count += payload != self._records.get(
                (entry.boot_id, entry.number)
            )
            return [(entry.boot_id, entry.number)]
        keys = []
        for offset in range(0, entry.size, VITALS_BYTES):
            keys.append((entry.boot_id, vitals.Vitals(bytes(payload), offset).window_number))
            expected = self._records.get(keys[-1], bytearray(VITALS_BYTES))[:VITALS_BYTES]
            vitals.set_waveform_status(expected, 0, vitals.DROPPED)
            self._result.altered_count += payload[offset : offset + VITALS_BYTES] != expected
        return keys

    def _check_log(self, log: WindowLog) -> None:
        ring, waveforms, batched = log.ring, set(), set()
        entry = ring.find_entry(ring.tail)
        while entry:
            if entry.is_live and entry.is_batch():
                batched.update(self._read_entry(log, entry))
            elif entry.is_live:
                waveforms.update(self._read_entry(log, entry))
            entry = ring.find_entry(ring.get_next_position(entry))
        for key in self._held.keys() - waveforms:
            if self._overflows and key in batched and self._held[key] != EMERGENCY_PRIORITY:
                self._evicted.add(key)
            else:
                self._result.lost_count += 1
                del self._held[key]


def run_power_cuts(cut_count: int, seed: int = 0) -> PowerCutResult:
    """Make `cut_count` cuts, half of them on logs that overflow."""
    result, cuts_per_device = PowerCutResult(), min(_CUTS_PER_DEVICE, cut_count // 2)
    for index in range(cut_count // cuts_per_device):
        test = _DeviceTest(1000 * seed + index, index % 2 == 1, result)
        for _ in range(cuts_per_device):
            test.cut_power()
        test.check_final_state()
    return result


@click.command(help=__doc__)
@click.option("--cuts", "cut_count", default=10000, help="The number of power cuts.")
@click.option("--seed", default=0, help="The seed of the records and the cuts.")
def main(cut_count: int, seed: int) -> None:
    result = run_power_cuts(cut_count, seed)
    rows = {
        "Power cuts": result.cut_count,
        "Windows committed": result.committed_count,
        "Waveforms evicted from a full log, with their vitals kept": result.evicted_count,
        "Committed windows lost": result.lost_count,
        "Windows that read back altered": result.altered_count,
    }
    write_table("power-cuts", ("Metric", "Value"), ((name, f"{n:,}") for name, n in rows.items()))
    sys.exit(result.lost_count + result.altered_count > 0)


if __name__ == "__main__":
    main()
