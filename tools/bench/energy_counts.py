"""Checks the instruction counts of the `nrf52840` cost table on the emulated Cortex-M4."""

from typing import Any

import pirlink
from pirlink.models.nrf52840_costs import FRAME_BYTES, INSTRUCTION_COUNTS
from pirnode.link.encoder import PAPER_GENERATION_BYTES
from pirnode.wire.frames import HEADER_BYTES
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

SYMBOL_BYTES = FRAME_BYTES - HEADER_BYTES


def profile_policy(policy: str, waveform: str = "always") -> dict[str, float]:
    """Return each stage's instructions and the packet counts, per window, on a lossless link."""
    settings = pirlink.Settings(
        source=str(get_dataset_directory() / "bidmc" / "bidmc01"),
        device="qemu",
        policy=policy,
        waveform=waveform,
        frame=FRAME_BYTES,
        channel="none",
        windows=20,
        rhythm=False,
    )
    result = pirlink.run(settings)
    profile: Any = result.extras["profile"]
    return {name: stage["instructions"] for name, stage in profile["stages"].items()} | {
        "packets": result.summary.packets or 0,
        "feedback": result.summary.feedback_packets or 0,
    }


def main() -> None:
    adaptive = profile_policy("adaptive")
    vitals_only = profile_policy("adaptive", "never")
    fixed_rate = profile_policy("fixed-rate")
    waveform_packet_count = adaptive["packets"] - vitals_only["packets"]
    per_packet = (adaptive["send"] - vitals_only["send"]) / waveform_packet_count
    repair_count = fixed_rate["packets"] - PAPER_GENERATION_BYTES / SYMBOL_BYTES
    counts = {
        "assess": adaptive["assess"],
        # Includes the part of the send stage that does not depend on the packet count.
        "decide": adaptive["decide"] + adaptive["send"] - per_packet * adaptive["packets"],
        "compress": adaptive["compress"],
        "sealed byte": adaptive["seal"] / (adaptive["packets"] * SYMBOL_BYTES),
        "byte multiply": fixed_rate["encode"] / (repair_count * PAPER_GENERATION_BYTES),
        "packet": per_packet,
        "feedback packet": adaptive["receive"] / adaptive["feedback"],
    }
    write_table(
        "energy-counts",
        ("Operation", "Instructions in the cost table", "Instructions counted"),
        [(name, f"{INSTRUCTION_COUNTS[name]:,g}", f"{counts[name]:,.1f}") for name in counts],
    )


if __name__ == "__main__":
    main()
