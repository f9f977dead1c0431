"""Runs the C core on fixed inputs. `pirlink doctor` compares a board's results with the host's."""

from array import array
from binascii import crc32

import pircore
from pirnode.analysis import WindowAnalyzer
from pirnode.bandit import Bandit
from pirnode.window import Window


def run_self_test() -> "dict[str, int]":
    """Return one checksum per component."""
    scratch = bytearray(pircore.SCRATCH_BYTES)
    window = Window()
    for index in range(1000):
        qrs_amplitude = max(0, 3 - abs(index % 100 - 50))
        window.ecg.samples[index] = 2000 + 400 * qrs_amplitude + index * index % 7
        window.ppg.samples[index] = 1000 + min(index % 100 * 60, 2000 - index % 100 * 20)
    window.ecg.count = window.ppg.count = 1000
    assessment = WindowAnalyzer(scratch).analyze_window(window)
    results = {"analysis": (assessment.hr * 101 + assessment.sqi_ecg) * 101 + assessment.sqi_ppg}

    data = bytearray(pircore.COMPRESSED_MAX_BYTES)
    compressed_bytes = pircore.compress(data, 0, window.ecg.samples, 1000, 12, scratch)
    results["compression"] = crc32(data[:compressed_bytes])

    data = bytearray(bytes(range(256)) * 9)
    pircore.seal(data, 0, 2048, data[:32], data[:12], b"", 16)
    results["encryption"] = crc32(data)

    repair = bytearray(8 * 64)
    results["coding"] = 0
    for k, symbol_bytes, repair_count in (32, 64, 8), (75, 16, 1), (75, 16, 8):
        pircore.rlnc_encode(repair, data, scratch, k, symbol_bytes, 1, k, repair_count)
        results["coding"] = crc32(repair, results["coding"])

    bandit = Bandit(3, 2)
    for index in range(20):
        context = array("i", (65536, 3000 * index))
        bandit.update(bandit.choose(context, 30000, 7), context, 5000 * (index % 7))
    results["bandit"] = bandit.estimate(0, context)
    return results
