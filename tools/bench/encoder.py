"""Benchmarks the RLNC encoder on an emulated Cortex-M4 against two baseline methods.

pirlink's figures include argument validation and table construction, and are reported with and
without coefficient generation. The baselines receive precomputed coefficients.
"""

import random
from pathlib import Path

import galois
import numpy as np

import pircore
from pircore.bindings.declarations import CORE_DIRECTORY
from tools.cortex_m4 import CortexM4
from tools.markdown import write_table

# (source symbols, bytes per symbol, repair symbols)
GENERATION_SIZES = [(32, 64, 8), (32, 64, 2), (32, 64, 1), (75, 16, 8), (75, 16, 2), (75, 16, 1)]
ENCODER_SOURCES = [
    CORE_DIRECTORY / "rlnc" / name for name in ("rlnc_encoder.c", "rlnc_kernels_m4.c")
]
_BASELINE_SOURCE = Path(__file__).with_name("encoder_baselines.c")
# These optimization passes cause register spills in the baselines' unrolled loops.
_BASELINE_FLAGS = (
    "-fno-tree-vectorize",
    "-fno-tree-reassoc",
    "-fno-tree-ter",
    "-fno-schedule-insns",
)


def get_coefficient_rows(k: int, count: int) -> bytes:
    """Return the concatenated coefficient rows of the first `count` repairs of generation 0."""
    rows = [bytearray(k) for _ in range(count)]
    for index, row in enumerate(rows, k):
        pircore.rlnc_get_coefficients(row, 0, index)
    return b"".join(rows)


def main() -> None:
    encoder = CortexM4(*ENCODER_SOURCES)
    elements = galois.GF(256).elements
    products = np.outer(elements, elements).tobytes()
    instruction_rows, cycle_rows = [], []
    for k, size, count in GENERATION_SIZES:
        baselines = CortexM4(
            _BASELINE_SOURCE, flags=(f"-DK={k}", f"-DSIZE={size}", *_BASELINE_FLAGS)
        )
        source, coefficients = random.Random(0).randbytes(k * size), get_coefficient_rows(k, count)
        repairs = [bytearray(count * size) for _ in range(3)]
        scratch = bytearray(pircore.SCRATCH_BYTES)
        results = [
            encoder.call_function(
                "pir_rlnc_encode", repairs[0], source, scratch, k, size, 0, k, count
            ),
            baselines.call_function(
                "encode_with_buckets", repairs[1], source, coefficients, bytearray(32 * size)
            ),
            baselines.call_function(
                "encode_with_table", repairs[2], source, coefficients, products
            ),
        ]
        assert repairs[0] == repairs[1] == repairs[2]
        counts = np.array([(result.instructions, result.cycles) for result in results])
        counts = np.vstack(
            [
                counts[0],
                counts[0] - results[0].by_function["generate_coefficient_words"],
                counts[1:],
            ]
        )
        instructions, cycles = (counts / (k * size * count)).T
        label = [f"{k} x {size}", str(count)]
        instruction_rows.append([*label, *(f"{value:.2f}" for value in instructions)])
        cycle_rows.append([*label, *(f"{value:.2f}" for value in cycles)])
    methods = ["pirlink", "pirlink without coefficients", "Nibble buckets", "Product table"]
    write_table("encoder-instructions", ["Symbols", "Repairs", *methods], instruction_rows)
    write_table("encoder-cycles", ["Symbols", "Repairs", *methods], cycle_rows)


if __name__ == "__main__":
    main()
