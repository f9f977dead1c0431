"""Location of the public recordings."""

import os
from pathlib import Path


def get_dataset_directory() -> Path:
    directory = Path(os.environ.get("PIRLINK_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        raise SystemExit(f"No recordings in {directory}; set PIRLINK_DATA to their directory.")
    return directory
