"""Lists the public recordings and defines the subjects that are held out from training."""

from pathlib import Path

import wfdb

from tools.datasets import get_dataset_directory

NOISE_RECORDS = ("em", "ma", "bw")
# Training uses the first half of each noise record. nstdb's ECG records contain `em` at the same
# sample positions.
TRAINING_NOISE_WINDOW_COUNT = 113
# nstdb's ECG records are derived from 118 and 119.
_HELD_OUT_MITDB = {"118", "119", "109", "116", "124", "205", "215", "230"}
_HELD_OUT_WRIST = {"s5", "s9"}


def list_records(collection: str) -> list[Path]:
    """Return a collection's signal records, excluding noise records and monitor numerics."""
    paths = [
        header.with_suffix("")
        for header in sorted((get_dataset_directory() / collection).glob("*.hea"))
    ]
    return [
        path
        for path in paths
        if path.name not in NOISE_RECORDS
        and not (collection == "bidmc" and path.name.endswith("n"))
    ]


def is_held_out(record: Path) -> bool:
    match record.parent.name:
        case "nstdb":
            return True
        case "mitdb":
            return record.name in _HELD_OUT_MITDB
        case "wrist":
            return record.name.split("_")[0] in _HELD_OUT_WRIST
        case "bidmc":
            subject = wfdb.read_header(record).comments[0]
        case _:
            subject = record.name
    return int("".join(filter(str.isdigit, subject))) % 3 == 0
