"""Training signals for the codec's tables. bidmc, wrist and nstdb are held out for evaluation."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pirlink.samples import CodeArray
from pirlink.sources import open_source
from pirnode.window import MISSING, RATE_HZ

# Distinct from the seeds that runs and benchmarks use.
SEED = 9000
SAMPLE_BITS = (12, 8, 12, 10, 12, 16)


def list_records(dataset_directory: Path, name: str) -> list[Path]:
    """Return the WFDB record paths of the dataset `name`, sorted."""
    return sorted(path.with_suffix("") for path in (dataset_directory / name).glob("*.hea"))


def iter_channels(
    name: str | Path, bits: int, windows: int, seed: int = SEED
) -> Iterator[CodeArray]:
    """Yield the codes of each channel that a node would compress, for `windows` windows."""
    for window in open_source(name, bits=bits, seed=seed, windows=windows).windows():
        for codes, is_absent in (
            (window.ecg, window.is_ecg_absent),
            (window.ppg, window.is_ppg_absent),
        ):
            if codes is not None and not is_absent:
                yield codes


def _add_mains_hum(codes: CodeArray, rng: np.random.Generator) -> CodeArray:
    """Add 50 or 60 Hz hum and white noise to 12-bit `codes`, as from an unfiltered amplifier."""
    phase_cycles = rng.choice([50, 60]) * np.arange(len(codes)) / RATE_HZ + rng.random()
    hum = rng.uniform(3, 60) * np.sin(2 * np.pi * phase_cycles)
    noise = rng.normal(0, rng.uniform(0.5, 4), len(codes))
    return np.asarray(np.clip(np.rint(codes + hum + noise), 0, 4095), np.int32)


def load_training_set(dataset_directory: Path) -> list[tuple[CodeArray, int]]:
    """Return (codes, bits per sample) for single-channel windows without missing samples."""
    rng = np.random.default_rng(SEED)
    training_set = [(codes, 8) for codes in iter_channels("paper", 8, 360)]
    training_set += [(codes, 12) for codes in list(iter_channels("synthetic", 12, 450))[::5]]
    for paths, windows in (
        (list_records(dataset_directory, "mimic_perform_af"), 16),
        (list_records(dataset_directory, "mitdb"), 10),
        (list_records(dataset_directory, "challenge2015")[::2], 2),
    ):
        for index, path in enumerate(paths):
            bits = SAMPLE_BITS[index % len(SAMPLE_BITS)]
            for codes in iter_channels(path, bits, windows):
                if MISSING not in codes:
                    has_hum = bits == 12 and rng.random() < 0.15
                    training_set.append((_add_mains_hum(codes, rng) if has_hum else codes, bits))
    return training_set
