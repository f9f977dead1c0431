"""A whole window on the emulated Cortex-M4, Python included, on a 20-byte link."""

from typing import Any

import pirlink
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

# Long enough for the paper's channel to enter its bad state several times.
WINDOW_COUNT = 150
# The paper's budget for inference alone, in cycles.
PAPER_CYCLES = 2_000_000
# The main loop collects garbage after about this many allocated bytes.
GARBAGE_BYTES = 10_000


def profile_run(source: str, channel: str, policy: str = "adaptive") -> Any:
    settings = pirlink.Settings(
        source, "qemu", policy, frame=20, channel=channel, windows=WINDOW_COUNT, rhythm=False
    )
    return pirlink.run(settings).extras["profile"]


def main() -> None:
    recording = str(get_dataset_directory() / "bidmc" / "bidmc01")
    fibrillation = str(get_dataset_directory() / "mimic_perform_af" / "mimic_perform_af_003")
    profiles = {
        "bidmc01, no loss": profile_run(recording, "none"),
        "mimic_perform_af_003, no loss": profile_run(fibrillation, "none"),
        "synthetic, the paper's channel": profile_run("synthetic", "paper"),
        "bidmc01, linucb": profile_run(recording, "none", "linucb"),
    }
    columns = []
    for profile in profiles.values():
        window = profile["window"]
        gc_instructions = (
            profile["collection_instructions"] * window["allocated_bytes"] // GARBAGE_BYTES
        )
        total = window["instructions"] + gc_instructions
        columns.append(
            {name: stage["instructions"] for name, stage in profile["stages"].items()}
            | {
                "garbage collection, amortized": gc_instructions,
                "**whole window**": total,
                "maximum, without garbage collection": window["most_instructions"],
                "percent of the paper's 2 M cycles": round(100 * total / PAPER_CYCLES),
                "allocated, bytes": window["allocated_bytes"],
                "minimum free heap, bytes": profile["heap_free_bytes"],
                "maximum stack, bytes": profile["stack_bytes"],
            }
        )
    rows = ((name, *(f"{column[name]:,}" for column in columns)) for name in columns[0])
    write_table("window", ("Instructions per window", *profiles), rows)


if __name__ == "__main__":
    main()
