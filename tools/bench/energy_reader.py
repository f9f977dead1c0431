"""Benchmarks the PPK2 reader's CPU load, and the time and memory to import a ten-minute trace."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pirlink.energy.ppk2.decoder import StreamDecoder
from pirlink.energy.ppk2.device import open_capture
from pirlink.energy.ppk2.protocol import (
    SAMPLE_PERIOD_S,
    SAMPLE_RATE_HZ,
    WORD_BYTES,
    parse_calibration,
)
from pirlink.energy.ppk2.timing import LossDetector
from pirlink.energy.simulated.circuit import Circuit, TrueCosts
from pirlink.energy.simulated.ppk2 import SimulatedAdc, SimulatedPpk2
from pirlink.energy.traces.block import CurrentBlock
from pirlink.energy.traces.profiler import open_profiler_writer
from pirlink.energy.traces.trace import TraceBuilder
from pirlink.samples import Float64Array
from tools.markdown import write_table

VOLTS = 3.3
STREAM_DURATION_S = 10
TRACE_DURATION_S = 600
# USB delivers one millisecond of samples at a time.
USB_CHUNK_SAMPLE_COUNT = SAMPLE_RATE_HZ // 1000
READ_BYTES = 8000

# A metric and its formatted result.
Row = tuple[str, str]


def simulate_one_second() -> tuple[Float64Array, NDArray[np.uint8]]:
    """Return a connected board's current, and logic inputs with D0 high for the second half."""
    chunks: list[Float64Array] = []
    circuit = Circuit(TrueCosts.from_seed(0), VOLTS, 0, lambda amps, logic: chunks.append(amps))
    while circuit.time_s < 1.3:
        circuit.run_connection_event(queued_count=2, received_count=0, frame_bytes=20)
        circuit.advance_interval()
    logic = np.repeat(np.array([0, 1], np.uint8), SAMPLE_RATE_HZ // 2)
    return np.concatenate(chunks)[:SAMPLE_RATE_HZ], logic


def benchmark_reader() -> Iterator[Row]:
    """Stream samples in real time, and measure the CPU time of the reader's thread."""
    amps, logic = simulate_one_second()
    builder, loss_detector = TraceBuilder(), LossDetector()
    cpu_s, received_count = 0.0, 0

    def handle_block(block: CurrentBlock) -> None:
        nonlocal cpu_s, received_count
        for checked_block in loss_detector.process_block(block, time.monotonic()):
            builder.add_block(checked_block)
        cpu_s = time.thread_time()
        received_count += int(np.isfinite(block.amps).sum())

    with closing(SimulatedPpk2()) as meter, open_capture(meter.port, VOLTS, handle_block) as reader:
        start_time_s = time.monotonic()
        for index in range(0, STREAM_DURATION_S * SAMPLE_RATE_HZ, USB_CHUNK_SAMPLE_COUNT):
            time.sleep(max(0, start_time_s + index * SAMPLE_PERIOD_S - time.monotonic()))
            start = index % SAMPLE_RATE_HZ
            chunk = slice(start, start + USB_CHUNK_SAMPLE_COUNT)
            meter.send_samples(amps[chunk], logic[chunk])
        reader.wait_for_bytes(meter.bytes_sent)
    print(f"The reader decoded {WORD_BYTES * received_count / meter.bytes_sent:.2%} of the stream.")
    yield "CPU load, reading from the pseudo-terminal and reducing", format_cpu_load(cpu_s)


def create_decoders(metadata: bytes) -> dict[str, Callable[[bytes], object]]:
    """Return, by library, a function that aligns, calibrates and filters the stream."""
    from ppk2lab.calibration import Calibration, SpikeFilter
    from ppk2lab.protocol.metadata import parse_metadata
    from ppk2lab.protocol.samples import SampleBlock, SampleStreamParser

    parser, spike_filter = SampleStreamParser(), SpikeFilter()
    calibration = Calibration.from_metadata(parse_metadata(metadata.decode().replace("-nan", "1")))

    def decode_with_ppk2lab(data: bytes) -> object:
        return [
            (
                spike_filter.apply(calibration.convert_block(block, 1000 * VOLTS), block.ranges),
                block.logic,
            )
            for block in parser.feed(data)
            if isinstance(block, SampleBlock)
        ]

    decoder = StreamDecoder(parse_calibration(metadata), VOLTS)
    return {"pirlink": decoder.decode_bytes, "ppk2lab": decode_with_ppk2lab}


def benchmark_decoders() -> Iterator[Row]:
    adc, (amps, logic) = SimulatedAdc(0), simulate_one_second()
    stream = b"".join(
        adc.encode_samples(amps, logic, VOLTS).tobytes() for _ in range(STREAM_DURATION_S)
    )
    for name, decode_bytes in create_decoders(adc.format_metadata()).items():
        start_time_s = time.process_time()
        for offset in range(0, len(stream), READ_BYTES):
            decode_bytes(stream[offset : offset + READ_BYTES])
        yield f"CPU load, decoding with {name}", format_cpu_load(time.process_time() - start_time_s)


def format_cpu_load(cpu_s: float) -> str:
    return f"{100 * cpu_s / STREAM_DURATION_S:.1f} % of a core"


def write_ppk2_trace(path: Path) -> None:
    amps, logic = simulate_one_second()
    with open_profiler_writer(path, SAMPLE_RATE_HZ, VOLTS, "simulated") as write_block:
        for _ in range(TRACE_DURATION_S):
            write_block(CurrentBlock(amps, logic.astype(np.int16), SAMPLE_PERIOD_S))


def write_csv_trace(path: Path) -> None:
    # One second of rows, in which "@" is a placeholder for the timestamp's whole seconds.
    template = "".join(
        f"@{index / 100:06.2f},{1e6 * amps:.3f},{level}0000000\n"
        for index, (amps, level) in enumerate(zip(*simulate_one_second(), strict=True))
    ).encode()
    with path.open("wb") as file:
        file.write(b"Timestamp(ms),Current(uA),D0-D7\n")
        for second in range(TRACE_DURATION_S):
            file.write(template.replace(b"@", b"%d" % second))


def benchmark_import(path: Path) -> Iterator[Row]:
    command = [sys.executable, "-m", "pirlink", "energy", "import", str(path), "--json"]
    with subprocess.Popen([*command, "--volts", str(VOLTS)], stdout=subprocess.PIPE) as process:
        assert process.stdout
        energy_j = json.load(process.stdout)["energy_j"]
        usage = os.wait4(process.pid, 0)[2]
    expected_j = VOLTS * simulate_one_second()[0].mean() * TRACE_DURATION_S
    assert np.isclose(energy_j, expected_j, rtol=1e-5)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    task = f"importing ten minutes ({path.suffix}, {path.stat().st_size / 1e6:,.0f} MB)"
    yield f"Peak memory, {task}", f"{peak_bytes / 1e6:.0f} MB"
    yield f"CPU time, {task}", f"{usage.ru_utime + usage.ru_stime:.1f} s"


def main() -> None:
    rows = [*benchmark_reader(), *benchmark_decoders()]
    for name, write_trace in (("trace.ppk2", write_ppk2_trace), ("trace.csv", write_csv_trace)):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, name)
            write_trace(path)
            rows += benchmark_import(path)
    write_table("energy-reader", ("Metric", "Result"), rows)


if __name__ == "__main__":
    main()
