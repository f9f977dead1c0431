"""Benchmarks lossless compression against FLAC -8, and authenticated encryption.

python -m tools.bench.compression
"""

import shutil
import subprocess
import time
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wfdb

import pircore
from pircore.bindings.declarations import CORE_DIRECTORY, list_sources
from pirlink.samples import CodeArray
from pirnode.window import MISSING, NOMINAL_SAMPLES
from tools.compression.corpus import iter_channels, list_records
from tools.cortex_m4 import CortexM4
from tools.datasets import get_dataset_directory
from tools.markdown import print_table, write_table

# Header and checksums of a FLAC frame. They are excluded because pirlink's stream has none.
FLAC_FRAME_OVERHEAD_BYTES = 10
EMULATED_CHANNEL_COUNT = 41


class Dataset(NamedTuple):
    name: str
    bits: int
    window_count: float
    channels: list[CodeArray]


def _iter_stored_integers(paths: list[Path]) -> Iterator[CodeArray]:
    """Yield windows of each record's stored integers, offset so that the minimum is 0."""
    for path in paths:
        for signal in wfdb.read_record(path, layout="expanded", kind="digital").signals.values:
            truncated = signal[: len(signal) // NOMINAL_SAMPLES * NOMINAL_SAMPLES] - signal.min()
            yield from truncated.astype(np.int32).reshape(-1, NOMINAL_SAMPLES)


def iter_datasets(dataset_directory: Path) -> Iterator[Dataset]:
    bidmc = [
        path for path in list_records(dataset_directory, "bidmc") if not path.name.endswith("n")
    ]
    stored = list(_iter_stored_integers(bidmc))
    yield Dataset(
        "bidmc, stored integers", int(np.max(stored)).bit_length(), len(stored) / 2, stored
    )
    for name, paths, bits, sensor_count in (
        ("bidmc", bidmc, 8, 2),
        (
            "challenge2015, held-out half",
            list_records(dataset_directory, "challenge2015")[1::2],
            12,
            2,
        ),
        ("wrist", list_records(dataset_directory, "wrist"), 12, 2),
        ("wrist", list_records(dataset_directory, "wrist"), 19, 2),
        (
            "nstdb, ECG only",
            [path for path in list_records(dataset_directory, "nstdb") if "118" in path.name],
            12,
            1,
        ),
    ):
        channels = [codes for path in paths for codes in iter_channels(path, bits, 90)]
        channels = [codes for codes in channels if MISSING not in codes]
        yield Dataset(name, bits, len(channels) / sensor_count, channels)
    for name, bits in (("paper", 8), ("synthetic", 12)):
        yield Dataset(f"`{name}`", bits, 1200, list(iter_channels(name, bits, 1200, seed=0)))
    for bits in (8, 19):
        noise = np.random.default_rng(0).integers(0, 1 << bits, (100, NOMINAL_SAMPLES), np.int32)
        yield Dataset("uniform noise", bits, 50, list(noise))


def measure_flac_bytes(dataset: Dataset) -> int:
    """Return the FLAC size with one frame per channel and window, excluding all headers."""
    # FLAC compresses best with zero-centered codes in the smallest sample size.
    sample_bytes = (dataset.bits + 7) // 8
    command = (
        "flac -8 -s -c --no-padding --no-seektable --force-raw-format --endian=little --channels=1 "
        f"--sign=signed --bps={8 * sample_bytes} --sample-rate=8000 --blocksize={NOMINAL_SAMPLES} -"
    )
    centered = np.concatenate(dataset.channels) - (1 << dataset.bits - 1)
    raw = centered.astype("<i4").view(np.uint8).reshape(-1, 4)[:, :sample_bytes].tobytes()
    stream = subprocess.run(command.split(), input=raw, capture_output=True, check=True).stdout
    first_frame = stream.index(b"\xff\xf8", stream.index(b"libFLAC"))
    return len(stream) - first_frame - FLAC_FRAME_OVERHEAD_BYTES * len(dataset.channels)


def measure_round_trip(dataset: Dataset) -> tuple[int, float]:
    """Return the total compressed bytes, and the CPU seconds to compress and expand."""
    output, scratch = bytearray(pircore.COMPRESSED_MAX_BYTES), bytearray(pircore.SCRATCH_BYTES)
    expanded = np.zeros((len(dataset.channels), NOMINAL_SAMPLES), np.int32)
    total_bytes, start_s = 0, time.process_time()
    for codes, decoded in zip(dataset.channels, expanded, strict=True):
        total_bytes += pircore.compress(output, 0, codes, NOMINAL_SAMPLES, dataset.bits, scratch)
        pircore.expand(decoded, output, 0, NOMINAL_SAMPLES, dataset.bits)
    seconds = time.process_time() - start_s
    if not np.array_equal(expanded, dataset.channels):
        raise SystemExit(f"Round trip failed for {dataset.name}: the decoded samples differ.")
    return total_bytes, seconds


def count_instructions(m4: CortexM4, dataset: Dataset) -> list[float]:
    """Return the instructions per sample for evenly spaced channels of `dataset`."""
    output, scratch = bytearray(pircore.COMPRESSED_MAX_BYTES), bytearray(pircore.SCRATCH_BYTES)
    counts = []
    for index in np.linspace(0, len(dataset.channels) - 1, EMULATED_CHANNEL_COUNT, dtype=int):
        codes = array("i", dataset.channels[index].tobytes())
        result = m4.call_function(
            "pir_compress", output, 0, codes, len(codes), dataset.bits, scratch
        )
        counts.append(result.instructions / len(codes))
    return counts


def build_m4_encoder() -> CortexM4:
    """Return an emulated Cortex-M4 loaded with the codec's encoder."""
    return CortexM4(*(path for path in list_sources(node=True) if path.parent.name == "codec"))


def main() -> None:
    if not shutil.which("flac"):
        raise SystemExit("flac is not on the PATH; install it (on Debian, flac).")
    encoder, cipher = build_m4_encoder(), CortexM4(CORE_DIRECTORY / "aead.c")
    size_rows, cost_rows, time_rows = [], [], []
    for dataset in iter_datasets(get_dataset_directory()):
        total_bytes, seconds = measure_round_trip(dataset)
        counts = count_instructions(encoder, dataset)
        label = [dataset.name, str(dataset.bits)]
        sizes = total_bytes, measure_flac_bytes(dataset)
        size_rows.append([*label, *(f"{size / dataset.window_count:,.0f}" for size in sizes)])
        cost_rows.append([*label, f"{np.mean(counts):.0f}", f"{max(counts):.0f}"])
        time_rows.append([*label, f"{1e6 * seconds / dataset.window_count:.0f}"])
    write_table("compression-size", ["Data", "Bits", "pirlink", "FLAC -8"], size_rows)
    write_table("compression-instructions", ["Data", "Bits", "Mean", "Maximum"], cost_rows)
    print_table(["Data", "Bits", "Host round trip (µs per window)"], time_rows)

    seal_rows = []
    key, nonce, header = bytes(32), bytes(12), bytes(4)
    for length in (8, 700, 1200):
        message = bytearray(length + 16)
        result = cipher.call_function("pir_seal", message, 0, length, key, nonce, header, 16)
        seal_rows.append([f"{length:,}", f"{result.instructions:,}"])
    write_table("encryption", ["Message bytes", "Instructions"], seal_rows)
    code_rows = [
        ["Lossless encoder", f"{encoder.code_bytes:,}"],
        ["ChaCha20-Poly1305", f"{cipher.code_bytes:,}"],
    ]
    write_table("code-size", ["Component", "Bytes of code and tables"], code_rows)


if __name__ == "__main__":
    main()
