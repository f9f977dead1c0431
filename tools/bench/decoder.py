"""Benchmarks RLNC decoding from Python against the `galois` package and ISA-L through cffi.

Each decoder takes symbol indices and bytes, and returns the source bytes. The baselines receive
precomputed coefficients. ISA-L is found on the compiler's search path, or under ISAL_PREFIX.
"""

import os
import random
import sys
import tempfile
import time
import timeit
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import cffi
import galois
import numpy as np

import pircore
from pirlink.rlnc import Decoder
from tools.bench.encoder import get_coefficient_rows
from tools.markdown import print_table, write_table

# (source symbols, bytes per symbol, lost symbols)
GENERATION_SIZES = [(32, 64, 8), (32, 64, 1), (75, 16, 19), (17, 240, 4), (255, 240, 64)]
_FIELD = galois.GF(256)


@dataclass(frozen=True)
class ReceivedGeneration:
    k: int
    size: int
    indices: list[int]
    symbols: bytes
    coefficients: bytes


DecodeFunction = Callable[[ReceivedGeneration], bytes]


def decode_with_pirlink(received: ReceivedGeneration) -> bytes:
    decoder = Decoder(received.k, received.size, 0)
    decoder.add_many(received.indices, received.symbols)
    return decoder.data()


def decode_with_galois(received: ReceivedGeneration) -> bytes:
    symbols = (
        np.frombuffer(received.symbols, np.uint8).reshape(received.k, received.size).view(_FIELD)
    )
    rows = np.frombuffer(received.coefficients, np.uint8).reshape(-1, received.k).view(_FIELD)
    known = received.indices[: received.k - len(rows)]
    missing = sorted(set(range(received.k)).difference(known))
    source = np.empty((received.k, received.size), np.uint8)
    source[known] = known_symbols = symbols[: len(known)]
    source[missing] = np.linalg.solve(
        rows[:, missing], symbols[len(known) :] - rows[:, known] @ known_symbols
    )
    return source.tobytes()


def load_isal() -> DecodeFunction:
    prefixes = [Path(prefix)] if (prefix := os.environ.get("ISAL_PREFIX")) else []
    builder = cffi.FFI()
    builder.cdef(
        "int repair_generation(unsigned char *, short *, unsigned char *, unsigned char *, "
        "int, int);"
    )
    builder.set_source(
        "_isal",
        Path(__file__).with_name("decoder_isal.c").read_text(),
        libraries=["isal"],
        include_dirs=[str(prefix / "include") for prefix in prefixes],
        library_dirs=[str(prefix / "lib") for prefix in prefixes],
        runtime_library_dirs=[str(prefix / "lib") for prefix in prefixes],
        extra_compile_args=["-O3"],
    )
    with tempfile.TemporaryDirectory() as build_directory:
        builder.compile(build_directory)
        sys.path.append(build_directory)
        module = import_module("_isal")
    from_buffer, repair_generation, short_array = (
        module.ffi.from_buffer,
        module.lib.repair_generation,
        module.ffi.typeof("short[]"),
    )

    def decode_with_isal(received: ReceivedGeneration) -> bytes:
        source, indices = (
            bytearray(received.k * received.size),
            from_buffer(short_array, array("h", received.indices)),
        )
        repair_generation(
            from_buffer(source),
            indices,
            received.symbols,
            received.coefficients,
            received.k,
            received.size,
        )
        return bytes(source)

    return decode_with_isal


def _simulate_loss(source: bytes, k: int, size: int, lost_count: int) -> ReceivedGeneration:
    repairs = bytearray(lost_count * size)
    pircore.rlnc_encode(
        repairs, source, bytearray(pircore.SCRATCH_BYTES), k, size, 0, k, lost_count
    )
    indices = [
        *sorted(random.Random(0).sample(range(k), k - lost_count)),
        *range(k, k + lost_count),
    ]
    symbols = b"".join((source + repairs)[index * size : (index + 1) * size] for index in indices)
    return ReceivedGeneration(k, size, indices, symbols, get_coefficient_rows(k, lost_count))


def _measure_microseconds(decode: DecodeFunction, received: ReceivedGeneration) -> float:
    """Return the CPU time per call: the minimum over 40 batches of about 5 ms each."""
    timer = timeit.Timer(lambda: decode(received), timer=time.process_time)
    call_count = max(1, round(0.005 / (timer.timeit(10) / 10)))
    return 1e6 * min(timer.repeat(40, call_count)) / call_count


def main() -> None:
    decoders: dict[str, DecodeFunction] = {
        "pirlink": decode_with_pirlink,
        "galois": decode_with_galois,
    }
    try:
        decoders["ISA-L"] = load_isal()
    except cffi.VerificationError:
        print("ISA-L is skipped: install libisal-dev, or set ISAL_PREFIX.", file=sys.stderr)
    rows = []
    for k, size, lost_count in GENERATION_SIZES:
        source = random.Random(0).randbytes(k * size)
        received = _simulate_loss(source, k, size, lost_count)
        assert all(decode(received) == source for decode in decoders.values())
        times_us = [
            f"{_measure_microseconds(decode, received):.1f}" for decode in decoders.values()
        ]
        rows.append([f"{k} x {size}", lost_count, *times_us])
    header = ["Symbols", "Lost", *decoders]
    print_table(header, rows)
    write_table("decoder", header, rows[:1])


if __name__ == "__main__":
    main()
